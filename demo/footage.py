"""The images of the demo's camera."""

import math
import time
from collections.abc import Iterator

import cv2

from eye_detection_ros import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.recordings import Selection, find_recordings

RATE_HZ = 30
_PORTRAIT_FRAME_COUNT = 75
_PORTRAIT_FACE_CENTER = (224, 115)
_STILL_FRAME_COUNT = 10


def play_footage(source: str) -> Iterator[Pixels]:
    """Yield the BGR frames of `source`, or of a moving portrait if it is empty, in real time."""
    rate_hz, images = _open_recording(source) if source else (RATE_HZ, _sway_portrait(_load_portrait()))
    return _limit_rate(images, rate_hz)


def _limit_rate(images: Iterator[Pixels], rate_hz: float) -> Iterator[Pixels]:
    next_frame_s = 0.0
    for image in images:
        time.sleep(max(0.0, next_frame_s - time.monotonic()))
        next_frame_s = time.monotonic() + 1 / rate_hz
        yield image


def _load_portrait() -> Pixels:
    """Return NASA's public-domain portrait of Eileen Collins."""
    from skimage import data

    portrait: Pixels = cv2.cvtColor(data.astronaut(), cv2.COLOR_RGB2BGR)
    return portrait


def _sway_portrait(portrait: Pixels) -> Iterator[Pixels]:
    for index in range(_PORTRAIT_FRAME_COUNT):
        phase = 2 * math.pi * index / _PORTRAIT_FRAME_COUNT
        motion = cv2.getRotationMatrix2D(
            _PORTRAIT_FACE_CENTER, 8 * math.sin(phase), 2 - 0.15 * math.cos(phase)
        )
        motion[0, 2] += 96 + 40 * math.sin(phase)
        motion[1, 2] += 85 + 12 * math.sin(2 * phase)
        yield cv2.warpAffine(
            portrait, motion, (640, 480), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )


def _open_recording(source: str) -> tuple[float, Iterator[Pixels]]:
    recording = find_recordings([source])[0]
    playback = recording.play(Config(), Selection(), color=True)

    def read_images() -> Iterator[Pixels]:
        for recorded in playback:
            if recorded.frame is None:
                raise InputError(recorded.error)
            if recorded.source == playback.sources[0]:
                yield from [recorded.frame.bgr()] * (1 if recording.is_stream else _STILL_FRAME_COUNT)

    return playback.rate_hz or RATE_HZ, read_images()
