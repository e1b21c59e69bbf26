"""Recoverable bags are read with a warning, and the others are rejected with an error that names the file."""

import random

import numpy as np
import pytest
import yaml
from mcap.writer import CompressionType

from eye_detection_ros.errors import InputError


def list_stamps(frames):
    return [frame.stamp_ns for frame in frames]


@pytest.mark.parametrize("options", [{}, {"use_chunking": False}], ids=["chunks", "no chunks"])
@pytest.mark.slow
def test_a_truncated_mcap_gives_every_complete_frame(tmp_path, ros2, read_recording, options):
    complete = ros2.write_mcap(
        tmp_path / "complete.mcap", ros2.build_images(range(10)), **options
    ).read_bytes()
    ends = [
        complete.index(ros2.generate_noise(index).tobytes()) + ros2.generate_noise(index).size
        for index in range(10)
    ]
    path = tmp_path / "truncated.mcap"
    for size in (*range(ends[0], len(complete), 37), *ends, len(complete) - 1):
        path.write_bytes(complete[:size])
        frames, (warning,) = read_recording(path)
        count = sum(end <= size for end in ends)
        assert list_stamps(frames) == [ros2.get_stamp_ns(index) for index in range(count)]
        assert np.array_equal(frames[-1].frame.gray(), ros2.generate_noise(count - 1))
        assert f"truncated.mcap is truncated: {count} messages" in warning


@pytest.mark.parametrize("compression", list(CompressionType))
@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("tail", [b"", bytes(9000)], ids=["truncated", "zero-filled"])
def test_a_power_loss_costs_at_most_the_last_chunk(
    tmp_path, ros2, read_recording, compression, checksums, tail
):
    path = ros2.write_mcap(
        tmp_path / "a.mcap", ros2.build_images(range(20)), compression=compression, enable_crcs=checksums
    )
    complete = path.read_bytes()
    path.write_bytes(complete[: complete.index(ros2.generate_noise(15).tobytes()[100:140])] + tail)
    frames, (warning,) = read_recording(path)
    assert 11 <= len(frames) <= 15
    assert all(np.array_equal(frame.frame.gray(), ros2.generate_noise(frame.index)) for frame in frames)
    assert "lost" in warning


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("metadata", [None, b""], ids=["missing", "empty"])
def test_without_metadata_the_splits_are_read_in_numeric_order(
    tmp_path, ros2, read_recording, storage, metadata
):
    directory = ros2.write_split_bag(
        tmp_path / "drive", [ros2.build_images([index]) for index in (0, 1, 2)], storage=storage
    )
    (last,) = directory.glob("drive_2.*")
    last.rename(last.with_stem("drive_10"))
    next(directory.glob("drive_1.*")).rename(last)
    (directory / "metadata.yaml").unlink()
    if metadata is not None:
        (directory / "metadata.yaml").write_bytes(metadata)
    frames, (warning,) = read_recording(directory)
    assert list_stamps(frames) == [ros2.get_stamp_ns(index) for index in range(3)]
    assert "metadata.yaml is missing" in warning
    assert "splits are missing from number 1, 3" in warning


def test_a_split_that_was_opened_but_never_written_loses_nothing_else(tmp_path, ros2, read_recording):
    ros2.write_mcap(tmp_path / "drive" / "drive_0.mcap", ros2.build_images(range(3)))
    (tmp_path / "drive" / "drive_1.mcap").touch()
    frames, warnings = read_recording(tmp_path / "drive")
    assert len(frames) == 3
    assert "drive_1.mcap is truncated before its first message" in warnings


def test_a_split_that_the_metadata_lists_must_exist(tmp_path, ros2, read_recording):
    directory = ros2.write_split_bag(tmp_path / "drive", [ros2.build_images([0]), ros2.build_images([1])])
    (directory / "drive_1.mcap").unlink()
    with pytest.raises(InputError, match=r"lacks drive_1\.mcap"):
        read_recording(directory)


@pytest.mark.parametrize("text", [b"a: [", b"other: 1", b"rosbag2_bagfile_information: 3", b"\xff\x00\x01"])
def test_corrupt_metadata_is_rejected(tmp_path, ros2, read_recording, text):
    directory = ros2.write_bag(tmp_path / "drive", ros2.build_images([0]))
    (directory / "metadata.yaml").write_bytes(text)
    with pytest.raises(InputError, match=r"corrupt metadata\.yaml"):
        read_recording(directory)


def test_a_changed_pixel_fails_the_checksum(tmp_path, ros2, read_recording):
    path = ros2.write_mcap(tmp_path / "a.mcap", ros2.build_images(range(10)))
    pixels = ros2.generate_noise(5).tobytes()
    path.write_bytes(path.read_bytes().replace(pixels, pixels[::-1]))
    with pytest.raises(InputError, match=r"a\.mcap is corrupt: .*checksum"):
        read_recording(path)


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.mcap.zstd"])
@pytest.mark.parametrize("content", [b"", b"this is no bag at all" * 20], ids=["empty", "text"])
def test_a_file_that_is_not_a_bag_is_rejected(tmp_path, read_recording, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_recording(tmp_path / name)


def test_truncated_ros1_and_sqlite_files_are_rejected(tmp_path, ros1, ros2, read_recording):
    indexes = range(40)
    for path, advice in (
        (ros1.write_bag(tmp_path / "a.bag", ros1.build_images(indexes)), "rosbag reindex"),
        (ros2.write_bag(tmp_path / "b", ros2.build_images(indexes), "SQLITE3") / "b.db3", "b.db3 is corrupt"),
    ):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(InputError, match=advice):
            read_recording(path)


@pytest.fixture(scope="module")
def valid_bags(tmp_path_factory, ros1, ros2):
    directory = tmp_path_factory.mktemp("bags")
    ros1_entries, ros2_entries = (
        [
            writer.build_camera_info(0, 2, 2, 5.0),
            *(writer.build_image(index, np.full((2, 2), index, np.uint8)) for index in range(6)),
        ]
        for writer in (ros1, ros2)
    )
    paths = [
        ros1.write_bag(directory / "plain.bag", ros1_entries),
        ros1.write_bag(directory / "lz4.bag", ros1_entries, compression="LZ4"),
        ros2.write_mcap(directory / "plain.mcap", ros2_entries, enable_crcs=False, chunk_size=200),
        ros2.write_mcap(
            directory / "zstd.mcap", ros2_entries, compression=CompressionType.ZSTD, enable_crcs=False
        ),
        ros2.write_mcap(directory / "unchunked.mcap", ros2_entries, use_chunking=False),
        ros2.write_bag(directory / "sqlite", ros2_entries, "SQLITE3", "MESSAGE") / "sqlite.db3",
    ]
    return {path: path.read_bytes() for path in paths}


def test_a_directory_with_one_file_of_its_own_name_reports_missing_metadata(tmp_path, ros2, read_recording):
    directory = ros2.write_bag(tmp_path / "drive_7", ros2.build_images(range(3)))
    (directory / "metadata.yaml").unlink()
    frames, (warning,) = read_recording(directory)
    assert len(frames) == 3
    assert "metadata.yaml is missing" in warning
    assert "splits are missing" not in warning


def test_wrong_times_in_the_metadata_drop_no_frame(tmp_path, ros2, read_recording):
    directory = ros2.write_bag(tmp_path / "drive", ros2.build_images(range(5)), compression="FILE")
    metadata = yaml.safe_load((directory / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"].update(
        starting_time={"nanoseconds_since_epoch": ros2.get_stamp_ns(2)}, duration={"nanoseconds": 1}
    )
    (directory / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert len(read_recording(directory)[0]) == 5


@pytest.mark.slow
def test_random_corruption_changes_only_the_frames_that_it_hits(valid_bags, read_recording, ros2):
    generator = random.Random(0)
    expected_frames = {(ros2.get_stamp_ns(index), bytes([index] * 4)) for index in range(6)}
    outcomes = {"rejected": 0, "read": 0}
    for path, valid_data in list(valid_bags.items()) * 50:
        data = bytearray(valid_data)
        offsets = [offset for offset, byte in enumerate(data) if byte not in b"\0 " or path.suffix == ".mcap"]
        data[generator.choice(offsets)] = generator.choice([0, 1, 255, generator.randrange(256)])
        is_truncated = generator.random() < 0.3
        path.write_bytes(data[: generator.randrange(len(data))] if is_truncated else data)
        try:
            frames, warnings = read_recording(path)
        except InputError as error:
            assert path.name in str(error)  # noqa: PT017
            outcomes["rejected"] += 1
            continue
        outcomes["read"] += 1
        decoded = {(frame.stamp_ns, frame.frame.gray().tobytes()) for frame in frames if frame.frame}
        # Without checksums, ros1_entries byte of a compressed chunk can change any frame in it.
        if path.name in ("plain.bag", "plain.mcap", "unchunked.mcap", "sqlite.db3"):
            assert len(decoded - expected_frames) <= 1
        if is_truncated and path.suffix == ".mcap":
            assert any("truncated" in warning for warning in warnings)
    assert min(outcomes.values()) > 50


@pytest.mark.parametrize("numbers", [(0, 1, 2), (9, 10, 11)], ids=["complete", "oldest deleted"])
def test_timestamped_splits_without_metadata_form_one_recording(tmp_path, ros2, read_recording, numbers):
    for index, number in enumerate(numbers):
        name = f"{number}_rosbag2_2026_05_01-10_0{index}_00.mcap"
        ros2.write_mcap(tmp_path / "drive" / name, ros2.build_images([index]))
    frames, (warning,) = read_recording(tmp_path / "drive")
    assert list_stamps(frames) == [ros2.get_stamp_ns(index) for index in range(3)]
    assert ("splits are missing" in warning) == (numbers[0] != 0)


def test_a_split_that_the_metadata_does_not_list_is_reported(tmp_path, ros2, read_recording):
    directory = ros2.write_split_bag(tmp_path / "drive", [ros2.build_images([0]), ros2.build_images([1])])
    ros2.write_mcap(directory / "drive_2.mcap", ros2.build_images([2]))
    frames, (warning,) = read_recording(directory)
    assert len(frames) == 2
    assert "drive_2.mcap" in warning
