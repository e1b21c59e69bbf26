"""The results as one HTML page without scripts or external resources. The templates escape every value."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2

from eye_detection_ros import __version__
from eye_detection_ros.config import Config
from eye_detection_ros.evaluation import metrics
from eye_detection_ros.evaluation.accumulators.faces import MISSED_STATE
from eye_detection_ros.evaluation.accumulators.signals import HISTORY_NS
from eye_detection_ros.evaluation.accumulators.stream import StreamResult
from eye_detection_ros.evaluation.failure_cases import FailureKind
from eye_detection_ros.evaluation.metric_types import FINE_SECONDS, PERCENT, RATE
from eye_detection_ros.evaluation.observations import FrameId
from eye_detection_ros.evaluation.protocols import LATENCY_ALLOWANCE_S
from eye_detection_ros.evaluation.report import charts
from eye_detection_ros.evaluation.results import CandidateResult, Evaluation, MetricTable, Row
from eye_detection_ros.results import EyeState

_FAILURE_TITLES = {
    FailureKind.ALARM: "Alarms",
    FailureKind.MISSED_FACE: "Missed faces",
    FailureKind.FALSE_FACE: "False faces",
    FailureKind.CENTER_ERROR: "Largest center errors",
    FailureKind.GAZE_ERROR: "Largest gaze errors (yaw, pitch)",
    FailureKind.WRONG_STATE: "Wrong eye states",
    FailureKind.FACE_LOST: "Face losses",
    FailureKind.JUMP: "Largest jumps between frames",
}
# The headline shows the first few of these that an evaluation has.
_HEADLINE_TITLES = {
    "alarm_recall": "Alarm recall",
    "alarm_false_per_hour": "False alarms an hour",
    "alarm_worst_delay_s": "Worst delay",
    "within_0.05": "Centers within 0.05 IOD",
    "within_0.1": "Centers within 0.10 IOD",
    "gaze_error_deg": "Gaze error",
    "state_faces": "Eye state correct",
    "blink_recall": "Blink recall",
    "regions": "Regions correct",
    "eye_coverage": "Readable eyes",
    "cpu_mean_ms": "CPU time a frame",
    "missed_faces": "Missed faces",
    "face_free_wrong": "False detections",
    "face_coverage": "Frames with a face",
    "jitter": "Jitter",
    "blinks_per_min": "Blinks a minute",
}
_MAX_HEADLINE_COUNT = 5
_MAX_TIMELINE_COUNT = 24
_MAX_TABLE_ROWS = 200


def format_html(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=PERCENT.format,
        seconds=FINE_SECONDS.format,
        one_decimal=RATE.format,
        clock_time=lambda time_ns: charts.format_time(time_ns / 1e9),
        base64=lambda data: base64.b64encode(data).decode(),
    )
    results, table = evaluation.candidates, evaluation.build_overall_table()
    return environment.get_template("page.html").render(
        evaluation=evaluation,
        results=results,
        version=__version__,
        overall_table=table,
        headlines=_select_headlines(table),
        errors=_merge_messages(results, lambda result: result.errors),
        warnings=_merge_messages(results, lambda result: result.warnings),
        parameters=_list_changed_parameters(results),
        charts=charts,
        metrics=metrics,
        failure_titles=_FAILURE_TITLES,
        eye_states=[*map(str, EyeState)],
        missed_state=MISSED_STATE,
        max_table_rows=_MAX_TABLE_ROWS,
        history_s=HISTORY_NS / 1e9,
        latency_allowance_s=LATENCY_ALLOWANCE_S,
        select_timelines=_select_timelines,
        format_frame_name=_format_frame_name,
    )


def _select_headlines(table: MetricTable) -> list[Row]:
    rows = {row.key: row for section in table.rows_by_heading.values() for row in section}
    headlines = [rows[key]._replace(title=title) for key, title in _HEADLINE_TITLES.items() if key in rows]
    return headlines[:_MAX_HEADLINE_COUNT]


def _merge_messages(
    results: Sequence[CandidateResult], get_messages: Callable[[CandidateResult], list[str]]
) -> list[str]:
    """Return each message once, prefixed with the candidates' names unless all candidates have it."""
    names_by_message: dict[str, list[str]] = {}
    for result in results:
        for message in get_messages(result):
            names_by_message.setdefault(message, []).append(result.name)
    return [
        f"{', '.join(names)}: {message}" if len(names) < len(results) else message
        for message, names in names_by_message.items()
    ]


def _list_changed_parameters(results: Sequence[CandidateResult]) -> dict[str, list[object]]:
    """Return each candidate's value of the method, and of every parameter that is not at its default."""
    parameters = {}
    for name, spec in Config.get_parameter_specs().items():
        values = [getattr(result.candidate.config, name) for result in results]
        if name in ("method", "face_finder") or any(value != spec.default for value in values):
            parameters[name] = values
    return parameters


def _select_timelines(result: CandidateResult) -> list[StreamResult]:
    """Return the streams to draw. Of too many, those with alarm errors or few readable eyes go first."""
    timed = [stream for stream in result.streams if stream.coverage.duration_ns]
    if len(timed) <= _MAX_TIMELINE_COUNT:
        return timed
    return sorted(
        timed,
        key=lambda stream: (
            not any(match.is_error for match in stream.alarm_matches),
            stream.coverage.readable_frame_count / stream.coverage.frame_count,
        ),
    )[:_MAX_TIMELINE_COUNT]


def _format_frame_name(frame_id: FrameId, *, with_stream: bool) -> str:
    if frame_id.file and not frame_id.stream.is_timed:
        return f"{frame_id.file.parent.name}/{frame_id.file.name}" if with_stream else frame_id.file.name
    frame = frame_id.file.name if frame_id.file else f"frame {frame_id.frame_index}"
    name = f"{frame} at {charts.format_time(frame_id.time_ns / 1e9)}"
    return f"{frame_id.stream}, {name}" if with_stream else name
