"""Metrics against event labels: recall, delay and false positives, per event kind and over all alarms."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eye_detection_ros.driver import EventKind
from eye_detection_ros.evaluation.alignment import AlignedLabel, SpanSet
from eye_detection_ros.evaluation.metric_types import (
    FINE_SECONDS,
    PERCENT,
    RATE,
    SECONDS_AS_MS,
    Metric,
    Objective,
    Sections,
)
from eye_detection_ros.evaluation.metrics import EventScore, compute_ratio, match_events
from eye_detection_ros.evaluation.protocols import (
    DISTRACTION_ALARMS,
    PROTOCOLS,
    Alarm,
    CheckStatus,
    compute_delay_s,
    find_active_alarms,
    find_rule,
)
from eye_detection_ros.labels import Attributes, SpanKind

CLOSURE_ALARMS = (EventKind.MICROSLEEP, EventKind.SLEEP, EventKind.UNRESPONSIVE)
ALARM_KINDS = (*CLOSURE_ALARMS, *DISTRACTION_ALARMS)
_CLOSURE_KINDS = (EventKind.CLOSURE, *CLOSURE_ALARMS)
_GLANCE_KINDS = (EventKind.GLANCE, EventKind.LONG_GLANCE)
# Each kind includes those that it can escalate to: a sleep is also a microsleep and a closure.
_INCLUDED_KINDS: dict[EventKind, tuple[EventKind, ...]] = {kind: (kind,) for kind in EventKind} | {
    kind: sequence[index:]
    for sequence in (_CLOSURE_KINDS, _GLANCE_KINDS)
    for index, kind in enumerate(sequence)
}
# About one frame at 15 Hz, so that a label and an event in adjacent frames match.
_MATCH_SLACK_NS = 70_000_000
_DELAY_TOLERANCE_S = 0.02
_NS_PER_HOUR = 3600e9


@dataclass(slots=True)
class DetectedEvent:
    """All reports of one event id. Times without `stamp` in their name count from the recording's start."""

    kind: EventKind
    """The kind in the latest report."""
    start_ns: int
    start_stamp_ns: int
    attributes: Attributes
    duration_ns: int = 0
    report_times_ns: dict[EventKind, int] = field(default_factory=dict)
    """When it was first reported as each kind."""
    last_report_ns: int = 0

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns

    @property
    def end_stamp_ns(self) -> int:
        return self.start_stamp_ns + self.duration_ns

    @property
    def first_report_ns(self) -> int:
        return min(self.report_times_ns.values())

    @property
    def alarms(self) -> list[Alarm]:
        """One for each escalation, in order."""
        return [
            Alarm(kind, time_ns, self.last_report_ns)
            for kind, time_ns in self.report_times_ns.items()
            if kind in ALARM_KINDS
        ]

    def get_report_time_ns(self, kind: EventKind) -> int | None:
        """Return when it was first reported as `kind` or an escalation of `kind`, or None."""
        is_distraction = not self.report_times_ns.keys().isdisjoint(DISTRACTION_ALARMS)
        if is_distraction and kind in _CLOSURE_KINDS and kind is not EventKind.UNRESPONSIVE:
            return None
        times_ns = (
            time_ns for other, time_ns in self.report_times_ns.items() if other in _INCLUDED_KINDS[kind]
        )
        return min(times_ns, default=None)


class EventMatch(NamedTuple):
    """A true positive, a miss (no `event`) or a false positive (no `label`) of one kind."""

    kind: EventKind
    label: AlignedLabel | None
    event: DetectedEvent | None


class AlarmMatch(NamedTuple):
    """A label that requires an alarm, with the alarm's delay or NaN; or a false alarm, without a `label`."""

    label: AlignedLabel | None
    event: DetectedEvent | None
    delay_s: float = math.nan

    @property
    def is_error(self) -> bool:
        return self.label is None or self.event is None

    @property
    def outcome(self) -> str:
        """The value in the JSON file."""
        return "false_alarm" if self.label is None else "missed" if self.event is None else "raised"

    @property
    def subject(self) -> AlignedLabel | DetectedEvent:
        """The label, or the event of a false alarm."""
        subject = self.label or self.event
        assert subject is not None
        return subject


def match_kind(
    kind: EventKind, labels: Sequence[AlignedLabel], events: Sequence[DetectedEvent]
) -> Iterator[EventMatch]:
    """Match the `labels` and `events` of one stream that count as `kind`, one to one."""
    kind_labels = [label for label in labels if label.kind in _INCLUDED_KINDS[kind]]
    if kind in _CLOSURE_KINDS and kind is not EventKind.UNRESPONSIVE:
        # An `unresponsive` label that overlaps a labelled glance is not a closure.
        glances = SpanSet((label.start_ns, label.end_ns) for label in labels if label.kind in _GLANCE_KINDS)
        kind_labels = [
            label
            for label in kind_labels
            if label.kind is not EventKind.UNRESPONSIVE or not glances.overlaps(label.start_ns, label.end_ns)
        ]
    kind_events = [event for event in events if event.get_report_time_ns(kind) is not None]
    assignment = match_events(
        [(label.start_ns, label.end_ns) for label in kind_labels],
        [(event.start_ns, event.end_ns) for event in kind_events],
        slack=_MATCH_SLACK_NS,
    )
    for index, label in enumerate(kind_labels):
        yield EventMatch(kind, label, kind_events[assignment[index]] if index in assignment else None)
    for index in sorted(set(range(len(kind_events))) - set(assignment.values())):
        yield EventMatch(kind, None, kind_events[index])


def match_alarms(labels: Sequence[AlignedLabel], events: Sequence[DetectedEvent]) -> Iterator[AlarmMatch]:
    """Match the alarms in the `events` of one stream with the `labels` that require one.

    Euro NCAP's durations decide which labels do, so that all candidates are scored on the same ones.
    """
    required = [
        label
        for label in labels
        if label.kind is not SpanKind.UNAVAILABLE and find_rule(PROTOCOLS["euro_ncap"], label)
    ]
    # A label needs one alarm, so only the first of an event's escalations counts.
    alarm_events = [event for event in events if event.alarms]
    alarms = [event.alarms[0] for event in alarm_events]
    unmatched_indices = set(range(len(alarms)))
    for label, active_indices in zip(required, find_active_alarms(required, alarms), strict=True):
        kinds = _get_accepted_alarm_kinds(label)
        indices = [index for index in active_indices if alarms[index].kind in kinds]
        unmatched_indices.difference_update(indices)
        event = alarm_events[indices[0]] if indices else None
        yield AlarmMatch(label, event, compute_delay_s(label, [alarms[index] for index in indices], kinds))
    for index in sorted(unmatched_indices):
        yield AlarmMatch(None, alarm_events[index])


def _get_accepted_alarm_kinds(label: AlignedLabel) -> tuple[EventKind, ...]:
    if label.kind is EventKind.UNRESPONSIVE:
        return ALARM_KINDS
    return CLOSURE_ALARMS if label.kind in _CLOSURE_KINDS else DISTRACTION_ALARMS


def has_alarm_labels(label_kinds: Collection[EventKind | SpanKind]) -> bool:
    """Return whether a label file with `label_kinds` is taken to list every event that requires an alarm."""
    return any(kind in _CLOSURE_KINDS + _GLANCE_KINDS + ALARM_KINDS for kind in label_kinds) or (
        set(label_kinds) == {SpanKind.IGNORE}
    )


@dataclass
class _KindTotals:
    label_count: int = 0
    event_count: int = 0
    onset_delays_ns: list[int] = field(default_factory=list)
    report_delays_ns: list[int] = field(default_factory=list)


class EventTotals:
    """Sums events and their matches."""

    def __init__(self) -> None:
        self.counts_by_kind: Counter[EventKind] = Counter()
        """Detected events by their final kind."""
        self._kinds: defaultdict[EventKind, _KindTotals] = defaultdict(_KindTotals)
        self._required_alarm_count = 0
        self._raised_alarm_count = 0
        self._false_alarm_count = 0
        self._alarm_delays_s: list[float] = []
        self._check_counts: Counter[CheckStatus] = Counter()

    def add_event_match(self, match: EventMatch) -> None:
        kind, label, event = match
        totals = self._kinds[kind]
        totals.label_count += label is not None
        totals.event_count += event is not None
        if label and event:
            totals.onset_delays_ns.append(event.start_ns - label.start_ns)
            totals.report_delays_ns.append((event.get_report_time_ns(kind) or 0) - label.start_ns)

    def add_alarm_match(self, match: AlarmMatch) -> None:
        if match.label is None:
            self._false_alarm_count += 1
            return
        self._required_alarm_count += 1
        self._raised_alarm_count += match.event is not None
        # Repeated glances have no onset from which an alarm is due.
        if match.event and match.label.kind is not EventKind.REPEATED_GLANCES:
            self._alarm_delays_s.append(match.delay_s)

    def add_check(self, status: CheckStatus) -> None:
        self._check_counts[status] += 1

    def build_alarm_metrics(self, duration_ns: int) -> list[Metric]:
        delays_s = self._alarm_delays_s
        return [
            Metric.from_counts(
                "alarm_recall", "Alarm recall", self._raised_alarm_count, self._required_alarm_count
            ),
            _build_hourly_rate(
                "alarm_false_per_hour", "False alarms an hour", self._false_alarm_count, duration_ns
            ),
            Metric(
                "alarm_worst_delay_s",
                "Worst delay",
                max(delays_s, default=math.nan),
                FINE_SECONDS,
                Objective.MINIMIZE,
                _DELAY_TOLERANCE_S,
                support=f"median {FINE_SECONDS.format(statistics.median(delays_s))}" if delays_s else "",
            ),
        ]

    def build_protocol_metrics(self) -> list[Metric]:
        passed, failed = self._check_counts[CheckStatus.PASS], self._check_counts[CheckStatus.FAIL]
        return [Metric.from_counts("protocol_pass_rate", "Events passed", passed, passed + failed)]

    def build_kind_sections(self, kinds: Sequence[EventKind], duration_ns: int) -> Sections:
        return {
            f"Labelled {kind.replace('_', ' ')} events": self._build_kind_metrics(kind, duration_ns)
            for kind in kinds
        }

    def _build_kind_metrics(self, kind: EventKind, duration_ns: int) -> list[Metric]:
        totals = self._kinds[kind]
        score = EventScore(totals.label_count, totals.event_count, len(totals.onset_delays_ns))

        def build_delay(name: str, delays_ns: list[int], objective: Objective) -> Metric:
            median_s = statistics.median(delays_ns) / 1e9 if delays_ns else math.nan
            title = f"{name.capitalize()} delay, median"
            return Metric(
                f"{kind}_{name}_delay_s", title, median_s, SECONDS_AS_MS, objective, _DELAY_TOLERANCE_S
            )

        false_count = score.found - score.matched
        return [
            Metric.from_counts(f"{kind}_recall", "Recall", score.matched, score.labelled),
            Metric.from_counts(f"{kind}_precision", "Precision", score.matched, score.found),
            Metric(f"{kind}_f1", "F1", score.f1, PERCENT, Objective.MAXIMIZE),
            build_delay("onset", totals.onset_delays_ns, Objective.APPROACH_ZERO),
            build_delay("report", totals.report_delays_ns, Objective.MINIMIZE),
            _build_hourly_rate(f"{kind}_false_per_hour", "False events an hour", false_count, duration_ns),
        ]


def _build_hourly_rate(key: str, title: str, count: int, duration_ns: int) -> Metric:
    rate, support = (
        compute_ratio(count, duration_ns / _NS_PER_HOUR),
        f"{count:,} in {duration_ns / 60e9:,.1f} min",
    )
    return Metric(key, title, rate, RATE, Objective.MINIMIZE, support=support)
