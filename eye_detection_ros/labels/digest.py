"""Digests that identify a set of labels in an evaluation's JSON file.

The hashed text is a stored format. It resembles Python syntax, but every name in it is a literal: changing
one invalidates all existing baselines. Row order, directories and file suffixes do not affect a digest, so
that it remains valid when a data set is moved or re-encoded.
"""

import hashlib
from collections.abc import Iterable

from eye_detection_ros.labels.records import Interval, LabelledEye, LabelledFrame
from eye_detection_ros.results import Lids, Point


def compute_label_digest(frames: Iterable[LabelledFrame], intervals: Iterable[Interval]) -> str:
    """Return the SHA-256 of the positions and eye states in `frames`, and of `intervals`."""
    lines = [f"({_format_key(frame)}, {_format_faces(frame)})" for frame in frames]
    lines += [f"('{interval.kind}', {interval.start}, {interval.end})" for interval in intervals]
    return _hash_lines(lines)


def compute_gaze_digest(frames: Iterable[LabelledFrame]) -> str | None:
    """Return the SHA-256 of the gaze labels in `frames`, or None if there are none."""
    lines = [
        f"{_format_key(frame)}, {face.gaze.yaw_rad:.9f}, {face.gaze.pitch_rad:.9f}"
        for frame in frames
        for face in frame.faces
        if face.gaze
    ]
    return _hash_lines(lines) if lines else None


def _hash_lines(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def _format_key(frame: LabelledFrame) -> str:
    return f"{frame.image and frame.image.stem!r}, {frame.stamp_ns}, {frame.index}"


def _format_faces(frame: LabelledFrame) -> str:
    faces = [
        f"LabelledFace(right_eye={_format_eye(face.right_eye)}, left_eye={_format_eye(face.left_eye)})"
        for face in frame.faces
    ]
    return f"({', '.join(faces)}{',' if len(faces) == 1 else ''})"


def _format_eye(eye: LabelledEye) -> str:
    state = eye.state and f"<EyeState.{eye.state.value.upper()}: '{eye.state.value}'>"
    return f"LabelledEye(center={_format_point(eye.center)}, state={state}, lids={_format_lids(eye.lids)})"


def _format_lids(lids: Lids | None) -> str:
    if lids is None:
        return "None"
    return (
        f"Lids(outer={_format_point(lids.outer)}, inner={_format_point(lids.inner)}, "
        f"upper={_format_point(lids.upper)}, lower={_format_point(lids.lower)})"
    )


def _format_point(point: Point | None) -> str:
    return "None" if point is None else f"Point(x={point.x!r}, y={point.y!r})"
