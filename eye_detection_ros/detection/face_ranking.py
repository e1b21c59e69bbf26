"""Geometric relations between faces: duplicates, and faces printed on clothing."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.detection.networks.face_proposal import Proposal

_Item = TypeVar("_Item")

# Lengths are in IODs, across and down the face from the midpoint of the eyes.
# An ellipse from the forehead to the chin.
_FACE_CENTER = 0.45j
_FACE_HALF_WIDTH = 1.05
_FACE_HALF_HEIGHT = 1.45
# The area of the chest and belly in which a print's eyes can lie.
_TORSO_HALF_WIDTH = 2.0
_TORSO_TOP = 2.5
_TORSO_BOTTOM = 8.0
# The IOD of a printed face that is as wide as the torso.
_MAX_PRINT_IOD = 3.2
_NOSE_TIP = 0.6j
# Every human skull extends at least this far above the eyes.
_SKULL_HEIGHT = 1.6


def is_inside_face(face: Proposal | Alignment, other: Alignment) -> bool:
    """Return whether the eyes of `face` lie on `other`, so that it is a duplicate or a part of `other`."""
    offset = (face.origin - other.origin) / other.axis - _FACE_CENTER
    return (offset.real / _FACE_HALF_WIDTH) ** 2 + (offset.imag / _FACE_HALF_HEIGHT) ** 2 < 1


def faces_overlap(one: Alignment, other: Alignment) -> bool:
    smaller, larger = (one, other) if abs(one.axis) < abs(other.axis) else (other, one)
    return is_inside_face(smaller, larger)


def rank_faces(items: Sequence[_Item], get_alignment: Callable[[_Item], Alignment]) -> list[_Item]:
    """Return `items` in descending face size, except for faces on the torso of a smaller face.

    Such a face is a print or a nearer person. It is dropped if a real head in its position would occlude the
    smaller face, and otherwise ranks directly after that face.
    """
    faces = [get_alignment(item) for item in items]
    keys = {}
    for index, face in enumerate(faces):
        wearers = [other for other in faces if _may_be_print_on(face, other)]
        if not any(_would_occlude(face, wearer) for wearer in wearers):
            keys[index] = -min(abs(each.axis) for each in (face, *wearers)), len(wearers)
    return [items[index] for index in sorted(keys, key=keys.__getitem__)]


def _may_be_print_on(face: Alignment, wearer: Alignment) -> bool:
    offset = (face.origin - wearer.origin) / wearer.axis
    return (
        _TORSO_TOP < offset.imag < _TORSO_BOTTOM
        and abs(offset.real) < _TORSO_HALF_WIDTH
        and 1 < abs(face.axis / wearer.axis) < _MAX_PRINT_IOD
    )


def _would_occlude(face: Alignment, other: Alignment) -> bool:
    """Return whether the nose of `other` lies within the skull that `face` would have."""
    offset = (other.origin + other.axis * _NOSE_TIP - face.origin) / face.axis
    return (offset.real / _FACE_HALF_WIDTH) ** 2 + (offset.imag / _SKULL_HEIGHT) ** 2 < 1
