"""Camera calibration, as defined by `sensor_msgs/CameraInfo` and REP 104."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from eye_detection_ros.geometry.distortion import LENS_FACTORIES, Lens
from eye_detection_ros.results import UNKNOWN_VECTOR, Point, Vector

# In both ROS versions, the first 12 bytes of a serialized message with a header end with its stamp.
_STAMP_END_OFFSET = 12


class Pinhole(NamedTuple):
    """Focal lengths, principal point and skew, in the pixels of the published image."""

    fx: float
    fy: float
    cx: float
    cy: float
    skew: float = 0.0


@dataclass(frozen=True, slots=True)
class Camera:
    """Maps pixels of the published image, after binning and ROI, to rays in the optical frame."""

    width: int
    height: int
    raw: Pinhole | None
    """From K. None if the distortion model is unsupported or its coefficients are invalid."""
    lens: Lens | None = None
    """From D. None if there is no distortion."""
    rectified: Pinhole | None = None
    """From P."""

    @classmethod
    def from_message(cls, info: Any) -> "Camera | None":
        """Convert a ROS 2 or ROS 1 `CameraInfo`. Return None if the camera is uncalibrated."""
        k, d, p = (info.k, info.d, info.p) if hasattr(info, "k") else (info.K, info.D, info.P)
        roi = info.roi
        bin_x, bin_y = info.binning_x or 1, info.binning_y or 1

        def build_pinhole(*entries: float) -> Pinhole | None:
            fx, skew, cx, fy, cy = map(float, entries)
            if not (fx > 0 and fy > 0 and math.isfinite(fx + skew + cx + fy + cy)):
                return None
            # A binned pixel's center is the centroid of the sensor pixels in its bin.
            cx, cy = (cx - roi.x_offset + 0.5) / bin_x - 0.5, (cy - roi.y_offset + 0.5) / bin_y - 0.5
            return Pinhole(fx / bin_x, fy / bin_y, cx, cy, skew / bin_x)

        raw, lens = build_pinhole(k[0], k[1], k[2], k[4], k[5]), None
        if raw is None:
            return None
        coefficients = [float(value) for value in d]
        create_lens = LENS_FACTORIES.get(info.distortion_model.strip().lower())
        if create_lens and math.isfinite(sum(coefficients)):
            try:
                lens = create_lens(coefficients)
            except ValueError:
                raw = None
        elif any(coefficients):
            raw = None
        width, height = (roi.width or info.width) // bin_x, (roi.height or info.height) // bin_y
        return cls(int(width), int(height), raw, lens, build_pinhole(p[0], p[1], p[2], p[5], p[6]))

    def check_calibration(self, width: int, height: int, *, rectified: bool = False) -> str | None:
        """Return why the calibration does not apply to a `width` x `height` image, or None if it does."""
        # Drivers round a binned size up or down.
        if abs(width - self.width) > 1 or abs(height - self.height) > 1:
            return f"camera_info is for {self.width}x{self.height} images, but the image is {width}x{height}"
        if rectified and self.rectified is None:
            return "image_rectified is true, but camera_info has no projection matrix P"
        if not rectified and self.raw is None:
            return f"camera_info has an invalid distortion model: supported are {', '.join(LENS_FACTORIES)}"
        return None

    def ray(self, pixel: Point, *, rectified: bool = False) -> Vector:
        """Return the unit vector through `pixel`, or NaN if the distortion model has no inverse there."""
        pinhole = self.rectified if rectified else self.raw
        if pinhole is None:
            return UNKNOWN_VECTOR
        fx, fy, cx, cy, skew = pinhole
        y = (pixel[1] - cy) / fy
        x = (pixel[0] - cx - skew * y) / fx
        x, y, z = (x, y, 1.0) if rectified or self.lens is None else self.lens(x, y)
        length = math.hypot(x, y, z)
        return Vector(x / length, y / length, z / length)


class CameraInfoCache:
    """The latest calibration of one `camera_info` topic.

    Most drivers repeat the same calibration with every image, so a message is deserialized only if it differs
    from the previous one in more than its stamp.
    """

    def __init__(self, deserialize: Callable[[Any], Any]) -> None:
        """`deserialize` converts the serialized data passed to `update` to a `CameraInfo`."""
        self.camera: Camera | None = None
        self._deserialize = deserialize
        self._content: bytes | None = None

    def update(self, data: bytes | memoryview) -> None:
        """Update `camera` from a serialized message. If `deserialize` raises, `camera` becomes None."""
        content = bytes(data[_STAMP_END_OFFSET:])
        if content != self._content:
            self._content = content
            self.camera = None
            self.camera = Camera.from_message(self._deserialize(data))
