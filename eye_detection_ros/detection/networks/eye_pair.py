"""The eye-pair classifier: the state of both eyes, from one crop that includes the brows and cheeks.

A single-eye crop often cannot separate a wink from a squint, or a lowered eyelid from a closed one.
"""

from typing import NamedTuple

from eye_detection_ros.detection.networks.crop_geometry import EYE_PAIR
from eye_detection_ros.detection.networks.model import Model
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.results import ComplexPoint


class EyePairPrediction(NamedTuple):
    """State logits of the image-left and the image-right eye."""

    left_closed: float
    right_closed: float
    left_hidden: float
    right_hidden: float


class EyePairClassifier:
    """Runs `eye_pair.onnx` from `directory`."""

    def __init__(self, directory: str) -> None:
        self.model = Model(directory, "eye_pair")

    def predict(self, frame: Frame, origin: ComplexPoint, axis: ComplexPoint) -> EyePairPrediction:
        """Classify the eyes on either side of `origin`."""
        crop = frame.crop(EYE_PAIR.to_image(origin, axis), EYE_PAIR.width, EYE_PAIR.height)
        return EyePairPrediction(*self.model.run_on_crops(crop)[0][:4])
