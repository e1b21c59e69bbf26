import cmath

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eye_detection_ros.imaging.compressed import decode_compressed
from eye_detection_ros.imaging.decoder import ImageDecoder

TOP_CROP = (1.0, 0.0, 100.0, 0.0, 1.0, 20.0), 40, 32


@pytest.fixture(scope="module")
def message(compressed_image, color_image):
    return compressed_image(color_image, ".jpg")


def start_stream(message):
    """Return a decoder whose first frame was read only near the top."""
    decoder = ImageDecoder()
    decoder.decode(message).crop(*TOP_CROP)
    return decoder


def test_rows_below_the_previous_frames_crops_are_not_decoded(message):
    frame = start_stream(message).decode(message)

    assert 52 <= len(frame.read_top_rows(1)) < 80
    assert (frame.width, frame.height) == (320, 240)


@given(x=st.floats(-50, 370), y=st.floats(-100, 300), scale=st.floats(0.2, 4), angle=st.floats(-3.2, 3.2))
def test_any_crop_of_a_partly_decoded_frame_equals_that_of_the_full_image(message, x, y, scale, angle):
    step = cmath.rect(scale, angle)
    crop = (step.real, -step.imag, x, step.imag, step.real, y), 16, 12
    frame = start_stream(message).decode(message)

    assert np.array_equal(frame.crop(*crop), decode_compressed(message.data).crop(*crop))


@pytest.mark.parametrize(
    "options", [(), (cv2.IMWRITE_JPEG_PROGRESSIVE, 1), (cv2.IMWRITE_JPEG_RST_INTERVAL, 2)]
)
def test_reading_the_whole_frame_completes_the_decode(compressed_image, color_image, options, capfd):
    message = compressed_image(color_image, ".jpg", options=options)
    frame = start_stream(message).decode(message, colour=True)

    assert frame.bgr().shape == color_image.shape
    assert np.array_equal(frame.gray(), decode_compressed(message.data).gray())
    assert capfd.readouterr().err == ""


def test_a_stream_whose_frames_are_read_in_full_is_decoded_once(message):
    decoder = start_stream(message)
    for _ in range(10):
        decoder.decode(message).gray()

    assert len(decoder.decode(message).read_top_rows(1)) == 240
