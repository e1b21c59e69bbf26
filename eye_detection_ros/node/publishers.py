"""The publishers of results and of the annotated image."""

import array
from collections.abc import Iterable
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image

from eye_detection_ros.config import Config
from eye_detection_ros.driver import DriverState, DriverWarning, EyeEvent
from eye_detection_ros.imaging.annotate import annotate
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.messages import DRIVER_STATE, DRIVER_WARNING, EYE_EVENT, FACE_ARRAY, MessageFactory
from eye_detection_ros.node.robot_publishers import RobotPublishers, import_message_class
from eye_detection_ros.pipeline import FrameResult

# Lets a subscriber catch up after a burst. The history is keep-last, so no subscriber can block the node.
_RESULT_QUEUE_SIZE = 400


class ResultPublishers:
    """Publishes the pipeline's results. An optional message is built only while it has a subscriber."""

    def __init__(self, node: Node, config: Config) -> None:
        self._node = node
        self._messages = MessageFactory(import_message_class)
        self._header = self._messages.build_header(0, "")
        self._last_warning = DriverWarning()
        self.robot = RobotPublishers(node, config)
        self._eyes = self._create_publisher(FACE_ARRAY, "eyes")
        self._events = self._create_publisher(EYE_EVENT, "eyes/events")
        self._driver_state = self._create_publisher(DRIVER_STATE, "eyes/driver_state")
        self._warning = self._create_publisher(DRIVER_WARNING, "eyes/warning")
        self.annotated_image = AnnotatedImagePublisher(node)

    def publish_result(self, result: FrameResult, frame: Frame, frame_id: str) -> None:
        self._header = header = self._messages.build_header(result.stamp_ns, frame_id)
        self._eyes.publish(self._messages.build_face_array(result, header))
        if result.events:
            self.publish_events(result.events)
        self.robot.publish(header, result, frame)
        self.annotated_image.publish(header, result, frame)

    def publish_events(self, events: Iterable[EyeEvent]) -> None:
        for event in events:
            self._events.publish(self._messages.build_event(event, self._header))

    def publish_driver_state(self, state: DriverState) -> None:
        if self._driver_state.get_subscription_count():
            self._driver_state.publish(self._messages.build_driver_state(state, self._header.frame_id))

    def is_new_warning(self, warning: DriverWarning) -> bool:
        """Return whether the level or cause of `warning` differs from the last published one."""
        return warning.level is not self._last_warning.level or warning.cause is not self._last_warning.cause

    def publish_warning(self, warning: DriverWarning, now_ns: int) -> None:
        self._last_warning = warning
        if self._warning.get_subscription_count():
            header = self._messages.build_header(now_ns, self._header.frame_id)
            self._warning.publish(self._messages.build_driver_warning(warning, header))

    def destroy(self) -> None:
        self.robot.destroy()
        self.annotated_image.destroy()
        for publisher in (self._eyes, self._events, self._driver_state, self._warning):
            self._node.destroy_publisher(publisher)

    def _create_publisher(self, type_name: str, topic: str) -> Any:
        return self._node.create_publisher(
            import_message_class(type_name),
            topic,
            _RESULT_QUEUE_SIZE,
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
        )


class AnnotatedImagePublisher:
    """Publishes `eyes/image` through a separate DDS participant, which is created for the first subscriber.

    Fast DDS gives each participant one shared-memory segment, by default smaller than an image. Results in
    the same segment would be overwritten unread, and arrive seconds late while a viewer is subscribed.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._advertisement = node.create_publisher(Image, "eyes/image", 1)
        self._sender_node: Node | None = None
        self._publisher: Any = None

    def connect(self) -> bool:
        """Return whether the topic has a subscriber. If so, create the sending participant."""
        if not self._advertisement.get_subscription_count():
            return False
        if self._sender_node is None:
            context = rclpy.Context()
            context.init(
                ["--ros-args", "--enclave", self._get_enclave()],
                initialize_logging=False,
                domain_id=self._node.context.get_domain_id(),
            )
            self._sender_node = Node(
                f"_{self._node.get_name()}_picture",
                namespace=self._node.get_namespace(),
                context=context,
                use_global_arguments=False,
                enable_rosout=False,
                start_parameter_services=False,
            )
            self._publisher = self._sender_node.create_publisher(Image, self._advertisement.topic_name, 1)
        return True

    def publish(self, header: Any, result: FrameResult, frame: Frame) -> None:
        if not self.connect():
            return
        message = Image(
            header=header, height=frame.height, width=frame.width, encoding="bgr8", step=3 * frame.width
        )
        data = array.array("B")
        data.frombytes(annotate(frame, result.faces, result=result).data.cast("B"))
        message.data = data
        self._publisher.publish(message)

    def destroy(self) -> None:
        self._node.destroy_publisher(self._advertisement)
        if self._sender_node is not None:
            self._sender_node.destroy_node()
            self._sender_node.context.shutdown()
            self._sender_node.context.destroy()

    def _get_enclave(self) -> str:
        """Return the node's security enclave."""
        own_name = [self._node.get_name(), self._node.get_namespace()]
        nodes = self._node.get_node_names_and_namespaces_with_enclaves()
        return next((enclave for *name, enclave in nodes if name == own_name), "/")
