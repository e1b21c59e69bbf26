"""The robot messages with rosbags' classes. The node's tests cover rclpy's."""

import math
from dataclasses import replace

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

from eye_detection_ros import Box, Eye, EyeState, Face, Gaze, HeadPose, Lids, Point
from eye_detection_ros.geometry import add_3d_positions, compute_gaze_direction, compute_head_direction
from eye_detection_ros.results import UNKNOWN_GAZE, Vector
from eye_detection_ros.robot_messages import MARKER_ARRAY, TF_MESSAGE, RobotMessageFactory

STORE = get_typestore(Stores.ROS2_HUMBLE)
EYE = Eye(Point(0, 0), Box(0, 0, 1, 1), EyeState.OPEN, 0.8, 1.0, Lids(*[Point(0, 0)] * 4))
UNLOCATED_FACE = Face(3, Box(0, 0, 1, 1), 1.0, EYE, EYE, HeadPose(0.4, -0.2, 0.3), Gaze(-0.1, 0.2))
RAYS = [Vector(math.sin(angle), 0.0, math.cos(angle)) for angle in (0.4, 0.45)]
FACE = add_3d_positions(UNLOCATED_FACE, *RAYS, 0.063)


def build_header(stamp_ms=0):
    stamp = STORE.types["builtin_interfaces/msg/Time"](*divmod(stamp_ms * 10**6, 10**9))
    return STORE.types["std_msgs/msg/Header"](stamp, "camera")


def round_trip(message, message_type):
    return STORE.deserialize_cdr(STORE.serialize_cdr(message, message_type), message_type)


@pytest.fixture
def factory():
    return RobotMessageFactory(STORE.types.__getitem__)


def test_the_gaze_frame_holds_through_a_blink_and_then_follows_the_head(factory):
    closed = replace(FACE, gaze=UNKNOWN_GAZE)
    for stamp_ms, face, expected in (
        (0, FACE, compute_gaze_direction(FACE)),
        (300, closed, compute_gaze_direction(FACE)),
        (600, closed, compute_head_direction(FACE)),
    ):
        head, gaze = round_trip(
            factory.build_tf_message(build_header(stamp_ms), [face], "cam"), TF_MESSAGE
        ).transforms
        assert (head.child_frame_id, gaze.child_frame_id) == ("face_cam_3", "gaze_cam_3")
        rotation = gaze.transform.rotation
        x, y, z, w = rotation.x, rotation.y, rotation.z, rotation.w
        z_axis = np.array([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)])
        assert z_axis == pytest.approx(expected)


def test_markers_replace_the_earlier_ones_and_omit_an_unknown_gaze(factory):
    faces = [FACE, replace(FACE, id=4, gaze=UNKNOWN_GAZE)]
    delete_all, *markers = round_trip(factory.build_marker_array(build_header(), faces), MARKER_ARRAY).markers
    assert delete_all.action == delete_all.DELETEALL
    expected = [(3, "eyes"), (3, "head"), (3, "gaze"), (4, "eyes"), (4, "head")]
    assert [(marker.id, marker.ns) for marker in markers] == expected


def test_a_face_without_a_position_has_no_frames_or_markers(factory):
    assert factory.build_tf_message(build_header(), [UNLOCATED_FACE], "cam").transforms == []
    assert len(factory.build_marker_array(build_header(), [UNLOCATED_FACE]).markers) == 1
