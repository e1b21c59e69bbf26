"""The launch files under `ros2 launch`, which comes with a ROS install and has no wheel."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import TwistStamped
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import CameraInfo

from eye_detection_ros.msg import FaceArray

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("ros2"), reason="needs `ros2 launch`: source a ROS install"),
]

CONFIG_DIRECTORY = Path(__file__).resolve().parents[2] / "config"
TIMEOUT_S = 90
FRAME_COUNT = 20


def start_launch(directory, launch_file, *arguments):
    return subprocess.Popen(
        ["ros2", "launch", "eye_detection_ros", launch_file, *arguments],
        cwd=directory,
        env={**os.environ, "ROS_LOG_DIR": str(directory)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


@contextmanager
def run_launch(directory, launch_file, *arguments):
    """Run a launch file, stop it as Ctrl-C does if it is still running, and check that it exits cleanly."""
    with start_launch(directory, launch_file, *arguments) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
            output = process.communicate(timeout=TIMEOUT_S)[0]
            print(output)
    assert "process has finished cleanly" in output
    assert "ERROR" not in output


def write_parameter_file(path, sections):
    path.write_text(yaml.safe_dump({name: {"ros__parameters": values} for name, values in sections.items()}))


def get_parameters(probe, node_name, names):
    response = probe.call_service(GetParameters, f"{node_name}/get_parameters", names=list(names))
    return dict(zip(names, map(parameter_value_to_python, response.values), strict=True))


def wait_for_face(probe, portrait, image_topic, eyes_topic):
    eyes = probe.subscribe(FaceArray, eyes_topic)
    probe.create_camera(image_topic).publish_until(portrait, until=lambda: eyes and eyes[-1].faces)


def test_arguments_override_the_parameter_file_which_overrides_the_preset(probe, portrait, tmp_path):
    write_parameter_file(tmp_path / "custom.yaml", {"/**": {"max_faces": 3, "ros4hri": True}})
    topics = [f"{name}:={probe.namespace}/cam/{name}" for name in ("image", "depth", "speed")]
    arguments = (
        f"namespace:={probe.namespace}/cabin",
        "preset:=robot",
        "params_file:=custom.yaml",
        "ros4hri:=false",
    )
    with run_launch(tmp_path, "eye_detection.launch.py", *arguments, *topics):
        wait_for_face(probe, portrait, "cam/image", "cabin/eyes")
        probe.create_camera("cam/depth").wait_for_subscriber()
        probe.wait_until(probe.node.create_publisher(TwistStamped, "cam/speed", 1).get_subscription_count)
        expected = {"driver_monitoring": False, "max_faces": 3, "ros4hri": False}
        assert get_parameters(probe, "cabin/eye_detector", expected) == expected


@pytest.mark.parametrize(
    ("argument", "file_name"),
    [
        ("preset:=driver", "driver_camera.yaml"),
        ("preset:=euro_ncap", "euro_ncap.yaml"),
        ("preset:=addw", "addw.yaml"),
        ("params_file:=config/robot.yaml", "robot.yaml"),
    ],
)
def test_a_shipped_file_is_found_outside_the_source_directory(probe, tmp_path, argument, file_name):
    expected = yaml.safe_load((CONFIG_DIRECTORY / file_name).read_text())["/**"]["ros__parameters"]
    with run_launch(tmp_path, "eye_detection.launch.py", f"namespace:={probe.namespace}", argument):
        probe.subscribe(FaceArray, "eyes")
        assert get_parameters(probe, "eye_detector", expected) == expected


def test_each_of_several_cameras_gets_a_detector_with_its_own_parameters(probe, portrait, tmp_path):
    namespace = probe.namespace
    sections = {"/**": {"max_faces": 3}, f"{namespace}/rear/eye_detector": {"max_faces": 1}}
    write_parameter_file(tmp_path / "custom.yaml", sections)
    images = f"images:={namespace}/cabin/image_raw,{namespace}/rear={namespace}/cam2/image"
    with run_launch(tmp_path, "cameras.launch.py", images, "params_file:=custom.yaml", "depth:=aligned"):
        for name, image_topic, max_faces in (("cabin", "cabin/image_raw", 3), ("rear", "cam2/image", 1)):
            wait_for_face(probe, portrait, image_topic, f"{name}/eyes")
            probe.create_camera(f"{name}/aligned").wait_for_subscriber()
            assert get_parameters(probe, f"{name}/eye_detector", ["max_faces"]) == {"max_faces": max_faces}


def test_a_replay_processes_every_frame_with_its_depth_and_then_shuts_down(probe, portrait, tmp_path):
    camera = probe.create_camera("unused")
    messages = {
        "camera_info": CameraInfo(width=512, height=512, k=[600.0, 0, 255.5, 0, 600.0, 255.5, 0, 0, 1.0]),
        "depth": camera.build_message(np.full((512, 512), 750, np.uint16), encoding="16UC1"),
        "image_raw": camera.build_message(portrait),
    }
    typestore = get_typestore(Stores.ROS2_HUMBLE)
    with Writer(tmp_path / "bag", version=8) as bag:
        connections = {
            name: bag.add_connection(
                f"/cam/{name}", f"sensor_msgs/msg/{type(message).__name__}", typestore=typestore
            )
            for name, message in messages.items()
        }
        for index in range(FRAME_COUNT):
            stamp_ns = 1_700_000_000 * 10**9 + index * 10**8
            for name, message in messages.items():
                message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
                bag.write(connections[name], stamp_ns, serialize_message(message))

    eyes = []
    probe.node.create_subscription(FaceArray, "eyes", lambda message: eyes.append(message), FRAME_COUNT)
    arguments = ("bag:=bag", "image:=cam/image_raw", "depth:=cam/depth", f"namespace:={probe.namespace}")
    with run_launch(tmp_path, "replay.launch.py", *arguments) as process:
        probe.wait_until(lambda: process.poll() is not None)
    assert (process.returncode, len(eyes)) == (0, FRAME_COUNT)
    assert eyes[-1].faces[0].head_pose.position_m.z == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["eye_detection.launch.py", "params_file:=missing.yaml"], "params_file missing.yaml"),
        (["eye_detection.launch.py", "preset:=truck"], "preset"),
        (["cameras.launch.py", "images:=/a/image,/b/image", "depth:=/a/depth"], "depth /a/depth"),
        (["replay.launch.py", "bag:=missing", "image:=/image"], "missing"),
    ],
)
def test_an_invalid_argument_stops_the_launch(domain_id, tmp_path, arguments, expected_message):
    with start_launch(tmp_path, *arguments) as process:
        output = process.communicate(timeout=TIMEOUT_S)[0]
    assert process.returncode == 1
    assert expected_message in output
