"""Heads are built in 3D with rotation matrices, and must be recovered from their angles and rays."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eye_detection_ros import Box, Eye, EyeState, Face, Gaze, HeadPose, Lids, Point
from eye_detection_ros.geometry import (
    add_3d_positions,
    compute_gaze_direction,
    compute_gaze_orientation,
    compute_head_orientation,
    compute_head_position,
)
from eye_detection_ros.geometry.pose import angles_to_direction, compute_head_direction, direction_to_angles
from eye_detection_ros.results import UNKNOWN_GAZE, UNKNOWN_POSE, Vector

EYE = Eye(Point(0, 0), Box(0, 0, 1, 1), EyeState.OPEN, 0.8, 1.0, Lids(*[Point(0, 0)] * 4))
# Columns: forward, left and up of a face that points at the lens.
FACE_TO_LENS = np.array([[0, 1, 0], [0, 0, -1], [-1, 0, 0]])


def degrees(limit):
    return st.floats(-limit, limit).map(math.radians)


poses = st.builds(HeadPose, degrees(70), degrees(45), degrees(180))
gazes = st.builds(Gaze, degrees(80), degrees(60))
positions = st.builds(
    lambda x, y, z: np.array([x, y, 1]) * z, st.floats(-1, 1), st.floats(-1, 1), st.floats(0.4, 5)
)


def build_rotation(*vector):
    return cv2.Rodrigues(np.array(vector, float))[0]


def to_matrix(quaternion):
    x, y, z, w = quaternion
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def build_face(pose=UNKNOWN_POSE, gaze=UNKNOWN_GAZE):
    return Face(1, Box(0, 0, 1, 1), 1.0, EYE, EYE, pose, gaze)


def build_located_face(position, pose, gaze=UNKNOWN_GAZE, *, mirrored=False):
    """Return the located face, the true rotation of its frame, and the true eye positions."""
    axis = np.cross([0, 0, 1], position)
    off_axis = math.atan2(np.linalg.norm(axis), position[2])
    line_of_sight = build_rotation(*axis / (np.linalg.norm(axis) or 1) * off_axis)
    frame = (
        line_of_sight
        @ build_rotation(0, 0, pose.roll_rad)
        @ build_rotation(0, pose.yaw_rad, 0)
        @ build_rotation(-pose.pitch_rad, 0, 0)
        @ FACE_TO_LENS
    )
    eyes = [position + side * 0.0315 * frame[:, 1] for side in ((1, -1) if mirrored else (-1, 1))]
    rays = [Vector(*(eye / np.linalg.norm(eye))) for eye in eyes]
    return add_3d_positions(build_face(pose, gaze), *rays, 0.063), frame, eyes


@pytest.mark.parametrize(
    ("pose", "nose", "up"),
    [
        ((0, 0, 0), (0, 0, -1), (0, -1, 0)),
        ((90, 0, 0), (-1, 0, 0), (0, -1, 0)),
        ((0, 90, 0), (0, -1, 0), (0, 0, 1)),
        ((0, 0, 90), (0, 0, -1), (1, 0, 0)),
    ],
    ids=["into the lens", "to the image's left", "up", "clockwise"],
)
def test_the_signs_are_as_documented(pose, nose, up):
    face = build_face(HeadPose(*map(math.radians, pose)))
    frame = to_matrix(compute_head_orientation(face))
    assert (*frame[:, 0], *frame[:, 2], *compute_head_direction(face)) == pytest.approx(
        (*nose, *up, *nose), abs=1e-9
    )


@given(positions, poses, st.booleans())
def test_a_head_is_located_at_its_true_position(position, pose, mirrored):
    face, frame, (right, left) = build_located_face(position, pose, mirrored=mirrored)
    tolerance_m = 0.01 * np.linalg.norm(position)
    assert face.right_eye.position_m == pytest.approx(right, abs=tolerance_m)
    assert compute_head_position(face) == pytest.approx(position, abs=tolerance_m)
    assert np.subtract(face.left_eye.position_m, face.right_eye.position_m) == pytest.approx(
        left - right, abs=5e-4
    )
    assert to_matrix(compute_head_orientation(face)) == pytest.approx(frame, abs=0.005)
    assert compute_head_direction(face) == pytest.approx(frame[:, 0], abs=0.005)


@given(positions, poses)
def test_a_look_into_the_lens_points_at_the_camera_from_anywhere(position, pose):
    face, _, _ = build_located_face(position, pose, Gaze(0.0, 0.0))
    assert compute_gaze_direction(face) == pytest.approx(-position / np.linalg.norm(position), abs=0.005)


@given(positions, poses, gazes)
def test_the_gaze_frames_z_is_the_gaze(position, pose, gaze):
    face, _, _ = build_located_face(position, pose, gaze)
    orientation = compute_gaze_orientation(face)
    assert math.hypot(*orientation) == pytest.approx(1)
    assert to_matrix(orientation)[:, 2] == pytest.approx(compute_gaze_direction(face), abs=1e-6)


@given(poses)
def test_a_gaze_along_the_nose_has_the_heads_right_and_down(pose):
    face = build_face(pose, direction_to_angles(compute_head_direction(build_face(pose))))
    forward, left, up = to_matrix(compute_head_orientation(face)).T
    assert (
        pytest.approx(np.array([-left, -up, forward]), abs=1e-6)
        == to_matrix(compute_gaze_orientation(face)).T
    )


@given(gazes)
def test_angles_and_directions_are_inverse(gaze):
    assert direction_to_angles(angles_to_direction(*gaze)) == pytest.approx(gaze, abs=1e-9)


def test_unknown_inputs_give_nan():
    face = build_face()
    for values in (
        compute_head_orientation(face),
        compute_gaze_orientation(face),
        compute_gaze_direction(face),
        compute_head_position(face),
    ):
        assert all(map(math.isnan, values))


def test_eyes_on_one_pixel_have_a_ray_and_no_position():
    eye = add_3d_positions(build_face(), Vector(0, 0, 1), Vector(0, 0, 1), 0.063).left_eye
    assert eye.ray == (0, 0, 1)
    assert math.isnan(eye.position_m.z)
