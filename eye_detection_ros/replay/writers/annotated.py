"""Annotated videos and images."""

import statistics
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from eye_detection_ros.errors import OutputError
from eye_detection_ros.imaging.annotate import annotate
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.recordings.recording import require_libraries
from eye_detection_ros.replay.records import FrameRecord
from eye_detection_ros.replay.writers.base import Writer, WriterContext

_RATE_ESTIMATE_FRAME_COUNT = 8
_MIN_RATE_HZ = 0.1
_MAX_RATE_HZ = 600
# Large enough for the NTSC rates, such as 30000/1001.
_MAX_RATE_DENOMINATOR = 1001


class _Codec(NamedTuple):
    name: str
    pixel_format: str
    options: dict[str, str]


_H264 = _Codec("libx264", "yuv420p", {"preset": "ultrafast", "crf": "23"})
_MOTION_JPEG = _Codec("mjpeg", "yuvj420p", {"qmin": "4", "qmax": "4"})
_CODECS = {".mp4": _H264, ".mkv": _H264, ".avi": _MOTION_JPEG}


class ImageWriter(Writer):
    """Writes one image file for each frame."""

    def write_record(self, record: FrameRecord) -> None:
        if (image := _draw_overlay(record)) is None:
            return
        recorded, context = record.recorded, self._context
        path = self._path
        if recorded.index or not context.expected_frame_count == len(context.sources) == 1:
            path = _insert_name(path, recorded.file_name or f"{recorded.source}_{recorded.index:06d}")
        context.stage_file(path).write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


class VideoWriter(Writer):
    """Writes one video file for each camera."""

    def __init__(self, path: Path, context: WriterContext) -> None:
        super().__init__(path, context)
        require_libraries("writing a video", "av")
        self._encoders: dict[str, _VideoEncoder] = {}

    def write_record(self, record: FrameRecord) -> None:
        if (image := _draw_overlay(record)) is None:
            return
        recorded, context = record.recorded, self._context
        if recorded.source not in self._encoders:
            path = self._path if len(context.sources) == 1 else _insert_name(self._path, recorded.source)
            self._encoders[recorded.source] = _VideoEncoder(path, context.stage_file(path), context.rate_hz)
        self._encoders[recorded.source].add_image(image, recorded.stamp_ns, recorded.received_ns)

    def finish(self) -> None:
        for encoder in self._encoders.values():
            encoder.finish()

    def close(self) -> None:
        for encoder in self._encoders.values():
            encoder.abort()


class _VideoEncoder:
    """One video with a constant rate. If `rate_hz` is None, it is estimated from the first frames."""

    def __init__(self, path: Path, staged_path: Path, rate_hz: float | None) -> None:
        import av

        self._av = av
        self._path = path
        self._rate_hz = rate_hz
        # Without `bitexact`, Matroska files contain a random id.
        self._container = av.open(str(staged_path), "w", container_options={"fflags": "+bitexact"})
        self._stream: Any = None
        self._queued_images: list[Pixels] = []
        self._queued_times_ns: list[tuple[int, int]] = []
        self._frame_count = 0

    def add_image(self, image: Pixels, stamp_ns: int, received_ns: int) -> None:
        self._queued_images.append(image)
        if self._stream is None:
            self._queued_times_ns.append((stamp_ns, received_ns))
        if len(self._queued_times_ns) >= _RATE_ESTIMATE_FRAME_COUNT:
            self._encode_queue(is_final=False)

    def finish(self) -> None:
        self._encode_queue(is_final=True)

    def abort(self) -> None:
        with suppress(self._av.error.FFmpegError):
            self._container.close()

    def _encode_queue(self, *, is_final: bool) -> None:
        try:
            if self._stream is None:
                self._add_stream()
            codec = self._stream.codec_context
            for image in self._queued_images:
                frame = self._av.VideoFrame.from_ndarray(
                    _fit_image(image, codec.width, codec.height), "bgr24"
                )
                frame.pts = self._frame_count
                self._frame_count += 1
                self._container.mux(self._stream.encode(frame))
            self._queued_images.clear()
            if is_final:
                self._container.mux(self._stream.encode(None))
                self._container.close()
        except self._av.error.FFmpegError as error:
            raise OutputError(f"cannot write {self._path}: {error.strerror}") from error

    def _add_stream(self) -> None:
        rate_hz = min(
            max(self._rate_hz or _estimate_rate_hz(self._queued_times_ns), _MIN_RATE_HZ), _MAX_RATE_HZ
        )
        codec = _CODECS[self._path.suffix.lower()]
        rate = Fraction(round(rate_hz, 5)).limit_denominator(_MAX_RATE_DENOMINATOR)
        self._stream = self._container.add_stream(codec.name, rate=rate, options=dict(codec.options))
        height, width = self._queued_images[0].shape[:2]
        context = self._stream.codec_context
        # 4:2:0 chroma needs even dimensions.
        context.width = width + width % 2
        context.height = height + height % 2
        context.pix_fmt = codec.pixel_format
        # The encoded bytes depend on the number of threads.
        context.thread_count = 1


def _estimate_rate_hz(times_ns: list[tuple[int, int]]) -> float:
    """Estimate the rate from the stamps, or else the receive times, whichever increase strictly."""
    for clock_ns in zip(*times_ns, strict=True):
        periods_ns = [later - earlier for earlier, later in pairwise(clock_ns)]
        if periods_ns and min(periods_ns) > 0:
            return float(1e9 / statistics.median(periods_ns))
    duration_ns = times_ns[-1][1] - times_ns[0][1]
    return (len(times_ns) - 1) * 1e9 / duration_ns if duration_ns > 0 else 1.0


def _draw_overlay(record: FrameRecord) -> Pixels | None:
    """Return the annotated image, or None for a bad frame. A still image has no status lines."""
    if record.recorded.frame is None or record.result is None:
        return None
    result = record.result if record.driver_state else None
    return annotate(record.recorded.frame, record.faces, result=result, start_ns=record.start_stamp_ns)


def _fit_image(image: Pixels, width: int, height: int) -> Pixels:
    """Return `image` scaled into `width` x `height`, with its aspect ratio kept."""
    if image.shape[:2] == (height, width):
        return image
    scale = min(width / image.shape[1], height / image.shape[0])
    return cv2.warpAffine(image, np.array([[scale, 0, 0], [0, scale, 0]]), (width, height))


def _insert_name(path: Path, name: str) -> Path:
    """Return the path for one camera or image: out.mp4 and /left/image give out.left.image.mp4."""
    return path.with_name(f"{path.stem}.{name.strip('/').replace('/', '.')}{path.suffix}")
