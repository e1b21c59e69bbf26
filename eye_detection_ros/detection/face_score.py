"""The confidence of a candidate face: a logistic model of the networks' outputs."""

from operator import mul
from typing import NamedTuple

from eye_detection_ros.detection.networks.model import sigmoid

MAX_ALIGNER_LOGIT = 8.0
"""Larger logits are clipped: they carry no more evidence, and would dominate the fit."""


class FaceFeatures(NamedTuple):
    """The evidence for one candidate."""

    proposal_logit: float
    aligner_logit: float
    mirrored_logit: float
    """The aligner's logit on the mirror image, in which clutter seldom still resembles a face."""
    visible_eye_count: float
    """The sum of the two eyes' probabilities of being visible."""


# The output of `scripts/benchmark face_score DATA` for the shipped networks.
WEIGHTS = FaceFeatures(0.382, 0.573, 0.402, 1.442)
BIAS = -2.81


def compute_confidence(features: FaceFeatures) -> float:
    return sigmoid(BIAS + sum(map(mul, WEIGHTS, features)))
