"""Event labels: a CSV file with one row per blink, closure, glance or other time interval."""

from collections.abc import Sequence
from pathlib import Path

from eye_detection_ros.driver import EventKind
from eye_detection_ros.errors import InputError
from eye_detection_ros.labels.records import Interval, SpanKind
from eye_detection_ros.labels.table import STREAM_ALIASES, Row, Table, list_time_columns

_START_COLUMNS = (*list_time_columns("start"), "start_frame")
_END_TIME_COLUMNS = list_time_columns("end")
_DURATION_COLUMNS = list_time_columns("duration")
_ALIASES = {**dict.fromkeys(("event", "event_type", "type", "label"), "kind"), **STREAM_ALIASES}
_KINDS: dict[str, EventKind | SpanKind] = {
    **{kind.value: kind for kind in EventKind},
    **{kind.value: kind for kind in SpanKind},
}


def read_intervals(path: Path | str, *, attribute_columns: Sequence[str] = ()) -> list[Interval]:
    """Return the labelled intervals in file order, without duplicates.

    Args:
        path: The CSV file.
        attribute_columns: Extra columns to copy into `Interval.attributes`, if the file has them.

    Raises:
        InputError: If the file is unreadable, ambiguous or empty.
    """
    table = Table(
        Path(path), key_columns=_START_COLUMNS, aliases=_ALIASES, attribute_columns=attribute_columns
    )
    table.reject_duplicate_columns(
        (*_START_COLUMNS, *_END_TIME_COLUMNS, "end_frame", *_DURATION_COLUMNS, "kind", "recording", "source")
    )
    start_column = table.find_column(_START_COLUMNS) or ""
    end_columns = ("end_frame",) if start_column == "start_frame" else _END_TIME_COLUMNS + _DURATION_COLUMNS
    end_column = table.find_column(end_columns)
    if end_column is None:
        raise InputError(f"{path} has column {start_column}, which requires {' or '.join(end_columns)}")
    if "kind" not in table.columns:
        raise InputError(f"{path} has no column kind; its values are {', '.join(_KINDS)}")
    intervals = list(dict.fromkeys(_parse_interval(row, start_column, end_column) for row in table))
    if not intervals:
        raise InputError(f"{path} has no label rows")
    return intervals


def _parse_interval(row: Row, start_column: str, end_column: str) -> Interval:
    kind = row.parse_choice("kind", _KINDS)
    if kind is None:
        raise row.build_error("kind is empty")
    in_frames = start_column == "start_frame"
    start, end = map(row.parse_index if in_frames else row.parse_time_ns, (start_column, end_column))
    if end_column in _DURATION_COLUMNS:
        end += start
    if end < start:
        raise row.build_error(
            f"{end_column} {row.get_text(end_column)} ends the interval before "
            f"{start_column} {row.get_text(start_column)}"
        )
    recording, source = row.parse_name("recording"), row.parse_name("source")
    return Interval(kind, start, end, in_frames, recording, source, row.parse_attributes())
