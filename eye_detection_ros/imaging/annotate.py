"""Visualization of results: an overlay of 2D primitives, and its rendering on the image."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from eye_detection_ros.imaging.frame import MAX_SIDE_PX, Frame, Pixels
from eye_detection_ros.results import Box, ComplexPoint, Eye, EyeState, Face, Point, is_known

Color = tuple[int, int, int]
"""Blue, green and red, from 0 to 255."""

STATE_COLORS: dict[EyeState, Color] = {
    EyeState.OPEN: (115, 220, 0),
    EyeState.CLOSED: (0, 94, 255),
    EyeState.HIDDEN: (200, 140, 215),
}
"""They differ in lightness as well as in hue, for viewers with a color vision deficiency."""

_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)
_FACE_COLOR = (233, 180, 86)
_DRIVER_COLOR = _WHITE
_TARGET_COLOR = (200, 120, 255)
_PUPIL_COLOR = (66, 228, 240)
# REP 155's face frame, in RViz's colors: x (red) out of the face, y (green) to its left, z (blue) up.
_HEAD_AXES = (
    ((0.0, 0.0, -1.0), (60, 60, 255)),
    ((1.0, 0.0, 0.0), (60, 220, 60)),
    ((0.0, -1.0, 0.0), (255, 110, 40)),
)
# Text color and background color, by `WarningLevel`.
_WARNING_COLORS = {
    "none": (_WHITE, (40, 110, 40)),
    "advisory": (_BLACK, (60, 220, 255)),
    "warning": (_BLACK, (0, 140, 255)),
    "emergency": (_WHITE, (30, 30, 210)),
    "unavailable": (_BLACK, (190, 190, 190)),
}

_FONT = cv2.FONT_HERSHEY_SIMPLEX
# Height of `_FONT` at scale 1, from the descenders to the capitals.
_FONT_HEIGHT_PX = 32
_LABEL_HEIGHT_PX = 12
# On each side, as a fraction of the text's height.
_TEXT_PADDING = 0.2
_FACE_WIDTH_PER_THICKNESS_PX = 150
_MAX_THICKNESS_PX = 8
_MIN_STATUS_HEIGHT_PX = 14
_STATUS_HEIGHT_FRACTION = 0.045
_STATUS_LINE_SPACING = 1.25
# Lengths before foreshortening, in face box widths.
_GAZE_LINE_LENGTH = 1.2
_HEAD_AXIS_LENGTH = 0.3
# September 2001. An earlier stamp is not wall-clock time, but time since the start of a file or simulation.
_MIN_EPOCH_STAMP_NS = 10**18
_MAX_EPOCH_STAMP_NS = 2**32 * 10**9
_KM_H_PER_M_S = 3.6
# OpenCV takes sub-pixel positions as fixed-point numbers with this many fractional bits.
_FRACTIONAL_BITS = 4


class Polyline(NamedTuple):
    points: tuple[Point, ...]
    color: Color
    thickness_px: int
    is_closed: bool = False


class Circle(NamedTuple):
    center: Point
    radius_px: float
    color: Color
    is_filled: bool


class Text(NamedTuple):
    text: str
    position: Point
    """The bottom left corner."""
    height_px: float
    color: Color
    background_color: Color


@dataclass(slots=True)
class Overlay:
    """Drawing primitives in pixel coordinates, all finite. Draw the lists in this order."""

    lines: list[Polyline] = field(default_factory=list)
    circles: list[Circle] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)


class AnnotatedResult(Protocol):
    """The fields of a `FrameResult` that the overlay shows."""

    @property
    def stamp_ns(self) -> int: ...
    @property
    def driver_state(self) -> Any: ...
    @property
    def warning(self) -> Any: ...
    @property
    def target(self) -> Any: ...
    @property
    def speed_m_s(self) -> float: ...


def annotate(
    frame: Frame, faces: Iterable[Face], *, result: AnnotatedResult | None = None, start_ns: int | None = None
) -> Pixels:
    """Return a BGR copy of `frame` with the overlay of `build_overlay` drawn on it."""
    canvas = frame.bgr()
    overlay = build_overlay(faces, frame.width, frame.height, result=result, start_ns=start_ns)
    for line in overlay.lines:
        points = np.array([_to_fixed_point(point) for point in line.points], np.int32)
        cv2.polylines(
            canvas, [points], line.is_closed, line.color, line.thickness_px, cv2.LINE_AA, _FRACTIONAL_BITS
        )
    for circle in overlay.circles:
        radius = round(circle.radius_px * (1 << _FRACTIONAL_BITS))
        thickness = cv2.FILLED if circle.is_filled else 1
        center = _to_fixed_point(circle.center)
        cv2.circle(canvas, center, radius, circle.color, thickness, cv2.LINE_AA, _FRACTIONAL_BITS)
    for text in overlay.texts:
        _draw_text(canvas, text)
    return canvas


def build_overlay(
    faces: Iterable[Face],
    width: int,
    height: int,
    *,
    result: AnnotatedResult | None = None,
    start_ns: int | None = None,
) -> Overlay:
    """Return the primitives that show each face's box, id, eyes, gaze and head axes.

    Args:
        faces: The faces to show.
        width: Image width in pixels.
        height: Image height in pixels.
        result: Adds the time, the target, the driver, the gaze zone and the warning.
        start_ns: Stamp of the recording's first frame. Adds the time since then.
    """
    overlay = Overlay()
    driver_id = result.driver_state.face_id if result else None
    target = result.target if result and not _has_driver_monitoring(result) else None
    for face in faces:
        if face.id == driver_id:
            _add_face(overlay, face, " driver", _DRIVER_COLOR)
        elif target and face.id == target.face_id:
            _add_face(
                overlay, face, " target, eye contact" if target.eye_contact else " target", _TARGET_COLOR
            )
        else:
            _add_face(overlay, face, "", _FACE_COLOR)
    if result:
        _add_status(overlay, result, start_ns, width, height)
    return overlay


def _has_driver_monitoring(result: AnnotatedResult) -> bool:
    """With `driver_monitoring: false` there is neither a driver nor a warning about the lack of one."""
    return bool(result.driver_state.face_id) or result.warning.level != "none"


def _add_status(
    overlay: Overlay, result: AnnotatedResult, start_ns: int | None, width: int, height: int
) -> None:
    """Add the warning and the gaze zone at the top left, and the time and speed at the bottom left."""
    height_px = max(_MIN_STATUS_HEIGHT_PX, _STATUS_HEIGHT_FRACTION * min(width, height))
    parts = [_format_stamp(result.stamp_ns)]
    if start_ns and start_ns <= result.stamp_ns:
        parts.insert(0, f"+{(result.stamp_ns - start_ns) / 1e9:.3f} s")
    if not math.isnan(result.speed_m_s):
        parts.append(f"{result.speed_m_s * _KM_H_PER_M_S:.0f} km/h")
    overlay.texts.append(Text("  ".join(parts), Point(0.0, float(height)), height_px, _WHITE, _BLACK))
    if not _has_driver_monitoring(result):
        return
    warning, state = result.warning, result.driver_state
    warning_text = "no warning" if warning.level == "none" else f"{warning.level.upper()}: {warning.cause}"
    details = [f"gaze zone: {warning.gaze_zone}"]
    if state.closure_s > 0:
        details.append(f"eyes closed {state.closure_s:.1f} s")
    if state.glance_s > 0:
        details.append(f"looking away {state.glance_s:.1f} s")
    line_px = _STATUS_LINE_SPACING * height_px
    overlay.texts += [
        Text(warning_text, Point(0.0, line_px), height_px, *_WARNING_COLORS[warning.level]),
        Text(", ".join(details), Point(0.0, 2 * line_px), height_px, _WHITE, _BLACK),
    ]


def _format_stamp(stamp_ns: int) -> str:
    if not _MIN_EPOCH_STAMP_NS <= stamp_ns < _MAX_EPOCH_STAMP_NS:
        return f"{stamp_ns / 1e9:.3f} s"
    seconds, milliseconds = divmod(stamp_ns // 10**6, 1000)
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M:%S}.{milliseconds:03d} UTC"


def _add_face(overlay: Overlay, face: Face, role: str, color: Color) -> None:
    if not is_known(face.box):
        return
    thickness_px = max(1, min(round(face.box.width / _FACE_WIDTH_PER_THICKNESS_PX), _MAX_THICKNESS_PX))
    _add_box(overlay, face.box, color, thickness_px)
    _add_head_axes(overlay, face, thickness_px + 1)
    for eye in (face.right_eye, face.left_eye):
        _add_eye(overlay, eye, thickness_px)
        if eye.state is EyeState.OPEN:
            direction = _project_direction((0.0, 0.0, -1.0), *face.gaze, 0.0)
            length_px = _GAZE_LINE_LENGTH * face.box.width
            _add_line(overlay, eye.center, direction * length_px, _PUPIL_COLOR, thickness_px)
    label = f"{face.id}{role}  R {face.right_eye.state}  L {face.left_eye.state}"
    position = Point(face.box.x, face.box.y)
    overlay.texts.append(Text(label, position, _LABEL_HEIGHT_PX * thickness_px, _BLACK, color))


def _add_head_axes(overlay: Overlay, face: Face, thickness_px: int) -> None:
    """Add the axes at the bottom of the box, where they cover neither eye."""
    origin = Point(face.box.center.x, face.box.y + face.box.height)
    # The axis that points out of the face is nearest to the camera, so it is drawn last.
    for axis, color in reversed(_HEAD_AXES):
        offset = _project_direction(axis, *face.head_pose) * _HEAD_AXIS_LENGTH * face.box.width
        _add_line(overlay, origin, offset, color, thickness_px)


def _project_direction(
    direction: tuple[float, float, float], yaw: float, pitch: float, roll: float
) -> ComplexPoint:
    """Rotate `direction` as `HeadPose` defines, and project it along the line of sight."""
    x, y, z = direction
    y, z = y * math.cos(pitch) + z * math.sin(pitch), z * math.cos(pitch) - y * math.sin(pitch)
    return complex(x * math.cos(yaw) + z * math.sin(yaw), y) * complex(math.cos(roll), math.sin(roll))


def _add_line(overlay: Overlay, start: Point, offset: ComplexPoint, color: Color, thickness_px: int) -> None:
    end = Point(start.x + offset.real, start.y + offset.imag)
    if is_known(end):
        overlay.lines.append(Polyline((start, end), color, thickness_px))


def _add_box(overlay: Overlay, box: Box, color: Color, thickness_px: int) -> None:
    if is_known(box):
        left, top, right, bottom = box.x, box.y, box.x + box.width, box.y + box.height
        corners = (Point(left, top), Point(right, top), Point(right, bottom), Point(left, bottom))
        overlay.lines.append(Polyline(corners, color, thickness_px, is_closed=True))


def _add_eye(overlay: Overlay, eye: Eye, thickness_px: int) -> None:
    _add_box(overlay, eye.region, STATE_COLORS[eye.state], thickness_px)
    if is_known(eye.center):
        # A ring marks a pupil whose position is only an estimate.
        is_filled = eye.state is EyeState.OPEN
        overlay.circles.append(Circle(eye.center, 1.5 * thickness_px, _PUPIL_COLOR, is_filled))


def _to_fixed_point(point: Point) -> tuple[int, int]:
    x, y = (min(max(value, -MAX_SIDE_PX), 2 * MAX_SIDE_PX) for value in point)
    return round(x * (1 << _FRACTIONAL_BITS)), round(y * (1 << _FRACTIONAL_BITS))


def _draw_text(canvas: Pixels, text: Text) -> None:
    """Draw `text` on its background, moved into the image if it would extend beyond an edge."""
    scale = text.height_px / _FONT_HEIGHT_PX
    thickness = max(1, int(2 * scale))
    (width, height), descent = cv2.getTextSize(text.text, _FONT, scale, thickness)
    padding = round(_TEXT_PADDING * text.height_px)
    width += 2 * padding
    x = max(0, min(round(text.position.x), canvas.shape[1] - width))
    y = max(height + descent, min(round(text.position.y), canvas.shape[0]) - descent)
    corners = (x, y - height - descent), (x + width, y + descent)
    cv2.rectangle(canvas, *corners, text.background_color, cv2.FILLED)
    cv2.putText(canvas, text.text, (x + padding, y), _FONT, scale, text.color, thickness, cv2.LINE_AA)
