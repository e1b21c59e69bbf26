"""The labels of an evaluation, with their file, recording and topic names resolved against the inputs."""

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from eye_detection_ros.errors import InputError
from eye_detection_ros.evaluation.observations import FrameId, StreamInfo, is_same_camera
from eye_detection_ros.labels import Attributes, Interval, LabelledFrame, read_labels
from eye_detection_ros.labels.digest import compute_gaze_digest, compute_label_digest
from eye_detection_ros.labels.table import fold_name
from eye_detection_ros.recordings import Recording
from eye_detection_ros.recordings.images import Images
from eye_detection_ros.topics import to_absolute_topic

# Spreadsheets keep 15 digits of a stamp, and stamps in seconds are often written with three decimals.
_STAMP_TOLERANCE_NS = 1_000_000


class LabelFile(NamedTuple):
    """A CSV file or BioID directory of frame labels. Image names are as written, not resolved."""

    path: Path
    frames: list[LabelledFrame]

    @classmethod
    def read(cls, path: Path, attribute_columns: Sequence[str] = ()) -> "LabelFile":
        return cls(path, read_labels(path, images=Path(), attribute_columns=attribute_columns))

    @property
    def directory(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent


class PathResolver:
    """Resolves names to `paths`. A name may omit directories or the suffix, and differ in letter case."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._by_path: dict[str, Path] = {}
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        for path in paths:
            self._by_path[os.path.normpath(path)] = path
            for name in {fold_name(path.name), fold_name(path.stem)}:
                self._by_name[name].append(path)

    def resolve(self, names: Collection[Path], base_directory: Path) -> dict[Path, Path]:
        """Map those `names` that match a path to that path. Names relative to `base_directory` go first.

        Raises:
            InputError: If a name matches several paths.
        """
        base_directory = base_directory.absolute()
        name_counts = Counter(fold_name(name.name) for name in names)
        resolved = {}
        for name in names:
            exact = self._by_path.get(os.path.normpath(base_directory / name))
            matches = [exact] if exact else self._find_by_trailing_parts(name)
            # Only the base name of an absolute path from another machine is meaningful.
            if not matches and PureWindowsPath(str(name)).root and name_counts[fold_name(name.name)] == 1:
                exists = os.path.exists(name)  # noqa: PTH110 - Path.exists raises for an overlong name
                matches = [] if exists else self._find_by_trailing_parts(Path(name.name))
            if len(matches) > 1:
                raise InputError(
                    f"the label name {name} matches both {matches[0]} and {matches[1]}; add its directory"
                )
            if matches:
                resolved[name] = matches[0]
        return resolved

    def _find_by_trailing_parts(self, name: Path) -> list[Path]:
        directories = [fold_name(part) for part in name.parent.parts]
        return [
            path
            for path in self._by_name.get(fold_name(name.name), ())
            if not directories
            or [fold_name(part) for part in path.parent.parts[-len(directories) :]] == directories
        ]


class GroundTruth:
    """All frame and interval labels of an evaluation. Other classes refer to a label by its list index.

    Args:
        recordings: The inputs.
        label_files: The frame labels.
        intervals: The event labels.
        image_topics: The selected topics. A single one identifies the camera of a recorded `eyes` topic.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        label_files: Sequence[LabelFile],
        intervals: Sequence[Interval],
        image_topics: Sequence[str] = (),
    ) -> None:
        self.frames: list[LabelledFrame] = []
        self.index_by_image: dict[Path, int] = {}
        self._indices_by_stream: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self._image_topics = image_topics
        self._recording_names = {Path(recording.name).absolute(): recording.name for recording in recordings}
        self._images_by_recording = {
            recording.name: recording.files for recording in recordings if isinstance(recording, Images)
        }
        image_resolver = PathResolver(path for files in self._images_by_recording.values() for path in files)
        for label_file in label_files:
            self._add_frames(label_file, image_resolver)
        names = self._resolve_recordings((interval.recording for interval in intervals), Path())
        self.intervals = [replace(interval, recording=names[interval.recording]) for interval in intervals]
        frames_as_written = [frame for label_file in label_files for frame in label_file.frames]
        self.digest = compute_label_digest(frames_as_written, intervals)
        self.gaze_digest = compute_gaze_digest(frames_as_written)

    def drop_unlabelled_stills(self, recordings: Sequence[Recording]) -> list[Recording]:
        """Return `recordings` without the still images that have no label, unless no frame has one."""
        if not self.frames:
            return list(recordings)
        selected = []
        for recording in recordings:
            if recording.is_stream:
                selected.append(recording)
            elif files := tuple(path for path in recording.files if path in self.index_by_image):
                selected.append(replace(recording, files=files))
        return selected

    def find_frame_indices(self, stream: StreamInfo) -> list[int]:
        """Return the indices of the labels that identify a frame of `stream` by stamp or frame index."""
        keys = [key for key in self._indices_by_stream if self._applies_to_stream(*key, stream)]
        if len(cameras := {source.strip("/") for _, source in keys if source}) > 1:
            raise InputError(f"{stream} could be the results of {' or '.join(sorted(cameras))}; pass --topic")
        return [index for key in keys for index in self._indices_by_stream[key]]

    def find_first_image_index(self, stream: StreamInfo) -> int | None:
        """Return the index of the label of the first labelled image file in `stream`."""
        files = self._images_by_recording.get(stream.recording, ())
        return next((self.index_by_image[path] for path in files if path in self.index_by_image), None)

    def find_intervals(self, stream: StreamInfo) -> dict[int, Interval]:
        """Return the intervals that may apply to `stream`, by index."""
        return {
            index: interval
            for index, interval in enumerate(self.intervals)
            if self._applies_to_stream(interval.recording, interval.source, stream)
        }

    def _add_frames(self, label_file: LabelFile, image_resolver: PathResolver) -> None:
        directory, frames = label_file.directory, label_file.frames
        images = image_resolver.resolve([frame.image for frame in frames if frame.image], directory)
        names = self._resolve_recordings((frame.recording for frame in frames), directory)
        # A label file inside a bag directory applies to that bag only.
        default_recording = self._recording_names.get(directory.absolute(), "")
        for frame in frames:
            image = images.get(frame.image) if frame.image else None
            if image and image in self.index_by_image:
                index = self.index_by_image[image]
                faces = tuple(dict.fromkeys(self.frames[index].faces + frame.faces))
                self.frames[index] = replace(self.frames[index], faces=faces)
                continue
            if image:
                self.index_by_image[image] = len(self.frames)
            elif not frame.image:
                key = names[frame.recording] or default_recording, frame.source
                self._indices_by_stream[key].append(len(self.frames))
            self.frames.append(frame)

    def _resolve_recordings(self, names: Iterable[str], base_directory: Path) -> dict[str, str]:
        """Map each name to its `Recording.name`, or to itself if it matches no input."""
        paths = {name: Path(name.replace("\\", "/")) for name in set(names) if name}
        resolved = PathResolver(self._recording_names).resolve(set(paths.values()), base_directory)
        return {"": ""} | {
            name: self._recording_names[resolved[path]] if path in resolved else name
            for name, path in paths.items()
        }

    def _applies_to_stream(self, recording: str, source: str, stream: StreamInfo) -> bool:
        if recording and recording != stream.recording:
            return False
        if not source or _is_same_topic(source, stream.source):
            return True
        if stream.is_recorded and len(self._image_topics) == 1:
            return _is_same_topic(source, self._image_topics[0])
        return stream.is_recorded and is_same_camera(source, stream.source)


class FrameLabelMatcher:
    """Finds the label of each frame of `stream`. Frames must be passed in order."""

    def __init__(self, ground_truth: GroundTruth, stream: StreamInfo) -> None:
        self._index_by_image = ground_truth.index_by_image
        self._frame_period_ns = 1e9 / stream.rate_hz if stream.rate_hz else 0.0
        self._previous_stamp_ns: int | None = None
        labels = [(ground_truth.frames[index], index) for index in ground_truth.find_frame_indices(stream)]
        self._index_by_frame = {label.index: index for label, index in labels if label.index is not None}
        self._stamps = sorted(
            (label.stamp_ns, index)
            for label, index in labels
            if label.stamp_ns is not None and stream.is_timed
        )
        if self._stamps or self._index_by_frame:
            first_index: int | None = min(self._stamps or self._index_by_frame.items())[1]
        else:
            first_index = ground_truth.find_first_image_index(stream)
        self.initial_attributes: Attributes = ()
        """The attributes of the stream's earliest label."""
        if first_index is not None:
            self.initial_attributes = ground_truth.frames[first_index].attributes

    def find_label_index(self, frame_id: FrameId) -> int | None:
        if frame_id.file in self._index_by_image:
            return self._index_by_image[frame_id.file]
        return self._index_by_frame.get(frame_id.frame_index, self._find_by_stamp(frame_id.stamp_ns))

    def _find_by_stamp(self, stamp_ns: int) -> int | None:
        if not self._stamps:
            return None
        # A time that was read from a video player can lie anywhere between two frames.
        period_ns = self._frame_period_ns
        if self._previous_stamp_ns is not None:
            period_ns = min(period_ns, stamp_ns - self._previous_stamp_ns)
        self._previous_stamp_ns = stamp_ns
        position = bisect_left(self._stamps, (stamp_ns,))
        neighbors = self._stamps[max(position - 1, 0) : position + 1]
        distance_ns, index = min((abs(label_ns - stamp_ns), index) for label_ns, index in neighbors)
        return index if distance_ns <= max(period_ns / 2, _STAMP_TOLERANCE_NS) else None


def _is_same_topic(topic: str, other_topic: str) -> bool:
    return to_absolute_topic(topic.rstrip("/")) == to_absolute_topic(other_topic.rstrip("/"))
