"""Video files, raw streams, and H.264 and H.265 topics."""

import av
import cv2
import numpy as np
import pytest

from eye_detection_ros import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.recordings import Selection, find_recordings

PERIOD_NS = 40_000_000
FRAME_COUNT = 30
LEVEL_STEP = 6
ENCODERS = {"h264": "libx264", "hevc": "libx265"}


@pytest.fixture(scope="module")
def images():
    """Textured frames whose mean gray level encodes their index."""
    generator = np.random.default_rng(0)
    return [
        (generator.integers(-15, 16, (48, 64)) + 30 + LEVEL_STEP * index).astype(np.uint8)
        for index in range(FRAME_COUNT)
    ]


def list_content_indexes(frames):
    """Return the index that each frame's pixels encode, or None for a bad frame."""
    return [frame.frame and round((frame.frame.gray().mean() - 30) / LEVEL_STEP) for frame in frames]


def truncate_packet(data, codec):
    """FFmpeg's H.265 decoder reliably detects truncation only within the slice header."""
    return data[: len(data) // 2 if codec == "h264" else data.rindex(b"\0\0\1") + 6]


def read_packets(path):
    """Return the frame index and the bytes of each packet of an MPEG-TS file, in decoding order."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        return [
            (round((packet.pts - stream.start_time) * stream.time_base * 25), bytes(packet))
            for packet in container.demux(stream)
            if packet.size
        ]


@pytest.mark.parametrize(
    ("name", "codec", "b_frames"),
    [
        ("a.avi", "mjpeg", 0),
        ("a.avi", "libx264", 2),
        ("a.mp4", "libx264", 2),
        ("a.mkv", "libx265", 2),
        ("a.ts", "libx264", 2),
        ("a.h264", "libx264", 2),
    ],
)
def test_stamps_are_presentation_times(tmp_path, read_recording, write_video, images, name, codec, b_frames):
    path = write_video(tmp_path / name, images, codec, b_frames=b_frames)
    for start, end in ((0, FRAME_COUNT), (13, 24)):
        frames, warnings = read_recording(path, start_ns=start * PERIOD_NS, end_ns=end * PERIOD_NS)
        assert list_content_indexes(frames) == list(range(start, end))
        assert [frame.stamp_ns for frame in frames] == [index * PERIOD_NS for index in range(start, end)]
        assert warnings == []


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mjpeg", "mjpeg"), ("a.hevc", "libx265"), ("a.h264", "libx264")]
)
def test_fps_sets_the_rate_of_a_raw_stream(tmp_path, read_recording, write_video, images, name, codec):
    frames, warnings = read_recording(write_video(tmp_path / name, images, codec), fps=20)
    assert [frame.stamp_ns for frame in frames] == [index * 50_000_000 for index in range(FRAME_COUNT)]
    assert warnings == []


@pytest.mark.parametrize(("name", "codec"), [("a.mjpeg", "mjpeg"), ("a.hevc", "libx265")])
@pytest.mark.parametrize("frame_count", [2, FRAME_COUNT])
def test_a_raw_stream_without_a_rate_is_rejected(
    tmp_path, read_recording, write_video, images, name, codec, frame_count
):
    path = write_video(tmp_path / name, images[:frame_count], codec, x265_options=":vui-timing-info=0")
    with pytest.raises(InputError, match="--fps"):
        read_recording(path)


def test_fps_does_not_override_a_containers_timestamps(tmp_path, read_recording, write_video, images):
    frames, (warning,) = read_recording(write_video(tmp_path / "a.avi", images), fps=20)
    assert frames[1].stamp_ns == PERIOD_NS
    assert "--fps" in warning


@pytest.mark.parametrize("rotation_deg", [90, 180, 270])
def test_a_rotation_tag_is_applied(tmp_path, read_recording, write_video, face, rotation_deg):
    # The tag is the counterclockwise rotation that makes the stored pixels upright.
    stored = np.ascontiguousarray(np.rot90(face, -rotation_deg // 90))
    frames, _ = read_recording(
        write_video(tmp_path / "a.mp4", [stored] * 2, "libx264", rotation_deg=rotation_deg)
    )
    assert cv2.absdiff(frames[1].frame.gray(), face).mean() < 3
    assert cv2.absdiff(frames[1].frame.bgr()[:, :, 1], face).mean() < 3


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mjpeg"), ("a.mkv", "libx264")])
def test_a_truncated_video_has_a_warning(tmp_path, read_recording, write_video, ros2, name, codec):
    path = write_video(tmp_path / name, [ros2.generate_noise(index) for index in range(100)], codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames, (warning,) = read_recording(path)
    assert 30 < len(frames) < 60
    assert "of the stated 4.0 s" in warning


@pytest.mark.parametrize("codec", ENCODERS)
def test_a_corrupt_packet_in_a_file_costs_the_frames_up_to_the_next_key_frame(
    tmp_path, read_recording, write_video, images, codec
):
    packets = [data for _, data in read_packets(write_video(tmp_path / "a.ts", images, ENCODERS[codec]))]
    packets[14] = truncate_packet(packets[14], codec)
    (tmp_path / f"a.{codec}").write_bytes(b"".join(packets))
    frames, _ = read_recording(tmp_path / f"a.{codec}")
    assert list_content_indexes(frames) == [
        None if 14 <= index < 20 else index for index in range(FRAME_COUNT)
    ]
    assert [frame.stamp_ns for frame in frames] == [index * PERIOD_NS for index in range(FRAME_COUNT)]


def test_a_video_over_the_size_limit_is_rejected(tmp_path, write_video, images):
    (recording,) = find_recordings([write_video(tmp_path / "clip.avi", images[:2])])
    with pytest.raises(InputError, match="max_image_pixels"):
        recording.play(Config(max_image_pixels=1000), Selection())


def test_a_text_file_is_not_a_video(tmp_path, read_recording):
    (tmp_path / "notes.txt").write_text("hello\n" * 500)
    with pytest.raises(InputError, match="not a video"):
        read_recording(tmp_path / "notes.txt")


@pytest.mark.parametrize("message_type", ["CompressedVideo", "FFMPEGPacket", "CompressedImage"])
@pytest.mark.parametrize(("codec", "b_frames"), [("h264", 0), ("h264", 2), ("hevc", 2)])
def test_each_frame_of_a_video_topic_has_its_own_stamp(
    tmp_path, ros2, read_recording, write_video, images, message_type, codec, b_frames
):
    packets = read_packets(write_video(tmp_path / "a.ts", images, ENCODERS[codec], b_frames=b_frames))
    entries = [ros2.build_camera_info(0, 64, 48, 50.0)]
    for decode_index, (index, data) in enumerate(packets):
        topic, _, message = ros2.build_video_packet(index, data, codec, message_type)
        entries.append((topic, ros2.get_stamp_ns(decode_index + 1), message))
    frames, warnings = read_recording(ros2.write_mcap(tmp_path / "a.mcap", entries))
    assert list_content_indexes(frames) == [frame.index for frame in frames] == list(range(FRAME_COUNT))
    assert [frame.stamp_ns for frame in frames] == [ros2.get_stamp_ns(index) for index in range(FRAME_COUNT)]
    received_times_ns = [frame.received_ns for frame in frames]
    assert received_times_ns == sorted(received_times_ns)
    assert (frames[0].frame_id, frames[0].camera.raw.fx, warnings) == ("optical", 50, [])


@pytest.mark.parametrize("codec", ENCODERS)
@pytest.mark.parametrize("corruption", ["packet", "message"])
def test_a_corrupt_packet_in_a_topic_costs_the_frames_up_to_the_next_key_frame(
    tmp_path, ros2, run_cli, parse_json_lines, write_video, images, codec, corruption
):
    packets = read_packets(write_video(tmp_path / "a.ts", images, ENCODERS[codec]))
    entries = [ros2.build_video_packet(index, data, codec) for index, data in packets]
    topic, time_ns, message = entries[14]
    if corruption == "packet":
        message.data = np.frombuffer(truncate_packet(message.data.tobytes(), codec), np.uint8)
    else:
        entries[14] = (topic, time_ns, message.__msgtype__, ros2.serialize(message)[:-50])
    result = run_cli(ros2.write_mcap(tmp_path / "a.mcap", entries))
    assert [line["index"] for line in parse_json_lines(result.out) if "error" in line] == list(range(14, 20))
    assert result.status == 0
    assert "30 frames, 0 with a face, 6 bad frames" in result.err


def test_a_topic_that_starts_between_key_frames_is_reported(tmp_path, ros2, run_cli, write_video, images):
    packets = read_packets(write_video(tmp_path / "a.ts", images, "libx264"))
    entries = [ros2.build_video_packet(index, data) for index, data in packets[4:]]
    error_text = run_cli(ros2.write_mcap(tmp_path / "a.mcap", entries)).err
    assert "6 bad frames" in error_text
    assert "key frame" in error_text


def test_an_unsupported_video_topic_is_reported(tmp_path, ros2, read_recording):
    video = ("/cam/theora", ros2.START_NS, "theora_image_transport/msg/Packet", b"\0\1\0\0")
    frames, (warning,) = read_recording(ros2.write_mcap(tmp_path / "a.mcap", [video, ros2.build_image(0)]))
    assert len(frames) == 1
    assert "/cam/theora" in warning
