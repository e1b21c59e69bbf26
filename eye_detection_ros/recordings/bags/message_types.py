"""Message classes and serialization without ROS, from `rosbags` and this package's definitions."""

import struct
from functools import cache
from importlib.resources import files
from typing import Any

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from eye_detection_ros.errors import InputError
from eye_detection_ros.recordings.bags.storage import MAX_RECORD_BYTES, Topic

PACKAGE = "eye_detection_ros"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# The wire layouts of the types that `rosbags` does not include, by serialization.
_COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
_FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
_VIDEO_LAYOUTS = {
    "cdr": {
        _COMPRESSED_VIDEO: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
        _FFMPEG_PACKET: "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, "
        "uint8 flags, bool is_bigendian, uint8[] data",
    },
    "ros1": {
        _COMPRESSED_VIDEO: "time timestamp, string frame_id, uint8[] data, string format",
        _FFMPEG_PACKET: "std_msgs/Header header, string encoding, uint32 width, uint32 height, uint64 pts, "
        "uint8 flags, uint8[] data",
    },
}


@cache
def load_standard_types(serialization: str) -> Typestore:
    """Return the input types. They are the same in every ROS release, so a bag's definitions are not read."""
    store = get_typestore(Stores.ROS1_NOETIC if serialization == "ros1" else Stores.ROS2_HUMBLE)
    for name, layout in _VIDEO_LAYOUTS[serialization].items():
        store.register(get_types_from_msg(layout.replace(", ", "\n"), name))
    return store


@cache
def load_package_definitions() -> dict[str, str]:
    """Return the text of each of this package's message definitions, by type name."""
    return {
        f"{PACKAGE}/msg/{entry.name.removesuffix('.msg')}": entry.read_text(encoding="utf-8")
        for entry in (files(PACKAGE) / "definitions").iterdir()
        if entry.name.endswith(".msg")
    }


@cache
def load_package_types() -> Typestore:
    """Return ROS 2's standard types and this package's."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    parsed = [get_types_from_msg(text, name) for name, text in load_package_definitions().items()]
    store.register({name: fields for types in parsed for name, fields in types.items()})
    return store


def build_schema_text(message_type: str) -> str:
    """Return the definition of a type in `load_package_types` and its dependencies, as rosbag2 stores it."""
    dependencies: dict[str, tuple[str, str]] = {}
    generated_text, _ = load_package_types().gendefhash(message_type, dependencies, ros_version=2)
    # This package's own texts keep their comments.
    definitions = load_package_definitions()
    return definitions.get(message_type, generated_text) + "".join(
        f"{'=' * 80}\nMSG: {name.replace('/msg/', '/')}\n{definitions.get(name, text)}"
        for name, (text, _) in dependencies.items()
    )


def deserialize_message(topic: Topic, data: memoryview) -> Any:
    """Return the message in `data`. Its arrays are views of `data`.

    Raises:
        InputError: If `data` is not a valid message of the topic's type.
    """
    is_own_type = topic.message_type.startswith(PACKAGE)
    store = load_package_types() if is_own_type else load_standard_types(topic.serialization)
    try:
        if topic.serialization == "ros1":
            # Like roscpp, and unlike `store.deserialize_ros1`, this ignores trailing bytes. The RealSense SDK
            # appends a field to sensor_msgs/Image without changing the type's name.
            definition = store.get_msgdef(topic.message_type)
            return definition.deserialize_ros1(data, 0, definition.cls, store)[0]
        # rosbag2 can compress each message. CDR always begins with a zero byte.
        if data[:4] == _ZSTD_MAGIC:
            if zstandard.frame_content_size(data) > MAX_RECORD_BYTES:
                raise InputError(f"the decompressed message exceeds {MAX_RECORD_BYTES} bytes")
            data = memoryview(zstandard.decompress(data, MAX_RECORD_BYTES))
        return store.deserialize_cdr(data, topic.message_type)
    except (SerdeError, zstandard.ZstdError, struct.error, ValueError) as error:
        raise InputError(f"the message is not a valid {topic.message_type}: {error}") from error


def get_header_fields(message: Any) -> tuple[int, str]:
    """Return the stamp in nanoseconds and the frame id. Foxglove's messages have them without a header."""
    if hasattr(message, "header"):
        stamp, frame_id = message.header.stamp, message.header.frame_id
    else:
        stamp, frame_id = message.timestamp, message.frame_id
    return int(stamp.sec * 10**9 + stamp.nanosec), frame_id
