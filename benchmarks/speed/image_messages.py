"""Serializes frames as camera messages, for a bag or a publisher."""

import struct
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from benchmarks.peer import to_rgb
from benchmarks.speed.streams import to_jpeg
from eye_detection_ros.imaging.frame import Pixels

TYPES = get_typestore(Stores.ROS2_JAZZY)


def get_type_name(*, jpeg: bool) -> str:
    return f"sensor_msgs/msg/{'CompressedImage' if jpeg else 'Image'}"


def serialize_image(image: Pixels, stamp_ns: int, *, jpeg: bool) -> bytes:
    """Serialize the BGR `image` as a JPEG `CompressedImage` or as an rgb8 `Image`."""
    classes: dict[str, Any] = TYPES.types
    stamp = classes["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    height, width = image.shape[:2]
    fields: tuple[object, ...]
    if jpeg:
        fields = "bgr8; jpeg compressed bgr8", np.frombuffer(to_jpeg(image), np.uint8)
    else:
        fields = height, width, "rgb8", 0, 3 * width, to_rgb(image).ravel()
    type_name = get_type_name(jpeg=jpeg)
    message = classes[type_name](classes["std_msgs/msg/Header"](stamp, "camera"), *fields)
    return bytes(TYPES.serialize_cdr(message, type_name))


def replace_stamp(message: bytes, stamp_ns: int) -> bytes:
    """Return a copy of the serialized `message`, which starts with a header, with another stamp."""
    return b"".join((message[:4], struct.pack("=iI", *divmod(stamp_ns, 10**9)), memoryview(message)[12:]))
