"""The demo, with and without ROS."""

import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

DEMO = Path(__file__).resolve().parent.parent / "demo"
WITH_ROS = [str(DEMO / "main.py")]
WITHOUT_ROS = [
    "-c",
    f"import sys; sys.modules['rclpy'] = None; sys.path[0] = {str(DEMO)!r}; import main; main.main()",
]


def run_demo(program, directory, *arguments):
    return subprocess.run(
        [sys.executable, *program, *arguments], cwd=directory, capture_output=True, text=True, timeout=240
    )


def parse_eye_centers(output):
    return np.array(re.findall(r"eye \( *([\d.]+), *([\d.]+)\)", output), float).reshape(-1, 2, 2)


@pytest.mark.ros
@pytest.mark.slow
def test_a_subscriber_follows_the_moving_portrait(tmp_path):
    demo = run_demo(WITH_ROS, tmp_path)

    assert demo.returncode == 0, demo.stderr
    right, left = parse_eye_centers(demo.stdout).transpose(1, 0, 2)
    assert np.ptp(right[:, 0]) > 20
    # The portrait's eyes are 43 px apart, and it is shown 1.85 to 2.15 times as large.
    assert np.median(np.linalg.norm(left - right, axis=1)) == pytest.approx(86, abs=9)
    assert cv2.imread(str(tmp_path / "eye_detection_demo.png")).shape == (480, 640, 3)


@pytest.mark.slow
def test_without_ros_the_detector_runs_in_process(tmp_path, portrait, portrait_eyes):
    cv2.imwrite(str(tmp_path / "my face.png"), portrait)
    demo = run_demo(WITHOUT_ROS, tmp_path, "my face.png", "--output", "out.png")

    assert "ROS 2 is not available" in demo.stdout
    assert parse_eye_centers(demo.stdout)[-1] == pytest.approx(np.array(portrait_eyes), abs=3)
    assert not np.array_equal(cv2.imread(str(tmp_path / "out.png")), portrait)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["absent.mp4"], "absent.mp4"),
        (["in.png", "-o", "in.png", "--overwrite"], "in.png"),
    ],
)
def test_an_invalid_argument_gives_a_one_line_error(tmp_path, arguments, expected_text):
    (tmp_path / "in.png").write_bytes(b"mine")
    demo = run_demo(WITHOUT_ROS, tmp_path, *arguments)

    assert demo.returncode == 1
    assert expected_text in demo.stderr
    assert len(demo.stderr.splitlines()) == 1
    assert (tmp_path / "in.png").read_bytes() == b"mine"
