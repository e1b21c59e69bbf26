"""A camera that writes a BGR image in any encoding, from the encodings' definitions and not from OpenCV."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

CHANNELS = {"rgb": "RGB", "bgr": "BGR", "rgba": "RGBA", "bgra": "BGRA"}
GENERIC = {
    "8UC1": "mono8",
    "8UC3": "bgr8",
    "8UC4": "bgra8",
    "16UC1": "mono16",
    "16UC3": "bgr16",
    "16UC4": "bgra16",
}
PACKED = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUYV", "yuyv": "YUYV"}
PLANAR = {"nv12": (2, "UV"), "nv21": (2, "VU"), "nv24": (1, "UV")}


def _planes(bgr):
    """Every channel by its letter. M is full-range gray, and Y, U and V follow BT.601."""
    blue, green, red = np.moveaxis(bgr.astype(float), -1, 0)
    gray = 0.299 * red + 0.587 * green + 0.114 * blue
    planes = {"R": red, "G": green, "B": blue, "A": np.full_like(gray, 255), "M": gray}
    planes["Y"] = 16 + gray * 219 / 255
    planes["U"] = 128 + (blue - gray) / 1.772 * 224 / 255
    planes["V"] = 128 + (red - gray) / 1.402 * 224 / 255
    return planes


def _interleaved(planes, letters):
    return np.stack([planes[letter] for letter in letters], -1)


def _samples(planes, name):
    """The first plane, and the chroma plane if there is one."""
    height, width = planes["M"].shape
    rows, columns = np.indices((height, width))
    if name in PLANAR:
        step, order = PLANAR[name]
        return planes["Y"], _interleaved(planes, order)[::step, ::step]
    if name in PACKED:
        pairs = _interleaved(planes, PACKED[name]).reshape(height, width, 2, 2)
        return pairs[rows, columns, columns % 2], None
    family = name.rstrip("168")
    if family.startswith("bayer_"):
        return _interleaved(planes, family[-4:].upper())[rows, columns, rows % 2 * 2 + columns % 2], None
    return _interleaved(planes, CHANNELS.get(family, "M")), None


def _rows(values, dtype, step=None, padding=0):
    rows = np.rint(values).astype(dtype).reshape(len(values), -1).view(np.uint8)
    padding = padding if step is None else max(0, step - rows.shape[1])
    return np.pad(rows, ((0, 0), (0, padding)), constant_values=0xAB)


def _raw_image(bgr, encoding, *, bits=16, big_endian=False, padding=0):
    name = GENERIC.get(encoding, encoding)
    first, chroma = _samples(_planes(bgr), name)
    if name.endswith("16"):
        rows = _rows(first * (2**bits - 1) / 255, ">u2" if big_endian else "<u2", padding=padding)
    else:
        rows = _rows(first, np.uint8, padding=padding)
    step, data = rows.shape[1], rows.tobytes()
    if chroma is not None:
        data += _rows(chroma, np.uint8, step=step * 2 // PLANAR[name][0]).tobytes()
    height, width = bgr.shape[:2]
    return SimpleNamespace(
        height=height, width=width, encoding=encoding, is_bigendian=int(big_endian), step=step, data=data
    )


def _compressed_image(pixels, suffix, stated_format=None, options=()):
    data = cv2.imencode(suffix, pixels, list(options))[1].tobytes()
    return SimpleNamespace(format=suffix[1:] if stated_format is None else stated_format, data=data)


@pytest.fixture(scope="session")
def raw_image():
    return _raw_image


@pytest.fixture(scope="session")
def compressed_image():
    return _compressed_image


@pytest.fixture(scope="session")
def color_image(portrait):
    """A colorful part of the portrait, with the face in it."""
    return np.ascontiguousarray(portrait[20:260, 80:400])


@pytest.fixture(
    params=[
        *GENERIC,
        *PACKED,
        *PLANAR,
        *(f"{name}{bits}" for name in ["mono", *CHANNELS] for bits in (8, 16)),
        *(f"bayer_{name}{bits}" for name in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)),
    ]
)
def encoding(request):
    return request.param
