"""Yu, Lin and Wang: An efficient hybrid eye detection method."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eye_detection_ros.config import Config
from eye_detection_ros.detection.classical.locator import Candidates, ClassicalEyeLocator
from eye_detection_ros.detection.classical.model_file import Arrays, Shapes
from eye_detection_ros.detection.classical.windows import SearchZone
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import Box

FACE_SIDE = 200
WINDOW_WIDTH = 48
WINDOW_HEIGHT = 24
BLOCK_SIDE = 3
CORRELATION_THRESHOLD = 0.3
# Equation 12. The paper states neither factor, nor the search region's first row.
_GAMMA_WIDTH = 1.62
_GAMMA_HEIGHT = 0.66
_ZONE_TOP = 45
_ZONE_WIDTH = round(FACE_SIDE / 2 * _GAMMA_WIDTH / 2)
_ZONE_HEIGHT = round(FACE_SIDE / 2 * _GAMMA_HEIGHT)
ZONE = SearchZone(
    face_size=(FACE_SIDE, FACE_SIDE),
    origin=(FACE_SIDE // 2 - _ZONE_WIDTH, _ZONE_TOP),
    size=(_ZONE_WIDTH, _ZONE_HEIGHT),
    window_size=(WINDOW_WIDTH, WINDOW_HEIGHT),
    eye_offset=((WINDOW_WIDTH - 1) / 2, (WINDOW_HEIGHT - 1) / 2),
    stride=BLOCK_SIDE,
)
IMPROVED_NORMALIZATION = "unit_norm"
_IMPROVED_CANDIDATE_COUNT = 24
# The standard deviation of z-scored windows: about that of gray levels in [0, 1].
_Z_SCORE_STD = 0.2


@dataclass(frozen=True)
class Classifier:
    """A PCA projection followed by an SVM with an RBF kernel."""

    mean: Pixels
    basis: Pixels
    """(pixel, component)"""
    support_vectors: Pixels
    """(component, support vector)"""
    dual_coefficients: Pixels
    """Each support vector's Lagrange multiplier, signed by its class."""
    bias: Pixels
    gamma: Pixels
    """1 / sigma^2 in equation 10."""

    @classmethod
    def from_arrays(cls, arrays: Arrays, recipe: str) -> "Classifier":
        """Read the classifier of `recipe` from a model file's arrays."""
        return cls(
            mean=arrays[f"{recipe}_mean"],
            basis=arrays[f"{recipe}_basis"],
            support_vectors=arrays[f"{recipe}_support"],
            dual_coefficients=arrays[f"{recipe}_duals"],
            bias=arrays[f"{recipe}_bias"],
            gamma=arrays[f"{recipe}_gamma"],
        )

    def to_arrays(self, recipe: str) -> Arrays:
        """Return the arrays under their names in the model file, which are part of its format."""
        return {
            f"{recipe}_mean": self.mean,
            f"{recipe}_basis": self.basis,
            f"{recipe}_support": self.support_vectors,
            f"{recipe}_duals": self.dual_coefficients,
            f"{recipe}_bias": self.bias,
            f"{recipe}_gamma": self.gamma,
        }

    def compute_margins(self, windows: Pixels) -> Pixels:
        """Evaluate equations 9 and 10, without the sign function, for each row of `windows`."""
        weights = (windows - self.mean) @ self.basis
        terms = np.column_stack([weights, (weights * weights).sum(axis=1), np.ones(len(weights), np.float32)])
        kernel_values = cv2.exp(terms @ self._exponent_matrix)
        return np.asarray(np.einsum("ij,j->i", kernel_values, self.dual_coefficients) + self.bias)

    @cached_property
    def _exponent_matrix(self) -> Pixels:
        """Maps (w, |w|^2, 1) to -gamma |w - s|^2, for every support vector s."""
        vectors = self.support_vectors.astype(np.float32)
        terms = [2 * vectors, -np.ones_like(self.dual_coefficients), -(vectors * vectors).sum(axis=0)]
        return np.asarray(self.gamma * np.vstack(terms), np.float32)


def _get_shapes(recipe: str) -> Shapes:
    component_count, vector_count = f"{recipe} components", f"{recipe} support vectors"
    return {
        f"{recipe}_filter": (WINDOW_HEIGHT // BLOCK_SIDE, WINDOW_WIDTH // BLOCK_SIDE),
        f"{recipe}_mean": (WINDOW_WIDTH * WINDOW_HEIGHT,),
        f"{recipe}_basis": (WINDOW_WIDTH * WINDOW_HEIGHT, component_count),
        f"{recipe}_support": (component_count, vector_count),
        f"{recipe}_duals": (vector_count,),
        f"{recipe}_bias": (),
        f"{recipe}_gamma": (),
    }


class VfSvm(ClassicalEyeLocator):
    """A variance filter proposes windows, and an SVM selects one for each eye."""

    NAME = "vf_svm"
    SHAPES: ClassVar[Shapes] = {**_get_shapes("literal"), **_get_shapes("improved")}
    DEFAULT_ZONE = ZONE
    CENTER_AREA_ROW = ZONE.eye_offset[1]

    def __init__(self, config: Config, arrays: Arrays | None = None) -> None:
        super().__init__(config, arrays)
        self.variance_filter = self.arrays[f"{config.paper_recipe}_filter"]
        self.classifier = Classifier.from_arrays(self.arrays, config.paper_recipe)

    def score_windows(self, frame: Frame, face: Box, *, left: bool) -> Candidates:
        gray = extract_zone(frame, face, self.choices.zone, left=left, literal=self.literal)
        indices = propose_windows(gray, self.variance_filter, literal=self.literal)
        normalization = self.choices.normalization if self.literal else IMPROVED_NORMALIZATION
        margins = self.classifier.compute_margins(
            normalize_windows(extract_windows(gray, indices), normalization)
        )
        positions = self.choices.zone.get_eye_positions(left=left, mirrored=left and not self.literal)
        return Candidates(positions[indices], margins)


def extract_zone(frame: Frame, face: Box, zone: SearchZone, *, left: bool, literal: bool) -> Pixels:
    """Return one half of the search region. The improved recipe takes logarithms and mirrors the left."""
    gray = zone.crop_frame(frame, face, left=left, mirrored=left and not literal).astype(np.float32)
    return np.asarray(gray / 255 if literal else np.log(gray + 8) - 4)


def compute_variance_image(gray: Pixels, *, literal: bool) -> Pixels:
    """Evaluate equations 1 and 2. The improved recipe takes the fourth root, to attenuate reflections."""
    size = (gray.shape[1] // BLOCK_SIDE, gray.shape[0] // BLOCK_SIDE)
    gray = gray[: size[1] * BLOCK_SIDE, : size[0] * BLOCK_SIDE]
    means, mean_squares = (
        cv2.resize(values, size, interpolation=cv2.INTER_AREA) for values in (gray, gray * gray)
    )
    variances = np.maximum(mean_squares - means * means, 0)
    return np.asarray(variances if literal else np.sqrt(np.sqrt(variances)))


def correlate_filter(variances: Pixels, variance_filter: Pixels) -> Pixels:
    """Evaluate equation 4 for every window, in row-major order."""
    return cv2.matchTemplate(variances, variance_filter, cv2.TM_CCOEFF_NORMED).ravel()


def select_candidates(correlations: Pixels, *, literal: bool) -> Pixels:
    """Return the indices of the `correlations` above the threshold, or of the maximum if there are none.

    The improved recipe takes a fixed number of the highest, which keeps the eye in a low-quality image and
    bounds the cost in a high-quality one.
    """
    count = int((correlations > CORRELATION_THRESHOLD).sum()) if literal else _IMPROVED_CANDIDATE_COUNT
    return np.argsort(correlations)[-max(1, count) :]


def propose_windows(gray: Pixels, variance_filter: Pixels, *, literal: bool) -> Pixels:
    """Return the indices of the windows of the zone `gray` that pass `variance_filter`."""
    correlations = correlate_filter(compute_variance_image(gray, literal=literal), variance_filter)
    return select_candidates(correlations, literal=literal)


def extract_windows(gray: Pixels, indices: Pixels) -> Pixels:
    """Return a row of 1,152 pixels for each of the row-major window `indices`."""
    windows = sliding_window_view(gray, (WINDOW_HEIGHT, WINDOW_WIDTH))[::BLOCK_SIDE, ::BLOCK_SIDE]
    return np.asarray(windows[np.divmod(indices, windows.shape[1])].reshape(len(indices), -1))


def normalize_windows(windows: Pixels, normalization: str) -> Pixels:
    """Scale each row of `windows`. `normalization` is `IMPROVED_NORMALIZATION` or one of `NORMALIZATIONS`."""
    if normalization == "none":
        return windows
    if normalization == "min_max":
        shifted = windows - windows.min(axis=1, keepdims=True)
        return np.asarray(shifted / (shifted.max(axis=1, keepdims=True) + 1e-3))
    centered = windows - windows.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("ij,ij->i", centered, centered))[:, None] + 0.1
    if normalization == "z_score":
        norms /= _Z_SCORE_STD * windows.shape[1] ** 0.5
    return np.asarray(centered / norms)
