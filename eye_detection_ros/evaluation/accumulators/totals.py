"""The sums from which all metrics are computed, overall and for each `--group-by` value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eye_detection_ros.driver import EventKind
from eye_detection_ros.errors import InputError
from eye_detection_ros.evaluation.accumulators.events import EventTotals
from eye_detection_ros.evaluation.accumulators.faces import FaceTotals
from eye_detection_ros.evaluation.alignment import TimeBase
from eye_detection_ros.evaluation.metric_types import (
    FINE_PERCENT,
    MILLISECONDS,
    RATE,
    SECONDS,
    Histogram,
    Metric,
    Objective,
    Sections,
)
from eye_detection_ros.evaluation.metrics import compute_ratio
from eye_detection_ros.labels import Attributes
from eye_detection_ros.labels.table import fold_name

MAX_GROUP_COUNT = 500
# The second difference of white noise is sqrt(6) times the noise, and the median radius of an isotropic 2D
# Gaussian is sqrt(ln 2) times its root mean square.
_MEDIAN_TO_JITTER = 1 / math.sqrt(6 * math.log(2))
_JITTER_TOLERANCE = 0.0002


@dataclass(frozen=True)
class ScoringOptions:
    """What an evaluation measures. It is the same for all candidates."""

    has_frame_labels: bool = False
    event_kinds: tuple[EventKind, ...] = ()
    """The kinds that have labels. Others are not scored: a file of blinks does not list glances."""
    scores_alarms: bool = False
    protocol: str | None = None
    shift_px: float = 0.0
    time_base: TimeBase = TimeBase.AUTO
    group_columns: tuple[str, ...] = ()


class FrameMeasurement(NamedTuple):
    """What one frame contributes to the metrics that need no labels."""

    is_timed: bool
    is_decoded: bool = False
    has_face: bool = False
    has_readable_eye: bool = False
    cpu_ms: float = math.nan
    step_ns: int = 0
    readable_ns: int = 0
    """The part of `step_ns` over which a blink could have been detected."""
    is_face_lost: bool = False
    position_residuals: Sequence[float] = ()
    """Second differences of the open eyes' positions, in IOD."""


@dataclass
class Coverage:
    frame_count: int = 0
    bad_frame_count: int = 0
    face_frame_count: int = 0
    readable_frame_count: int = 0
    face_loss_count: int = 0
    duration_ns: int = 0
    readable_ns: int = 0
    is_timed: bool = False

    def add(self, measurement: FrameMeasurement) -> None:
        self.frame_count += 1
        self.bad_frame_count += not measurement.is_decoded
        self.face_frame_count += measurement.has_face
        self.readable_frame_count += measurement.has_readable_eye
        self.face_loss_count += measurement.is_face_lost
        self.duration_ns += measurement.step_ns
        self.readable_ns += measurement.readable_ns
        self.is_timed |= measurement.is_timed


class MetricTotals:
    """The sums for one set of frames and events."""

    def __init__(self, options: ScoringOptions) -> None:
        self.faces = FaceTotals(is_shifted=bool(options.shift_px))
        self.events = EventTotals()
        self._options = options
        self._coverage = Coverage()
        self._position_residuals = Histogram()
        self._cpu_ms = Histogram()

    def add_measurement(self, measurement: FrameMeasurement) -> None:
        self._coverage.add(measurement)
        self._cpu_ms.add(measurement.cpu_ms)
        for residual in measurement.position_residuals:
            self._position_residuals.add(residual)

    def build_sections(self) -> Sections:
        options, events, duration_ns = self._options, self.events, self._coverage.duration_ns
        sections = {
            "Alarms": events.build_alarm_metrics(duration_ns) if options.scores_alarms else [],
            f"Protocol {options.protocol}": events.build_protocol_metrics() if options.protocol else [],
            **self.faces.build_sections(),
            **events.build_kind_sections(options.event_kinds, duration_ns),
            "Coverage": self._build_coverage_metrics(),
            "Events reported": self._build_event_counts() if self._coverage.is_timed else [],
            "CPU time a frame": self._build_cpu_metrics() if self._cpu_ms.count else [],
        }
        return {heading: metrics for heading, metrics in sections.items() if metrics}

    def _build_coverage_metrics(self) -> list[Metric]:
        coverage, frame_count = self._coverage, self._coverage.frame_count
        # With labels, coverage is not gated: a false face in a face-free frame would improve it.
        maximize, minimize = Objective.MAXIMIZE, Objective.MINIMIZE
        if self._options.has_frame_labels:
            maximize = minimize = Objective.NONE
        metrics = [
            Metric("frames", "Frames", frame_count),
            Metric(
                "bad_frames",
                "Frames that cannot be decoded",
                coverage.bad_frame_count,
                objective=Objective.MINIMIZE,
                is_hidden_if_zero=True,
            ),
            Metric.from_counts(
                "face_coverage", "Frames with a face", coverage.face_frame_count, frame_count, maximize
            ),
            Metric.from_counts(
                "eye_coverage",
                "Frames with a readable eye",
                coverage.readable_frame_count,
                frame_count,
                maximize,
            ),
        ]
        if coverage.is_timed:
            jitter = self._position_residuals.compute_quantile(0.5) * _MEDIAN_TO_JITTER
            metrics += [
                Metric("duration_s", "Duration", coverage.duration_ns / 1e9, SECONDS),
                Metric("face_losses", "Face losses", coverage.face_loss_count, objective=minimize),
                Metric(
                    "jitter", "Jitter, of IOD", jitter, FINE_PERCENT, Objective.MINIMIZE, _JITTER_TOLERANCE
                ),
            ]
        return metrics

    def _build_event_counts(self) -> list[Metric]:
        counts = self.events.counts_by_kind
        blink_rate = compute_ratio(counts[EventKind.BLINK], self._coverage.readable_ns / 60e9)
        return [
            Metric("blinks_per_min", "Blinks a minute of readable eyes", blink_rate, RATE),
            *(
                Metric(
                    f"{kind}_count",
                    f"{kind.replace('_', ' ').capitalize()} events",
                    counts[kind],
                    is_hidden_if_zero=kind is not EventKind.BLINK,
                )
                for kind in EventKind
            ),
        ]

    def _build_cpu_metrics(self) -> list[Metric]:
        # The infinite tolerance leaves these machine-dependent metrics ungated by default.
        return [
            Metric(key, title, value_ms, MILLISECONDS, Objective.MINIMIZE, math.inf)
            for key, title, value_ms in (
                ("cpu_mean_ms", "Mean", self._cpu_ms.mean),
                ("cpu_median_ms", "Median", self._cpu_ms.compute_quantile(0.5)),
                ("cpu_p99_ms", "99th percentile", self._cpu_ms.compute_quantile(0.99)),
            )
        ]


class GroupedTotals:
    """The overall totals, and totals per value of each group column. Values are case-insensitive."""

    def __init__(self, options: ScoringOptions) -> None:
        self.overall = MetricTotals(options)
        self._options = options
        self._groups: dict[str, dict[str, tuple[str, MetricTotals]]] = {
            column: {} for column in options.group_columns
        }

    def select(self, attributes: Attributes) -> list[MetricTotals]:
        """Return the totals that a sample with `attributes` belongs to. A column's last value applies.

        Raises:
            InputError: If a column has more than `MAX_GROUP_COUNT` values.
        """
        selected, values = [self.overall], dict(attributes)
        for column, groups in self._groups.items():
            value = values.get(column, "")
            if (key := fold_name(value)) not in groups:
                if len(groups) >= MAX_GROUP_COUNT:
                    raise InputError(f"--group-by {column} has more than {MAX_GROUP_COUNT} different values")
                groups[key] = value, MetricTotals(self._options)
            selected.append(groups[key][1])
        return selected

    def build_group_sections(self) -> dict[str, dict[str, Sections]]:
        """Return the metrics by column and value, with numeric values first, each in ascending order."""
        return {
            column: {
                value: totals.build_sections()
                for value, totals in sorted(groups.values(), key=_build_sort_key)
            }
            for column, groups in self._groups.items()
        }


def _build_sort_key(group: tuple[str, MetricTotals]) -> tuple[float, str]:
    try:
        return float(group[0]), ""
    except ValueError:
        return math.inf, fold_name(group[0])
