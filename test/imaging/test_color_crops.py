"""`Frame.crop_bgr`, checked against the same crop of the whole converted image."""

import cv2
import numpy as np
import pytest

from eye_detection_ros.imaging.decoder import ImageDecoder
from eye_detection_ros.imaging.frame import Frame

SIZE_PX = 64


def assert_crop_matches_whole_image(frame, x, y):
    to_image = (0.9, -0.3, x, 0.3, 0.9, y)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpAffine(frame.bgr(), np.reshape(to_image, (2, 3)), (SIZE_PX, SIZE_PX), flags=flags)
    assert cv2.absdiff(frame.crop_bgr(to_image, SIZE_PX, SIZE_PX), expected).mean() < 1


@pytest.mark.parametrize(
    ("size", "x", "y"), [(200, 121, 51), (200, -10, -20), (199, 180, 170), (199, 5000, -5000)]
)
def test_a_crop_has_the_colors_of_the_whole_image(raw_image, color_image, encoding, size, x, y):
    frame = ImageDecoder().decode(raw_image(color_image[:size, :size], encoding), colour=True)
    assert_crop_matches_whole_image(frame, x, y)


def test_a_jpeg_crop_has_the_colors_of_the_whole_image(compressed_image, color_image):
    frame = ImageDecoder().decode(compressed_image(color_image, ".jpg"), colour=True)
    assert_crop_matches_whole_image(frame, 121.0, 51.0)


def test_a_crop_converts_only_its_own_region():
    shapes = []

    def convert(pixels):
        shapes.append(pixels.shape[:2])
        return pixels

    Frame(np.zeros((1080, 1920, 3), np.uint8), to_bgr=convert).crop_bgr(
        (1, 0, 500, 0, 1, 500), SIZE_PX, SIZE_PX
    )
    assert max(map(max, shapes)) < SIZE_PX + 10
