"""Conversion of results to standard ROS messages for robots, for rclpy's classes and for rosbags'."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from eye_detection_ros.geometry import (
    Quaternion,
    compute_gaze_direction,
    compute_gaze_orientation,
    compute_head_direction,
    compute_head_orientation,
    compute_head_position,
)
from eye_detection_ros.geometry.pose import direction_to_angles
from eye_detection_ros.interaction import Target
from eye_detection_ros.results import UNKNOWN_VECTOR, Eye, EyeState, Face, Gaze, Vector, is_known

TF_MESSAGE = "tf2_msgs/msg/TFMessage"
MARKER_ARRAY = "visualization_msgs/msg/MarkerArray"
DETECTION_ARRAY = "vision_msgs/msg/Detection2DArray"
POINT_STAMPED = "geometry_msgs/msg/PointStamped"
_MARKER = "visualization_msgs/msg/Marker"

_Color = tuple[float, float, float]

_ORIGIN = Vector(0.0, 0.0, 0.0)
_IDENTITY_ROTATION = Quaternion(0.0, 0.0, 0.0, 1.0)
# The gaze frame keeps the last measured gaze for the duration of a blink, and then follows the head.
_GAZE_HOLD_NS = 500_000_000

_EYE_COLORS: dict[EyeState, _Color] = {
    EyeState.OPEN: (0.1, 0.8, 0.2),
    EyeState.CLOSED: (0.9, 0.1, 0.1),
    EyeState.HIDDEN: (0.6, 0.6, 0.6),
}
_HEAD_COLOR = (0.0, 0.5, 1.0)
_GAZE_COLOR = (1.0, 0.8, 0.0)
_EYEBALL_SCALE_M = Vector(0.024, 0.024, 0.024)
# Shaft diameter, head diameter and head length.
_HEAD_ARROW_SCALE_M = Vector(0.01, 0.02, 0.03)
_GAZE_ARROW_SCALE_M = Vector(0.005, 0.015, 0.03)
_HEAD_ARROW_LENGTH_M = 0.15
_GAZE_ARROW_LENGTH_M = 0.4
_MARKER_LIFETIME_S = 1


def format_face_name(prefix: str, face_id: int) -> str:
    """Return the REP 155 id of a face."""
    return f"{prefix}_{face_id}"


class RobotMessageFactory:
    """Builds the robot messages of one stream. They share their constant parts, so do not modify them.

    RViz and tf2 reject a whole message for one NaN, so anything unknown is omitted.
    """

    def __init__(self, lookup: Callable[[str], Any]) -> None:
        """`lookup` maps a name such as `std_msgs/msg/Header` to its class. It is called on first use."""
        self._lookup = cache(lookup)
        self._last_gazes: dict[int, tuple[int, Gaze]] = {}

    def build_tf_message(self, header: Any, faces: Sequence[Face], prefix: str) -> Any:
        """Return REP 155's frames `face_NAME` and `gaze_NAME`, as children of `header.frame_id`.

        Call it for consecutive frames: during a blink, the gaze frame uses an earlier frame's gaze.
        """
        stamp_ns = header.stamp.sec * 10**9 + header.stamp.nanosec
        self._last_gazes = {
            face_id: entry
            for face_id, entry in self._last_gazes.items()
            if 0 <= stamp_ns - entry[0] <= _GAZE_HOLD_NS
        }
        transforms = []
        for face in faces:
            position = compute_head_position(face)
            name = format_face_name(prefix, face.id)
            for frame_id, orientation in (
                (f"face_{name}", compute_head_orientation(face)),
                (f"gaze_{name}", compute_gaze_orientation(self._fill_gaze(face, stamp_ns))),
            ):
                if is_known(position) and is_known(orientation):
                    transforms.append(self._build_transform(header, frame_id, position, orientation))
        return self._lookup(TF_MESSAGE)(transforms=transforms)

    def build_marker_array(self, header: Any, faces: Sequence[Face]) -> Any:
        """Return markers for the eyes, head direction and gaze, which replace all earlier markers."""
        marker_class = self._lookup(_MARKER)
        styles = self._marker_styles
        markers = [marker_class(header=header, id=0, points=[], colors=[], **styles["delete_all"])]
        for face in faces:
            start = compute_head_position(face)
            if not is_known(start):
                continue
            eyes = (face.right_eye, face.left_eye)
            points = [self._build_point(eye.position_m) for eye in eyes]
            colors = [self._build_color(_EYE_COLORS[eye.state]) for eye in eyes]
            markers.append(
                marker_class(header=header, id=face.id, points=points, colors=colors, **styles["eyes"])
            )
            for namespace, direction, length_m in (
                ("head", compute_head_direction(face), _HEAD_ARROW_LENGTH_M),
                ("gaze", compute_gaze_direction(face), _GAZE_ARROW_LENGTH_M),
            ):
                if is_known(direction):
                    end = Vector(
                        *(origin + length_m * step for origin, step in zip(start, direction, strict=True))
                    )
                    points = [self._build_point(start), self._build_point(end)]
                    markers.append(
                        marker_class(header=header, id=face.id, points=points, colors=[], **styles[namespace])
                    )
        return self._lookup(MARKER_ARRAY)(markers=markers)

    def build_detection_array(self, header: Any, faces: Sequence[Face]) -> Any:
        """Return two detections for each face, with the classes `right_eye` and `left_eye`."""
        detections = [
            self._build_detection(header, face.id, class_id, eye)
            for face in faces
            for class_id, eye in (("right_eye", face.right_eye), ("left_eye", face.left_eye))
        ]
        return self._lookup(DETECTION_ARRAY)(header=header, detections=detections)

    def build_target(self, header: Any, target: Target) -> Any:
        """Return the point between the eyes of `target`, whose position must be known."""
        return self._lookup(POINT_STAMPED)(header=header, point=self._build_point(target.position_m))

    def _fill_gaze(self, face: Face, stamp_ns: int) -> Face:
        """Return `face` with its last measured gaze, or else its head direction, if its gaze is unknown."""
        if is_known(face.gaze):
            self._last_gazes[face.id] = stamp_ns, face.gaze
            return face
        if face.id in self._last_gazes:
            return replace(face, gaze=self._last_gazes[face.id][1])
        # Without a ray, the head direction stays relative to the line of sight, as a gaze is.
        unlocated = replace(face, right_eye=replace(face.right_eye, ray=UNKNOWN_VECTOR))
        return replace(face, gaze=direction_to_angles(compute_head_direction(unlocated)))

    @cached_property
    def _marker_styles(self) -> dict[str, dict[str, Any]]:
        """The constant fields of each kind of marker. rosbags' classes have no default values."""
        lookup = self._lookup
        marker_class = lookup(_MARKER)
        no_data = np.empty(0, np.uint8)
        no_header = lookup("std_msgs/msg/Header")(
            stamp=lookup("builtin_interfaces/msg/Time")(sec=0, nanosec=0), frame_id=""
        )
        common_fields = {
            "pose": self._build_pose(_ORIGIN),
            "lifetime": lookup("builtin_interfaces/msg/Duration")(sec=_MARKER_LIFETIME_S, nanosec=0),
            "frame_locked": False,
            "texture_resource": "",
            "texture": lookup("sensor_msgs/msg/CompressedImage")(header=no_header, format="", data=no_data),
            "uv_coordinates": [],
            "text": "",
            "mesh_resource": "",
            "mesh_file": lookup("visualization_msgs/msg/MeshFile")(filename="", data=no_data),
            "mesh_use_embedded_materials": False,
        }

        def build_style(namespace: str, shape: int, scale_m: Vector, color: _Color) -> dict[str, Any]:
            return {
                **common_fields,
                "ns": namespace,
                "type": shape,
                "action": marker_class.ADD,
                "scale": self._build_vector(scale_m),
                "color": self._build_color(color),
            }

        return {
            "delete_all": {
                **build_style("", marker_class.ARROW, _ORIGIN, _HEAD_COLOR),
                "action": marker_class.DELETEALL,
            },
            "eyes": build_style(
                "eyes", marker_class.SPHERE_LIST, _EYEBALL_SCALE_M, _EYE_COLORS[EyeState.OPEN]
            ),
            "head": build_style("head", marker_class.ARROW, _HEAD_ARROW_SCALE_M, _HEAD_COLOR),
            "gaze": build_style("gaze", marker_class.ARROW, _GAZE_ARROW_SCALE_M, _GAZE_COLOR),
        }

    def _build_transform(self, header: Any, frame_id: str, position: Vector, orientation: Quaternion) -> Any:
        transform = self._lookup("geometry_msgs/msg/Transform")(
            translation=self._build_vector(position), rotation=self._build_quaternion(orientation)
        )
        return self._lookup("geometry_msgs/msg/TransformStamped")(
            header=header, child_frame_id=frame_id, transform=transform
        )

    def _build_detection(self, header: Any, face_id: int, class_id: str, eye: Eye) -> Any:
        lookup = self._lookup
        # A 2D detector leaves the pose at the origin, and subscribers expect that rather than NaN.
        pose = lookup("geometry_msgs/msg/PoseWithCovariance")(
            pose=self._build_pose(eye.position_m if is_known(eye.position_m) else _ORIGIN),
            covariance=np.zeros(36),
        )
        hypothesis = lookup("vision_msgs/msg/ObjectHypothesis")(
            class_id=class_id, score=float(eye.confidence)
        )
        result = lookup("vision_msgs/msg/ObjectHypothesisWithPose")(hypothesis=hypothesis, pose=pose)
        x, y = map(float, eye.region.center)
        box = lookup("vision_msgs/msg/BoundingBox2D")(
            center=lookup("vision_msgs/msg/Pose2D")(
                position=lookup("vision_msgs/msg/Point2D")(x=x, y=y), theta=0.0
            ),
            size_x=float(eye.region.width),
            size_y=float(eye.region.height),
        )
        return lookup("vision_msgs/msg/Detection2D")(
            header=header, results=[result], bbox=box, id=f"{face_id}/{class_id}"
        )

    def _build_pose(self, position: Vector) -> Any:
        return self._lookup("geometry_msgs/msg/Pose")(
            position=self._build_point(position), orientation=self._build_quaternion(_IDENTITY_ROTATION)
        )

    def _build_point(self, point: Vector) -> Any:
        x, y, z = map(float, point)
        return self._lookup("geometry_msgs/msg/Point")(x=x, y=y, z=z)

    def _build_vector(self, vector: Vector) -> Any:
        x, y, z = map(float, vector)
        return self._lookup("geometry_msgs/msg/Vector3")(x=x, y=y, z=z)

    def _build_quaternion(self, rotation: Quaternion) -> Any:
        x, y, z, w = rotation
        return self._lookup("geometry_msgs/msg/Quaternion")(x=x, y=y, z=z, w=w)

    def _build_color(self, color: _Color) -> Any:
        red, green, blue = color
        return self._lookup("std_msgs/msg/ColorRGBA")(r=red, g=green, b=blue, a=1.0)
