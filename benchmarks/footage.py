"""Video clips as arrays."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.frame import Pixels

RATE_HZ = 30
FRAME_NS = 10**9 // RATE_HZ


def get_stamp_ns(index: int) -> int:
    """Return the stamp of the frame at `index`. It is never 0, which means an unset stamp."""
    return 10**9 + index * FRAME_NS


def read_frames(path: Path) -> Iterator[Pixels]:
    """Yield the BGR frames of the video file at `path`."""
    capture = cv2.VideoCapture(str(path))
    if not capture.isOpened():
        raise InputError(f"cannot read the clip {path}")
    try:
        while (read := capture.read())[0]:
            yield read[1]
    finally:
        capture.release()
