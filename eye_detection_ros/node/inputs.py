"""The optional inputs: camera calibration, aligned depth and vehicle speed."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from eye_detection_ros.errors import ImageError
from eye_detection_ros.geometry import CameraInfoCache, DepthBuffer, DepthImage
from eye_detection_ros.messages import SPEED_MESSAGE_TYPES, get_speed_m_s
from eye_detection_ros.node.subscriptions import IMAGE, AdaptiveSubscription, get_remapped_topic
from eye_detection_ros.node.wire import RawImage, parse_raw_image
from eye_detection_ros.topics import get_camera_info_topic

Scheduler = Callable[[Callable[[], None], dict[str, Any]], None]
"""Calls an action in arrival order relative to the images, given its message's info."""

_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_DEPTH_QUEUE_SIZE = 5
_SPEED_QUEUE_SIZE = 100


class CameraInfoInput:
    """The latest calibration on `camera_info`, or on the topic beside `image_topic`."""

    def __init__(self, node: Node, image_topic: str) -> None:
        self.cache = CameraInfoCache(lambda data: deserialize_message(data, CameraInfo))
        self.subscription = AdaptiveSubscription(
            node,
            get_remapped_topic(node, "camera_info") or get_camera_info_topic(image_topic),
            {_CAMERA_INFO},
            lambda data, _info: self.cache.update(data),
            self._select_qos,
            default_type=_CAMERA_INFO,
        )

    @staticmethod
    def _select_qos(subscription: AdaptiveSubscription) -> QoSProfile:
        if subscription.is_latched and subscription.publisher_reliability == ReliabilityPolicy.RELIABLE:
            return QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        return QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class _OptionalInput:
    """A topic that is subscribed to once it has a publisher."""

    def __init__(
        self, node: Node, name: str, type_names: frozenset[str], queue_size: int, schedule: Scheduler
    ) -> None:
        self._is_remapped = get_remapped_topic(node, name) is not None
        self.subscription = AdaptiveSubscription(
            node,
            node.resolve_topic_name(name),
            type_names,
            lambda data, info: schedule(partial(self._store, data, self.subscription.message_class), info),
            lambda subscription: QoSProfile(depth=queue_size, reliability=subscription.publisher_reliability),
        )

    @property
    def is_expected(self) -> bool:
        """Whether the topic is remapped or has had a publisher."""
        return self._is_remapped or self.subscription.type_name is not None

    def _store(self, data: bytes, message_class: Any) -> None:
        raise NotImplementedError


class DepthInput(_OptionalInput):
    """The recent images on `depth`."""

    def __init__(self, node: Node, schedule: Scheduler) -> None:
        super().__init__(node, "depth", frozenset({IMAGE}), _DEPTH_QUEUE_SIZE, schedule)
        self._buffer: DepthBuffer[RawImage] = DepthBuffer()
        self._latest_stamp_ns: int | None = None

    def find_image(self, stamp_ns: int, width: int, height: int) -> DepthImage:
        """Return the depth image for a `width` x `height` camera image at `stamp_ns`, without waiting.

        Raises:
            ImageError: If the depth image is missing, late, invalid or not aligned.
        """
        message = self._buffer.find(stamp_ns)
        if message is None:
            raise ImageError(self._explain_missing_image(stamp_ns))
        depth = DepthImage.from_message(message)
        if misalignment := depth.check_alignment(width, height):
            raise ImageError(misalignment)
        return depth

    def _explain_missing_image(self, stamp_ns: int) -> str:
        if not self.subscription.publishers:
            return f"depth is missing, because the topic has no publisher of {IMAGE}"
        if self._latest_stamp_ns is None:
            return "depth is missing, because no message has arrived"
        offset_s = (stamp_ns - self._latest_stamp_ns) / 1e9
        if offset_s > 0:
            return f"depth is late, and its latest stamp is {offset_s:.2f} s before the image's"
        return f"no depth stamp matches, and the latest is {-offset_s:.2f} s after the image's"

    def _store(self, data: bytes, _message_class: Any) -> None:
        try:
            message = parse_raw_image(data)
        except ImageError:
            # `find_image` reports the frames that have no depth as a result.
            return
        self._latest_stamp_ns = message.header.stamp_ns
        self._buffer.add(self._latest_stamp_ns, message)


class SpeedInput(_OptionalInput):
    """The latest message on `speed`. Odometry can arrive faster than images, so it is deserialized lazily."""

    def __init__(self, node: Node, schedule: Scheduler) -> None:
        super().__init__(node, "speed", SPEED_MESSAGE_TYPES, _SPEED_QUEUE_SIZE, schedule)
        self._pending: tuple[bytes, Any] | None = None

    def take_sample(self) -> tuple[float, int] | None:
        """Return the speed in m/s and the stamp of the latest message, or None if there is no new one."""
        pending, self._pending = self._pending, None
        if pending is None:
            return None
        message = deserialize_message(*pending)
        return get_speed_m_s(message), message.header.stamp.sec * 10**9 + message.header.stamp.nanosec

    def _store(self, data: bytes, message_class: Any) -> None:
        self._pending = data, message_class
