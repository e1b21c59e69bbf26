"""Counts the images that reach the node from a best-effort color camera on Fast DDS's defaults.

`--subnet` needs a network namespace that has only a loopback interface:

    unshare -rn sh -c 'ip link set lo up && scripts/benchmark delivery --subnet'
"""

import argparse
import array
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.local_ros import keep_ros_local
from eye_detection_ros.node.process import PROFILE_VARIABLES

_RATE_HZ = 30
_DISCOVERY_TIMEOUT_S = 60
_RESULT_TIMEOUT_S = 2


def count_results(width: int, height: int, frame_count: int, *, is_lockstep: bool, is_reliable: bool) -> int:
    """Publish `frame_count` rgb8 images, and return how many got a result.

    With `is_lockstep`, each image waits for the previous result, so that CPU load cannot cause a loss.
    """
    import rclpy
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import Image

    from eye_detection_ros.msg import FaceArray

    node = rclpy.create_node("camera", namespace=_get_namespace())
    publisher = node.create_publisher(Image, "image", 5 if is_reliable else qos_profile_sensor_data)
    result_ids: set[str] = set()
    node.create_subscription(FaceArray, "eyes", lambda message: result_ids.add(message.header.frame_id), 400)

    def spin_until(condition: Callable[[], object], timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not condition() and (remaining_s := deadline_s - time.monotonic()) > 0:
            rclpy.spin_once(node, timeout_sec=remaining_s)

    small_image = Image(width=8, height=8, step=8, encoding="mono8", data=array.array("B", bytes(64)))
    for _ in range(10 * _DISCOVERY_TIMEOUT_S):
        publisher.publish(small_image)
        spin_until(lambda: result_ids, 0.1)
        if result_ids:
            break
    else:
        raise SystemExit(f"the node published no result within {_DISCOVERY_TIMEOUT_S} s")

    image = Image(width=width, height=height, step=3 * width, encoding="rgb8")
    image.data = array.array("B", bytes(3 * width * height))
    for index in range(frame_count):
        next_frame_s = time.monotonic() + 1 / _RATE_HZ
        image.header.stamp, image.header.frame_id = node.get_clock().now().to_msg(), str(index)
        publisher.publish(image)
        if is_lockstep or index == frame_count - 1:
            spin_until(lambda: image.header.frame_id in result_ids, _RESULT_TIMEOUT_S)
        spin_until(bool, next_frame_s - time.monotonic())
    node.destroy_node()
    return len(result_ids - {""})


def _get_namespace() -> str:
    return f"/delivery_{os.getpid()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", type=int, nargs=2, default=(1280, 720), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--frames", type=int, default=150)
    parser.add_argument("--lockstep", action="store_true", help="wait for each result before the next image")
    parser.add_argument("--reliable", action="store_true", help="make the camera reliable, with depth 5")
    parser.add_argument("--subnet", action="store_true", help="use the discovery range SUBNET")
    parser.add_argument("--node-profile", type=Path, help="a Fast DDS profile for the node only")
    arguments = parser.parse_args()
    keep_ros_local()
    if arguments.subnet:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            parser.error("--subnet needs a network namespace that has only the interface lo")
        os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET", ROS_LOCALHOST_ONLY="0")
    for name in PROFILE_VARIABLES.values():
        os.environ.pop(name, None)
    environment = dict(os.environ)
    if arguments.node_profile:
        environment |= dict.fromkeys(PROFILE_VARIABLES.values(), str(arguments.node_profile.resolve()))
    import rclpy

    # Lossless mode skips no image, so each missing result is a transport loss.
    command = [sys.executable, "-m", "eye_detection_ros.node.main", "--ros-args", "-p", "lossless:=true"]
    command += ["-r", f"__ns:={_get_namespace()}", "--log-level", "error"]
    rclpy.init(args=[])
    with subprocess.Popen(command, cwd=tempfile.gettempdir(), env=environment) as node_process:
        try:
            width, height = arguments.size
            count = count_results(
                width,
                height,
                arguments.frames,
                is_lockstep=arguments.lockstep,
                is_reliable=arguments.reliable,
            )
        finally:
            node_process.terminate()
    rclpy.shutdown()
    print(f"{count} of {arguments.frames} images arrived")


if __name__ == "__main__":
    main()
