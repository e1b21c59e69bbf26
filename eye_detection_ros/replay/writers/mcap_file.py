"""An MCAP file with the node's messages and image annotations, for `ros2 bag play` and Foxglove."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mcap.writer

from eye_detection_ros import __version__
from eye_detection_ros.driver import DriverWarning
from eye_detection_ros.imaging.annotate import build_overlay
from eye_detection_ros.messages import DRIVER_STATE, DRIVER_WARNING, EYE_EVENT, FACE_ARRAY, MessageFactory
from eye_detection_ros.pipeline import FrameResult
from eye_detection_ros.recordings.bags.message_types import PACKAGE, build_schema_text, load_package_types
from eye_detection_ros.replay.provenance import FORMAT_VERSION
from eye_detection_ros.replay.records import FrameRecord
from eye_detection_ros.replay.writers.base import Writer, WriterContext
from eye_detection_ros.replay.writers.foxglove import IMAGE_ANNOTATIONS, AnnotationFactory
from eye_detection_ros.results import is_known
from eye_detection_ros.robot_messages import MARKER_ARRAY, POINT_STAMPED, TF_MESSAGE, RobotMessageFactory
from eye_detection_ros.topics import get_camera_namespace, to_absolute_topic

_TOPIC_TEMPLATES = {
    FACE_ARRAY: "{namespace}/eyes",
    EYE_EVENT: "{namespace}/eyes/events",
    DRIVER_STATE: "{namespace}/eyes/driver_state",
    DRIVER_WARNING: "{namespace}/eyes/warning",
    IMAGE_ANNOTATIONS: "{namespace}/eyes/annotations",
    MARKER_ARRAY: "{namespace}/eyes/markers",
    POINT_STAMPED: "{namespace}/eyes/target",
    TF_MESSAGE: "/tf",
}
# The library writes a summary offset for each enabled index, which is invalid if the index is empty.
_INDEX_TYPES = mcap.writer.IndexType.CHUNK | mcap.writer.IndexType.MESSAGE | mcap.writer.IndexType.METADATA

_Entry = tuple[int, str, Any]
"""The log time, the type name and the message."""


@dataclass
class _Camera:
    """The output state of one source."""

    namespace: str
    face_name_prefix: str
    robot_messages: RobotMessageFactory
    frame_id: str = ""
    last_warning: DriverWarning | None = None


class McapWriter(Writer):
    """Logs each message at its image's receive time, so that the output plays in sync with the input."""

    def __init__(self, path: Path, context: WriterContext) -> None:
        super().__init__(path, context)
        self._store = load_package_types()
        lookup = self._store.types.__getitem__
        self._messages = MessageFactory(lookup)
        self._annotations = AnnotationFactory(self._store)
        namespaces = _assign_namespaces(context.sources)
        prefix = context.config.face_name_prefix or "f"
        self._cameras = {
            source: _Camera(
                namespace, f"{prefix}{number}" if namespace else prefix, RobotMessageFactory(lookup)
            )
            for number, (source, namespace) in enumerate(namespaces.items(), 1)
        }
        self._schema_ids: dict[str, int] = {}
        self._channel_ids: dict[str, int] = {}
        self._file = context.stage_file(path).open("wb")
        self._mcap = mcap.writer.Writer(self._file, index_types=_INDEX_TYPES)
        self._mcap.start("ros2", f"{PACKAGE} {__version__}")
        run = {
            "version": FORMAT_VERSION,
            "recording": context.recording_name,
            "namespaces": namespaces,
            **context.provenance,
        }
        self._mcap.add_metadata(PACKAGE, {"run": json.dumps(run)})
        # These topics exist even without messages. The others are added with their first message.
        driver_types = (DRIVER_STATE, DRIVER_WARNING) if context.config.driver_monitoring else ()
        for message_type in (FACE_ARRAY, EYE_EVENT, *driver_types):
            for camera in self._cameras.values():
                self._get_channel_id(camera, message_type)

    def write_record(self, record: FrameRecord) -> None:
        recorded = record.recorded
        camera = self._cameras[recorded.source]
        if record.result:
            camera.frame_id = recorded.frame_id
        header = self._messages.build_header(recorded.stamp_ns, camera.frame_id)
        entries = (
            list(self._build_driver_messages(camera, record))
            if self._context.config.driver_monitoring
            else []
        )
        if record.result:
            entries += self._build_frame_messages(camera, record, record.result, header)
        entries += [
            (recorded.received_ns, EYE_EVENT, self._messages.build_event(event, header))
            for event in record.events
        ]
        for time_ns, message_type, message in sorted(entries, key=lambda entry: entry[0]):
            data: Any = self._store.serialize_cdr(message, message_type)
            self._mcap.add_message(self._get_channel_id(camera, message_type), time_ns, data, time_ns)

    def finish(self) -> None:
        self._mcap.finish()  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self._file.close()

    def _build_driver_messages(self, camera: _Camera, record: FrameRecord) -> Iterator[_Entry]:
        """Yield the periodic reports, and the frame's warning if its level or cause has changed."""
        messages = self._messages
        warnings = []
        for state, warning in record.reports:
            yield state.stamp_ns, DRIVER_STATE, messages.build_driver_state(state, camera.frame_id)
            warnings.append((state.stamp_ns, warning))
        current, last = record.warning, camera.last_warning
        if current and not (last and (last.level, last.cause) == (current.level, current.cause)):
            warnings.append((record.recorded.received_ns, current))
            camera.last_warning = current
        for time_ns, warning in warnings:
            header = messages.build_header(time_ns, camera.frame_id)
            yield time_ns, DRIVER_WARNING, messages.build_driver_warning(warning, header)

    def _build_frame_messages(
        self, camera: _Camera, record: FrameRecord, result: FrameResult, header: Any
    ) -> Iterator[_Entry]:
        time_ns, faces, target = record.recorded.received_ns, result.faces, result.target
        yield time_ns, FACE_ARRAY, self._messages.build_face_array(result, header)
        status = result if record.driver_state else None
        overlay = build_overlay(
            faces, result.width, result.height, result=status, start_ns=record.start_stamp_ns
        )
        yield time_ns, IMAGE_ANNOTATIONS, self._annotations.build_annotations(overlay, header.stamp)
        if record.recorded.camera is None:
            return
        yield time_ns, MARKER_ARRAY, camera.robot_messages.build_marker_array(header, faces)
        if target and is_known(target.position_m):
            yield time_ns, POINT_STAMPED, camera.robot_messages.build_target(header, target)
        # tf2 rejects a transform without a parent frame.
        if header.frame_id and self._context.config.publish_tf:
            message = camera.robot_messages.build_tf_message(header, faces, camera.face_name_prefix)
            if message.transforms:
                yield time_ns, TF_MESSAGE, message

    def _get_channel_id(self, camera: _Camera, message_type: str) -> int:
        """Return the channel of a camera's messages of one type, and register it on first use."""
        topic = _TOPIC_TEMPLATES[message_type].format(namespace=camera.namespace)
        if topic not in self._channel_ids:
            if message_type not in self._schema_ids:
                text = build_schema_text(message_type).encode()
                self._schema_ids[message_type] = self._mcap.register_schema(message_type, "ros2msg", text)
            # Without recorded QoS profiles, rosbag2 publishes reliably, which matches every subscriber.
            metadata = {"offered_qos_profiles": "", "topic_type_hash": self._store.hash_rihs01(message_type)}
            self._channel_ids[topic] = self._mcap.register_channel(
                topic, "cdr", self._schema_ids[message_type], metadata
            )
        return self._channel_ids[topic]


def _assign_namespaces(sources: tuple[str, ...]) -> dict[str, str]:
    """A single camera gets the node's default topics. Several cameras get their own namespaces."""
    if len(sources) == 1:
        return {sources[0]: ""}
    namespaces = [get_camera_namespace(source) for source in sources]
    return {
        source: namespace if namespaces.count(namespace) == 1 else to_absolute_topic(source)
        for source, namespace in zip(sources, namespaces, strict=True)
    }
