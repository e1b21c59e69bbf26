"""The eyelid noise that makes an eye of a stream hidden."""

import numpy as np
import pytest

from eye_detection_ros.detection.eyelid_noise import EyelidNoiseEstimator
from eye_detection_ros.detection.networks.eye_landmarks import EyePrediction

IOD_PX = 60


def run_estimator(gaps_iod, closed_logit=-8.0):
    """Return whether each eye is noisy after each row of `gaps_iod`."""
    estimator = EyelidNoiseEstimator()

    def create_eye(gap_iod):
        return EyePrediction(0j, 0j, 0j, 0j, gap_iod * IOD_PX * 1j, 0j, 0.01, closed_logit, -5, (0, 0, 0, 0))

    return np.array([tuple(estimator.update(list(map(create_eye, row)), IOD_PX + 0j)) for row in gaps_iod])


def generate_gaps(sigmas_iod, frame_count=150):
    return np.random.default_rng(0).normal(0.12, sigmas_iod, (frame_count, 2))


@pytest.mark.parametrize(
    ("sigmas_iod", "expected"),
    [((0.004, 0.004), [False, False]), ((0.05, 0.05), [True, True]), ((0.05, 0.004), [True, False])],
)
def test_only_an_eye_with_a_noisy_gap_is_noisy(sigmas_iod, expected):
    assert (run_estimator(generate_gaps(sigmas_iod))[30:] == expected).all()


def test_a_quick_series_of_blinks_is_not_noise():
    blinks = np.resize([1, 0.5, 0, 0.3, 0.7, 1], 150)[:, None]
    assert not run_estimator(generate_gaps(0.004) * blinks).any()


def test_noise_does_not_hide_clearly_closed_eyes():
    assert not run_estimator(generate_gaps(0.05), closed_logit=4.0).any()


def test_an_eye_is_readable_again_a_second_after_the_noise_ends():
    is_noisy = run_estimator(np.vstack([generate_gaps(0.05), generate_gaps(0.002, 30)]))
    assert is_noisy[149].all()
    assert not is_noisy[-1].any()
