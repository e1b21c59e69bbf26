"""Runs many frames through the real node with faults mixed in, and checks that it accounts for each one."""

import argparse
import array
import itertools
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, TwistStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import HistoryPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from skimage.data import astronaut
from visualization_msgs.msg import MarkerArray

from benchmarks.local_ros import keep_ros_local
from benchmarks.report import describe_hardware, format_status, format_table, publish_blocks
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.msg import DriverState, DriverWarning, EyeEvent, FaceArray
from eye_detection_ros.node.diagnostics import get_status_name
from eye_detection_ros.node.process import configure_allocator

_TIMEOUT_S = 60
_FRAME_NS = 33_333_333
_WARM_UP_ROUNDS = 2
_MAX_MEMORY_GROWTH = 0.05


def render_sway_cycle(width: int, height: int, count: int) -> list[Pixels]:
    """Return one period of a portrait that moves in a circle, in BGR."""
    portrait, scale = cv2.cvtColor(astronaut(), cv2.COLOR_RGB2BGR), height / 300
    transforms = (
        [
            [scale, 0, width / 2 + scale * (8 * math.cos(phase) - 225)],
            [0, scale, scale * (20 + 8 * math.sin(phase))],
        ]
        for phase in np.linspace(0, math.tau, count, endpoint=False)
    )
    return [cv2.warpAffine(portrait, np.array(matrix), (width, height)) for matrix in transforms]


def build_raw_image(pixels: Pixels, encoding: str, **fields: Any) -> Any:
    shape = {"height": pixels.shape[0], "width": pixels.shape[1], "step": pixels[0].nbytes}
    return Image(**{"encoding": encoding, "data": array.array("B", pixels.tobytes()), **shape, **fields})


def build_compressed_image(data: bytes) -> Any:
    return CompressedImage(data=array.array("B", data))


class SoakMessages:
    """The messages that the camera sends."""

    def __init__(self) -> None:
        color = render_sway_cycle(640, 480, 30)
        gray = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in color]
        self.mono = [build_raw_image(image, "mono8") for image in gray]
        self.depth = build_raw_image(np.full((480, 640), 550, np.uint16), "16UC1")
        self.camera_info = CameraInfo(
            width=640, height=480, k=np.array([600.0, 0, 320, 0, 600, 240, 0, 0, 1])
        )
        self.small = [build_raw_image(image, "bgr8") for image in render_sway_cycle(161, 121, 30)]
        self.formats = [
            [build_raw_image(image, "bgr8") for image in color],
            [build_raw_image(image.astype(np.uint16) << 4, "mono16") for image in gray],
            [build_raw_image(np.dstack([image, np.full_like(image, 128)]), "yuyv") for image in gray],
            [build_raw_image(np.pad(image, ((0, 0), (0, 64))), "bayer_rggb8", width=640) for image in gray],
            [build_raw_image(image, "rgb8") for image in render_sway_cycle(1280, 720, 10)],
        ]
        self.failed_camera = [[build_raw_image(np.full_like(gray[0], level), "mono8")] for level in (0, 255)]
        self.failed_camera.append(self.mono[:1])
        invalid_fields: list[dict[str, Any]] = [
            {"height": 481},
            {"step": 10},
            {"width": 0},
            {"encoding": "rainbow"},
        ]
        invalid_fields.append({"width": 30000, "height": 30000, "step": 30000})
        self.bad = [build_raw_image(gray[0], **{"encoding": "mono8", **fields}) for fields in invalid_fields]
        jpegs = [cv2.imencode(".jpg", image)[1].tobytes() for image in color]
        self.compressed = [build_compressed_image(jpeg) for jpeg in jpegs]
        bomb = cv2.imencode(".png", np.zeros((9000, 9000), np.uint8))[1].tobytes()
        self.bad_compressed = [
            build_compressed_image(b""),
            build_compressed_image(jpegs[0][:300]),
            build_compressed_image(bomb),
        ]


class SoakHarness:
    """The camera, the subscribers and the controls around one node process."""

    def __init__(self, process: "subprocess.Popen[bytes]", namespace: str) -> None:
        self.process = process
        self.sent_count = self.invalid_count = self.result_count = self.event_count = 0
        self.stamp_ns = time.time_ns()
        self._last_result = b""
        self._reports: list[dict[str, str]] = []
        self._status_name = get_status_name(f"{namespace}/eye_detector")
        self._camera: Any = None
        self.node = rclpy.create_node("harness", namespace=namespace, start_parameter_services=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.node.create_subscription(FaceArray, "eyes", self._on_eyes, 1000, raw=True)
        self.node.create_subscription(EyeEvent, "eyes/events", self._on_event, 1000)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        for message_class, topic in (
            (DriverState, "eyes/driver_state"),
            (DriverWarning, "eyes/warning"),
            (MarkerArray, "eyes/markers"),
            (PointStamped, "eyes/target"),
        ):
            self.node.create_subscription(message_class, topic, lambda _: None, 10, raw=True)
        self._camera_info = self.node.create_publisher(CameraInfo, "camera_info", 1)
        self._depth = self.node.create_publisher(Image, "depth", 1)
        self._speed = self.node.create_publisher(TwistStamped, "speed", 1)
        self._parameters = self.node.create_client(
            SetParametersAtomically, "eye_detector/set_parameters_atomically"
        )
        self._lifecycle = self.node.create_client(ChangeState, "eye_detector/change_state")

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline_s = time.monotonic() + _TIMEOUT_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline_s:
                raise TimeoutError(f"the node {'hangs' if self.process.poll() is None else 'has crashed'}")
            self._executor.spin_once(timeout_sec=0.02)

    def wait_for_report(self) -> dict[str, str]:
        """Return diagnostics that were generated after this call."""
        self._reports.clear()
        self.wait_until(lambda: len(self._reports) > 1 and float(self._reports[-1]["input_rate_hz"]) == 0)
        return self._reports[-1]

    def set_parameters(self, **values: Any) -> bool:
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        return bool(self._call_service(self._parameters, parameters=parameters).result.successful)

    def change_state(self, *labels: str) -> None:
        for label in labels:
            if not self._call_service(self._lifecycle, transition=Transition(label=label)).success:
                raise TimeoutError(f"the node does not {label}")

    def restart_camera(self, *, compressed: bool = False, reliable: bool = True) -> None:
        """Return once the node has subscribed, since no subscriber can count what was sent before that."""
        if self._camera:
            self.node.destroy_publisher(self._camera)
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(history=HistoryPolicy.KEEP_ALL, depth=1, reliability=reliability)
        message_class, topic = (CompressedImage, "image/compressed") if compressed else (Image, "image")
        camera = self._camera = self.node.create_publisher(message_class, topic, qos)

        def get_reliabilities() -> list[Any]:
            return [
                entry.qos_profile.reliability
                for entry in self.node.get_subscriptions_info_by_topic(camera.topic_name)
            ]

        self.wait_until(lambda: get_reliabilities() == [reliability] and camera.get_subscription_count() == 1)
        # A round trip through the node's one thread, and a report that it has seen this publisher.
        self._reports.clear()
        self.wait_until(lambda: self._reports and self._reports[-1]["publishers"] == "1")

    def send(self, message: Any, step_ns: int = _FRAME_NS) -> None:
        self.sent_count += 1
        self.stamp_ns += step_ns
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(self.stamp_ns, 10**9)
        message.header.frame_id = f"<{self.sent_count}>"
        self._camera.publish(message)

    def wait_for_result(self) -> None:
        frame_id = f"<{self.sent_count}>".encode()
        self.wait_until(lambda: frame_id in self._last_result)

    def play(self, clip: list[Any], count: int, step_ns: int = _FRAME_NS) -> None:
        """Send each frame as soon as the previous one's result has arrived."""
        for message in itertools.islice(itertools.cycle(clip), count):
            self.send(message, step_ns)
            self.wait_for_result()

    def play_with_sensors(self, messages: SoakMessages, count: int) -> None:
        """Send a calibration, a depth image and a speed before each frame."""
        speed = TwistStamped()
        speed.twist.linear.x = 20.0
        for image in itertools.islice(itertools.cycle(messages.mono), count):
            self._camera_info.publish(messages.camera_info)
            for publisher, message in ((self._depth, messages.depth), (self._speed, speed)):
                stamp = message.header.stamp
                stamp.sec, stamp.nanosec = divmod(self.stamp_ns + _FRAME_NS, 10**9)
                publisher.publish(message)
            self.play([image], 1)

    def play_until_annotated(self, clip: list[Any]) -> None:
        """Return once the node has discovered the subscribers of its annotated image."""
        images: list[bytes] = []
        subscription = self.node.create_subscription(Image, "eyes/image", images.append, 1, raw=True)

        def has_annotated_image() -> bool:
            self.play(clip, len(clip))
            return bool(images)

        self.wait_until(has_annotated_image)
        self.node.destroy_subscription(subscription)

    def play_invalid(self, bad: list[Any], good: list[Any]) -> None:
        for message, following in zip(bad * 6, itertools.cycle(good)):
            self.send(message)
            self.invalid_count += 1
            self.play([following], 1)

    def _call_service(self, client: Any, **fields: Any) -> Any:
        self.wait_until(client.service_is_ready)
        future = client.call_async(client.srv_type.Request(**fields))
        self.wait_until(future.done)
        return future.result()

    def _on_eyes(self, message: bytes) -> None:
        self.result_count += 1
        self._last_result = message

    def _on_event(self, message: Any) -> None:
        # The portrait does look into the lens.
        if message.kind != EyeEvent.EYE_CONTACT:
            self.event_count += 1
            print(f"An event of kind {message.kind} at frame {message.header.frame_id}", file=sys.stderr)

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            if status.name == self._status_name:
                self._reports.append({entry.key: entry.value for entry in status.values})


def run_round(harness: SoakHarness, messages: SoakMessages, frames: int) -> None:
    """Inject every fault once, and then send valid frames until `frames` have been sent."""
    end = harness.sent_count + frames
    harness.change_state("deactivate", "cleanup", "configure", "activate")
    harness.set_parameters(lossless=True, image_transport="compressed")
    harness.restart_camera(compressed=True)
    harness.play(messages.compressed, 60)
    harness.play_invalid(messages.bad_compressed, messages.compressed)
    harness.set_parameters(image_transport="raw")
    harness.restart_camera()
    harness.play_invalid(messages.bad, messages.mono)
    if harness.set_parameters(max_faces=2, sleep_s=-1.0) or not harness.set_parameters(lossless=False):
        raise TimeoutError("the node accepts an invalid parameter or rejects a valid one")

    harness.restart_camera(reliable=False)
    harness.play(messages.small, 60)
    harness.restart_camera()
    for clip in (*messages.formats, *messages.failed_camera):
        harness.play(clip, 60)

    harness.play_with_sensors(messages, 300)

    now_ns = harness.stamp_ns
    for stamp_ns, step_ns in (
        (now_ns - 10**10, _FRAME_NS),
        (now_ns, 0),
        (0, 0),
        (now_ns - 365 * 86400 * 10**9, _FRAME_NS),
    ):
        harness.stamp_ns = stamp_ns
        harness.play(messages.mono, 30, step_ns)
    harness.stamp_ns = now_ns + 3600 * 10**9

    # More frames than the node can process, and then a subscriber of the annotated image that never reads.
    for message in messages.mono * 5:
        harness.send(message)
    harness.wait_for_result()
    stalled = rclpy.create_node(
        "stalled", namespace=harness.node.get_namespace(), start_parameter_services=False
    )
    stalled.create_subscription(
        Image, "eyes/image", lambda _: None, QoSProfile(history=HistoryPolicy.KEEP_ALL, depth=1)
    )
    harness.play_until_annotated(messages.mono)
    harness.play(messages.mono, 120)
    stalled.destroy_node()
    harness.play(messages.mono, max(end - harness.sent_count, 1))


@contextmanager
def start_node(namespace: str) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-m", "eye_detection_ros.node.main", "--ros-args", "-r", f"__ns:={namespace}"]
    with tempfile.TemporaryDirectory() as directory, Path(directory, "output").open("w+") as log:
        process = subprocess.Popen(
            command, cwd=directory, env={**os.environ, "ROS_LOG_DIR": directory}, stderr=log
        )
        try:
            yield process
        except TimeoutError as error:
            log.seek(0)
            raise SystemExit(f"{log.read()[-4000:]}\nThe soak failed: {error}.") from error
        finally:
            process.kill()
            process.wait()


def measure_memory_mb(process: psutil.Process) -> float:
    """Return the resident memory without DDS's shared segments, which are mostly the camera's."""
    return sum(part.rss for part in process.memory_maps() if not part.path.startswith("/dev/shm/")) / 1e6


def run_soak(harness: SoakHarness, frames: int, rounds: int) -> list[tuple[str, object, bool | None]]:
    messages, node, sizes = SoakMessages(), psutil.Process(harness.process.pid), []
    harness.wait_for_report()
    for round_index in range(rounds):
        run_round(harness, messages, (frames - harness.sent_count) // (rounds - round_index))
        sizes.append(measure_memory_mb(node))
        print(f"{harness.sent_count} frames, {sizes[-1]:.1f} MB", file=sys.stderr)
    report = harness.wait_for_report()
    processed, dropped, failed = (
        int(report[f"frames_{kind}"]) for kind in ("processed", "dropped", "failed")
    )
    harness.process.send_signal(signal.SIGTERM)
    status = harness.process.wait(_TIMEOUT_S)
    warm_mb, largest_mb = max(sizes[:_WARM_UP_ROUNDS]), max(sizes[_WARM_UP_ROUNDS:])
    missing, growth = harness.sent_count - processed - dropped - failed, largest_mb / warm_mb - 1
    return [
        ("Frames sent", harness.sent_count, None),
        (
            "Processed, and `eyes` received",
            f"{processed}, {harness.result_count}",
            processed == harness.result_count,
        ),
        (
            "Counted as failed, and bad frames sent",
            f"{failed}, {harness.invalid_count}",
            failed == harness.invalid_count,
        ),
        ("Counted as dropped", dropped, None),
        ("Unaccounted for", missing, not missing),
        ("Blinks and alarms, from eyes that never close", harness.event_count, not harness.event_count),
        ("Memory after warm-up", f"{warm_mb:.1f} MB", None),
        (
            "Peak memory after any later round",
            f"{largest_mb:.1f} MB ({growth:+.1%})",
            growth <= _MAX_MEMORY_GROWTH,
        ),
        ("Exit status after SIGTERM", status, status == 0),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000, help="a round has at least 1,400")
    parser.add_argument("--rounds", type=int, default=20, help="how often each fault comes")
    parser.add_argument("--page", type=Path, help="also put the table into this page, docs/performance.md")
    arguments = parser.parse_args()
    if arguments.rounds <= _WARM_UP_ROUNDS:
        parser.error(f"the first {_WARM_UP_ROUNDS} rounds are the warm-up, so --rounds must be more")
    keep_ros_local()
    configure_allocator()
    namespace = f"/soak_{os.getpid()}"
    with start_node(namespace) as process:
        # For the camera alone. On Fast DDS's defaults a large frame that no other follows can take seconds.
        profile = str(Path(__file__).parents[1] / "config" / "fastdds_large_images.xml")
        os.environ.update(FASTDDS_DEFAULT_PROFILES_FILE=profile, FASTRTPS_DEFAULT_PROFILES_FILE=profile)
        rclpy.init(args=[])
        rows = run_soak(SoakHarness(process, namespace), arguments.frames, arguments.rounds)
    rclpy.shutdown()
    text = format_table(
        ["Soak", "Result", "Check"], [(name, value, format_status(met)) for name, value, met in rows]
    )
    publish_blocks({"soak": f"{text}\n\n{describe_hardware()}"}, arguments.page)
    return int(any(met is False for *_, met in rows))


if __name__ == "__main__":
    sys.exit(main())
