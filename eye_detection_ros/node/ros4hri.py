"""The face topics of REP 155 (ROS4HRI): `tracked`, `roi`, `landmarks`, `cropped` and `aligned`."""

import array
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hri_msgs.msg import FacialLandmarks, IdsList, NormalizedPointOfInterest2D, NormalizedRegionOfInterest2D
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.results import ComplexPoint, Eye, EyeState, Face, Point, is_known
from eye_detection_ros.robot_messages import format_face_name

_FACE_IMAGE_SIZE_PX = 128
# A face stays listed through a brief tracking loss, since subscribers discard the state of an unlisted face.
_FACE_TIMEOUT_S = 0.5
_HEARTBEAT_PERIOD_S = 0.5
_PEER_TIMEOUT_S = 4 * _HEARTBEAT_PERIOD_S
_PEER_TOPIC = "/eye_detection/faces_by_camera"
_QUEUE_SIZE = 10

# Indices in `FacialLandmarks`. Each eye has its outline, clockwise from the image-left corner, and its pupil.
_LANDMARK_COUNT = 70
_RIGHT_EYE_INDICES = (*range(36, 42), 68)
_LEFT_EYE_INDICES = (*range(42, 48), 69)
_NOSE_TIP_INDEX = 30
_RIGHT_MOUTH_CORNER_INDEX = 48
_LEFT_MOUTH_CORNER_INDEX = 54
_UNKNOWN_LANDMARK = NormalizedPointOfInterest2D(x=0.0, y=0.0, c=0.0)

# In an aligned image: the inter-ocular distance and the height of the eye line, as fractions of its size.
_ALIGNED_EYE_DISTANCE = 0.36
_ALIGNED_EYE_HEIGHT = 0.38
# Limits the zoom of an aligned image, since yaw foreshortens the inter-ocular distance.
_MAX_ALIGNED_YAW_RAD = math.radians(60)


def build_roi(header: Header, face: Face, frame: Frame) -> Any:
    x, y, width, height = face.box
    xmin, ymin = _normalize_point((x, y), frame)
    xmax, ymax = _normalize_point((x + width, y + height), frame)
    return NormalizedRegionOfInterest2D(
        header=header, xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, c=float(face.confidence)
    )


def build_landmarks(header: Header, face: Face, frame: Frame) -> Any:
    """Return the eye outlines, pupils, nose tip and mouth corners. Unknown points have confidence 0."""
    points: list[tuple[int, tuple[float, float], float]] = [
        (_NOSE_TIP_INDEX, face.nose_tip, face.confidence),
        (_RIGHT_MOUTH_CORNER_INDEX, face.right_mouth_corner, face.confidence),
        (_LEFT_MOUTH_CORNER_INDEX, face.left_mouth_corner, face.confidence),
    ]
    right, left = face.right_eye, face.left_eye
    for eye, indices, outline in (
        (right, _RIGHT_EYE_INDICES, _compute_eye_outline(right, right.lids.outer, right.lids.inner)),
        (left, _LEFT_EYE_INDICES, _compute_eye_outline(left, left.lids.inner, left.lids.outer)),
    ):
        if eye.state is not EyeState.HIDDEN:
            for index, point in zip(indices, (*outline, eye.center), strict=True):
                points.append((index, point, eye.confidence))
    landmarks = [_UNKNOWN_LANDMARK] * _LANDMARK_COUNT
    for index, point, confidence in points:
        if is_known(point):
            x, y = _normalize_point(point, frame)
            landmarks[index] = NormalizedPointOfInterest2D(x=x, y=y, c=float(confidence))
    return FacialLandmarks(header=header, landmarks=landmarks, height=frame.height, width=frame.width)


def build_cropped_image(header: Header, face: Face, frame: Frame) -> Any:
    """Return the face's box, scaled and centered."""
    step = max(face.box.width, face.box.height) / _FACE_IMAGE_SIZE_PX
    return _build_face_image(header, frame, complex(*face.box.center), complex(step))


def build_aligned_image(header: Header, face: Face, frame: Frame) -> Any:
    """Return the face rotated so that its eyes are level, and scaled by the inter-ocular distance."""
    right, left = complex(*face.right_eye.center), complex(*face.left_eye.center)
    yaw = (
        0.0 if math.isnan(face.head_pose.yaw_rad) else min(abs(face.head_pose.yaw_rad), _MAX_ALIGNED_YAW_RAD)
    )
    width = (left - right) / (_ALIGNED_EYE_DISTANCE * math.cos(yaw))
    center = (right + left) / 2 + 1j * width * (0.5 - _ALIGNED_EYE_HEIGHT)
    return _build_face_image(header, frame, center, width / _FACE_IMAGE_SIZE_PX)


def _build_face_image(header: Header, frame: Frame, center: ComplexPoint, step: ComplexPoint) -> Any:
    """Return a square crop around `center`, padded with black. `step` is one crop pixel along its x axis."""
    size = _FACE_IMAGE_SIZE_PX
    origin = center - step * (1 + 1j) * (size - 1) / 2
    to_image = (step.real, -step.imag, origin.real, step.imag, step.real, origin.imag)
    data = array.array("B", frame.crop_bgr(to_image, size, size).tobytes())
    return Image(header=header, height=size, width=size, encoding="bgr8", step=3 * size, data=data)


def _compute_eye_outline(eye: Eye, start: Point, end: Point) -> tuple[tuple[float, float], ...]:
    """Return both corners, and two points on the parabola between them through each lid's midpoint."""

    def interpolate_third(near: Point, lid: Point, far: Point) -> tuple[float, float]:
        return (2 * near.x + 8 * lid.x - far.x) / 9, (2 * near.y + 8 * lid.y - far.y) / 9

    upper, lower = eye.lids.upper, eye.lids.lower
    return (
        start,
        interpolate_third(start, upper, end),
        interpolate_third(end, upper, start),
        end,
        interpolate_third(end, lower, start),
        interpolate_third(start, lower, end),
    )


def _normalize_point(point: tuple[float, float], frame: Frame) -> tuple[float, float]:
    x, y = float(point[0] + 0.5) / frame.width, float(point[1] + 0.5) / frame.height
    return min(max(x, 0.0), 1.0), min(max(y, 0.0), 1.0)


_FACE_TOPICS = (
    ("roi", NormalizedRegionOfInterest2D, build_roi),
    ("landmarks", FacialLandmarks, build_landmarks),
    ("cropped", Image, build_cropped_image),
    ("aligned", Image, build_aligned_image),
)


@dataclass(slots=True)
class _FacePublishers:
    publishers: list[Any]
    """One for each of `_FACE_TOPICS`."""
    last_visible_s: float = 0.0


class Ros4HriPublisher:
    """Maintains a namespace of publishers for each tracked face."""

    def __init__(self, node: Node, name_prefix: str) -> None:
        self._node = node
        self._name_prefix = name_prefix
        self._faces: dict[str, _FacePublishers] = {}
        self._aggregator = TrackedFacesAggregator(node, name_prefix)
        self._timer = node.create_timer(
            _HEARTBEAT_PERIOD_S, self._on_heartbeat, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def publish(self, header: Header, faces: Sequence[Face], frame: Frame) -> None:
        now_s = time.monotonic()
        for face in faces:
            name = format_face_name(self._name_prefix, face.id)
            if name not in self._faces:
                self._faces[name] = self._create_face_publishers(name)
            entry = self._faces[name]
            entry.last_visible_s = now_s
            for publisher, (_, _, build_message) in zip(entry.publishers, _FACE_TOPICS, strict=True):
                if publisher.get_subscription_count():
                    publisher.publish(build_message(header, face, frame))
        self._remove_faces(visible_before_s=now_s - _FACE_TIMEOUT_S)
        self._aggregator.update(list(self._faces), header)

    def clear(self) -> None:
        """Remove every face of this node."""
        self._remove_faces(visible_before_s=math.inf)
        self._aggregator.clear()

    def destroy(self) -> None:
        self.clear()
        self._node.destroy_timer(self._timer)
        self._aggregator.destroy()

    def _create_face_publishers(self, name: str) -> _FacePublishers:
        return _FacePublishers(
            [
                self._node.create_publisher(message_class, f"/humans/faces/{name}/{topic}", 1)
                for topic, message_class, _ in _FACE_TOPICS
            ]
        )

    def _on_heartbeat(self) -> None:
        self._remove_faces(visible_before_s=time.monotonic() - _FACE_TIMEOUT_S)
        self._aggregator.send_heartbeat(list(self._faces))

    def _remove_faces(self, *, visible_before_s: float) -> None:
        for name in [name for name, entry in self._faces.items() if entry.last_visible_s < visible_before_s]:
            for publisher in self._faces.pop(name).publishers:
                self._node.destroy_publisher(publisher)


class TrackedFacesAggregator:
    """Merges the faces of several nodes into `/humans/faces/tracked`, which only one node may publish.

    Each node sends its own faces to its peers, with its name prefix as the `frame_id`. The node with the
    lowest prefix publishes the merged list.
    """

    def __init__(self, node: Node, name_prefix: str) -> None:
        self._node = node
        self._name_prefix = name_prefix
        self._own_names: list[str] | None = None
        """None until the first frame: a node without images takes no part."""
        self._header = Header()
        self._peers: dict[str, tuple[float, list[str]]] = {}
        """Receive time and face names, by the peer's prefix."""
        self._tracked_publisher = node.create_publisher(IdsList, "/humans/faces/tracked", _QUEUE_SIZE)
        self._peer_publisher = node.create_publisher(IdsList, _PEER_TOPIC, _QUEUE_SIZE)
        self._peer_subscription = node.create_subscription(
            IdsList, _PEER_TOPIC, self._on_peer_list, _QUEUE_SIZE
        )

    def update(self, names: list[str], header: Header) -> None:
        """Publish the face names of one frame."""
        self._header = header
        if names != self._own_names:
            self._send_to_peers(names)
        self._publish_merged_list()

    def send_heartbeat(self, names: list[str]) -> None:
        """Remove the peers that have timed out, and publish `names` again."""
        oldest_s = time.monotonic() - _PEER_TIMEOUT_S
        self._peers = {prefix: peer for prefix, peer in self._peers.items() if peer[0] > oldest_s}
        if self._own_names is not None:
            self._send_to_peers(names)
            self._publish_merged_list()

    def clear(self) -> None:
        """Remove this node's faces, and stop its heartbeat until the next frame."""
        if self._own_names:
            self.update([], self._header)
        self._own_names = None

    def destroy(self) -> None:
        self._node.destroy_subscription(self._peer_subscription)
        self._node.destroy_publisher(self._peer_publisher)
        self._node.destroy_publisher(self._tracked_publisher)

    def _send_to_peers(self, names: list[str]) -> None:
        self._own_names = names
        header = Header(stamp=self._header.stamp, frame_id=self._name_prefix)
        self._peer_publisher.publish(IdsList(header=header, ids=names))

    def _on_peer_list(self, message: IdsList) -> None:
        if message.header.frame_id != self._name_prefix:
            self._peers[message.header.frame_id] = (time.monotonic(), list(message.ids))

    def _publish_merged_list(self) -> None:
        if all(self._name_prefix < prefix for prefix in self._peers):
            peer_names = [name for _, names in self._peers.values() for name in names]
            ids = [*(self._own_names or ()), *peer_names]
            self._tracked_publisher.publish(IdsList(header=self._header, ids=ids))
