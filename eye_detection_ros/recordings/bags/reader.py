"""Reads the storage files of a bag as one sequence of messages."""

import errno
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path, PurePath
from tempfile import gettempdir
from typing import Any

import yaml
import zstandard
from mcap.stream_reader import CRCValidationError

from eye_detection_ros.errors import InputError
from eye_detection_ros.files import create_partial_directory
from eye_detection_ros.recordings.bags.layout import METADATA_NAME, parse_split_name
from eye_detection_ros.recordings.bags.mcap_file import open_mcap
from eye_detection_ros.recordings.bags.storage import (
    Contents,
    Ros1File,
    SerializedMessage,
    SqliteFile,
    Storage,
    Topic,
)

_OPENERS: dict[str, Callable[[Path], Storage]] = {".mcap": open_mcap, ".db3": SqliteFile}


class BagReader:
    """The contents and messages of all splits. A compressed split is decompressed only while it is read.

    Raises:
        InputError: If a file is missing or corrupt. `read_messages` can raise this too.
    """

    def __init__(self, name: str, files: Sequence[Path], *, is_directory: bool) -> None:
        self.name = name
        self.contents = Contents()
        self._warnings: dict[Path, str] = {}
        self._storages: dict[Path, Storage] = {}
        self._paths = [path for path in files if not is_directory or path.name != METADATA_NAME]
        if is_directory and self._load_metadata(files[0].with_name(METADATA_NAME)):
            return
        for path in self._paths:
            with self._open_storage(path) as storage:
                for topic, message_count in storage.contents.message_counts.items():
                    self.contents.add_topic(topic, message_count)
                self.contents.extend_range(storage.contents.first_ns, storage.contents.last_ns)

    def get_warnings(self) -> list[str]:
        """Return the data loss found in the files opened so far."""
        return [warning for warning in self._warnings.values() if warning]

    def read_messages(
        self, topic_names: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[SerializedMessage]:
        """Yield the messages with `start_ns` <= log time < `end_ns`, split by split."""
        for path in self._paths:
            with self._open_storage(path) as storage:
                if end_ns <= storage.contents.first_ns <= storage.contents.last_ns:
                    return
                yield from storage.read_messages(topic_names, start_ns, end_ns)

    def _load_metadata(self, path: Path) -> bool:
        """Take the list of splits from `path`. Return whether `contents` was filled from it too."""
        text = path.read_bytes() if path.exists() else b""
        if not text.strip(b"\0 \r\n"):
            # A recorder that stopped while compressing a split leaves the complete split beside it.
            self._paths = [
                split
                for split in self._paths
                if split.suffix != ".zstd" or split.with_suffix("") not in self._paths
            ]
            self._warnings[path] = _describe_missing_metadata(self._paths)
            return False
        existing_paths = self._paths
        try:
            metadata = yaml.safe_load(text)["rosbag2_bagfile_information"]
            self._paths = [path.with_name(PurePath(name).name) for name in metadata["relative_file_paths"]]
            # The files are more reliable than the metadata, but compressed ones are too slow to open twice.
            is_compressed = any(split.suffix == ".zstd" for split in self._paths)
            if is_compressed:
                self.contents = _parse_contents(metadata)
        except (yaml.YAMLError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} has a corrupt {METADATA_NAME}; move it elsewhere to read the bag without it"
            ) from error
        if missing_names := [split.name for split in self._paths if not split.is_file()]:
            raise InputError(
                f"{self.name} lacks {', '.join(missing_names)}, which its {METADATA_NAME} lists; "
                "pass its other files to read those"
            )
        # A recorder that was killed can leave splits that its metadata does not list yet.
        listed_splits = {parse_split_name(split) for split in self._paths}
        if unlisted_names := [
            file.name
            for file in existing_paths
            if file not in self._paths and parse_split_name(file) not in listed_splits - {None}
        ]:
            self._warnings[path] = (
                f"{', '.join(unlisted_names)} was not read: {METADATA_NAME} does not list it"
            )
        return is_compressed

    @contextmanager
    def _open_storage(self, path: Path) -> Iterator[Storage]:
        try:
            if path.suffix.lower() != ".zstd":
                if path not in self._storages:
                    self._storages[path] = self._create_storage(path, path)
                yield self._storages[path]
                return
            with create_partial_directory(Path(gettempdir())) as directory:
                decompressed_path = directory / path.stem
                with zstandard.open(path, "rb") as source, decompressed_path.open("wb") as destination:
                    shutil.copyfileobj(source, destination)
                yield self._create_storage(path, decompressed_path)
        # On corrupt data the bag libraries raise almost any type: AssertionError, KeyError, MemoryError.
        except Exception as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            location = self.name if self.name.endswith(path.name) else f"{self.name}: {path.name}"
            is_checksum = isinstance(error, CRCValidationError)
            cause = "a chunk does not match its checksum" if is_checksum else str(error) or repr(error)
            raise InputError(f"{location} is corrupt: {cause}") from error

    def _create_storage(self, path: Path, readable_path: Path) -> Storage:
        storage = _OPENERS.get(readable_path.suffix.lower(), Ros1File)(readable_path)
        self._warnings[path] = storage.warning
        return storage


def _parse_contents(metadata: Any) -> Contents:
    contents = Contents()
    for entry in metadata["topics_with_message_count"]:
        fields = (str(entry["topic_metadata"][key]) for key in ("name", "type", "serialization_format"))
        contents.add_topic(Topic(*fields), int(entry["message_count"]))
    first_ns = int(metadata["starting_time"]["nanoseconds_since_epoch"])
    contents.extend_range(first_ns, first_ns + int(metadata["duration"]["nanoseconds"]))
    return contents


def _describe_missing_metadata(paths: Sequence[Path]) -> str:
    numbers = {split.number for path in paths if (split := parse_split_name(path))}
    if len(numbers) == 1:
        numbers.clear()  # A single file's number may be part of the bag's name.
    gaps = [str(before + 1) for before, after in pairwise([-1, *sorted(numbers)]) if after > before + 1]
    return (
        f"{METADATA_NAME} is missing or empty, so the {len(paths)} existing splits were "
        "read in numeric order, and any later splits are lost"
        + (f"; splits are missing from number {', '.join(gaps)}" if gaps else "")
    )
