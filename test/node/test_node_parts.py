"""The node's components that need no ROS graph."""

import array

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, Image

from eye_detection_ros import ConfigError, ImageError
from eye_detection_ros.node.diagnostics import LogThrottle
from eye_detection_ros.node.subscriptions import SequenceGapCounter
from eye_detection_ros.node.wire import parse_compressed_image, parse_raw_image
from eye_detection_ros.topics import get_camera_info_topic, parse_camera_topics

UINT32 = st.integers(0, 2**32 - 1)
TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=9)
STAMPS_NS = st.integers(-(2**31) * 10**9, 2**31 * 10**9 - 1)


@given(STAMPS_NS, TEXT, TEXT, st.tuples(UINT32, UINT32, UINT32), st.integers(0, 1), st.binary(max_size=20))
def test_parsed_images_equal_what_rclpy_serialized(stamp_ns, frame_id, encoding, sizes, is_bigendian, data):
    height, width, step = sizes
    raw = Image(height=height, width=width, step=step, encoding=encoding, is_bigendian=is_bigendian)
    compressed = CompressedImage(format=encoding)
    for message in (raw, compressed):
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        message.header.frame_id = frame_id
        message.data = array.array("B", data)
    header = (stamp_ns, frame_id)
    assert parse_raw_image(serialize_message(raw)) == (
        header,
        height,
        width,
        encoding,
        is_bigendian,
        step,
        data,
    )
    assert parse_compressed_image(serialize_message(compressed)) == (header, encoding, data)


def test_big_endian_cdr_is_parsed():
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    little_endian = serialize_message(Image(height=1, width=2, step=2, encoding="mono8", data=b"ab"))
    message = store.deserialize_cdr(little_endian, "sensor_msgs/msg/Image")
    message.header.stamp.sec = 7
    big_endian = bytes(store.serialize_cdr(message, "sensor_msgs/msg/Image", little_endian=False))
    assert parse_raw_image(big_endian) == ((7 * 10**9, ""), 1, 2, "mono8", 0, 2, b"ab")


@pytest.mark.parametrize(
    ("message", "parse"),
    [
        (Image(encoding="mono8", data=b"abcd"), parse_raw_image),
        (CompressedImage(format="png", data=b"abcd"), parse_compressed_image),
    ],
)
def test_a_message_truncated_before_its_data_is_rejected(message, parse):
    data = serialize_message(message)
    for size in range(data.index(b"abcd")):
        with pytest.raises(ImageError, match=f"{size} bytes"):
            parse(data[:size])


@pytest.mark.parametrize(
    ("numbers", "expected_count"),
    [
        ([40, 41, 42], 0),
        ([40, 43, 44, 50], 7),
        pytest.param([500, 501, 1, 2, 4], 1, id="restart"),
        pytest.param([500, 1, 501, 2, 503, 3], 1, id="two publishers"),
    ],
)
def test_gaps_in_sequence_numbers_are_counted(numbers, expected_count):
    assert sum(map(SequenceGapCounter().count_missing, numbers)) == expected_count


def test_the_log_throttle_separates_messages_and_bounds_their_number():
    throttle = LogThrottle()
    messages = ["10 bytes short", "unknown encoding", "25 bytes short"]
    assert [throttle.should_log(message) for message in messages] == [True, True, False]
    assert sum(throttle.should_log("x" * length) for length in range(500)) < 25


def test_camera_info_is_beside_the_base_topic():
    assert get_camera_info_topic("/cam/image_raw/compressed") == "/cam/camera_info"
    assert get_camera_info_topic("/image") == "/camera_info"


def test_each_camera_gets_its_own_namespace():
    assert parse_camera_topics("/cabin/image_raw, rear=/cam2/image,side/image/compressed") == {
        "/cabin": "/cabin/image_raw",
        "/rear": "/cam2/image",
        "/side": "/side/image/compressed",
    }
    with pytest.raises(ConfigError, match="NAMESPACE=TOPIC"):
        parse_camera_topics("/stereo/left,/stereo/right")
