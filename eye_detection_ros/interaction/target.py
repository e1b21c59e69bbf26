"""Selection of the one person that a robot should look at."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from eye_detection_ros.geometry import compute_head_position
from eye_detection_ros.interaction.eye_contact import EyeContactDetector
from eye_detection_ros.results import EyeState, Face, Point, Vector

# Longer than eye contact takes to start, so that the first selection already accounts for it.
_MIN_VISIBLE_NS = 300_000_000
# A target without eye contact for this long is replaced by a person who makes eye contact.
_SWITCH_DELAY_NS = 1_000_000_000

# The torso region, in face box sizes from the center of the face box.
_TORSO_HALF_WIDTH = 1.3
_TORSO_TOP = 0.9
_TORSO_BOTTOM = 4.5
# A face whose measured depth differs from a person's by more than this is not on that person's clothes.
_MAX_TORSO_OFFSET_M = 0.35


class Target(NamedTuple):
    """The person to look at."""

    face_id: int
    center: Point
    """Midpoint between the eyes, in pixels."""
    position_m: Vector
    """The same point in the optical frame. NaN without a calibration."""
    eye_contact: bool


@dataclass(slots=True)
class Person:
    """Interaction state of one track. Times are in stream time."""

    face: Face
    last_visible_ns: int
    visible_duration_ns: int = 0
    eye_contact: EyeContactDetector = field(default_factory=EyeContactDetector)
    has_blinked: bool = False
    wearer_id: int | None = None
    """The person on whose torso this face was last detected: it may be printed on their shirt."""


class TargetSelector:
    """Keeps one target until that person leaves, or looks away while another makes eye contact."""

    def __init__(self) -> None:
        self._target: Person | None = None
        self._engaged_ns = 0
        """When the target was selected or last made eye contact."""

    def select_target(self, people: Collection[Person], time_ns: int, *, depth_used: bool) -> Target | None:
        """Return the target, or None if there is none or its face is briefly not visible.

        Args:
            people: The tracks that are visible at `time_ns`, and those that were lost recently.
            time_ns: Stream time.
            depth_used: Whether the faces' positions were measured by a depth image.
        """
        visible = [person for person in people if person.last_visible_ns == time_ns]
        for person in visible:
            _update_print_evidence(person, visible, depth_used)
        eligible = [person for person in visible if not _is_possible_print(person)]
        candidates = [person for person in eligible if person.visible_duration_ns >= _MIN_VISIBLE_NS]

        target = self._target
        if target and target.last_visible_ns != time_ns:
            target = _find_continuation(target, eligible) or target
        if target and (_is_possible_print(target) or all(person is not target for person in people)):
            target = None
        if target is None:
            target = min(candidates, key=_get_selection_rank, default=None)
            self._engaged_ns = time_ns
        elif target.eye_contact.contact:
            self._engaged_ns = time_ns
        elif time_ns - self._engaged_ns >= _SWITCH_DELAY_NS:
            looking = [person for person in candidates if person.eye_contact.contact]
            if looking:
                target = min(looking, key=_get_selection_rank)
                self._engaged_ns = time_ns
        self._target = target

        if target is None or target.last_visible_ns != time_ns:
            return None
        face = target.face
        right, left = face.right_eye.center, face.left_eye.center
        center = Point((right.x + left.x) / 2, (right.y + left.y) / 2)
        return Target(face.id, center, compute_head_position(face), target.eye_contact.contact is not None)


def _get_selection_rank(person: Person) -> tuple[bool, float, float]:
    """Sort by eye contact, then by distance, then (without a calibration) by descending face size."""
    distance_m = math.hypot(*compute_head_position(person.face))
    return (
        person.eye_contact.contact is None,
        math.inf if math.isnan(distance_m) else distance_m,
        -person.face.box.width,
    )


def _find_continuation(lost: Person, people: list[Person]) -> Person | None:
    """Return a track that started where `lost` ended: the same person under a new id."""
    for person in people:
        started_after_loss = person.visible_duration_ns < person.last_visible_ns - lost.last_visible_ns
        if started_after_loss and lost.face.box.contains(person.face.box.center):
            return person
    return None


def _is_possible_print(person: Person) -> bool:
    return person.wearer_id is not None and not person.has_blinked


def _update_print_evidence(person: Person, visible: list[Person], depth_used: bool) -> None:
    """Update `has_blinked` and `wearer_id`. The latter persists while the wearer is not visible."""
    face = person.face
    if face.right_eye.state is face.left_eye.state is EyeState.CLOSED and person.eye_contact.has_gaze:
        person.has_blinked = True
    for other in visible:
        if other is not person and _is_on_torso(face, other.face, depth_used):
            person.wearer_id = other.face.id
        elif person.wearer_id == other.face.id:
            person.wearer_id = None


def _is_on_torso(face: Face, wearer: Face, depth_used: bool) -> bool:
    (x, y), (wearer_x, wearer_y) = face.box.center, wearer.box.center
    if abs(x - wearer_x) > _TORSO_HALF_WIDTH * wearer.box.width:
        return False
    if not _TORSO_TOP * wearer.box.height < y - wearer_y < _TORSO_BOTTOM * wearer.box.height:
        return False
    offset_m = abs(compute_head_position(face).z - compute_head_position(wearer).z)
    return not (depth_used and offset_m > _MAX_TORSO_OFFSET_M)
