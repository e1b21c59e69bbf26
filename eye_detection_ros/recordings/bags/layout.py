"""The file names in a rosbag2 directory. Importing this module needs no bag library."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

METADATA_NAME = "metadata.yaml"
BAG_SUFFIX = re.compile(r"\.(bag|bag\.active|(mcap|db3)(\.zstd)?)$", re.IGNORECASE)
STORAGE_SUFFIX = re.compile(r"\.(mcap|db3)(\.zstd)?$")
# rosbag2 numbers splits from 0: N_NAME_YYYY_MM_DD-HH_MM_SS from Lyrical on, and NAME_N before.
_TIMESTAMPED_SPLIT = re.compile(r"(?P<number>\d+)_(?P<name>.*)_(?P<time>\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d)")
_NUMBERED_SPLIT = re.compile(r"(?P<name>.*)_(?P<number>\d+)(?P<time>)")


class SplitName(NamedTuple):
    bag_name: str
    time: str
    """When the split was opened. Empty before Lyrical."""
    number: int


def parse_split_name(path: Path) -> SplitName | None:
    """Return the parts of a rosbag2 split's file name, or None if `path` is not named like a split."""
    stem, suffix_count = STORAGE_SUFFIX.subn("", path.name)
    match = _TIMESTAMPED_SPLIT.fullmatch(stem) or _NUMBERED_SPLIT.fullmatch(stem)
    return SplitName(match["name"], match["time"], int(match["number"])) if match and suffix_count else None


def find_bag_files(directory: Path, files: Sequence[Path]) -> list[Path]:
    """Return the storage files and then the metadata file, if `directory` has rosbag2 metadata."""
    storage_files = [path for path in files if STORAGE_SUFFIX.search(path.name)]
    metadata = directory / METADATA_NAME
    if metadata in files and (storage_files or b"rosbag2_bagfile_information" in metadata.read_bytes()):
        return [*storage_files, metadata]
    return []


def group_splits(directory: Path, files: Sequence[Path]) -> list[tuple[str, list[Path]]]:
    """Return the name and the ordered splits of each bag among `files`, which have no metadata."""
    directory_name = directory.resolve().name
    splits = {path: split for path in files if (split := parse_split_name(path))}
    groups: dict[tuple[str, int], list[Path]] = {}
    # Recordings with timestamped splits can share a name. Each then starts again from number 0.
    recording_index = 0
    previous = None
    for path, split in sorted(splits.items(), key=lambda entry: entry[1]):
        recording_index += split.number == 0 and split != previous
        groups.setdefault((split.bag_name, recording_index), []).append(path)
        previous = split
    bags = []
    for (name, _), paths in groups.items():
        paths.sort(key=lambda path: splits[path].number)
        first = splits[paths[0]]
        is_lone_file = len(paths) == 1 and len(groups) > 1
        # Files such as take_1.mcap and take_2.mcap are separate recordings.
        if name == directory_name or ((first.time or first.number == 0) and not is_lone_file):
            bags.append((f"{name}_{first.time}" if first.time else name, paths))
    storage_files = [path for path in files if STORAGE_SUFFIX.search(path.name)]
    if not bags and [STORAGE_SUFFIX.sub("", path.name) for path in storage_files] == [directory_name]:
        return [(directory_name, storage_files)]
    return bags
