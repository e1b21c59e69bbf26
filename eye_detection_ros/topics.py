"""Topic naming conventions of image_transport, without ROS."""

import re

from eye_detection_ros.errors import ConfigError

COMPRESSED_SUFFIX = "/compressed"

_TRANSPORT_SUFFIX = re.compile(r"/(compressed|compressedDepth|ffmpeg|foxglove)$")


def to_absolute_topic(topic: str) -> str:
    """Return `topic` with exactly one leading slash."""
    return "/" + topic.lstrip("/")


def get_base_topic(image_topic: str) -> str:
    """Return the absolute `image_topic` without its transport suffix, such as `/compressed`."""
    return _TRANSPORT_SUFFIX.sub("", to_absolute_topic(image_topic))


def get_camera_namespace(image_topic: str) -> str:
    """Return the namespace of the camera's topics: `/cam` for `/cam/image_raw/compressed`."""
    return get_base_topic(image_topic).rpartition("/")[0]


def get_camera_info_topic(image_topic: str) -> str:
    return get_camera_namespace(image_topic) + "/camera_info"


def parse_camera_topics(images: str) -> dict[str, str]:
    """Map each detector's namespace to its image topic.

    Args:
        images: A list such as `/cabin/image_raw, rear=/cam2/image`.

    Raises:
        ConfigError: If `images` is empty, or two topics have the same namespace.
    """
    topics: dict[str, str] = {}
    for entry in images.replace(",", " ").split():
        name, _, topic = entry.rpartition("=")
        topic = to_absolute_topic(topic)
        namespace = "/" + (name or get_camera_namespace(topic)).strip("/")
        if namespace in topics:
            raise ConfigError(
                f"{topics[namespace]} and {topic} would both be detected in the namespace {namespace}: "
                "write them as NAMESPACE=TOPIC"
            )
        topics[namespace] = topic
    if not topics:
        raise ConfigError("images is empty: expected at least one image topic")
    return topics
