"""Training examples for both methods: labeled faces, augmented to resemble low-quality webcam images."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from eye_detection_ros.detection.classical.locator import PAIR_PRIOR_MEAN, PAIR_PRIOR_STD
from eye_detection_ros.detection.classical.windows import SearchZone
from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.compressed import read_image
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.labels import read_labels
from eye_detection_ros.results import Box
from eye_detection_ros.training.datasets.corpus import CorpusImage, is_corpus, read_corpus_set

# Sample weights for the center regression. The web faces label the eye's center, not the pupil.
_DATASET_WEIGHTS = {"muct": 1.0, "london": 1.0, "web_faces": 0.4}
_MIN_IOD_PX = 8
_VIEW_SIDE_IOD = 4.2
_VIEW_IOD_RANGE_PX = (28.0, 64.0)
_ROLL_STD_RAD = math.radians(5)
_GLARE_PROBABILITY = 0.15


@dataclass(frozen=True)
class SourceFace:
    """A labeled face whose image is decoded on demand."""

    read_frame: Callable[[], Frame]
    eyes: Pixels
    """(x, y) rows for the right and the left eye."""
    subject: str
    weight: float = 1.0


@dataclass(frozen=True)
class Example:
    """One augmented view of a face, with a simulated face detector's box."""

    frame: Frame
    face: Box
    source: SourceFace
    eyes: Pixels

    def compute_window_errors(self, zone: SearchZone, *, left: bool, mirrored: bool) -> Pixels:
        """Return each window's distance from the labeled eye, in fractions of the face box."""
        eye = (self.eyes[int(left)] - self.face[:2]) / self.face[2:]
        return np.asarray(np.linalg.norm(zone.get_eye_positions(left=left, mirrored=mirrored) - eye, axis=1))


def read_source_faces(data: Path) -> list[SourceFace]:
    """Return the training subjects in a directory of archives, or else every face in a label source.

    Raises:
        InputError: If `data` is unreadable, refers to a recording, or has no usable face.
    """
    if is_corpus(data):
        return read_dataset_faces(data, "train")
    sources = list(_read_user_faces(data))
    if not sources:
        raise InputError(f"{data} has no face with both eye centers labeled at least {_MIN_IOD_PX} px apart")
    return sources


def read_dataset_faces(data_directory: Path, split: str) -> list[SourceFace]:
    """Return the faces of `split` (`train` or `held_out`) that have both eye centers labeled."""
    sources = []
    for name, weight in _DATASET_WEIGHTS.items():
        for image in read_corpus_set(data_directory, name):
            eyes = np.reshape(image.get_numbers("right_x", "right_y", "left_x", "left_y"), (2, 2))
            if image.split == split and np.isfinite(eyes).all():
                subject = image.rows[0]["subject"] or image.name
                sources.append(SourceFace(partial(_decode_frame, image), eyes, subject, weight))
    return sources


def sample_balanced_faces(
    sources: Sequence[SourceFace], count: int, random: np.random.Generator
) -> list[SourceFace]:
    """Return `count` faces, equally many for each label quality (`weight`), repeated only if necessary."""
    weights = sorted({source.weight for source in sources})
    groups = [[source for source in sources if source.weight == weight] for weight in weights]
    orders = [random.permutation(len(group)) for group in groups]
    sample = []
    for index in range(count):
        position, group_index = divmod(index, len(groups))
        sample.append(groups[group_index][orders[group_index][position % len(groups[group_index])]])
    return sample


def generate_examples(
    sources: Sequence[SourceFace], count: int, random: np.random.Generator, *, degrade: bool = True
) -> list[Example]:
    """Return `count` examples in random order. No source is repeated until every source has been used.

    Without `degrade`, the views are only scaled and rotated.
    """
    view_counts = np.bincount(np.resize(random.permutation(len(sources)), count))
    examples = []
    for source, view_count in zip(sources, view_counts, strict=False):
        if view_count:
            frame = source.read_frame()
            examples += [_generate_example(frame, source, random, degrade=degrade) for _ in range(view_count)]
    return [examples[index] for index in random.permutation(count)]


def degrade_examples(
    examples: Sequence[Example], fraction: float, random: np.random.Generator
) -> list[Example]:
    """Return `examples`, each degraded photometrically with the probability `fraction`."""
    return [
        replace(example, frame=Frame(_degrade_view(example.frame.gray(), example.eyes, random)))
        if random.random() < fraction
        else example
        for example in examples
    ]


def _generate_example(
    frame: Frame, source: SourceFace, random: np.random.Generator, *, degrade: bool
) -> Example:
    view, eyes = _crop_view(frame, source.eyes, random)
    if degrade:
        view = _degrade_view(view, eyes, random)
    layout = PAIR_PRIOR_MEAN + PAIR_PRIOR_STD * np.clip(random.standard_normal(4), -2, 2)
    side = math.dist(*eyes) / layout[2]
    x, y = eyes.mean(axis=0) - layout[:2] * side
    return Example(Frame(view), Box(x, y, side, side), source, eyes)


def _crop_view(frame: Frame, eyes: Pixels, random: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Return a randomly scaled and rotated crop of the face, and `eyes` in its coordinates."""
    iod_px = random.uniform(*_VIEW_IOD_RANGE_PX)
    side = round(iod_px * _VIEW_SIDE_IOD)
    roll_rad = random.normal(0, _ROLL_STD_RAD)
    rotation = np.array([[math.cos(roll_rad), -math.sin(roll_rad)], [math.sin(roll_rad), math.cos(roll_rad)]])
    linear = rotation * math.dist(*eyes) / iod_px
    origin = eyes.mean(axis=0) - linear @ (side / 2, side * 0.42)
    view = frame.crop((*linear[0], origin[0], *linear[1], origin[1]), side, side)
    return view, (eyes - origin) @ np.linalg.inv(linear).T


def _degrade_view(view: Pixels, eyes: Pixels, random: np.random.Generator) -> Pixels:
    """Apply random gamma, side lighting, gain, glare, haze, blur and sensor noise."""
    iod_px = math.dist(*eyes)
    intensity = (view.astype(np.float32) / 255) ** np.float32(random.uniform(0.7, 1.5))
    rows, columns = np.ogrid[: view.shape[0], : view.shape[1]]
    lateral_iod = (columns - eyes[:, 0].mean()) / iod_px
    intensity *= np.exp(np.tanh(1.5 * lateral_iod) * random.normal(0, 0.3)) * random.uniform(0.4, 1.2)
    if random.random() < _GLARE_PROBABILITY:
        offset, radii = random.normal(0, 0.12, 2) * iod_px, random.uniform(0.02, 0.07, 2) * iod_px
        for x, y in eyes + offset:
            glare = np.exp(-(((columns - x) / radii[0]) ** 2)) * np.exp(-(((rows - y) / radii[1]) ** 2))
            intensity += random.uniform(0.2, 0.8) * glare
    haze = random.uniform(0, 0.15)
    blurred = cv2.GaussianBlur(255 * (haze + (1 - haze) * intensity), (0, 0), random.uniform(0.3, 1.1))
    noise = random.standard_normal(view.shape, np.float32) * random.uniform(0, 3)
    return np.asarray(np.clip(blurred + noise, 0, 255).round(), np.uint8)


def _decode_frame(image: CorpusImage) -> Frame:
    return Frame(image.decode_gray())


def _read_user_faces(data: Path) -> Iterator[SourceFace]:
    for labeled_frame in read_labels(data):
        path = labeled_frame.image
        if path is None:
            raise InputError(
                f"training needs labels for image files, but {data} labels frames of a recording"
            )
        for face in labeled_frame.faces:
            if face.centers and math.dist(*face.centers) >= _MIN_IOD_PX:
                eyes = np.array(face.centers)
                yield SourceFace(partial(_read_checked_frame, path, eyes), eyes, str(path))


def _read_checked_frame(path: Path, eyes: Pixels) -> Frame:
    frame = read_image(path)
    if not Box(0, 0, frame.width, frame.height).contains(tuple(eyes.mean(axis=0))):
        raise InputError(f"{path}: the labeled eyes lie outside the {frame.width}x{frame.height} image")
    return frame
