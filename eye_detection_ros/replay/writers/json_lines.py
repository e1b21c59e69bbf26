"""JSON Lines: one line for each frame. The keys are a released format, so each is spelled out here."""

import json
from collections.abc import Iterable
from math import isfinite
from typing import Any

from eye_detection_ros.driver import DriverState, DriverWarning, EyeEvent
from eye_detection_ros.interaction import Target
from eye_detection_ros.replay.provenance import FORMAT_VERSION
from eye_detection_ros.replay.records import FrameRecord, Gap
from eye_detection_ros.replay.writers.base import TextWriter
from eye_detection_ros.results import Eye, Face

_DECIMALS = 4
_VECTOR_DECIMALS = 6

_JsonObject = dict[str, Any]


class JsonLinesWriter(TextWriter):
    """A recording's first line also has the parameters and model hashes of the run."""

    _is_first_line = True

    def format_record(self, record: FrameRecord) -> str:
        recorded, result = record.recorded, record.result
        line: _JsonObject = {
            "version": FORMAT_VERSION,
            "recording": self._context.recording_name,
            "source": recorded.source,
            "index": recorded.index,
            "stamp_ns": recorded.stamp_ns,
            "received_ns": recorded.received_ns,
            "width": result.width if result else None,
            "height": result.height if result else None,
            "faces": [_encode_face(face) for face in record.faces],
            "events": [_encode_event(event) for event in record.events],
            "driver_state": encode_driver_state(record.driver_state) if record.driver_state else None,
            "gaps": [_encode_gap(gap) for gap in record.gaps],
            "warning": encode_warning(record.warning) if record.warning else None,
            "speed_m_s": _encode_number(result.speed_m_s) if result else None,
            "target": _encode_target(result.target) if result and result.target else None,
        }
        if recorded.file_name:
            line["file"] = recorded.file_name
        if record.error:
            line["error"] = record.error
        if self._is_first_line:
            self._is_first_line = False
            line["run"] = self._context.provenance
        return json.dumps(line, separators=(",", ":"), allow_nan=False, check_circular=False) + "\n"


def encode_driver_state(state: DriverState) -> _JsonObject:
    return {
        "stamp_ns": state.stamp_ns,
        "image_stamp_ns": state.image_stamp_ns,
        "face_id": state.face_id,
        "visibility": state.visibility.value,
        "closure": state.closure.value,
        "attention": state.attention.value,
        "relative_openness": _encode_number(state.relative_openness),
        "closure_s": _encode_number(state.closure_s),
        "perclos": _encode_number(state.perclos),
        "perclos_coverage": _encode_number(state.perclos_coverage),
        "blink_rate_per_min": _encode_number(state.blink_rate_per_min),
        "off_forward_rad": _encode_number(state.off_forward_rad),
        "glance_s": _encode_number(state.glance_s),
        "away_s": _encode_number(state.away_s),
    }


def encode_warning(warning: DriverWarning) -> _JsonObject:
    return {
        "level": warning.level.value,
        "cause": warning.cause.value,
        "gaze_zone": warning.gaze_zone,
        "drowsiness": warning.drowsiness.value,
        "calibration_progress": _encode_number(warning.calibration_progress),
    }


def _encode_target(target: Target) -> _JsonObject:
    return {
        "face_id": target.face_id,
        "center": _encode_numbers(target.center),
        "position_m": _encode_numbers(target.position_m, _VECTOR_DECIMALS),
        "eye_contact": target.eye_contact,
    }


def _encode_face(face: Face) -> _JsonObject:
    head_pose, gaze = face.head_pose, face.gaze
    return {
        "id": face.id,
        "box": _encode_numbers(face.box),
        "confidence": _encode_number(face.confidence),
        "right_eye": _encode_eye(face.right_eye),
        "left_eye": _encode_eye(face.left_eye),
        "head_pose": {
            "yaw_rad": _encode_number(head_pose.yaw_rad),
            "pitch_rad": _encode_number(head_pose.pitch_rad),
            "roll_rad": _encode_number(head_pose.roll_rad),
        },
        "gaze": {"yaw_rad": _encode_number(gaze.yaw_rad), "pitch_rad": _encode_number(gaze.pitch_rad)},
        "nose_tip": _encode_numbers(face.nose_tip),
        "right_mouth_corner": _encode_numbers(face.right_mouth_corner),
        "left_mouth_corner": _encode_numbers(face.left_mouth_corner),
    }


def _encode_eye(eye: Eye) -> _JsonObject:
    lids = eye.lids
    return {
        "center": _encode_numbers(eye.center),
        "region": _encode_numbers(eye.region),
        "state": eye.state.value,
        "openness": _encode_number(eye.openness),
        "confidence": _encode_number(eye.confidence),
        "lids": {
            "outer": _encode_numbers(lids.outer),
            "inner": _encode_numbers(lids.inner),
            "upper": _encode_numbers(lids.upper),
            "lower": _encode_numbers(lids.lower),
        },
        "ray": _encode_numbers(eye.ray, _VECTOR_DECIMALS),
        "position_m": _encode_numbers(eye.position_m, _VECTOR_DECIMALS),
    }


def _encode_event(event: EyeEvent) -> _JsonObject:
    return {
        "id": event.id,
        "face_id": event.face_id,
        "driver": event.driver,
        "kind": event.kind.value,
        "start_ns": event.start_ns,
        "duration_ns": event.duration_ns,
        "ongoing": event.ongoing,
    }


def _encode_gap(gap: Gap) -> _JsonObject:
    return {
        "start_ns": gap.start_ns,
        "end_ns": gap.end_ns,
        "driver_state": encode_driver_state(gap.driver_state),
        "warning": encode_warning(gap.warning),
    }


def _encode_number(value: float) -> float | None:
    """Round `value`. JSON has no NaN, so an unknown value becomes null."""
    return round(float(value), _DECIMALS) if isfinite(value) else None


def _encode_numbers(values: Iterable[float], decimals: int = _DECIMALS) -> list[float | None]:
    return [round(float(value), decimals) if isfinite(value) else None for value in values]
