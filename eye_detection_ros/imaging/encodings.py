"""The raw encodings of `sensor_msgs/Image`: their memory layouts and conversions to gray and BGR."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from eye_detection_ros.errors import ImageError
from eye_detection_ros.imaging.bit_depth import BitDepthEstimator
from eye_detection_ros.imaging.frame import (
    MIN_BAYER_SIDE_PX,
    BayerFrame,
    Frame,
    Pixels,
    identity,
    make_color_converter,
)

_NO_CHROMA = 128


def _make_luma_extractor(channel: int) -> Callable[[Pixels], Pixels]:
    return lambda pixels: cv2.extractChannel(pixels, channel)


def _make_packed_converter(code: int) -> Callable[[Pixels], Pixels]:
    """Return the 4:2:2 conversion `code`, extended to odd widths."""

    def to_bgr(pixels: Pixels) -> Pixels:
        width = pixels.shape[1]
        if width % 2:
            pixels = np.pad(pixels, ((0, 0), (0, 1), (0, 0)), constant_values=_NO_CHROMA)
        return cv2.cvtColor(pixels, code)[:, :width]

    return to_bgr


@dataclass(frozen=True, slots=True)
class ChromaPlane:
    """The plane of interleaved chroma pairs that follows the luma in NV12, NV21 and NV24."""

    subsampling: int
    """The number of pixels per chroma pair, along each axis."""
    packed_code: int
    """The 4:2:2 conversion whose chroma is in the same order."""

    def get_min_image_bytes(self, width: int, height: int, step: int) -> int:
        """Return the minimum size of both planes. Publishers round an odd size's chroma up or down."""
        return step * height + (height // self.subsampling) * (width // self.subsampling) * 2

    def get_luma_step(self, width: int, height: int, step: int, size: int) -> int:
        """Return the luma stride in bytes. Some publishers include a row's chroma in `step`."""
        unpadded = size == self.get_min_image_bytes(width, height, width)
        with_chroma = (width * 3 // 2,) if self.subsampling == 2 else (2 * width, 3 * width)
        return width if unpadded and step in with_chroma else step

    def read_color(
        self, luma: Pixels, chroma_bytes: Pixels, step: int, rows: slice, columns: slice
    ) -> Pixels:
        """Return a BGR region that starts at even coordinates. `chroma_bytes` follow the luma plane."""
        subsampling = self.subsampling
        row_count, pair_count = luma.shape[0] // subsampling, luma.shape[1] // subsampling
        chroma_step = step * 2 // subsampling
        if step % subsampling and chroma_bytes.size == -(-luma.shape[0] // 2) * (step + 1):
            chroma_step += 1
        if chroma_bytes.size < row_count * chroma_step:
            chroma_step = 2 * pair_count
        height, width = luma[rows, columns].shape
        packed = np.full((height, width + width % 2, 2), _NO_CHROMA, np.uint8)
        packed[:, :width, 0] = luma[rows, columns]
        if row_count and pair_count:
            plane = np.ndarray(
                (row_count, pair_count, 2), np.uint8, chroma_bytes, strides=(chroma_step, 2, 1)
            )
            chroma = plane[
                rows.start // subsampling : -(-rows.stop // subsampling),
                columns.start // subsampling : -(-columns.stop // subsampling),
            ]
            size = (packed.shape[1] // 2, height)
            packed[:, :, 1] = cv2.resize(chroma, size, interpolation=cv2.INTER_NEAREST).reshape(height, -1)
        return cv2.cvtColor(packed, self.packed_code)[:, :width]


Conversion = Callable[[Pixels], Pixels]


@dataclass(frozen=True, slots=True)
class Encoding:
    """Interleaved channels, or a luma plane with a chroma plane after it."""

    dtype: "np.dtype[np.generic]"
    channels: int
    to_gray: Conversion = identity
    to_bgr: Conversion | None = None
    is_bayer: bool = False
    """Whether the conversions need a pixel's neighbors, and so must come before any resampling."""
    chroma: ChromaPlane | None = None

    def wrap_pixels(self, pixels: Pixels, *, bit_depth: BitDepthEstimator, color: bool) -> Frame:
        """Wrap `pixels` of this encoding, in native byte order, without a copy."""
        to_gray, to_bgr = self.to_gray, self.to_bgr if color else None
        if pixels.itemsize == 2:
            gain = 255 / bit_depth.update_white_level(pixels)
            to_gray, to_bgr = _append_gain(to_gray, gain), to_bgr and _append_gain(to_bgr, gain)
        if pixels.ndim == 3 and pixels.shape[:2] == (1, 1):
            # OpenCV 4.5 cannot warp a single pixel with several channels.
            return Frame(to_gray(pixels))
        if not self.is_bayer:
            return Frame(pixels, to_gray, to_bgr)
        if min(pixels.shape) < MIN_BAYER_SIDE_PX:
            raise ImageError(
                f"the image is too small: a Bayer mosaic needs {MIN_BAYER_SIDE_PX} px along each axis"
            )
        return BayerFrame(pixels, to_gray, to_bgr)


def _append_gain(convert: Conversion, gain: float) -> Conversion:
    return lambda pixels: cv2.convertScaleAbs(convert(pixels), alpha=gain)


_COLOR_LAYOUTS: dict[str, tuple[int, Conversion, Conversion | None]] = {
    "mono": (1, identity, None),
    "bgr": (3, make_color_converter(cv2.COLOR_BGR2GRAY), identity),
    "rgb": (3, make_color_converter(cv2.COLOR_RGB2GRAY), make_color_converter(cv2.COLOR_RGB2BGR)),
    "bgra": (4, make_color_converter(cv2.COLOR_BGRA2GRAY), make_color_converter(cv2.COLOR_BGRA2BGR)),
    "rgba": (4, make_color_converter(cv2.COLOR_RGBA2GRAY), make_color_converter(cv2.COLOR_RGBA2BGR)),
}
# ROS names a mosaic by its first two rows, and OpenCV by the second row's second and third pixel.
_BAYER_CONVERSIONS = {
    "rggb": (cv2.COLOR_BayerBG2GRAY, cv2.COLOR_BayerBG2BGR),
    "bggr": (cv2.COLOR_BayerRG2GRAY, cv2.COLOR_BayerRG2BGR),
    "gbrg": (cv2.COLOR_BayerGR2GRAY, cv2.COLOR_BayerGR2BGR),
    "grbg": (cv2.COLOR_BayerGB2GRAY, cv2.COLOR_BayerGB2BGR),
}
OPENCV_LAYOUTS = {1: "mono", 3: "bgr", 4: "bgra"}
"""OpenCV's channel order for each channel count."""


def _build_encoding_table() -> dict[str, Encoding]:
    byte = np.dtype(np.uint8)
    # Both channels stay in the frame: OpenCV would copy a view of every other byte, whole, for each crop.
    uyvy = Encoding(byte, 2, _make_luma_extractor(1), _make_packed_converter(cv2.COLOR_YUV2BGR_UYVY))
    yuyv = Encoding(byte, 2, _make_luma_extractor(0), _make_packed_converter(cv2.COLOR_YUV2BGR_YUY2))
    table = {
        "uyvy": uyvy,
        "yuv422": uyvy,
        "yuyv": yuyv,
        "yuv422_yuy2": yuyv,
        "nv12": Encoding(byte, 1, chroma=ChromaPlane(2, cv2.COLOR_YUV2BGR_YUY2)),
        "nv21": Encoding(byte, 1, chroma=ChromaPlane(2, cv2.COLOR_YUV2BGR_YVYU)),
        "nv24": Encoding(byte, 1, chroma=ChromaPlane(1, cv2.COLOR_YUV2BGR_YUY2)),
    }
    for bits in (8, 16):
        dtype = np.dtype(f"uint{bits}")
        for name, layout in _COLOR_LAYOUTS.items():
            table[f"{name}{bits}"] = Encoding(dtype, *layout)
        for channels, name in OPENCV_LAYOUTS.items():
            table[f"{bits}uc{channels}"] = table[f"{name}{bits}"]
        for name, (gray, bgr) in _BAYER_CONVERSIONS.items():
            table[f"bayer_{name}{bits}"] = Encoding(
                dtype, 1, make_color_converter(gray), make_color_converter(bgr), is_bayer=True
            )
    return table


ENCODINGS = _build_encoding_table()
"""By name, in lower case."""


def get_array_encoding(pixels: Pixels) -> Encoding:
    """Return the encoding of an 8- or 16-bit array that is gray, BGR or BGRA."""
    return ENCODINGS[f"{8 * pixels.itemsize}uc{pixels.shape[2] if pixels.ndim == 3 else 1}"]
