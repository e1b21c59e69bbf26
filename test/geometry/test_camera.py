"""Rays, checked against OpenCV's projection of the same points."""

import itertools
import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from eye_detection_ros.geometry import Camera, CameraInfoCache

K = np.array([[700.0, 0, 650], [0, 690, 470], [0, 0, 1]])
P = np.array([[600.0, 0, 630, 0], [0, 600, 490, 0], [0, 0, 1, 0]])
ZERO_VECTOR = np.zeros(3)


def build_camera_info(model="plumb_bob", d=(), *, k=K, p=P, binning=(0, 0), roi=(0, 0, 0, 0)):
    return SimpleNamespace(
        width=1280,
        height=960,
        distortion_model=model,
        d=list(d),
        k=k.ravel(),
        p=p.ravel(),
        binning_x=binning[0],
        binning_y=binning[1],
        roi=SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))),
    )


def symmetric_floats(limit):
    return st.floats(-limit, limit)


def rays(limit_deg):
    return st.builds(
        lambda polar, azimuth: (
            math.sin(polar) * math.cos(azimuth),
            math.sin(polar) * math.sin(azimuth),
            math.cos(polar),
        ),
        st.floats(0, math.radians(limit_deg)),
        symmetric_floats(math.pi),
    )


def project_ray(ray, d=None, k=K):
    return (
        cv2.projectPoints(np.array([ray]), ZERO_VECTOR, ZERO_VECTOR, k, d and np.array(d))[0].ravel().tolist()
    )


def project_fisheye(ray, d):
    return (
        cv2.fisheye.projectPoints(np.array([[ray]]), ZERO_VECTOR, ZERO_VECTOR, K, np.array(d))[0]
        .ravel()
        .tolist()
    )


@given(
    rays(40),
    st.tuples(
        symmetric_floats(0.3),
        st.floats(0, 0.1),
        symmetric_floats(0.005),
        symmetric_floats(0.005),
        symmetric_floats(0.01),
    ),
)
def test_plumb_bob_distortion_is_inverted(ray, d):
    assert Camera.from_message(build_camera_info(d=d)).ray(project_ray(ray, d)) == pytest.approx(
        ray, abs=1e-6
    )


@given(rays(65))
def test_a_wide_rational_lens_is_inverted_in_the_image_corners(ray):
    d = (0.6, 0.05, 0.001, -0.002, 0.001, 0.95, 0.17, 0.006, 0.001, -0.0001, 0.002, 0.0001)
    camera = Camera.from_message(build_camera_info("rational_polynomial", d))
    assert camera.ray(project_ray(ray, d)) == pytest.approx(ray, abs=1e-6)


@given(
    rays(85),
    st.tuples(
        symmetric_floats(0.04), symmetric_floats(0.005), symmetric_floats(0.001), symmetric_floats(0.0001)
    ),
)
def test_fisheye_distortion_is_inverted(ray, d):
    pixel = project_fisheye(ray, d)
    assert Camera.from_message(build_camera_info("equidistant", d)).ray(pixel) == pytest.approx(ray, abs=1e-6)


@given(
    st.sampled_from(["plumb_bob", "equidistant"]),
    st.lists(symmetric_floats(3), min_size=4, max_size=4),
    st.tuples(st.floats(-300, 1600), st.floats(-300, 1300)),
)
def test_a_ray_reprojects_to_its_pixel_or_is_unknown_for_any_lens(model, d, pixel):
    ray = Camera.from_message(build_camera_info(model, d)).ray(pixel)
    # Hypothesis fails the test if nearly every ray is unknown. OpenCV cannot project one behind the camera.
    assume(ray.z > 0)
    assert math.hypot(*ray) == pytest.approx(1)
    assert (project_ray if model == "plumb_bob" else project_fisheye)(ray, d) == pytest.approx(
        pixel, abs=0.01
    )


@pytest.mark.parametrize("model", ["plumb_bob", "equidistant"])
def test_every_pixel_of_a_wide_angle_camera_has_a_ray(model):
    d = (-0.28, 0.074, 0.0002, 0.00002) if model == "plumb_bob" else (-0.03, 0.004, -0.001, 0.0001)
    camera = Camera.from_message(build_camera_info(model, d))
    for pixel in itertools.product(np.linspace(0, 1279, 5), np.linspace(0, 959, 5)):
        reprojected = (project_ray if model == "plumb_bob" else project_fisheye)(camera.ray(pixel), d)
        assert reprojected == pytest.approx(pixel, abs=0.01)


def test_a_pixel_outside_the_range_of_the_distortion_model_has_no_ray():
    # r - 0.4 r^3 has a maximum of 0.61.
    assert math.isnan(
        Camera.from_message(build_camera_info(d=[-0.4, 0, 0, 0, 0])).ray((650 + 0.7 * 700, 470)).x
    )


@given(st.tuples(st.integers(1, 4), st.integers(1, 4)), st.integers(0, 400), st.integers(0, 300))
def test_a_binned_pixel_has_the_ray_through_the_centroid_of_its_bin(binning, left, top):
    d = (-0.2, 0.05, 0, 0, 0)
    camera = Camera.from_message(build_camera_info(d=d, binning=binning, roi=(left, top, 480, 360)))
    assert camera.check_calibration(480 // binning[0], 360 // binning[1]) is None
    centroid = [
        offset + np.mean(range(50 * size, 51 * size))
        for offset, size in zip((left, top), binning, strict=True)
    ]
    assert project_ray(camera.ray((50, 50)), d) == pytest.approx(centroid, abs=1e-3)


@given(rays(40))
def test_a_rectified_image_uses_p_and_no_distortion(ray):
    camera = Camera.from_message(build_camera_info(d=[-0.3, 0.1, 0, 0, 0]))
    assert camera.ray(project_ray(ray, k=P[:, :3].copy()), rectified=True) == pytest.approx(ray, abs=1e-9)


@pytest.mark.parametrize("k", [K * 0, K * math.nan])
def test_an_uncalibrated_camera_is_none(k):
    assert Camera.from_message(build_camera_info(k=k)) is None


@pytest.mark.parametrize(
    ("message", "size", "rectified", "cause"),
    [
        (build_camera_info(), (640, 480), False, "1280x960"),
        (build_camera_info("double_sphere", [0.1, 0.5]), (1280, 960), False, "distortion"),
        (build_camera_info(d=[math.nan] * 5), (1280, 960), False, "distortion"),
        (build_camera_info("equidistant", [0.1] * 5), (1280, 960), False, "distortion"),
        (build_camera_info(p=P * 0), (1280, 960), True, "image_rectified"),
    ],
)
def test_a_calibration_that_does_not_apply_reports_the_cause(message, size, rectified, cause):
    assert cause in Camera.from_message(message).check_calibration(*size, rectified=rectified)


def test_a_ros_1_message_without_a_model_is_a_pinhole():
    fields = {
        name.upper() if len(name) == 1 else name: value for name, value in vars(build_camera_info("")).items()
    }
    assert Camera.from_message(SimpleNamespace(**fields)).ray((650, 470)) == (0, 0, 1)


def test_the_cache_deserializes_only_a_changed_calibration():
    deserialized = []

    def deserialize(data):
        deserialized.append(data)
        if data.endswith(b"corrupt"):
            raise ValueError("corrupt")
        return build_camera_info()

    cache = CameraInfoCache(deserialize)
    cache.update(b"stamp 000001 calibration")
    cache.update(b"stamp 000002 calibration")
    assert (len(deserialized), cache.camera.width) == (1, 1280)
    with pytest.raises(ValueError, match="corrupt"):
        cache.update(b"stamp 000003 corrupt")
    assert cache.camera is None
