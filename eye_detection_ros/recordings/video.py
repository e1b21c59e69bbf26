"""Video files, through PyAV."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from eye_detection_ros.config import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.imaging.video import frame_from_av, get_rotation_deg
from eye_detection_ros.recordings.recording import (
    Playback,
    RecordedFrame,
    Recording,
    Selection,
    require_libraries,
)

_DEFAULT_RATE_HZ = 30.0
_MAX_RATE_HZ = 10_000
_RATE_TOLERANCE = 0.01
# An audio track can make the container longer than its video.
_DURATION_TOLERANCE_NS = 10**9
_AVFMT_NOTIMESTAMPS = 0x80
# These formats index their key frames. In the others, a seek can land after the requested time.
_SEEKABLE_FORMATS = ("mov", "matroska")
# These decoders conceal errors without marking the frame as corrupt.
_STRICT_CODECS = ("hevc", "mjpeg")


@dataclass(frozen=True)
class Video(Recording):
    """A video file. Stamps are presentation times, or multiples of the frame period in a raw stream."""

    def preload_libraries(self) -> None:
        with suppress(InputError):
            require_libraries("reading a video", "av")

    def play(self, config: Config, selection: Selection, *, color: bool = False) -> Playback[RecordedFrame]:
        require_libraries("reading a video", "av")
        import av

        with ExitStack() as cleanup:
            try:
                # The path is absolute, so FFmpeg cannot interpret it as a URL.
                container = cleanup.enter_context(av.open(str(self.files[0])))
            except (av.error.FFmpegError, UnicodeError) as error:
                cause = getattr(error, "strerror", error)
                raise InputError(f"{self.name} is not a video, or is corrupt: {cause}") from error
            reader = _VideoReader(self, container, config)
            cleanup.pop_all()
        start_ns, end_ns = (min(ns, reader.duration_ns) for ns in (selection.start_ns, selection.end_ns))
        expected_count = round((end_ns - start_ns) * reader.rate_hz / 1e9) or None
        return Playback(reader.read_frames(selection), (self.files[0].name,), expected_count, reader.rate_hz)


class _VideoReader:
    """Assigns stamps to the frames of a container's first video stream."""

    def __init__(self, video: Video, container: Any, config: Config) -> None:
        self._video = video
        self._container = container
        self._format = container.format.name.partition(",")[0]
        # FFmpeg renders any text file as a video.
        if not container.streams.video or self._format == "tty":
            raise InputError(f"{video.name} is not a video: it has no video stream")
        stream = self._stream = container.streams.video[0]
        codec = stream.codec_context
        if codec is None:
            raise InputError(f"{video.name} has a video codec that PyAV cannot decode")
        check_frame_size(video.name, codec.width, codec.height, config)
        # With threads, errors are reported late, and the concealed pixels vary between runs.
        codec.thread_count = 1
        strict_options = {"err_detect": "explode"} if codec.name in _STRICT_CODECS else {}
        codec.options = {"max_pixels": str(config.max_image_pixels), **strict_options}

        self._is_raw = bool(container.format.flags & _AVFMT_NOTIMESTAMPS) or self._format.endswith("_pipe")
        # For a raw stream, `average_rate` is only FFmpeg's default of 25 Hz.
        rate_hz = float((video.fps or codec.framerate if self._is_raw else stream.average_rate) or 0)
        is_valid_rate = 0 < rate_hz <= _MAX_RATE_HZ
        if self._is_raw and not is_valid_rate:
            raise InputError(f"{video.name} is a raw {codec.name} stream without a frame rate: pass --fps")
        self.rate_hz = rate_hz if is_valid_rate else _DEFAULT_RATE_HZ
        self.duration_ns = self._get_duration_ns()

    def read_frames(self, selection: Selection) -> Generator[RecordedFrame, None, list[str]]:
        source, period_ns = self._video.files[0].name, round(1e9 / self.rate_hz)
        warnings = self._check_options()
        index, last_stamp_ns = 0, -period_ns
        origin: Any = None if self._format == "avi" else self._stream.start_time
        with self._container:
            if selection.start_ns and self._format in _SEEKABLE_FORMATS:
                offset = int(min(selection.start_ns, self.duration_ns) / self._stream.time_base / 10**9)
                self._container.seek((origin or 0) + offset, stream=self._stream)
            decoder = _StreamDecoder(self._container, self._stream)
            for frame_index, (timestamp, frame, error) in enumerate(decoder):
                origin = timestamp if origin is None else origin
                if self._is_raw:
                    stamp_ns = round(frame_index * 1e9 / self.rate_hz)
                else:
                    stamp_ns = last_stamp_ns if timestamp is None else self._to_ns(timestamp - origin)
                    # Timestamps can be missing, or restart where files were concatenated.
                    if stamp_ns <= last_stamp_ns and (frame or timestamp is None):
                        stamp_ns = last_stamp_ns + period_ns
                last_stamp_ns = max(last_stamp_ns, stamp_ns)
                if stamp_ns >= selection.end_ns:
                    return warnings
                if stamp_ns >= selection.start_ns:
                    yield RecordedFrame(source, index, stamp_ns, stamp_ns, frame, error)
                    index += 1
        read_ns = last_stamp_ns + period_ns
        if decoder.container_error:
            warnings.append(f"the file is corrupt after {read_ns / 1e9:.1f} s: {decoder.container_error}")
        elif read_ns < self.duration_ns - _DURATION_TOLERANCE_NS:
            warnings.append(
                f"only {read_ns / 1e9:.1f} s of the stated {self.duration_ns / 1e9:.1f} s could be read; "
                "the file may be truncated"
            )
        return warnings

    def _check_options(self) -> list[str]:
        warnings = []
        fps = self._video.fps
        if fps and abs(fps / self.rate_hz - 1) > _RATE_TOLERANCE:
            warnings.append(
                f"--fps {fps:g} was ignored: the video has its own timestamps, at {self.rate_hz:g} Hz"
            )
        if (stream_count := len(self._container.streams.video)) > 1:
            warnings.append(f"only the first of its {stream_count} video streams was read")
        return warnings

    def _get_duration_ns(self) -> int:
        """Return the duration that the file states, or 0."""
        if self._is_raw:
            return 0
        # FFmpeg scales the duration of a truncated AVI down, but not its frame count.
        duration = self._stream.frames if self._format == "avi" else self._stream.duration
        return max(self._to_ns(duration) if duration else (self._container.duration or 0) * 1000, 0)

    def _to_ns(self, ticks: int) -> int:
        time_base = self._stream.time_base
        return int(ticks * 10**9 * time_base.numerator // time_base.denominator)


class _DecodedFrame(NamedTuple):
    timestamp: int | None
    """In the stream's time base."""
    frame: Frame | None
    error: str = ""


class _PendingPacket(NamedTuple):
    timestamp: int | None
    group: int
    """The number of key frames up to and including this packet."""


class _StreamDecoder:
    """Decodes a stream. A corrupt packet and those after it, up to the next key frame, become bad frames."""

    def __init__(self, container: Any, stream: Any) -> None:
        import av

        self.container_error = ""
        self._ffmpeg_error = av.error.FFmpegError
        self._container = container
        self._stream = stream
        # AVI stores no presentation times.
        self._uses_decode_time = container.format.name == "avi"
        self._pending: dict[int, _PendingPacket] = {}
        self._first_corrupt_indexes: dict[int, int] = {}
        self._output_group = 0

    def __iter__(self) -> Iterator[_DecodedFrame]:
        group = 0
        for index, packet in enumerate(self._read_packets()):
            group += packet.is_keyframe
            # An edit list discards packets on purpose. Ubuntu 22.04's PyAV predates `is_discard`.
            if not getattr(packet, "is_discard", False):
                timestamp = packet.dts if self._uses_decode_time else packet.pts
                self._pending[index] = _PendingPacket(timestamp, group)
            # The decoder copies `pts` to the packet's frame, which identifies the frame after reordering.
            packet.pts = index
            try:
                av_frames = self._stream.codec_context.decode(packet)
            except self._ffmpeg_error:
                self._first_corrupt_indexes.setdefault(group, index)
            else:
                yield from self._match_frames(av_frames)
        with suppress(self._ffmpeg_error):
            yield from self._match_frames(self._stream.codec_context.decode(None))
        yield from self._report_lost_frames(group + 1)

    def _read_packets(self) -> Iterator[Any]:
        try:
            yield from (packet for packet in self._container.demux(self._stream) if packet.size)
        except self._ffmpeg_error as error:
            self.container_error = error.strerror or "unknown error"

    def _match_frames(self, av_frames: list[Any]) -> Iterator[_DecodedFrame]:
        for av_frame in av_frames:
            index = av_frame.pts
            timestamp, group = self._pending.get(index, (None, self._output_group))
            if index in self._pending:
                first_corrupt_index = self._first_corrupt_indexes.get(group, index + 1)
                if av_frame.is_corrupt or index >= first_corrupt_index:
                    self._first_corrupt_indexes[group] = min(index, first_corrupt_index)
                    continue
                del self._pending[index]
            if group > self._output_group:
                yield from self._report_lost_frames(group)
                self._output_group = group
            frame = frame_from_av(av_frame, rotation_deg=get_rotation_deg(self._stream, av_frame))
            yield _DecodedFrame(av_frame.dts if self._uses_decode_time else timestamp, frame)

    def _report_lost_frames(self, end_group: int) -> Iterator[_DecodedFrame]:
        """Yield a bad frame for each lost packet of the groups before `end_group`."""
        packets = [
            self._pending.pop(key) for key, (_, group) in list(self._pending.items()) if group < end_group
        ]
        for timestamp, group in sorted(packets, key=lambda packet: packet.timestamp or 0):
            if group == 0:
                yield _DecodedFrame(
                    timestamp, None, "waiting for a key frame: the video starts between key frames"
                )
            # In an intact group, a packet without a frame is the second field of an interlaced frame.
            elif group in self._first_corrupt_indexes:
                yield _DecodedFrame(timestamp, None, "a video packet since the last key frame is corrupt")


def check_frame_size(name: str, width: int, height: int, config: Config) -> None:
    """Raise an `InputError` if the frames of the input `name` exceed `max_image_pixels`."""
    if width * height > config.max_image_pixels:
        raise InputError(f"{name} is {width}x{height}, over max_image_pixels ({config.max_image_pixels})")
