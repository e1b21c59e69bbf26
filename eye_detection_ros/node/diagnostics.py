"""Publishes the node's statistics and problems on `/diagnostics`, once a second."""

import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

if TYPE_CHECKING:
    from eye_detection_ros.node.inputs import CameraInfoInput, DepthInput, SpeedInput
    from eye_detection_ros.node.subscriptions import AdaptiveSubscription
    from eye_detection_ros.pipeline import FrameResult

_REPORT_PERIOD_S = 1.0
# The largest fraction of a period's frames that may be dropped, or lack depth, without a warning.
_MAX_ERROR_FRACTION = 0.1
_LOG_PERIOD_S = 30.0
_MAX_LOGGED_MESSAGE_COUNT = 20
_MAX_LISTED_TOPIC_COUNT = 12
_IMAGE_TYPE_PATTERN = re.compile(r"/(Image|CompressedImage|CompressedVideo|FFMPEGPacket)$")
_IMAGE_STATUS_MESSAGES = {
    "black": "The image is black: check the lens cover, the exposure and the lighting.",
    "blinded": "The image is saturated: the camera is blinded or overexposed.",
    "frozen": "The image is frozen: the camera repeats one frame.",
}
_TRANSPORT_LOSS_ADVICE = (
    "On Fast DDS, raise net.core.rmem_max to 16777216 and restart the node, or start both the camera and "
    "the node with this package's config/fastdds_large_images.xml."
)


def get_status_name(node_name: str) -> str:
    """Return the name of the diagnostic status of the node with the full name `node_name`."""
    return f"{node_name.lstrip('/')}: eye detection"


class MonitoredInputs(NamedTuple):
    """The inputs of an active node."""

    image: "AdaptiveSubscription"
    camera_info: "CameraInfoInput"
    depth: "DepthInput"
    speed: "SpeedInput"


class LogThrottle:
    """Limits each distinct message to one a period. rclpy's throttle is per call site, not per message."""

    def __init__(self) -> None:
        self._logged_s: dict[str, float] = {}

    def should_log(self, message: str) -> bool:
        """Return whether to log `message`. Messages that differ only in their numbers count as one."""
        now_s = time.monotonic()
        self._logged_s = {key: at_s for key, at_s in self._logged_s.items() if now_s - at_s < _LOG_PERIOD_S}
        key = re.sub(r"\d+", "", message)
        if key in self._logged_s or len(self._logged_s) >= _MAX_LOGGED_MESSAGE_COUNT:
            return False
        self._logged_s[key] = now_s
        return True


@dataclass(slots=True)
class _FrameCounts:
    """Each frame is counted in exactly one field."""

    processed: int = 0
    skipped: int = 0
    lost: int = 0
    failed: int = 0

    @property
    def dropped(self) -> int:
        return self.skipped + self.lost

    @property
    def total(self) -> int:
        return self.processed + self.dropped + self.failed

    def add(self, other: "_FrameCounts") -> None:
        self.processed += other.processed
        self.skipped += other.skipped
        self.lost += other.lost
        self.failed += other.failed


@dataclass(slots=True)
class _Period:
    """What happened since the last report."""

    start_ns: int = field(default_factory=time.monotonic_ns)
    counts: _FrameCounts = field(default_factory=_FrameCounts)
    processing_ns: list[int] = field(default_factory=list)
    frame_ages_ns: list[int] = field(default_factory=list)
    depth_errors: list[str] = field(default_factory=list)
    uses_receive_time: bool = False
    last_result: "FrameResult | None" = None


class Diagnostics:
    """Lives as long as the node, so an inactive node also reports and the counts never restart."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._throttle = LogThrottle()
        self._totals = _FrameCounts()
        self._period = _Period()
        self._last_error = ""
        self._image_size: tuple[int, int] | None = None
        self.monitor_inputs(None)
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        # The steady clock keeps the reports coming while simulated time is paused.
        node.create_timer(_REPORT_PERIOD_S, self._publish, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def monitor_inputs(self, inputs: MonitoredInputs | None) -> None:
        """Report on `inputs` from now on. None means that the node is not active."""
        self._inputs = inputs
        self._last_frame_ns = time.monotonic_ns()

    def count_processed(self, result: "FrameResult", started_ns: int, now_ns: int, depth_error: str) -> None:
        """Record a processed frame.

        Args:
            started_ns: When processing started, on the monotonic clock.
            now_ns: The time on the node's clock.
            depth_error: Why the frame had no depth image, if one was expected.
        """
        period = self._period
        period.counts.processed += 1
        period.last_result = result
        period.uses_receive_time |= result.uses_receive_time
        self._last_frame_ns = time.monotonic_ns()
        period.processing_ns.append(self._last_frame_ns - started_ns)
        if result.stamp_ns and now_ns:
            period.frame_ages_ns.append(now_ns - result.stamp_ns)
        if depth_error:
            period.depth_errors.append(depth_error)
        elif result.faces and not result.depth_used and self._inputs and self._inputs.depth.is_expected:
            period.depth_errors.append("there is no camera_info, or no valid depth at the faces")

    def count_failed(self, message: str, detail: str = "") -> None:
        self._period.counts.failed += 1
        self._last_frame_ns = time.monotonic_ns()
        self._last_error = message
        if self._throttle.should_log(message):
            self._node.get_logger().error(f"{message}\n{detail}".strip())

    def count_skipped(self, frame_count: int) -> None:
        """Record frames that arrived and were replaced by a newer one."""
        self._period.counts.skipped += frame_count

    def count_lost(self, frame_count: int) -> None:
        """Record frames that the middleware did not deliver."""
        self._period.counts.lost += frame_count

    def _publish(self) -> None:
        period, self._period = self._period, _Period()
        counts, inputs = period.counts, self._inputs
        self._totals.add(counts)
        if period.last_result:
            self._image_size = period.last_result.width, period.last_result.height
        problems = list(self._find_problems(inputs, period)) if inputs else []
        for problem in problems:
            if self._throttle.should_log(problem):
                self._node.get_logger().warning(problem)
        if counts.failed:
            problems.insert(0, self._last_error)

        level = DiagnosticStatus.WARN if problems or not inputs else DiagnosticStatus.OK
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if counts.failed and not counts.processed else level,
            name=get_status_name(self._node.get_fully_qualified_name()),
            message=" ".join(problems) or ("OK" if inputs else "The node is not active."),
            hardware_id=inputs.image.topic if inputs else "",
            values=[KeyValue(key=key, value=str(value)) for key, value in self._build_values(period).items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _build_values(self, period: _Period) -> dict[str, object]:
        inputs, result = self._inputs, period.last_result
        period_s = (time.monotonic_ns() - period.start_ns) / 1e9
        has_camera_info = bool(inputs and inputs.camera_info.cache.camera)
        depth_status = "fallback" if _lacks_depth(period) else "ok" if result else "unknown"
        return {
            "publishers": len(inputs.image.publishers) if inputs else 0,
            "input_rate_hz": f"{period.counts.total / period_s:.1f}",
            **_summarize_durations("processing", period.processing_ns),
            **_summarize_durations("frame_age", period.frame_ages_ns),
            "frames_processed": self._totals.processed,
            "frames_dropped": self._totals.dropped,
            "frames_lost": self._totals.lost,
            "frames_failed": self._totals.failed,
            "last_error": self._last_error,
            "picture": result.image_status.value if result else "unknown",
            "faces": len(result.faces) if result else 0,
            "calibrated": str(has_camera_info and not self._check_calibration()).lower(),
            "depth": depth_status if inputs and inputs.depth.is_expected else "unused",
            "time_source": "receive_time" if period.uses_receive_time else "stamps",
            "speed_m_s": f"{result.speed_m_s if result else math.nan:.1f}",
            "forward_calibration": f"{result.warning.calibration_progress if result else math.nan:.2f}",
        }

    def _find_problems(self, inputs: MonitoredInputs, period: _Period) -> Iterator[str]:
        get_parameter, counts, result = self._node.get_parameter, period.counts, period.last_result
        if time.monotonic_ns() - self._last_frame_ns > get_parameter("no_image_warning_s").value * 1e9:
            yield f"No images on {inputs.image.topic}: {_explain_missing_images(self._node, inputs.image)}"
        if counts.dropped > (0 if get_parameter("lossless").value else _MAX_ERROR_FRACTION * counts.total):
            cause = (
                f"they were lost in transport. {_TRANSPORT_LOSS_ADVICE}"
                if counts.lost > counts.skipped
                else "they arrived faster than they could be processed."
            )
            yield f"{counts.dropped} of {counts.total} frames were dropped: {cause}"
        if not result:
            return
        if message := _IMAGE_STATUS_MESSAGES.get(result.image_status.value):
            yield message
        if period.uses_receive_time:
            yield "The image stamps are zero, repeat or jump, so durations use the receive time."
        elif result.driver_state.visibility == "bad_stamps":
            yield "The image stamps are zero or do not advance, so no duration can be measured."
        if calibration_error := self._check_calibration():
            yield f"There are no rays or 3D positions: {calibration_error}."
        if _lacks_depth(period):
            yield (
                f"{len(period.depth_errors)} of {counts.processed} frames had no depth from "
                f"{inputs.depth.subscription.topic}, so positions are estimates: {period.depth_errors[-1]}."
            )
        if get_parameter("driver_monitoring").value:
            yield from self._find_driver_problems(inputs, result)

    def _find_driver_problems(self, inputs: MonitoredInputs, result: "FrameResult") -> Iterator[str]:
        if not self._node.get_clock().now().nanoseconds:
            yield "use_sim_time is true, but nothing arrives on /clock, so no driver state is published."
        if result.warning.calibration_progress < 1:
            yield (
                f"The forward gaze direction is not calibrated ({result.warning.calibration_progress:.0%}), "
                "so distraction is not fully monitored."
            )
        if inputs.speed.is_expected and math.isnan(result.speed_m_s):
            subscription = inputs.speed.subscription
            cause = subscription.error or "there is no recent TwistStamped or Odometry."
            yield f"No speed on {subscription.topic}, so the vehicle counts as moving: {cause}"

    def _check_calibration(self) -> str | None:
        """Return why the latest `camera_info` does not apply to the images, if it does not."""
        camera = self._inputs.camera_info.cache.camera if self._inputs else None
        if not (camera and self._image_size):
            return None
        is_rectified = self._node.get_parameter("image_rectified").value
        return camera.check_calibration(*self._image_size, rectified=is_rectified)


def _lacks_depth(period: _Period) -> bool:
    return len(period.depth_errors) > _MAX_ERROR_FRACTION * period.counts.processed


def _summarize_durations(name: str, durations_ns: list[int]) -> dict[str, str]:
    mean_ns = sum(durations_ns) / len(durations_ns) if durations_ns else math.nan
    max_ns = max(durations_ns, default=math.nan)
    return {f"{name}_mean_ms": f"{mean_ns / 1e6:.2f}", f"{name}_max_ms": f"{max_ns / 1e6:.2f}"}


def _explain_missing_images(node: Node, subscription: "AdaptiveSubscription") -> str:
    """Return the probable cause, and its remedy, when `subscription` receives nothing."""
    if not subscription.publishers:
        endpoints = node.get_publishers_info_by_topic(subscription.topic)
        if type_names := sorted({endpoint.topic_type for endpoint in endpoints}):
            return f"its type is {', '.join(type_names)}, which is not an image type."
        return f"it has no publisher. {_suggest_image_topics(node)}"
    if subscription.error:
        return subscription.error
    if subscription.qos and subscription.qos.reliability == ReliabilityPolicy.BEST_EFFORT:
        return f"it has a best-effort publisher, but nothing arrives. {_TRANSPORT_LOSS_ADVICE}"
    if subscription.publisher_reliability == ReliabilityPolicy.BEST_EFFORT:
        return "its publisher is best-effort, but image_reliability is reliable. Set it to auto."
    return (
        "it has a reliable publisher, but nothing arrives. Check that the camera is streaming or the bag is "
        "playing, and that the network carries large messages."
    )


def _suggest_image_topics(node: Node) -> str:
    own_topics = {publisher.topic_name for publisher in node.publishers}
    topics = sorted(
        topic
        for topic, type_names in node.get_topic_names_and_types()
        if any(map(_IMAGE_TYPE_PATTERN.search, type_names))
        and topic not in own_topics
        and node.count_publishers(topic)
    )
    if not topics:
        return "No image topic exists: check that the camera is running, with the same ROS_DOMAIN_ID."
    omitted_count = len(topics) - _MAX_LISTED_TOPIC_COUNT
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return f"Remap image to one of these topics: {', '.join(topics[:_MAX_LISTED_TOPIC_COUNT])}{suffix}."
