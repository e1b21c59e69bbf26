"""Regression check against the JSON file of an earlier evaluation."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from eye_detection_ros.errors import ConfigError, InputError
from eye_detection_ros.evaluation.metric_types import Metric, Objective
from eye_detection_ros.labels.table import read_text

FORMAT = "eye_detection_evaluation"
FORMAT_VERSION = 1
"""Incremented when a field or metric is removed or changes its meaning, but not when one is added."""
_ROUNDING_ERROR = 1e-9


class LabelIdentity(NamedTuple):
    """What must be equal for two evaluations to be comparable."""

    digest: str
    gaze_digest: str | None
    shift_px: float


class MetricChange(NamedTuple):
    metric: Metric
    baseline_value: float
    tolerance: float

    @property
    def is_regression(self) -> bool:
        """Whether a gated metric is worse by more than `tolerance`, or can no longer be measured."""
        if self.metric.objective is Objective.NONE or not math.isfinite(self.baseline_value + self.tolerance):
            return False
        degradation = self.metric.compute_degradation(self.baseline_value)
        return math.isnan(degradation) or degradation > self.tolerance + _ROUNDING_ERROR

    @property
    def is_improvement(self) -> bool:
        return self.metric.compute_degradation(self.baseline_value) < -self.tolerance - _ROUNDING_ERROR


@dataclass(frozen=True)
class Baseline:
    """The metric values of an earlier evaluation."""

    path: Path
    labels: LabelIdentity
    values_by_candidate: dict[str, dict[str, float]]

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        """Load `path`, or raise `InputError` if it is not an evaluation file of `FORMAT_VERSION`."""
        try:
            document = json.loads(read_text(path))
            if document["format"] != FORMAT:
                raise ValueError(f"format is {document['format']!r}")
            if document["version"] != FORMAT_VERSION:
                raise InputError(f"{path} has format version {document['version']}, not {FORMAT_VERSION}")
            values_by_candidate = {
                str(candidate["name"]): {
                    key: math.nan if value is None else float(value)
                    for key, value in candidate["figures"].items()
                }
                for candidate in document["candidates"]
            }
            labels = document["labels"]
            identity = LabelIdentity(labels["sha256"], labels.get("gaze_sha256"), float(labels["shift_px"]))
            return cls(path, identity, values_by_candidate)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{path} is not a JSON file from `eye-detect evaluate` ({error!r})") from error

    def check_comparable(
        self, candidate_names: Sequence[str], labels: LabelIdentity, tolerances: Mapping[str, float]
    ) -> None:
        """Validate the arguments of a later `compare`, so that a mismatch fails before any frame is read.

        Raises:
            InputError: If the baseline has different `labels`, or lacks one of `candidate_names`.
            ConfigError: If a pattern in `tolerances` matches no metric.
        """
        if labels.digest != self.labels.digest or self.labels.gaze_digest not in (None, labels.gaze_digest):
            raise InputError(f"--baseline {self.path} was scored with different labels; write a new baseline")
        if labels.shift_px != self.labels.shift_px:
            raise InputError(
                f"--baseline {self.path} was scored with --label-shift {self.labels.shift_px:g}, "
                f"not {labels.shift_px:g}"
            )
        for name in candidate_names:
            self._get_values(name)
        keys = sorted({key for values in self.values_by_candidate.values() for key in values})
        for pattern in tolerances:
            if not any(fnmatchcase(key, pattern) for key in keys):
                raise ConfigError(f"--tolerance {pattern} matches none of the metrics: {', '.join(keys)}")

    def compare(
        self, candidate_name: str, metrics: Mapping[str, Metric], tolerances: Mapping[str, float]
    ) -> dict[str, MetricChange]:
        """Return the change of each metric that the baseline has, by key.

        Args:
            candidate_name: Selects the baseline's candidate, unless it has only one.
            metrics: The current metrics, by key.
            tolerances: By glob pattern. The last pattern that matches a key applies.
        """
        baseline_values = self._get_values(candidate_name)
        changes = {}
        for key, metric in metrics.items():
            if key in baseline_values:
                matching = [value for pattern, value in tolerances.items() if fnmatchcase(key, pattern)]
                tolerance = matching[-1] if matching else metric.tolerance
                changes[key] = MetricChange(metric, baseline_values[key], tolerance)
        return changes

    def _get_values(self, candidate_name: str) -> dict[str, float]:
        if len(self.values_by_candidate) == 1:
            return next(iter(self.values_by_candidate.values()))
        if candidate_name not in self.values_by_candidate:
            raise InputError(
                f"--baseline {self.path} has no candidate {candidate_name}, "
                f"only {', '.join(self.values_by_candidate)}"
            )
        return self.values_by_candidate[candidate_name]
