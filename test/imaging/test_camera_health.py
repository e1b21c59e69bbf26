import cv2
import numpy as np
import pytest

from eye_detection_ros import Point
from eye_detection_ros.imaging.camera_health import CameraHealthMonitor
from eye_detection_ros.imaging.frame import Frame

FRAME_NS = 500_000_000


def get_status(images, face_center=None):
    monitor = CameraHealthMonitor()
    for index, image in enumerate(images):
        monitor.inspect_frame(Frame.from_array(image), index * FRAME_NS)
        status = monitor.update_status(face_center, frozen_after_s=2.0)
    return status


def generate_noisy_images(image, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, (2, *image.shape))
    return [*np.clip(image + noise, 0, 255).astype(np.uint8)] * 4


@pytest.mark.parametrize(
    ("gain", "offset", "sigma", "expected"),
    [
        (1, 0, 2, "ok"),
        pytest.param(0.1, 0, 2, "ok", id="dim"),
        pytest.param(0.6, 110, 2, "ok", id="bright"),
        (1, 0, 0, "frozen"),
        (0, 0, 0, "black"),
        pytest.param(0, 16, 6, "black", id="noisy video black"),
        (1, 235, 2, "blinded"),
    ],
)
def test_a_camera_fault_differs_from_a_still_dim_or_bright_scene(portrait, gain, offset, sigma, expected):
    scene = cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY) * float(gain) + offset
    assert get_status(generate_noisy_images(scene, sigma)) == expected


def test_a_small_lit_object_on_black_is_not_black():
    scene = np.zeros((1080, 1920))
    scene[800:860, 300:350] = 150
    assert get_status(generate_noisy_images(scene, 1)) == "ok"


def test_a_face_on_a_white_background_is_not_blinded():
    assert get_status(generate_noisy_images(np.full((120, 160), 250.0), 2), Point(80, 60)) == "ok"


def test_a_change_outside_the_sampled_strip_is_not_frozen():
    images = [np.full((480, 640), 100, np.uint8) for _ in range(8)]
    for index, image in enumerate(images):
        image[400:410, 10:20] = index
    assert get_status(images) == "ok"


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3, 3)])
def test_an_image_smaller_than_the_strip_is_classified(shape):
    assert get_status([np.zeros(shape, np.uint8)]) == "black"
