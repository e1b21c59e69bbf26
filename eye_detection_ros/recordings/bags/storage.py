"""The interface to one storage file of a bag, and its implementations for sqlite3 and ROS 1."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rosbags import rosbag1

MAX_RECORD_BYTES = 2**31
_MAX_SQLITE_INTEGER = 2**63 - 1

SerializedMessage = tuple[int, str, memoryview]
"""The log time in nanoseconds, the topic name and the serialized message."""


class CorruptFileError(Exception):
    """A storage file violates its format."""


class Topic(NamedTuple):
    name: str
    message_type: str
    """In ROS 2's spelling, such as `sensor_msgs/msg/Image`."""
    serialization: str
    """`cdr`, `ros1`, or an unsupported format."""


def to_ros2_type_name(name: str) -> str:
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


@dataclass
class Contents:
    """The topics and the range of log times of a file or a bag."""

    message_counts: dict[Topic, int] = field(default_factory=dict)
    first_ns: int = 2**63
    last_ns: int = 0

    def add_topic(self, topic: Topic, message_count: int) -> None:
        self.message_counts[topic] = self.message_counts.get(topic, 0) + message_count

    def extend_range(self, first_ns: int, last_ns: int) -> None:
        self.first_ns = min(self.first_ns, first_ns)
        self.last_ns = max(self.last_ns, last_ns)


class Storage(ABC):
    """One file of a bag. It is open only during construction and `read_messages`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.contents = Contents()
        self.warning = ""
        """Describes the data that the file has lost."""

    @abstractmethod
    def read_messages(
        self, topic_names: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[SerializedMessage]:
        """Yield the messages with `start_ns` <= log time < `end_ns`, in order of log time."""


class SqliteFile(Storage):
    """A rosbag2 sqlite3 file. The columns read here are the same in every schema version."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with closing(self._connect()) as database:
            rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
            self._topics = {
                topic_id: Topic(str(name), to_ros2_type_name(str(message_type)), str(serialization))
                for topic_id, name, message_type, serialization in rows
            }
            for topic in self._topics.values():
                self.contents.add_topic(topic, 0)
            for topic_id, count, first_ns, last_ns in database.execute(
                "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
            ):
                if topic_id in self._topics:
                    self.contents.add_topic(self._topics[topic_id], count)
                    self.contents.extend_range(first_ns, last_ns)

    def read_messages(
        self, topic_names: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[SerializedMessage]:
        names = {key: topic.name for key, topic in self._topics.items() if topic.name in topic_names}
        with closing(self._connect()) as database:
            for time_ns, topic_id, data in database.execute(
                "SELECT timestamp, topic_id, CAST(data AS BLOB) FROM messages "
                f"WHERE timestamp BETWEEN ? AND ? AND topic_id IN ({','.join('?' * len(names))}) "
                "ORDER BY timestamp, id",
                (min(start_ns, _MAX_SQLITE_INTEGER), min(end_ns - 1, _MAX_SQLITE_INTEGER), *names),
            ):
                yield time_ns, names[topic_id], memoryview(data)

    def _connect(self) -> sqlite3.Connection:
        # `immutable` creates no files beside the bag, but ignores a crashed recorder's write-ahead log.
        has_log = self.path.with_name(f"{self.path.name}-wal").exists()
        return sqlite3.connect(f"{self.path.as_uri()}?{'mode=ro' if has_log else 'immutable=1'}", uri=True)


class Ros1File(Storage):
    """A ROS 1 bag of format 2.0."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._open_reader() as reader:
            for connection in reader.connections:
                self.contents.add_topic(
                    Topic(connection.topic, connection.msgtype, "ros1"), connection.msgcount
                )
            # The reader's `end_time` is exclusive.
            self.contents.extend_range(reader.start_time, reader.end_time - 1)

    def read_messages(
        self, topic_names: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[SerializedMessage]:
        with self._open_reader() as reader:
            connections = [connection for connection in reader.connections if connection.topic in topic_names]
            for connection, time_ns, data in reader.messages(connections, start_ns, end_ns):
                yield time_ns, connection.topic, memoryview(data)

    @contextmanager
    def _open_reader(self) -> Iterator[rosbag1.Reader]:
        try:
            with rosbag1.Reader(self.path) as reader:
                yield reader
        except rosbag1.ReaderError as error:
            command = "rosbag decrypt" if "encryption" in str(error) else "rosbag reindex"
            raise CorruptFileError(f"{str(error).rstrip('.')}; `{command}` may recover it") from error
