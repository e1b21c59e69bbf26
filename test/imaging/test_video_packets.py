from fractions import Fraction
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from eye_detection_ros import Config
from eye_detection_ros.imaging.video import VideoPacketDecoder, frame_from_av

av = pytest.importorskip("av")

FRAME_COUNT = 24
KEY_FRAME_INTERVAL = 8


def render_image(portrait, index):
    return np.ascontiguousarray(portrait[20:180, 100 + 3 * index : 324 + 3 * index])


def encode_messages(portrait, video_format, b_frame_count=0):
    """Return (message, frame index) pairs in decoding order."""
    encoder = av.CodecContext.create({"h264": "libx264", "h265": "libx265"}[video_format], "w")
    encoder.width, encoder.height, encoder.pix_fmt = 224, 160, "yuv420p"
    encoder.time_base = Fraction(1, 30)
    parameters = f"keyint={KEY_FRAME_INTERVAL}:scenecut=0:bframes={b_frame_count}:b-adapt=0:open-gop=0"
    encoder.options = {
        "crf": "16",
        "preset": "veryfast",
        "x264-params": parameters,
        "x265-params": f"{parameters}:log-level=none",
    }
    packets = []
    for index in range(FRAME_COUNT):
        frame = av.VideoFrame.from_ndarray(render_image(portrait, index), format="bgr24")
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    return [(SimpleNamespace(format=video_format, data=bytes(packet)), packet.pts) for packet in packets]


def decode_all(messages, config=None):
    decoder = VideoPacketDecoder(config)
    results = [result for message, index in messages for result in decoder.decode(message, index)]
    return results + decoder.flush()


def get_decoded_indices(results):
    return [result.metadata for result in results if result.frame]


@pytest.fixture(params=["h264", "h265"])
def video_format(request):
    return request.param


@pytest.mark.parametrize("b_frame_count", [0, 2])
def test_each_frame_keeps_the_metadata_of_its_packet(portrait, video_format, b_frame_count):
    results = decode_all(encode_messages(portrait, video_format, b_frame_count))

    assert get_decoded_indices(results) == list(range(FRAME_COUNT))
    for result in results:
        expected = render_image(portrait, result.metadata)
        assert cv2.absdiff(result.frame.gray(), cv2.cvtColor(expected, cv2.COLOR_BGR2GRAY)).mean() < 3
        assert cv2.absdiff(result.frame.bgr(), expected).mean() < 5


def test_an_ffmpeg_packet_names_its_encoder(portrait):
    messages = [
        (SimpleNamespace(encoding="libx264;yuv420p;bgr8;bgr8", data=message.data), index)
        for message, index in encode_messages(portrait, "h264")
    ]

    assert len(get_decoded_indices(decode_all(messages))) == FRAME_COUNT


def test_a_start_between_key_frames_is_reported(portrait, video_format):
    results = decode_all(encode_messages(portrait, video_format)[3:])

    assert get_decoded_indices(results) == list(range(KEY_FRAME_INTERVAL, FRAME_COUNT))
    assert [result.metadata for result in results if "key frame" in result.error] == [3, 4, 5, 6, 7]


# FFmpeg does not reliably detect a truncated H.265 slice.
@pytest.mark.parametrize(("video_format", "kept_fraction"), [("h264", 0.0), ("h264", 0.5), ("h265", 0.0)])
@pytest.mark.parametrize("corrupt_index", [8, 10])
def test_a_truncated_packet_costs_the_frames_up_to_the_next_key_frame(
    portrait, video_format, corrupt_index, kept_fraction
):
    messages = encode_messages(portrait, video_format)
    message = messages[corrupt_index][0]
    message.data = message.data[: int(kept_fraction * len(message.data))]
    results = decode_all(messages)

    assert get_decoded_indices(results) == [*range(corrupt_index), *range(16, FRAME_COUNT)]
    assert [result.metadata for result in results if result.error] == list(range(corrupt_index, 16))


def test_parameter_sets_may_have_a_packet_of_their_own(portrait):
    (first, _), *remaining = encode_messages(portrait, "h264")
    slice_offset = first.data.index(b"\0\0\1\x65")
    parts = [first.data[:slice_offset], first.data[slice_offset:]]
    results = decode_all([*((SimpleNamespace(format="h264", data=part), 0) for part in parts), *remaining])

    assert get_decoded_indices(results) == [result.metadata for result in results] == list(range(FRAME_COUNT))


def test_a_lost_packet_suspends_decoding_until_a_key_frame(portrait):
    decoder, results = VideoPacketDecoder(), []
    for message, index in encode_messages(portrait, "h264"):
        if index == 2:
            decoder.report_packet_loss()
        else:
            results += decoder.decode(message, index)

    assert get_decoded_indices(results) == [0, 1, *range(KEY_FRAME_INTERVAL, FRAME_COUNT)]


def test_an_unsupported_format_is_named():
    (result,) = decode_all([(SimpleNamespace(format="vp9", data=b"1234"), 0)])

    assert result.frame is None
    assert "vp9" in result.error


def test_frames_over_the_size_limit_are_rejected(portrait):
    results = decode_all(encode_messages(portrait, "h264"), Config(max_image_pixels=1000))

    assert len(results) == FRAME_COUNT
    assert not get_decoded_indices(results)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj420p", "nv12", "gray", "yuv420p10le", "rgb24"])
def test_every_pixel_format_gives_full_range_gray_in_the_requested_rotation(portrait, pixel_format):
    image = np.ascontiguousarray(portrait[20:180, 100:310])
    av_frame = av.VideoFrame.from_ndarray(image, format="bgr24").reformat(format=pixel_format)
    frame = frame_from_av(av_frame, rotation_deg=90)
    expected = cv2.rotate(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.ROTATE_90_CLOCKWISE)

    assert cv2.absdiff(frame.gray(), expected).mean() < 1.5
    assert frame.bgr().shape == (210, 160, 3)
