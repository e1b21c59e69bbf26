"""An adaptive low-pass filter for the two pupil centers."""

from eye_detection_ros.results import ComplexPoint

_INITIAL_NOISE_IOD = 0.003
_MAX_NOISE_IOD = 0.012
# A noise sample is limited to this multiple of the current variance.
_MAX_VARIANCE_RATIO = 6
_NOISE_GAIN = 0.05
_DRIFT_GAIN = 0.3
_MIN_GAIN = 0.04
# The drift and the single step, in noise standard deviations, at which the gain reaches 1.
_FULL_GAIN_DRIFT = 1.6
_FULL_GAIN_STEP = 7.0


class PupilFilter:
    """Smooths a still face, and stops smoothing once the pupils move further than the noise explains.

    Head and gaze movements shift both pupils equally, so changes in their baseline measure the noise.
    At the same jitter, a One Euro filter lags a slow movement about 30 times longer.
    """

    def __init__(self, left: ComplexPoint, right: ComplexPoint) -> None:
        self._left, self._right = left, right
        self._baseline = right - left
        self._drift = 0j
        self._variance = _INITIAL_NOISE_IOD**2

    def update(
        self, left: ComplexPoint, right: ComplexPoint, iod_px: float
    ) -> tuple[ComplexPoint, ComplexPoint]:
        """Return the filtered image-left and image-right pupil."""
        left_step, right_step = (left - self._left) / iod_px, (right - self._right) / iod_px
        # The change in the baseline is the sum of four independent errors.
        noise_sample = abs(right - left - self._baseline) / (2 * iod_px)
        self._baseline = right - left
        variance = min(noise_sample**2, _MAX_VARIANCE_RATIO * self._variance, _MAX_NOISE_IOD**2)
        self._variance += _NOISE_GAIN * (variance - self._variance) + 1e-10
        self._drift += _DRIFT_GAIN * ((left_step + right_step) / 2 - self._drift)
        noise = self._variance**0.5
        gain = _MIN_GAIN + (abs(self._drift) / (_FULL_GAIN_DRIFT * noise)) ** 4
        full_step = _FULL_GAIN_STEP * noise
        self._left += left_step * iod_px * min(gain + (abs(left_step) / full_step) ** 4, 1.0)
        self._right += right_step * iod_px * min(gain + (abs(right_step) / full_step) ** 4, 1.0)
        return self._left, self._right
