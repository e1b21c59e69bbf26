"""One face gives the same centers, however its image arrives."""

import cv2
import numpy as np
import pytest

from eye_detection_ros import EyeDetector
from eye_detection_ros.imaging.decoder import ImageDecoder

# About 1% of the eye distance.
TOLERANCE_PX = 0.9


@pytest.fixture(scope="module")
def face(portrait):
    return cv2.resize(portrait[:240, 64:384], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)[:479, :637]


@pytest.fixture(scope="module")
def error_px(face):
    detector = EyeDetector()

    def centers(image):
        (found,) = detector.detect(image)
        return np.array([found.right_eye.center, found.left_eye.center])

    expected = centers(face)
    return lambda message: np.linalg.norm(centers(ImageDecoder().decode(message)) - expected, axis=1).max()


def test_raw_encodings(raw_image, face, error_px, encoding):
    assert error_px(raw_image(face, encoding, padding=6)) < TOLERANCE_PX


@pytest.mark.parametrize("name", ["mono16", "16UC1", "bayer_rggb16"])
@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("big_endian", [False, True])
def test_depths_and_byte_orders_with_a_hot_pixel(raw_image, face, error_px, name, bits, big_endian):
    message = raw_image(face, name, bits=bits, big_endian=big_endian)
    message.data = bytearray(message.data)
    on_the_cheek = 250 * message.step + 2 * 280
    message.data[on_the_cheek : on_the_cheek + 2] = b"\xff\xff"

    assert error_px(message) < TOLERANCE_PX


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_compressed_formats(compressed_image, face, error_px, suffix):
    assert error_px(compressed_image(face, suffix)) < TOLERANCE_PX
