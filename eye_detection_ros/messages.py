"""Conversion between results and ROS messages, for both rclpy's and rosbags' message classes."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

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
from eye_detection_ros.geometry import compute_gaze_direction, compute_head_orientation, compute_head_position
from eye_detection_ros.pipeline import FrameResult
from eye_detection_ros.results import Box, Eye, EyeState, Face, Gaze, HeadPose, Lids, Point, Vector

FACE_ARRAY = "eye_detection_ros/msg/FaceArray"
EYE_EVENT = "eye_detection_ros/msg/EyeEvent"
DRIVER_STATE = "eye_detection_ros/msg/DriverState"
DRIVER_WARNING = "eye_detection_ros/msg/DriverWarning"
SPEED_MESSAGE_TYPES = frozenset({"geometry_msgs/msg/TwistStamped", "nav_msgs/msg/Odometry"})

Lookup = Callable[[str], Any]
"""Maps a type name such as `std_msgs/msg/Header` to its class."""

_Member = TypeVar("_Member")

# Each table maps an enum's members to the names of their constants in the message definition.
_EYE_STATE_CONSTANTS = {
    EyeState.OPEN: "OPEN",
    EyeState.CLOSED: "CLOSED",
    EyeState.HIDDEN: "HIDDEN",
}
_EVENT_KIND_CONSTANTS = {
    EventKind.BLINK: "BLINK",
    EventKind.CLOSURE: "CLOSURE",
    EventKind.MICROSLEEP: "MICROSLEEP",
    EventKind.SLEEP: "SLEEP",
    EventKind.UNRESPONSIVE: "UNRESPONSIVE",
    EventKind.GLANCE: "GLANCE",
    EventKind.LONG_GLANCE: "LONG_GLANCE",
    EventKind.REPEATED_GLANCES: "REPEATED_GLANCES",
    EventKind.EYE_CONTACT: "EYE_CONTACT",
}
_VISIBILITY_CONSTANTS = {
    Visibility.VISIBLE: "VISIBILITY_VISIBLE",
    Visibility.EYES_HIDDEN: "VISIBILITY_EYES_HIDDEN",
    Visibility.NO_FACE: "VISIBILITY_NO_FACE",
    Visibility.NO_IMAGES: "VISIBILITY_NO_IMAGES",
    Visibility.BAD_STAMPS: "VISIBILITY_BAD_STAMPS",
    Visibility.FROZEN: "VISIBILITY_FROZEN",
    Visibility.BLOCKED: "VISIBILITY_BLOCKED",
}
_CLOSURE_CONSTANTS = {
    Closure.UNKNOWN: "CLOSURE_UNKNOWN",
    Closure.OPEN: "CLOSURE_OPEN",
    Closure.CLOSED: "CLOSURE_CLOSED",
    Closure.MICROSLEEP: "CLOSURE_MICROSLEEP",
    Closure.SLEEP: "CLOSURE_SLEEP",
    Closure.UNRESPONSIVE: "CLOSURE_UNRESPONSIVE",
}
_ATTENTION_CONSTANTS = {
    Attention.UNKNOWN: "ATTENTION_UNKNOWN",
    Attention.UNCALIBRATED: "ATTENTION_UNCALIBRATED",
    Attention.ATTENTIVE: "ATTENTION_ATTENTIVE",
    Attention.GLANCE: "ATTENTION_GLANCE",
    Attention.LONG_GLANCE: "ATTENTION_LONG_GLANCE",
    Attention.REPEATED_GLANCES: "ATTENTION_REPEATED_GLANCES",
    Attention.UNRESPONSIVE: "ATTENTION_UNRESPONSIVE",
}
_WARNING_LEVEL_CONSTANTS = {
    WarningLevel.NONE: "LEVEL_NONE",
    WarningLevel.ADVISORY: "LEVEL_ADVISORY",
    WarningLevel.WARNING: "LEVEL_WARNING",
    WarningLevel.EMERGENCY: "LEVEL_EMERGENCY",
    WarningLevel.UNAVAILABLE: "LEVEL_UNAVAILABLE",
}
_WARNING_CAUSE_CONSTANTS = {
    WarningCause.NONE: "CAUSE_NONE",
    WarningCause.MICROSLEEP: "CAUSE_MICROSLEEP",
    WarningCause.SLEEP: "CAUSE_SLEEP",
    WarningCause.UNRESPONSIVE: "CAUSE_UNRESPONSIVE",
    WarningCause.LONG_GLANCE: "CAUSE_LONG_GLANCE",
    WarningCause.REPEATED_GLANCES: "CAUSE_REPEATED_GLANCES",
    WarningCause.DROWSINESS: "CAUSE_DROWSINESS",
    WarningCause.EYES_HIDDEN: "CAUSE_EYES_HIDDEN",
    WarningCause.NO_FACE: "CAUSE_NO_FACE",
    WarningCause.NO_IMAGES: "CAUSE_NO_IMAGES",
    WarningCause.BAD_STAMPS: "CAUSE_BAD_STAMPS",
    WarningCause.FROZEN: "CAUSE_FROZEN",
    WarningCause.BLOCKED: "CAUSE_BLOCKED",
    WarningCause.FRAME_LOSS: "CAUSE_FRAME_LOSS",
    WarningCause.UNCALIBRATED: "CAUSE_UNCALIBRATED",
}
_DROWSINESS_CONSTANTS = {
    Drowsiness.UNKNOWN: "DROWSINESS_UNKNOWN",
    Drowsiness.ALERT: "DROWSINESS_ALERT",
    Drowsiness.DROWSY: "DROWSINESS_DROWSY",
    Drowsiness.VERY_DROWSY: "DROWSINESS_VERY_DROWSY",
}


class MessageFactory:
    """Builds this package's messages from the classes that `lookup` returns.

    Numbers are cast, because rclpy's serializer accepts neither NumPy scalars nor an `int` for a `float64`.
    """

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._time = lookup("builtin_interfaces/msg/Time")
        self._duration = lookup("builtin_interfaces/msg/Duration")
        self._header = lookup("std_msgs/msg/Header")
        self._event = lookup(EYE_EVENT)
        self._state = lookup(DRIVER_STATE)
        self._warning = lookup(DRIVER_WARNING)
        self._eye_states = _resolve_constants(lookup("eye_detection_ros/msg/Eye"), _EYE_STATE_CONSTANTS)
        self._event_kinds = _resolve_constants(self._event, _EVENT_KIND_CONSTANTS)
        self._visibilities = _resolve_constants(self._state, _VISIBILITY_CONSTANTS)
        self._closures = _resolve_constants(self._state, _CLOSURE_CONSTANTS)
        self._attentions = _resolve_constants(self._state, _ATTENTION_CONSTANTS)
        self._warning_levels = _resolve_constants(self._warning, _WARNING_LEVEL_CONSTANTS)
        self._warning_causes = _resolve_constants(self._warning, _WARNING_CAUSE_CONSTANTS)
        self._drowsiness_levels = _resolve_constants(self._warning, _DROWSINESS_CONSTANTS)
        self._face_pool: list[Any] = []
        self._face_array = lookup(FACE_ARRAY)(
            header=self.build_header(0, ""), image_width=0, image_height=0, faces=[]
        )

    def build_header(self, stamp_ns: int, frame_id: str) -> Any:
        return self._header(stamp=self._build_time(stamp_ns), frame_id=frame_id)

    def build_face_array(self, result: FrameResult, header: Any) -> Any:
        """Return a `FaceArray` that is valid until the next call, which overwrites it.

        rclpy's constructors create a default for every nested field, even one that is passed in. Reusing the
        messages avoids about 100 allocations a face.
        """
        while len(self._face_pool) < len(result.faces):
            self._face_pool.append(self._allocate_face())
        message = self._face_array
        message.header = header
        message.image_width = int(result.width)
        message.image_height = int(result.height)
        message.faces = face_messages = self._face_pool[: len(result.faces)]
        for face_message, face in zip(face_messages, result.faces, strict=True):
            self._write_face(face_message, face)
        return message

    def build_event(self, event: EyeEvent, header: Any) -> Any:
        seconds, nanoseconds = divmod(int(event.duration_ns), 10**9)
        return self._event(
            header=header,
            id=int(event.id),
            face_id=int(event.face_id),
            driver=bool(event.driver),
            kind=self._event_kinds[event.kind],
            start=self._build_time(event.start_ns),
            duration=self._duration(sec=seconds, nanosec=nanoseconds),
            ongoing=bool(event.ongoing),
        )

    def build_driver_state(self, state: DriverState, frame_id: str) -> Any:
        return self._state(
            header=self.build_header(state.stamp_ns, frame_id),
            image_stamp=self._build_time(state.image_stamp_ns),
            face_id=int(state.face_id),
            visibility=self._visibilities[state.visibility],
            closure=self._closures[state.closure],
            attention=self._attentions[state.attention],
            relative_openness=float(state.relative_openness),
            closure_s=float(state.closure_s),
            perclos=float(state.perclos),
            perclos_coverage=float(state.perclos_coverage),
            blink_rate_per_min=float(state.blink_rate_per_min),
            off_forward_rad=float(state.off_forward_rad),
            glance_s=float(state.glance_s),
            away_s=float(state.away_s),
        )

    def build_driver_warning(self, warning: DriverWarning, header: Any) -> Any:
        return self._warning(
            header=header,
            level=self._warning_levels[warning.level],
            cause=self._warning_causes[warning.cause],
            gaze_zone=str(warning.gaze_zone),
            drowsiness=self._drowsiness_levels[warning.drowsiness],
            calibration_progress=float(warning.calibration_progress),
        )

    def _build_time(self, stamp_ns: int) -> Any:
        seconds, nanoseconds = divmod(int(stamp_ns), 10**9)
        return self._time(sec=seconds, nanosec=nanoseconds)

    def _allocate_face(self) -> Any:
        """Return a `Face` message filled with zeros. rosbags' constructors require every field."""

        def allocate(name: str, float_fields: str, **fields: Any) -> Any:
            package, _, class_name = name.rpartition("/")
            message_class = self._lookup(f"{package or 'eye_detection_ros'}/msg/{class_name}")
            return message_class(**dict.fromkeys(float_fields.split(), 0.0), **fields)

        def allocate_eye() -> Any:
            lids = {name: allocate("Point2D", "x y") for name in ("outer", "inner", "upper", "lower")}
            return allocate(
                "Eye",
                "openness confidence",
                center=allocate("Point2D", "x y"),
                region=allocate("Box", "x y width height"),
                state=0,
                lids=allocate("Lids", "", **lids),
                ray=allocate("geometry_msgs/Vector3", "x y z"),
                position_m=allocate("geometry_msgs/Point", "x y z"),
            )

        return allocate(
            "Face",
            "confidence",
            id=0,
            box=allocate("Box", "x y width height"),
            head_pose=allocate(
                "HeadPose",
                "yaw_rad pitch_rad roll_rad",
                orientation=allocate("geometry_msgs/Quaternion", "x y z w"),
                position_m=allocate("geometry_msgs/Point", "x y z"),
            ),
            gaze=allocate("Gaze", "yaw_rad pitch_rad", direction=allocate("geometry_msgs/Vector3", "x y z")),
            right_eye=allocate_eye(),
            left_eye=allocate_eye(),
        )

    def _write_face(self, message: Any, face: Face) -> None:
        message.id = int(face.id)
        message.confidence = float(face.confidence)
        _write_box(message.box, face.box)
        pose, gaze = message.head_pose, message.gaze
        pose.yaw_rad, pose.pitch_rad, pose.roll_rad = map(float, face.head_pose)
        rotation = pose.orientation
        rotation.x, rotation.y, rotation.z, rotation.w = map(float, compute_head_orientation(face))
        _write_vector(pose.position_m, compute_head_position(face))
        gaze.yaw_rad, gaze.pitch_rad = map(float, face.gaze)
        _write_vector(gaze.direction, compute_gaze_direction(face))
        self._write_eye(message.right_eye, face.right_eye)
        self._write_eye(message.left_eye, face.left_eye)

    def _write_eye(self, message: Any, eye: Eye) -> None:
        message.state = self._eye_states[eye.state]
        message.openness = float(eye.openness)
        message.confidence = float(eye.confidence)
        lids = message.lids
        _write_point(message.center, eye.center)
        _write_point(lids.outer, eye.lids.outer)
        _write_point(lids.inner, eye.lids.inner)
        _write_point(lids.upper, eye.lids.upper)
        _write_point(lids.lower, eye.lids.lower)
        _write_box(message.region, eye.region)
        _write_vector(message.ray, eye.ray)
        _write_vector(message.position_m, eye.position_m)


def get_speed_m_s(message: Any) -> float:
    """Return the magnitude of the linear velocity in a `TwistStamped` or an `Odometry` message."""
    velocity = getattr(message.twist, "twist", message.twist).linear
    return math.hypot(velocity.x, velocity.y, velocity.z)


def faces_from_message(message: Any) -> list[Face]:
    """Return the faces in a recorded or received `FaceArray`."""
    return [
        Face(
            face.id,
            _read_box(face.box),
            face.confidence,
            _read_eye(face.right_eye),
            _read_eye(face.left_eye),
            HeadPose(face.head_pose.yaw_rad, face.head_pose.pitch_rad, face.head_pose.roll_rad),
            Gaze(face.gaze.yaw_rad, face.gaze.pitch_rad),
        )
        for face in message.faces
    ]


def _resolve_constants(message_class: Any, constant_names: Mapping[_Member, str]) -> dict[_Member, int]:
    return {member: getattr(message_class, name) for member, name in constant_names.items()}


def _write_point(message: Any, point: Point) -> None:
    message.x, message.y = float(point.x), float(point.y)


def _write_vector(message: Any, vector: Vector) -> None:
    message.x, message.y, message.z = float(vector.x), float(vector.y), float(vector.z)


def _write_box(message: Any, box: Box) -> None:
    message.x, message.y, message.width, message.height = map(float, box)


def _read_box(box: Any) -> Box:
    return Box(box.x, box.y, box.width, box.height)


def _read_eye(eye: Any) -> Eye:
    lids = (eye.lids.outer, eye.lids.inner, eye.lids.upper, eye.lids.lower)
    return Eye(
        Point(eye.center.x, eye.center.y),
        _read_box(eye.region),
        {eye.OPEN: EyeState.OPEN, eye.CLOSED: EyeState.CLOSED}.get(eye.state, EyeState.HIDDEN),
        eye.openness,
        eye.confidence,
        Lids(*(Point(point.x, point.y) for point in lids)),
        *(Vector(vector.x, vector.y, vector.z) for vector in (eye.ray, eye.position_m)),
    )
