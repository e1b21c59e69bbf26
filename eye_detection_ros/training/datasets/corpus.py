"""The training corpus: one zip per set, with images and a `labels.csv`, split by subject."""

import csv
import io
import math
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.frame import Pixels

# FairFace's 224x224 crops are aligned, with the midpoint of the eyes at about this position.
FAIRFACE_ORIGIN_PX = 112 + 74j
FAIRFACE_IOD_PX = 80
_FAIRFACE_RESERVED_PERIOD = 20
_HELD_OUT_PERIOD = 10
# A tenth of a set with few subjects could round to zero, so these sets hold out a fixed number.
_HELD_OUT_SUBJECT_COUNTS = {"head_pose": 3, "sunglasses": 4, "nir_eyes": 6}
_BACKGROUND_HELD_OUT_COUNT = 150
_BACKGROUND_TEST_COUNT = 500
# Model-labelled states of closed, narrow and occluded eyes, on which the landmark teacher is unreliable.
_WEB_FACE_STATES_PATH = Path(__file__).with_name("web_face_states.csv")


@dataclass(frozen=True)
class CorpusImage:
    """One encoded image of a set, with its labels."""

    set_name: str
    name: str
    split: str
    """`train`, `held_out` (for model selection) or `test` (only in `no_faces`)."""
    rows: list[dict[str, str]]
    """The image's rows of `labels.csv`, one per face."""
    encoded: bytes

    def decode_gray(self) -> Pixels:
        return np.asarray(cv2.imdecode(np.frombuffer(self.encoded, np.uint8), cv2.IMREAD_GRAYSCALE))

    def get_numbers(self, *columns: str, row: int = 0) -> list[float]:
        """Return the values of `columns` in `row`, with NaN for an empty or missing cell."""
        return [float(self.rows[row].get(column) or math.nan) for column in columns]


def is_corpus(path: Path) -> bool:
    """Return whether `path` is the corpus directory, as opposed to a user's label file."""
    return (path / "muct.zip").exists()


def is_reserved_fairface_image(name: str) -> bool:
    """Return whether a FairFace training image is reserved for the accuracy benchmark's held-out mode."""
    return int(Path(name).stem) % _FAIRFACE_RESERVED_PERIOD == 0


def read_corpus_set(data_directory: Path, set_name: str) -> list[CorpusImage]:
    """Return every image of `data_directory/set_name.zip`, in the order of its `labels.csv`.

    Raises:
        InputError: If the zip is missing, corrupt or incomplete.
    """
    path = data_directory / f"{set_name}.zip"
    try:
        with zipfile.ZipFile(path) as archive:
            rows: dict[str, list[dict[str, str]]] = {}
            for row in csv.DictReader(io.StringIO(archive.read("labels.csv").decode("utf-8-sig"))):
                rows.setdefault(row["image"], []).append(row)
            subjects = {name: image_rows[0].get("subject") or name for name, image_rows in rows.items()}
            splits = _assign_splits(set_name, set(subjects.values()))
            if set_name == "web_faces":
                splits |= {subjects[name]: "held_out" for name in _add_web_face_states(rows)}
            return [
                CorpusImage(set_name, name, splits[subjects[name]], image_rows, archive.read(name))
                for name, image_rows in rows.items()
            ]
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read the training set {path}: {error}") from error


def read_image_files(directory: Path, set_name: str, names: Iterable[str]) -> list[CorpusImage]:
    """Return the files `names` of `directory` as a set without published labels, one subject per image.

    Raises:
        InputError: If a file cannot be read.
    """
    names = list(names)
    splits = _assign_splits(set_name, set(names))
    try:
        return [
            CorpusImage(set_name, name, splits[name], [{}], (directory / name).read_bytes()) for name in names
        ]
    except OSError as error:
        raise InputError(f"cannot read the training set {directory}: {error}") from error


def _add_web_face_states(rows: dict[str, list[dict[str, str]]]) -> list[str]:
    """Merge the state labels into `rows`, and return the names of the winks, which are held out."""
    with _WEB_FACE_STATES_PATH.open(encoding="utf-8") as file:
        states = [row for row in csv.DictReader(file) if row["image"] in rows]
    for row in states:
        rows[row["image"]][0] |= row
    return [row["image"] for row in states if {row["right_state"], row["left_state"]} == {"open", "closed"}]


def _assign_splits(set_name: str, subjects: set[str]) -> dict[str, str]:
    shuffled = sorted(subjects, key=lambda subject: (zlib.crc32(subject.encode()), subject))
    if set_name == "no_faces":
        leading = ["test"] * _BACKGROUND_TEST_COUNT + ["held_out"] * _BACKGROUND_HELD_OUT_COUNT
    else:
        leading = ["held_out"] * _HELD_OUT_SUBJECT_COUNTS.get(set_name, len(shuffled) // _HELD_OUT_PERIOD)
    return dict.fromkeys(shuffled, "train") | dict(zip(shuffled, leading, strict=False))
