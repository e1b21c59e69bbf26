"""Runs what colcon installed, in processes that cannot import the source tree."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

pytestmark = [pytest.mark.ros, pytest.mark.slow]

PACKAGE = "eye_detection_ros"
SOURCE_DIRECTORY = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def prefix():
    from ament_index_python.packages import get_package_prefix

    return Path(get_package_prefix(PACKAGE))


@pytest.fixture(scope="module")
def installed_package(prefix):
    return next(prefix.glob(f"**/*-packages/{PACKAGE}"))


@pytest.fixture
def run_installed(installed_package, tmp_path):
    def run(command, **environment):
        python_path = os.pathsep.join([str(installed_package.parent), os.environ.get("PYTHONPATH", "")])
        environment = os.environ | {"PYTHONPATH": python_path} | environment
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=120)

    return run


def test_the_api_and_the_messages_import_from_the_install_directory(run_installed, installed_package):
    program = (
        f"import {PACKAGE}; from {PACKAGE} import EyeDetector; from {PACKAGE}.msg import FaceArray\n"
        f"print({PACKAGE}.__file__, len(EyeDetector().model_hashes()) > 0, FaceArray().faces)"
    )

    assert run_installed([sys.executable, "-c", program]) == f"{installed_package / '__init__.py'} True []\n"


def test_the_installed_command_finds_eyes(run_installed, prefix, portrait, portrait_eyes, tmp_path):
    cv2.imwrite(str(tmp_path / "face.png"), portrait)
    output = run_installed([prefix / "lib" / PACKAGE / "eye-detect", "run", "face.png"])

    (face,) = json.loads(output)["faces"]
    assert face["right_eye"]["center"] == pytest.approx(portrait_eyes[0], abs=3)


def test_the_workspace_command_defers_to_a_pipx_installation(run_installed, prefix, tmp_path):
    pipx_command = tmp_path / "eye-detect"
    pipx_command.write_text('#!/bin/sh\necho "pipx $1 ${PYTHONPATH:-unset}"\n')
    pipx_command.chmod(0o755)
    search_path = f"{prefix / 'bin'}:{tmp_path}:/usr/bin:/bin"

    assert run_installed(["eye-detect", "a b"], PATH=search_path) == "pipx a b unset\n"


def test_without_pipx_the_workspace_command_runs_its_own_copy(run_installed, prefix, tmp_path):
    interpreter = tmp_path / "python3"
    interpreter.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    interpreter.chmod(0o755)
    search_path = f"{prefix / 'bin'}:{tmp_path}:/usr/bin:/bin"

    assert run_installed(["eye-detect", "--version"], PATH=search_path).startswith("eye-detect ")


@pytest.mark.parametrize(
    ("source", "destination"),
    [("config", "share/{}/config"), ("launch", "share/{}/launch"), ("examples", "lib/{}")],
)
def test_presets_launch_files_and_examples_are_installed(prefix, source, destination):
    expected = {path.name for path in (SOURCE_DIRECTORY / source).iterdir() if path.is_file()}

    assert expected
    assert expected <= {path.name for path in (prefix / destination.format(PACKAGE)).iterdir()}
