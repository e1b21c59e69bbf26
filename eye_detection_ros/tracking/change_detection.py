"""Finds the regions of a stream's image in which a new face may have appeared."""

import cmath
import math
from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.imaging.frame import MIN_BAYER_SIDE_PX, Frame, Pixels

_THUMBNAIL_SIDE_PX = 160
_BLUR_SIZE = (2, 2)
# In this log scale, a difference of 1 is 1% of the gray level plus 25.
_LOG_LEVELS = np.rint(100 * np.log1p(np.arange(256) / 25)).astype(np.uint8)
_MIN_CHANGE = 8
# A pixel is compared with the range of this neighborhood, so that edges that move slightly are no change.
_NEIGHBORHOOD = np.ones((5, 5), np.uint8)
# The ellipse of a tracked head with its hair, in IODs.
_HEAD_WIDTH = 3.8
_HEAD_HEIGHT = 5.4


class ChangeDetector:
    """Compares a thumbnail of each frame with the value that each of its pixels had at its last change."""

    def __init__(self, frame: Frame) -> None:
        self.scale = min(_THUMBNAIL_SIDE_PX / max(frame.width, frame.height), 1.0)
        """Thumbnail pixels per image pixel."""
        self._size = [
            max(round(side * self.scale), MIN_BAYER_SIDE_PX) for side in (frame.width, frame.height)
        ]
        self._reference = self._read_thumbnail(frame)

    def find_changes(self, frame: Frame, tracked: Sequence[Alignment]) -> Pixels | None:
        """Return a mask of the changed thumbnail pixels outside the `tracked` heads, or None if empty."""
        thumbnail = self._read_thumbnail(frame)
        differences = []
        for one, other in ((thumbnail, self._reference), (self._reference, thumbnail)):
            differences.append(cv2.subtract(one, cv2.dilate(other, _NEIGHBORHOOD)))
            differences.append(cv2.subtract(cv2.erode(other, _NEIGHBORHOOD), one))
        changes = cv2.threshold(reduce(cv2.max, differences), _MIN_CHANGE, 1, cv2.THRESH_BINARY)[1]
        for face in tracked:
            center, iod_px = face.origin * self.scale, abs(face.axis) * self.scale
            size, angle_deg = (
                (_HEAD_WIDTH * iod_px, _HEAD_HEIGHT * iod_px),
                math.degrees(cmath.phase(face.axis)),
            )
            cv2.ellipse(changes, ((center.real, center.imag), size, angle_deg), (0,), cv2.FILLED)
        if not cv2.countNonZero(changes):
            return None
        cv2.copyTo(thumbnail, changes, self._reference)
        return changes

    def _read_thumbnail(self, frame: Frame) -> Pixels:
        # Nearest-neighbor sampling reads the least memory, and the blur then reduces the sensor noise.
        samples = cv2.resize(frame.pixels, self._size, interpolation=cv2.INTER_NEAREST)
        return cv2.LUT(cv2.blur(frame.to_gray(samples), _BLUR_SIZE), _LOG_LEVELS)
