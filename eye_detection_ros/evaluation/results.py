"""A finished evaluation, and the table layout that the terminal output and the HTML report share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from eye_detection_ros.evaluation.accumulators.candidate import MetricsAccumulator
from eye_detection_ros.evaluation.accumulators.events import AlarmMatch, EventMatch
from eye_detection_ros.evaluation.accumulators.stream import StreamResult
from eye_detection_ros.evaluation.baseline import LabelIdentity, MetricChange
from eye_detection_ros.evaluation.failure_cases import FailureCase, FailureKind
from eye_detection_ros.evaluation.metric_types import Metric, Sections
from eye_detection_ros.evaluation.observations import Candidate, StreamInfo
from eye_detection_ros.evaluation.protocols import RuleCheck

EMPTY_GROUP_NAME = "(empty)"


class Cell(NamedTuple):
    metric: Metric | None
    change: MetricChange | None = None


class Row(NamedTuple):
    key: str
    title: str
    cells: list[Cell]


class MetricTable(NamedTuple):
    title: str
    column_names: list[str]
    rows_by_heading: dict[str, list[Row]]


@dataclass(frozen=True)
class CandidateResult:
    candidate: Candidate
    sections: Sections
    group_sections: dict[str, dict[str, Sections]]
    """By `--group-by` column and value."""
    success_curve: dict[float, float]
    state_counts: Mapping[tuple[str, str], int]
    """Eyes by labelled and reported state."""
    streams: list[StreamResult]
    failure_cases: dict[FailureKind, list[FailureCase]]
    """Only the kinds that have cases."""
    label_warnings: list[str]
    recording_warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """One for each recording that could not be read to its end."""
    provenance: dict[str, Any] = field(default_factory=dict)
    changes: dict[str, MetricChange] = field(default_factory=dict)
    """Against the baseline, by metric key."""

    @classmethod
    def from_accumulator(cls, accumulator: MetricsAccumulator) -> "CandidateResult":
        """Compute the metrics after the last recording. Raises `InputError` if no label matched."""
        totals, cases_by_kind = accumulator.totals, accumulator.failure_cases.cases_by_kind
        return cls(
            candidate=accumulator.candidate,
            sections=totals.overall.build_sections(),
            group_sections=totals.build_group_sections(),
            success_curve=totals.overall.faces.compute_success_curve(),
            state_counts=totals.overall.faces.state_counts,
            streams=accumulator.streams,
            failure_cases={kind: cases for kind, cases in cases_by_kind.items() if cases},
            label_warnings=accumulator.check_results(),
        )

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def warnings(self) -> list[str]:
        return self.recording_warnings + self.label_warnings

    @property
    def rule_checks(self) -> list[tuple[StreamInfo, RuleCheck]]:
        return [(result.stream, check) for result in self.streams for check in result.rule_checks]

    @property
    def has_failed_checks(self) -> bool:
        return any(check.has_failed for _, check in self.rule_checks)

    @property
    def alarm_matches(self) -> list[tuple[StreamInfo, AlarmMatch]]:
        return [(result.stream, match) for result in self.streams for match in result.alarm_matches]

    @property
    def event_errors(self) -> list[tuple[StreamInfo, EventMatch]]:
        """The misses and false positives of each labelled kind."""
        return [
            (result.stream, match)
            for result in self.streams
            for match in result.event_matches
            if match.label is None or match.event is None
        ]


@dataclass(frozen=True)
class Evaluation:
    inputs: Sequence[str]
    label_files: list[str]
    labels: LabelIdentity
    candidates: list[CandidateResult]
    baseline_path: Path | None = None
    protocol: str | None = None

    @property
    def regressions(self) -> list[tuple[str, MetricChange]]:
        """Each with its candidate's name."""
        return [
            (result.name, change)
            for result in self.candidates
            for change in result.changes.values()
            if change.is_regression
        ]

    def build_overall_table(self) -> MetricTable:
        """Return a table with one column per candidate."""
        columns = [(result.name, result.sections, result.changes) for result in self.candidates]
        return _build_table("", columns)

    def build_group_tables(self) -> list[MetricTable]:
        """Return a table for each candidate and `--group-by` column, with one column per value."""
        return [
            _build_table(
                f"By {column}" + (f", {result.name}" if len(self.candidates) > 1 else ""),
                [(value or EMPTY_GROUP_NAME, sections, {}) for value, sections in groups.items()],
            )
            for result in self.candidates
            for column, groups in result.group_sections.items()
        ]


def index_metrics(sections: Sections) -> dict[str, Metric]:
    """Return all metrics of `sections` by key."""
    return {metric.key: metric for metrics in sections.values() for metric in metrics}


def _build_table(
    title: str, columns: Sequence[tuple[str, Sections, Mapping[str, MetricChange]]]
) -> MetricTable:
    templates: dict[str, dict[str, Metric]] = {}
    for _, sections, _ in columns:
        for heading, metrics in sections.items():
            templates.setdefault(heading, {}).update((metric.key, metric) for metric in metrics)
    indexed_columns = [(index_metrics(sections), changes) for _, sections, changes in columns]
    rows_by_heading: dict[str, list[Row]] = {heading: [] for heading in templates}
    for heading, section in templates.items():
        for key, template in section.items():
            cells = [Cell(values.get(key), changes.get(key)) for values, changes in indexed_columns]
            is_nonzero = any(
                (metric and metric.value) or (change and change.baseline_value) for metric, change in cells
            )
            if is_nonzero or not template.is_hidden_if_zero:
                rows_by_heading[heading].append(Row(key, template.title, cells))
    return MetricTable(title, [name for name, _, _ in columns], rows_by_heading)
