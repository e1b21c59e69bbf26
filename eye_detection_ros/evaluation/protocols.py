"""Warning deadlines of driver monitoring regulations, and their check against labelled events.

The rules are from secondary sources on Euro NCAP Driver Engagement 1.2 and EU 2023/2590 (ADDW).
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from eye_detection_ros.driver import EventKind
from eye_detection_ros.evaluation.alignment import AlignedLabel
from eye_detection_ros.evaluation.metrics import find_overlaps
from eye_detection_ros.labels import SpanKind
from eye_detection_ros.results import StringEnum

LATENCY_ALLOWANCE_S = 0.5
"""Added to a rule that defines a state by its duration, because no alarm can precede that duration."""
_LATENCY_ALLOWANCE_NS = round(LATENCY_ALLOWANCE_S * 1e9)
KMH_PER_M_S = 3.6
# Keeps a speed of exactly a rule's threshold from falling below it in the unit conversion.
_SPEED_ROUNDING_KMH = 1e-6
DISTRACTION_ALARMS = (EventKind.LONG_GLANCE, EventKind.REPEATED_GLANCES)
_CLOSURE = (EventKind.CLOSURE,)
_ANY_GLANCE = (EventKind.GLANCE, EventKind.LONG_GLANCE)


class Rule(NamedTuple):
    """An alarm that is required within a deadline."""

    name: str
    alarm_kinds: tuple[EventKind | SpanKind, ...]
    """Any of these satisfies the rule."""
    deadline_s: float
    """From the label's start."""
    label_kind: EventKind | SpanKind | None = None
    """The rule applies to labels of this kind, whatever their duration."""
    timed_kinds: tuple[EventKind, ...] = ()
    """It also applies to labels of these kinds that last at least `min_duration_s`."""
    min_duration_s: float = 0.0
    min_speed_kmh: float = 0.0


# The first rule that applies to a label is the one that is checked.
PROTOCOLS: dict[str, tuple[Rule, ...]] = {
    "euro_ncap": (
        Rule(
            "unresponsive",
            (EventKind.UNRESPONSIVE,),
            6.0 + LATENCY_ALLOWANCE_S,
            EventKind.UNRESPONSIVE,
            _CLOSURE,
            min_duration_s=6.0,
        ),
        Rule("sleep", (EventKind.SLEEP,), 3.0 + LATENCY_ALLOWANCE_S, EventKind.SLEEP, _CLOSURE, 3.0),
        Rule("microsleep", (EventKind.MICROSLEEP,), 2.0, EventKind.MICROSLEEP, _CLOSURE, 1.0),
        Rule(
            "long_distraction",
            DISTRACTION_ALARMS,
            3.0 + LATENCY_ALLOWANCE_S,
            EventKind.LONG_GLANCE,
            (EventKind.GLANCE,),
            min_duration_s=3.0,
        ),
        Rule("short_distraction", DISTRACTION_ALARMS, 30.0 + LATENCY_ALLOWANCE_S, EventKind.REPEATED_GLANCES),
        Rule("unavailable", (SpanKind.UNAVAILABLE,), 10.0, SpanKind.UNAVAILABLE),
    ),
    "addw": (
        Rule(
            "high_speed",
            DISTRACTION_ALARMS,
            3.5 + LATENCY_ALLOWANCE_S,
            None,
            _ANY_GLANCE,
            min_duration_s=3.5,
            min_speed_kmh=50,
        ),
        Rule(
            "low_speed",
            DISTRACTION_ALARMS,
            6.0 + LATENCY_ALLOWANCE_S,
            None,
            _ANY_GLANCE,
            min_duration_s=6.0,
            min_speed_kmh=20,
        ),
    ),
}


class Alarm(NamedTuple):
    """The time for which an alarm of one kind was active, from the recording's start."""

    kind: EventKind | SpanKind
    raised_ns: int
    end_ns: int


class CheckStatus(StringEnum):
    """The values are stored in the JSON file."""

    PASS = "pass"
    FAIL = "fail"
    NOT_APPLICABLE = "not_applicable"


class RuleCheck(NamedTuple):
    """The result for one labelled event."""

    label: AlignedLabel
    status: CheckStatus
    rule: Rule | None = None
    delay_s: float = math.nan
    """NaN if no alarm was raised."""

    @property
    def has_failed(self) -> bool:
        return self.status is CheckStatus.FAIL


def find_rule(rules: Sequence[Rule], label: AlignedLabel) -> Rule | None:
    """Return the first of `rules` that applies to `label`. An unknown speed is above every threshold."""
    duration_s = (label.end_ns - label.start_ns) / 1e9
    speed_kmh = math.inf if math.isnan(label.speed_m_s) else label.speed_m_s * KMH_PER_M_S
    for rule in rules:
        lasts_long_enough = label.kind in rule.timed_kinds and duration_s >= rule.min_duration_s
        is_fast_enough = speed_kmh + _SPEED_ROUNDING_KMH >= rule.min_speed_kmh
        if is_fast_enough and (label.kind is rule.label_kind or lasts_long_enough):
            return rule
    return None


def find_active_alarms(labels: Sequence[AlignedLabel], alarms: Sequence[Alarm]) -> list[list[int]]:
    """Return, for each label, the indices of the `alarms` that were active during it or just after it."""
    indices: list[list[int]] = [[] for _ in labels]
    label_spans = [(label.start_ns, label.end_ns + _LATENCY_ALLOWANCE_NS) for label in labels]
    alarm_spans = [(alarm.raised_ns, alarm.end_ns) for alarm in alarms]
    for _, label_index, alarm_index in find_overlaps(label_spans, alarm_spans):
        indices[label_index].append(alarm_index)
    return indices


def compute_delay_s(
    label: AlignedLabel, alarms: Sequence[Alarm], kinds: Collection[EventKind | SpanKind]
) -> float:
    """Return the time from `label`'s start to the first of `alarms` with one of `kinds`, or NaN."""
    delays_ns = [max(alarm.raised_ns - label.start_ns, 0) for alarm in alarms if alarm.kind in kinds]
    return min(delays_ns) / 1e9 if delays_ns else math.nan


def check_rules(
    rules: Sequence[Rule], labels: Sequence[AlignedLabel], alarms: Sequence[Alarm], span_ns: tuple[int, int]
) -> list[RuleCheck]:
    """Check each of `labels` against the `alarms` of one stream.

    `span_ns` is the time of the stream's first and last frame. A label that it cuts off before the deadline
    can pass, but cannot fail.
    """
    checks = []
    for label, alarm_indices in zip(labels, find_active_alarms(labels, alarms), strict=True):
        rule = find_rule(rules, label)
        if rule is None:
            checks.append(RuleCheck(label, CheckStatus.NOT_APPLICABLE))
            continue
        delay_s = compute_delay_s(label, [alarms[index] for index in alarm_indices], rule.alarm_kinds)
        deadline_ns = min(label.start_ns + rule.deadline_s * 1e9, label.end_ns)
        is_truncated = (
            label.start_ns < span_ns[0] - _LATENCY_ALLOWANCE_NS
            or deadline_ns > span_ns[1] + _LATENCY_ALLOWANCE_NS
        )
        if delay_s <= rule.deadline_s:
            status = CheckStatus.PASS
        else:
            status = CheckStatus.NOT_APPLICABLE if is_truncated else CheckStatus.FAIL
        checks.append(RuleCheck(label, status, rule, delay_s))
    return checks
