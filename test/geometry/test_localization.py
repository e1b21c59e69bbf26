"""3D positions from depth, checked against the exact labels of ray-cast heads."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.robot_scenes import Head, build_camera, build_face, render_depth
from eye_detection_ros import Config, Point
from eye_detection_ros.errors import ImageError
from eye_detection_ros.geometry import DepthBuffer, DepthImage, compute_head_position, locate_faces

CAMERA = build_camera(1280, 720)
CONFIG = Config()
HEAD = Head(np.array([0.2, -0.1, 1.5]), eye_distance_m=0.055)
FACE = build_face(CAMERA, HEAD)
ESTIMATE = locate_faces([FACE], CAMERA, None, CONFIG)[0]
MAX_ERROR_M = 0.02


@pytest.fixture
def depth_mm():
    return render_depth(CAMERA, HEAD, np.random.default_rng(0))


def assert_is_measured(depth, head=HEAD):
    (face,), depth_used = locate_faces([build_face(CAMERA, head)], CAMERA, depth, CONFIG)
    assert depth_used
    for eye, expected in zip((face.right_eye, face.left_eye), head.pupils_m, strict=True):
        assert math.dist(eye.position_m, expected) < MAX_ERROR_M


def build_depth_message(array, encoding, *, padding=0, offset=0):
    rows = np.pad(array.view(np.uint8), ((0, 0), (0, padding)))
    return SimpleNamespace(
        height=array.shape[0],
        width=array.shape[1],
        encoding=encoding,
        is_bigendian=array.dtype.byteorder == ">",
        step=rows.shape[1],
        data=memoryview(bytes(offset) + rows.tobytes())[offset:],
    )


@pytest.mark.parametrize("distance_m", [0.5, 1.5, 3.0])
@pytest.mark.parametrize("eye_distance_m", [0.054, 0.072])
@pytest.mark.parametrize(
    ("yaw_deg", "has_glasses", "wall_offset_m"), [(0, False, 1.0), (0, True, 1.0), (-45, False, 0.25)]
)
def test_pupils_are_within_2_cm_with_noise_and_holes(
    distance_m, eye_distance_m, yaw_deg, has_glasses, wall_offset_m
):
    head = Head(
        np.array([0.3, -0.1, 1.0]) * distance_m, eye_distance_m, math.radians(yaw_deg), 0.2, has_glasses
    )
    assert_is_measured(
        render_depth(CAMERA, head, np.random.default_rng(0), wall_offset_m=wall_offset_m), head
    )


def test_without_depth_the_position_scales_with_eye_distance_m():
    assert compute_head_position(ESTIMATE[0]) == pytest.approx(HEAD.position_m * 63 / 55, rel=0.005)


def test_an_occluder_over_a_third_of_the_face_does_not_move_it(depth_mm):
    depth_mm[:, : round(FACE.right_eye.center.x + 8)] = 1200
    assert_is_measured(depth_mm)


def test_depth_at_half_the_resolution_is_used(depth_mm):
    assert_is_measured(depth_mm[::2, ::2])


@pytest.mark.parametrize("hole", [0.0, math.nan, math.inf, -math.inf])
def test_float_depth_is_in_meters_with_any_hole_value(depth_mm, hole):
    assert_is_measured(np.where(depth_mm, depth_mm / 1000, hole).astype(np.float32))


@pytest.mark.parametrize(
    ("dtype", "encoding"), [("<u2", "16UC1"), (">u2", "16UC1"), ("<u2", "mono16"), (">f4", "32FC1")]
)
def test_a_padded_and_unaligned_message_is_read(depth_mm, dtype, encoding):
    array = (depth_mm / 1000 if encoding == "32FC1" else depth_mm).astype(dtype)
    assert_is_measured(DepthImage.from_message(build_depth_message(array, encoding, padding=3, offset=1)))


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"encoding": "rgb8"}, "rgb8"),
        ({"step": 4}, "step"),
        ({"data": b"12"}, "bytes"),
        ({"height": 0}, "empty"),
    ],
)
def test_an_invalid_message_is_rejected(fields, expected_message):
    message = build_depth_message(np.ones((4, 4), np.uint16), "16UC1")
    with pytest.raises(ImageError, match=expected_message):
        DepthImage.from_message(SimpleNamespace(**{**vars(message), **fields}))


@pytest.mark.parametrize("depth", [np.ones((4, 4), np.uint8), np.ones((4, 4, 3), np.float32), [[1.0]]])
def test_an_invalid_array_is_rejected(depth):
    with pytest.raises(ImageError, match="depth"):
        locate_faces([], None, depth, CONFIG)


@pytest.mark.parametrize("depth", [np.zeros((720, 1280), np.uint16), np.full((480, 848), 1500, np.uint16)])
def test_empty_or_unaligned_depth_falls_back_to_the_estimate(depth):
    assert locate_faces([FACE], CAMERA, depth, CONFIG) == (ESTIMATE, False)


def test_a_face_that_moved_since_the_depth_image_is_kept():
    earlier_head = replace(HEAD, position_m=HEAD.position_m + np.array([0.14, 0.0, 0.0]))
    depth = render_depth(CAMERA, earlier_head, np.random.default_rng(0), wall_offset_m=3.0)
    assert locate_faces([FACE], CAMERA, depth, CONFIG) == (ESTIMATE, False)


def test_a_face_nearer_than_the_sensors_range_is_kept():
    depth = render_depth(CAMERA, HEAD, np.random.default_rng(0), wall_offset_m=3.0)
    depth[depth < 4000] = 0
    assert locate_faces([FACE], CAMERA, depth, CONFIG) == (ESTIMATE, False)


@pytest.mark.parametrize(
    ("eye_distance_m", "is_kept"), [(0.025, False), (0.04, True), (0.08, True), (0.12, False)]
)
def test_a_flat_print_is_rejected_only_at_an_impossible_size(eye_distance_m, is_kept):
    face = build_face(CAMERA, replace(HEAD, eye_distance_m=eye_distance_m))
    faces, depth_used = locate_faces([face], CAMERA, np.full((720, 1280), 1500, np.uint16), CONFIG)
    assert (len(faces), depth_used) == (int(is_kept), True)


@pytest.mark.parametrize("x", [math.nan, -1e9, 1e9])
def test_a_pupil_outside_the_image_falls_back_to_the_estimate(depth_mm, x):
    face = replace(FACE, right_eye=replace(FACE.right_eye, center=Point(x, 0.0)))
    faces, _ = locate_faces([face], CAMERA, depth_mm, CONFIG)
    assert len(faces) == 1


def test_locating_keeps_the_other_fields_of_a_face(depth_mm):
    (face,), _ = locate_faces([replace(FACE, nose_tip=Point(1.0, 2.0))], CAMERA, depth_mm, CONFIG)
    assert (face.nose_tip, face.head_pose, face.left_eye.lids) == ((1, 2), FACE.head_pose, FACE.left_eye.lids)


def test_the_buffer_returns_the_nearest_stamp_within_70_ms():
    buffer = DepthBuffer()
    assert buffer.find(0) is None
    for stamp_ms in (1000, 1066, 1033):
        buffer.add(stamp_ms * 10**6, stamp_ms)
    matches = [buffer.find(stamp_ms * 10**6) for stamp_ms in (900, 1000, 1040, 1130, 1140)]
    assert matches == [None, 1000, 1033, 1066, None]


def test_the_last_depth_image_expires_even_if_all_stamps_are_zero():
    buffer = DepthBuffer()
    buffer.add(0, "depth")
    matches = [buffer.find(0) for _ in range(60)]
    assert (matches[0], matches[-1]) == ("depth", None)
