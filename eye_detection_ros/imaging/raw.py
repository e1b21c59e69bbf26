"""Reads a `sensor_msgs/Image` in place."""

from functools import cache, partial
from typing import Any, Protocol

import cv2
import numpy as np

from eye_detection_ros.errors import ImageError
from eye_detection_ros.imaging.bit_depth import BIT_DEPTHS, BitDepthEstimator, measure_brightness_range
from eye_detection_ros.imaging.encodings import ENCODINGS, OPENCV_LAYOUTS, Encoding, get_array_encoding
from eye_detection_ros.imaging.frame import Frame, Pixels, check_size

_COMMON_WHITE_LEVELS = (1, 255, *((1 << bits) - 1 for bits in BIT_DEPTHS))


class RawImage(Protocol):
    """The fields of a `sensor_msgs/Image`, from rclpy or rosbags."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: Any


def decode_raw(message: RawImage, *, max_pixels: int, bit_depth: BitDepthEstimator, color: bool) -> Frame:
    width, height, step = message.width, message.height, message.step
    check_size(width, height, max_pixels=max_pixels)
    data = np.frombuffer(message.data, np.uint8)
    encoding = ENCODINGS.get(message.encoding.strip().lower())
    if encoding is None:
        pixels = _scale_to_8_bits(
            _view_first_plane(message, data, step, _get_bridge_encoding(message.encoding))
        )
        return get_array_encoding(pixels).wrap_pixels(pixels, bit_depth=bit_depth, color=color)
    chroma = encoding.chroma
    if chroma is None:
        return encoding.wrap_pixels(
            _view_first_plane(message, data, step, encoding), bit_depth=bit_depth, color=color
        )
    step = chroma.get_luma_step(width, height, step, data.size)
    luma = _view_first_plane(message, data, step, encoding)
    return Frame(
        luma, read_color=partial(chroma.read_color, luma, data[step * height :], step) if color else None
    )


def _view_first_plane(message: RawImage, data: Pixels, step: int, encoding: Encoding) -> Pixels:
    """Return the first plane: a view, unless its byte order or alignment forces a copy."""
    width, height = message.width, message.height
    dtype, channels = encoding.dtype, encoding.channels
    pixel_bytes = dtype.itemsize * channels
    if step < width * pixel_bytes:
        raise ImageError(
            f"the image's step is too small: {width} px of {message.encoding} take "
            f"{width * pixel_bytes} bytes, and the step is {step}"
        )
    min_bytes = encoding.chroma.get_min_image_bytes(width, height, step) if encoding.chroma else step * height
    if data.size < min_bytes:
        raise ImageError(
            f"the image's data is too short: {width}x{height} {message.encoding} with a step of {step} takes "
            f"{min_bytes} bytes, and there are {data.size}"
        )
    axes = 2 if channels == 1 else 3
    stored_dtype = dtype if dtype.itemsize == 1 else dtype.newbyteorder(">" if message.is_bigendian else "<")
    pixels: Pixels = np.ndarray(
        (height, width, channels)[:axes],
        stored_dtype,
        data,
        strides=(step, pixel_bytes, dtype.itemsize)[:axes],
    )
    return pixels if stored_dtype.isnative and pixels.flags.aligned else pixels.astype(dtype)


@cache
def _load_cv_bridge() -> Any:
    try:
        from cv_bridge import CvBridge
    except (ImportError, SystemError):  # SystemError means a build for another NumPy version.
        return None
    return CvBridge()


def _get_bridge_encoding(name: str) -> Encoding:
    """Return the layout of an encoding such as `32FC1`. cv_bridge's own reader mishandles padded rows."""
    unknown_message = (
        f"unknown encoding {name[:40]!r}: use one such as mono8, rgb8, yuyv, nv12, mono16 or bayer_rggb8"
    )
    bridge = _load_cv_bridge()
    if bridge is None:
        raise ImageError(
            f"{unknown_message}. Signed and floating-point images need cv_bridge, which is not installed"
        )
    try:
        dtype, channels = bridge.encoding_to_dtype_with_channels(name)
    except (TypeError, KeyError, ValueError) as error:  # CvBridgeError is a TypeError.
        raise ImageError(unknown_message) from error
    if channels not in OPENCV_LAYOUTS:
        raise ImageError(
            f"the encoding {name[:40]!r} has {channels} channels, and so is neither gray nor color"
        )
    return Encoding(np.dtype(dtype), channels)


def _scale_to_8_bits(pixels: Pixels) -> Pixels:
    """Map the lowest common white level that fits `pixels` to 255. Negative and NaN values become black."""
    float_max = np.finfo(np.float32).max
    values = np.minimum(np.fmax(pixels, 0), float_max).astype(np.float32)
    values[values == float_max] = 0
    maximum = measure_brightness_range(values)[1]
    white = next((white for white in _COMMON_WHITE_LEVELS if maximum < 1.5 * white), maximum)
    return cv2.convertScaleAbs(np.minimum(values, white), alpha=255 / white)
