"""The files that release 0.1.0 wrote are read back, and today's files have all of their keys."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

from eye_detection_ros import Config
from eye_detection_ros.messages import faces_from_message
from eye_detection_ros.recordings import Selection, find_recordings
from eye_detection_ros.replay.manifest import read_manifest
from eye_detection_ros.replay.summary import Summary

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures" / "release_0_1_0"
FRAME_MTIME_S = 1_700_000_000
ARGUMENTS = ("frames", "--fps=10", "--output-dir=run", "--format=jsonl", "--format=csv", "--format=mcap")


@pytest.fixture
def frames(tmp_path):
    for path in shutil.copytree(FIXTURES / "frames", tmp_path / "frames").iterdir():
        os.utime(path, (FRAME_MTIME_S, FRAME_MTIME_S))


@pytest.fixture
def current_outputs(tmp_path, run_cli, frames):
    assert run_cli(*ARGUMENTS).status == 0
    return tmp_path / "run"


def collect_key_types(value, prefix=""):
    """Return the path and JSON type of every value, with list items merged."""
    if isinstance(value, dict):
        return {entry for key, item in value.items() for entry in collect_key_types(item, f"{prefix}.{key}")}
    if isinstance(value, list):
        return {(prefix, "list")} | {
            entry for item in value for entry in collect_key_types(item, f"{prefix}[]")
        }
    return {(prefix, type(value).__name__)}


def list_missing_keys(released, current):
    """Ignore the parameters and model files, which belong to the detector's version, and null values."""
    current_keys = collect_key_types(current)
    return sorted(
        (path, type_name)
        for path, type_name in collect_key_types(released) - current_keys
        if ".settings." not in path and ".model_hashes." not in path
        if path not in dict(current_keys) or "NoneType" not in (type_name, dict(current_keys)[path])
    )


def test_json_lines_keep_every_released_key_and_type(current_outputs, parse_json_lines):
    released, current = (
        parse_json_lines(path / "frames.jsonl") for path in (FIXTURES / "run", current_outputs)
    )
    assert list_missing_keys(released, current) == []
    for old, new in zip(released, current, strict=True):
        for key in ("version", "recording", "source", "file", "index", "stamp_ns", "width", "height"):
            assert new[key] == old[key]
    assert current[0]["faces"][0]["left_eye"]["center"] == pytest.approx(
        released[0]["faces"][0]["left_eye"]["center"], abs=2
    )


def test_csv_keeps_every_released_column_at_its_index(current_outputs):
    released, current = (
        list(csv.reader((path / "frames.csv").read_text().splitlines()))
        for path in (FIXTURES / "run", current_outputs)
    )
    assert current[0][: len(released[0])] == released[0]
    assert [row[:9] for row in current] == [row[:9] for row in released]


def test_the_manifest_keeps_every_released_key_and_the_input_fingerprint(current_outputs):
    released, current = (
        json.loads((path / "frames.run.json").read_text()) for path in (FIXTURES / "run", current_outputs)
    )
    assert list_missing_keys(released, current) == []
    assert current["input"] == released["input"]


def test_the_released_manifest_is_read():
    manifest = read_manifest(FIXTURES / "run" / "frames.run.json")
    assert manifest.summary == Summary(frame_count=4, face_frame_count=3)
    assert list(manifest.find_intact_formats(FIXTURES / "run")) == ["jsonl", "csv", "mcap"]


def test_the_released_mcap_has_the_faces_of_the_released_json_lines(parse_json_lines):
    (recording,) = find_recordings([FIXTURES / "run" / "frames.mcap"])
    lines = parse_json_lines(FIXTURES / "run" / "frames.jsonl")
    for recorded, line in zip(recording.play_recorded_eyes(Selection()), lines, strict=True):
        assert recorded.stamp_ns == line["stamp_ns"]
        for face, expected in zip(faces_from_message(recorded.message), line["faces"], strict=True):
            assert face.right_eye.center == pytest.approx(expected["right_eye"]["center"], abs=1e-3)
            assert face.left_eye.state == expected["left_eye"]["state"]


def test_node_only_parameters_do_not_block_resuming_from_a_released_manifest(current_outputs, run_cli):
    manifest_path = current_outputs / "frames.run.json"
    current = json.loads(manifest_path.read_text())
    shutil.copytree(FIXTURES / "run", current_outputs, dirs_exist_ok=True)
    released = json.loads(manifest_path.read_text())
    # A different version, model or default rightly blocks resuming, so those take today's values.
    released.update(package_version=current["package_version"], model_hashes=current["model_hashes"])
    for name in released["settings"].keys() & Config().get_result_parameters().keys():
        released["settings"][name] = current["settings"][name]
    manifest_path.write_text(json.dumps(released))
    result = run_cli(
        *ARGUMENTS, "--set=lossless=true", "--set=autostart=false", "--set=image_transport=compressed"
    )
    assert result.status == 0
    assert "skipped, already finished: 4 frames, 3 with a face" in result.err
