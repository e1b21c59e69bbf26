"""Trains the window search of the improved `edge_pca` recipe."""

from collections.abc import Sequence

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from eye_detection_ros.detection.classical.edge_pca import (
    WINDOW_SIDE,
    ZONE,
    extract_improved_maps,
)
from eye_detection_ros.detection.classical.edges import (
    IMPROVED_MAP_COUNT,
)
from eye_detection_ros.detection.classical.model_file import Arrays
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.training.classical.examples import Example

_COMPONENT_COUNT = 200
_BASIS_FACE_COUNT = 2000
_FACE_COUNT = 6000
_NEGATIVES_PER_EYE = 3
# Distances from the labeled eye, in fractions of the face box. Windows between the two are not sampled.
_MAX_POSITIVE_ERROR = 0.01
_MIN_NEGATIVE_ERROR = 0.027
# A low sample weight strengthens regularization without the parameter C, which scikit-learn 1.10 deprecates.
_SAMPLE_WEIGHT = 0.03
_PROJECTION_BATCH_SIZE = 256


def _extract_window(maps: Pixels, index: int) -> Pixels:
    row, column = divmod(index, ZONE.grid_size[0])
    return maps[:, row : row + WINDOW_SIDE, column : column + WINDOW_SIDE].reshape(len(maps), -1)


def fit_improved_edge_pca(examples: Sequence[Example], random: np.random.Generator) -> Arrays:
    """Fit a logistic regression on the PCA weights, which replaces equation 2.

    The regression and equation 1 are both linear, so their composition is a single kernel.
    """
    samples = []
    for example in examples[:_FACE_COUNT]:
        for left in (False, True):
            errors = example.compute_window_errors(ZONE, left=left, mirrored=left)
            if errors.min() < _MAX_POSITIVE_ERROR:
                maps = extract_improved_maps(example.frame, example.face, left=left).astype(np.float16)
                negatives = random.choice(np.flatnonzero(errors > _MIN_NEGATIVE_ERROR), _NEGATIVES_PER_EYE)
                indices = (int(errors.argmin()), *negatives)
                samples.append(np.array([_extract_window(maps, index).ravel() for index in indices]))
    eyes = np.array([sample[0] for sample in samples[: 2 * _BASIS_FACE_COUNT]], np.float32)
    component_count = min(_COMPONENT_COUNT, len(eyes))
    pca = PCA(component_count, svd_solver="randomized", iterated_power=2, random_state=0)
    basis = pca.fit(eyes).components_
    weights = np.vstack(
        [
            np.vstack(samples[start : start + _PROJECTION_BATCH_SIZE]).astype(np.float32) @ basis.T
            for start in range(0, len(samples), _PROJECTION_BATCH_SIZE)
        ]
    )
    is_eye = np.arange(len(weights)) % (_NEGATIVES_PER_EYE + 1) == 0
    regression = LogisticRegression(max_iter=1000).fit(
        weights - weights.mean(axis=0), is_eye, sample_weight=np.full(len(weights), _SAMPLE_WEIGHT)
    )
    kernel = (regression.coef_ @ basis).reshape(IMPROVED_MAP_COUNT, WINDOW_SIDE, WINDOW_SIDE)
    return {"improved_kernel": kernel.astype(np.float32)}
