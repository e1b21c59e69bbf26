"""A camera and a subscriber in this process, and each measured node in its own. Needs Linux."""

import ctypes
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.local_ros import keep_ros_local
from benchmarks.speed.comparison import ROOT, get_child_environment
from benchmarks.speed.image_messages import replace_stamp
from eye_detection_ros.node.process import PROFILE_VARIABLES, configure_allocator


class NodeProcess:
    """One running node, with its own camera topic."""

    def __init__(self, testbed: "Testbed", command: Sequence[str], namespace: str, *, jpeg: bool) -> None:
        from sensor_msgs.msg import CompressedImage, Image

        from eye_detection_ros.msg import FaceArray

        self.face_counts: dict[int, int] = {}
        self.result_times_ns: dict[int, int] = {}
        """The time at which each frame's result was received, by the frame's stamp."""
        self._node = testbed.node
        image_type, topic = (CompressedImage, "image/compressed") if jpeg else (Image, "image")
        self._camera = testbed.node.create_publisher(image_type, f"{namespace}/{topic}", 1)
        self._subscription = testbed.node.create_subscription(
            FaceArray, f"{namespace}/eyes", self._record_result, 10
        )
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        environment = {
            k: v for k, v in get_child_environment().items() if k not in PROFILE_VARIABLES.values()
        }
        self.started_ns = time.time_ns()
        self._process = subprocess.Popen(
            [*command, "--ros-args", "-r", f"__ns:={namespace}"],
            cwd=tempfile.gettempdir(),
            env=environment,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )

    @property
    def is_subscribed(self) -> bool:
        return bool(self._camera.get_subscription_count())

    def publish(self, message: bytes) -> tuple[int, int]:
        """Publish `message`. Return its stamp, and the time just before the call to the middleware."""
        if self._process.poll() is not None:
            self._log.seek(0)
            raise SystemExit(f"{self._process.args!r} exited:\n{self._log.read()}")
        stamp_ns = time.time_ns()
        stamped = replace_stamp(message, stamp_ns)
        sent_ns = time.time_ns()
        self._camera.publish(stamped)
        return stamp_ns, sent_ns

    def has_result(self, stamp_ns: int) -> bool:
        return stamp_ns in self.result_times_ns

    def get_cpu_time_s(self) -> float:
        """Return the CPU time of all threads. The CPU clock has nanosecond resolution, and /proc 10 ms."""
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self._process.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)

    def get_resident_mb(self) -> float:
        """Return the resident memory without shared memory, most of which belongs to the camera."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return sum(map(int, re.findall(r"Rss(?:Anon|File):\s*(\d+)", status))) * 1024 / 1e6

    def close(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._node.destroy_publisher(self._camera)
        self._node.destroy_subscription(self._subscription)
        self._log.close()

    def _record_result(self, message: Any) -> None:
        stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        self.result_times_ns[stamp_ns] = time.time_ns()
        self.face_counts[stamp_ns] = len(message.faces)


class Testbed:
    """Starts the measured nodes and receives their results."""

    def __init__(self, node: Any, executor: Any) -> None:
        self.node = node
        self._executor = executor
        self._namespaces = (f"/benchmark_{os.getpid()}_{index}" for index in count())

    def start_node(self, command: Sequence[str], *, jpeg: bool = False) -> NodeProcess:
        return NodeProcess(self, command, next(self._namespaces), jpeg=jpeg)

    def spin_until(self, deadline_s: float, condition: Callable[[], object] = bool) -> None:
        """Receive results until `condition()` is true, or until `deadline_s` on the monotonic clock."""
        while not condition() and (remaining_s := deadline_s - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=remaining_s)


@contextmanager
def create_testbed() -> Iterator[Testbed]:
    """Yield a testbed in its own ROS domain, on this host only. Its camera uses the shipped profile."""
    keep_ros_local()
    os.environ.update(
        dict.fromkeys(PROFILE_VARIABLES.values(), str(ROOT / "config" / "fastdds_large_images.xml"))
    )
    configure_allocator()
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    rclpy.init()
    try:
        node, executor = rclpy.create_node("benchmark"), SingleThreadedExecutor()
        executor.add_node(node)
        yield Testbed(node, executor)
        node.destroy_node()
    finally:
        rclpy.try_shutdown()
