"""Label records. A value that was not labelled is None."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from eye_detection_ros.driver import EventKind
from eye_detection_ros.results import EyeState, Gaze, Lids, Point, StringEnum

Attributes: TypeAlias = tuple[tuple[str, str], ...]
"""`(column, value)` pairs from the extra columns that the caller of a reader requested."""


@dataclass(frozen=True, slots=True)
class LabelledEye:
    center: Point | None = None
    state: EyeState | None = None
    lids: Lids | None = None


@dataclass(frozen=True, slots=True)
class LabelledFace:
    """One face. Left and right are the subject's own."""

    right_eye: LabelledEye
    left_eye: LabelledEye
    gaze: Gaze | None = None
    attributes: Attributes = field(default=(), compare=False)

    @classmethod
    def from_centers(cls, right: tuple[float, float], left: tuple[float, float]) -> "LabelledFace":
        """Return a label that has only the two pupil centers."""
        return cls(LabelledEye(Point(*right)), LabelledEye(Point(*left)))

    @property
    def centers(self) -> tuple[Point, Point] | None:
        """The right and the left pupil center, or None unless both are labelled."""
        right, left = self.right_eye.center, self.left_eye.center
        return (right, left) if right and left else None

    def shift_by(self, offset_px: float) -> "LabelledFace":
        """Return a copy with `offset_px` added to every x and y coordinate."""
        if not offset_px:
            return self

        def shift_point(point: Point) -> Point:
            return Point(point.x + offset_px, point.y + offset_px)

        def shift_eye(eye: LabelledEye) -> LabelledEye:
            lids = eye.lids and Lids(*map(shift_point, eye.lids))
            return replace(eye, center=eye.center and shift_point(eye.center), lids=lids)

        return replace(self, right_eye=shift_eye(self.right_eye), left_eye=shift_eye(self.left_eye))


@dataclass(frozen=True, slots=True)
class LabelledFrame:
    """All faces in one frame, which is identified by exactly one of `image`, `stamp_ns` and `index`."""

    faces: tuple[LabelledFace, ...]
    """Empty for a frame without a face."""
    image: Path | None = None
    stamp_ns: int | None = None
    index: int | None = None
    """Zero-based frame index within the stream."""
    recording: str = ""
    """The bag or video, if the label file covers several."""
    source: str = ""
    """The image topic, if the label file covers several."""
    attributes: Attributes = field(default=(), compare=False)
    """Those of the frame's first row."""


class SpanKind(StringEnum):
    """Kinds of labelled interval that do not describe an eye event."""

    IGNORE = "ignore"
    """Excluded from all metrics."""
    UNAVAILABLE = "unavailable"
    """The driver cannot be monitored, for example because the lens is covered."""


@dataclass(frozen=True, slots=True)
class Interval:
    """One labelled event or span."""

    kind: EventKind | SpanKind
    start: int
    end: int
    in_frames: bool = False
    """If true, `start` and `end` are inclusive frame indices. Otherwise they are times in nanoseconds."""
    recording: str = ""
    source: str = ""
    attributes: Attributes = field(default=(), compare=False)
