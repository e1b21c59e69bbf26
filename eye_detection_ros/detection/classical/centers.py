"""Literal eye center localization (Asteriadis et al., section III), on the face scaled to 150x90."""

from typing import NamedTuple

import cv2
import numpy as np

from eye_detection_ros.detection.classical.choices import LiteralChoices
from eye_detection_ros.detection.classical.edges import FACE_HEIGHT, FACE_WIDTH, WEAK_THRESHOLDS, detect_edges
from eye_detection_ros.detection.classical.windows import PatchTransform
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import Box

# Shapes are (rows, columns), as in the paper.
LOWER_AREA_SHAPE = (15, 25)
_LEFT_AREA_SHAPE = (10, 25)
_REFINED_AREA_SHAPE = (10, 20)

PixelIndex = tuple[int, int]
"""(row, column)"""
Area = tuple[slice, slice]
"""(rows, columns)"""


class CenterEstimates(NamedTuple):
    """One eye's center after each stage."""

    coarse: PixelIndex
    refined: PixelIndex
    iris: PixelIndex


def locate_centers(frame: Frame, face: Box, area_centers: Pixels, choices: LiteralChoices) -> Pixels:
    """Return both eye centers in the face region `face`, given the centers of the regions' lower areas.

    Both arrays have one (x, y) row for the right eye and one for the left, in image pixels.
    """
    transform = PatchTransform.from_box(face, FACE_WIDTH, FACE_HEIGHT)
    right, left = ((round(y), round(x)) for x, y in map(transform.to_patch, area_centers.tolist()))
    estimates = estimate_centers(transform.crop_frame(frame, FACE_WIDTH, FACE_HEIGHT), right, left, choices)
    return np.array([transform.to_image(*eye.iris[::-1]) for eye in estimates])


def estimate_centers(
    gray: Pixels, right: PixelIndex, left: PixelIndex, choices: LiteralChoices
) -> tuple[CenterEstimates, CenterEstimates]:
    """Run every stage on the scaled face `gray`, for the lower areas centered on `right` and `left`."""
    edges = detect_edges(gray, WEAK_THRESHOLDS, choices) > 0
    brightness = cv2.blur(gray.astype(np.float32), choices.iris_shape[::-1])
    whole_face = slice(0, gray.shape[0]), slice(0, gray.shape[1])

    def estimate_center(area_center: PixelIndex, search_row: int, shape: tuple[int, int]) -> CenterEstimates:
        bounds = (
            get_area(area_center, LOWER_AREA_SHAPE, whole_face) if choices.confines_center else whole_face
        )
        coarse = intersect_median_lines(edges, get_area((search_row, area_center[1]), shape, bounds))
        refined = intersect_median_lines(edges, get_area(coarse, _REFINED_AREA_SHAPE, bounds))
        rows, columns = get_area(refined, choices.iris_area_shape, bounds)
        row, column = divmod(int(brightness[rows, columns].argmin()), columns.stop - columns.start)
        return CenterEstimates(coarse, refined, (rows.start + row, columns.start + column))

    right_estimates = estimate_center(right, right[0], LOWER_AREA_SHAPE)
    # The left eye's area is centered on the row that the right eye has within its own region.
    left_row = left[0] + right_estimates.iris[0] - right[0]
    return right_estimates, estimate_center(left, left_row, _LEFT_AREA_SHAPE)


def intersect_median_lines(edges: Pixels, area: Area) -> PixelIndex:
    """Return the row and the column with the median count among the three that intersect the most edges."""
    rows, columns = area
    return rows.start + _select_median_line(edges[area]), columns.start + _select_median_line(edges[area].T)


def get_area(center: PixelIndex, shape: tuple[int, int], bounds: Area) -> Area:
    """Return the area of `shape` around `center`, shifted and cropped to lie within `bounds`."""
    ranges = []
    for index, size, bound in zip(center, shape, bounds, strict=True):
        start = max(min(index - size // 2, bound.stop - size), bound.start)
        ranges.append(slice(start, min(start + size, bound.stop)))
    return ranges[0], ranges[1]


def _select_median_line(lines: Pixels) -> int:
    intersection_counts = lines[:, 0] + (lines[:, 1:] & ~lines[:, :-1]).sum(axis=1)
    center_distances = np.abs(np.arange(len(lines)) - (len(lines) - 1) / 2)
    return int(np.lexsort((center_distances, -intersection_counts))[1])
