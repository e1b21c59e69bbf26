"""Decoders for the topics of a bag. Each keeps the state of one topic."""

import re
import struct
from collections import deque
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from eye_detection_ros.config import Config
from eye_detection_ros.errors import EyeDetectionError, ImageError, InputError
from eye_detection_ros.geometry import Camera, CameraInfoCache, DepthBuffer, DepthImage
from eye_detection_ros.geometry.depth import MAX_DEPTH_OFFSET_NS
from eye_detection_ros.imaging.compressed import read_header
from eye_detection_ros.imaging.decoder import ImageDecoder
from eye_detection_ros.imaging.frame import check_size
from eye_detection_ros.imaging.video import VIDEO_MESSAGE_TYPES, DecodedPacket, VideoPacketDecoder
from eye_detection_ros.messages import get_speed_m_s
from eye_detection_ros.recordings.bags.message_types import deserialize_message, get_header_fields
from eye_detection_ros.recordings.bags.storage import Topic
from eye_detection_ros.recordings.bags.topics import COMPRESSED_IMAGE, CameraTopics
from eye_detection_ros.recordings.recording import RecordedFrame, SpeedSample, require_libraries

# Isaac ROS publishes H.264 packets as CompressedImage.
_VIDEO_FORMAT = re.compile(r"h\.?26[45]|hevc", re.IGNORECASE)
# The RealSense SDK's names. Its ROS driver publishes the same coefficients under ROS's names.
_REALSENSE_DISTORTION_MODELS = {
    "Brown Conrady": "plumb_bob",
    "Modified Brown Conrady": "plumb_bob",
    "Inverse Brown Conrady": "plumb_bob",
    "Kannala Brandt4": "equidistant",
}
_COMPRESSED_DEPTH_HEADER = struct.Struct("<4xff")  # scale and offset of the inverse depth
# A frame waits for a depth image that was logged after it, for at most this many later frames.
_MAX_DEPTH_DELAY_FRAMES = 6


class CalibrationStream:
    """The latest calibration of one `camera_info` topic."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._cache = CameraInfoCache(self._deserialize)
        self._error = ""

    @property
    def camera(self) -> Camera | None:
        return self._cache.camera

    def add_message(self, data: memoryview) -> None:
        try:
            self._cache.update(data)
        except InputError as error:
            self._error = self._error or str(error)

    def get_warnings(self) -> list[str]:
        return [f"{self._topic.name}: {self._error}"] if self._error else []

    def _deserialize(self, data: memoryview) -> Any:
        info = deserialize_message(self._topic, data)
        info.distortion_model = _REALSENSE_DISTORTION_MODELS.get(info.distortion_model, info.distortion_model)
        return info


class SpeedStream:
    """The latest vehicle speed. Only the messages that a frame uses are deserialized."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._data = memoryview(b"")
        self._updated_sources: set[str] = set()
        self._error = ""

    def add_message(self, data: memoryview) -> None:
        self._data = data
        self._updated_sources.clear()

    def take_sample(self, source: str, image_stamp_ns: int) -> SpeedSample | None:
        """Return the latest sample, unless `source` has already taken it."""
        if not self._data or source in self._updated_sources:
            return None
        self._updated_sources.add(source)
        try:
            message = deserialize_message(self._topic, self._data)
        except InputError as error:
            self._error = self._error or str(error)
            return None
        return SpeedSample(get_speed_m_s(message), get_header_fields(message)[0] or image_stamp_ns)

    def get_warnings(self) -> list[str]:
        return [f"{self._topic.name}: {self._error}"] if self._error else []


class DepthMatcher:
    """Attaches the depth image with the nearest stamp to each frame of one camera."""

    def __init__(self, topics: CameraTopics, depth_topic: Topic, config: Config) -> None:
        self._topics = topics
        self._depth_topic = depth_topic
        self._max_pixels = config.max_image_pixels
        self._buffer: DepthBuffer[Any] = DepthBuffer()
        self._latest_stamp_ns = -1
        self._waiting_frames: deque[RecordedFrame] = deque()
        self._frame_count = 0
        self._unmatched_count = 0
        self._error = ""

    def add_message(self, data: memoryview) -> None:
        try:
            message = deserialize_message(self._depth_topic, data)
        except InputError as error:
            self._error = self._error or str(error)
            return
        self._latest_stamp_ns = get_header_fields(message)[0]
        self._buffer.add(self._latest_stamp_ns, message)

    def match_frames(self, frames: list[RecordedFrame], *, is_final: bool = False) -> list[RecordedFrame]:
        """Queue `frames`, and return the queued frames for which no nearer depth image is expected."""
        waiting = self._waiting_frames
        waiting.extend(frames)
        matched = []
        while waiting and (
            is_final or waiting[0].stamp_ns <= self._latest_stamp_ns or len(waiting) > _MAX_DEPTH_DELAY_FRAMES
        ):
            matched.append(self._attach_depth(waiting.popleft()))
        return matched

    def get_warnings(self) -> list[str]:
        if not self._unmatched_count:
            return []
        cause = self._error or f"no depth stamp is within {MAX_DEPTH_OFFSET_NS // 10**6} ms"
        return [
            f"{self._depth_topic.name} was not used for {self._unmatched_count} of {self._frame_count} "
            f"frames of {self._topics.image.name}: {cause}"
        ]

    def _attach_depth(self, recorded: RecordedFrame) -> RecordedFrame:
        if recorded.frame is None:
            return recorded
        self._frame_count += 1
        if message := self._buffer.find(recorded.stamp_ns):
            try:
                self._check_frame_ids(message.header.frame_id, recorded.frame_id)
                depth = self._decode_depth(message)
                if error_message := depth.check_alignment(recorded.frame.width, recorded.frame.height):
                    raise ImageError(error_message)
                return replace(recorded, depth=depth)
            except ImageError as error:
                self._error = self._error or str(error)
        self._unmatched_count += 1
        return recorded

    def _check_frame_ids(self, depth_frame_id: str, image_frame_id: str) -> None:
        if not self._topics.camera_info:
            raise ImageError("the images have no camera_info")
        # The RealSense SDK stores a format version as the frame id of every stream.
        is_same_frame = depth_frame_id == image_frame_id and image_frame_id.strip("0123456789")
        if not (self._topics.is_depth_aligned or is_same_frame):
            raise ImageError(
                f"neither its name nor its frame_id {depth_frame_id!r} shows that it is aligned; "
                "if it is, pass --depth-topic"
            )

    def _decode_depth(self, message: Any) -> DepthImage:
        if self._depth_topic.message_type != COMPRESSED_IMAGE:
            return DepthImage.from_message(message)
        has_header = "compressedDepth" in message.format
        png = message.data[_COMPRESSED_DEPTH_HEADER.size if has_header else 0 :]
        if "rvl" in message.format:
            raise ImageError(f"compressed depth must be PNG, got {message.format!r}")
        header = read_header(png.tobytes())
        check_size(header.width, header.height, max_pixels=self._max_pixels)
        pixels = cv2.imdecode(png, cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ImageError("a compressed depth image is corrupt")
        if has_header and message.format.startswith("32FC1"):
            scale, offset = _COMPRESSED_DEPTH_HEADER.unpack_from(message.data)
            with np.errstate(divide="ignore", invalid="ignore"):
                pixels = np.where(pixels > 0, scale / (pixels.astype(np.float32) - offset), np.nan)
        return DepthImage.from_array(pixels)


class CameraStream:
    """Decodes one image or video topic."""

    def __init__(
        self,
        topic: Topic,
        config: Config,
        calibration: CalibrationStream | None,
        speed: SpeedStream | None,
        *,
        color: bool,
    ) -> None:
        self._topic = topic
        self._config = config
        self._calibration = calibration
        self._speed = speed
        self._color = color
        self._image_decoder = ImageDecoder(config)
        self._video_decoder: VideoPacketDecoder[RecordedFrame] | None = None
        self._frame_count = 0
        self._last_received_ns = 0

    def decode_message(self, received_ns: int, data: memoryview) -> list[RecordedFrame]:
        """Return the frames that are now complete. A video decoder can delay and reorder them."""
        name = self._topic.name
        camera = self._calibration.camera if self._calibration else None
        try:
            message = deserialize_message(self._topic, data)
        except InputError as error:
            earlier_frames = self.flush()
            if self._video_decoder:
                self._video_decoder.report_packet_loss()
            metadata = RecordedFrame(name, 0, 0, received_ns, None)
            return earlier_frames + self._build_frames([DecodedPacket(metadata, None, str(error))])

        stamp_ns, frame_id = get_header_fields(message)
        metadata = RecordedFrame(name, 0, stamp_ns, received_ns, None, frame_id=frame_id, camera=camera)
        if self._is_video_packet(message):
            if self._video_decoder is None:
                require_libraries(f"decoding {name}", "av")
                self._video_decoder = VideoPacketDecoder(self._config)
            return self._build_frames(self._video_decoder.decode(message, metadata))
        try:
            packet = DecodedPacket(metadata, self._image_decoder.decode(message, colour=self._color))
        except EyeDetectionError as error:
            packet = DecodedPacket(metadata, None, str(error))
        return self._build_frames([packet])

    def flush(self) -> list[RecordedFrame]:
        """Return the frames that the video decoder still holds."""
        return self._build_frames(self._video_decoder.flush()) if self._video_decoder else []

    def _is_video_packet(self, message: Any) -> bool:
        if self._topic.message_type == COMPRESSED_IMAGE:
            return bool(_VIDEO_FORMAT.search(message.format))
        return self._topic.message_type in VIDEO_MESSAGE_TYPES

    def _build_frames(self, packets: list[DecodedPacket[RecordedFrame]]) -> list[RecordedFrame]:
        frames = []
        for packet in packets:
            metadata = packet.metadata
            # A B-frame is logged after the frame that follows it, but receive times must not decrease.
            received_ns = max(metadata.received_ns, self._last_received_ns if self._video_decoder else 0)
            self._last_received_ns = received_ns
            speed = (
                self._speed.take_sample(metadata.source, metadata.stamp_ns)
                if self._speed and packet.frame
                else None
            )
            frames.append(
                RecordedFrame(
                    metadata.source,
                    self._frame_count,
                    metadata.stamp_ns,
                    received_ns,
                    packet.frame,
                    packet.error,
                    frame_id=metadata.frame_id,
                    camera=metadata.camera,
                    speed=speed,
                )
            )
            self._frame_count += 1
        return frames
