"""A bounded selection of frames for visual inspection. No other pixels of a recording are retained."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2

from eye_detection_ros.evaluation.observations import FrameId, Observation
from eye_detection_ros.evaluation.timeline import Sample
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.labels import LabelledFace
from eye_detection_ros.results import Box, Face, Point, StringEnum

THUMBNAIL_WIDTH_PX = 400
THUMBNAIL_HEIGHT_PX = 250
_ASPECT_RATIO = THUMBNAIL_WIDTH_PX / THUMBNAIL_HEIGHT_PX
_JPEG_QUALITY = 85
_MIN_VIEWPORT_WIDTH_PX = 24
# Consecutive frames are near duplicates, so one failure must not fill the selection.
_MIN_SEPARATION_NS = 1_000_000_000


class FailureKind(StringEnum):
    """The values are stored in the JSON file."""

    ALARM = "alarm"
    MISSED_FACE = "missed_face"
    FALSE_FACE = "false_face"
    CENTER_ERROR = "centre_error"
    GAZE_ERROR = "gaze_error"
    WRONG_STATE = "wrong_state"
    FACE_LOST = "face_lost"
    JUMP = "jump"


class Thumbnail(NamedTuple):
    jpeg: bytes
    area: Box
    """The part of the frame that `jpeg` shows, in frame pixels."""
    viewport: Box
    """`area`, extended to the thumbnail's aspect ratio."""


@dataclass(frozen=True)
class FailureCase:
    severity: float
    caption: str
    frame_id: FrameId
    faces: list[Face]
    labels: tuple[LabelledFace, ...]
    viewport: Box | None
    """The requested part of the frame, or None for all of it."""
    thumbnail: Thumbnail | None
    history: tuple[tuple[int, Sample], ...]
    """For an alarm, the times and samples of the preceding frames."""


class FailureCaseCollector:
    """Retains the `capacity` most severe cases of each kind, in descending severity, then by arrival."""

    def __init__(self, capacity: int) -> None:
        self.cases_by_kind: dict[FailureKind, list[FailureCase]] = {kind: [] for kind in FailureKind}
        self._capacity = capacity

    def __iter__(self) -> Iterator[FailureCase]:
        return (case for cases in self.cases_by_kind.values() for case in cases)

    def add(
        self,
        kind: FailureKind,
        severity: float,
        caption: str,
        observation: Observation,
        viewport: Box | None = None,
        labels: tuple[LabelledFace, ...] = (),
        history: Iterable[tuple[int, Sample]] = (),
    ) -> None:
        """Retain the frame of `observation` if it is among the most severe of `kind`."""
        cases = self.cases_by_kind[kind]
        if len(cases) >= self._capacity and (not cases or severity <= cases[-1].severity):
            return
        neighbors = [case for case in cases if _are_neighbors(case.frame_id, observation.frame_id)]
        if any(neighbor.severity >= severity for neighbor in neighbors):
            return
        thumbnail = render_thumbnail(observation.frame, viewport) if observation.frame else None
        cases = [case for case in cases if case not in neighbors]
        frame_id, faces = observation.frame_id, observation.faces
        cases.append(
            FailureCase(severity, caption, frame_id, faces, labels, viewport, thumbnail, (*history,))
        )
        self.cases_by_kind[kind] = sorted(cases, key=lambda case: -case.severity)[: self._capacity]

    def attach_frame(self, frame_id: FrameId, frame: Frame) -> None:
        """Render the thumbnails of the cases at `frame_id`, for observations that had no image."""
        for cases in self.cases_by_kind.values():
            for index, case in enumerate(cases):
                if case.frame_id == frame_id:
                    cases[index] = replace(case, thumbnail=render_thumbnail(frame, case.viewport))


def compute_viewport(right: Point, left: Point, width_iod: float) -> Box:
    """Return a viewport that is `width_iod` wide and centered between the eyes `right` and `left`."""
    width_px = max(width_iod * math.dist(right, left), _MIN_VIEWPORT_WIDTH_PX)
    return Box.from_center(
        ((right.x + left.x) / 2, (right.y + left.y) / 2), width_px, width_px / _ASPECT_RATIO
    )


def render_thumbnail(frame: Frame, requested_viewport: Box | None) -> Thumbnail:
    """Return a grayscale JPEG of `requested_viewport`, moved inside `frame`, or of the whole frame."""
    bounds = Box(-0.5, -0.5, frame.width, frame.height)
    full_width_px = max(frame.width, frame.height * _ASPECT_RATIO)
    viewport = Box.from_center(bounds.center, full_width_px, full_width_px / _ASPECT_RATIO)
    if requested_viewport and math.isfinite(sum(requested_viewport)):
        x, y, width_px, height_px = requested_viewport
        if width_px < full_width_px:
            x, y = _clamp_start(x, width_px, frame.width), _clamp_start(y, height_px, frame.height)
            viewport = Box(x, y, width_px, height_px)
    area = Box(
        max(viewport.x, bounds.x),
        max(viewport.y, bounds.y),
        min(viewport.width, bounds.width),
        min(viewport.height, bounds.height),
    )
    scale = viewport.width / THUMBNAIL_WIDTH_PX
    width, height = max(1, round(area.width / scale)), max(1, round(area.height / scale))
    scale_x, scale_y = area.width / width, area.height / height
    gray = frame.crop((scale_x, 0, area.x + scale_x / 2, 0, scale_y, area.y + scale_y / 2), width, height)
    _, jpeg = cv2.imencode(".jpg", gray, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return Thumbnail(jpeg.tobytes(), area, viewport)


def _clamp_start(start_px: float, length_px: float, frame_length_px: int) -> float:
    """Return the start of a range after moving it inside the frame, or centering it on a smaller frame."""
    margin_px = frame_length_px - length_px
    return (min(max(start_px + 0.5, 0), margin_px) if margin_px > 0 else margin_px / 2) - 0.5


def _are_neighbors(frame_id: FrameId, other_id: FrameId) -> bool:
    if frame_id.stream != other_id.stream or not frame_id.stream.is_timed:
        return frame_id == other_id
    return abs(frame_id.time_ns - other_id.time_ns) < _MIN_SEPARATION_NS
