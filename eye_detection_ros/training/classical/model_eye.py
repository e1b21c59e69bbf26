"""The artificial model eye of Asteriadis et al. (figure 3), as a parametric drawing."""

from typing import NamedTuple

import numpy as np

from eye_detection_ros.detection.classical.edge_pca import EYE_COLUMN, WINDOW_SIDE
from eye_detection_ros.imaging.frame import Pixels

_SKIN_GRAY = 170


class EyeDrawing(NamedTuple):
    """A right eye. Lengths are in pixels, and positions are relative to the expected eye position."""

    brow_x: float = 0
    brow_y: float = -13
    brow_half_width: float = 11
    brow_thickness: float = 4
    brow_arch: float = 3
    brow_slope: float = 0
    brow_gray: float = 60
    eye_x: float = 0
    eye_y: float = 0
    eye_half_width: float = 8
    upper_lid_height: float = 5
    lower_lid_height: float = 5
    eye_slope: float = 0
    eye_gray: float = 110
    iris_y: float = 0
    iris_half_width: float = 3
    iris_half_height: float = 5
    iris_gray: float = 20


# One (low, high) row for each field of EyeDrawing. The limits keep the drawing an eye below an eyebrow.
DRAWING_BOUNDS = np.array(
    [
        EyeDrawing(-5, -16, 5, 1, -2, -0.4, 0, -3, -3, 4, 1, 1, -0.3, 0, -2, 1, 1, 0),
        EyeDrawing(5, -5, 16, 8, 6, 0.4, 160, 3, 3, 14, 9, 9, 0.3, 255, 2, 6, 8, 120),
    ]
).T


def draw_model_eye(drawing: EyeDrawing, eye_row: float) -> Pixels:
    """Return the 25x25 uint8 image of `drawing`, with the expected eye position on `eye_row`."""
    x, y = np.arange(WINDOW_SIDE)[None] - EYE_COLUMN, np.arange(WINDOW_SIDE)[:, None] - eye_row
    brow_u = (x - drawing.brow_x) / drawing.brow_half_width
    brow_v = y - drawing.brow_y - drawing.brow_arch * brow_u**2 - drawing.brow_slope * x
    lid_profile = 1 - ((x - drawing.eye_x) / drawing.eye_half_width) ** 2
    eye_v = y - drawing.eye_y - drawing.eye_slope * x
    iris_radius = np.hypot(x / drawing.iris_half_width, (y - drawing.iris_y) / drawing.iris_half_height)
    # Each shape's approximate signed distance, which is positive inside it.
    brow = np.minimum(drawing.brow_thickness / 2 - abs(brow_v), (1 - abs(brow_u)) * drawing.brow_half_width)
    eye = np.minimum(
        drawing.upper_lid_height * lid_profile + eye_v, drawing.lower_lid_height * lid_profile - eye_v
    )
    iris = (1 - iris_radius) * min(drawing.iris_half_width, drawing.iris_half_height)
    image = np.full((WINDOW_SIDE, WINDOW_SIDE), _SKIN_GRAY, float)
    for distance, gray in ((brow, drawing.brow_gray), (eye, drawing.eye_gray), (iris, drawing.iris_gray)):
        image += (gray - image) * np.clip(distance + 0.5, 0, 1)
    return np.asarray(np.rint(image), np.uint8)
