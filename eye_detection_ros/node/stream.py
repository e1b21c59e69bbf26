"""The active node's data path: receive a frame, call the pipeline, publish."""

import time
import traceback
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.serialization import deserialize_message

from eye_detection_ros.errors import ImageError
from eye_detection_ros.imaging.decoder import ImageDecoder
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.imaging.video import VIDEO_MESSAGE_TYPES, VideoPacketDecoder
from eye_detection_ros.node.diagnostics import Diagnostics, MonitoredInputs
from eye_detection_ros.node.inputs import CameraInfoInput, DepthInput, SpeedInput
from eye_detection_ros.node.publishers import ResultPublishers
from eye_detection_ros.node.robot_publishers import import_message_class
from eye_detection_ros.node.subscriptions import IMAGE, ImageQueue, ReceivedImage
from eye_detection_ros.node.wire import Header, parse_compressed_image, parse_raw_image
from eye_detection_ros.pipeline import Pipeline

# Periods at which the subscriptions are adapted to their publishers, without and with incoming images.
_IDLE_UPDATE_PERIOD_NS = 100_000_000
_ACTIVE_UPDATE_PERIOD_NS = 1_000_000_000
_INFINITE_AGE_NS = 1 << 62


class StreamProcessor:
    """Owns the subscriptions and timers from activation to deactivation."""

    def __init__(
        self, node: Node, pipeline: Pipeline, publishers: ResultPublishers, diagnostics: Diagnostics
    ) -> None:
        self.pipeline = pipeline
        self._node = node
        self._publishers = publishers
        self._diagnostics = diagnostics
        self._decoder = ImageDecoder(pipeline.config)
        self._video_decoder: VideoPacketDecoder[tuple[Header, int]] | None = None
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._has_received = False
        self._uses_sim_time = False
        self._subscribe()
        self._update_timer = node.create_timer(
            _IDLE_UPDATE_PERIOD_NS / 1e9, self._update_subscriptions, clock=self._steady_clock
        )
        self._state_timer: Any = None
        self._schedule_driver_state()

    @property
    def frame_age_ns(self) -> int:
        """Time since the last processed frame. It is also large after simulated time has jumped back."""
        return abs(self._get_timer_time_ns() - self._processed_ns)

    def reconfigure(self) -> None:
        """Apply the pipeline's current parameters and `use_sim_time`."""
        if self.pipeline.config.max_image_pixels != self._decoder.config.max_image_pixels:
            self._video_decoder = None
        self._decoder.config = self.pipeline.config
        if not self._images.is_compatible(self.pipeline.config):
            self._unsubscribe()
            self._subscribe()
        self._schedule_driver_state()

    def close(self) -> None:
        """Unsubscribe, end the ongoing events, and publish that the driver is no longer monitored."""
        self._unsubscribe()
        self._node.destroy_timer(self._update_timer)
        self._node.destroy_timer(self._state_timer)
        self._publishers.publish_events(self.pipeline.finish())
        self._publish_driver_state(_INFINITE_AGE_NS)
        self._publishers.robot.clear()

    def _subscribe(self) -> None:
        node, diagnostics = self._node, self._diagnostics
        self._images = ImageQueue(node, self.pipeline.config, self._process_images, diagnostics.count_skipped)
        self._camera_info = CameraInfoInput(node, self._images.subscription.topic)
        self._depth = DepthInput(node, self._images.call_in_order)
        self._speed = SpeedInput(node, self._images.call_in_order)
        self._optional_subscriptions = [
            source.subscription for source in (self._camera_info, self._depth, self._speed)
        ]
        self._update_optional_subscriptions()
        self._video_decoder = None
        diagnostics.monitor_inputs(
            MonitoredInputs(self._images.subscription, self._camera_info, self._depth, self._speed)
        )

    def _unsubscribe(self) -> None:
        self._diagnostics.monitor_inputs(None)
        self._images.destroy()
        for subscription in self._optional_subscriptions:
            subscription.destroy()

    def _update_subscriptions(self) -> None:
        period_ns = _ACTIVE_UPDATE_PERIOD_NS if self._has_received else _IDLE_UPDATE_PERIOD_NS
        self._update_timer.timer_period_ns = period_ns
        self._has_received = False
        self._images.update_subscription()
        self._update_optional_subscriptions()
        self._publishers.annotated_image.connect()

    def _update_optional_subscriptions(self) -> None:
        for subscription in self._optional_subscriptions:
            subscription.update()
        self._images.has_other_inputs = self._depth.is_expected or self._speed.is_expected

    def _schedule_driver_state(self) -> None:
        uses_sim_time = bool(self._node.get_parameter("use_sim_time").value)
        period_ns = int(1e9 / self.pipeline.config.driver_state_rate_hz)
        if self._state_timer is not None:
            if uses_sim_time == self._uses_sim_time:
                self._state_timer.timer_period_ns = period_ns
                return
            self._node.destroy_timer(self._state_timer)
        self._uses_sim_time = uses_sim_time
        self._processed_ns = self._get_timer_time_ns()
        # A timer on the system clock would pause when that clock is set back, as by a first GPS fix.
        clock = self._node.get_clock() if uses_sim_time else self._steady_clock
        self._state_timer = self._node.create_timer(
            period_ns / 1e9, lambda: self._publish_driver_state(self.frame_age_ns), clock=clock
        )

    def _get_timer_time_ns(self) -> int:
        return self._get_ros_time_ns() if self._uses_sim_time else time.monotonic_ns()

    def _get_ros_time_ns(self) -> int:
        return int(self._node.get_clock().now().nanoseconds) if self._uses_sim_time else time.time_ns()

    def _publish_driver_state(self, frame_age_ns: int) -> None:
        if self.pipeline.config.driver_monitoring:
            now_ns = self._get_ros_time_ns()
            self._publishers.publish_driver_state(self.pipeline.driver_state(now_ns, frame_age_ns))
            self._publishers.publish_warning(self.pipeline.get_warning(now_ns, frame_age_ns), now_ns)

    def _process_images(self, images: list[ReceivedImage]) -> None:
        self._has_received = True
        started_ns = time.monotonic_ns()
        if lost_count := sum(image.lost_count for image in images):
            self._diagnostics.count_lost(lost_count)
            self.pipeline.report_dropped_frames(lost_count)
        try:
            image = images[-1]
            if image.type_name in VIDEO_MESSAGE_TYPES:
                self._process_packets(images, started_ns)
                return
            message = (parse_raw_image if image.type_name == IMAGE else parse_compressed_image)(image.data)
            frame = self._decoder.decode(message, colour=True)
            self._process_frame(frame, message.header, image.received_ns, started_ns)
        except ImageError as error:
            self._report_bad_frame(str(error))
        except Exception as error:
            self._diagnostics.count_failed(
                f"A frame could not be processed: {error!r}", traceback.format_exc()
            )

    def _process_packets(self, packets: list[ReceivedImage], started_ns: int) -> None:
        """Decode every packet, because later ones depend on it. Live, process only the newest frame."""
        decoder = self._video_decoder = self._video_decoder or VideoPacketDecoder(self.pipeline.config)
        frames: list[tuple[Frame, Header, int]] = []
        for packet in packets:
            if packet.lost_count:
                decoder.report_packet_loss()
            message = deserialize_message(packet.data, import_message_class(packet.type_name))
            for decoded in decoder.decode(message, (_get_packet_header(message), packet.received_ns)):
                if decoded.frame is None:
                    self._report_bad_frame(decoded.error)
                    continue
                if not self.pipeline.config.lossless:
                    self._diagnostics.count_skipped(len(frames))
                    frames.clear()
                frames.append((decoded.frame, *decoded.metadata))
        for frame, header, received_ns in frames:
            self._process_frame(frame, header, received_ns, started_ns)

    def _process_frame(self, frame: Frame, header: Header, received_ns: int, started_ns: int) -> None:
        pipeline = self.pipeline
        if sample := self._speed.take_sample():
            speed_m_s, speed_stamp_ns = sample
            pipeline.set_vehicle_speed(speed_m_s, speed_stamp_ns or header.stamp_ns)
        depth, depth_error = None, ""
        if self._depth.is_expected:
            try:
                depth = self._depth.find_image(header.stamp_ns, frame.width, frame.height)
            except ImageError as error:
                depth_error = str(error)
        camera = self._camera_info.cache.camera
        result = pipeline.process(frame, header.stamp_ns, camera, received_ns=received_ns, depth=depth)
        self._publishers.publish_result(result, frame, header.frame_id)
        now_ns = self._get_ros_time_ns()
        if pipeline.config.driver_monitoring and self._publishers.is_new_warning(result.warning):
            self._publishers.publish_warning(result.warning, now_ns)
        self._processed_ns = self._get_timer_time_ns()
        self._diagnostics.count_processed(result, started_ns, now_ns, depth_error)

    def _report_bad_frame(self, cause: str) -> None:
        self._diagnostics.count_failed(f"Bad frame on {self._images.subscription.topic}: {cause}")


def _get_packet_header(message: Any) -> Header:
    """Return the stamp and frame id of an `FFMPEGPacket`, or of a `CompressedVideo`, which has no header."""
    if hasattr(message, "header"):
        stamp, frame_id = message.header.stamp, message.header.frame_id
    else:
        stamp, frame_id = message.timestamp, message.frame_id
    return Header(stamp.sec * 10**9 + stamp.nanosec, frame_id)
