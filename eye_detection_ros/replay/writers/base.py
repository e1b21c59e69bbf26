"""The interface of the writers."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from eye_detection_ros.config import Config
from eye_detection_ros.replay.records import FrameRecord

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class WriterContext:
    """What a writer knows about a replay before the first frame."""

    recording_name: str
    sources: tuple[str, ...]
    expected_frame_count: int | None
    rate_hz: float | None
    config: Config
    provenance: Mapping[str, Any]
    stage_file: Callable[[Path], Path]
    """Returns the file to write instead of an output path, which appears when the whole job has succeeded."""


class Writer(ABC):
    """Writes one recording's results in one format. A failed write raises `OSError` or `OutputError`."""

    def __init__(self, path: Path, context: WriterContext) -> None:
        self._path = path
        self._context = context

    @abstractmethod
    def write_record(self, record: FrameRecord) -> None:
        """Write the next frame's results."""

    def finish(self) -> None:  # noqa: B027
        """Complete the output after the last frame."""

    def close(self) -> None:  # noqa: B027
        """Close all files, whether or not the output is complete. This can be called repeatedly."""


class TextWriter(Writer):
    """Writes UTF-8 lines to a file or to standard output."""

    HEADER: ClassVar[str] = ""

    def __init__(self, path: Path, context: WriterContext) -> None:
        super().__init__(path, context)
        self._is_stdout = path == STANDARD_OUTPUT
        self._file = sys.stdout.buffer if self._is_stdout else context.stage_file(path).open("wb")
        self._file.write(self.HEADER.encode())

    @abstractmethod
    def format_record(self, record: FrameRecord) -> str:
        """Return the lines for one frame."""

    def write_record(self, record: FrameRecord) -> None:
        # A file name need not be valid UTF-8.
        self._file.write(self.format_record(record).encode(errors="backslashreplace"))
        if self._is_stdout:
            self._file.flush()

    def close(self) -> None:
        if not self._is_stdout:
            self._file.close()
