"""The open choices that the literal recipes of both methods have in common."""

from dataclasses import dataclass

import numpy as np

from eye_detection_ros.detection.classical.choices import LiteralChoices
from eye_detection_ros.detection.classical.locator import PAIR_PRIOR_MEAN
from eye_detection_ros.detection.classical.windows import SearchZone
from eye_detection_ros.imaging.frame import Pixels

# The right eye's typical (x, y), in fractions of the face detector's box.
TYPICAL_RIGHT_EYE = PAIR_PRIOR_MEAN[:2] - PAIR_PRIOR_MEAN[2:] / 2


@dataclass(frozen=True, kw_only=True)
class LiteralOptions:
    """Fields without a docstring are those of `LiteralChoices`."""

    box_scale: tuple[float, float]
    zone_radius: tuple[float, float]
    """How far the zone's eye positions extend from the typical one in x and y, in fractions of the box."""
    degraded_fraction: float
    """The fraction of training views that are degraded photometrically."""
    relative_thresholds: bool = True
    threshold_scale: float = 1.0
    confines_center: bool = True
    iris_area_shape: tuple[int, int] = (15, 15)
    iris_shape: tuple[int, int] = (7, 5)

    def get_zone_corners(self, face_size: tuple[int, int], eye_offset: tuple[float, float]) -> Pixels:
        """Return the (x, y) origins of the zone's first and last window, in pixels of the scaled face."""
        limits = TYPICAL_RIGHT_EYE + np.outer((-1, 1), self.zone_radius)
        pixels = ((limits - 0.5) / self.box_scale + 0.5) * face_size - 0.5
        return np.asarray(np.rint(pixels - eye_offset).clip(0).astype(int))

    def build_choices(self, zone: SearchZone) -> LiteralChoices:
        return LiteralChoices(
            zone=zone,
            box_scale=self.box_scale,
            relative_thresholds=self.relative_thresholds,
            threshold_scale=self.threshold_scale,
            confines_center=self.confines_center,
            iris_area_shape=self.iris_area_shape,
            iris_shape=self.iris_shape,
        )
