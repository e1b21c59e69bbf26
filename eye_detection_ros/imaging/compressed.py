"""JPEG, PNG and other compressed images, in messages and in files."""

import io
import struct
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from eye_detection_ros.config.images import ImageParameters
from eye_detection_ros.errors import ImageError
from eye_detection_ros.imaging.bit_depth import BitDepthEstimator
from eye_detection_ros.imaging.encodings import ENCODINGS, get_array_encoding
from eye_detection_ros.imaging.frame import Frame, Pixels, check_size, make_color_reader
from eye_detection_ros.imaging.jpeg import JpegFrame, RowEstimator


class _Format(NamedTuple):
    signatures: tuple[bytes, ...]
    pillow_plugin: str
    suffixes: tuple[str, ...]
    end_marker: bytes = b""
    signature_offset: int = 0


_FORMATS = {
    "JPEG": _Format((b"\xff\xd8\xff",), "Jpeg", (".jfif", ".jpe", ".jpeg", ".jpg"), b"\xff\xd9"),
    "PNG": _Format((b"\x89PNG\r\n\x1a\n",), "Png", (".png",), b"IEND"),
    "WebP": _Format((b"RIFF",), "WebP", (".webp",)),
    "BMP": _Format((b"BM",), "Bmp", (".bmp",)),
    "PNM": _Format((b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"), "Ppm", (".pbm", ".pgm", ".pnm", ".ppm")),
    "TIFF": _Format((b"II*\0", b"MM\0*"), "Tiff", (".tif", ".tiff")),
    "AVIF": _Format((b"ftypavif", b"ftypavis"), "Avif", (".avif",), signature_offset=4),
}

IMAGE_SUFFIXES = frozenset(suffix for image_format in _FORMATS.values() for suffix in image_format.suffixes)
"""The lower-case suffixes of the files that `read_image` accepts."""

# Enough for uncompressed 16-bit RGBA, and for metadata.
_MAX_FILE_BYTES_PER_PIXEL = 8
_MAX_METADATA_BYTES = 64 << 20
_EXIF_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to transpose, and then the steps along the rows and the columns.
_EXIF_TRANSFORMS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class ImageHeader(NamedTuple):
    format_name: str
    width: int
    height: int
    exif: bytes
    scan_offset: int
    """For a baseline gray or three-channel JPEG, the offset at which its headers end. Otherwise 0."""


def read_header(data: bytes) -> ImageHeader:
    """Return the format and size of a compressed image without decoding it, which OpenCV cannot do.

    Raises:
        ImageError: If the format is unknown, the header is corrupt or the end marker is missing.
    """
    name = next(
        (name for name, each in _FORMATS.items() if data.startswith(each.signatures, each.signature_offset)),
        None,
    )
    if name is None:
        description = f"starts with {data[:12]!r}" if data else "is empty"
        raise ImageError(f"not an image in a known format ({', '.join(_FORMATS)}): the data {description}")
    plugin, stream = _FORMATS[name].pillow_plugin, io.BytesIO(data)
    try:
        # `Image.open` would apply Pillow's own pixel limit in place of max_image_pixels.
        image = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(stream)
    except ImportError as error:
        raise ImageError(f"reading {name} needs a newer Pillow: {error}") from error
    except (OSError, SyntaxError, ValueError, RuntimeError, TypeError, LookupError, struct.error) as error:
        raise ImageError(f"the {name} is corrupt: its header is invalid or truncated") from error
    # Some versions of OpenCV fill the missing part of a truncated image with gray, and report success.
    if data.rfind(_FORMATS[name].end_marker, stream.tell() if _FORMATS[name].end_marker else 0) < 0:
        raise ImageError(f"the {name} is corrupt: it is truncated after {len(data)} bytes")
    is_baseline = name == "JPEG" and image.mode != "CMYK" and "progressive" not in image.info
    return ImageHeader(
        name, image.width, image.height, image.info.get("exif", b""), stream.tell() if is_baseline else 0
    )


def decode_compressed(
    data: Any,
    *,
    max_pixels: int = ImageParameters.max_image_pixels,
    color: bool = False,
    apply_exif: bool = False,
    bayer_encoding: str = "",
    bit_depth: BitDepthEstimator | None = None,
    row_estimator: RowEstimator | None = None,
) -> Frame:
    """Decode a compressed image.

    Args:
        data: Any buffer of bytes.
        max_pixels: The largest accepted width times height.
        color: Whether `Frame.bgr` shows color. The gray pixels do not depend on it.
        apply_exif: Whether to apply the EXIF orientation.
        bayer_encoding: The raw encoding, if the compressed pixels are still a Bayer mosaic.
        bit_depth: The stream's estimator, for 16-bit images.
        row_estimator: The stream's estimator, with which a JPEG is decoded only as far as it is read.

    Raises:
        ImageError: If the image is corrupt or too large.
    """
    content = bytes(data)
    name, width, height, exif, scan_offset = read_header(content)
    check_size(width, height, max_pixels=max_pixels)
    orientation = _read_orientation(exif) if apply_exif and exif else None

    def decode_pixels(flags: int) -> Pixels:
        # Which formats OpenCV rotates by EXIF depends on its version.
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
        try:
            pixels: Pixels | None = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
        except cv2.error:
            pixels = None
        if pixels is None:
            raise ImageError(f"the {name} is corrupt: OpenCV {cv2.__version__} cannot decode its pixels")
        if pixels.dtype not in (np.uint8, np.uint16):
            raise ImageError(f"the {name} has {pixels.dtype} pixels: expected 8-bit or 16-bit integers")
        if orientation not in _EXIF_TRANSFORMS:
            return pixels
        is_transposed, row_step, column_step = _EXIF_TRANSFORMS[orientation]
        return np.ascontiguousarray(
            (pixels.swapaxes(0, 1) if is_transposed else pixels)[::row_step, ::column_step]
        )

    is_bayer = bayer_encoding in ENCODINGS and ENCODINGS[bayer_encoding].is_bayer
    if name == "JPEG" and not is_bayer:
        # Decoding only the luma takes about half the time.
        read_color = make_color_reader(lambda: decode_pixels(cv2.IMREAD_COLOR)) if color else None
        if row_estimator and scan_offset and not orientation:
            return JpegFrame(content, (width, height), scan_offset, row_estimator, read_color)
        return Frame(decode_pixels(cv2.IMREAD_GRAYSCALE), read_color=read_color)
    pixels = decode_pixels(cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    encoding = ENCODINGS[bayer_encoding] if is_bayer and pixels.ndim == 2 else get_array_encoding(pixels)
    return encoding.wrap_pixels(pixels, bit_depth=bit_depth or BitDepthEstimator(), color=color)


def read_image(
    path: Path, *, max_pixels: int = ImageParameters.max_image_pixels, color: bool = False
) -> Frame:
    """Read an image file and apply its EXIF orientation.

    Raises:
        ImageError: If the file is unreadable, corrupt or too large. The message starts with `path`.
    """
    try:
        size = path.stat().st_size
        if size > _MAX_FILE_BYTES_PER_PIXEL * max_pixels + _MAX_METADATA_BYTES:
            raise ImageError(
                f"{size} bytes is too large for an image of {max_pixels} pixels (max_image_pixels)"
            )
        return decode_compressed(path.read_bytes(), max_pixels=max_pixels, color=color, apply_exif=True)
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from error
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from error


def _read_orientation(exif_data: bytes) -> int | None:
    from PIL.Image import Exif

    exif = Exif()
    try:
        exif.load(exif_data)
    except (SyntaxError, ValueError, struct.error):
        return None
    orientation: int | None = exif.get(_EXIF_ORIENTATION_TAG)
    return orientation
