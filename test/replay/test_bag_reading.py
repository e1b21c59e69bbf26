"""Every kind of bag gives the frames that were recorded."""

import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import cv2
import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType
from rosbags.highlevel import AnyReader

from eye_detection_ros import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.recordings import Selection, find_recordings

INDEXES = range(12)


def assert_frames_match(frames, bag_writer, indexes):
    assert [frame.index for frame in frames] == list(range(len(indexes)))
    assert [frame.stamp_ns for frame in frames] == [bag_writer.get_stamp_ns(index) for index in indexes]
    for frame, index in zip(frames, indexes, strict=True):
        assert (frame.received_ns - frame.stamp_ns, frame.frame_id) == (bag_writer.LATENCY_NS, "optical")
        assert np.array_equal(frame.frame.gray(), bag_writer.generate_noise(index))


def build_mixed_entries(bag_writer, indexes=INDEXES):
    return [
        entry
        for index in indexes
        for entry in (bag_writer.build_image(index), bag_writer.build_temperature(index))
    ]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        *(("MCAP", mode) for mode in (None, "FILE", "MESSAGE", "STORAGE")),
        *(("SQLITE3", mode) for mode in (None, "FILE", "MESSAGE")),
    ],
)
def test_rosbag2_reads_as_a_directory_a_bare_file_and_in_splits(
    tmp_path, ros2, read_recording, storage, compression
):
    options = {"storage": storage, "compression": compression}
    directory = ros2.write_bag(tmp_path / "drive", build_mixed_entries(ros2), **options)
    split = ros2.write_split_bag(
        tmp_path / "split",
        [build_mixed_entries(ros2, INDEXES[:5]), build_mixed_entries(ros2, INDEXES[5:])],
        **options,
    )
    for path in (directory, directory / "metadata.yaml", *directory.glob("drive.*"), split):
        frames, warnings = read_recording(path)
        assert_frames_match(frames, ros2, INDEXES)
        assert warnings == []


@pytest.mark.parametrize(
    "options",
    [
        {"compression": CompressionType.LZ4},
        {"compression": CompressionType.ZSTD},
        {"use_chunking": False},
        {"use_statistics": False},
        {"index_types": IndexType.NONE},
        {"index_types": IndexType.CHUNK},
        {"repeat_schemas": False},
        {"repeat_channels": False, "repeat_schemas": False, "use_summary_offsets": False},
    ],
    ids=str,
)
def test_mcap_reads_with_any_of_its_optional_parts(tmp_path, ros2, read_recording, options):
    assert_frames_match(
        read_recording(ros2.write_mcap(tmp_path / "a.mcap", build_mixed_entries(ros2), **options))[0],
        ros2,
        INDEXES,
    )


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_ros1_bags_read(tmp_path, ros1, read_recording, compression):
    assert_frames_match(
        read_recording(
            ros1.write_bag(tmp_path / "a.bag", build_mixed_entries(ros1), compression=compression)
        )[0],
        ros1,
        INDEXES,
    )


def test_messages_written_out_of_order_are_read_in_order_of_log_time(tmp_path, ros1, ros2, read_recording):
    indexes = np.random.default_rng(0).permutation(40).tolist()
    assert_frames_match(
        read_recording(ros2.write_mcap(tmp_path / "a.mcap", ros2.build_images(indexes)))[0], ros2, range(40)
    )
    assert_frames_match(
        read_recording(ros2.write_mcap(tmp_path / "b.mcap", ros2.build_images(indexes), use_chunking=False))[
            0
        ],
        ros2,
        range(40),
    )
    assert_frames_match(
        read_recording(ros1.write_bag(tmp_path / "a.bag", ros1.build_images(indexes)))[0], ros1, range(40)
    )
    assert_frames_match(
        read_recording(ros2.write_bag(tmp_path / "a", ros2.build_images(indexes), "SQLITE3"))[0],
        ros2,
        range(40),
    )


def test_messages_with_equal_log_times_keep_their_order(tmp_path, ros2, read_recording):
    frames, _ = read_recording(
        ros2.write_mcap(
            tmp_path / "a.mcap", [(topic, 5, image) for topic, _, image in ros2.build_images(INDEXES)]
        )
    )
    assert [frame.stamp_ns for frame in frames] == [ros2.get_stamp_ns(index) for index in INDEXES]


def test_a_time_range_is_relative_to_the_first_message(tmp_path, ros1, ros2, read_recording):
    halves = [build_mixed_entries(ros2, INDEXES[:5]), build_mixed_entries(ros2, INDEXES[5:])]
    for path in (
        ros1.write_bag(tmp_path / "a.bag", build_mixed_entries(ros1)),
        ros2.write_split_bag(tmp_path / "mcap", halves, compression="FILE"),
        ros2.write_split_bag(tmp_path / "sqlite", halves, storage="SQLITE3").rename(tmp_path / "50% #1?"),
    ):
        frames, _ = read_recording(path, start_ns=3 * ros2.PERIOD_NS, end_ns=9 * ros2.PERIOD_NS)
        assert_frames_match(frames, ros2, range(3, 9))


def test_cameras_are_found_and_other_images_are_skipped_with_a_warning(tmp_path, ros2, read_recording):
    cameras = ["/depth_camera/color/image_raw", "/left/image_raw"]
    others = ["/cam/aligned_depth_to_color/image_raw", "/cam/depth/image_rect_raw", "/eyes/image"]
    png = cv2.imencode(".png", ros2.generate_noise(0))[1]
    entries = [ros2.build_image(0, topic=topic) for topic in cameras + others] + [
        ros2.build_compressed_image(0, png)
    ]
    path = ros2.write_mcap(tmp_path / "a.mcap", entries)
    frames, warnings = read_recording(path)
    assert [frame.source for frame in frames] == [*cameras, "/cam/image_raw/compressed"]
    assert all(np.array_equal(frame.frame.gray(), ros2.generate_noise(0)) for frame in frames)
    assert [warning.split()[0] for warning in warnings] == others
    assert [frame.source for frame in read_recording(path, topics=("cam/depth/image_rect_raw",))[0]] == [
        others[1]
    ]


@pytest.mark.parametrize(
    ("topics", "message"),
    [
        (("/cam/image",), r"no topic /cam/image; its topics are /cam/image_raw \(sensor_msgs/msg/Image, 12"),
        (("/temperature",), "holds sensor_msgs/msg/Temperature, not images"),
    ],
)
def test_an_invalid_topic_is_rejected(tmp_path, ros2, read_recording, topics, message):
    with pytest.raises(InputError, match=message):
        read_recording(ros2.write_mcap(tmp_path / "a.mcap", build_mixed_entries(ros2)), topics=topics)


@pytest.mark.parametrize("version", ["ros1", "ros2"])
def test_each_frame_has_its_own_cameras_latest_calibration(tmp_path, request, read_recording, version):
    bag_writer = request.getfixturevalue(version)
    entries = [bag_writer.build_camera_info(0, 32, 24, 50.0), bag_writer.build_camera_info(2, 32, 24, 60.0)]
    entries += bag_writer.build_images(range(4)) + bag_writer.build_images(range(4), topic="/other/image_raw")
    path = bag_writer.write_mcap(tmp_path / "a.mcap", entries)
    frames, _ = read_recording(path)
    assert [frame.camera.raw.fx for frame in frames if frame.source == "/cam/image_raw"] == [50, 50, 60, 60]
    assert [frame.camera for frame in frames if frame.source != "/cam/image_raw"] == [None] * 4
    assert read_recording(path, start_ns=1)[0][0].camera.raw.fx == 50


def test_frames_still_in_a_crashed_recorders_write_ahead_log_are_read(tmp_path, ros2, read_recording):
    (path,) = ros2.write_bag(tmp_path / "live", ros2.build_images([0]), "SQLITE3").glob("*.db3")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        _, time_ns, image = ros2.build_image(1)
        database.execute("INSERT INTO messages VALUES (2, 1, ?, ?)", (time_ns, ros2.serialize(image)))
        database.commit()
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    assert_frames_match(read_recording(tmp_path / "crashed")[0], ros2, range(2))


@pytest.mark.slow
def test_reading_allocates_under_two_kilobytes_for_each_chunk(tmp_path, ros2):
    def measure_peak_bytes(count):
        _, _, image = ros2.build_image(0)
        entries = [("/image", index, image) for index in range(count)]
        (recording,) = find_recordings([ros2.write_mcap(tmp_path / f"{count}.mcap", entries, chunk_size=1)])
        tracemalloc.start()
        assert sum(1 for _ in recording.play(Config(), Selection())) == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    measure_peak_bytes(1)
    assert (measure_peak_bytes(1100) - measure_peak_bytes(100)) / 1000 < 2000


@pytest.mark.parametrize("name", ["ros1_compressed.bag", "ros1_two_topics.bag", "ros2_tiny_images_db3"])
def test_real_recorders_bags_give_what_rosbags_reads(data_dir, ros2, read_recording, name):
    path = data_dir / "test" / "bags" / name
    with AnyReader([path], default_typestore=ros2.store) as reader:
        expected = [
            (connection.topic, time_ns, reader.deserialize(data, connection.msgtype).header.stamp)
            for connection, time_ns, data in reader.messages()
            if connection.msgtype.endswith("Image")
        ]
    frames, _ = read_recording(path)
    assert all(frame.frame for frame in frames)
    assert [(frame.source, frame.received_ns, frame.stamp_ns) for frame in frames] == [
        (topic, time_ns, stamp.sec * 10**9 + stamp.nanosec) for topic, time_ns, stamp in expected
    ]


def test_a_real_mcap_of_the_ros1_profile_equals_the_bag_it_was_made_from(data_dir, read_recording):
    converted, original = (
        [
            (item.source, item.stamp_ns, item.frame.gray().tobytes())
            for item in read_recording(data_dir / name)[0]
        ]
        for name in ("test/bags/ros1_profile.mcap", "test/bags/ros1_two_topics.bag")
    )
    assert converted == original != []


def test_a_real_bag_without_images_lists_its_topics(data_dir, read_recording):
    with pytest.raises(InputError, match=r"no images.*/rosout.*/topic \(std_msgs/msg/String, 10 messages\)"):
        read_recording(data_dir / "test" / "bags" / "ros2_no_images_mcap")
