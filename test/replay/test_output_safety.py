"""Outputs appear complete or not at all, and no existing file is lost."""

import functools
import os
import resource
import signal
import subprocess
import sys

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eye_detection_ros.errors import OutputError
from eye_detection_ros.files import (
    escape_csv_text,
    remove_stale_partials,
    unescape_csv_text,
    write_atomically,
)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture
def bag(tmp_path, ros2):
    return ros2.write_mcap(tmp_path / "a.mcap", ros2.build_images(range(10)))


def test_an_existing_file_is_replaced_only_with_overwrite(tmp_path, run_cli, bag, parse_json_lines):
    (tmp_path / "a.jsonl").write_text("mine")
    result = run_cli(bag, "-o", "a.jsonl")
    assert (result.status, (tmp_path / "a.jsonl").read_text()) == (1, "mine")
    assert "--overwrite" in result.err
    assert run_cli(bag, "-o", "a.jsonl", "--overwrite").status == 0
    assert len(parse_json_lines(tmp_path / "a.jsonl")) == 10


@pytest.mark.parametrize(
    "arguments", [["-o", "a.mcap"], ["-o", "link.mcap"], ["--output-dir", ".", "--format", "mcap"]], ids=str
)
def test_an_input_is_never_replaced(tmp_path, run_cli, bag, arguments):
    (tmp_path / "link.mcap").symlink_to(bag)
    before = bag.read_bytes()
    result = run_cli(bag, *arguments, "--overwrite")
    assert (result.status, bag.read_bytes()) == (1, before)
    assert "is an input" in result.err


def test_corrupt_input_leaves_no_output_and_keeps_the_old_file(tmp_path, run_cli, bag, ros2):
    pixels = ros2.generate_noise(9).tobytes()
    bag.write_bytes(bag.read_bytes().replace(pixels, pixels[::-1]))
    (tmp_path / "out.csv").write_text("earlier")
    assert (
        run_cli(
            bag, *(f"-o=out.{suffix}" for suffix in ("jsonl", "csv", "mcap", "mp4")), "--overwrite"
        ).status
        == 1
    )
    assert (list_names(tmp_path), (tmp_path / "out.csv").read_text()) == (["a.mcap", "out.csv"], "earlier")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.slow
def test_a_signal_leaves_no_partial_files(tmp_path, command, ros2, number):
    ros2.write_mcap(tmp_path / "a.mcap", ros2.build_images(range(1000)))
    # The pipe is not drained, so the process cannot finish before the signal.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore_default = functools.partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(
        [*command, "a.mcap", "-o", "-", "-o", "a.csv"], preexec_fn=restore_default, **pipes
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors, list_names(tmp_path)) == (128 + number, b"", ["a.mcap"])


@pytest.mark.slow
def test_a_closed_pipe_causes_no_traceback(tmp_path, command, ros2):
    ros2.write_mcap(tmp_path / "a.mcap", ros2.build_images(range(1000)))
    with subprocess.Popen(
        [*command, "a.mcap", "-q"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(OutputError, match="exists"), write_atomically(tmp_path / "a.txt"):
        (tmp_path / "a.txt").write_text("someone else's")
    assert (list_names(tmp_path), (tmp_path / "a.txt").read_text()) == (["a.txt"], "someone else's")


def test_only_regular_files_are_replaced(tmp_path, run_cli, bag):
    os.mkfifo(tmp_path / "pipe.jsonl")
    assert "not a regular file" in run_cli(bag, "-o", "pipe.jsonl", "--overwrite").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.xlsx"], "end its name in .jsonl"),
        (["-o", "a.mcap/a.csv"], "cannot write"),
        (["-o", "a.csv", "--format", "jsonl"], "suffix of --output"),
        (["--format", "mp4"], "standard output takes one of"),
        (["--set", "max_face=1"], "did you mean max_faces"),
        (["--set", "max_faces"], "NAME=VALUE"),
        (["--set", "max_faces=many"], "max_faces"),
        (["--set", "driver_region=[0,"], "driver_region"),
        (["--params", "gone.yaml"], "gone.yaml"),
        (["--start", "2", "--end", "1"], "must be after"),
        (["--start", "100", "-o", "a.csv"], "--start"),
        (["--jobs", "-1"], "0 or more"),
    ],
    ids=str,
)
def test_an_invalid_argument_gets_a_one_line_error(tmp_path, run_cli, bag, arguments, message):
    result = run_cli(bag, *arguments)
    assert (result.status, result.err.count("\n"), list_names(tmp_path)) == (1, 1, ["a.mcap"])
    assert message in result.err


@pytest.mark.slow
def test_without_the_bag_libraries_other_inputs_are_read(
    tmp_path, command, bag, ros2, write_video, parse_json_lines
):
    cv2.imwrite("photo.png", ros2.generate_noise(0))
    write_video(tmp_path / "clip.avi", [ros2.generate_noise(0)] * 2)
    absent = ["rosbags", "mcap", "lz4", "zstandard", "distributed", "jinja2"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "from eye_detection_ros.cli.main import main; sys.exit(main())"
    )
    arguments = [sys.executable, "-c", script, "run", "photo.png", "a.mcap", "clip.avi"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert [line["source"] for line in parse_json_lines(result.stdout)] == [
        "photo.png",
        "clip.avi",
        "clip.avi",
    ]
    assert "pipx install" in result.stderr


def test_a_missing_pyav_gets_installation_advice(tmp_path, run_cli, ros2, monkeypatch):
    ros2.write_mcap(tmp_path / "a.mcap", [ros2.build_video_packet(0, b"")])
    ros2.write_mcap(tmp_path / "b.mcap", ros2.build_images([0]))
    (tmp_path / "c.mp4").touch()
    monkeypatch.setitem(sys.modules, "av", None)
    for arguments in (["a.mcap"], ["b.mcap", "-o", "b.mp4"], ["c.mp4"]):
        result = run_cli(*arguments)
        assert result.status == 1
        assert "apt install python3-av" in result.err


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "txt", "mcap", "mp4", "mkv", "avi", "png", "jpg"])
def test_a_full_disk_is_an_error_and_keeps_the_old_file(tmp_path, run_cli, ros2, face, suffix):
    frame_count = 1 if suffix in ("png", "jpg") else 12
    ros2.write_mcap(tmp_path / "a.mcap", ros2.build_images(range(frame_count), face))
    path = tmp_path / f"out.{suffix}"
    assert run_cli("a.mcap", "-o", path).status == 0
    old_data = path.read_bytes()
    # A file size limit fails a write as a full disk does. The second limit fails only the last byte.
    for limit in (len(old_data) // 3, len(old_data) - 1):
        previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, previous_limits[1]))
        try:
            result = run_cli("a.mcap", "-o", path, "--overwrite")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
        assert (result.status, list_names(tmp_path)) == (1, ["a.mcap", path.name])
        assert f"cannot write {path}" in result.err
        assert path.read_bytes() == old_data


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_behind_standard_output_is_an_error(command, bag):
    with open("/dev/full", "wb") as full_device:  # noqa: PTH123
        process = subprocess.run([*command, bag], stdout=full_device, stderr=subprocess.PIPE, check=False)
    assert process.returncode == 1
    assert b"Exception" not in process.stderr


def test_only_the_partial_files_of_dead_processes_are_removed(tmp_path):
    (tmp_path / ".partial-0123456789abcdef.jsonl").touch()
    (tmp_path / ".partial-x_yz0123").mkdir()
    (tmp_path / ".partial-notes.txt").touch()
    with write_atomically(tmp_path / "a.txt") as staged_path:
        staged_path.write_text("in progress")
        remove_stale_partials(tmp_path)
    assert list_names(tmp_path) == [".partial-notes.txt", "a.txt"]


@given(st.text("'=+-@ \t\ra", max_size=5))
def test_csv_escaping_is_reversible_and_disables_formulas(text):
    cell = escape_csv_text(text)
    assert unescape_csv_text(cell) == text
    assert not cell.lstrip(" ").startswith(("=", "+", "-", "@"))
