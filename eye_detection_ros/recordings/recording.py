"""The interface that every kind of input implements."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from eye_detection_ros.config import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.geometry import Camera, DepthImage
from eye_detection_ros.imaging.frame import Frame

_Item = TypeVar("_Item")

# Ubuntu rejects `pip install` outside a virtual environment, and rosdep has no key for these libraries.
_PIPX_ADVICE = "`pipx install PATH_TO_CLONE`, with the path of the eye_detection_ros repository"
_INSTALL_ADVICE = {"av": f"`sudo apt install python3-av`, or {_PIPX_ADVICE}"}


@dataclass(frozen=True)
class Selection:
    """The part of a recording to read. Times are relative to its start, and `end_ns` is exclusive."""

    topics: tuple[str, ...] = ()
    """A bag's image topics. Empty selects every camera."""
    start_ns: int = 0
    end_ns: int = 2**62
    speed_topic: str | None = None
    """A bag's vehicle speed topic. None selects it automatically, and the empty string disables it."""
    depth_topic: str | None = None
    """A bag's aligned depth topic. None selects it automatically, and the empty string disables it."""


class SpeedSample(NamedTuple):
    """The arguments of `Pipeline.set_vehicle_speed`."""

    speed_m_s: float
    stamp_ns: int


@dataclass(frozen=True, slots=True)
class RecordedFrame:
    """One frame of a recording, or the reason why it could not be decoded."""

    source: str
    """The topic, or the name of the file, directory or webcam."""
    index: int
    """Index among this source's frames in the selection, including bad frames."""
    stamp_ns: int
    """The header stamp, or the presentation time in a video. 0 for a still image."""
    received_ns: int
    """The log time in a bag, and otherwise `stamp_ns`."""
    frame: Frame | None
    """None for a bad frame."""
    error: str = ""
    file_name: str = ""
    """The name of an image file."""
    frame_id: str = ""
    camera: Camera | None = None
    depth: DepthImage | None = None
    speed: SpeedSample | None = None
    """The latest sample received since this source's previous frame."""


class RecordedEyes(NamedTuple):
    """One `eye_detection_ros/FaceArray` from a bag. The fields have the meanings of `RecordedFrame`'s."""

    source: str
    stamp_ns: int
    message: Any
    received_ns: int
    speed: SpeedSample | None = None


@dataclass
class Playback(Generic[_Item]):
    """A single pass over a recording. Each source's items are in order."""

    items: Generator[_Item, None, list[str]]
    """Yields the items, and returns the warnings."""
    sources: tuple[str, ...]
    expected_frame_count: int | None = None
    """An estimate, for progress reports."""
    rate_hz: float | None = None
    """The nominal frame rate, if the recording has one."""
    span_ns: tuple[int, int] | None = None
    """The selected range of a bag, in log time. None for inputs that have no receive times."""
    warnings: list[str] = field(default_factory=list)
    """Describes lost or skipped data. Set when the iteration ends."""

    def __iter__(self) -> Iterator[_Item]:
        self.warnings = yield from self.items

    def close(self) -> None:
        """Release the input without reading it to its end."""
        self.items.close()


@dataclass(frozen=True)
class Recording(ABC):
    """An input that has been found but not opened. It can be pickled."""

    name: str
    """The path as the user wrote it."""
    stem: Path
    """A relative path without a suffix, from which the output names derive."""
    files: tuple[Path, ...]
    """The absolute paths of all its files."""
    fps: float | None = field(default=None, kw_only=True)
    """The value of `--fps`, for inputs without timestamps."""

    @property
    def is_stream(self) -> bool:
        """Whether the frames are consecutive, so that faces can be tracked."""
        return True

    def preload_libraries(self) -> None:  # noqa: B027
        """Import the libraries that `play` needs, so that forked workers share them."""

    @abstractmethod
    def play(self, config: Config, selection: Selection, *, color: bool = False) -> Playback[RecordedFrame]:
        """Open the recording. Unless `color` is set, frames may be decoded as grayscale.

        Raises:
            InputError: If it cannot be read. Iterating over the result can raise this too.
        """

    def play_recorded_eyes(self, selection: Selection) -> Playback[RecordedEyes]:
        """Open the `FaceArray` topics in `selection.topics`, or all of them if that is empty.

        Raises:
            InputError: If there are none, or they cannot be read.
        """
        raise InputError(f"{self.name} is not a bag, so it has no recorded eyes messages")


def require_libraries(purpose: str, *module_names: str) -> None:
    """Import libraries that a ROS workspace lacks, or raise an `InputError` that says how to get them."""
    for name in module_names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            advice = _INSTALL_ADVICE.get(name, _PIPX_ADVICE)
            raise InputError(f"{purpose} needs the Python package {name}: run {advice}") from error
