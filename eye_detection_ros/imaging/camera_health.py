"""Detects a frozen, black or saturated camera, and the unlit frames of a pulsed illuminator."""

import math

import cv2
import numpy as np

from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import Point, StringEnum

# Above video black, which is 16.
_MAX_BLACK_LEVEL = 32
# A dim scene has more contrast than this between the cells of a 16x12 grid, and sensor noise has less.
_MAX_BLACK_CONTRAST = 8
# Below video white, which is 235.
_MIN_SATURATED_LEVEL = 232
_MIN_SATURATED_FRACTION = 0.9
# With ambient light an unlit frame is not black, but has at most this fraction of a lit frame's brightness.
_MAX_UNLIT_RATIO = 0.35
# A shorter run of black or saturated frames is an illuminator's off phase or a flash, and no camera error.
_MIN_EXPOSURE_ERROR_NS = 300_000_000
# The sampled strip has the fewest rows that a Bayer frame can demosaic.
_STRIP_HEIGHT_PX = 4
_STRIP_WIDTH_PX = 128
_MAX_STRIP_OFFSET_PX = 24
# A strip within this many levels of one that crossed a face is still exposed, however dim it is.
_MAX_BRIGHTNESS_CHANGE = 1.5
_COMPARED_ROW_COUNT = 120


class ImageStatus(StringEnum):
    OK = "ok"
    FROZEN = "frozen"
    BLACK = "black"
    BLINDED = "blinded"


class CameraHealthMonitor:
    """Classifies the frames of one stream. Call `inspect_frame` and then `update_status` for each.

    A small strip across the last face decides for a normal frame. More is read only if it is inconclusive.
    """

    def __init__(self) -> None:
        self.is_dark = False
        """Whether the last frame was black or unlit."""
        self.is_repeat = False
        """Whether the last frame was identical to the lit frame before it."""
        self._exposure = ImageStatus.OK
        self._strip_center: Point | None = None
        self._strip = b""
        self._rows = b""
        self._brightness = 0.0
        self._face_brightness = math.inf
        self._frames_since_drop = 2
        self._now_ns = 0
        self._changed_ns = 0
        self._exposed_ns: int | None = None

    def inspect_frame(self, frame: Frame, now_ns: int) -> None:
        """Set `is_dark` and `is_repeat` for `frame`, at the monotonic time `now_ns`."""
        strip = self._read_strip(frame)
        brightness = cv2.mean(strip)[0]
        is_exposed = _MAX_BLACK_LEVEL < brightness < _MIN_SATURATED_LEVEL * _MIN_SATURATED_FRACTION
        is_exposed = is_exposed or abs(brightness - self._face_brightness) < _MAX_BRIGHTNESS_CHANGE
        self._exposure = ImageStatus.OK if is_exposed else _classify_exposure(frame)
        self.is_dark = self._detect_pulse(brightness) or self._exposure is ImageStatus.BLACK
        self.is_repeat = not self.is_dark and self._detect_repeat(frame, strip.tobytes())
        self._now_ns = now_ns

    def update_status(self, face_center: Point | None, frozen_after_s: float) -> ImageStatus:
        """Return the camera's status. `face_center` is that of a face in the inspected frame, if any."""
        now_ns = self._now_ns
        if not self.is_dark:
            self._face_brightness = self._brightness if face_center else math.inf
        if face_center and (
            self._strip_center is None
            or (not self.is_repeat and math.dist(face_center, self._strip_center) > _MAX_STRIP_OFFSET_PX)
        ):
            self._strip_center, self._face_brightness = face_center, math.inf
        if not (self.is_repeat or self.is_dark):
            self._changed_ns = now_ns
        if face_center or self._exposure is ImageStatus.OK:
            self._exposed_ns = now_ns
        elif self._exposed_ns is None or now_ns - self._exposed_ns > _MIN_EXPOSURE_ERROR_NS:
            self._changed_ns = now_ns
            return self._exposure
        is_frozen = now_ns - self._changed_ns >= frozen_after_s * 1e9 and bool(self._rows)
        return ImageStatus.FROZEN if is_frozen else ImageStatus.OK

    def _read_strip(self, frame: Frame) -> Pixels:
        width, height = frame.width, frame.height
        x, y = self._strip_center or (width / 2, height / 3)
        # Even offsets preserve a Bayer pattern.
        top = max(min(int(y), height - _STRIP_HEIGHT_PX), 0) & ~1
        left = max(min(int(x) - _STRIP_WIDTH_PX // 2, width - _STRIP_WIDTH_PX), 0) & ~1
        bottom = min(top + _STRIP_HEIGHT_PX, height)
        return frame.to_gray(frame.read_top_rows(bottom)[top:bottom, left : left + _STRIP_WIDTH_PX])

    def _detect_pulse(self, brightness: float) -> bool:
        """Return whether the brightness dropped at this frame and also two frames ago."""
        has_dropped = brightness < _MAX_UNLIT_RATIO * self._brightness
        is_periodic = has_dropped and self._frames_since_drop == 1
        self._brightness = brightness
        self._frames_since_drop = 0 if has_dropped else self._frames_since_drop + 1
        return is_periodic

    def _detect_repeat(self, frame: Frame, strip: bytes) -> bool:
        """Return whether `frame` equals the previous one. The first repeat of a run only stores its rows."""
        if strip != self._strip:
            self._strip, self._rows = strip, b""
            return False
        # A clipped or compressed image can have a constant center while the rest changes.
        previous_rows = self._rows
        self._rows = frame.pixels[:: max(frame.height // _COMPARED_ROW_COUNT, 1)].tobytes()
        return self._rows == previous_rows


def _classify_exposure(frame: Frame) -> ImageStatus:
    samples = frame.downscale(64, 48)
    if np.count_nonzero(samples >= _MIN_SATURATED_LEVEL) >= _MIN_SATURATED_FRACTION * samples.size:
        return ImageStatus.BLINDED
    darkest, brightest, _, _ = cv2.minMaxLoc(cv2.resize(samples, (16, 12), interpolation=cv2.INTER_AREA))
    is_black = brightest <= _MAX_BLACK_LEVEL and brightest - darkest <= _MAX_BLACK_CONTRAST
    return ImageStatus.BLACK if is_black else ImageStatus.OK
