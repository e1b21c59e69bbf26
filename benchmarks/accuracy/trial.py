"""The inputs of a measurement: the data sets, and the detector under test."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, TypeVar

import cv2
import numpy as np

from benchmarks import footage
from benchmarks.accuracy.scenes import Portrait, RandomGenerator
from eye_detection_ros import Config, EyeDetector, Face
from eye_detection_ros.errors import InputError
from eye_detection_ros.evaluation.metrics import match_faces
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.labels import LabelledFrame, read_labels
from eye_detection_ros.training.datasets.corpus import CorpusImage, read_corpus_set

_Item = TypeVar("_Item")
BIOID_SHIFT_PX = -0.5
_PUPIL_COLUMNS = ("right_x", "right_y", "left_x", "left_y")
_TEXTURE_COUNT = 40


class Detector(Protocol):
    """The interface of this package's detector and of a peer."""

    def detect(self, image: Pixels) -> list[Face]: ...

    def track(self, image: Pixels, stamp_ns: int) -> list[Face]: ...


class NotApplicableError(Exception):
    """A row needs data that this run may not read, or an output that the detector lacks."""


class Samples:
    """Access to the data sets.

    Args:
        data_dir: The directory that holds `train/`, `validation/` and `test/`.
        held_out: If true, access to test data raises `NotApplicableError`.
        limit: The maximum number of images or streams per row.
        fairface_dir: The directory that holds FairFace's `val/` and `val_labels.csv`.
    """

    def __init__(
        self, data_dir: Path, *, held_out: bool, limit: int | None, fairface_dir: Path | None = None
    ) -> None:
        self.held_out = held_out
        self._data_dir = data_dir
        self._fairface_dir = fairface_dir
        self._limit = limit
        self._splits: dict[tuple[str, str], list[CorpusImage]] = {}

    def with_limit(self, limit: int) -> "Samples":
        """Return a copy whose limit is at most `limit`."""
        samples = copy.copy(self)
        samples._limit = min(limit, self._limit or limit)
        return samples

    def subsample(self, items: Sequence[_Item], max_count: int | None = None) -> list[_Item]:
        """Return evenly spaced `items`: at most `max_count`, and at most the run's limit."""
        count = min(len(items), max_count or len(items), self._limit or len(items))
        return [items[index * len(items) // count] for index in range(count)]

    def get_test_path(self, name: str) -> Path:
        if self.held_out:
            raise NotApplicableError
        return self._data_dir / "test" / name

    def get_gaze_dir(self) -> Path:
        return self._data_dir / ("validation" if self.held_out else "test") / "gaze"

    def get_fairface_dir(self) -> Path:
        if self.held_out or self._fairface_dir is None:
            raise NotApplicableError
        return self._fairface_dir

    def read_held_out(self, set_name: str) -> list[CorpusImage]:
        """Return the images of a training set's held-out subjects."""
        return self._read_split(set_name, "held_out")

    def read_face_free(self) -> list[CorpusImage]:
        return self._read_split("no_faces", "held_out" if self.held_out else "test")

    def read_portraits(self, max_count: int | None = None) -> Iterator[Portrait]:
        """Yield BioID, or with `held_out` the held-out subjects of MUCT and the London set."""
        return (load() for load in self.subsample(self._portrait_loaders, max_count))

    @cached_property
    def textures(self) -> list[Pixels]:
        """Face-free photographs for backgrounds and occluders."""
        return [image.decode_gray() for image in self.read_held_out("no_faces")[:_TEXTURE_COUNT]]

    @cached_property
    def _portrait_loaders(self) -> list[Callable[[], Portrait]]:
        if self.held_out:
            images = self.read_held_out("muct") + self.read_held_out("london")
            return [partial(to_portrait, image) for image in images if has_pupils(image)]
        return [partial(_read_bioid_portrait, frame) for frame in read_labels(self.get_test_path("bioid"))]

    def _read_split(self, set_name: str, split: str) -> list[CorpusImage]:
        if (set_name, split) not in self._splits:
            images = read_corpus_set(self._data_dir / "train", set_name)
            self._splits[set_name, split] = [image for image in images if image.split == split]
        return self._splits[set_name, split]


def has_pupils(image: CorpusImage) -> bool:
    return bool(np.isfinite(image.get_numbers(*_PUPIL_COLUMNS)).all())


def to_portrait(image: CorpusImage) -> Portrait:
    return Portrait(image.decode_gray(), np.reshape(image.get_numbers(*_PUPIL_COLUMNS), (2, 2)))


def read_gray(path: Path) -> Pixels:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise InputError(f"cannot read the image {path}")
    return image


def _read_bioid_portrait(frame: LabelledFrame) -> Portrait:
    assert frame.image is not None
    return Portrait(read_gray(frame.image), np.array(frame.faces[0].shift_by(BIOID_SHIFT_PX).centers))


@dataclass
class Trial:
    """One detector's run of one row. Every trial has the same seed, so all detectors see the same pixels."""

    samples: Samples
    random: RandomGenerator
    detector: Detector
    _frame_index: int = 0

    @property
    def config(self) -> Config | None:
        """This package's parameters, or None for a peer."""
        return self.detector.config if isinstance(self.detector, EyeDetector) else None

    def detect(self, image: Pixels) -> list[Face]:
        return self.detector.detect(image)

    def detect_largest(self, image: Pixels) -> Face | None:
        return next(iter(self.detect(image)), None)

    def find_face(self, portrait: Portrait) -> Face | None:
        """Return the face that is reported for the person in `portrait`."""
        return match_face(portrait, self.detect(portrait.image))

    def track(self, images: Iterable[Pixels]) -> Iterator[list[Face]]:
        """Yield the faces in each frame of a new 30 Hz stream."""
        # Loading a detector for each stream is slow. Both end their tracks at a gap in the stamps.
        self._frame_index += 60 * footage.RATE_HZ
        for image in images:
            self._frame_index += 1
            yield self.detector.track(image, footage.get_stamp_ns(self._frame_index))


def match_face(portrait: Portrait, faces: Sequence[Face]) -> Face | None:
    return match_faces([portrait.label], faces)[0]


def compute_percentage(outcomes: Iterable[object]) -> float:
    """Return the percentage of `outcomes` that are true, or NaN if there are none."""
    truths = [bool(outcome) for outcome in outcomes]
    return 100 * sum(truths) / len(truths) if truths else float("nan")
