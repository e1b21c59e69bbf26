"""Trains the literal `edge_pca` recipe: selects the 58 training eyes and fits the model eye's drawing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.blas import sger

from eye_detection_ros.detection.classical.choices import LiteralChoices
from eye_detection_ros.detection.classical.edge_pca import EYE_COLUMN, WINDOW_SIDE, ZONE, compute_literal_maps
from eye_detection_ros.detection.classical.model_file import Arrays
from eye_detection_ros.detection.classical.windows import PatchTransform
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.training.classical.examples import Example, degrade_examples
from eye_detection_ros.training.classical.genetic import maximize_fitness
from eye_detection_ros.training.classical.literal_options import LiteralOptions
from eye_detection_ros.training.classical.model_eye import DRAWING_BOUNDS, EyeDrawing, draw_model_eye

# Section II-B.
_TRAINING_EYE_COUNT = 58
_CANDIDATE_EYE_COUNT = 150
_MAX_FITTING_EYE_COUNT = 1600
# The number of random windows of each eye's zone on which a basis or a drawing is scored.
_WINDOWS_PER_EYE = 16
# A window's reward is a Gaussian of its offset from the eye, with this (x, y) scale in fractions of the box.
_REWARD_SCALE = np.array([0.05, 0.04])
# The softmax temperature, in standard deviations of the distances within a zone.
_TEMPERATURE = 0.4


@dataclass(frozen=True, kw_only=True)
class EdgePcaOptions(LiteralOptions):
    """The choices that Asteriadis et al. leave open. The defaults are the result of `papers_search`."""

    box_scale: tuple[float, float] = (0.95, 1.0)
    zone_radius: tuple[float, float] = (0.04, 0.04)
    degraded_fraction: float = 0.5
    eye_row: int = 14
    """The eye's row in a region. From row 14, the eye lies in the lower 15 rows, as the paper states."""
    angle_weight: float = 1.0
    """The unit of the angle maps, as the value of one radian."""
    framing_std_px: float = 1.5
    """The random offset with which the training eyes are cropped."""
    selects_eyes: bool = True
    """Whether the 58 eyes are selected for localization accuracy, or at random."""
    fits_drawing: bool = True
    """Whether the model eye's drawing is fitted, or is the default `EyeDrawing`."""

    def build_literal_choices(self) -> LiteralChoices:
        eye_offset = EYE_COLUMN, self.eye_row
        first, last = self.get_zone_corners(ZONE.face_size, eye_offset)
        origin, size = tuple(first.tolist()), tuple((last - first + WINDOW_SIDE).tolist())
        zone = replace(ZONE, origin=origin, size=size, eye_offset=eye_offset)
        return replace(self.build_choices(zone), mirrors_left_eye=True)


class _FittingData(NamedTuple):
    """Right eyes and mirrored left eyes. The first axis of the maps is (length, angle)."""

    candidates: Pixels
    """(map, candidate training eye, pixel)"""
    windows: Pixels
    """(map, eye * window, pixel)"""
    rewards: Pixels
    """(eye, window)"""


def fit_literal_edge_pca(
    examples: Sequence[Example], options: EdgePcaOptions, random: np.random.Generator, *, generations: int
) -> Arrays:
    """Return the literal recipe's arrays. The drawing's genetic algorithm runs for `generations`."""
    choices = options.build_literal_choices()
    data = _extract_fitting_data(examples[: _MAX_FITTING_EYE_COUNT // 2], options, choices, random)
    map_weights = np.array([1, options.angle_weight], np.float32)
    if options.selects_eyes:
        indices = _select_training_eyes(data, map_weights)
    else:
        indices = list(range(_TRAINING_EYE_COUNT))
    eyes = data.candidates[:, indices]
    # After mean subtraction, 58 regions span 57 dimensions. Scaling a basis equals scaling its map.
    vectors = np.linalg.svd(eyes - eyes.mean(axis=1, keepdims=True), full_matrices=False)[2][:, :-1]
    bases = vectors * map_weights[:, None, None]
    drawing = (
        _fit_drawing(data, bases, choices, random, generations) if options.fits_drawing else EyeDrawing()
    )
    image = draw_model_eye(drawing, options.eye_row)
    return {
        **choices.to_arrays(),
        # The left eye is processed in the mirror image, where its bases and its model equal the right eye's.
        "literal_bases": np.array([bases] * 2, np.float16),
        "literal_model_eyes": np.array([compute_literal_maps(image, choices)] * 2),
        # For illustration only.
        "literal_model_eye_image": image,
    }


def _extract_fitting_data(
    examples: Sequence[Example], options: EdgePcaOptions, choices: LiteralChoices, random: np.random.Generator
) -> _FittingData:
    zone = choices.zone
    box_px = np.divide(zone.face_size, options.box_scale)
    last_origin = np.subtract(zone.face_size, WINDOW_SIDE)
    candidates: list[Pixels] = []
    windows, rewards = [], []
    for example in degrade_examples(examples, options.degraded_fraction, random):
        transform = PatchTransform.from_box(choices.get_face_region(example.face), *zone.face_size)
        gray = transform.crop_frame(example.frame, *zone.face_size)
        right, left = map(transform.to_patch, example.eyes.tolist())
        for image, eye in ((gray, right), (cv2.flip(gray, 1), (zone.face_size[0] - 1 - left.x, left.y))):
            all_windows = sliding_window_view(
                compute_literal_maps(image, choices), zone.window_size, axis=(1, 2)
            )
            eye_origin = np.subtract(eye, zone.eye_offset)
            if len(candidates) < _CANDIDATE_EYE_COUNT:
                framed_origin = eye_origin + random.normal(0, options.framing_std_px, 2)
                x, y = np.rint(framed_origin).clip(0, last_origin).astype(int)
                candidates.append(all_windows[:, y, x].reshape(2, -1))
            origins = random.integers(zone.grid_size, size=(_WINDOWS_PER_EYE, 2)) + zone.origin
            windows.append(all_windows[:, origins[:, 1], origins[:, 0]].reshape(2, _WINDOWS_PER_EYE, -1))
            rewards.append(np.exp(-(((origins - eye_origin) / box_px / _REWARD_SCALE) ** 2).sum(axis=1)))
    return _FittingData(
        np.stack(candidates, axis=1), np.concatenate(windows, axis=1), np.array(rewards, np.float32)
    )


def _select_training_eyes(data: _FittingData, map_weights: Pixels) -> list[int]:
    """Return the indices of 58 candidates, by greedy forward selection.

    Equation 2 depends only on the subspace that the eyes span. Each step adds the eye whose direction most
    reduces, to first order, the loss of localizing the fitting eyes with the mean maps as the model.
    """
    directions = data.candidates - data.candidates[:, :1]
    mean_maps = data.candidates.mean(axis=1)[:, :, None]
    # (map, candidate, window): each window's difference from the mean maps, along each residual direction.
    projections = directions @ data.windows.transpose(0, 2, 1) - directions @ mean_maps
    squared_distances = np.zeros((2, data.rewards.size), np.float32)
    selected = [0]
    while len(selected) < _TRAINING_EYE_COUNT:
        distances = np.sqrt(squared_distances + 1e-3)
        probabilities = _compute_softmin((map_weights @ distances).reshape(data.rewards.shape))
        targets = probabilities * (data.rewards + 0.01)
        gradient = (probabilities - targets / targets.sum(axis=1, keepdims=True)).ravel()
        window_weights = gradient / (distances + distances.mean(axis=1, keepdims=True))
        squared_norms = (directions**2).sum(axis=2) + 1e-3
        gains = map_weights @ ((np.square(projections) @ window_weights[:, :, None])[:, :, 0] / squared_norms)
        gains[selected] = -math.inf
        index = int(gains.argmax())
        selected.append(index)
        # One Gram-Schmidt step.
        for map_index, norm in enumerate(np.sqrt(squared_norms[:, index])):
            unit, unit_projections = directions[map_index, index] / norm, projections[map_index, index] / norm
            squared_distances[map_index] += unit_projections**2
            coefficients = directions[map_index] @ unit
            directions[map_index] -= np.outer(coefficients, unit)
            # BLAS updates in place, without the outer product's temporary array.
            sger(-1, unit_projections, coefficients, a=projections[map_index].T, overwrite_a=True)
    return selected


def _fit_drawing(
    data: _FittingData, bases: Pixels, choices: LiteralChoices, random: np.random.Generator, generations: int
) -> EyeDrawing:
    """Return the drawing whose nearest windows, by equation 2, have the highest expected reward."""
    weights = bases @ data.windows.transpose(0, 2, 1)
    squared_norms = (weights**2).sum(axis=1)

    def compute_reward(genes: Pixels) -> float:
        image = draw_model_eye(EyeDrawing(*genes), choices.zone.eye_offset[1])
        model = (bases @ compute_literal_maps(image, choices).reshape(2, -1, 1)).transpose(0, 2, 1)
        squared_distances = squared_norms - 2 * (model @ weights)[:, 0] + (model**2).sum(axis=2)
        distances = np.sqrt(np.maximum(squared_distances, 0)).sum(axis=0).reshape(data.rewards.shape)
        return float(np.take_along_axis(data.rewards, distances.argmin(axis=1)[:, None], axis=1).mean())

    return EyeDrawing(*maximize_fitness(compute_reward, DRAWING_BOUNDS, random, generations=generations))


def _compute_softmin(distances: Pixels) -> Pixels:
    temperature = _TEMPERATURE * distances.std(axis=1).mean() + 1e-6
    weights = np.exp((distances.min(axis=1, keepdims=True) - distances) / temperature)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
