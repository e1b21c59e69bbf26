"""The choices that the papers leave open. A model file stores those of its literal recipe."""

from dataclasses import dataclass, replace

import numpy as np

from eye_detection_ros.detection.classical.model_file import Arrays, Shapes
from eye_detection_ros.detection.classical.windows import SearchZone
from eye_detection_ros.results import Box

# A model file stores the index.
NORMALIZATIONS = ("none", "min_max", "z_score")
CHOICE_SHAPES: Shapes = {
    "literal_zone": (4,),
    "literal_eye_row": (),
    "literal_box_scale": (2,),
    "literal_mirrors_left_eye": (),
    "literal_relative_thresholds": (),
    "literal_threshold_scale": (),
    "literal_confines_center": (),
    "literal_iris_area_shape": (2,),
    "literal_iris_shape": (2,),
    "literal_normalization": (),
}
_MAX_SCALE = 10
_MAX_IRIS_SIDE_PX = 25


@dataclass(frozen=True, kw_only=True)
class LiteralChoices:
    """Open choices that affect inference. The defaults are those of model format 1.

    Raises:
        ValueError: If a value is out of range.
    """

    zone: SearchZone
    box_scale: tuple[float, float] = (1.0, 1.0)
    """The width and height of the face region, as multiples of the face detector's box."""
    mirrors_left_eye: bool = False
    """Whether the left eye is processed in the mirror image, which mirrors the convention for angles."""
    relative_thresholds: bool = False
    """Whether Canny's thresholds refer to a gradient magnitude normalized to a maximum of 255."""
    threshold_scale: float = 1.0
    confines_center: bool = False
    """Whether every stage of center localization stays within the region's lower 15x25 pixels."""
    iris_area_shape: tuple[int, int] = (10, 20)
    """The rows and columns in which the darkest block is sought."""
    iris_shape: tuple[int, int] = (7, 5)
    """The rows and columns of that block."""
    normalization: str = "none"
    """How each window's gray levels are scaled for the SVM: one of `NORMALIZATIONS`."""

    def __post_init__(self) -> None:
        zone = self.zone
        is_valid = {
            "zone": all(
                start >= 0 and window_side <= size <= face_side - start
                for start, size, window_side, face_side in zip(
                    zone.origin, zone.size, zone.window_size, zone.face_size, strict=True
                )
            ),
            "eye_row": 0 <= zone.eye_offset[1] < zone.window_size[1],
            "box_scale": all(1 / _MAX_SCALE <= scale <= _MAX_SCALE for scale in self.box_scale),
            "threshold_scale": 0 < self.threshold_scale <= _MAX_SCALE,
            "iris_area_shape": all(1 <= side <= _MAX_IRIS_SIDE_PX for side in self.iris_area_shape),
            "iris_shape": all(1 <= side <= _MAX_IRIS_SIDE_PX for side in self.iris_shape),
            "normalization": self.normalization in NORMALIZATIONS,
        }
        for name, valid in is_valid.items():
            if not valid:
                raise ValueError(f"literal_{name} is out of range")

    @classmethod
    def from_arrays(cls, arrays: Arrays, base_zone: SearchZone) -> "LiteralChoices":
        """Read a model file's choices. `base_zone` supplies the sizes and stride that the paper states."""
        x, y, width, height = map(int, arrays["literal_zone"])
        eye_offset = base_zone.eye_offset[0], float(arrays["literal_eye_row"])
        scale_x, scale_y = arrays["literal_box_scale"].tolist()
        area_rows, area_columns = map(int, arrays["literal_iris_area_shape"])
        iris_rows, iris_columns = map(int, arrays["literal_iris_shape"])
        return cls(
            zone=replace(base_zone, origin=(x, y), size=(width, height), eye_offset=eye_offset),
            box_scale=(scale_x, scale_y),
            mirrors_left_eye=bool(arrays["literal_mirrors_left_eye"]),
            relative_thresholds=bool(arrays["literal_relative_thresholds"]),
            threshold_scale=float(arrays["literal_threshold_scale"]),
            confines_center=bool(arrays["literal_confines_center"]),
            iris_area_shape=(area_rows, area_columns),
            iris_shape=(iris_rows, iris_columns),
            normalization=dict(enumerate(NORMALIZATIONS)).get(int(arrays["literal_normalization"]), ""),
        )

    def to_arrays(self) -> Arrays:
        values = {
            "literal_zone": (*self.zone.origin, *self.zone.size),
            "literal_eye_row": self.zone.eye_offset[1],
            "literal_box_scale": self.box_scale,
            "literal_mirrors_left_eye": self.mirrors_left_eye,
            "literal_relative_thresholds": self.relative_thresholds,
            "literal_threshold_scale": self.threshold_scale,
            "literal_confines_center": self.confines_center,
            "literal_iris_area_shape": self.iris_area_shape,
            "literal_iris_shape": self.iris_shape,
            "literal_normalization": NORMALIZATIONS.index(self.normalization),
        }
        return {name: np.array(value, np.float32) for name, value in values.items()}

    def get_face_region(self, face: Box) -> Box:
        """Return the face detector's box `face`, scaled about its center by `box_scale`."""
        return Box.from_center(face.center, face.width * self.box_scale[0], face.height * self.box_scale[1])
