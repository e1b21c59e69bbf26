"""Parses serialized image messages without copying their pixels.

rclpy's deserializer copies the pixels, which at 1080p costs several times as much as a tracked frame.
"""

import struct
from typing import NamedTuple

from eye_detection_ros.errors import ImageError

_ENCAPSULATION_BYTES = 4
# Indexed by the encapsulation's byte-order bit.
_UNPACK_UINT32 = (struct.Struct(">I").unpack_from, struct.Struct("<I").unpack_from)
_UNPACK_STAMP = (struct.Struct(">iI").unpack_from, struct.Struct("<iI").unpack_from)


class Header(NamedTuple):
    stamp_ns: int
    frame_id: str


class RawImage(NamedTuple):
    """The fields of a `sensor_msgs/Image`."""

    header: Header
    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: memoryview


class CompressedImage(NamedTuple):
    """The fields of a `sensor_msgs/CompressedImage`."""

    header: Header
    format: str
    data: memoryview


class _CdrReader:
    """Reads consecutive fields of a message in plain CDR."""

    __slots__ = ("_byte_order", "_data", "_offset")

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._byte_order = data[1] & 1
        self._offset = _ENCAPSULATION_BYTES

    def read_header(self) -> Header:
        seconds, nanoseconds = _UNPACK_STAMP[self._byte_order](self._data, self._offset)
        self._offset += 8
        return Header(seconds * 1_000_000_000 + nanoseconds, self.read_string())

    def read_uint8(self) -> int:
        self._offset += 1
        return self._data[self._offset - 1]

    def read_uint32(self) -> int:
        start = (self._offset + 3) & ~3
        self._offset = start + 4
        value: int = _UNPACK_UINT32[self._byte_order](self._data, start)[0]
        return value

    def read_string(self) -> str:
        size = self.read_uint32()
        self._offset += size
        return self._data[self._offset - size : self._offset - 1].decode(errors="replace")

    def read_last_bytes(self) -> memoryview:
        size = self.read_uint32()
        return memoryview(self._data)[self._offset : self._offset + size]


def parse_raw_image(data: bytes) -> RawImage:
    """Parse a serialized `Image`, or raise an `ImageError` if it ends before its pixels."""
    try:
        reader = _CdrReader(data)
        return RawImage(
            reader.read_header(),
            reader.read_uint32(),
            reader.read_uint32(),
            reader.read_string(),
            reader.read_uint8(),
            reader.read_uint32(),
            reader.read_last_bytes(),
        )
    except (struct.error, IndexError) as error:
        raise _build_truncation_error(data) from error


def parse_compressed_image(data: bytes) -> CompressedImage:
    """Parse a serialized `CompressedImage`, or raise an `ImageError` if it ends before its data."""
    try:
        reader = _CdrReader(data)
        return CompressedImage(reader.read_header(), reader.read_string(), reader.read_last_bytes())
    except (struct.error, IndexError) as error:
        raise _build_truncation_error(data) from error


def _build_truncation_error(data: bytes) -> ImageError:
    return ImageError(f"the message is truncated after {len(data)} bytes")
