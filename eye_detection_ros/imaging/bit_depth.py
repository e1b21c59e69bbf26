"""Estimates how many of its 16 bits a camera uses. No message states it, and 10 and 12 bits are common."""

import math

import numpy as np

from eye_detection_ros.imaging.frame import Pixels

BIT_DEPTHS = (10, 12, 14, 16)

_SAMPLE_COUNT = 3000
_MAX_HOT_PIXELS = 4
# An image that is 4 bits below the estimated depth has only 16 gray levels left.
_MIN_DROP_BITS = 4
# The next lower depth is a quarter as bright. Dusk or a tunnel takes more than one frame to get that dark.
_SUDDEN_DROP_RATIO = 3
# A covered lens spans less than this fraction of the lower depth's range, and must stay black.
_MIN_CONTRAST = 1 / 8


def measure_brightness_range(pixels: Pixels) -> tuple[float, float]:
    """Return the minimum and the maximum on a sparse grid, ignoring a few hot pixels."""
    height, width = pixels.shape[:2]
    # An odd stride visits every color of a Bayer mosaic.
    stride = math.isqrt(height * width // _SAMPLE_COUNT) | 1
    # Some sensors store counters in their first rows.
    top, left = min(stride // 2, height - 1), min(stride // 2, width - 1)
    sample = pixels[top::stride, left::stride].flatten()
    rank = sample.size - 1 - min(_MAX_HOT_PIXELS, sample.size // 4)
    sample.partition(rank)
    return float(np.min(sample)), float(sample[rank])


class BitDepthEstimator:
    """One stream's bit depth. The estimate rises immediately, and does not fall when the scene darkens."""

    def __init__(self) -> None:
        self._bits = BIT_DEPTHS[0]
        self._previous_maximum = 0.0

    def update_white_level(self, pixels: Pixels) -> int:
        """Update the estimate with the stream's next image, and return the pixel value of white."""
        minimum, maximum = measure_brightness_range(pixels)
        bits = next(bits for bits in BIT_DEPTHS if maximum < 1 << bits)
        has_dropped = (
            bits <= self._bits - _MIN_DROP_BITS or _SUDDEN_DROP_RATIO * maximum <= self._previous_maximum
        )
        if bits > self._bits or (has_dropped and maximum - minimum >= _MIN_CONTRAST * (1 << bits)):
            self._bits = bits
        self._previous_maximum = maximum
        return (1 << self._bits) - 1
