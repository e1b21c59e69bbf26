"""Result types shared by all methods.

Pixel centers lie at integer coordinates. Left and right are the subject's own. Directions are in the camera's
optical frame: x right, y down, z away from the camera. An unknown value is NaN.
"""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeAlias

ComplexPoint: TypeAlias = complex
"""A 2D point or vector as x + iy, so that a multiplication rotates and scales it."""


class Point(NamedTuple):
    """A position in pixels."""

    x: float
    y: float


class Vector(NamedTuple):
    """A direction or a position in the optical frame."""

    x: float
    y: float
    z: float


UNKNOWN_POINT = Point(math.nan, math.nan)
UNKNOWN_VECTOR = Vector(math.nan, math.nan, math.nan)


def is_known(values: tuple[float, ...]) -> bool:
    """Return whether every component of a point, vector, pose or quaternion is finite."""
    return math.isfinite(sum(values))


class Box(NamedTuple):
    """An axis-aligned rectangle in pixels. `x` and `y` are its top left corner."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_center(cls, center: tuple[float, float], width: float, height: float) -> "Box":
        return cls(center[0] - width / 2, center[1] - height / 2, width, height)

    @property
    def center(self) -> Point:
        return Point(self.x + self.width / 2, self.y + self.height / 2)

    def contains(self, point: tuple[float, float]) -> bool:
        return self.x <= point[0] <= self.x + self.width and self.y <= point[1] <= self.y + self.height

    def clipped(self, image_width: int, image_height: int) -> "Box":
        """Return the part that lies between the image's first and last pixel centers."""
        x, y, width, height = self
        last_x, last_y = image_width - 1.0, image_height - 1.0
        if x >= 0 and y >= 0 and x + width <= last_x and y + height <= last_y:
            return self
        left, right = (min(max(edge, 0.0), last_x) for edge in (x, x + width))
        top, bottom = (min(max(edge, 0.0), last_y) for edge in (y, y + height))
        return Box(left, top, right - left, bottom - top)


class StringEnum(str, Enum):
    """An enumeration that compares equal to its value and prints as it, like Python 3.11's `StrEnum`."""

    def __str__(self) -> str:
        return str(self.value)


class EyeState(StringEnum):
    OPEN = "open"
    CLOSED = "closed"
    HIDDEN = "hidden"


class Lids(NamedTuple):
    """The two eye corners and the midpoint of each eyelid's edge."""

    outer: Point
    inner: Point
    upper: Point
    lower: Point


class HeadPose(NamedTuple):
    """Head rotation relative to the line from the face to the camera.

    Yaw is positive with the nose towards the image's left, pitch with the nose up, and roll clockwise in the
    image. The rotations apply in the order pitch, yaw, roll, about the camera's axes.
    """

    yaw_rad: float
    pitch_rad: float
    roll_rad: float


class Gaze(NamedTuple):
    """Gaze direction relative to the line from the face to the camera, with the signs of `HeadPose`."""

    yaw_rad: float
    pitch_rad: float


UNKNOWN_POSE = HeadPose(math.nan, math.nan, math.nan)
UNKNOWN_GAZE = Gaze(math.nan, math.nan)


@dataclass(frozen=True, slots=True)
class Eye:
    """One eye. For a closed or hidden eye the positions are estimates."""

    center: Point
    """The pupil center."""
    region: Box
    """Contains both corners and both eyelids, and lies inside the image."""
    state: EyeState
    openness: float
    """0 when closed, 1 when wide open, and linear in the eyelid gap. NaN when hidden."""
    confidence: float
    """Confidence in `center`, from 0 to 1."""
    lids: Lids
    ray: Vector = UNKNOWN_VECTOR
    """Unit vector from the camera to the pupil. Needs a calibrated camera."""
    position_m: Vector = UNKNOWN_VECTOR
    """Position of the pupil. Needs a calibrated camera."""


@dataclass(frozen=True, slots=True)
class Face:
    """One face. Its right eye is on the image's left."""

    id: int
    """From 1: the track id in a stream, and the face's rank by size in a still."""
    box: Box
    confidence: float
    right_eye: Eye
    left_eye: Eye
    head_pose: HeadPose = UNKNOWN_POSE
    gaze: Gaze = UNKNOWN_GAZE
    nose_tip: Point = UNKNOWN_POINT
    right_mouth_corner: Point = UNKNOWN_POINT
    left_mouth_corner: Point = UNKNOWN_POINT
