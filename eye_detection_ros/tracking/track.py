"""One tracked face. The eye network follows it, and the aligner runs periodically or after a change."""

from collections.abc import Sequence

from eye_detection_ros.detection.eye_state import EyeStateCache
from eye_detection_ros.detection.face_score import MAX_ALIGNER_LOGIT, FaceFeatures, compute_confidence
from eye_detection_ros.detection.face_search import FaceDetection, compute_face_box
from eye_detection_ros.detection.factory import DetectorComponents
from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.detection.networks.eye_landmarks import (
    EyeLandmarkNetwork,
    EyePrediction,
    compute_offset_iod,
)
from eye_detection_ros.detection.networks.model import sigmoid, to_logit
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.results import ComplexPoint
from eye_detection_ros.tracking.pupil_filter import PupilFilter

# A head that moved this far, or whose eyes are both hidden, is aligned again, but not more often than this.
_MAX_TRAVEL_IOD = 0.12
_MIN_ALIGN_INTERVAL_NS = 90_000_000
# Any of these changes in an eye triggers the aligner: after a jump, a brow can resemble a closed eye.
_MAX_PREDICTION_ERROR_IOD = 0.16
_MAX_PROBABILITY_RISE = 0.2
_MAX_ERROR_RATIO = 1.6
# The aligner's eye centers are coarser than the eye network's, and replace them only beyond this distance.
_MAX_ALIGNER_DISAGREEMENT_IOD = 0.09
# The aligner's confidence below which the track is lost at once, with a visible eye and without one.
_MIN_CONFIDENCE_VISIBLE = 0.25
_MIN_CONFIDENCE_HIDDEN = 0.8
# A track is lost once it has been below `min_face_confidence` for this long.
_MAX_OCCLUSION_NS = 1_000_000_000
# Replaces the proposal network's logit in the face score: that of a moderately strong proposal.
_PROPOSAL_LOGIT = 2.0
_MIN_IOD_PX = 6.0
_AXIS_GAIN = 0.4
_VELOCITY_GAIN = 0.6

_Measurement = tuple[Alignment, Sequence[EyePrediction]]


class Track:
    """`detection` is the face in the frame at `last_detected_ns`."""

    def __init__(self, face_id: int, detection: FaceDetection, now_ns: int) -> None:
        self.id = face_id
        self.restart(detection, now_ns)

    def restart(self, detection: FaceDetection, now_ns: int) -> None:
        """Reset the track's state to a `detection` from a search."""
        left, right = detection.eyes
        self.detection = detection._replace(
            alignment=detection.alignment.move_eyes(left.center, right.center)
        )
        self.last_detected_ns = self._last_aligned_ns = self._last_confident_ns = now_ns
        self._last_aligned = self.detection.alignment
        self._state_cache = EyeStateCache()
        self._velocity = 0j
        self._is_lost = False
        self._pupil_filter = PupilFilter(left.pupil, right.pupil)

    def update(self, frame: Frame, components: DetectorComponents, now_ns: int) -> bool:
        """Return whether the face is in `frame`, and if so update `detection`."""
        last, last_eyes, _, _ = self.detection
        align_interval_ns = components.config.align_interval_s * 1e9
        elapsed_ns = now_ns - self.last_detected_ns
        is_recent = elapsed_ns < align_interval_ns
        shift = self._velocity * elapsed_ns if is_recent else 0j
        centers = last.image_left + shift, last.image_right + shift
        measurement = None
        if not (self._is_lost or self._is_alignment_due(now_ns, align_interval_ns)):
            measurement = _track_by_eyes(frame, components.eye_network, last, centers, last_eyes)
        if measurement is None:
            measurement = _realign(
                frame, components, last.move_eyes(*centers), last_eyes if is_recent else ()
            )
            if measurement is None and abs(shift) > _MAX_TRAVEL_IOD * abs(last.axis):
                measurement = _realign(frame, components, last, ())
            min_confidence = components.config.min_face_confidence
            self._is_lost = not (
                measurement and self._accept_confidence(measurement[0].confidence, min_confidence, now_ns)
            )
            if measurement is None or self._is_lost:
                return False
            self._last_aligned_ns, self._last_aligned = now_ns, measurement[0]
        face, eyes = measurement
        origin, axis, (left, right) = face.origin, face.axis, eyes
        classifier = components.eye_pair_classifier
        pair_prediction = self._state_cache.classify_eye_pair(frame, classifier, eyes, axis, now_ns)
        self._velocity += _VELOCITY_GAIN * ((origin - last.origin) / elapsed_ns - self._velocity)
        left_pupil, right_pupil = self._pupil_filter.update(left.pupil, right.pupil, abs(axis))
        eyes = left._replace(pupil=left_pupil), right._replace(pupil=right_pupil)
        self.detection = FaceDetection(face, eyes, compute_face_box(origin, axis), pair_prediction)
        self.last_detected_ns = now_ns
        return True

    def _accept_confidence(self, confidence: float, min_confidence: float, now_ns: int) -> bool:
        """A low `confidence`, which noise can reach, briefly continues a track but resumes no lost one."""
        if confidence >= min_confidence:
            self._last_confident_ns = now_ns
            return True
        if self.detection.alignment.confidence >= min_confidence:
            self._last_confident_ns = self.last_detected_ns
        return not self._is_lost and now_ns - self._last_confident_ns <= _MAX_OCCLUSION_NS

    def _is_alignment_due(self, now_ns: int, align_interval_ns: float) -> bool:
        age_ns = now_ns - self._last_aligned_ns
        if age_ns >= align_interval_ns or age_ns < _MIN_ALIGN_INTERVAL_NS:
            return age_ns >= align_interval_ns
        (face, (left, right), _, _), aligned = self.detection, self._last_aligned
        travel_px = max(
            abs(face.image_left - aligned.image_left), abs(face.image_right - aligned.image_right)
        )
        return travel_px > _MAX_TRAVEL_IOD * abs(face.axis) or min(left.hidden_logit, right.hidden_logit) >= 0


def _track_by_eyes(
    frame: Frame,
    eye_network: EyeLandmarkNetwork,
    last: Alignment,
    centers: tuple[ComplexPoint, ComplexPoint],
    last_eyes: Sequence[EyePrediction],
) -> _Measurement | None:
    """Return the face without running the aligner, or None if an eye is not where and as it was expected."""
    eyes = eye_network.predict(frame, centers, last.axis)
    if (
        _has_changed(eyes[0], last_eyes[0])
        or _has_changed(eyes[1], last_eyes[1])
        or compute_offset_iod(eyes, centers, last.axis) > _MAX_PREDICTION_ERROR_IOD
    ):
        return None
    left, right = eyes = eye_network.recenter(frame, eyes, centers, last.axis)
    # A hidden eye moves with the visible one.
    left_center = left.center if left.hidden_logit < 0 else centers[0] + right.center - centers[1]
    right_center = right.center if right.hidden_logit < 0 else centers[1] + left.center - centers[0]
    return last.move_eyes(left_center, right_center), eyes


def _has_changed(eye: EyePrediction, previous: EyePrediction) -> bool:
    if eye.hidden_logit >= 0 or previous.hidden_logit >= 0:
        return eye.hidden_logit < 0 or previous.hidden_logit < 0
    return (
        eye.error_iod > _MAX_ERROR_RATIO * previous.error_iod
        or sigmoid(eye.closed_logit) - sigmoid(previous.closed_logit) > _MAX_PROBABILITY_RISE
        or sigmoid(eye.hidden_logit) - sigmoid(previous.hidden_logit) > _MAX_PROBABILITY_RISE
    )


def _realign(
    frame: Frame, components: DetectorComponents, expected: Alignment, last_eyes: Sequence[EyePrediction]
) -> _Measurement | None:
    """Return the face near `expected`, with the search's face score as its confidence, or None."""
    face = components.aligner.align(
        frame, expected.origin, expected.axis, min_confidence=_MIN_CONFIDENCE_VISIBLE / 5
    )
    axis, iod_px = face.axis, abs(face.axis)
    if face.confidence < _MIN_CONFIDENCE_VISIBLE or iod_px < _MIN_IOD_PX or not _is_inside_frame(frame, face):
        return None
    centers = [face.image_left, face.image_right]
    if last_eyes and abs(axis - expected.axis) < _MAX_PREDICTION_ERROR_IOD * iod_px:
        axis = expected.axis + _AXIS_GAIN * (axis - expected.axis)
        for side, center in enumerate((expected.image_left, expected.image_right)):
            is_confirmed = abs(centers[side] - center) < _MAX_ALIGNER_DISAGREEMENT_IOD * iod_px
            if is_confirmed and last_eyes[side].hidden_logit < 0:
                centers[side] = center
    eye_network = components.eye_network
    left, right = eyes = eye_network.recenter(frame, eye_network.predict(frame, centers, axis), centers, axis)
    if face.confidence < _MIN_CONFIDENCE_HIDDEN and min(left.hidden_logit, right.hidden_logit) >= 0:
        return None
    # A track omits the mirrored pass.
    logit = min(to_logit(face.confidence), MAX_ALIGNER_LOGIT)
    confidence = compute_confidence(
        FaceFeatures(_PROPOSAL_LOGIT, logit, logit, 2 - left.hidden - right.hidden)
    )
    return Alignment(confidence, left.center, right.center, axis, *face[4:]), eyes


def _is_inside_frame(frame: Frame, face: Alignment) -> bool:
    """Outside the frame the border is replicated, and a track could drift along it indefinitely."""
    origin, margin_px = face.origin, abs(face.axis) / 2
    return (
        -margin_px < origin.real < frame.width + margin_px
        and -margin_px < origin.imag < frame.height + margin_px
    )
