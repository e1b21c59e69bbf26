"""Finds the eyes of a stream whose eyelid gap is so noisy that it would cause false blinks."""

from collections.abc import Sequence

from eye_detection_ros.detection.networks.eye_landmarks import EyePrediction
from eye_detection_ros.detection.networks.model import sigmoid
from eye_detection_ros.results import ComplexPoint

# At this noise, a blink's depth in a typical eye is three standard deviations of the gap.
_MAX_NOISE_IOD = 0.013
_RELEASE_NOISE_IOD = 0.0104
# Limits the effect of a wink.
_MAX_SAMPLE_IOD = 0.03
_MIN_GAIN = 0.05
# A new track starts with this many noise-free samples, so that one outlier hides no eye.
_PRIOR_SAMPLE_COUNT = 3


class EyelidNoiseEstimator:
    """The mean change per frame of each eyelid gap, less what both eyes share, as they do in a blink."""

    def __init__(self) -> None:
        self._gaps_iod: tuple[float, float] | None = None
        self._noise_iod = [0.0, 0.0]
        self._is_noisy = [False, False]
        self._sample_count = _PRIOR_SAMPLE_COUNT

    def update(self, eyes: Sequence[EyePrediction], axis: ComplexPoint) -> Sequence[bool]:
        """Return whether the image-left and the image-right eye are too noisy to read."""
        previous = self._gaps_iod
        self._gaps_iod = left_gap, right_gap = _measure_gap(eyes[0], axis), _measure_gap(eyes[1], axis)
        if previous is None:
            return self._is_noisy
        steps_iod = left_gap - previous[0], right_gap - previous[1]
        limit_iod = min(abs(steps_iod[0] - steps_iod[1]), _MAX_SAMPLE_IOD)
        self._sample_count += 1
        gain = max(1 / self._sample_count, _MIN_GAIN)
        for side in (0, 1):
            # The gap of a hidden eye is arbitrary.
            if eyes[side].hidden_logit < 0:
                self._noise_iod[side] += gain * (min(abs(steps_iod[side]), limit_iod) - self._noise_iod[side])
                threshold_iod = _RELEASE_NOISE_IOD if self._is_noisy[side] else _MAX_NOISE_IOD
                self._is_noisy[side] = self._noise_iod[side] > threshold_iod
        return self._is_noisy


def _measure_gap(eye: EyePrediction, axis: ComplexPoint) -> float:
    """Return the gap in IOD. It is 0 for a clearly closed eye, so that noise does not hide a sleep."""
    return eye.compute_gap_iod(axis) * sigmoid(-eye.closed_logit)
