import cv2
import numpy as np
import pytest

from eye_detection_ros.imaging.bit_depth import BitDepthEstimator
from eye_detection_ros.imaging.decoder import ImageDecoder


@pytest.fixture
def gray(color_image):
    return cv2.cvtColor(color_image, cv2.COLOR_BGR2GRAY)


def scaled(gray, brightest):
    return np.rint(gray * (brightest / gray.max())).astype(np.uint16)


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_each_depth_fills_the_gray_range(raw_image, color_image, gray, bits, big_endian):
    frame = ImageDecoder().decode(raw_image(color_image, "mono16", bits=bits, big_endian=big_endian))

    assert cv2.absdiff(frame.gray(), gray).max() <= 1


def test_no_hot_pixel_changes_the_depth(gray):
    pixels = scaled(gray, 1000)
    for y, x in np.ndindex(12, 12):
        hot = pixels.copy()
        hot[100 + y, 100 + x] = hot[y, x] = 65535
        assert BitDepthEstimator().update_white_level(hot) == 1023


def test_a_first_row_of_counters_does_not_change_the_depth(gray):
    pixels = scaled(gray, 4000)
    pixels[0] = 65535

    assert BitDepthEstimator().update_white_level(pixels) == 4095


def test_a_small_lit_face_in_a_dark_cabin_sets_the_depth():
    pixels = np.full((1080, 1920), 200, np.uint16)
    pixels[500:580, 900:980] = 3500

    assert BitDepthEstimator().update_white_level(pixels) == 4095


def test_the_depth_holds_while_the_light_comes_and_goes(gray):
    depth = BitDepthEstimator()

    assert {
        depth.update_white_level(scaled(gray, brightest)) for brightest in (4000, 1100, 900, 500, 300, 4000)
    } == {4095}


def test_a_covered_lens_stays_black(gray):
    depth = BitDepthEstimator()
    depth.update_white_level(scaled(gray, 65535))
    noise = np.random.default_rng(0).integers(700, 800, gray.shape, np.uint16)

    assert depth.update_white_level(noise) == 65535


def test_another_camera_is_followed_at_once(gray):
    depth = BitDepthEstimator()
    whites = [65535, 1023, 4095, 65535, 4095, 1023]

    assert [depth.update_white_level(scaled(gray, white)) for white in whites] == whites
