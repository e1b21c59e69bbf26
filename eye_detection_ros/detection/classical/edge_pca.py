"""Asteriadis, Nikolaidis, Hajdu and Pitas: An Eye Detection Algorithm Using Pixel to Edge Information."""

from dataclasses import replace
from typing import ClassVar

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eye_detection_ros.detection.classical.centers import LOWER_AREA_SHAPE
from eye_detection_ros.detection.classical.choices import LiteralChoices
from eye_detection_ros.detection.classical.edges import (
    FACE_HEIGHT,
    FACE_WIDTH,
    IMPROVED_MAP_COUNT,
    STRONG_THRESHOLDS,
    compute_improved_maps,
    compute_vector_maps,
    detect_edges,
)
from eye_detection_ros.detection.classical.locator import Candidates, ClassicalEyeLocator
from eye_detection_ros.detection.classical.model_file import Shapes
from eye_detection_ros.detection.classical.windows import PatchTransform, SearchZone
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import Box

WINDOW_SIDE = 25
# The center of the window's lower area, below the eyebrow.
EYE_COLUMN = WINDOW_SIDE // 2
EYE_ROW = WINDOW_SIDE - 1 - LOWER_AREA_SHAPE[0] // 2
ZONE = SearchZone(
    face_size=(FACE_WIDTH, FACE_HEIGHT),
    origin=(8, 26),
    size=(43, 56),
    window_size=(WINDOW_SIDE, WINDOW_SIDE),
    eye_offset=(EYE_COLUMN, EYE_ROW),
)
# The center regression needs only a coarse initial estimate.
_COARSE_ZONE = replace(ZONE, stride=2)
# Calibrates the kernel's scores, which are overconfident on unseen faces.
_LOG_ODDS_PER_SCORE = 0.5


class EdgePca(ClassicalEyeLocator):
    """Compares the PCA weights of each window's pixel-to-edge maps with those of a model eye."""

    NAME = "edge_pca"
    SHAPES: ClassVar[Shapes] = {
        # The first two axes are the eye (right, left) and the map (length, angle).
        "literal_bases": (2, 2, "components", WINDOW_SIDE**2),
        "literal_model_eyes": (2, 2, WINDOW_SIDE, WINDOW_SIDE),
        "improved_kernel": (IMPROVED_MAP_COUNT, WINDOW_SIDE, WINDOW_SIDE),
    }
    DEFAULT_ZONE = ZONE
    CENTER_AREA_ROW = EYE_ROW

    def score_windows(self, frame: Frame, face: Box, *, left: bool) -> Candidates:
        if self.literal:
            bases, model = (self.arrays[name][int(left)] for name in ("literal_bases", "literal_model_eyes"))
            maps = extract_literal_maps(frame, face, self.choices, left=left)
            mirrored = left and self.choices.mirrors_left_eye
            positions = self.choices.zone.get_eye_positions(left=left, mirrored=mirrored)
            return Candidates(positions, -compute_model_distances(maps, bases, model).ravel())
        maps = extract_improved_maps(frame, face, left=left)
        scores = correlate_kernel(maps, self.arrays["improved_kernel"], _COARSE_ZONE.stride)
        positions = _COARSE_ZONE.get_eye_positions(left=left, mirrored=left)
        return Candidates(positions, scores.ravel() * _LOG_ODDS_PER_SCORE)


def compute_literal_maps(gray: Pixels, choices: LiteralChoices) -> Pixels:
    """Return the length and angle maps of the strong edges in `gray`."""
    return compute_vector_maps(detect_edges(gray, STRONG_THRESHOLDS, choices))


def extract_literal_maps(frame: Frame, face: Box, choices: LiteralChoices, *, left: bool) -> Pixels:
    """Return the length and angle maps of the face region `face`, cropped to one eye's zone."""
    zone, mirrored = choices.zone, left and choices.mirrors_left_eye
    gray = PatchTransform.from_box(face, *zone.face_size).crop_frame(frame, *zone.face_size)
    maps = compute_literal_maps(cv2.flip(gray, 1) if mirrored else gray, choices)
    (column, row), (width, height) = zone.get_origin(left=left and not mirrored), zone.size
    return maps[:, row : row + height, column : column + width]


def extract_improved_maps(frame: Frame, face: Box, *, left: bool) -> Pixels:
    """Return the improved maps of one eye's zone. The left is mirrored, so one kernel serves both eyes."""
    return compute_improved_maps(ZONE.crop_frame(frame, face, left=left, mirrored=left))


def compute_model_distances(maps: Pixels, bases: Pixels, model_maps: Pixels) -> Pixels:
    """Evaluate equations 1 and 2 for every window of `maps`.

    The training mean is subtracted from both the window and the model eye, so it cancels.
    """
    distances = []
    for values, basis, model_map in zip(maps, bases, model_maps, strict=True):
        differences = sliding_window_view(values, model_map.shape) - model_map
        weights = differences.reshape(-1, model_map.size) @ basis.T
        distances.append(np.linalg.norm(weights, axis=1).reshape(differences.shape[:2]))
    return np.asarray(sum(distances))


def correlate_kernel(maps: Pixels, kernel: Pixels, stride: int) -> Pixels:
    """Return the dot product of `kernel` with each window of `maps`, at intervals of `stride` pixels.

    One matrix product multiplies each kernel row by each row segment; a window's score is a diagonal's sum.
    """
    map_count, height, width = kernel.shape
    segments = sliding_window_view(maps, width, axis=2)[:, :, ::stride].transpose(1, 2, 0, 3)
    row_products = segments.reshape(-1, map_count * width) @ kernel.transpose(0, 2, 1).reshape(-1, height)
    windows = sliding_window_view(row_products.reshape(*segments.shape[:2], height), height, axis=0)[::stride]
    return np.asarray(np.einsum("yxii->yx", windows))
