"""A bag as a recording. Importing this module needs no bag library."""

from contextlib import suppress
from dataclasses import dataclass

from eye_detection_ros.config import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.recordings.recording import (
    Playback,
    RecordedEyes,
    RecordedFrame,
    Recording,
    Selection,
    require_libraries,
)


def require_bag_libraries() -> None:
    """Raise an `InputError` with installation advice if a bag library is missing."""
    require_libraries("reading or writing a bag", "rosbags", "mcap", "zstandard", "lz4")


@dataclass(frozen=True)
class Bag(Recording):
    """A ROS 1 bag, a rosbag2 directory, or one MCAP or sqlite3 file."""

    is_directory: bool = False
    """Whether `files` are the splits of a rosbag2 directory, with its metadata file if that exists."""

    def preload_libraries(self) -> None:
        with suppress(InputError):
            require_bag_libraries()
            from eye_detection_ros.recordings.bags import message_types, playback  # noqa: F401

            message_types.load_standard_types("ros1" if self.files[0].suffix == ".bag" else "cdr")

    def play(self, config: Config, selection: Selection, *, color: bool = False) -> Playback[RecordedFrame]:
        require_bag_libraries()
        from eye_detection_ros.recordings.bags import playback, reader

        bag = reader.BagReader(self.name, self.files, is_directory=self.is_directory)
        return playback.play_frames(bag, config, selection, color=color)

    def play_recorded_eyes(self, selection: Selection) -> Playback[RecordedEyes]:
        require_bag_libraries()
        from eye_detection_ros.recordings.bags import playback, reader

        bag = reader.BagReader(self.name, self.files, is_directory=self.is_directory)
        return playback.play_eyes(bag, selection)
