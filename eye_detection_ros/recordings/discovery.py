"""Finds the recordings at or below the paths that a user passes, without opening them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from eye_detection_ros.config import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.compressed import IMAGE_SUFFIXES
from eye_detection_ros.recordings.bags.bag import Bag
from eye_detection_ros.recordings.bags.layout import BAG_SUFFIX, METADATA_NAME, find_bag_files, group_splits
from eye_detection_ros.recordings.images import Images
from eye_detection_ros.recordings.recording import Playback, RecordedEyes, RecordedFrame, Recording, Selection
from eye_detection_ros.recordings.video import Video
from eye_detection_ros.recordings.webcam import Webcam

_VIDEO_SUFFIX = re.compile(
    r"\.(mp4|m[24]v|mov|mkv|webm|avi|mpe?g|m2?ts|ts|wmv|asf|flv|ogv|3gp|mxf|y4m|ivf|mjpe?g|h?26[45]|hevc)$",
    re.IGNORECASE,
)
# Labels, notes, results and sqlite3's logs are skipped without a warning.
_SIDECAR_SUFFIX = re.compile(
    r"\.(txt|md|csv|tsv|json|jsonl|ya?ml|xml|html|log|eye|pts|db3-wal|db3-shm)$", re.IGNORECASE
)
_WEBCAM_NAME = re.compile(r"(?:webcam:?|/dev/video)?(\d{0,3})")
_MAX_LISTED_NAMES = 5


class Discovery(NamedTuple):
    recordings: list[Recording]
    warnings: list[str]
    """Names the entries of the searched directories that belong to no recording."""


@dataclass(frozen=True)
class Unreadable(Recording):
    """An input whose error is deferred until it is played, so that the other inputs are still processed."""

    reason: str

    def play(self, config: Config, selection: Selection, *, color: bool = False) -> Playback[RecordedFrame]:
        raise InputError(self.reason)

    def play_recorded_eyes(self, selection: Selection) -> Playback[RecordedEyes]:
        raise InputError(self.reason)


def find_recordings(
    inputs: Iterable[str | Path], *, fps: float | None = None, ignore: Path | None = None
) -> list[Recording]:
    """Return the recordings of `search_inputs`, without its warnings."""
    return search_inputs(inputs, fps=fps, ignore=ignore).recordings


def search_inputs(
    inputs: Iterable[str | Path], *, fps: float | None = None, ignore: Path | None = None
) -> Discovery:
    """Find the recordings at or below each input, in order and without duplicates.

    Args:
        inputs: Files, directories and webcam names. Directories are searched recursively, except for hidden
            entries. The images of one directory form one recording.
        fps: The frame rate of images and raw video streams. It makes images a stream.
        ignore: A directory that is not searched.
    """
    recordings: list[Recording] = []
    skipped_paths: list[Path] = []
    consecutive_images: list[Path] = []
    for name in inputs:
        path = Path(name)
        if consecutive_images and not (_is_image(path) and path.parent == consecutive_images[0].parent):
            recordings.append(_build_images(consecutive_images, fps))
            consecutive_images = []
        if _is_image(path):
            consecutive_images.append(path)
        elif path.is_dir() or (path.name == METADATA_NAME and path.is_file()):
            directory = path if path.is_dir() else path.parent
            entries = list(_search_directory(directory, Path(), fps, ignore))
            skipped_paths += [entry for entry in entries if isinstance(entry, Path)]
            recordings += [entry for entry in entries if isinstance(entry, Recording)] or [
                Unreadable(str(directory), Path(), (), f"{directory} holds no bags, videos or images")
            ]
        else:
            recordings.append(_resolve_input(str(name), fps))
    if consecutive_images:
        recordings.append(_build_images(consecutive_images, fps))
    unique = {
        tuple(map(Path.resolve, recording.files)) or recording.name: recording for recording in recordings
    }
    read_paths = {path for recording in recordings for path in recording.files}
    warnings = _describe_skipped_paths([path for path in skipped_paths if path.absolute() not in read_paths])
    return Discovery(list(unique.values()), warnings)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()


def _build_images(paths: list[Path], fps: float | None) -> Images:
    files = tuple(dict.fromkeys(path.absolute() for path in paths))
    if len(files) == 1:
        return Images(str(paths[0]), Path(paths[0].stem), files, fps=fps)
    return Images(str(paths[0].parent), _get_directory_stem(paths[0].parent), files, fps=fps)


def _resolve_input(name: str, fps: float | None) -> Recording:
    path = Path(name)
    if path.is_file():
        return _build_file_recording(path, Path(), fps)
    if name and (webcam := _WEBCAM_NAME.fullmatch(str(path.resolve()) if path.is_char_device() else name)):
        device_index = int(webcam[1] or 0)
        return Webcam(f"webcam:{device_index}", Path(f"webcam{device_index}"), (), device_index)
    reason = f"{name} is not a regular file or a directory" if path.exists() else f"{name} does not exist"
    return Unreadable(name, Path(path.stem), (), reason)


def _build_file_recording(path: Path, relative_directory: Path, fps: float | None) -> Recording:
    """FFmpeg reads more formats than `_VIDEO_SUFFIX` lists, so any file that is not a bag is a video."""
    if BAG_SUFFIX.search(path.name):
        return Bag(str(path), relative_directory / BAG_SUFFIX.sub("", path.name), (path.absolute(),))
    return Video(str(path), relative_directory / path.stem, (path.absolute(),), fps=fps)


def _search_directory(
    directory: Path, relative_directory: Path, fps: float | None, ignore: Path | None
) -> Iterator[Recording | Path]:
    """Yield the recordings below `directory`, and the path of each entry that belongs to none."""
    stem = relative_directory if relative_directory.parts else _get_directory_stem(directory)
    try:
        entries = [entry for entry in directory.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        yield Unreadable(str(directory), stem, (), f"cannot read {directory}: {error.strerror}")
        return
    # A symbolic link to an ancestor would recurse without end.
    excluded = {path.resolve() for path in (directory, *directory.parents, ignore or directory)}
    entries = [entry for entry in entries if not (entry.is_dir() and entry.resolve() in excluded)]
    entries.sort(key=_get_natural_sort_key)
    files = [entry for entry in entries if entry.is_file()]
    if bag_files := find_bag_files(directory, files):
        yield Bag(str(directory), stem, tuple(map(Path.absolute, bag_files)), is_directory=True)
        yield from (entry for entry in entries if entry not in bag_files)
        return

    bags = group_splits(directory, files)
    for bag_name, splits in bags:
        name, bag_stem = (
            (directory, stem) if len(bags) == 1 else (directory / bag_name, relative_directory / bag_name)
        )
        yield Bag(str(name), bag_stem, tuple(map(Path.absolute, splits)), is_directory=True)
    split_paths = {path for _, splits in bags for path in splits}
    images = []
    for path in files:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            images.append(path.absolute())
        elif not (BAG_SUFFIX.search(path.name) or _VIDEO_SUFFIX.search(path.name)):
            yield path
        elif path not in split_paths:
            yield _build_file_recording(path, relative_directory, fps)
    if images:
        yield Images(str(directory), stem, tuple(images), fps=fps)
    for entry in entries:
        if entry.is_dir():
            yield from _search_directory(entry, relative_directory / entry.name, fps, ignore)
        elif not entry.is_file():
            yield entry


def _describe_skipped_paths(paths: Sequence[Path]) -> list[str]:
    """Return one warning for each suffix, so that many files of one type cannot hide another type."""
    paths_by_suffix: defaultdict[str, list[str]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        if not _SIDECAR_SUFFIX.search(path.name):
            paths_by_suffix[path.suffix.lower()].append(str(path))
    return [
        f"skipped {', '.join(names[:_MAX_LISTED_NAMES])}"
        + (f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else "")
        + ": not a known kind of recording, or inside a bag directory; pass a path as an input to read it"
        for names in paths_by_suffix.values()
    ]


def _get_directory_stem(directory: Path) -> Path:
    return Path(directory.resolve().name or "root")


def _get_natural_sort_key(path: Path) -> list[str | int]:
    """Sort frame_2 before frame_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))]
