import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import cv2
import pytest

import eye_detection_ros

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "eye_detection_ros"


@pytest.fixture(scope="module")
def extracted_wheel(tmp_path_factory):
    source, extracted = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("wheel")
    for name in ("setup.py", "pyproject.toml", "package.xml", "LICENSE"):
        shutil.copy(ROOT / name, source)
    for name in (PACKAGE.name, "msg"):
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(extracted)
    return extracted


def list_files(package):
    paths = {*package.rglob("*"), *package.glob("definitions/*")}
    return {path.relative_to(package) for path in paths if path.is_file() and path.suffix != ".pyc"}


def test_the_wheel_holds_every_file_of_the_package(extracted_wheel):
    shipped = list_files(extracted_wheel / PACKAGE.name)

    assert shipped == list_files(PACKAGE)
    assert Path("definitions/FaceArray.msg") in shipped


def test_the_wheel_finds_eyes_without_ros(extracted_wheel, portrait, portrait_eyes, tmp_path):
    cv2.imwrite(str(tmp_path / "face.png"), portrait)
    program = (
        "import sys; sys.modules['rclpy'] = None\n"
        "from eye_detection_ros.cli import main\n"
        f"assert main.__file__.startswith({str(extracted_wheel)!r})\n"
        "sys.exit(main.main())"
    )
    subprocess.run(
        [sys.executable, "-c", program, "run", "face.png", "--output", "eyes.jsonl"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(extracted_wheel)},
        check=True,
    )

    (face,) = json.loads((tmp_path / "eyes.jsonl").read_text())["faces"]
    assert face["right_eye"]["center"] == pytest.approx(portrait_eyes[0], abs=3)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="needs a Python that is too new for MediaPipe")
def test_setup_rejects_a_python_without_wheels_before_it_installs(tmp_path):
    overrides = {"PYTHON": sys.executable, "EYE_DETECTION_EXTRAS": "benchmark", "ROS_DISTRO": ""}
    setup = subprocess.run(
        [ROOT / "scripts/install"],
        env=os.environ | overrides | {"EYE_DETECTION_VENV": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert setup.returncode == 1
    assert "This needs Python 3.10 to 3.12" in setup.stderr
    assert not (tmp_path / "bin").exists()


def test_the_manifest_and_the_package_state_one_version():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == eye_detection_ros.__version__
