"""RGB-D cameras and vehicle speed in bags."""

import struct

import cv2
import numpy as np
import pytest

from eye_detection_ros import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.recordings import Selection, find_recordings

COLOR_TOPIC = "/cam/color/image_raw"
INFO_TOPIC = "/cam/color/camera_info"


def list_depths_m(frames):
    return [
        frame.depth and pytest.approx(frame.depth.pixels[0, 0] * frame.depth.meters_per_unit)
        for frame in frames
    ]


def build_color_entries(writer, frame_count):
    info = writer.build_camera_info(0, 32, 24, 50.0, INFO_TOPIC)
    return [info, *writer.build_images(range(frame_count), topic=COLOR_TOPIC)]


@pytest.mark.parametrize(
    ("cameras", "skipped"),
    [
        (
            [COLOR_TOPIC],
            ["/cam/depth/image_rect_raw", "/cam/infra1/image_rect_raw", "/cam/infra2/image_rect_raw"],
        ),
        (["/cam/infra1/image_rect_raw"], ["/cam/infra2/image_rect_raw"]),
        (["/rgb/image_raw"], ["/depth_to_rgb/image_raw", "/ir/image_raw"]),
        (["/kinect2/sd/image_color_rect"], ["/kinect2/sd/image_depth", "/kinect2/sd/image_ir"]),
        (["/zed/node/rgb/image_rect_color"], ["/zed/node/depth/depth_registered"]),
        (["/cabin/ir/image_raw", "/front/color/image_raw"], ["/front/depth/image_raw"]),
        (["/cabin/color/image_raw", "/cabin/ir/image_raw"], []),
        (["/tof/ir/image_raw"], ["/tof/depth/image_raw"]),
    ],
    ids=str,
)
def test_an_rgbd_camera_gives_one_stream_unless_topics_are_requested(
    tmp_path, ros2, read_recording, cameras, skipped
):
    path = ros2.write_mcap(
        tmp_path / "a.mcap", [ros2.build_image(0, topic=name) for name in cameras + skipped]
    )
    frames, warnings = read_recording(path)
    assert [frame.source for frame in frames] == cameras
    assert [warning.split()[0] for warning in warnings] == skipped
    assert [
        frame.source for frame in read_recording(path, topics=(*cameras, *skipped))[0]
    ] == cameras + skipped


@pytest.mark.parametrize("delay_ms", [-5, 5, 100])
def test_depth_is_matched_by_stamp_whenever_it_was_logged(tmp_path, ros2, read_recording, delay_ms):
    entries = build_color_entries(ros2, 5)
    for index in range(5):
        topic, time_ns, message = ros2.build_depth(index, 1000 + 100 * index)
        entries.append((topic, time_ns + delay_ms * 10**6, message))
    path = ros2.write_mcap(tmp_path / "a.mcap", entries)
    frames, warnings = read_recording(path)
    assert (list_depths_m(frames), warnings) == ([1.0, 1.1, 1.2, 1.3, 1.4], [])
    assert list_depths_m(read_recording(path, depth_topic="")[0]) == [None] * 5


def test_frames_without_depth_are_kept_and_counted(tmp_path, ros2, read_recording):
    entries = [*build_color_entries(ros2, 20), ros2.build_depth(0, 1000)]
    frames, (warning,) = read_recording(ros2.write_mcap(tmp_path / "a.mcap", entries))
    assert list_depths_m(frames) == [1.0, 1.0] + [None] * 18
    assert "18 of 20 frames" in warning


@pytest.mark.parametrize(("frame_id", "expected_m"), [("optical", 1.0), ("depth_optical", None)])
def test_depth_without_an_aligned_name_needs_the_images_frame_id(
    tmp_path, ros2, read_recording, frame_id, expected_m
):
    depth = ros2.build_depth(0, 1000, "/cam/depth/image_raw")
    depth[2].header.frame_id = frame_id
    path = ros2.write_mcap(tmp_path / "a.mcap", [*build_color_entries(ros2, 1), depth])
    frames, warnings = read_recording(path)
    assert list_depths_m(frames) == [expected_m]
    assert any("--depth-topic" in warning for warning in warnings) == (expected_m is None)
    assert list_depths_m(read_recording(path, depth_topic="cam/depth/image_raw")[0]) == [1.0]


@pytest.mark.parametrize(("encoding", "value"), [("16UC1", 2000), ("32FC1", 4950)])
def test_compressed_depth_is_decoded(tmp_path, ros2, read_recording, encoding, value):
    # For 32FC1, the depth is scale / (value - offset).
    data = (
        struct.pack("<iff", 0, 10_000, -50)
        + cv2.imencode(".png", np.full((24, 32), value, np.uint16))[1].tobytes()
    )
    topic = "/cam/aligned_depth_to_color/image_raw/compressedDepth"
    depth = ros2.build_compressed_image(0, data, f"{encoding}; compressedDepth png", topic)
    frames, _ = read_recording(ros2.write_mcap(tmp_path / "a.mcap", [*build_color_entries(ros2, 1), depth]))
    assert list_depths_m(frames) == [2.0]


def test_depth_and_speed_reach_the_results(tmp_path, ros2, run_cli, parse_json_lines, face):
    entries = [
        ros2.build_camera_info(0, 320, 240, 400.0),
        ros2.build_speed(0, 12.5, "/odometry"),
        ros2.build_image(0, face),
        ros2.build_depth(0, 650, "/cam/range", face.shape),
    ]
    path = ros2.write_mcap(tmp_path / "a.mcap", entries)
    (line,) = parse_json_lines(run_cli(path, "--depth-topic=/cam/range", "--speed-topic=odometry").out)
    assert line["faces"][0]["left_eye"]["position_m"][2] == pytest.approx(0.65, abs=0.015)
    assert line["speed_m_s"] == 12.5


def test_a_realsense_sdk_bag_gives_its_calibrated_color_stream(tmp_path, ros1, read_recording):
    color = "/device_0/sensor_1/Color_0"
    info = ros1.build_camera_info(0, 32, 24, 50.0, f"{color}/info/camera_info")
    info[2].distortion_model, info[2].D[0] = "Inverse Brown Conrady", 0.01
    entries = [info]
    for topic, time_ns, message in (
        ros1.build_depth(0, 1000, "/device_0/sensor_0/Depth_0/image/data"),
        ros1.build_image(0, topic="/device_0/sensor_0/Infrared_1/image/data"),
        ros1.build_image(0, topic=f"{color}/image/data"),
    ):
        message.header.frame_id = "1"
        # The SDK appends depth_units to each image.
        entries.append(
            (topic, time_ns, message.__msgtype__, ros1.serialize(message) + struct.pack("<f", 0.001))
        )
    (frame,), _ = read_recording(ros1.write_mcap(tmp_path / "a.mcap", entries))
    assert (frame.source, frame.depth) == (f"{color}/image/data", None)
    assert np.array_equal(frame.frame.gray(), ros1.generate_noise(0))
    assert frame.camera.check_calibration(32, 24) is None


@pytest.mark.parametrize("message_type", ["geometry_msgs/msg/TwistStamped", "nav_msgs/msg/Odometry"])
def test_each_frame_gets_the_latest_new_sample_of_the_only_speed_topic(
    tmp_path, ros2, read_recording, message_type
):
    entries = [ros2.build_speed(index, float(index), message_type=message_type) for index in (1, 2, 3)]
    entries += [ros2.build_speed(0, 99.0, "/cmd_vel"), *ros2.build_images([0, 2, 4, 5])]
    path = ros2.write_mcap(tmp_path / "a.mcap", entries)
    frames, warnings = read_recording(path)
    assert [frame.speed for frame in frames] == [
        None,
        (2, ros2.get_stamp_ns(2)),
        (3, ros2.get_stamp_ns(3)),
        None,
    ]
    assert warnings == []
    assert [frame.speed for frame in read_recording(path, speed_topic="")[0]] == [None] * 4


def test_a_speed_without_a_stamp_gets_the_images_stamp(tmp_path, ros2, read_recording):
    speed = ros2.build_speed(0, 5.0)
    speed[2].header = ros2.build_header(0)
    (frame,), _ = read_recording(ros2.write_mcap(tmp_path / "a.mcap", [speed, ros2.build_image(1)]))
    assert frame.speed == (5, frame.stamp_ns)


def test_several_speed_topics_need_a_choice(tmp_path, ros2, read_recording):
    entries = [
        ros2.build_speed(0, 1.0, "/gps/twist"),
        ros2.build_speed(0, 2.0, "/wheel/twist"),
        ros2.build_image(1),
    ]
    path = ros2.write_mcap(tmp_path / "a.mcap", entries)
    (frame,), (warning,) = read_recording(path)
    assert frame.speed is None
    assert "--speed-topic" in warning
    assert read_recording(path, speed_topic="/wheel/twist")[0][0].speed.speed_m_s == 2


@pytest.mark.parametrize("option", ["speed_topic", "depth_topic"])
@pytest.mark.parametrize("name", ["/missing", "/temperature"])
def test_an_invalid_speed_or_depth_topic_is_rejected(tmp_path, ros2, option, name):
    path = ros2.write_mcap(tmp_path / "a.mcap", [ros2.build_image(0), ros2.build_temperature(0)])
    with pytest.raises(InputError, match=name):
        find_recordings([path])[0].play(Config(), Selection(**{option: name}))
