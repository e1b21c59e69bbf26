"""Labelled faces as tensors, in the face coordinates of `detection.networks.crop_geometry`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

import numpy as np
import torch
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import (
    EYE_WIDTH_IOD,
    LEFT_CORNER,
    LOWER_LID,
    RIGHT_CORNER,
    UPPER_LID,
)
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.results import ComplexPoint
from eye_detection_ros.training.datasets.image_store import ImageStore

_TYPICAL_EYE = np.array([-EYE_WIDTH_IOD / 2, EYE_WIDTH_IOD / 2, -0.085j, 0.05j, -0.025j])
TYPICAL_LANDMARKS = np.stack([_TYPICAL_EYE - 0.5, _TYPICAL_EYE + 0.5])
PUBLISHED_WEIGHT = 2.0
"""Weight of a label that came with the data. A model's label has a weight of at most 1."""


def _create_unknown_pair() -> Pixels:
    return np.full(2, math.nan)


@dataclass
class FaceRecord:
    """The labels of one face. Per-eye values are (image-left, image-right), and NaN is unknown."""

    image_index: int
    origin: ComplexPoint
    axis: ComplexPoint
    landmarks: Pixels = field(default_factory=TYPICAL_LANDMARKS.copy)
    """Shape (eyes, landmarks), as x + iy. With a weight of 0 they are only approximate."""
    face_points: Pixels = field(default_factory=lambda: np.full(3, complex(math.nan, math.nan)))
    """The nose tip, and the image-left and image-right mouth corner."""
    position_weight: float = 0.0
    lid_weight: Pixels = field(default_factory=lambda: np.zeros(2))
    pupil_weight: Pixels = field(default_factory=lambda: np.zeros(2))
    closed: Pixels = field(default_factory=_create_unknown_pair)
    hidden: Pixels = field(default_factory=_create_unknown_pair)
    pose: Pixels = field(default_factory=_create_unknown_pair)
    """Head yaw and pitch in radians."""
    gaze: Pixels = field(default_factory=lambda: np.zeros(2))
    """Yaw and pitch in radians, relative to the eye line."""
    gaze_weight: float = 0.0
    has_state_labels: bool = False
    """Relabelling leaves `closed` and `hidden` unchanged."""
    is_eye_crop: bool = False
    """The image shows a single eye, which takes the position of the image-left one."""


@dataclass
class FaceTable:
    """The fields of many `FaceRecord`s, one tensor each. Complex values become a last axis of (x, y)."""

    image_index: Tensor
    origin: Tensor
    axis: Tensor
    landmarks: Tensor
    face_points: Tensor
    position_weight: Tensor
    lid_weight: Tensor
    pupil_weight: Tensor
    closed: Tensor
    hidden: Tensor
    pose: Tensor
    gaze: Tensor
    gaze_weight: Tensor
    has_state_labels: Tensor
    is_eye_crop: Tensor

    @classmethod
    def from_records(cls, records: Sequence[FaceRecord], device: torch.device) -> "FaceTable":
        columns = {}
        for entry in fields(cls):
            column = torch.from_numpy(np.array([getattr(record, entry.name) for record in records]))
            column = torch.view_as_real(column) if column.is_complex() else column
            columns[entry.name] = (column.float() if column.is_floating_point() else column).to(device)
        return cls(**columns)

    @classmethod
    def concatenate(cls, *tables: "FaceTable") -> "FaceTable":
        return cls(
            **{name: torch.cat([getattr(table, name) for table in tables]) for name in vars(tables[0])}
        )

    def __len__(self) -> int:
        return len(self.image_index)

    def __getitem__(self, rows: Tensor) -> "FaceTable":
        return FaceTable(**{name: column[rows] for name, column in vars(self).items()})


def compute_centers(landmarks: Tensor) -> Tensor:
    """Return the midpoints of the eye corners, for `landmarks` of shape (..., landmarks, 2)."""
    return (landmarks[..., LEFT_CORNER, :] + landmarks[..., RIGHT_CORNER, :]) / 2


def compute_gaps(landmarks: Tensor) -> Tensor:
    """Return the eyelid gaps in IOD, for `landmarks` of shape (..., landmarks, 2)."""
    return landmarks[..., LOWER_LID, 1] - landmarks[..., UPPER_LID, 1]


@dataclass
class TrainingDataset:
    """The images and labels that batches are sampled from."""

    images: ImageStore
    faces: FaceTable
    groups: dict[str, Tensor]
    """Row indices into `faces`, for each source set and each oversampled category."""
    background_indices: Tensor
    """Indices of the images without a face."""

    def compute_sampling_weights(self, group_weights: Mapping[str, float]) -> Tensor:
        """Return a weight per row of `faces`, such that each group sums to its entry in `group_weights`."""
        weights = torch.zeros_like(self.faces.position_weight)
        for name, rows in self.groups.items():
            weights[rows] += group_weights.get(name, 0.0) / max(len(rows), 1)
        return weights

    def sample_faces(self, weights: Tensor, count: int) -> FaceTable:
        return self.faces[torch.multinomial(weights, count, replacement=True)]

    def sample_background_indices(self, count: int) -> Tensor:
        indices = self.background_indices
        return indices[torch.randint(len(indices), (count,), device=indices.device)]
