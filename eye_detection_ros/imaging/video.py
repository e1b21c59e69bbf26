"""H.264 and H.265 topics, and PyAV frames. PyAV is optional for the node, so it is imported on first use."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import cv2
import numpy as np

from eye_detection_ros.config.images import ImageParameters
from eye_detection_ros.errors import ImageError
from eye_detection_ros.imaging.frame import (
    Frame,
    ImageRotation,
    Pixels,
    check_size,
    identity,
    make_color_reader,
)

if TYPE_CHECKING:
    import av

VIDEO_MESSAGE_TYPES = frozenset(
    {"foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"}
)

_T = TypeVar("_T")

_FORMATS_WITH_8_BIT_LUMA_PLANE = re.compile(r"yuv[ja]?4\d\dp|nv\d\d|gray")
_FULL_COLOR_RANGE = 2
_LIMITED_TO_FULL_RANGE = np.clip(np.rint((np.arange(256) - 16) * 255 / 219), 0, 255).astype(np.uint8)
_NAL_START = re.compile(b"\x00\x00\x01(.)", re.DOTALL)
# Both standards allow at most 16 reordered frames. An older packet will never produce a frame.
_MAX_PENDING_PACKETS = 17
_MAX_PARAMETER_SET_BYTES = 1 << 16


class _Codec(NamedTuple):
    """A codec's FFmpeg name, and the NAL unit types that matter for synchronization."""

    name: str
    format_pattern: str
    nal_type_shift: int
    nal_type_mask: int
    slice_types: range
    entry_types: frozenset[int]
    """Key frames, and the sequence parameter set that precedes a recovery point."""


_CODECS = (
    _Codec("h264", r"[hx]\.?264|avc", 0, 0x1F, range(1, 6), frozenset({5, 7})),
    _Codec("hevc", r"[hx]\.?265|hevc", 1, 0x3F, range(32), frozenset({*range(16, 22), 33})),
)


@dataclass(frozen=True, slots=True)
class DecodedPacket(Generic[_T]):
    """The result for one packet: its frame, or the reason why it has none."""

    metadata: _T
    """The value that was passed to `decode` with this packet, such as its stamp."""
    frame: Frame | None
    error: str = ""


def frame_from_av(av_frame: "av.VideoFrame", *, rotation_deg: int = 0) -> Frame:
    """Wrap the luma plane of `av_frame` without a copy, rotated clockwise by `rotation_deg`.

    Color is converted only if `Frame.bgr` is called.
    """
    width, height, pixel_format = av_frame.width, av_frame.height, av_frame.format.name
    rotation = ImageRotation(rotation_deg, width, height)
    to_gray: Callable[[Pixels], Pixels] = identity
    if _FORMATS_WITH_8_BIT_LUMA_PLANE.fullmatch(pixel_format):
        plane: Any = av_frame.planes[0]
        luma: Pixels = np.ndarray((height, width), np.uint8, plane, strides=(plane.line_size, 1))
        # Ubuntu's PyAV predates `color_range`.
        is_full_range = getattr(av_frame, "color_range", None) == _FULL_COLOR_RANGE
        if not (is_full_range or pixel_format.startswith(("yuvj", "gray"))):
            to_gray = _expand_limited_range
    else:
        luma = av_frame.to_ndarray(format="gray")
    read_color = make_color_reader(lambda: rotation.pixels(av_frame.to_ndarray(format="bgr24")))
    return Frame(rotation.pixels(luma), to_gray, read_color=read_color)


def get_rotation_deg(stream: Any, av_frame: "av.VideoFrame") -> int:
    """Return the clockwise rotation that a video file's tag requests: 0, 90, 180 or 270."""
    if hasattr(av_frame, "rotation"):
        counterclockwise_deg = av_frame.rotation
    else:
        # Ubuntu's PyAV has the tag on the stream: in side data on 24.04, and in metadata on 22.04.
        side_data = getattr(stream, "side_data", {})
        counterclockwise_deg = side_data.get("DISPLAYMATRIX", -float(stream.metadata.get("rotate", 0)))
    return round(-counterclockwise_deg / 90) % 4 * 90


def _expand_limited_range(luma: Pixels) -> Pixels:
    return cv2.LUT(luma, _LIMITED_TO_FULL_RANGE)


class VideoPacketDecoder(Generic[_T]):
    """Decodes one topic's packets in order. Each packet gets exactly one `DecodedPacket`.

    After a corrupt or lost packet, frames are rejected until the next key frame, because the decoder would
    predict them from wrong pixels. Results come in presentation order, so B-frames delay them.

    Raises:
        ImageError: If PyAV is not installed.
    """

    def __init__(self, config: ImageParameters | None = None) -> None:
        try:
            import av
        except ImportError as error:
            raise ImageError("H.264 and H.265 need PyAV: sudo apt install python3-av") from error
        self._av = av
        self._max_pixels = (config or ImageParameters()).max_image_pixels
        self._format = ""
        self._codec = _CODECS[0]
        self._context: Any = None
        self._packet_count = 0
        self._pending: dict[int, _T] = {}
        self._parameter_sets = b""
        self._waiting_reason = "the stream starts between key frames"

    def decode(self, message: Any, metadata: _T) -> list[DecodedPacket[_T]]:
        """Decode a `CompressedVideo` or `FFMPEGPacket`, and return the results that are now complete.

        A packet that holds only parameter sets has no result.
        """
        results: list[DecodedPacket[_T]] = []
        stated_format = message.format if hasattr(message, "format") else message.encoding
        if self._context is None or stated_format != self._format:
            results = self.flush()
            try:
                self._open_codec(stated_format)
            except ImageError as error:
                return [*results, DecodedPacket(metadata, None, str(error))]
        data = self._parameter_sets + bytes(message.data)
        nal_types = list(self._iter_leading_nal_types(data))
        has_slice = bool(nal_types) and nal_types[-1] in self._codec.slice_types
        is_header = bool(nal_types) and not has_slice and len(data) <= _MAX_PARAMETER_SET_BYTES
        self._parameter_sets = data if is_header else b""
        if is_header:
            return results
        if not has_slice:
            return [*results, *self._reject_corrupt_packet(metadata, "it has no Annex B slice")]
        if self._waiting_reason and self._codec.entry_types.isdisjoint(nal_types):
            reason = f"waiting for a key frame: {self._waiting_reason}"
            return [*results, DecodedPacket(metadata, None, reason)]
        self._waiting_reason = ""
        return [*results, *self._decode_slices(data, metadata)]

    def report_packet_loss(self) -> None:
        """Reject frames until the next key frame, because the transport lost a packet."""
        self._waiting_reason = "a packet was lost"

    def flush(self) -> list[DecodedPacket[_T]]:
        """Return the results of all pending packets. The next packet must be a key frame."""
        results: list[DecodedPacket[_T]] = []
        if self._context is not None:
            with suppress(self._av.error.FFmpegError):
                results = self._match_frames(self._context.decode(None))
            self._context.flush_buffers()
        return results + self._expire_pending(self._packet_count)

    def _open_codec(self, stated_format: str) -> None:
        self._context = None
        codec = next(
            (each for each in _CODECS if re.search(each.format_pattern, stated_format.lower())), None
        )
        if codec is None:
            raise ImageError(f"the video format {stated_format[:60]!r} is not supported: use H.264 or H.265")
        self._format, self._codec = stated_format, codec
        self._context = self._av.CodecContext.create(codec.name, "r")
        # Frame threads add latency, and without `explode` FFmpeg conceals errors silently.
        self._context.thread_count = 1
        self._context.options = {"err_detect": "crccheck+explode", "max_pixels": str(self._max_pixels)}

    def _iter_leading_nal_types(self, data: bytes) -> Iterator[int]:
        """Yield the NAL unit types up to and including the first slice's."""
        for match in _NAL_START.finditer(data):
            nal_type = match[1][0] >> self._codec.nal_type_shift & self._codec.nal_type_mask
            yield nal_type
            if nal_type in self._codec.slice_types:
                return

    def _decode_slices(self, data: bytes, metadata: _T) -> list[DecodedPacket[_T]]:
        packet = self._av.Packet(data)
        # The decoder copies `pts` to the packet's frame, which identifies it after reordering.
        packet.pts = self._packet_count
        self._packet_count += 1
        try:
            av_frames = self._context.decode(packet)
        except self._av.error.FFmpegError as error:
            return self._reject_corrupt_packet(metadata, error.strerror or "unknown error")
        self._pending[packet.pts] = metadata
        return self._match_frames(av_frames) + self._expire_pending(self._packet_count - _MAX_PENDING_PACKETS)

    def _reject_corrupt_packet(self, metadata: _T, cause: str) -> list[DecodedPacket[_T]]:
        self._waiting_reason = "an earlier packet was corrupt"
        return [*self.flush(), DecodedPacket(metadata, None, f"the video packet is corrupt: {cause}")]

    def _match_frames(self, av_frames: "list[av.VideoFrame]") -> list[DecodedPacket[_T]]:
        results = []
        for av_frame in av_frames:
            if av_frame.pts not in self._pending:
                continue
            metadata = self._pending.pop(av_frame.pts)
            try:
                check_size(av_frame.width, av_frame.height, max_pixels=self._max_pixels)
                if av_frame.is_corrupt:
                    raise ImageError("the video frame is corrupt, or a reference frame is missing")
                results.append(DecodedPacket(metadata, frame_from_av(av_frame)))
            except ImageError as error:
                results.append(DecodedPacket(metadata, None, str(error)))
        return results

    def _expire_pending(self, end_index: int) -> list[DecodedPacket[_T]]:
        """Report the packets before `end_index` that have produced no frame."""
        return [
            DecodedPacket(self._pending.pop(index), None, "the video packet produced no frame")
            for index in list(self._pending)
            if index < end_index
        ]
