"""Selects a bag's image, calibration, depth, speed and result topics."""

import re
from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import NamedTuple

from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.video import VIDEO_MESSAGE_TYPES
from eye_detection_ros.messages import FACE_ARRAY, SPEED_MESSAGE_TYPES
from eye_detection_ros.recordings.bags.storage import Topic
from eye_detection_ros.recordings.recording import Selection
from eye_detection_ros.topics import (
    get_base_topic,
    get_camera_info_topic,
    get_camera_namespace,
    to_absolute_topic,
)

RAW_IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_CAMERA_TYPES = frozenset({RAW_IMAGE, COMPRESSED_IMAGE, *VIDEO_MESSAGE_TYPES})
_SERIALIZATIONS = ("cdr", "ros1")
_UNSUPPORTED_CAMERA_TYPE = re.compile(r"(Compressed(Video|Image)|RawImage|H264Packet|theora_.*/Packet)$")

_COMMAND_NAME = re.compile(r"cmd|command|setpoint|target|desired|reference", re.IGNORECASE)
_REALSENSE_SDK_SENSOR = re.compile(r"sensor_\d+")
_REALSENSE_INFRARED = re.compile(r"infra\d|infrared_\d")
_ALIGNED_DEPTH = re.compile(r"depth_to_(?P<target>\w+)|depth_registered|aligned_depth(?!_to_)")

MessageCounts = Mapping[Topic, int]


class _Modality(Enum):
    COLOR = auto()
    INFRARED = auto()
    DEPTH = auto()


# Each pattern matches one component of a lowercase topic name.
_MODALITY_PATTERNS = {
    _Modality.COLOR: re.compile(r"(color|rgb)(_\d+)?"),
    _Modality.INFRARED: re.compile(
        r"((left|right)_)?(ir|infra\d?|infrared(_?\d)?)(_left|_right)?|image_ir(_\w+)?"
    ),
    _Modality.DEPTH: re.compile(
        r"(aligned_)?depth(_image|_raw|_registered|_to_\w+|_\d+)?|image_depth(_\w+)?"
    ),
}


class _Sensor(NamedTuple):
    """The origin of an image topic, parsed from its name."""

    device: str
    """The namespace that the streams of one RGB-D camera share."""
    modality: _Modality
    component: str
    """The name component that gave `modality`, if any."""


class CameraTopics(NamedTuple):
    image: Topic
    camera_info: Topic | None
    depth: Topic | None
    is_depth_aligned: bool
    """False if the name of `depth` leaves this open, so that the frame ids must be compared."""


def select_cameras(
    bag_name: str, counts: MessageCounts, selection: Selection
) -> tuple[list[CameraTopics], list[str]]:
    """Return the requested cameras, or else all of them, and a warning for each image topic that is skipped.

    Raises:
        InputError: If a requested topic is missing or unusable, or there is no camera.
    """
    topics = _find_topics(bag_name, counts, selection.topics) if selection.topics else sorted(counts)
    readable = [topic for topic in sorted(counts) if not _check_camera_topic(topic, counts[topic])]
    skip_reasons = {
        topic: reason for topic in topics if (reason := _check_camera_topic(topic, counts[topic]))
    }
    if selection.topics and skip_reasons:
        raise InputError(f"{bag_name}: {'; '.join(_format_reasons(skip_reasons))}")
    if not selection.topics:
        skip_reasons = {
            topic: reason
            for topic, reason in skip_reasons.items()
            if topic.message_type in _CAMERA_TYPES or _UNSUPPORTED_CAMERA_TYPE.search(topic.message_type)
        }
        skip_reasons |= _find_secondary_streams(readable, selection.depth_topic)
    images = [topic for topic in topics if topic in readable and topic not in skip_reasons]
    if not images:
        reasons = _format_reasons(skip_reasons)
        raise InputError("; ".join([f"{bag_name} has no images to read", *reasons, _list_topics(counts)]))

    depth_topics = _select_depth_topics(bag_name, counts, images, selection.depth_topic)
    cameras = [
        CameraTopics(image, _find_camera_info(image, counts), *depth_topics.get(image, (None, False)))
        for image in images
    ]
    for camera in cameras:
        if camera.depth:
            skip_reasons.pop(camera.depth, None)
    return cameras, _format_reasons(skip_reasons)


def select_speed_topic(
    bag_name: str, counts: MessageCounts, requested_name: str | None
) -> tuple[Topic | None, list[str]]:
    """Return the requested speed topic, or else the only measured one, and a warning if there are several."""
    if requested_name == "":
        return None, []
    if requested_name:
        return _get_typed_topic(bag_name, counts, "--speed-topic", requested_name, SPEED_MESSAGE_TYPES), []
    candidates = [
        topic
        for topic in sorted(counts)
        if _is_readable(topic, counts, SPEED_MESSAGE_TYPES) and not _COMMAND_NAME.search(topic.name)
    ]
    if len(candidates) > 1:
        names = ", ".join(topic.name for topic in candidates)
        return None, [f"the vehicle speed is unknown: select one of {names} with --speed-topic"]
    return next(iter(candidates), None), []


def select_eyes_topics(bag_name: str, counts: MessageCounts, requested_names: Collection[str]) -> list[Topic]:
    """Return the `FaceArray` topics among `requested_names`, or all of them if that is empty."""
    topics = _find_topics(bag_name, counts, requested_names) if requested_names else sorted(counts)
    if eyes_topics := [topic for topic in topics if topic.message_type == FACE_ARRAY]:
        return eyes_topics
    raise InputError(f"{bag_name} has no recorded eyes messages to read; {_list_topics(counts)}")


def _find_topics(bag_name: str, counts: MessageCounts, names: Collection[str]) -> list[Topic]:
    absolute_names = {to_absolute_topic(name.rstrip("/")) for name in names}
    if unknown_names := absolute_names - {to_absolute_topic(topic.name) for topic in counts}:
        raise InputError(
            f"{bag_name} has no topic {', '.join(sorted(unknown_names))}; {_list_topics(counts)}"
        )
    return sorted(topic for topic in counts if to_absolute_topic(topic.name) in absolute_names)


def _get_typed_topic(
    bag_name: str, counts: MessageCounts, option: str, name: str, message_types: Collection[str]
) -> Topic:
    topic = _find_topics(bag_name, counts, [name])[0]
    if not _is_readable(topic, counts, message_types):
        raise InputError(
            f"{bag_name}: {option} needs messages of type {' or '.join(sorted(message_types))}, "
            f"but {topic.name} has {counts[topic]} of type {topic.message_type}"
        )
    return topic


def _is_readable(topic: Topic, counts: MessageCounts, message_types: Collection[str]) -> bool:
    return (
        topic.message_type in message_types and topic.serialization in _SERIALIZATIONS and counts[topic] > 0
    )


def _list_topics(counts: MessageCounts) -> str:
    entries = [f"{topic.name} ({topic.message_type}, {counts[topic]} messages)" for topic in sorted(counts)]
    return f"its topics are {', '.join(entries)}" if entries else "it has no topics"


def _format_reasons(reasons: Mapping[Topic, str]) -> list[str]:
    return [f"{topic.name} {reason}" for topic, reason in sorted(reasons.items())]


def _check_camera_topic(topic: Topic, message_count: int) -> str:
    """Return why `topic` cannot be decoded to frames, or the empty string if it can."""
    if topic.message_type not in _CAMERA_TYPES:
        return f"holds {topic.message_type}, not images or video of a supported type"
    if topic.serialization not in _SERIALIZATIONS:
        return f"is serialized as {topic.serialization!r}, not as ROS messages"
    return "" if message_count else "has no messages"


def _parse_sensor(topic: Topic) -> _Sensor:
    name = get_base_topic(topic.name).lower()
    components = name.split("/")
    sensor = _Sensor(get_camera_namespace(name), _Modality.COLOR, "")
    for index, component in enumerate(components):
        for modality, pattern in _MODALITY_PATTERNS.items():
            # In /zed/depth/depth_registered, the first match ends the device's namespace.
            if pattern.fullmatch(component) and not (sensor.component and sensor.modality is modality):
                parts = [part for part in components[:index] if not _REALSENSE_SDK_SENSOR.fullmatch(part)]
                sensor = _Sensor("/".join(parts), modality, component)
    return sensor._replace(modality=_Modality.DEPTH) if topic.name.endswith("/compressedDepth") else sensor


def _find_secondary_streams(topics: list[Topic], depth_name: str | None) -> dict[Topic, str]:
    """Return the reason for skipping each topic that shows the same people as another one, or no people."""
    sensors = {topic: _parse_sensor(topic) for topic in topics}
    kinds = {}
    for topic, sensor in sensors.items():
        if sensor.modality is _Modality.DEPTH or (
            depth_name and to_absolute_topic(depth_name) == to_absolute_topic(topic.name)
        ):
            kinds[topic] = "depth"
        elif get_base_topic(topic.name).endswith("/eyes/image"):
            kinds[topic] = "the detector's annotated image"
    rgbd_devices = {
        sensor.device
        for sensor in sensors.values()
        if sensor.modality is _Modality.DEPTH or _REALSENSE_INFRARED.fullmatch(sensor.component)
    }
    for device in rgbd_devices:
        streams = [topic for topic in topics if sensors[topic].device == device and topic not in kinds]
        infrared = [topic for topic in streams if sensors[topic].modality is _Modality.INFRARED]
        # A camera without a color stream keeps its first infrared stream.
        for topic in infrared[1:] if infrared == streams else infrared:
            kinds[topic] = "an infrared stream of an RGB-D camera"
    return {topic: f"was skipped as {kind}; pass --topic to read it" for topic, kind in kinds.items()}


def _select_depth_topics(
    bag_name: str, counts: MessageCounts, images: list[Topic], requested_name: str | None
) -> dict[Topic, tuple[Topic, bool]]:
    """Return the `depth` and `is_depth_aligned` of each image topic that has depth."""
    depth_types = (RAW_IMAGE, COMPRESSED_IMAGE)
    if requested_name == "":
        return {}
    if requested_name:
        depth = _get_typed_topic(bag_name, counts, "--depth-topic", requested_name, depth_types)
        device = _parse_sensor(depth).device
        matches = [
            image for image in images if _parse_sensor(image)[:2] == (device, _Modality.COLOR)
        ] or images
        if matches == images[:1] or _parse_sensor(matches[0]).device == device:
            return dict.fromkeys(matches, (depth, True))
        raise InputError(
            f"{bag_name} has several cameras: pass --topic for the one that --depth-topic is aligned to"
        )

    depth_sensors = {
        topic: sensor
        for topic in sorted(counts)
        if _is_readable(topic, counts, depth_types) and topic not in images
        if (sensor := _parse_sensor(topic)).modality is _Modality.DEPTH
    }
    selected = {}
    for image in images:
        sensor = _parse_sensor(image)
        candidates = [topic for topic in depth_sensors if depth_sensors[topic].device == sensor.device]
        # Without a calibration, depth cannot give positions.
        if not _find_camera_info(image, counts):
            continue
        if aligned := [topic for topic in candidates if _is_named_aligned(topic, sensor)]:
            selected[image] = (aligned[0], True)
        elif candidates or len(depth_sensors) == len(images) == 1:
            selected[image] = ((candidates or list(depth_sensors))[0], False)
    return selected


def _is_named_aligned(depth: Topic, sensor: _Sensor) -> bool:
    match = _ALIGNED_DEPTH.search(depth.name.lower())
    if match is None:
        return False
    target = match["target"] or "color"
    if _MODALITY_PATTERNS[_Modality.COLOR].fullmatch(target):
        return sensor.modality is _Modality.COLOR
    return target == sensor.component


def _find_camera_info(image: Topic, counts: MessageCounts) -> Topic | None:
    name = to_absolute_topic(image.name)
    expected_names = [
        get_camera_info_topic(name),
        # The RealSense SDK records STREAM/image/data and STREAM/info/camera_info.
        name.removesuffix("/image/data") + "/info/camera_info",
    ]
    if image.message_type != RAW_IMAGE:
        # A transport can have any name, as in /cam/image_raw/h264.
        expected_names.append(get_camera_info_topic(re.sub(r"(/image\w*)/\w+$", r"\1", name)))
    info_topics = {
        to_absolute_topic(topic.name): topic
        for topic in counts
        if _is_readable(topic, counts, [_CAMERA_INFO])
    }
    return next((info_topics[name] for name in expected_names if name in info_topics), None)
