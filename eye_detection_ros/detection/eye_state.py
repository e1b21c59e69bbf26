"""Eye state: one confidence gate, and one classifier for both eyes.

The eye network's logits stand where they are decisive. Otherwise they are averaged with the eye-pair
classifier's. The two eyes then share one state unless the evidence for a wink is strong.
"""

import math
from collections.abc import Sequence

from eye_detection_ros.detection.eyelid_noise import EyelidNoiseEstimator
from eye_detection_ros.detection.networks.eye_landmarks import EyePrediction
from eye_detection_ros.detection.networks.eye_pair import EyePairClassifier, EyePairPrediction
from eye_detection_ros.detection.networks.model import sigmoid
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.results import ComplexPoint

# The gate. On held-out faces the classifier changes almost no state whose logit is further from 0 than this.
_DECISIVE_LOGIT = 2.0
_CLASSIFIER_WEIGHT = 0.6
# Each eye's closed logit moves towards the mean of the two by up to this amount.
_WINK_MARGIN_LOGIT = 2.4
# Added to an uncertain closed logit, because a missed closure costs more than a false one.
# It was chosen on held-out FairFace faces, so that about 97% of the closed ones are called closed.
_CLOSED_BIAS_LOGIT = 1.2
# Maximum age of a cached eye-pair prediction.
_CACHE_TTL_NS = 400_000_000
# A larger change in one of the eye network's logits invalidates the cache.
_MAX_LOGIT_CHANGE = 1.5
# In a stream, the classifier's hidden logit is raised by the gain times the eye's recent hidden probability,
# up to the maximum. Otherwise noise makes a barely readable eye blink.
_HYSTERESIS_TIME_CONSTANT_NS = 700_000_000
_HYSTERESIS_GAIN = 40.0
_MAX_HYSTERESIS_LOGIT = 9.0
# Replaces that bias while the eye is too noisy to read, and outweighs any logit of the networks.
_NOISY_EYE_LOGIT = 30.0


def is_uncertain(eyes: Sequence[EyePrediction]) -> bool:
    """Return whether the eye network's logits leave a state open, or indicate a wink."""
    left, right = eyes
    for eye in eyes:
        if eye.hidden_logit < _DECISIVE_LOGIT and (
            eye.hidden_logit > -_DECISIVE_LOGIT or abs(eye.closed_logit) < _DECISIVE_LOGIT
        ):
            return True
    return max(left.hidden_logit, right.hidden_logit) < 0 and left.closed_logit * right.closed_logit < 0


def classify_eye_pair(
    frame: Frame, classifier: EyePairClassifier, eyes: Sequence[EyePrediction], axis: ComplexPoint
) -> EyePairPrediction | None:
    """Return the classifier's prediction, or None if `eyes` pass the gate without it."""
    return (
        classifier.predict(frame, (eyes[0].center + eyes[1].center) / 2, axis) if is_uncertain(eyes) else None
    )


def combine_state_logits(
    eyes: Sequence[EyePrediction], pair_prediction: EyePairPrediction | None
) -> tuple[float, float, float, float]:
    """Return the final logits, in the order of `EyePairPrediction`."""
    logits = _get_logits(eyes)
    if pair_prediction is None:
        return logits
    left_closed, right_closed, left_hidden, right_hidden = (
        logit + _CLASSIFIER_WEIGHT * (pair_logit - logit)
        for logit, pair_logit in zip(logits, pair_prediction, strict=True)
    )
    # A hidden eye is no evidence of the other eye's state.
    margin = _WINK_MARGIN_LOGIT * sigmoid(-left_hidden) * sigmoid(-right_hidden)
    shift = min(max((right_closed - left_closed) / 2, -margin), margin)
    return (
        left_closed + _CLOSED_BIAS_LOGIT + shift,
        right_closed + _CLOSED_BIAS_LOGIT - shift,
        left_hidden,
        right_hidden,
    )


class EyeStateCache:
    """One track's eye-pair prediction: reused while the eyes stay the same, with hysteresis on `hidden`."""

    def __init__(self) -> None:
        self._logits: Sequence[float] = ()
        self._prediction = EyePairPrediction(0.0, 0.0, 0.0, 0.0)
        self._expiry_ns = self._last_ns = -math.inf
        self._left_hidden = self._right_hidden = 0.0
        self._frame_count = 0
        self._noise = EyelidNoiseEstimator()

    def classify_eye_pair(
        self,
        frame: Frame,
        classifier: EyePairClassifier,
        eyes: Sequence[EyePrediction],
        axis: ComplexPoint,
        now_ns: int,
    ) -> EyePairPrediction | None:
        """Like the function `classify_eye_pair`, for the track's frame at `now_ns`."""
        gain = 1 - math.exp((self._last_ns - now_ns) / _HYSTERESIS_TIME_CONSTANT_NS)
        self._last_ns, self._frame_count = now_ns, self._frame_count + 1
        # A new track uses the plain mean of its frames.
        gain = max(gain, 1 / self._frame_count)
        left, right = eyes
        self._left_hidden += gain * (left.hidden - self._left_hidden)
        self._right_hidden += gain * (right.hidden - self._right_hidden)
        is_left_noisy, is_right_noisy = self._noise.update(eyes, axis)
        left_bias = _compute_hidden_bias(self._left_hidden, is_noisy=is_left_noisy)
        right_bias = _compute_hidden_bias(self._right_hidden, is_noisy=is_right_noisy)
        if not (
            is_uncertain(eyes) or -left_bias < left.hidden_logit < 0 or -right_bias < right.hidden_logit < 0
        ):
            return None
        limit = _DECISIVE_LOGIT + _MAX_LOGIT_CHANGE / 2
        logits = [min(max(logit, -limit), limit) for logit in _get_logits(eyes)]
        if now_ns >= self._expiry_ns or any(
            abs(logit - cached) > _MAX_LOGIT_CHANGE
            for logit, cached in zip(logits, self._logits, strict=True)
        ):
            self._prediction = classifier.predict(frame, (eyes[0].center + eyes[1].center) / 2, axis)
            self._logits, self._expiry_ns = logits, now_ns + _CACHE_TTL_NS
        left_closed, right_closed, left_hidden, right_hidden = self._prediction
        return EyePairPrediction(
            left_closed, right_closed, left_hidden + left_bias, right_hidden + right_bias
        )


def _compute_hidden_bias(recent_probability: float, *, is_noisy: bool) -> float:
    return _NOISY_EYE_LOGIT if is_noisy else min(_HYSTERESIS_GAIN * recent_probability, _MAX_HYSTERESIS_LOGIT)


def _get_logits(eyes: Sequence[EyePrediction]) -> tuple[float, float, float, float]:
    left, right = eyes
    return left.closed_logit, right.closed_logit, left.hidden_logit, right.hidden_logit
