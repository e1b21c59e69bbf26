"""The steps common to both eye locators: select a window for each eye, then locate the centers."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from eye_detection_ros.config import Config
from eye_detection_ros.detection.classical.center_regression import (
    FEATURE_COUNT,
    STAGE_CROP_SIDES_IOD,
    refine_centers,
)
from eye_detection_ros.detection.classical.centers import locate_centers
from eye_detection_ros.detection.classical.choices import CHOICE_SHAPES, LiteralChoices
from eye_detection_ros.detection.classical.model_file import Arrays, Shapes, get_model_path, load_arrays
from eye_detection_ros.detection.classical.windows import SearchZone
from eye_detection_ros.detection.interfaces import BOX_SIDE_IN_EYE_DISTANCES, EYE_LINE_IN_BOX, LocatedEye
from eye_detection_ros.errors import ModelError
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import Box, Point

# A Gaussian prior on (midpoint x, midpoint y, left x - right x, left y - right y) of the two eyes, in
# fractions of the face box. Measured with Viola-Jones on training faces.
PAIR_PRIOR_MEAN = np.array([0.5, EYE_LINE_IN_BOX, round(1 / BOX_SIDE_IN_EYE_DISTANCES, 2), 0.0])
PAIR_PRIOR_STD = np.array([0.025, 0.028, 0.038, 0.045])
_MAX_PAIRED_CANDIDATES = 32
_STAGE_COUNT = len(STAGE_CROP_SIDES_IOD)
_REGRESSION_SHAPES: Shapes = {
    "centre_weights": (_STAGE_COUNT, 4, FEATURE_COUNT),
    "centre_biases": (_STAGE_COUNT, 4),
}


class Candidates(NamedTuple):
    """Scored candidate positions of one eye."""

    positions: Pixels
    """(x, y) rows, in fractions of the face box from its top left corner."""
    scores: Pixels
    """Higher is more likely."""


def select_independently(right: Candidates, left: Candidates) -> Pixels:
    """Return each eye's highest-scoring position, as both papers do."""
    return np.array([eye.positions[eye.scores.argmax()] for eye in (right, left)])


def select_jointly(right: Candidates, left: Candidates) -> Pixels:
    """Return both eyes' posterior mean positions under the pair prior. Scores must be log odds.

    Where an eye and a spectacle rim score alike, the mean lies between them. The center regression recovers
    from that more often than from the wrong mode.
    """
    right, left = _keep_top_candidates(right), _keep_top_candidates(left)
    right_positions, left_positions = right.positions[:, None], left.positions[None]
    pairs = np.concatenate([(right_positions + left_positions) / 2, left_positions - right_positions], axis=2)
    squared_distances = (((pairs - PAIR_PRIOR_MEAN) / PAIR_PRIOR_STD) ** 2).sum(axis=2)
    scores = right.scores[:, None] + left.scores - squared_distances / 2
    weights = np.exp(scores - scores.max())
    weighted_sums = [weights.sum(axis=1) @ right.positions, weights.sum(axis=0) @ left.positions]
    return np.asarray(np.array(weighted_sums) / weights.sum())


def _keep_top_candidates(candidates: Candidates) -> Candidates:
    indices = np.argsort(candidates.scores)[-_MAX_PAIRED_CANDIDATES:]
    return Candidates(candidates.positions[indices], candidates.scores[indices])


class ClassicalEyeLocator(ABC):
    """An `EyeLocator` that runs the recipe selected by `paper_recipe`.

    Args:
        config: Selects the recipe and the model file.
        arrays: The recipe's arrays as float32, in place of a model file.

    Raises:
        ModelError: If the model file cannot be loaded.
    """

    NAME: ClassVar[str]
    SHAPES: ClassVar[Shapes]
    DEFAULT_ZONE: ClassVar[SearchZone]
    """The zone of the improved recipe, and of the literal recipe in model format 1."""
    CENTER_AREA_ROW: ClassVar[float]
    """The window row on which literal center localization centers its area."""

    def __init__(self, config: Config, arrays: Arrays | None = None) -> None:
        path = get_model_path(self.NAME, getattr(config, f"{self.NAME}_model"))
        default_choices = LiteralChoices(zone=self.DEFAULT_ZONE)
        self._hashes: dict[str, str] = {}
        if arrays is None:
            shapes = {**self.SHAPES, **CHOICE_SHAPES, **_REGRESSION_SHAPES}
            arrays, self._hashes = load_arrays(path, self.NAME, shapes, default_choices.to_arrays())
        self.arrays = arrays
        self.literal = config.paper_recipe == "literal"
        try:
            stored_choices = LiteralChoices.from_arrays(arrays, self.DEFAULT_ZONE)
        except ValueError as error:
            raise ModelError(f"{self.NAME}_model {path} is invalid: {error}") from error
        self.choices = stored_choices if self.literal else default_choices

    def model_hashes(self) -> dict[str, str]:
        return dict(self._hashes)

    @abstractmethod
    def score_windows(self, frame: Frame, face: Box, *, left: bool) -> Candidates:
        """Return the candidates in one eye's search zone of the face region `face`."""

    def locate(self, frame: Frame, face: Box) -> tuple[LocatedEye, LocatedEye]:
        """Return the subject's right and left eye."""
        return self.refine_eyes(frame, face, self.search_eyes(frame, face))

    def search_eyes(self, frame: Frame, face: Box) -> Pixels:
        """Return the selected windows' eye positions (right, left), as (x, y) rows in image pixels."""
        select = select_independently if self.literal else select_jointly
        region = self.choices.get_face_region(face)
        positions = select(*(self.score_windows(frame, region, left=left) for left in (False, True)))
        return np.asarray(positions * (region.width, region.height) + (region.x, region.y))

    def get_window(self, eye: Point, face: Box) -> Box:
        """Return the search window, in image pixels, whose expected eye position is `eye`."""
        x, y, width, height = self.choices.zone.relative_window
        _, _, face_width, face_height = self.choices.get_face_region(face)
        return Box(eye.x + x * face_width, eye.y + y * face_height, width * face_width, height * face_height)

    def refine_eyes(self, frame: Frame, face: Box, positions: Pixels) -> tuple[LocatedEye, LocatedEye]:
        """Return both eyes' centers and regions, given the `positions` from `search_eyes`."""
        zone = self.choices.zone
        if self.literal:
            face_region = self.choices.get_face_region(face)
            offset_y = (self.CENTER_AREA_ROW - zone.eye_offset[1]) * face_region.height / zone.face_size[1]
            area_centers = positions + np.array([0, offset_y])
            centers = _to_points(locate_centers(frame, face_region, area_centers, self.choices))
            regions = [self.get_window(eye, face) for eye in _to_points(positions)]
        else:
            weights, biases = self.arrays["centre_weights"], self.arrays["centre_biases"]
            centers = _to_points(refine_centers(frame, positions, weights, biases))
            # Scale the window to the typical face box for these centers.
            face_side = math.dist(*centers) * BOX_SIDE_IN_EYE_DISTANCES
            _, _, width, height = zone.relative_window
            regions = [Box.from_center(center, width * face_side, height * face_side) for center in centers]
        right, left = (
            LocatedEye(center, region.clipped(frame.width, frame.height))
            for center, region in zip(centers, regions, strict=True)
        )
        return right, left


def _to_points(rows: Pixels) -> list[Point]:
    return [Point(x, y) for x, y in rows.tolist()]
