"""One interface to the frames of any input: bags, videos, images, directories and webcams."""

from eye_detection_ros.recordings.discovery import find_recordings, search_inputs
from eye_detection_ros.recordings.recording import (
    Playback,
    RecordedEyes,
    RecordedFrame,
    Recording,
    Selection,
    SpeedSample,
)

__all__ = [
    "Playback",
    "RecordedEyes",
    "RecordedFrame",
    "Recording",
    "Selection",
    "SpeedSample",
    "find_recordings",
    "search_inputs",
]
