"""Depth images that are aligned to the camera image, and their matching by stamp."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from eye_detection_ros.errors import ImageError

_Item = TypeVar("_Item")

# REP 118. Some drivers label millimeters as mono16.
_DTYPE_BY_ENCODING = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_METERS_PER_MILLIMETER = 0.001
# One frame interval at 15 Hz: a driver may publish each depth image after its color image.
MAX_DEPTH_OFFSET_NS = 70_000_000
_BUFFER_CAPACITY = 16
# If a driver's stamps are constant, they cannot show that the depth stream has stopped.
_MAX_LOOKUPS_WITHOUT_INPUT = 32


@dataclass(frozen=True, slots=True)
class DepthImage:
    """Distance along the optical axis for each pixel. 0, NaN and infinity mean no measurement."""

    pixels: NDArray[Any]
    meters_per_unit: float

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> "DepthImage":
        """Wrap a 2D array of `uint16` millimeters or floating-point meters, without a copy.

        Raises:
            ImageError: If `array` has another type or shape, or is empty.
        """
        if not isinstance(array, np.ndarray):
            raise ImageError(f"depth must be a NumPy array, got {type(array).__name__}")
        pixels = array[:, :, 0] if array.shape[2:] == (1,) else array
        is_millimeters = pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2
        if pixels.ndim != 2 or not pixels.size or not (is_millimeters or pixels.dtype.kind == "f"):
            raise ImageError(
                "depth must be a non-empty 2D array of uint16 millimeters or float meters, "
                f"got {array.dtype} {array.shape}"
            )
        return cls(pixels, _METERS_PER_MILLIMETER if is_millimeters else 1.0)

    @classmethod
    def from_message(cls, message: Any) -> "DepthImage":
        """Wrap a `sensor_msgs/Image` in `16UC1` (mm) or `32FC1` (m), without a copy.

        Raises:
            ImageError: If the encoding is another one, or `step` or `data` is too small for the size.
        """
        encoding = getattr(message, "encoding", type(message).__name__)
        if encoding not in _DTYPE_BY_ENCODING:
            raise ImageError(f"a depth image must be an Image with encoding 16UC1 or 32FC1, got {encoding!r}")
        dtype = np.dtype((">" if message.is_bigendian else "<") + _DTYPE_BY_ENCODING[encoding])
        height, width, step = int(message.height), int(message.width), int(message.step)
        data = np.frombuffer(message.data, np.uint8)
        if step < width * dtype.itemsize or data.size < height * step:
            raise ImageError(
                f"a {width}x{height} {encoding} depth image does not fit step {step} and {data.size} bytes"
            )
        return cls.from_array(np.ndarray((height, width), dtype, data, strides=(step, dtype.itemsize)))

    def check_alignment(self, width: int, height: int) -> str | None:
        """Return why this cannot be aligned to a `width` x `height` image, or None if it can.

        The depth image may have another resolution, but must have the same aspect ratio.
        """
        depth_height, depth_width = self.pixels.shape
        if depth_width * height != depth_height * width:
            return (
                f"the {depth_width}x{depth_height} depth image is not aligned to the {width}x{height} image"
            )
        return None

    def sample_points(self, points: NDArray[np.complex128], image_width: int) -> NDArray[np.float64]:
        """Return the depth in meters at each point, or NaN where there is no measurement.

        Args:
            points: Pixel coordinates as x + iy, in the camera image.
            image_width: Width of the camera image.
        """
        height, width = self.pixels.shape
        scaled = (points + (0.5 + 0.5j)) * (width / image_width)
        x, y = scaled.real, scaled.imag
        is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        depths_m = np.full(points.shape, np.nan)
        depths_m[is_inside] = self.pixels[y[is_inside].astype(np.intp), x[is_inside].astype(np.intp)]
        depths_m[(depths_m <= 0) | np.isinf(depths_m)] = np.nan
        depths_m *= self.meters_per_unit
        return depths_m


class DepthBuffer(Generic[_Item]):
    """The most recent depth images of one topic, in any representation, for matching by stamp."""

    def __init__(self) -> None:
        self._entries: deque[tuple[int, _Item]] = deque(maxlen=_BUFFER_CAPACITY)
        self._lookup_count = 0

    def add(self, stamp_ns: int, item: _Item) -> None:
        self._entries.appendleft((stamp_ns, item))
        self._lookup_count = 0

    def find(self, stamp_ns: int) -> _Item | None:
        """Return the item nearest to `stamp_ns`, or None if none is within `MAX_DEPTH_OFFSET_NS`."""
        self._lookup_count += 1
        if self._lookup_count > _MAX_LOOKUPS_WITHOUT_INPUT:
            return None
        nearest = min(self._entries, key=lambda entry: abs(entry[0] - stamp_ns), default=None)
        if nearest is None or abs(nearest[0] - stamp_ns) > MAX_DEPTH_OFFSET_NS:
            return None
        return nearest[1]
