"""CSV for spreadsheets and data frames, and plain text for a terminal."""

import csv
import math
import re
from io import StringIO

from eye_detection_ros.files import escape_csv_text
from eye_detection_ros.replay.provenance import FORMAT_VERSION
from eye_detection_ros.replay.records import FrameRecord
from eye_detection_ros.replay.writers.base import TextWriter
from eye_detection_ros.replay.writers.json_lines import encode_driver_state, encode_warning
from eye_detection_ros.results import Eye, Face

_FRAME_COLUMNS = ("version", "recording", "source", "file", "index", "stamp_ns", "width", "height", "error")
_BOX_COLUMNS = ("x", "y", "width", "height")
_EYE_COLUMNS = (
    *("x", "y", "state", "openness", "confidence"),
    *(f"region_{name}" for name in _BOX_COLUMNS),
    *(f"position_{axis}_m" for axis in "xyz"),
)
_FACE_COLUMNS = (
    *("face_id", "face_confidence", *(f"box_{name}" for name in _BOX_COLUMNS)),
    *(f"{side}_{name}" for side in ("right", "left") for name in _EYE_COLUMNS),
    *("head_yaw_rad", "head_pitch_rad", "head_roll_rad", "gaze_yaw_rad", "gaze_pitch_rad"),
)
# New columns are appended, so that each released column keeps its index.
_STREAM_COLUMNS = (
    *("driver_face_id", "driver_visibility", "driver_closure", "driver_attention"),
    *("driver_perclos", "driver_perclos_coverage", "driver_blink_rate_per_min", "events", "gap_s"),
    *("driver_stamp_ns", "driver_image_stamp_ns", "driver_relative_openness", "driver_closure_s"),
    *("driver_off_forward_rad", "driver_glance_s", "driver_away_s"),
    *("warning_level", "warning_cause", "warning_gaze_zone", "warning_drowsiness"),
    *("warning_calibration_progress", "speed_m_s", "received_ns"),
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class CsvWriter(TextWriter):
    """One row for each face, and one for a frame without faces. An unknown value is an empty cell."""

    HEADER = ",".join((*_FRAME_COLUMNS, *_FACE_COLUMNS, *_STREAM_COLUMNS)) + "\r\n"

    def format_record(self, record: FrameRecord) -> str:
        recorded, result = record.recorded, record.result
        frame_cells = (
            FORMAT_VERSION,
            *map(escape_csv_text, (self._context.recording_name, recorded.source, recorded.file_name)),
            recorded.index,
            recorded.stamp_ns,
            *((result.width, result.height) if result else ("", "")),
            escape_csv_text(record.error),
        )
        stream_values = _get_stream_values(record)
        stream_cells = [_format_cell(stream_values.get(column)) for column in _STREAM_COLUMNS]
        rows = StringIO()
        csv.writer(rows).writerows(
            (*frame_cells, *map(_format_cell, face_values), *stream_cells)
            for face_values in [*map(_get_face_values, record.faces)] or [("",) * len(_FACE_COLUMNS)]
        )
        return rows.getvalue()


class PlainTextWriter(TextWriter):
    """One line for each face, with the eye centers and states, and one for each event."""

    def format_record(self, record: FrameRecord) -> str:
        recorded = record.recorded
        label = recorded.file_name or f"{recorded.source} frame {recorded.index}"
        lines = [
            f"face {face.id}: right eye {_format_eye(face.right_eye)}, left eye {_format_eye(face.left_eye)}"
            for face in record.faces
        ] or [record.error or "no face"]
        lines += [f"{event.kind}, {event.duration_ns / 1e9:.2f} s" for event in record.events]
        return "".join(escape_control_characters(f"{label}: {line}") + "\n" for line in lines)


def escape_control_characters(text: str) -> str:
    """Escape the characters by which a file or topic name could control a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def _format_eye(eye: Eye) -> str:
    return f"({eye.center.x:.1f}, {eye.center.y:.1f}) {eye.state}"


def _get_face_values(face: Face) -> tuple[object, ...]:
    """Return the values of `_FACE_COLUMNS`."""
    eye_values = (
        value
        for eye in (face.right_eye, face.left_eye)
        for value in (*eye.center, eye.state, eye.openness, eye.confidence, *eye.region, *eye.position_m)
    )
    return (face.id, face.confidence, *face.box, *eye_values, *face.head_pose, *face.gaze)


def _get_stream_values(record: FrameRecord) -> dict[str, object]:
    """Return the known values of `_STREAM_COLUMNS`, whose names derive from the JSON Lines keys."""
    values: dict[str, object] = {
        "events": " ".join(event.kind for event in record.events if not event.ongoing),
        "gap_s": sum(gap.end_ns - gap.start_ns for gap in record.gaps) / 1e9 if record.gaps else None,
        "speed_m_s": record.result.speed_m_s if record.result else None,
        "received_ns": record.recorded.received_ns,
    }
    if record.driver_state:
        values |= {f"driver_{key}": value for key, value in encode_driver_state(record.driver_state).items()}
    if record.warning:
        values |= {f"warning_{key}": value for key, value in encode_warning(record.warning).items()}
        values["warning_gaze_zone"] = escape_csv_text(record.warning.gaze_zone)
    return values


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.4f}" if math.isfinite(value) else ""
    return value
