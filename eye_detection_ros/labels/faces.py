"""Face labels: a CSV file with one row per face, or a directory with one BioID `.eye` file per image."""

import difflib
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eye_detection_ros.errors import InputError
from eye_detection_ros.labels.records import LabelledEye, LabelledFace, LabelledFrame
from eye_detection_ros.labels.table import STREAM_ALIASES, Row, Table, list_time_columns, read_text
from eye_detection_ros.results import EyeState, Gaze, Lids, Point

LABELS_NAME = "labels.csv"

_SIDES = ("right", "left")
_LID_POINTS = ("outer", "inner", "upper", "lower")
_POINT_NAMES = (*_SIDES, *(f"{side}_{point}" for side in _SIDES for point in _LID_POINTS))
_KEY_COLUMNS = ("image", *list_time_columns("stamp"), "frame")
_GAZE_COLUMNS = ("gaze_yaw_deg", "gaze_pitch_deg")
# A file has all columns of a group, or none.
_COLUMN_GROUPS = (
    ("right_x", "right_y", "left_x", "left_y"),
    *(tuple(f"{side}_{point}_{axis}" for point in _LID_POINTS for axis in "xy") for side in _SIDES),
    _GAZE_COLUMNS,
)
_LABEL_COLUMNS = (*(name for group in _COLUMN_GROUPS for name in group), "state", "right_state", "left_state")
_ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "path", "picture"), "image"),
    **dict.fromkeys(("image_name", "image_file", "image_path"), "image"),
    **dict.fromkeys(("index", "frame_index", "frame_number"), "frame"),
    **{
        alias: column
        for name in ("time", "timestamp")
        for alias, column in zip(list_time_columns(name), list_time_columns("stamp"), strict=True)
    },
    **{f"{side[0]}{axis}": f"{side}_{axis}" for side in _SIDES for axis in "xy"},
    **{f"gaze_{axis}_degrees": f"gaze_{axis}_deg" for axis in ("yaw", "pitch")},
    **STREAM_ALIASES,
}
_STATES = {state.value: state for state in EyeState} | {"opened": EyeState.OPEN, "shut": EyeState.CLOSED}
# Similarity above which an unknown column name is reported as a misspelled label column.
_MISSPELLING_SIMILARITY = 0.9
_MAX_GAZE_DEG = 180
# In order of preference, for a directory that has an image in several formats: lossless first.
_BIOID_IMAGE_SUFFIXES = (".pgm", ".png", ".bmp", ".tif", ".tiff", ".ppm", ".webp", ".jpg", ".jpeg")


def find_labels(directory: Path) -> Path | None:
    """Return the `read_labels` argument for the labels inside `directory`, or None if it has none."""
    try:
        files = {path.name.lower(): path for path in directory.iterdir()}
    except OSError as error:
        raise InputError(f"cannot read directory {directory}: {error.strerror}") from error
    return files.get(LABELS_NAME) or (directory if any(name.endswith(".eye") for name in files) else None)


def read_labels(
    path: Path | str, *, images: Path | None = None, attribute_columns: Sequence[str] = ()
) -> list[LabelledFrame]:
    """Return the labelled frames in file order. No image is opened.

    Args:
        path: A CSV file, or a directory with `labels.csv` or BioID `.eye` files.
        images: The directory that image names are relative to. The default is the labels' directory.
        attribute_columns: Extra columns to copy into each label's `attributes`, if the file has them.

    Raises:
        InputError: If the labels are missing, unreadable, ambiguous or empty.
    """
    source = find_labels(Path(path)) if Path(path).is_dir() else Path(path)
    if source is None:
        raise InputError(f"{path} contains neither {LABELS_NAME} nor BioID .eye files")
    if source.is_dir():
        frames = _read_bioid_directory(source, images or source)
    else:
        table = Table(source, key_columns=_KEY_COLUMNS, aliases=_ALIASES, attribute_columns=attribute_columns)
        frames = _parse_table(table, images or source.parent)
    if not frames:
        raise InputError(f"{source} has no label rows")
    return frames


def _read_bioid_directory(directory: Path, image_directory: Path) -> list[LabelledFrame]:
    files = {path.name.lower(): path for path in directory.iterdir() if not path.name.startswith(".")}
    frames = []
    for name, path in sorted(files.items()):
        if name.endswith(".eye"):
            image_names = (name.removesuffix(".eye") + suffix for suffix in _BIOID_IMAGE_SUFFIXES)
            image = next((files[image_name] for image_name in image_names if image_name in files), None)
            if image is None:
                raise InputError(f"{path} has no image with the same base name in its directory")
            frames.append(LabelledFrame((_read_bioid_file(path),), image=image_directory / image.name))
    return frames


def _read_bioid_file(path: Path) -> LabelledFace:
    lines = (line for line in read_text(path).splitlines() if not line.lstrip().startswith("#"))
    try:
        left_x, left_y, right_x, right_y = map(float, re.findall(r"[^\s;]+", " ".join(lines)))
    except ValueError as error:
        raise InputError(f"{path} must contain four numbers separated by whitespace: LX LY RX RY") from error
    if not 0 < math.dist((left_x, left_y), (right_x, right_y)) < math.inf:
        raise InputError(f"{path} must contain two different, finite points")
    return LabelledFace.from_centers((right_x, right_y), (left_x, left_y))


def _parse_table(table: Table, image_directory: Path) -> list[LabelledFrame]:
    _check_columns(table)
    key_columns = [column for column in _KEY_COLUMNS if column in table.columns]
    point_names = [name for name in _POINT_NAMES if f"{name}_x" in table.columns]
    # An empty row means "no face" only if the file has position columns, or only lists images.
    empty_row_is_face_free = bool(point_names) or not table.find_column(_LABEL_COLUMNS)
    # The inner dictionary is an ordered set, so that a duplicated row gives one face.
    faces_by_frame: dict[LabelledFrame, dict[LabelledFace, None]] = {}
    for row in table:
        face = _parse_face(row, {name: _parse_point(row, name) for name in point_names})
        if face or empty_row_is_face_free:
            faces = faces_by_frame.setdefault(_parse_frame_key(row, key_columns, image_directory), {})
            if face:
                faces[face] = None
    return [replace(frame, faces=tuple(faces)) for frame, faces in faces_by_frame.items()]


def _check_columns(table: Table) -> None:
    known = (*_KEY_COLUMNS, *_LABEL_COLUMNS, "recording", "source")
    table.reject_duplicate_columns(known)
    unknown = [name for name in table.columns if name and name not in known]
    absent = [column for column in _LABEL_COLUMNS if column not in table.columns]
    for name in unknown:
        if similar := difflib.get_close_matches(name, absent, n=1, cutoff=_MISSPELLING_SIMILARITY):
            raise InputError(f"{table.path} has unknown column {name}; did you mean {similar[0]}?")
        if f"{name}_deg" in absent:
            raise InputError(f"{table.path} has column {name} without a unit; expected {name}_deg")
    if unknown and not table.find_column(_LABEL_COLUMNS):
        raise InputError(
            f"{table.path} has no label columns (right_x, right_y, left_x, left_y, state, gaze_yaw_deg, "
            f"gaze_pitch_deg), only {', '.join(unknown[:10])}"
        )
    for group in _COLUMN_GROUPS:
        missing = [column for column in group if column in absent]
        if 0 < len(missing) < len(group):
            raise InputError(f"{table.path} has {table.find_column(group)} but lacks {', '.join(missing)}")


def _parse_frame_key(row: Row, key_columns: list[str], image_directory: Path) -> LabelledFrame:
    """Return the frame that `row` identifies, without faces."""
    column = next(filter(row.get_text, key_columns), key_columns[0])
    attributes = row.parse_attributes()
    if column == "image":
        if not (name := row.parse_name(column)):
            raise row.build_error("image is empty")
        return LabelledFrame((), image_directory / name.replace("\\", "/"), attributes=attributes)
    stamp_ns, index = (
        (None, row.parse_index(column)) if column == "frame" else (row.parse_time_ns(column), None)
    )
    recording, source = row.parse_name("recording"), row.parse_name("source")
    return LabelledFrame((), None, stamp_ns, index, recording, source, attributes)


def _parse_face(row: Row, points: dict[str, Point | None]) -> LabelledFace | None:
    right, left = (_parse_eye(row, side, points) for side in _SIDES)
    if right.center and right.center == left.center:
        raise row.build_error("both eyes have the same position; for a frame without a face, use empty cells")
    gaze = _parse_gaze(row)
    if gaze is None and right == left == LabelledEye():
        return None
    return LabelledFace(right, left, gaze, row.parse_attributes())


def _parse_eye(row: Row, side: str, points: dict[str, Point | None]) -> LabelledEye:
    lid_points = [point for name in _LID_POINTS if (point := points.get(f"{side}_{name}"))]
    if 0 < len(lid_points) < len(_LID_POINTS):
        raise row.build_error(f"the {side} eye requires all lid points ({', '.join(_LID_POINTS)}) or none")
    state = row.parse_choice(f"{side}_state", _STATES) or row.parse_choice("state", _STATES)
    lids = Lids(**dict(zip(_LID_POINTS, lid_points, strict=True))) if lid_points else None
    return LabelledEye(points.get(side), state, lids)


def _parse_point(row: Row, name: str) -> Point | None:
    coordinates = _parse_pair(row, f"{name}_x", f"{name}_y")
    return coordinates and Point(*coordinates)


def _parse_gaze(row: Row) -> Gaze | None:
    angles_deg = _parse_pair(row, *_GAZE_COLUMNS)
    if angles_deg and max(map(abs, angles_deg)) > _MAX_GAZE_DEG:
        raise row.build_error(
            f"gaze_yaw_deg and gaze_pitch_deg must be from -{_MAX_GAZE_DEG} to {_MAX_GAZE_DEG}, "
            f"got {angles_deg[0]:g} and {angles_deg[1]:g}"
        )
    return angles_deg and Gaze(*map(math.radians, angles_deg))


def _parse_pair(row: Row, x_column: str, y_column: str) -> tuple[float, float] | None:
    x, y = row.parse_number(x_column), row.parse_number(y_column)
    if x is None and y is None:
        return None
    if x is None or y is None:
        raise row.build_error(f"{x_column} and {y_column} must both be given, or both be empty")
    return float(x), float(y)
