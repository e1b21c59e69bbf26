"""Batches: reruns, processes and a Dask cluster."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from distributed import LocalCluster

from eye_detection_ros import Config
from eye_detection_ros.recordings import Selection, find_recordings
from eye_detection_ros.replay.job import Job, run_job

VALID_PATHS = ["day/a.mcap", "day/c.mcap", "day/late/a.mcap"]


def read_files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


@pytest.fixture
def day(tmp_path, ros2, face):
    """Three recordings of 2, 3 and 4 frames, and a corrupt one among them."""
    for count, name in enumerate(VALID_PATHS, 2):
        ros2.write_mcap(tmp_path / name, ros2.build_images(range(count), face))
    (tmp_path / "day" / "b.mcap").write_bytes(b"not a bag at all")


@pytest.fixture
def expected(tmp_path, run_cli, day):
    result = run_cli("day", "--output-dir", "expected")
    assert result.status == 1
    return read_files(tmp_path / "expected")


def test_one_corrupt_recording_does_not_stop_the_batch(expected):
    stems = ["a", "c", "late/a"]
    assert expected.keys() == {f"{stem}.{suffix}" for stem in stems for suffix in ("jsonl", "run.json")}
    assert [json.loads(expected[f"{stem}.run.json"])["summary"]["frames"] for stem in stems] == [2, 3, 4]


@pytest.mark.slow
def test_a_rerun_does_only_what_is_missing(tmp_path, run_cli, expected):
    kept = (tmp_path / "expected" / "a.jsonl").stat()
    (tmp_path / "expected" / "c.jsonl").unlink()
    assert run_cli("day", "--output-dir", "expected").err.count("skipped") == 2
    assert read_files(tmp_path / "expected") == expected
    both = ("day", "--output-dir", "expected", "--format", "jsonl", "--format", "csv")
    assert [run_cli(*both).err.count("skipped") for _ in range(2)] == [0, 3]
    assert os.path.samestat(kept, (tmp_path / "expected" / "a.jsonl").stat())


@pytest.mark.parametrize(
    ("arguments", "difference"),
    [(["--set", "max_faces=1"], "settings (max_faces)"), (["--end", "9"], "end_ns"), ([], "input")],
    ids=str,
)
def test_results_of_other_conditions_are_neither_skipped_nor_replaced(
    tmp_path, run_cli, expected, arguments, difference
):
    if not arguments:
        shutil.copyfile(VALID_PATHS[1], VALID_PATHS[0])
    result = run_cli(VALID_PATHS[0], "--output-dir", "expected", *arguments)
    assert (result.status, read_files(tmp_path / "expected")) == (1, expected)
    assert f"differs in {difference};" in result.err
    assert run_cli(VALID_PATHS[0], "--output-dir", "expected", "--overwrite", *arguments).status == 0
    assert "skipped" in run_cli(VALID_PATHS[0], "--output-dir", "expected", *arguments).err


def test_results_inside_the_input_directory_are_not_taken_for_recordings(run_cli, day):
    arguments = ("day", "--output-dir", "day/results", "--format", "mcap")
    assert "1 of 4 recordings failed" in run_cli(*arguments).err
    assert "1 of 4 recordings failed" in run_cli(*arguments).err


@pytest.mark.slow
def test_several_recordings_share_one_text_file_in_order(tmp_path, run_cli, command, expected):
    subprocess.run([*command, "day", "-j", "2", "-o", "all.jsonl", "-o", "all.csv"], check=False)
    joined = b"".join(expected[f"{stem}.jsonl"] for stem in ("a", "c", "late/a"))
    assert (tmp_path / "all.jsonl").read_bytes() == joined == run_cli("day").out.encode()
    assert [line[:2] for line in (tmp_path / "all.csv").read_text().splitlines()] == ["ve"] + ["1,"] * 9
    assert not list(tmp_path.glob(".*"))
    assert "use --output-dir" in run_cli("day", "-o", "all.mcap").err


@pytest.mark.slow
def test_jobs_give_the_same_results_and_survive_a_crash(tmp_path, expected):
    script = (
        "import os, sys; from eye_detection_ros.cli.main import main\n"
        "from eye_detection_ros.recordings.video import Video\n"
        "Video.play = lambda *_, **__: os._exit(11)\n"
        "sys.exit(main())"
    )
    (tmp_path / "crash.mp4").touch()
    arguments = [
        sys.executable,
        "-c",
        script,
        "run",
        "crash.mp4",
        "day",
        "--jobs",
        "2",
        "--output-dir",
        "out",
    ]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert (result.returncode, read_files(tmp_path / "out")) == (1, expected)
    assert "crash.mp4: its process died with status 11" in result.stderr
    assert "2 of 5 recordings failed" in result.stderr


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results(tmp_path, run_cli, expected, monkeypatch):
    # The workers start elsewhere, as they would on another machine.
    monkeypatch.chdir(tmp_path / "expected")
    sizes = {"n_workers": 2, "threads_per_worker": 1, "local_directory": tmp_path / "dask"}
    on_loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(**sizes, **on_loopback) as cluster:
        monkeypatch.chdir(tmp_path)
        arguments = ("day", "--scheduler", cluster.scheduler_address, "--output-dir", "out")
        result = run_cli(*arguments)
        assert (result.status, read_files(tmp_path / "out")) == (1, expected)
        assert "day/b.mcap is corrupt" in result.err
        assert run_cli(*arguments).err.count("skipped") == 3
        assert cluster.scheduler.n_tasks == 8


def test_a_worker_of_another_version_rejects_the_job(tmp_path, day):
    job = Job(find_recordings([tmp_path / VALID_PATHS[0]])[0], Config(), Selection(), ())
    assert not run_job(job).error
    assert "not 0.0.1" in run_job(replace(job, package_version="0.0.1")).error


@pytest.mark.parametrize(
    "manifest", [None, b"", b'{"version": 1, "inp', b"[]", b'{"outputs": {}}', bytes(90)]
)
def test_a_result_without_a_valid_manifest_is_redone_alone(tmp_path, run_cli, expected, manifest):
    path = tmp_path / "expected" / "c.run.json"
    path.unlink() if manifest is None else path.write_bytes(manifest)
    result = run_cli("day/a.mcap", "day/c.mcap", "--output-dir", "expected")
    assert (result.status, result.err.count("skipped")) == (0, 1)
    assert read_files(tmp_path / "expected") == expected


def test_a_foreign_file_without_a_manifest_is_not_replaced(tmp_path, run_cli, day):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "a.csv").write_text("my labels")
    result = run_cli("day/a.mcap", "--output-dir", "out", "--format=jsonl", "--format=csv")
    assert (result.status, read_files(tmp_path / "out")) == (1, {"a.csv": b"my labels"})
    assert "--overwrite" in result.err


@pytest.mark.slow
def test_a_rerun_after_sigkill_removes_partial_files_and_redoes_one_recording(tmp_path, run_cli, expected):
    script = (
        "import os, sys; from eye_detection_ros.cli.main import main\n"
        "from eye_detection_ros.cli.progress import Console\n"
        "Console.show_progress = lambda _, name, *__: name == 'day/c.mcap' and os.kill(os.getpid(), 9)\n"
        "sys.exit(main())"
    )
    arguments = ("day", "--output-dir", "out")
    process = subprocess.run(
        [sys.executable, "-c", script, "run", *arguments], capture_output=True, check=False
    )
    assert process.returncode == -signal.SIGKILL
    assert list((tmp_path / "out").glob(".partial-*"))
    assert run_cli(*arguments).err.count("skipped") == 1
    assert read_files(tmp_path / "out") == expected
