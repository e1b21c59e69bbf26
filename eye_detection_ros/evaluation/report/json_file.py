"""The results as JSON. Every key is a stored format, which docs/evaluation.md describes."""

import json
import math
from typing import Any

from eye_detection_ros.evaluation.accumulators.events import AlarmMatch, DetectedEvent
from eye_detection_ros.evaluation.accumulators.stream import StreamResult
from eye_detection_ros.evaluation.alignment import AlignedLabel
from eye_detection_ros.evaluation.baseline import FORMAT, FORMAT_VERSION
from eye_detection_ros.evaluation.metric_types import Sections
from eye_detection_ros.evaluation.observations import StreamInfo
from eye_detection_ros.evaluation.protocols import RuleCheck
from eye_detection_ros.evaluation.results import CandidateResult, Evaluation, index_metrics


def format_json(evaluation: Evaluation) -> str:
    regressions = [
        {
            "candidate": name,
            "figure": change.metric.key,
            "earlier": change.baseline_value,
            "value": _encode_number(change.metric.value),
            "tolerance": change.tolerance,
        }
        for name, change in evaluation.regressions
    ]
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "inputs": evaluation.inputs,
        "labels": {
            "files": evaluation.label_files,
            "sha256": evaluation.labels.digest,
            "gaze_sha256": evaluation.labels.gaze_digest,
            "shift_px": evaluation.labels.shift_px,
        },
        "comparison": evaluation.baseline_path
        and {"baseline": str(evaluation.baseline_path), "regressions": regressions},
        "protocol": evaluation.protocol,
        "candidates": [_encode_candidate(result) for result in evaluation.candidates],
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _encode_candidate(result: CandidateResult) -> dict[str, Any]:
    states: dict[str, dict[str, int]] = {}
    for (labelled, reported), count in sorted(result.state_counts.items()):
        states.setdefault(labelled, {})[reported] = count
    return {
        "name": result.name,
        "recorded": result.candidate.eyes_topics is not None,
        "figures": _encode_metrics(result.sections),
        "groups": {
            column: {value: _encode_metrics(sections) for value, sections in groups.items()}
            for column, groups in result.group_sections.items()
        },
        "notes": result.warnings,
        "failures": result.errors,
        "success_curve": {f"{threshold:g}": rate for threshold, rate in result.success_curve.items()},
        "states": states,
        "worst_frames": [
            {
                "fault": kind.value,
                **_encode_stream_names(case.frame_id.stream),
                "frame": case.frame_id.frame_index,
                "stamp_ns": case.frame_id.stamp_ns,
                "image": case.frame_id.file and case.frame_id.file.name,
                "caption": case.caption,
            }
            for kind, cases in result.failure_cases.items()
            for case in cases
        ],
        "event_mistakes": [
            {
                "fault": "missed" if match.label else "false_alarm",
                **_encode_stream_names(stream),
                **_encode_span(item),
                "kind": match.kind.value,
            }
            for stream, match in result.event_errors
            if (item := match.label or match.event)
        ],
        "alarms": [_encode_alarm(stream, match) for stream, match in result.alarm_matches],
        "protocol_checks": [_encode_rule_check(stream, check) for stream, check in result.rule_checks],
        "streams": [_encode_stream(stream) for stream in result.streams],
        **result.provenance,
    }


def _encode_alarm(stream: StreamInfo, match: AlarmMatch) -> dict[str, Any]:
    return {
        "result": match.outcome,
        **_encode_stream_names(stream),
        **_encode_span(match.subject),
        "delay_s": _encode_number(match.delay_s),
    }


def _encode_rule_check(stream: StreamInfo, check: RuleCheck) -> dict[str, Any]:
    return {
        "result": check.status.value,
        **_encode_stream_names(stream),
        **_encode_span(check.label),
        "speed_m_s": _encode_number(check.label.speed_m_s),
        "rule": check.rule and check.rule.name,
        "deadline_s": check.rule and check.rule.deadline_s,
        "delay_s": _encode_number(check.delay_s),
    }


def _encode_stream(result: StreamResult) -> dict[str, Any]:
    coverage = result.coverage
    return {
        **_encode_stream_names(result.stream),
        "frames": coverage.frame_count,
        "frames_with_face": coverage.face_frame_count,
        "frames_with_eyes": coverage.readable_frame_count,
        "duration_s": coverage.duration_ns / 1e9 if result.stream.is_timed else None,
        "events": [_encode_span(event) for event in result.events],
    }


def _encode_span(item: AlignedLabel | DetectedEvent) -> dict[str, Any]:
    return {
        "kind": item.kind.value,
        "start_ns": item.start_stamp_ns,
        "end_ns": item.end_stamp_ns,
        "time_s": item.start_ns / 1e9,
    }


def _encode_metrics(sections: Sections) -> dict[str, float | None]:
    return {key: _encode_number(metric.value) for key, metric in index_metrics(sections).items()}


def _encode_stream_names(stream: StreamInfo) -> dict[str, str]:
    return {"recording": stream.recording, "source": stream.source}


def _encode_number(value: float) -> float | None:
    return value if math.isfinite(value) else None
