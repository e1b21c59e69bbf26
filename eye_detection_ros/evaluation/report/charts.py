"""Geometry of the report's SVG charts. Their size is bounded, whatever the length of the recording."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eye_detection_ros.driver import EventKind
from eye_detection_ros.evaluation.accumulators.events import ALARM_KINDS
from eye_detection_ros.evaluation.accumulators.signals import HISTORY_NS
from eye_detection_ros.evaluation.accumulators.stream import StreamResult
from eye_detection_ros.evaluation.failure_cases import FailureCase
from eye_detection_ros.evaluation.timeline import BinnedSignal, Timeline
from eye_detection_ros.labels import SpanKind

PLOT_HEIGHT = 100
"""Paths run from 0 at the top to this at the bottom."""
LANE_WIDTH = 900
"""Resolution of the event lanes: about one unit per CSS pixel."""
_MIN_BAR_WIDTH = 2
_MAX_BAR_COUNT = 200
_HISTOGRAM_BIN_COUNT = 60
_TICK_STEPS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)
_MAX_TICK_COUNT = 10
# No tick starts beyond this fraction of the axis, where its text would be clipped.
_LAST_TICK_POSITION = 0.95
HISTORY_GAZE_LIMIT_DEG = 60

_Span = tuple[int, int]


class _Axis(NamedTuple):
    """A signal's axis, which grows beyond `low` and `high` in multiples of `step` to fit the data."""

    field_name: str
    title: str
    low: float
    high: float
    step: float
    value_format: str


_AXES = (
    _Axis("openness", "Openness", 0, 1, 0.5, "{:g}"),
    _Axis("gaze_yaw_deg", "Gaze yaw", -30, 30, 15, "{:g}\N{DEGREE SIGN}"),
    _Axis("gaze_pitch_deg", "Gaze pitch", -30, 30, 15, "{:g}\N{DEGREE SIGN}"),
    _Axis("perclos", "PERCLOS", 0, 0.2, 0.1, "{:.0%}"),
    _Axis("speed_kmh", "Speed, km/h", 0, 50, 10, "{:g}"),
)


class Plot(NamedTuple):
    """One signal. The paths' x unit is a timeline bin."""

    title: str
    low_text: str
    high_text: str
    mean_path: str
    range_path: str
    zero_y: float


class Lane(NamedTuple):
    """One row of bars, `width` units wide."""

    title: str
    css_class: str
    path: str
    width: int = LANE_WIDTH


class TimelineChart(NamedTuple):
    bin_count: int
    bin_s: float
    plots: list[Plot]
    lanes: list[Lane]
    ticks: list[tuple[float, str]]
    """Position in percent, and text."""


class HistoryChart(NamedTuple):
    """The signals before an alarm. The paths' x runs from 0 to 100."""

    openness_path: str
    yaw_path: str
    pitch_path: str


def format_curve_points(curve: Mapping[float, float], width: float, height: float) -> str:
    """Return the `points` attribute of a polyline for success rates by threshold."""
    last = max(curve)
    return " ".join(f"{limit / last * width:.1f},{(1 - rate) * height:.1f}" for limit, rate in curve.items())


def format_time(time_s: float, decimal_count: int = 2) -> str:
    """Return `[h:]m:ss.ff`, which event label files also accept."""
    minutes, seconds = divmod(round(abs(time_s), decimal_count), 60)
    hours, minutes = divmod(int(minutes), 60)
    prefix = ("-" if time_s < 0 else "") + (f"{hours}:{minutes:02}" if hours else str(minutes))
    return f"{prefix}:{seconds:0{decimal_count + 3 if decimal_count else 2}.{decimal_count}f}"


def build_timeline_chart(result: StreamResult, timeline: Timeline) -> TimelineChart:
    duration_ns = timeline.bin_count * timeline.bin_ns
    signals = [(axis, timeline.get_signal(axis.field_name)) for axis in _AXES]
    plots = [_build_plot(axis, signal) for axis, signal in signals if np.isfinite(signal.mean).any()]
    lanes = [
        Lane(title, "coverage", _format_bars(timeline.get_signal(name).mean), timeline.bin_count)
        for name, title in (("has_face", "Face"), ("has_readable_eye", "Readable eye"))
    ]
    if np.nan_to_num(is_drowsy := timeline.get_signal("is_drowsy").maximum).any():
        lanes.append(Lane("Drowsiness warning", "alarm", _format_bars(is_drowsy), timeline.bin_count))
    for title, css_class, spans in _list_event_lanes(result):
        positions = (np.array(spans, float).reshape(-1, 2) - timeline.start_ns) / duration_ns
        lanes.append(_build_event_lane(title, css_class, positions.clip(0, 1)))
    ticks = _build_ticks(timeline.start_ns / 1e9, duration_ns / 1e9)
    return TimelineChart(timeline.bin_count, timeline.bin_ns / 1e9, plots, lanes, ticks)


def build_history_chart(case: FailureCase) -> HistoryChart:
    start_ns = case.frame_id.time_ns - HISTORY_NS
    history = [(time_ns, sample) for time_ns, sample in case.history if time_ns >= start_ns]
    xs = [100 * (time_ns - start_ns) / HISTORY_NS for time_ns, _ in history]
    values = np.array([(s.openness, s.gaze_yaw_deg, s.gaze_pitch_deg) for _, s in history]).reshape(-1, 3).T
    limit = HISTORY_GAZE_LIMIT_DEG
    return HistoryChart(
        _format_line(xs, _scale_to_plot(values[0], 0, 1)),
        *(_format_line(xs, _scale_to_plot(angles, -limit, limit)) for angles in values[1:]),
    )


def _list_event_lanes(result: StreamResult) -> Iterator[tuple[str, str, list[_Span]]]:
    """Yield the title, CSS class and spans of each lane. A kind with labels or detections has a lane."""
    detected: dict[EventKind | SpanKind, list[_Span]] = {kind: [] for kind in EventKind}
    for event in result.events:
        for kind in EventKind:
            if kind not in ALARM_KINDS and event.get_report_time_ns(kind) is not None:
                detected[kind].append((event.start_ns, event.end_ns))
        # Each alarm is drawn until it escalates.
        alarms = event.alarms
        for index, alarm in enumerate(alarms, 1):
            detected[alarm.kind].append(
                (alarm.raised_ns, alarms[index].raised_ns if alarms[index:] else alarm.end_ns)
            )
    detected[SpanKind.UNAVAILABLE] = [(span.raised_ns, span.end_ns) for span in result.unavailable_spans]
    labelled: dict[EventKind | SpanKind, list[_Span]] = {}
    for label in result.labels.values():
        labelled.setdefault(label.kind, []).append((label.start_ns, label.end_ns))

    for lane_kind, spans in detected.items():
        title, is_alarm = lane_kind.replace("_", " ").capitalize(), lane_kind in ALARM_KINDS
        if spans or lane_kind in labelled:
            yield (f"{title} alarm", "alarm", spans) if is_alarm else (title, "event", spans)
        if lane_kind in labelled:
            yield f"{title}, labelled", "labelled", labelled[lane_kind]
    for outcome, title in (("missed", "Missed alarm"), ("false_alarm", "False alarm")):
        if items := [match.subject for match in result.alarm_matches if match.outcome == outcome]:
            yield title, "error", [(item.start_ns, item.end_ns) for item in items]
    if SpanKind.IGNORE in labelled:
        yield "Ignored", "ignored", labelled[SpanKind.IGNORE]


def _build_event_lane(title: str, css_class: str, spans: NDArray[np.float64]) -> Lane:
    """Draw `spans`, in fractions of the time axis, as bars, or as a histogram if they are too many."""
    if len(spans) > _MAX_BAR_COUNT:
        counts, _ = np.histogram(spans[:, 0], _HISTOGRAM_BIN_COUNT, (0, 1))
        return Lane(f"{title} (rate)", css_class, _format_bars(counts / counts.max()), _HISTOGRAM_BIN_COUNT)
    is_covered = np.zeros(LANE_WIDTH)
    for start, end in (spans * LANE_WIDTH).astype(int):
        first = min(start, LANE_WIDTH - _MIN_BAR_WIDTH)
        is_covered[first : max(end + 1, first + _MIN_BAR_WIDTH)] = 1
    return Lane(title, css_class, _format_bars(is_covered))


def _build_plot(axis: _Axis, signal: BinnedSignal) -> Plot:
    low = min(axis.low, math.floor(np.nanmin(signal.minimum) / axis.step) * axis.step)
    high = max(axis.high, math.ceil(np.nanmax(signal.maximum) / axis.step) * axis.step)
    means, bottoms, tops = (_scale_to_plot(values, low, high) for values in signal)
    range_path = "".join(
        f"M{index} {top:.0f}h1V{bottom:.0f}h-1z"
        for index, (top, bottom) in enumerate(zip(tops, bottoms, strict=True))
        if bottom - top >= 1
    )
    return Plot(
        axis.title,
        axis.value_format.format(low),
        axis.value_format.format(high),
        _format_line([index + 0.5 for index in range(len(means))], means),
        range_path,
        PLOT_HEIGHT * high / (high - low),
    )


def _build_ticks(start_s: float, duration_s: float) -> list[tuple[float, str]]:
    min_step_s = duration_s / _MAX_TICK_COUNT
    step_s = next((step for step in _TICK_STEPS_S if step >= min_step_s), min_step_s)
    end_s = start_s + _LAST_TICK_POSITION * duration_s
    return [
        (100 * (index * step_s - start_s) / duration_s, format_time(index * step_s, 1 if step_s < 1 else 0))
        for index in range(math.ceil(start_s / step_s), math.ceil(end_s / step_s))
    ]


def _scale_to_plot(values: NDArray[np.float64], low: float, high: float) -> list[float]:
    return [*map(float, PLOT_HEIGHT * (high - np.clip(values, low, high)) / (high - low))]


def _format_bars(fractions: NDArray[np.float64]) -> str:
    """Return one outline for bars of unit width, so that no seams show between them. NaN is no bar."""
    heights = np.append(np.nan_to_num(fractions).round(2), 0)
    changes = np.flatnonzero(np.diff(heights, prepend=0))
    return "M0 1" + "".join(f"H{index}V{1 - heights[index]:.2g}" for index in changes) + "Z"


def _format_line(xs: Sequence[float], ys: Iterable[float]) -> str:
    """Return a path with a gap at each NaN. A zero-length segment shows an isolated point as a dot."""
    commands, is_connected = [], False
    for x, y in zip(xs, ys, strict=True):
        if not math.isnan(y):
            commands.append(f"L{x:.1f} {y:.0f}" if is_connected else f"M{x:.1f} {y:.0f}h0")
        is_connected = not math.isnan(y)
    return "".join(commands)
