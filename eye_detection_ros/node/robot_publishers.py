"""Publishers of the robot outputs. A message is built only while its topic has a subscriber."""

import secrets
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rclpy.node import Node

from eye_detection_ros.config import Config
from eye_detection_ros.errors import ConfigError
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.pipeline import FrameResult
from eye_detection_ros.results import is_known
from eye_detection_ros.robot_messages import (
    DETECTION_ARRAY,
    MARKER_ARRAY,
    POINT_STAMPED,
    TF_MESSAGE,
    RobotMessageFactory,
)

if TYPE_CHECKING:
    from eye_detection_ros.node.ros4hri import Ros4HriPublisher

_QUEUE_SIZE = 10
# As in tf2_ros's broadcaster.
_TF_QUEUE_SIZE = 100


def import_message_class(name: str) -> Any:
    """Return the rclpy class for a name such as `std_msgs/msg/Header`."""
    module_name, _, class_name = name.replace("/", ".").rpartition(".")
    return getattr(import_module(module_name), class_name)


class RobotPublishers:
    """Publishes markers and the target, and detections, TF and REP 155 if their message packages exist."""

    def __init__(self, node: Node, config: Config) -> None:
        self.check(config)
        self._node = node
        self._messages = RobotMessageFactory(import_message_class)
        # Track ids restart at 1 with each pipeline, and REP 155 forbids reusing a face's id.
        self._session_id = secrets.token_hex(4)
        self._name_prefix = ""
        self._markers = self._create_publisher(MARKER_ARRAY, "eyes/markers", _QUEUE_SIZE)
        self._target = self._create_publisher(POINT_STAMPED, "eyes/target", _QUEUE_SIZE)
        self._detections: Any = None
        self._tf: Any = None
        self._ros4hri: Ros4HriPublisher | None = None
        if find_spec("vision_msgs"):
            self._detections = self._create_publisher(DETECTION_ARRAY, "eyes/detections", _QUEUE_SIZE)
        else:
            node.get_logger().info("vision_msgs is not installed, so eyes/detections is not published.")
        self.reconfigure(config)
        if config.publish_tf and not self._tf:
            node.get_logger().info("tf2_msgs is not installed, so no TF frames are published.")

    @staticmethod
    def check(config: Config) -> None:
        """Raise the `ConfigError` that `reconfigure(config)` would raise, without changing anything."""
        if config.ros4hri and not find_spec("hri_msgs"):
            raise ConfigError("ros4hri is true, but the hri_msgs package is not installed")

    def reconfigure(self, config: Config) -> None:
        """Create or destroy the TF and REP 155 publishers as `config` requires."""
        self.check(config)
        name_prefix = self._build_name_prefix(config)
        if self._ros4hri and (name_prefix != self._name_prefix or not config.ros4hri):
            self._ros4hri.destroy()
            self._ros4hri = None
        self._name_prefix = name_prefix
        if config.ros4hri and not self._ros4hri:
            # The module imports hri_msgs, which is optional.
            from eye_detection_ros.node.ros4hri import Ros4HriPublisher

            self._ros4hri = Ros4HriPublisher(self._node, name_prefix)
        if self._tf and not config.publish_tf:
            self._node.destroy_publisher(self._tf)
            self._tf = None
        if config.publish_tf and not self._tf and find_spec("tf2_msgs"):
            self._tf = self._create_publisher(TF_MESSAGE, "/tf", _TF_QUEUE_SIZE)

    def publish(self, header: Any, result: FrameResult, frame: Frame) -> None:
        faces, target = result.faces, result.target
        if target and is_known(target.position_m) and self._target.get_subscription_count():
            self._target.publish(self._messages.build_target(header, target))
        # tf2 rejects a transform without a parent frame.
        if faces and header.frame_id and self._tf and self._tf.get_subscription_count():
            message = self._messages.build_tf_message(header, faces, self._name_prefix)
            if message.transforms:
                self._tf.publish(message)
        if self._markers.get_subscription_count():
            self._markers.publish(self._messages.build_marker_array(header, faces))
        if self._detections and self._detections.get_subscription_count():
            self._detections.publish(self._messages.build_detection_array(header, faces))
        if self._ros4hri:
            self._ros4hri.publish(header, faces, frame)

    def clear(self) -> None:
        """Remove the REP 155 faces, on deactivation. Markers expire by their lifetime."""
        if self._ros4hri:
            self._ros4hri.clear()

    def destroy(self) -> None:
        if self._ros4hri:
            self._ros4hri.destroy()
        for publisher in filter(None, (self._markers, self._target, self._detections, self._tf)):
            self._node.destroy_publisher(publisher)

    def _build_name_prefix(self, config: Config) -> str:
        """Return the prefix of face names. Only an explicit prefix outside REP 155 has no session id."""
        if not config.face_name_prefix:
            return f"f{self._session_id}"
        return f"{config.face_name_prefix}_{self._session_id}" if config.ros4hri else config.face_name_prefix

    def _create_publisher(self, message_type: str, topic: str, queue_size: int) -> Any:
        return self._node.create_publisher(import_message_class(message_type), topic, queue_size)
