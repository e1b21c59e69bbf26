"""Fits the cascaded center regression that both improved recipes use."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import Ridge

from eye_detection_ros.detection.classical.center_regression import (
    FEATURE_SHAPE,
    STAGE_CROP_SIDES_IOD,
    extract_features,
    shift_pair,
)
from eye_detection_ros.detection.classical.model_file import Arrays
from eye_detection_ros.training.classical.examples import Example

_RIDGE_ALPHA = 300.0
# The simulated error of the window search.
_INITIAL_ERROR_STD_IOD = 0.08
# Noise added after each stage, so that the next does not overfit to its predecessor's training error.
_STAGE_NOISE_STD_IOD = 0.015


def fit_center_regression(examples: Sequence[Example], random: np.random.Generator) -> Arrays:
    """Fit each stage to the residual that the earlier stages leave of a simulated search error."""
    count = len(examples)
    labeled_pairs = np.array([example.eyes for example in examples]) @ (1, 1j)
    sample_weights = np.tile([example.source.weight for example in examples], 2)
    # The two eyes' errors are correlated, as when both windows lie on a spectacle rim.
    errors = 0.8 * random.standard_normal((count, 4)) + 0.6 * np.tile(random.standard_normal((count, 2)), 2)
    shifts = errors * _INITIAL_ERROR_STD_IOD * random.uniform(0.3, 1.6, (count, 1))
    pairs = [(right, left) for right, left in labeled_pairs.tolist()]
    weights, biases = [], []
    for crop_side_iod in STAGE_CROP_SIDES_IOD:
        pairs = [shift_pair(pair, shift) for pair, shift in zip(pairs, shifts.tolist(), strict=True)]
        features = np.array(
            [
                extract_features(example.frame, pair, crop_side_iod)
                for example, pair in zip(examples, pairs, strict=True)
            ]
        )
        positions = np.array(pairs)
        targets = ((labeled_pairs - positions) / np.diff(positions)).view(float)
        # Mirroring a face swaps the two crops and reverses the eye line.
        mirrored_features = features.reshape(count, *FEATURE_SHAPE)[:, :, ::-1].reshape(count, -1)
        mirrored_targets = targets[:, [2, 3, 0, 1]] * (-1, 1, -1, 1)
        ridge = Ridge(_RIDGE_ALPHA).fit(
            np.vstack([features, mirrored_features]), np.vstack([targets, mirrored_targets]), sample_weights
        )
        weights.append(ridge.coef_)
        biases.append(ridge.intercept_)
        shifts = ridge.predict(features) + random.normal(0, _STAGE_NOISE_STD_IOD, (count, 4))
    return {"centre_weights": np.array(weights, np.float32), "centre_biases": np.array(biases, np.float32)}
