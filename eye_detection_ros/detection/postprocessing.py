"""Converts the networks' predictions to the result types."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace

from eye_detection_ros.detection.eye_state import combine_state_logits
from eye_detection_ros.detection.face_search import FaceDetection
from eye_detection_ros.detection.factory import DetectorComponents
from eye_detection_ros.detection.interfaces import EyeLocator, LocatedEye
from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.detection.networks.crop_geometry import WIDE_OPEN_GAP_IOD
from eye_detection_ros.detection.networks.eye_landmarks import EyePrediction
from eye_detection_ros.detection.networks.model import sigmoid
from eye_detection_ros.imaging.frame import Frame, ImageRotation
from eye_detection_ros.results import (
    UNKNOWN_GAZE,
    Box,
    ComplexPoint,
    Eye,
    EyeState,
    Face,
    Gaze,
    HeadPose,
    Lids,
    Point,
)

_REGION_WIDTH_IOD = 0.64
_REGION_HEIGHT_IOD = 0.38
# The expected pupil error at which an eye's confidence is 1/e.
_CONFIDENCE_SCALE_IOD = 0.1
# Beyond this head yaw, the nose and brow occlude the far eye.
_FAR_EYE_HIDDEN_RAD = math.radians(56)


def build_face(face_id: int, detection: FaceDetection, frame: Frame, components: DetectorComponents) -> Face:
    face, predictions, box, pair_prediction = detection
    config, axis = components.config, face.axis
    left_closed, right_closed, left_hidden, right_hidden = combine_state_logits(predictions, pair_prediction)
    # Seen from above, the eyelids cover open eyes too.
    if face.pitch_rad < -math.radians(config.max_bow_deg):
        left_hidden, right_hidden = max(left_hidden, left_closed), max(right_hidden, right_closed)
    if face.yaw_rad > _FAR_EYE_HIDDEN_RAD:
        left_hidden = max(left_hidden, 0.0)
    elif face.yaw_rad < -_FAR_EYE_HIDDEN_RAD:
        right_hidden = max(right_hidden, 0.0)
    eyes = (
        build_eye(predictions[0], left_closed, left_hidden, axis, frame, is_image_left=True),
        build_eye(predictions[1], right_closed, right_hidden, axis, frame, is_image_left=False),
    )
    open_eyes = [predictions[side] for side in (0, 1) if eyes[side].state is EyeState.OPEN]
    gaze = rotate_gaze(estimate_gaze(face, open_eyes), axis) if open_eyes else UNKNOWN_GAZE
    if components.eye_locator:
        eyes = _relocate_eyes(eyes, detection, frame, components.eye_locator, config.rotation_deg)
    # The subject's right is on the image's left, unless the image is mirrored.
    right, left = (1, 0) if config.mirrored else (0, 1)
    origin, points = face.origin, face.face_points
    nose, right_mouth, left_mouth = (
        origin + axis * points[0],
        origin + axis * points[1 + right],
        origin + axis * points[1 + left],
    )
    return Face(
        face_id,
        box.clipped(frame.width, frame.height),
        face.confidence,
        eyes[right],
        eyes[left],
        HeadPose(face.yaw_rad, face.pitch_rad, cmath.phase(axis)),
        gaze,
        Point(nose.real, nose.imag),
        Point(right_mouth.real, right_mouth.imag),
        Point(left_mouth.real, left_mouth.imag),
    )


def build_eye(
    prediction: EyePrediction,
    closed_logit: float,
    hidden_logit: float,
    axis: ComplexPoint,
    frame: Frame,
    *,
    is_image_left: bool,
) -> Eye:
    """Return the eye with the landmarks of `prediction` and the state that the two logits give."""
    _, left, right, upper, lower, pupil, error_iod, _, _, _ = prediction
    outer, inner = (left, right) if is_image_left else (right, left)
    center = (outer + inner + upper + lower) / 4
    width = math.hypot(_REGION_WIDTH_IOD * axis.real, _REGION_HEIGHT_IOD * axis.imag)
    height = math.hypot(_REGION_WIDTH_IOD * axis.imag, _REGION_HEIGHT_IOD * axis.real)
    region = Box(center.real - width / 2, center.imag - height / 2, width, height)
    if hidden_logit >= 0:
        state, openness = EyeState.HIDDEN, math.nan
    else:
        state = EyeState.CLOSED if closed_logit >= 0 else EyeState.OPEN
        gap = min(max(prediction.compute_gap_iod(axis) / WIDE_OPEN_GAP_IOD, 0.0), 1.0)
        # Lashes leave an apparent gap in a closed eye, which the state's probability removes.
        openness = gap * (1 - sigmoid(closed_logit) ** 2)
    return Eye(
        Point(pupil.real, pupil.imag),
        region.clipped(frame.width, frame.height),
        state,
        openness,
        math.exp(-error_iod / _CONFIDENCE_SCALE_IOD) * sigmoid(-hidden_logit),
        Lids(
            Point(outer.real, outer.imag),
            Point(inner.real, inner.imag),
            Point(upper.real, upper.imag),
            Point(lower.real, lower.imag),
        ),
    )


def estimate_gaze(face: Alignment, eyes: Sequence[EyePrediction]) -> Gaze:
    """Return the gaze relative to the eye line: the mean over `eyes`, weighted by inverse expected error."""
    yaw = pitch = weight_sum = 0.0
    for eye in eyes:
        yaw_offset, pitch_offset, yaw_gain, pitch_gain = eye.gaze_terms
        weight = 1 / eye.error_iod
        yaw += weight * (yaw_offset + yaw_gain * face.yaw_rad)
        pitch += weight * (pitch_offset + pitch_gain * face.pitch_rad)
        weight_sum += weight
    return Gaze(yaw / weight_sum, pitch / weight_sum)


def rotate_gaze(gaze: Gaze, axis: ComplexPoint) -> Gaze:
    """Rotate `gaze` about the line of sight by the angle of `axis`."""
    yaw, pitch = gaze
    # The direction's component in the image plane, as left + i up.
    lateral = complex(math.sin(yaw) * math.cos(pitch), math.sin(pitch)) * axis / abs(axis)
    towards_camera = math.cos(yaw) * math.cos(pitch)
    return Gaze(
        math.atan2(lateral.real, towards_camera),
        math.atan2(lateral.imag, math.hypot(lateral.real, towards_camera)),
    )


def _relocate_eyes(
    eyes: tuple[Eye, Eye], detection: FaceDetection, frame: Frame, locator: EyeLocator, rotation_deg: int
) -> tuple[Eye, Eye]:
    """Replace the eyes' centers and regions with those that `locator` finds in the face's box."""
    rotation, box = ImageRotation(rotation_deg, frame.width, frame.height), detection.box
    box_center = rotation.to_upright(complex(*box.center))
    upright_box = Box.from_center((box_center.real, box_center.imag), box.width, box.height)
    located_eyes = locator.locate(rotation.frame(frame), upright_box)

    def relocate_eye(eye: Eye, located: LocatedEye) -> Eye:
        pupil = rotation.to_original(complex(*located.center))
        center = rotation.to_original(complex(*located.region.center))
        size = rotation.across * complex(located.region.width, located.region.height)
        region = Box.from_center((center.real, center.imag), abs(size.real), abs(size.imag))
        # The classical methods have no confidence of their own, so agreement with the eye network is used.
        distance_iod = abs((pupil - complex(*eye.center)) / detection.alignment.axis)
        return replace(
            eye,
            center=Point(pupil.real, pupil.imag),
            region=region.clipped(frame.width, frame.height),
            confidence=eye.confidence * math.exp(-((distance_iod / _CONFIDENCE_SCALE_IOD) ** 2)),
        )

    return relocate_eye(eyes[0], located_eyes[0]), relocate_eye(eyes[1], located_eyes[1])
