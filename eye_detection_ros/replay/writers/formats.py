"""The output formats, by name."""

from dataclasses import dataclass
from pathlib import Path

from eye_detection_ros.errors import OutputError
from eye_detection_ros.recordings.bags.bag import require_bag_libraries
from eye_detection_ros.replay.writers.annotated import ImageWriter, VideoWriter
from eye_detection_ros.replay.writers.base import TextWriter, Writer, WriterContext
from eye_detection_ros.replay.writers.json_lines import JsonLinesWriter
from eye_detection_ros.replay.writers.tables import CsvWriter, PlainTextWriter

TEXT_FORMATS: dict[str, type[TextWriter]] = {
    "jsonl": JsonLinesWriter,
    "csv": CsvWriter,
    "txt": PlainTextWriter,
}
_ANNOTATED_FORMATS: dict[str, type[Writer]] = {
    **dict.fromkeys(("mp4", "mkv", "avi"), VideoWriter),
    **dict.fromkeys(("png", "jpg"), ImageWriter),
}
FORMATS = (*TEXT_FORMATS, "mcap", *_ANNOTATED_FORMATS)
_SUFFIX_ALIASES = {"ndjson": "jsonl", "jpeg": "jpg"}


@dataclass(frozen=True)
class Output:
    """A requested output file."""

    path: Path
    format: str

    @classmethod
    def from_path(cls, path: Path) -> "Output":
        """Infer the format from the suffix of `path`, or raise an `OutputError`."""
        suffix = path.suffix.lower().lstrip(".")
        if (name := _SUFFIX_ALIASES.get(suffix, suffix)) not in FORMATS:
            raise OutputError(f"unknown output format for {path}: end its name in .{', .'.join(FORMATS)}")
        return cls(path, name)

    @property
    def needs_color(self) -> bool:
        return self.format in _ANNOTATED_FORMATS

    def open_writer(self, context: WriterContext) -> Writer:
        if self.format != "mcap":
            return {**TEXT_FORMATS, **_ANNOTATED_FORMATS}[self.format](self.path, context)
        require_bag_libraries()
        from eye_detection_ros.replay.writers.mcap_file import McapWriter

        return McapWriter(self.path, context)
