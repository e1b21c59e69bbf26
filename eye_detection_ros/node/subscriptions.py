"""Subscriptions that adapt to their publishers, and the queue in front of the pipeline."""

import heapq
import inspect
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy

from eye_detection_ros.config import Config
from eye_detection_ros.imaging.video import VIDEO_MESSAGE_TYPES
from eye_detection_ros.node.qos_events import SubscriptionEventCallbacks
from eye_detection_ros.node.robot_publishers import import_message_class
from eye_detection_ros.topics import COMPRESSED_SUFFIX

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
IMAGE_MESSAGE_TYPES = frozenset({IMAGE, COMPRESSED_IMAGE, *VIDEO_MESSAGE_TYPES})

MessageCallback = Callable[[bytes, dict[str, Any]], None]
"""Takes a serialized message and its message info, which is empty on Humble."""

# With depth 1, the middleware would discard images without a count on Humble and Cyclone DDS.
_IMAGE_QUEUE_SIZE = 5
# Every video packet must be decoded, so packets wait for up to about 2 s.
_PACKET_QUEUE_SIZE = 64
_MAX_PUBLISHER_COUNT = 8
# An image that arrives this long after the previous one was processed cannot be part of a backlog.
_MIN_IDLE_NS = 10_000_000
_DISPATCH_PERIOD_S = 1e-4
_MAX_DEFERRAL_COUNT = 2 * _IMAGE_QUEUE_SIZE


def get_remapped_topic(node: Node, name: str) -> str | None:
    """Return the topic to which `name` is remapped, or None if it is not remapped."""
    resolved: str = node.resolve_topic_name(name)
    return None if resolved == node.resolve_topic_name(name, only_expand=True) else resolved


def resolve_image_topic(node: Node, image_transport: str) -> str:
    """Return the image topic. As in image_transport, remapping `image` also moves `image/compressed`."""
    base_topic: str = node.resolve_topic_name("image")
    if image_transport == "raw" or base_topic.endswith(COMPRESSED_SUFFIX):
        return base_topic
    return get_remapped_topic(node, "image" + COMPRESSED_SUFFIX) or base_topic + COMPRESSED_SUFFIX


class AdaptiveSubscription:
    """A subscription to serialized messages, whose type and QoS follow the topic's publishers.

    Args:
        type_names: The accepted message types.
        select_qos: Returns the QoS for this subscription's current `publishers` and `type_name`.
        default_type: The type to subscribe with before a publisher exists. None waits for a publisher.
        on_lost: Receives the middleware's message-lost events.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        type_names: Collection[str],
        callback: MessageCallback,
        select_qos: Callable[["AdaptiveSubscription"], QoSProfile],
        *,
        default_type: str | None = None,
        on_lost: Callable[[Any], None] | None = None,
    ) -> None:
        self.topic = topic
        self.type_name = default_type
        self.message_class: Any = None
        self.qos: QoSProfile | None = None
        self.publishers: list[Any] = []
        """The endpoint info of the publishers of an accepted type, as of the last `update`."""
        self.error = ""
        """Why there is no subscription although there is a publisher."""
        self._node = node
        self._type_names = type_names
        self._callback = callback
        self._select_qos = select_qos
        self._on_lost = on_lost
        self._subscription: Any = None

    @property
    def publisher_reliability(self) -> ReliabilityPolicy:
        """The strongest reliability that is compatible with every publisher."""
        is_reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in self.publishers)
        return ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT

    @property
    def is_latched(self) -> bool:
        durabilities = {publisher.qos_profile.durability for publisher in self.publishers}
        return durabilities == {DurabilityPolicy.TRANSIENT_LOCAL}

    def update(self) -> bool:
        """Query the publishers, and resubscribe if they need another type or QoS. Return whether it did."""
        endpoints = self._node.get_publishers_info_by_topic(self.topic)
        self.publishers = [endpoint for endpoint in endpoints if endpoint.topic_type in self._type_names]
        offered_types = {publisher.topic_type for publisher in self.publishers}
        if offered_types and self.type_name not in offered_types:
            self.type_name = min(offered_types)
            if self._subscription is not None:
                # A topic has one type in a participant, and the executor releases the old subscription later.
                self.destroy()
                return True
        if self.type_name is None:
            return False
        qos = self._select_qos(self)
        if self._subscription is not None and qos == self.qos:
            return False
        self.destroy()
        self._subscribe(self.type_name, qos)
        return True

    def destroy(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription is not None:
            self._node.destroy_subscription(subscription)

    def _subscribe(self, type_name: str, qos: QoSProfile) -> None:
        try:
            self.message_class = import_message_class(type_name)
        except ImportError:
            self.error = f"its type is {type_name}, but {type_name.partition('/')[0]} is not installed."
            return

        def receive(data: bytes, info: dict[str, Any] | None = None) -> None:
            # Humble passes no message info.
            self._callback(data, info or {})

        # rclpy passes the message info only to a callback whose signature requires two arguments.
        receive.__signature__ = inspect.signature(lambda _data, _info: None)  # type: ignore[attr-defined]
        # Only the image subscription logs QoS mismatches, because each event handler slows the executor.
        has_events = self._on_lost is not None
        events = SubscriptionEventCallbacks(message_lost=self._on_lost, use_default_callbacks=has_events)
        self._subscription = self._node.create_subscription(
            self.message_class, self.topic, receive, qos, event_callbacks=events, raw=True
        )
        self.qos, self.error = qos, ""


class SequenceGapCounter:
    """Counts missing messages from sequence numbers that do not identify their publisher."""

    def __init__(self) -> None:
        self._latest_numbers: deque[int] = deque(maxlen=_MAX_PUBLISHER_COUNT)

    def count_missing(self, number: int) -> int:
        """Return the gap between `number` and the nearest sequence below it, or 0 for a new sequence."""
        latest = self._latest_numbers
        if latest and latest[-1] == number - 1:
            latest[-1] = number
            return 0
        previous = max((entry for entry in latest if entry < number), default=None)
        if previous is not None:
            latest.remove(previous)
        latest.append(number)
        return 0 if previous is None else number - previous - 1


class ReceivedImage(NamedTuple):
    """A serialized image or video packet."""

    data: bytes
    type_name: str
    received_ns: int
    """Arrival time on the monotonic clock."""
    lost_count: int
    """Number of messages lost between the previous queued one and this one."""
    arrival_ns: int
    """Arrival time on the system clock, which the middleware uses for every topic."""


def _get_arrival_time_ns(info: dict[str, Any]) -> int:
    return int(info.get("received_timestamp") or time.time_ns())


class ImageQueue:
    """Subscribes to the images, and passes on the newest one, or each one if `config.lossless` is true.

    When images arrive faster than they are processed, the callback only queues them and a timer dispatches
    them. The executor can then deliver the whole backlog first, and timers and services are not starved.

    Args:
        on_images: Receives one image, or all pending packets of a live video topic.
        on_skipped: Receives the number of images that were discarded from the queue.
    """

    def __init__(
        self,
        node: Node,
        config: Config,
        on_images: Callable[[list[ReceivedImage]], None],
        on_skipped: Callable[[int], None],
    ) -> None:
        self._node = node
        self._config = config
        self._on_images = on_images
        self._on_skipped = on_skipped
        self.has_other_inputs = False
        """Whether the executor must first deliver the messages of other topics that arrived with an image."""
        self._queue: deque[ReceivedImage] = deque()
        self._actions: list[tuple[int, int, Callable[[], None]]] = []
        self._action_ids = itertools.count()
        self._gaps = SequenceGapCounter()
        self._publisher_ids: set[bytes] = set()
        self._needs_loss_events = False
        self._lost_count = 0
        self._dispatched_ns = 0
        self._has_new_message = False
        self._deferral_count = 0
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(_DISPATCH_PERIOD_S, self._dispatch_backlog, clock=steady_clock)
        self._timer.cancel()
        topic = resolve_image_topic(node, config.image_transport)
        is_compressed = config.image_transport == "compressed" or topic.endswith(COMPRESSED_SUFFIX)
        self.subscription = AdaptiveSubscription(
            node,
            topic,
            IMAGE_MESSAGE_TYPES,
            self._receive_image,
            self._select_qos,
            default_type=COMPRESSED_IMAGE if is_compressed else IMAGE,
            on_lost=self._count_loss_event,
        )
        self.update_subscription()

    def is_compatible(self, config: Config) -> bool:
        """Return whether this queue also implements `config`."""
        names = ("image_transport", "image_reliability", "lossless")
        return all(getattr(config, name) == getattr(self._config, name) for name in names)

    def update_subscription(self) -> None:
        """Adapt to a camera that has started, stopped or changed its QoS."""
        has_resubscribed = self.subscription.update()
        previous_ids = self._publisher_ids
        self._publisher_ids = {bytes(publisher.endpoint_gid) for publisher in self.subscription.publishers}
        if has_resubscribed or previous_ids - self._publisher_ids:
            self._gaps = SequenceGapCounter()

    def call_in_order(self, action: Callable[[], None], info: dict[str, Any]) -> None:
        """Call `action` now, or in lossless mode after the images that arrived before the message `info`."""
        if self._queue and self._config.lossless:
            heapq.heappush(self._actions, (_get_arrival_time_ns(info), next(self._action_ids), action))
            self._has_new_message = True
        else:
            action()

    def destroy(self) -> None:
        self.subscription.destroy()
        self._node.destroy_timer(self._timer)
        self._on_skipped(sum(1 + image.lost_count for image in self._queue))
        self._queue.clear()
        self._actions.clear()

    def _select_qos(self, subscription: AdaptiveSubscription) -> QoSProfile:
        reliability = {
            "auto": subscription.publisher_reliability,
            "reliable": ReliabilityPolicy.RELIABLE,
            "best_effort": ReliabilityPolicy.BEST_EFFORT,
        }[self._config.image_reliability]
        return QoSProfile(
            history=HistoryPolicy.KEEP_ALL if self._config.lossless else HistoryPolicy.KEEP_LAST,
            depth=_PACKET_QUEUE_SIZE if subscription.type_name in VIDEO_MESSAGE_TYPES else _IMAGE_QUEUE_SIZE,
            reliability=reliability,
        )

    def _count_loss_event(self, event: Any) -> None:
        if self._needs_loss_events:
            self._lost_count += event.total_count_change

    def _receive_image(self, data: bytes, info: dict[str, Any]) -> None:
        arrival_ns, now_ns = _get_arrival_time_ns(info), time.monotonic_ns()
        received_ns = now_ns - max(time.time_ns() - arrival_ns, 0)
        sequence_number = info.get("publication_sequence_number")
        self._needs_loss_events = sequence_number is None
        if sequence_number is not None:
            self._lost_count += self._gaps.count_missing(sequence_number)
        was_empty = not self._queue
        type_name = self.subscription.type_name or IMAGE
        self._enqueue(ReceivedImage(data, type_name, received_ns, self._lost_count, arrival_ns))
        self._lost_count = 0
        self._has_new_message = not was_empty or now_ns - self._dispatched_ns <= _MIN_IDLE_NS
        if not (self._has_new_message or self.has_other_inputs):
            self._dispatch()
        elif was_empty:
            self._timer.reset()

    def _enqueue(self, image: ReceivedImage) -> None:
        is_video = image.type_name in VIDEO_MESSAGE_TYPES
        if not self._config.lossless and len(self._queue) >= (_PACKET_QUEUE_SIZE if is_video else 1):
            discarded = list(self._queue)
            self._queue.clear()
            lost_count = image.lost_count + sum(entry.lost_count for entry in discarded)
            # The decoder must resynchronize after discarded packets, as after lost ones.
            image = image._replace(lost_count=lost_count + (len(discarded) if is_video else 0))
            self._on_skipped(0 if is_video else len(discarded))
        self._queue.append(image)

    def _dispatch_backlog(self) -> None:
        """Dispatch once the executor has completed a cycle without a new message."""
        is_receiving, self._has_new_message = self._has_new_message, False
        if is_receiving and self._deferral_count < _MAX_DEFERRAL_COUNT:
            self._deferral_count += 1
            return
        self._deferral_count = 0
        self._dispatch()
        if not self._queue:
            self._timer.cancel()

    def _dispatch(self) -> None:
        if not self._queue:
            return
        images = [self._queue.popleft() for _ in range(1 if self._config.lossless else len(self._queue))]
        self._call_actions(images[0].arrival_ns)
        self._on_images(images)
        if not self._queue:
            self._call_actions(math.inf)
        self._dispatched_ns = time.monotonic_ns()

    def _call_actions(self, max_arrival_ns: float) -> None:
        while self._actions and self._actions[0][0] <= max_arrival_ns:
            heapq.heappop(self._actions)[2]()
