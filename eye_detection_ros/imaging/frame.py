"""Frames that convert to gray only where sampled, so that tracking cost is independent of resolution."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from eye_detection_ros.errors import ImageError

Pixels = NDArray[Any]
Affine = tuple[float, float, float, float, float, float]
"""The rows of a 2x3 matrix."""
ColorReader = Callable[[slice, slice], Pixels]

# OpenCV's warps address pixels with 16-bit integers.
MAX_SIDE_PX = 32766
_MAX_BILINEAR_STEP_PX = 2.2


def identity(pixels: Pixels) -> Pixels:
    return pixels


def make_color_converter(code: int) -> Callable[[Pixels], Pixels]:
    """Return a function that applies the `cv2.cvtColor` conversion `code`."""
    return lambda pixels: cv2.cvtColor(pixels, code)


def make_color_reader(decode: Callable[[], Pixels]) -> ColorReader:
    """Return a `read_color` for a format that only decodes whole. It calls `decode` at most once."""
    images: list[Pixels] = []

    def read_color(rows: slice, columns: slice) -> Pixels:
        if not images:
            images.append(decode())
        return images[0][rows, columns]

    return read_color


_TO_GRAY_BY_CHANNELS = {
    1: identity,
    3: make_color_converter(cv2.COLOR_BGR2GRAY),
    4: make_color_converter(cv2.COLOR_BGRA2GRAY),
}
_TO_BGR_BY_CHANNELS = {3: identity, 4: make_color_converter(cv2.COLOR_BGRA2BGR)}


class Frame:
    """A view of a camera's pixels, with the conversion of any resampled part to 8-bit gray.

    Args:
        pixels: Rows, columns and up to four channels, in a type that OpenCV can interpolate.
        to_gray: Converts `pixels`, or a resampled part of them, to 8-bit gray.
        to_bgr: Converts `pixels`, or a region of them that starts at even coordinates, to 8-bit BGR.
        read_color: Returns BGR rows and columns of an image whose color is stored apart from `pixels`.
            Without this or `to_bgr`, the color image is gray.
    """

    __slots__ = ("_pixels", "height", "read_color", "to_bgr", "to_gray", "width")

    def __init__(
        self,
        pixels: Pixels,
        to_gray: Callable[[Pixels], Pixels] = identity,
        to_bgr: Callable[[Pixels], Pixels] | None = None,
        read_color: ColorReader | None = None,
    ) -> None:
        self._pixels = pixels
        self.to_gray, self.to_bgr, self.read_color = to_gray, to_bgr, read_color
        self.height: int = pixels.shape[0]
        self.width: int = pixels.shape[1]

    @classmethod
    def from_array(cls, image: Pixels) -> "Frame":
        """Wrap an 8-bit gray, BGR or BGRA array, or raise an `ImageError`."""
        if not isinstance(image, np.ndarray):
            raise ImageError(f"an image must be a NumPy array, not {type(image).__name__}")
        channels = {2: 1, 3: image.shape[-1] if image.ndim else 0}.get(image.ndim, 0)
        if image.dtype != np.uint8 or channels not in _TO_GRAY_BY_CHANNELS or not image.size:
            raise ImageError(
                f"an image must be non-empty 8-bit gray, BGR or BGRA, not {image.dtype} {image.shape}"
            )
        if max(image.shape) > MAX_SIDE_PX:
            raise ImageError(f"an image's sides may be {MAX_SIDE_PX} px at most; this one is {image.shape}")
        return cls(image, _TO_GRAY_BY_CHANNELS[channels], _TO_BGR_BY_CHANNELS.get(channels))

    @classmethod
    def from_image(cls, image: "Pixels | Frame") -> "Frame":
        """Return `image` if it is a frame, and otherwise wrap the array."""
        return image if isinstance(image, Frame) else cls.from_array(image)

    @property
    def pixels(self) -> Pixels:
        """All rows, unconverted."""
        return self._pixels

    def read_top_rows(self, row_count: int) -> Pixels:
        """Return at least the first `row_count` rows of `pixels`, which a JPEG can decode in less time."""
        return self._pixels

    def read_region(self, rows: slice, columns: slice) -> "Frame":
        """Return the part of the image in `rows` and `columns`, whose bounds must be explicit."""
        return Frame(self.read_top_rows(rows.stop)[rows, columns], self.to_gray)

    def gray(self) -> Pixels:
        """Return the whole image in 8-bit gray."""
        return self.to_gray(self.pixels)

    def bgr(self) -> Pixels:
        """Return a writable BGR copy of the whole image."""
        return np.array(self._read_bgr(slice(0, self.height), slice(0, self.width)), order="C")

    def crop_bgr(self, to_image: Affine, width: int, height: int) -> Pixels:
        """Return a BGR crop, like `crop` but padded with black. It converts only the region that it reads."""
        a, b, c, d, e, f = to_image
        columns = _compute_source_slice(a, b, c, width, height, self.width)
        rows = _compute_source_slice(d, e, f, width, height, self.height)
        return cv2.warpAffine(
            self._read_bgr(rows, columns),
            np.array([[a, b, c - columns.start], [d, e, f - rows.start]], np.float64),
            (width, height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )

    def _read_bgr(self, rows: slice, columns: slice) -> Pixels:
        if self.read_color:
            return self.read_color(rows, columns)
        region = self.pixels[rows, columns]
        return self.to_bgr(region) if self.to_bgr else cv2.cvtColor(self.to_gray(region), cv2.COLOR_GRAY2BGR)

    def downscale(self, width: int, height: int) -> Pixels:
        """Return the gray image at a smaller size, reading at most 16 source pixels per output pixel."""
        if self.width < 2 * width:
            return self.to_gray(cv2.resize(self.pixels, (width, height), interpolation=cv2.INTER_LINEAR))
        double = cv2.resize(self.pixels, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
        return cv2.resize(self.to_gray(double), (width, height), interpolation=cv2.INTER_AREA)

    def crop(self, to_image: Affine, width: int, height: int) -> Pixels:
        """Return a gray crop whose pixel (x, y) lies at `to_image` @ (x, y, 1). Borders are replicated."""
        a, b, c, d, e, f = to_image
        step_px = abs(a * e - b * d) ** 0.5
        if step_px <= _MAX_BILINEAR_STEP_PX:
            return self._warp(to_image, width, height, cv2.INTER_LINEAR)
        # Four nearest-neighbor samples per pixel prevent aliasing. Bilinear ones cost twice as much.
        fine = (a / 2, b / 2, c - (a + b) / 4, d / 2, e / 2, f - (d + e) / 4)
        large = self._warp(fine, 2 * width, 2 * height, cv2.INTER_NEAREST)
        return cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA)

    def _warp(self, to_image: Affine, width: int, height: int, interpolation: int) -> Pixels:
        warped = cv2.warpAffine(
            self._get_warp_source(to_image, width, height),
            np.array(to_image, np.float64).reshape(2, 3),
            (width, height),
            flags=interpolation | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return self.to_gray(warped)

    def _get_warp_source(self, to_image: Affine, width: int, height: int) -> Pixels:
        return self._pixels


# One pixel for interpolating, and one for the neighbors that demosaicing reads.
_BAYER_MARGIN_PX = 2
MIN_BAYER_SIDE_PX = 4


class BayerFrame(Frame):
    """Demosaics only the patch that a crop reads."""

    __slots__ = ()

    def read_region(self, rows: slice, columns: slice) -> Frame:
        # An even origin keeps the color pattern.
        gray = self.to_gray(self.pixels[rows.start & ~1 : rows.stop, columns.start & ~1 : columns.stop])
        return Frame(gray[rows.start & 1 :, columns.start & 1 :])

    def downscale(self, width: int, height: int) -> Pixels:
        return Frame(self.gray()).downscale(width, height)

    def crop(self, to_image: Affine, width: int, height: int) -> Pixels:
        a, b, c, d, e, f = to_image
        columns = _compute_source_slice(a, b, c, width, height, self.width)
        rows = _compute_source_slice(d, e, f, width, height, self.height)
        patch = Frame(self.to_gray(self.pixels[rows, columns]))
        return patch.crop((a, b, c - columns.start, d, e, f - rows.start), width, height)


def _compute_source_slice(
    per_x: float, per_y: float, origin: float, width: int, height: int, size: int
) -> slice:
    """Return the range that a crop reads along one axis. Its even start keeps Bayer and YUV patterns."""
    center = origin + (per_x * (width - 1) + per_y * (height - 1)) / 2
    radius = (abs(per_x) * width + abs(per_y) * height) / 2 + _BAYER_MARGIN_PX
    start = max(0, min(math.floor(center - radius), size - MIN_BAYER_SIDE_PX)) & ~1
    return slice(start, max(math.ceil(center + radius) + 1, start + MIN_BAYER_SIDE_PX))


_ROTATION_CODES = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class ImageRotation:
    """The clockwise rotation that makes a `width` x `height` image upright. Points are x + iy."""

    def __init__(self, rotation_deg: int, width: int, height: int) -> None:
        self._code = _ROTATION_CODES.get(rotation_deg)
        right, bottom = width - 1.0, (height - 1) * 1j
        self.across, self._corner = {
            0: (1 + 0j, 0j),
            90: (-1j, bottom),
            180: (-1 + 0j, right + bottom),
            270: (1j, right + 0j),
        }[rotation_deg]

    def pixels(self, pixels: Pixels) -> Pixels:
        return pixels if self._code is None else cv2.rotate(pixels, self._code)

    def frame(self, frame: Frame) -> Frame:
        return frame if self._code is None else Frame(self.pixels(frame.gray()))

    def to_original(self, upright: complex) -> complex:
        return self._corner + self.across * upright

    def to_upright(self, original: complex) -> complex:
        return (original - self._corner) / self.across


def check_size(width: int, height: int, *, max_pixels: int) -> None:
    if width <= 0 or height <= 0:
        raise ImageError(f"the image is empty: its size is {width}x{height}")
    if width * height > max_pixels:
        raise ImageError(f"the image is too large: {width}x{height} is over max_image_pixels ({max_pixels})")
    if max(width, height) > MAX_SIDE_PX:
        raise ImageError(f"the image is too large: {width}x{height} has a side over {MAX_SIDE_PX} px")
