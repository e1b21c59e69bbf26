"""Starts the node and the camera, each in its own process, and subscribes to the node's results."""

import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import rclpy
from ament_index_python import get_package_share_directory
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from camera import WARM_UP_FRAME_ID
from eye_detection_ros import EyeDetectionError
from eye_detection_ros.imaging.decoder import ImageDecoder
from eye_detection_ros.messages import faces_from_message
from eye_detection_ros.msg import FaceArray
from result_log import ResultLog

_START_TIMEOUT_S = 60
_DRAIN_TIMEOUT_S = 1.0


@contextmanager
def _run_process(*command: str | Path) -> Iterator["subprocess.Popen[bytes]"]:
    # In its own session the child gets no Ctrl-C, so the demo can shut down in order and save its image.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def run_with_ros(source: str, result_log: ResultLog) -> None:
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("demo_subscriber")
    decoder = ImageDecoder()
    received_s: dict[str, float] = {}

    def on_eyes(message: FaceArray) -> None:
        received_s["eyes"] = time.monotonic()
        if message.header.frame_id != WARM_UP_FRAME_ID:
            result_log.add_faces(faces_from_message(message))

    def on_image(message: Image) -> None:
        received_s["image"] = time.monotonic()
        result_log.add_image(decoder.decode(message, colour=True).bgr())

    node.create_subscription(FaceArray, "eyes", on_eyes, 100)
    node.create_subscription(Image, "eyes/image", on_image, 1)
    parameter_file = Path(get_package_share_directory("eye_detection_ros"), "config", "eye_detection.yaml")
    overrides = ["-p", "image_transport:=compressed", "-p", "driver_monitoring:=false"]
    overrides += ["-p", f"no_image_warning_s:={_START_TIMEOUT_S}.0"]
    with (
        _run_process("eye_detector", "--ros-args", "--params-file", parameter_file, *overrides) as detector,
        _run_process(sys.executable, Path(__file__).with_name("camera.py"), source) as camera,
    ):

        def spin_until(condition: Callable[[], object], *, timeout_s: float = math.inf) -> None:
            deadline_s = time.monotonic() + timeout_s
            while not condition():
                if detector.poll() is not None:
                    raise EyeDetectionError(f"The node stopped with status {detector.returncode}.")
                if camera.poll():
                    raise EyeDetectionError("The camera failed.")
                if time.monotonic() > deadline_s:
                    raise EyeDetectionError(f"The node published no result within {timeout_s} s.")
                rclpy.spin_once(node, timeout_sec=0.05)

        spin_until(lambda: received_s.keys() == {"eyes", "image"}, timeout_s=_START_TIMEOUT_S)
        if camera.stdin:
            camera.stdin.close()
        spin_until(lambda: camera.poll() == 0 and time.monotonic() > received_s["eyes"] + _DRAIN_TIMEOUT_S)
