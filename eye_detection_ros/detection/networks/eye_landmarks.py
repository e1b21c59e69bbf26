"""The eye network: landmarks, state and gaze of each eye, from crops of the full-resolution frame."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from eye_detection_ros.detection.networks.crop_geometry import EYE, HEAD_POSE_GAIN, LOG_ERROR_OFFSET
from eye_detection_ros.detection.networks.model import Model, sigmoid
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.results import ComplexPoint

# An eye further than this from the center of its crop is cropped and predicted again.
_MAX_OFFSET_IOD = 0.09
_MAX_REFINED_OFFSET_IOD = 0.07
_LARGE_NETWORK_WEIGHT = 0.6
_OUTSIDE_IMAGE_LOGIT = 30.0


class EyePrediction(NamedTuple):
    """The eye network's outputs, with points in image pixels. Left and right refer to an upright image."""

    center: ComplexPoint
    """The midpoint of the corners, or for a hidden eye the center of its crop."""
    left_corner: ComplexPoint
    right_corner: ComplexPoint
    upper_lid: ComplexPoint
    lower_lid: ComplexPoint
    pupil: ComplexPoint
    error_iod: float
    """Expected error of `pupil`."""
    closed_logit: float
    hidden_logit: float
    gaze_terms: tuple[float, float, float, float]
    """The offsets of gaze yaw and pitch in radians, and their gains on the head's yaw and pitch."""

    @property
    def hidden(self) -> float:
        return sigmoid(self.hidden_logit)

    def compute_gap_iod(self, axis: ComplexPoint) -> float:
        """Return the distance between the eyelids, perpendicular to `axis` and in its units."""
        return ((self.lower_lid - self.upper_lid) / axis).imag


class EyeLandmarkNetwork:
    """Runs `eye.onnx` and `large_eye.onnx` from `directory`.

    `centers` is the image-left and then the image-right eye, or a single eye. The image-right eye is
    mirrored, so that the network sees one orientation and its lateral bias cancels in the gaze.
    """

    def __init__(self, directory: str) -> None:
        self._small, self._large = Model(directory, "eye"), Model(directory, "large_eye")
        self.hashes = self._small.hashes | self._large.hashes

    def predict(
        self, frame: Frame, centers: Sequence[ComplexPoint], axis: ComplexPoint
    ) -> list[EyePrediction]:
        """Return the eye near each of `centers`, in one pass of the small network."""
        return _predict(self._small, frame, centers, axis, (1, -1))

    def recenter(
        self,
        frame: Frame,
        eyes: list[EyePrediction],
        centers: Sequence[ComplexPoint],
        axis: ComplexPoint,
        max_offset_iod: float = _MAX_OFFSET_IOD,
    ) -> list[EyePrediction]:
        """Return `eyes`, predicted again if one is further than `max_offset_iod` from its crop's center."""
        if compute_offset_iod(eyes, centers, axis) <= max_offset_iod:
            return eyes
        return self.predict(frame, [eye.center for eye in eyes], axis)

    def predict_refined(
        self, frame: Frame, centers: Sequence[ComplexPoint], axis: ComplexPoint
    ) -> list[EyePrediction]:
        """Like `predict`, but with the landmarks averaged with the large network's on the mirror image."""
        eyes = self.recenter(
            frame, self.predict(frame, centers, axis), centers, axis, _MAX_REFINED_OFFSET_IOD
        )
        large_eyes = _predict(self._large, frame, [eye.center for eye in eyes], axis, (-1, 1))
        return list(map(_blend_landmarks, eyes, large_eyes))


def compute_offset_iod(
    eyes: Sequence[EyePrediction], centers: Sequence[ComplexPoint], axis: ComplexPoint
) -> float:
    """Return the largest distance of one or two `eyes` from the centers of their crops."""
    return max(abs(eyes[0].center - centers[0]), abs(eyes[-1].center - centers[-1])) / abs(axis)


def _blend_landmarks(small: EyePrediction, large: EyePrediction) -> EyePrediction:
    pairs = zip(small[:6], large[:6], strict=True)
    center, left, right, upper, lower, pupil = (
        one + _LARGE_NETWORK_WEIGHT * (other - one) for one, other in pairs
    )
    return EyePrediction(center, left, right, upper, lower, pupil, *small[6:])


def _predict(
    model: Model, frame: Frame, centers: Sequence[ComplexPoint], axis: ComplexPoint, signs: tuple[int, int]
) -> list[EyePrediction]:
    """A crop is mirrored where its entry in `signs` is negative."""
    crops = [
        frame.crop(EYE.to_image(center, axis, mirrored=sign < 0), EYE.width, EYE.height)
        for center, sign in zip(centers, signs, strict=False)
    ]
    y_axis, eyes = axis * 1j, []
    for center, sign, outputs in zip(centers, signs, model.run_on_crops(*crops), strict=False):
        x_axis = sign * axis
        left = center + x_axis * outputs[0] + y_axis * outputs[1]
        right = center + x_axis * outputs[2] + y_axis * outputs[3]
        pupil = center + x_axis * outputs[8] + y_axis * outputs[9]
        log_error, closed_logit, hidden_logit, *gaze = outputs[10:]
        yaw, pitch, yaw_gain, pitch_gain = gaze or (math.nan,) * 4
        if not (0 <= pupil.real <= frame.width - 1 and 0 <= pupil.imag <= frame.height - 1):
            hidden_logit = _OUTSIDE_IMAGE_LOGIT
        eyes.append(
            EyePrediction(
                (left + right) / 2 if hidden_logit < 0 else center,
                left if sign > 0 else right,
                right if sign > 0 else left,
                center + x_axis * outputs[4] + y_axis * outputs[5],
                center + x_axis * outputs[6] + y_axis * outputs[7],
                pupil,
                math.exp(min(log_error + LOG_ERROR_OFFSET, 0.0)),
                closed_logit,
                hidden_logit,
                (sign * yaw, pitch, HEAD_POSE_GAIN + yaw_gain, HEAD_POSE_GAIN + pitch_gain),
            )
        )
    return eyes
