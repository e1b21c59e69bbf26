import array
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eye_detection_ros import Config, ImageError
from eye_detection_ros.imaging.decoder import ImageDecoder
from eye_detection_ros.imaging.encodings import ENCODINGS
from eye_detection_ros.imaging.frame import Frame

ROTATED_CROP = ((0.8, -0.3, 110.3, 0.3, 0.8, 50.6), 48, 48)


def decode(message, **options):
    return ImageDecoder().decode(message, **options)


def difference(first, second):
    assert first.shape == second.shape
    assert first.dtype == second.dtype == np.uint8
    return np.abs(first.astype(float) - second)


def is_yuv(encoding):
    return encoding.startswith(("yu", "uy", "nv"))


def expected_gray(bgr, encoding):
    gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    return cv2.convertScaleAbs(gray, alpha=219 / 255, beta=16) if is_yuv(encoding) else gray


@pytest.mark.parametrize(
    ("height", "width", "padding"), [(240, 320, 0), (240, 320, 64), (239, 317, 0), (239, 317, 3)]
)
def test_every_encoding_shows_the_image(raw_image, color_image, encoding, height, width, padding):
    color_image = color_image[:height, :width]
    frame = decode(raw_image(color_image, encoding, padding=padding), colour=True)
    gray = Frame(expected_gray(color_image, encoding))
    # Demosaicing blurs.
    tolerance = 3 if "bayer" in encoding else 0.5

    assert (frame.width, frame.height) == (width, height)
    assert difference(frame.gray(), gray.gray()).mean() < tolerance
    assert difference(frame.crop(*ROTATED_CROP), gray.crop(*ROTATED_CROP)).mean() < tolerance
    assert difference(frame.downscale(80, 60), gray.downscale(80, 60)).mean() < tolerance
    is_gray = encoding.startswith("mono") or encoding.endswith("C1")
    assert difference(frame.bgr(), gray.bgr() if is_gray else color_image).mean() < 4


def test_decoding_copies_no_pixels(raw_image, color_image, encoding):
    message = raw_image(color_image, encoding, padding=64)
    pixels = decode(message).pixels

    assert np.shares_memory(pixels, np.frombuffer(message.data, np.uint8))
    # OpenCV copies, for every call, an array whose rows have gaps in them.
    assert pixels[0].flags.c_contiguous


@pytest.mark.parametrize(
    "wrap", [lambda data: array.array("B", data), lambda data: np.frombuffer(data, np.uint8)]
)
def test_takes_the_buffers_of_rclpy_and_rosbags(raw_image, color_image, wrap):
    message = raw_image(color_image, "bgr8")
    message.data = wrap(message.data)

    assert np.array_equal(decode(message, colour=True).bgr(), color_image)


@pytest.mark.parametrize(("encoding", "step"), [("nv12", 480), ("nv21", 480), ("nv24", 640), ("nv24", 960)])
def test_a_planar_step_may_count_the_chroma(raw_image, color_image, encoding, step):
    message = raw_image(color_image, encoding)
    expected = decode(message, colour=True).bgr()
    message.step = step

    assert np.array_equal(decode(message, colour=True).bgr(), expected)


def test_the_size_and_the_encoding_may_change_in_a_stream(raw_image, color_image):
    decoder = ImageDecoder()
    for encoding, width in [("rgb8", 320), ("mono16", 101), ("mono8", 200), ("bgra16", 320)]:
        part = color_image[:, :width]
        assert (
            difference(decoder.decode(raw_image(part, encoding)).gray(), expected_gray(part, encoding)).max()
            <= 1
        )


@given(
    pattern=st.sampled_from(["bayer_rggb8", "bayer_gbrg8", "bayer_grbg16"]),
    scale=st.floats(0.2, 7),
    angle=st.floats(-3.2, 3.2),
    x=st.floats(-200, 300),
    y=st.floats(-200, 300),
)
def test_a_mosaic_crop_equals_that_of_the_whole_demosaiced_image(
    raw_image, color_image, pattern, scale, angle, x, y
):
    frame = decode(raw_image(color_image[40:121, 100:201], pattern))
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    crop = ((cos, -sin, x, sin, cos, y), 20, 12)

    # OpenCV rounds positions to 1/32 px, and a shifted origin can round the other way.
    assert difference(frame.crop(*crop), Frame(frame.gray()).crop(*crop)).max() <= 3


def test_a_buffer_one_row_short_is_rejected(raw_image, color_image, encoding):
    message = raw_image(color_image, encoding)
    message.data = message.data[: -message.step]

    with pytest.raises(ImageError, match=f"too short: 320x240 {encoding}"):
        decode(message)


@pytest.mark.parametrize(
    ("invalid_fields", "expected_message"),
    [
        ({"step": 320}, "step is too small: 320 px of rgb8 take 960 bytes, and the step is 320"),
        ({"step": 0}, "step is too small"),
        ({"width": 0}, "empty"),
        ({"height": 0, "data": b""}, "empty"),
        ({"data": b""}, "too short"),
        ({"encoding": "rgb9"}, "unknown encoding 'rgb9'"),
        ({"encoding": ""}, "unknown encoding ''"),
        ({"width": 2**32 - 1, "height": 2**32 - 1}, "max_image_pixels"),
        ({"width": 40_000, "height": 1, "step": 120_000}, "a side over 32766 px"),
    ],
)
def test_a_bad_frame_is_named_and_the_next_is_decoded(
    raw_image, color_image, invalid_fields, expected_message
):
    good = raw_image(color_image, "rgb8")
    decoder = ImageDecoder()

    with pytest.raises(ImageError, match=expected_message):
        decoder.decode(SimpleNamespace(**vars(good) | invalid_fields))
    assert np.array_equal(decoder.decode(good, colour=True).bgr(), color_image)


def test_the_size_limit_is_a_parameter(raw_image, color_image):
    message = raw_image(color_image, "mono8")
    decoder = ImageDecoder(Config(max_image_pixels=320 * 240))
    assert decoder.decode(message).width == 320

    decoder.config = Config(max_image_pixels=320 * 240 - 1)
    with pytest.raises(ImageError, match="320x240 is over max_image_pixels"):
        decoder.decode(message)


@st.composite
def nearly_right_messages(draw):
    width, height = draw(st.integers(0, 12)), draw(st.integers(0, 12))
    step = max(0, width * draw(st.sampled_from([1, 1.5, 2, 3, 4, 6, 8])) // 1 + draw(st.integers(-1, 3)))
    size = max(0, step * height * draw(st.sampled_from([1, 1.5, 3])) // 1 + draw(st.integers(-2, 2)))
    offset = draw(st.integers(0, 1))
    data = np.random.default_rng(draw(st.integers(0, 9))).integers(0, 256, int(size) + offset, np.uint8)
    return SimpleNamespace(
        width=width,
        height=height,
        step=int(step),
        data=data[offset:],
        is_bigendian=draw(st.integers(0, 2)),
        encoding=draw(st.sampled_from([*ENCODINGS, "32FC1", "64FC3", "16SC1", "8SC4", "8UC2", "8UC", "\0é"])),
    )


@given(st.lists(nearly_right_messages(), min_size=20, max_size=20))
def test_any_message_gives_a_usable_frame_or_an_image_error(messages):
    decoder = ImageDecoder()
    for message in messages:
        try:
            frame = decoder.decode(message, colour=True)
        except ImageError:
            continue
        size = (message.height, message.width)
        color_images = frame.gray(), frame.bgr(), frame.crop(*ROTATED_CROP), frame.downscale(3, 2)
        assert [color_image.shape for color_image in color_images] == [size, (*size, 3), (48, 48), (2, 3)]
        assert all(color_image.dtype == np.uint8 for color_image in color_images)


@given(
    name=st.sampled_from(sorted(name for name in ENCODINGS if "uc" not in name)),
    width=st.integers(4, 21),
    height=st.integers(4, 21),
    padding=st.integers(1, 9),
    big_endian=st.booleans(),
)
def test_padding_and_byte_order_change_no_pixel(
    raw_image, color_image, name, width, height, padding, big_endian
):
    part = color_image[70 : 70 + height, 110 : 110 + width]
    plain = decode(raw_image(part, name))
    varied = decode(raw_image(part, name, padding=padding, big_endian=big_endian))

    assert np.array_equal(varied.gray(), plain.gray())
