"""Calibration of the forward direction: where the driver looks when looking at the road.

Directions are yaw and pitch in degrees, in the upright camera frame: pitch is positive upwards.
"""

import math
from collections import deque
from enum import Enum, auto
from statistics import fmean
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from eye_detection_ros.errors import EyeDetectionError

Angles: TypeAlias = tuple[float, float]
"""Yaw and pitch in degrees."""

_BIN_DEG = 5
_CENTER_BIN = 18
_BIN_COUNT = 2 * _CENTER_BIN + 1
_CLUSTER_RADIUS_BINS = 2
_SAMPLE_INTERVAL_S = 0.15
_EVALUATION_INTERVAL_S = 0.5
# The histogram is halved when it holds this much time.
_MAX_HISTORY_S = 600.0

# The prior over forward directions. A driver camera is near the line of sight and usually below it, and a
# phone or a console is below the road.
_PRIOR_PITCH_DEG = 13.0
_PRIOR_SIGMA_DEG = 35.0
_PRIOR_DOWNWARD_SIGMA_DEG = 18.0
_MIN_FORWARD_PITCH_DEG = -25.0

# Calibration completes with this much prior-weighted time in one cluster,
_MIN_WEIGHTED_TIME_S = 16.0
# or after this much driving if the best cluster holds this fraction of it.
_MAX_LEARNING_TIME_S = 45.0
_MIN_CLUSTER_FRACTION = 0.2

# Adaptation follows the median gaze, at up to 5 degrees a minute.
_ADAPTATION_TIME_CONSTANT_S = 60.0
_MAX_ADAPTATION_ERROR_DEG = 5.0
_MAX_ADAPTATION_DEPRESSION_DEG = 12.0

# A calibrated direction is replaced only by a more probable one, held for this long.
_MIN_REPLACEMENT_TIME_S = 10.0
_MIN_REPLACEMENT_PRIOR_RATIO = 1.25
_MIN_REPLACEMENT_ELEVATION_DEG = 10.0
_MIN_LATERAL_REPLACEMENT_TIME_RATIO = 2.0

_FIXATION_WINDOW_NS = 1_000_000_000
_MAX_FIXATION_SAMPLE_COUNT = 256
_MAX_FIXATION_SPREAD_DEG = 5.0


def compute_prior(yaw_deg: float, pitch_deg: float) -> float:
    """Return the relative probability, up to 1, that the direction is forward before any gaze is observed."""
    pitch_offset_deg = pitch_deg - _PRIOR_PITCH_DEG
    pitch_sigma_deg = _PRIOR_SIGMA_DEG if pitch_offset_deg > 0 else _PRIOR_DOWNWARD_SIGMA_DEG
    return math.exp(-((yaw_deg / _PRIOR_SIGMA_DEG) ** 2 + (pitch_offset_deg / pitch_sigma_deg) ** 2) / 2)


_BIN_CENTERS_DEG = [(index - _CENTER_BIN) * _BIN_DEG for index in range(_BIN_COUNT)]
_BIN_PRIORS = np.array(
    [
        [compute_prior(yaw, pitch) * (pitch > _MIN_FORWARD_PITCH_DEG) for yaw in _BIN_CENTERS_DEG]
        for pitch in _BIN_CENTERS_DEG
    ]
)


class _Cluster(NamedTuple):
    direction: Angles
    time_s: float


class _GazeHistogram:
    """Gaze time by direction. Each bin holds its time, and its time-weighted sums of yaw and pitch."""

    def __init__(self) -> None:
        self.total_s = 0.0
        self._bins = np.zeros((3, _BIN_COUNT, _BIN_COUNT))

    def add(self, direction: Angles, time_s: float) -> None:
        (yaw, pitch), bins = direction, self._bins
        row, column = _get_bin_index(pitch), _get_bin_index(yaw)
        bins[0, row, column] += time_s
        bins[1, row, column] += time_s * yaw
        bins[2, row, column] += time_s * pitch
        self.total_s += time_s
        if self.total_s > _MAX_HISTORY_S:
            bins /= 2
            self.total_s /= 2

    def find_best_cluster(self) -> _Cluster | None:
        """Return the cluster with the largest prior-weighted time, if one can be forward."""
        scores = cv2.GaussianBlur(self._bins[0], (5, 5), 1.0) * _BIN_PRIORS
        row, column = divmod(int(scores.argmax()), _BIN_COUNT)
        cluster = self.get_cluster((_BIN_CENTERS_DEG[column], _BIN_CENTERS_DEG[row]))
        return cluster if cluster.time_s and cluster.direction[1] > _MIN_FORWARD_PITCH_DEG else None

    def get_cluster(self, center: Angles) -> _Cluster:
        rows, columns = (
            slice(max(index - _CLUSTER_RADIUS_BINS, 0), index + _CLUSTER_RADIUS_BINS + 1)
            for index in (_get_bin_index(center[1]), _get_bin_index(center[0]))
        )
        time_s, yaw_sum, pitch_sum = self._bins[:, rows, columns].sum(axis=(1, 2)).tolist()
        return _Cluster((yaw_sum / time_s, pitch_sum / time_s) if time_s else center, time_s)


def _get_bin_index(angle_deg: float) -> int:
    return min(max(round(angle_deg / _BIN_DEG) + _CENTER_BIN, 0), _BIN_COUNT - 1)


class CalibrationState(Enum):
    UNSET = auto()
    """`forward_mode` is manual, and no direction has been given."""
    LEARNING = auto()
    ADAPTING = auto()
    FIXED = auto()


class GazeCalibration:
    """The calibration state machine."""

    def __init__(self, fixed_direction: Angles | None, *, is_automatic: bool) -> None:
        self.state = CalibrationState.LEARNING if is_automatic else CalibrationState.UNSET
        self.direction: Angles = (0.0, 0.0)
        """The forward direction. In state LEARNING it is provisional."""
        self.progress = 0.0
        self.is_calibrated = fixed_direction is not None
        self._histogram = _GazeHistogram()
        self._pending_s = 0.0
        self._until_evaluation_s = 0.0
        if fixed_direction:
            self.state, self.direction, self.progress = CalibrationState.FIXED, fixed_direction, 1.0

    def add_sample(self, direction: Angles, step_s: float, *, is_on_road: bool, has_alarm: bool) -> None:
        """Learn from `step_s` of driving with the gaze in `direction`."""
        self._pending_s += step_s
        if self._pending_s < _SAMPLE_INTERVAL_S:
            return
        step_s, self._pending_s = self._pending_s, 0.0
        if self.state is CalibrationState.ADAPTING:
            if is_on_road:
                self._adapt(direction, step_s)
        elif self.state is not CalibrationState.LEARNING:
            return
        self._histogram.add(direction, step_s)
        self._until_evaluation_s -= step_s
        if self._until_evaluation_s > 0:
            return
        self._until_evaluation_s = _EVALUATION_INTERVAL_S
        if self.state is CalibrationState.LEARNING:
            self._evaluate_progress(has_alarm)
        elif not is_on_road:
            self._evaluate_replacement()

    def _adapt(self, direction: Angles, step_s: float) -> None:
        yaw, pitch = self.direction
        yaw_error, pitch_error = direction[0] - yaw, direction[1] - pitch
        if pitch_error > -_MAX_ADAPTATION_DEPRESSION_DEG:
            scale = max(math.hypot(yaw_error, pitch_error) / _MAX_ADAPTATION_ERROR_DEG, 1.0)
            gain = step_s / (_ADAPTATION_TIME_CONSTANT_S * scale)
            self.direction = yaw + gain * yaw_error, pitch + gain * pitch_error

    def _evaluate_progress(self, has_alarm: bool) -> None:
        cluster = self._histogram.find_best_cluster()
        if cluster is None:
            return
        total_s = self._histogram.total_s
        time_progress = min(total_s, cluster.time_s / _MIN_CLUSTER_FRACTION) / _MAX_LEARNING_TIME_S
        prior = compute_prior(*cluster.direction)
        # A look that has raised an alarm becomes forward only at the time limit, and never if it is lower.
        is_acceptable = not has_alarm or prior >= compute_prior(*self.direction)
        if not is_acceptable and self.direction[1] - cluster.direction[1] > _MIN_REPLACEMENT_ELEVATION_DEG:
            return
        weighted_progress = cluster.time_s * prior / _MIN_WEIGHTED_TIME_S if is_acceptable else 0.0
        self.progress = min(max(self.progress, time_progress, weighted_progress), 1.0)
        if is_acceptable or self.progress == 1:
            self.direction = cluster.direction
        if self.progress == 1:
            self.state, self.is_calibrated = CalibrationState.ADAPTING, True

    def _evaluate_replacement(self) -> None:
        """Recover from a calibration that was made while the driver looked elsewhere."""
        cluster = self._histogram.find_best_cluster()
        if cluster is None or cluster.time_s < _MIN_REPLACEMENT_TIME_S:
            return
        if compute_prior(*cluster.direction) < _MIN_REPLACEMENT_PRIOR_RATIO * compute_prior(*self.direction):
            return
        elevation_deg = cluster.direction[1] - self.direction[1]
        min_lateral_s = (
            _MIN_LATERAL_REPLACEMENT_TIME_RATIO * self._histogram.get_cluster(self.direction).time_s
        )
        if elevation_deg >= _MIN_REPLACEMENT_ELEVATION_DEG or (
            elevation_deg > -_MIN_REPLACEMENT_ELEVATION_DEG and cluster.time_s >= min_lateral_s
        ):
            self.direction = cluster.direction


class FixationBuffer:
    """The most recent gaze directions, for calibration on request."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, Angles]] = deque(maxlen=_MAX_FIXATION_SAMPLE_COUNT)

    def add(self, now_ns: int, direction: Angles) -> None:
        self._samples.append((now_ns, direction))

    def compute_fixation(self, now_ns: int) -> Angles:
        """Return the mean direction over the last second.

        Raises:
            EyeDetectionError: If there is no direction in that time, or the gaze was not steady.
        """
        directions = [angles for time_ns, angles in self._samples if now_ns - time_ns < _FIXATION_WINDOW_NS]
        if not directions:
            raise EyeDetectionError("cannot set the forward direction: the driver's gaze is unknown")
        mean = fmean(yaw for yaw, _ in directions), fmean(pitch for _, pitch in directions)
        spread_deg = math.sqrt(fmean(math.dist(angles, mean) ** 2 for angles in directions))
        if spread_deg > _MAX_FIXATION_SPREAD_DEG:
            raise EyeDetectionError(
                f"cannot set the forward direction: the gaze is not steady ({spread_deg:.1f} degrees RMS "
                f"over the last second, limit {_MAX_FIXATION_SPREAD_DEG:g})"
            )
        return mean
