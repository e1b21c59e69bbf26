"""The face network: verifies a face, and estimates its landmarks and head pose from one crop."""

import math
from operator import add
from typing import NamedTuple

from eye_detection_ros.detection.networks.crop_geometry import ALIGNER, TYPICAL_FACE_POINTS
from eye_detection_ros.detection.networks.model import Model, sigmoid
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.results import ComplexPoint

_MAX_ITERATIONS = 3
# An iteration that moves or rescales the crop by less than this has converged.
_CONVERGENCE_IOD = 0.2
# In a profile the eyes are too close together to give the roll, so their x distance is raised to this.
_MIN_EYE_LINE_IOD = 0.4
_UNKNOWN_FACE_POINTS = (complex(math.nan, math.nan),) * len(TYPICAL_FACE_POINTS)


class Alignment(NamedTuple):
    """Position and pose of a face, in image pixels. Left and right refer to an upright image."""

    confidence: float
    image_left: ComplexPoint
    """Center of the eye on the image's left."""
    image_right: ComplexPoint
    axis: ComplexPoint
    """One IOD along the eye line."""
    yaw_rad: float
    pitch_rad: float
    face_points: tuple[ComplexPoint, ...] = _UNKNOWN_FACE_POINTS
    """The nose tip and the image-left and image-right mouth corner, in units of `axis` from `origin`."""

    @property
    def origin(self) -> ComplexPoint:
        return (self.image_left + self.image_right) / 2

    def move_eyes(self, image_left: ComplexPoint, image_right: ComplexPoint) -> "Alignment":
        return Alignment(self.confidence, image_left, image_right, *self[3:])


class Aligner:
    """Runs `aligner.onnx` from `directory`."""

    def __init__(self, directory: str) -> None:
        self.model = Model(directory, "aligner")

    def align(
        self, frame: Frame, origin: ComplexPoint, axis: ComplexPoint, *, min_confidence: float
    ) -> Alignment:
        """Refine the estimate `origin`, `axis` until it converges or falls below `min_confidence`."""
        for _ in range(_MAX_ITERATIONS):
            crop = frame.crop(ALIGNER.to_image(origin, axis), ALIGNER.width, ALIGNER.height)
            (outputs,) = self.model.run_on_crops(crop)
            logit, left_x, left_y, right_x, right_y, log_scale, yaw, pitch, *offsets = outputs
            left, right = complex(left_x, left_y), complex(right_x, right_y)
            eye_line = right - left
            eye_line += max(_MIN_EYE_LINE_IOD - eye_line.real, 0.0)
            change = math.exp(min(max(log_scale, -1.0), 1.0)) * eye_line / abs(eye_line)
            points = tuple(map(add, TYPICAL_FACE_POINTS, map(complex, offsets[::2], offsets[1::2])))
            face = Alignment(
                sigmoid(logit), origin + axis * left, origin + axis * right, axis * change, yaw, pitch, points
            )
            step = max(abs(left + right) / 2, abs(change - 1))
            if face.confidence < min_confidence or step < _CONVERGENCE_IOD:
                break
            origin, axis = face.origin, face.axis
        return face

    def compute_mirrored_logit(self, frame: Frame, face: Alignment) -> float:
        """Return the face logit of the mirrored crop. False positives seldom survive mirroring."""
        to_image = ALIGNER.to_image(face.origin, face.axis, mirrored=True)
        return self.model.run_on_crops(frame.crop(to_image, ALIGNER.width, ALIGNER.height))[0][0]
