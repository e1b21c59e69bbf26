import cv2
import numpy as np
import pytest

from eye_detection_ros.imaging.frame import Frame


@pytest.mark.parametrize("step", [0.5, 1, 3, 7])
def test_a_crop_samples_the_positions_that_its_matrix_names(step):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    crop = Frame(ramp).crop((step, 0, 20, 0, step, 20), 24, 8)
    assert crop[3] == pytest.approx(20 + step * np.arange(24), abs=0.75)


def test_a_crop_of_a_large_face_aliases_far_less_than_plain_sampling():
    stripes = np.tile(np.array([0, 0, 255, 255], np.uint8), (200, 50))
    matrix = (3.9, 0, 10, 0, 3.9, 10)
    plain = cv2.warpAffine(
        stripes, np.reshape(matrix, (2, 3)), (40, 32), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    assert Frame(stripes).crop(matrix, 40, 32).std() < plain.std() / 3
