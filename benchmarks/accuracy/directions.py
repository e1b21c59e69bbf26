"""Head pose and gaze. Each `measure_` function returns its row's metrics."""

import csv
from collections.abc import Callable

import numpy as np

from benchmarks.accuracy import fairface
from benchmarks.accuracy.localization import find_boxed_face
from benchmarks.accuracy.trial import Trial, compute_percentage, read_gray
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.training.datasets.corpus import CorpusImage

PoseFilter = Callable[[float, float], bool]
"""Selects images by their yaw and pitch in degrees."""


def measure_gaze(trial: Trial) -> list[float]:
    """Return the mean gaze error, the gains of yaw and pitch, the coverage, and the head yaw error.

    An image without a gaze counts as a look into the lens. A gain is the slope of estimate over label.
    """
    directory = trial.samples.get_gaze_dir()
    with (directory / "labels.csv").open(encoding="utf-8") as file:
        rows = trial.samples.subsample(list(csv.DictReader(file)))
    faces = [trial.detect_largest(read_gray(directory / row["image"])) for row in rows]
    estimates = np.array([(*face.gaze, face.head_pose.yaw_rad) if face else (np.nan,) * 3 for face in faces])
    columns = ("gaze_yaw_deg", "gaze_pitch_deg", "head_yaw_deg")
    labels = np.radians([[float(row[column]) for column in columns] for row in rows])
    gazes = np.nan_to_num(estimates[:, :2])
    cosines = (_to_unit_vectors(gazes) * _to_unit_vectors(labels[:, :2])).sum(axis=0)
    return [
        float(np.degrees(np.arccos(cosines.clip(-1, 1))).mean()),
        *(_compute_slope(labels[:, axis], gazes[:, axis]) for axis in (0, 1)),
        compute_percentage(np.isfinite(estimates[:, 0])),
        float(np.degrees(np.nanmean(abs(estimates[:, 2] - labels[:, 2])))),
    ]


def _to_unit_vectors(angles_rad: Pixels) -> Pixels:
    yaw, pitch = angles_rad.T
    return np.array([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)])


def _compute_slope(labels: Pixels, estimates: Pixels) -> float:
    return float(np.polyfit(labels, estimates, 1)[0]) if np.ptp(labels) else np.nan


def measure_wild_head_pose(trial: Trial) -> list[float]:
    """Return the mean absolute differences of yaw and pitch from FairFace's reference poses."""
    differences = [
        np.degrees(face.head_pose[:2]) - (label.yaw_deg, label.pitch_deg)
        for label in trial.samples.subsample(fairface.read_labels(), 600)
        if (face := fairface.find_face(trial, label))
    ]
    return _compute_mean_errors(differences)


def measure_nominal_head_pose(trial: Trial) -> list[float]:
    """Return the detection rate, and the mean errors of yaw and pitch."""
    return _measure_pose(trial, lambda yaw_deg, pitch_deg: abs(yaw_deg) <= 60 and abs(pitch_deg) <= 30)


def measure_steep_pitch(trial: Trial) -> list[float]:
    return _measure_pose(trial, lambda yaw_deg, pitch_deg: abs(yaw_deg) <= 60 and abs(pitch_deg) == 60)[2:]


def _measure_pose(trial: Trial, is_selected: PoseFilter) -> list[float]:
    images = select_by_pose(trial, is_selected)
    differences = [
        np.degrees(face.head_pose[:2]) - image.get_numbers("pan_deg", "tilt_deg")
        for image in images
        if (face := find_boxed_face(trial, image))
    ]
    return [100 * len(differences) / len(images), *_compute_mean_errors(differences)]


def _compute_mean_errors(differences: list[Pixels]) -> list[float]:
    return list(np.abs(differences or [np.full(2, np.nan)]).mean(axis=0))


def select_by_pose(trial: Trial, is_selected: PoseFilter) -> list[CorpusImage]:
    """Return the held-out images of the head pose set whose nominal angles pass `is_selected`."""
    images = trial.samples.read_held_out("head_pose")
    return trial.samples.subsample(
        [each for each in images if is_selected(*each.get_numbers("pan_deg", "tilt_deg"))]
    )
