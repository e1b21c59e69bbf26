"""Metric definitions, shared by `eye-detect evaluate`, the benchmarks and training.

Lengths are in inter-ocular distances (IOD): the distance between the labelled pupil centers.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from eye_detection_ros.geometry.pose import angles_to_direction
from eye_detection_ros.labels import LabelledFace
from eye_detection_ros.matching import assign_greedily
from eye_detection_ros.results import Box, Face, Gaze, Lids, Point

XY = tuple[float, float]
THRESHOLDS = (0.025, 0.05, 0.10, 0.25)

# Landmark offsets from the pupil in IOD: medians over the 6,764 eyes labelled in MUCT and the London set.
OUTER_CORNER = 0.18
INNER_CORNER = 0.19
CORNER_DROP = 0.025
UPPER_LID = 0.075
LOWER_LID = 0.085
# The papers' windows measure 0.69 x 0.42 and 0.60 x 0.30 IOD in a face box of 2.5 IOD. These limits accept
# both in a face box up to 20% larger, and reject any region that could contain both eyes.
MAX_REGION_SIDE = 0.90
MAX_REGION_AREA = 0.45
_MAX_MATCH_DISTANCE = 0.5
# Absorbs the rounding of `x + width` in a region that was clipped to the image.
_REGION_MARGIN_PX = 1e-6


def compute_eye_error(detected: Sequence[XY], labelled: Sequence[XY]) -> float:
    """Return the larger of the two eyes' errors in IOD (Jesorsky et al. 2001).

    Args:
        detected: The detected right and left pupil centers.
        labelled: The labelled right and left pupil centers.
    """
    error_px = max(math.dist(detected[0], labelled[0]), math.dist(detected[1], labelled[1]))
    return error_px / math.dist(*labelled)


def face_error(face: Face | None, label: LabelledFace) -> float:
    """Return `eye_error` for `face`, or infinity if `face` is None.

    Raises:
        ValueError: If `label` lacks a pupil center.
    """
    centers = _require_centers(label)
    return compute_eye_error((face.right_eye.center, face.left_eye.center), centers) if face else math.inf


def success_rates(errors: Iterable[float], thresholds: Iterable[float] = THRESHOLDS) -> dict[float, float]:
    """Return the fraction of `errors` within each threshold. Infinite and NaN errors are failures."""
    values = list(errors)
    return {
        limit: compute_ratio(sum(error <= limit for error in values), len(values)) for limit in thresholds
    }


def compute_gaze_error_rad(estimated: Gaze, labelled: Gaze) -> float:
    """Return the angle between two gaze directions, or NaN if one is unknown."""
    chord = math.dist(angles_to_direction(*estimated), angles_to_direction(*labelled))
    return math.nan if math.isnan(chord) else 2 * math.asin(min(chord / 2, 1.0))


def compute_gain(labelled: Sequence[float], estimated: Sequence[float]) -> float:
    """Return the least-squares slope of `estimated` against `labelled`, or NaN if `labelled` is constant."""
    if len(set(labelled)) < 2:
        return math.nan
    mean = math.fsum(labelled) / len(labelled)
    covariance = math.fsum((x - mean) * y for x, y in zip(labelled, estimated, strict=True))
    return covariance / math.fsum((x - mean) ** 2 for x in labelled)


def estimate_lids(right: XY, left: XY) -> tuple[Lids, Lids]:
    """Return the right and left eye's landmarks of a median face with these pupil centers."""
    axis_x, axis_y = left[0] - right[0], left[1] - right[1]
    # In a mirrored image the eye axis points left, but the chin is still below.
    down_sign = -1.0 if axis_x < -abs(axis_y) else 1.0

    def build_lids(center: XY, outward_sign: float) -> Lids:
        def offset_point(along: float, down: float) -> Point:
            return Point(
                center[0] + along * axis_x - down_sign * down * axis_y,
                center[1] + along * axis_y + down_sign * down * axis_x,
            )

        return Lids(
            outer=offset_point(outward_sign * OUTER_CORNER, CORNER_DROP),
            inner=offset_point(-outward_sign * INNER_CORNER, CORNER_DROP),
            upper=offset_point(0, -UPPER_LID),
            lower=offset_point(0, LOWER_LID),
        )

    return build_lids(right, -1), build_lids(left, 1)


def regions_correct(
    regions: Sequence[Box], label: LabelledFace, image_size: tuple[int, int] | None = None
) -> bool:
    """Return whether each region contains its eye's corners and lids, and is within the size limits.

    Args:
        regions: The right and the left eye region.
        label: The face label. `estimate_lids` replaces lid points that are not labelled.
        image_size: Width and height. If given, lid points outside the image are clipped to it.

    Raises:
        ValueError: If `label` lacks a pupil center.
    """
    centers = _require_centers(label)
    iod_px = math.dist(*centers)
    eyes = (label.right_eye, label.left_eye)
    for region, eye, estimated_lids in zip(regions, eyes, estimate_lids(*centers), strict=True):
        width, height = region.width / iod_px, region.height / iod_px
        if max(width, height) > MAX_REGION_SIDE or width * height > MAX_REGION_AREA:
            return False
        padded = Box.from_center(
            region.center, region.width + _REGION_MARGIN_PX, region.height + _REGION_MARGIN_PX
        )
        for x, y in eye.lids or estimated_lids:
            point = Box(x, y, 0, 0).clipped(*image_size).center if image_size else (x, y)
            if not padded.contains(point):
                return False
    return True


def match_faces(labels: Sequence[LabelledFace], faces: Sequence[Face]) -> list[Face | None]:
    """Return the face assigned to each label, or None for a miss. Unassigned faces are false positives.

    A face can match a label if its box contains the midpoint of the labelled eyes, or if the two midpoints
    are within 0.5 IOD. The nearest pairs are assigned first. Labels without positions then take the
    remaining faces in descending size.
    """
    costs = []
    indices_without_position = []
    for label_index, label in enumerate(labels):
        centers = [eye.center for eye in (label.right_eye, label.left_eye) if eye.center]
        if not centers:
            indices_without_position.append(label_index)
            continue
        midpoint = _compute_midpoint(centers[0], centers[-1])
        max_distance_px = _MAX_MATCH_DISTANCE * math.dist(centers[0], centers[-1])
        for face_index, face in enumerate(faces):
            distance_px = math.dist(midpoint, _compute_midpoint(face.right_eye.center, face.left_eye.center))
            if distance_px <= max_distance_px or face.box.contains(midpoint):
                costs.append((distance_px, label_index, face_index))
    assignment = assign_greedily(costs)
    unassigned = sorted(
        set(range(len(faces))) - set(assignment.values()), key=lambda index: (-faces[index].box.width, index)
    )
    assignment.update(zip(indices_without_position, unassigned, strict=False))
    return [faces[assignment[index]] if index in assignment else None for index in range(len(labels))]


def find_overlaps(
    labelled: Sequence[tuple[int, int]], detected: Sequence[tuple[int, int]], *, slack: int = 0
) -> list[tuple[int, int, int]]:
    """Return `(overlap, labelled_index, detected_index)` for all intervals that are at most `slack` apart.

    Intervals are `(start, end)` in any unit. The overlap of disjoint intervals is negative.
    """
    order = sorted(range(len(detected)), key=lambda index: detected[index])
    starts = [detected[index][0] for index in order]
    max_length = max((end - start for start, end in detected), default=0)
    overlaps = []
    for labelled_index, (start, end) in enumerate(labelled):
        nearby = slice(bisect_left(starts, start - slack - max_length), bisect_left(starts, end + slack + 1))
        for index in order[nearby]:
            overlap = min(end, detected[index][1]) - max(start, detected[index][0])
            if overlap >= -slack:
                overlaps.append((overlap, labelled_index, index))
    return overlaps


def match_events(
    labelled: Sequence[tuple[int, int]], detected: Sequence[tuple[int, int]], *, slack: int = 0
) -> dict[int, int]:
    """Map indices of `labelled` one-to-one to indices of `detected`, in descending `find_overlaps` order."""
    overlaps = find_overlaps(labelled, detected, slack=slack)
    return assign_greedily((-overlap, row, column) for overlap, row, column in overlaps)


class EventScore(NamedTuple):
    """Event counts and the ratios derived from them. A ratio with a zero denominator is NaN."""

    labelled: int
    found: int
    matched: int

    @property
    def recall(self) -> float:
        return compute_ratio(self.matched, self.labelled)

    @property
    def precision(self) -> float:
        return compute_ratio(self.matched, self.found)

    @property
    def f1(self) -> float:
        return compute_ratio(2 * self.matched, self.labelled + self.found)


def compute_ratio(numerator: float, denominator: float) -> float:
    """Return the quotient, or NaN if `denominator` is zero."""
    return numerator / denominator if denominator else math.nan


def _require_centers(label: LabelledFace) -> tuple[Point, Point]:
    if label.centers is None:
        raise ValueError("label must have both pupil centers")
    return label.centers


def _compute_midpoint(right: XY, left: XY) -> XY:
    return (right[0] + left[0]) / 2, (right[1] + left[1]) / 2
