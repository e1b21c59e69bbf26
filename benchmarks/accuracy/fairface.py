"""FairFace: detection and false closures by race and age, and the hard eye-state cases."""

import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.accuracy.trial import Samples, Trial, compute_percentage, read_gray
from eye_detection_ros import Face
from eye_detection_ros.imaging.frame import Pixels

LABELS_PATH = Path(__file__).with_name("fairface_labels.csv")
RACES = ("Black", "East Asian", "Indian", "Latino_Hispanic", "Middle Eastern", "Southeast Asian", "White")
AGES = ("0-2", "3-9", "10-19", "20-29", "30-39", "40-49", "50-59", "60-69", "more than 70")
# The images are tight crops, which no detector expects.
_PADDING_PX = 56


class FaceLabel(NamedTuple):
    """The model-labelled properties of one image of FairFace's validation set."""

    image: str
    yaw_deg: float
    pitch_deg: float
    state: str
    """`open`, or `not_open` if an eye is closed or the image does not show that both are open."""


@cache
def read_labels() -> list[FaceLabel]:
    with LABELS_PATH.open(encoding="utf-8") as file:
        return [
            FaceLabel(row["image"], float(row["yaw_deg"]), float(row["pitch_deg"]), row["state"] or "open")
            for row in csv.DictReader(file)
        ]


def read_groups(fairface_dir: Path) -> dict[str, tuple[str, str]]:
    """Return the published race and age group of each validation image, by file name."""
    with (fairface_dir / "val_labels.csv").open(encoding="utf-8") as file:
        return {Path(row["file"]).name: (row["race"], row["age"]) for row in csv.DictReader(file)}


def pad_image(image: Pixels) -> Pixels:
    return cv2.copyMakeBorder(image, _PADDING_PX, _PADDING_PX, _PADDING_PX, _PADDING_PX, cv2.BORDER_REPLICATE)


def find_face(trial: Trial, label: FaceLabel) -> Face | None:
    return find_central_face(
        trial, pad_image(read_gray(trial.samples.get_fairface_dir() / "val" / label.image))
    )


def find_central_face(trial: Trial, image: Pixels) -> Face | None:
    """Return the largest face whose box contains the center of `image`."""
    center = image.shape[1] / 2, image.shape[0] / 2
    return next((face for face in trial.detect(image) if face.box.contains(center)), None)


def read_hard_cases(samples: Samples) -> Iterator[tuple[Pixels, dict[str, str]]]:
    """Yield the padded faces with model-labelled narrow, downcast or closed eyes, and their label rows."""
    if samples.held_out:
        images = [
            each
            for each in samples.read_held_out("fairface")
            if each.rows[0]["note"] or each.rows[0]["left_state"]
        ]
        yield from ((pad_image(image.decode_gray()), image.rows[0]) for image in samples.subsample(images))
        return
    directory = samples.get_test_path("narrow_eyes")
    with (directory / "labels.csv").open(encoding="utf-8") as file:
        rows = samples.subsample(list(csv.DictReader(file)))
    yield from ((pad_image(read_gray(directory / row["image"])), row) for row in rows)


def measure_groups(trial: Trial) -> list[float]:
    """Return the overall and per-group detection rates and their largest deviation, then the same for the
    rate of open faces with an eye called closed.
    """
    groups = read_groups(trial.samples.get_fairface_dir())
    detections, closures = [], []
    for label in trial.samples.subsample(read_labels()):
        face = find_face(trial, label)
        detections.append((groups[label.image], face is not None))
        if face and label.state == "open":
            closures.append((groups[label.image], "closed" in (face.right_eye.state, face.left_eye.state)))
    return [*_compute_group_rates(detections), *_compute_group_rates(closures)]


def _compute_group_rates(outcomes: list[tuple[tuple[str, str], bool]]) -> list[float]:
    overall = compute_percentage(outcome for _, outcome in outcomes)
    rates = [
        compute_percentage(outcome for groups, outcome in outcomes if group in groups)
        for group in (*RACES, *AGES)
    ]
    return [overall, *rates, float(np.nanmax(np.abs(np.subtract(rates, overall))))]
