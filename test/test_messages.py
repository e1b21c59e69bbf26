"""Conversion between results and messages, with rosbags' and rclpy's classes."""

import math
from importlib import import_module

import numpy as np
import pytest

from eye_detection_ros import Box, Eye, EyeState, Face, Gaze, HeadPose, Lids, Point
from eye_detection_ros.driver import (
    Attention,
    Closure,
    DriverState,
    DriverWarning,
    Drowsiness,
    EventKind,
    EyeEvent,
    Visibility,
    WarningCause,
    WarningLevel,
)
from eye_detection_ros.geometry import add_3d_positions
from eye_detection_ros.messages import (
    DRIVER_STATE,
    DRIVER_WARNING,
    EYE_EVENT,
    FACE_ARRAY,
    MessageFactory,
    faces_from_message,
    get_speed_m_s,
)
from eye_detection_ros.pipeline import FrameResult
from eye_detection_ros.recordings.bags.message_types import load_package_definitions, load_package_types
from eye_detection_ros.results import Vector

# Recorded bags depend on these. A new field needs a new message, not a new hash.
TYPE_HASHES = {
    "Box": "97619274fc0bfe324a1e562b732470256ec152290d8875ab5e90b1f58d70345e",
    "DriverState": "2f928a776b0d612078511be3aecf9fb7f92cceaa6192ffbe3995d8936fa0cd62",
    "DriverWarning": "7c4b462c37e382970bab6675affbbba50c479506c1e06d79b860c7c58f960800",
    "Eye": "0ff9f72f7728d52a04cf032bbec98fcd8c16f144dddc335e3c11f6e73172c16d",
    "EyeEvent": "be71b0c73abadb692e09d595b6adf67b4bd81ef440fc59fcda0cd1f7094a9740",
    "Face": "bee9f6f5aa30d05fc07cdcb4fb6527c61f96696a193ce614a8fe798eb5367c2b",
    "FaceArray": "b2521e60f21bcb7a3ec6918eb097a9a0e2d381d880eb71f4cbdf498bf177f30b",
    "Gaze": "336af81bdbf9312463c430a954e43ad79ace9144f61061855549662946101f03",
    "HeadPose": "53510dc7c58412a33e5a0e31824057af8fe6acafafc13d9be39b7975aa609b6d",
    "Lids": "cd5d6bce6924772ca3cdfe8379b934e774c17d47ed789fb8f2bcc2eecbf1cca5",
    "Point2D": "9d5c843d400eac32ca60f652272ff21597a2ab01e2cbf484f2eab0856a6b8360",
}
LIDS = Lids(Point(1.0, 2.0), Point(3.0, 4.0), Point(5.0, 6.0), Point(7.0, 8.0))
RIGHT_EYE = Eye(Point(10.25, 11.5), Box(1.0, 2.0, 3.0, 4.0), EyeState.CLOSED, 0.125, 0.75, LIDS)
LEFT_EYE = Eye(Point(40.25, 12.5), Box(5.0, 6.0, 7.0, 8.0), EyeState.HIDDEN, math.nan, 0.25, LIDS)
FACE_2D = Face(7, Box(0.5, 1.5, 80.0, 90.0), 0.5, RIGHT_EYE, LEFT_EYE)
FACE_3D = add_3d_positions(
    Face(8, FACE_2D.box, 0.5, RIGHT_EYE, LEFT_EYE, HeadPose(0.0, 0.0, 0.0), Gaze(math.pi / 2, 0.0)),
    Vector(-0.28, 0.0, 0.96),
    Vector(0.28, 0.0, 0.96),
    0.056,
)
STATE = DriverState(
    5 * 10**9 + 1, 4 * 10**9, 7, Visibility.NO_FACE, Closure.SLEEP, Attention.GLANCE, *range(8)
)


class RosbagsLibrary:
    lookup = staticmethod(load_package_types().types.__getitem__)

    def round_trip(self, message, name):
        return load_package_types().deserialize_cdr(load_package_types().serialize_cdr(message, name), name)


class RclpyLibrary:
    """Serializes with rclpy and deserializes with rosbags, so both must use the same wire format."""

    def lookup(self, name):
        package, _, class_name = name.split("/")
        return getattr(import_module(f"{package}.msg"), class_name)

    def round_trip(self, message, name):
        from rclpy.serialization import serialize_message

        return load_package_types().deserialize_cdr(serialize_message(message), name)


@pytest.fixture(params=[RosbagsLibrary, pytest.param(RclpyLibrary, marks=pytest.mark.ros)])
def library(request):
    return request.param()


@pytest.fixture
def factory(library):
    return MessageFactory(library.lookup)


def build_face_array(factory, *faces):
    result = FrameResult(1, 640, 480, list(faces), (), STATE)
    return factory.build_face_array(result, factory.build_header(-1, "camera"))


def test_type_hashes_are_pinned():
    hashes = {
        name.rpartition("/")[2]: load_package_types().hash_rihs01(name) for name in load_package_definitions()
    }
    assert hashes == {name: f"RIHS01_{digest}" for name, digest in TYPE_HASHES.items()}


def test_faces_survive_a_round_trip(library, factory):
    message = library.round_trip(build_face_array(factory, FACE_2D, FACE_3D), FACE_ARRAY)
    # NaN is not equal to itself, but has the same repr.
    assert repr(faces_from_message(message)) == repr([FACE_2D, FACE_3D])
    assert (message.image_width, message.image_height, message.header.frame_id) == (640, 480, "camera")
    assert (message.header.stamp.sec, message.header.stamp.nanosec) == (-1, 999_999_999)
    face_2d, face_3d = message.faces
    assert (face_2d.right_eye.state, face_2d.left_eye.state) == (2, 3)
    pose = face_2d.head_pose
    assert all(map(math.isnan, (pose.orientation.w, pose.position_m.z, face_2d.gaze.direction.x)))
    pose = face_3d.head_pose
    assert (pose.orientation.z, pose.position_m.z, face_3d.gaze.direction.x) == pytest.approx(
        (-0.5, 0.096, -1)
    )


def test_a_reused_face_array_keeps_nothing_of_the_previous_frame(library, factory):
    build_face_array(factory, FACE_3D, FACE_3D)
    reused, fresh = (build_face_array(each, FACE_2D) for each in (factory, MessageFactory(library.lookup)))
    assert repr(library.round_trip(reused, FACE_ARRAY)) == repr(library.round_trip(fresh, FACE_ARRAY))


def test_numpy_scalars_and_integers_are_serialized_by_value(library, factory):
    face = Face(np.int64(3), Box(1, np.float32(2), np.int32(3), np.float64(4)), 1, RIGHT_EYE, LEFT_EYE)
    (received,) = faces_from_message(library.round_trip(build_face_array(factory, face), FACE_ARRAY))
    assert (received.id, received.box, received.confidence) == (3, (1, 2, 3, 4), 1)


def test_an_event_keeps_its_fields(library, factory):
    for code, kind in enumerate(EventKind, 1):
        event = EyeEvent(3, 7, True, kind, 2_000_000_005, 1_500_000_000, False)
        sent = library.round_trip(factory.build_event(event, factory.build_header(0, "")), EYE_EVENT)
        assert (sent.id, sent.face_id, sent.driver, sent.kind, sent.ongoing) == (3, 7, True, code, False)
        assert (sent.start.sec, sent.start.nanosec, sent.duration.sec, sent.duration.nanosec) == (
            2,
            5,
            1,
            5e8,
        )


def test_driver_state_keeps_its_fields(library, factory):
    sent = library.round_trip(factory.build_driver_state(STATE, "camera"), DRIVER_STATE)
    assert (sent.header.stamp.sec, sent.header.stamp.nanosec) == (5, 1)
    assert (sent.image_stamp.sec, sent.face_id) == (4, 7)
    assert (sent.visibility, sent.closure, sent.attention) == (3, 4, 3)
    assert [getattr(sent, name) for name in STATE._fields[6:]] == list(range(8))


def test_a_warning_keeps_its_fields(library, factory):
    warning = DriverWarning(WarningLevel.EMERGENCY, WarningCause.SLEEP, "lap", Drowsiness.ALERT, 1)
    message = factory.build_driver_warning(warning, factory.build_header(0, ""))
    sent = library.round_trip(message, DRIVER_WARNING)
    assert [getattr(sent, name) for name in warning._fields] == [3, 2, "lap", 1, 1.0]


@pytest.mark.parametrize(
    ("field", "enum"),
    [
        ("visibility", Visibility),
        ("closure", Closure),
        ("attention", Attention),
        ("level", WarningLevel),
        ("cause", WarningCause),
        ("drowsiness", Drowsiness),
    ],
)
def test_each_enum_member_maps_to_the_constant_named_after_its_value(field, enum):
    factory = MessageFactory(RosbagsLibrary.lookup)
    for member in enum:
        if field in STATE._fields:
            message = factory.build_driver_state(STATE._replace(**{field: member}), "")
        else:
            message = factory.build_driver_warning(DriverWarning(**{field: member}), None)
        assert getattr(message, field) == getattr(message, f"{field}_{member.value}".upper())


@pytest.mark.ros
def test_speed_is_the_magnitude_of_the_linear_velocity():
    from geometry_msgs.msg import TwistStamped
    from nav_msgs.msg import Odometry

    twist, odometry = TwistStamped(), Odometry()
    for velocity in (twist.twist.linear, odometry.twist.twist.linear):
        velocity.x, velocity.y = -3.0, 4.0
    assert get_speed_m_s(twist) == get_speed_m_s(odometry) == 5.0
