"""Searches an image for faces: proposals, verification and non-maximum suppression."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from eye_detection_ros.config import Config
from eye_detection_ros.detection.eye_state import classify_eye_pair
from eye_detection_ros.detection.face_ranking import faces_overlap, is_inside_face, rank_faces
from eye_detection_ros.detection.face_score import MAX_ALIGNER_LOGIT, FaceFeatures, compute_confidence
from eye_detection_ros.detection.interfaces import BOX_SIDE_IN_EYE_DISTANCES, EYE_LINE_IN_BOX, FaceDetector
from eye_detection_ros.detection.networks.aligner import Aligner, Alignment
from eye_detection_ros.detection.networks.eye_landmarks import EyeLandmarkNetwork, EyePrediction
from eye_detection_ros.detection.networks.eye_pair import EyePairClassifier, EyePairPrediction
from eye_detection_ros.detection.networks.face_proposal import FaceProposalNetwork, Proposal, Scan
from eye_detection_ros.detection.networks.model import to_logit
from eye_detection_ros.imaging.frame import Frame, ImageRotation
from eye_detection_ros.matching import suppress_non_maxima
from eye_detection_ros.results import Box, ComplexPoint

# Below this confidence the aligner stops iterating, and the candidate is rejected.
_MIN_ALIGNER_CONFIDENCE = 0.3
# A scan ends after this many consecutive rejections, which bounds its cost in clutter.
_REJECTION_LIMIT = 8
# Once a face is found, weaker proposals are not worth verifying: nearly all are false.
_MIN_STRONG_LOGIT = -0.5
# The threshold for a still image, or a stream's first frame, until a face is found.
MIN_WEAK_LOGIT = -3.0
# A face is still reported at this fraction of the minimum IOD.
_SIZE_TOLERANCE = 0.6
# A candidate this much larger than a face at its position is verified, since that face may be its nose.
_MIN_ENCLOSING_RATIO = 1.8
# From the midpoint of the eyes, in IODs.
_BOX_CENTER = (0.5 - EYE_LINE_IN_BOX) * BOX_SIDE_IN_EYE_DISTANCES * 1j


class SearchPass(NamedTuple):
    """One stage of a whole-image search."""

    iod_factor: float
    """The pass's minimum IOD, relative to that of the first pass."""
    rotations_deg: tuple[int, ...]
    period: int
    """A stream runs the pass once in this many search intervals."""
    stream_min_logit: float
    """The proposal threshold of those runs. It is above a still's, because the pass soon repeats."""

    def list_scans(self, min_iod_px: float, rotation_deg: int, min_logit: float) -> list[Scan]:
        return [
            Scan(self.iod_factor * min_iod_px, (rotation_deg + angle_deg) % 360, min_logit)
            for angle_deg in self.rotations_deg
        ]


SEARCH_PASSES = (
    SearchPass(1.0, (0,), period=1, stream_min_logit=-0.5),
    # Pyramid levels between those of the first pass find most of the faces that it misses.
    SearchPass(math.sqrt(2), (0,), period=4, stream_min_logit=-1.5),
    # Both directions compete, because the wrong one shows an inverted face, which can also be accepted.
    SearchPass(2.0, (90, 270), period=12, stream_min_logit=0.0),
)
"""Each pass after the first runs only while no face has been found."""


class FaceDetection(NamedTuple):
    """One face in one frame."""

    alignment: Alignment
    eyes: Sequence[EyePrediction]
    box: Box
    """Square and unclipped."""
    pair_prediction: EyePairPrediction | None
    """Present if the eye network was uncertain of the eyes' states."""


def compute_face_box(origin: ComplexPoint, axis: ComplexPoint) -> Box:
    center, side = origin + axis * _BOX_CENTER, abs(axis) * BOX_SIDE_IN_EYE_DISTANCES
    return Box.from_center((center.real, center.imag), side, side)


def compute_min_iod_px(config: Config, frame: Frame) -> float:
    """Return the IOD of the smallest face that is searched for in `frame`."""
    return max(config.min_eye_distance_px, config.min_eye_distance_share * max(frame.width, frame.height))


def suppress_duplicates(detections: list[FaceDetection]) -> list[FaceDetection]:
    """Apply non-maximum suppression by confidence; return `detections` in the order of `rank_faces`."""
    if len(detections) < 2:
        return detections
    retained = suppress_non_maxima(
        detections,
        score=lambda detection: detection.alignment.confidence,
        overlaps=lambda one, other: faces_overlap(one.alignment, other.alignment),
    )
    return rank_faces(retained, lambda detection: detection.alignment)


class FaceAnalyzer(NamedTuple):
    """The networks that run on a candidate face."""

    config: Config
    aligner: Aligner
    eye_network: EyeLandmarkNetwork
    eye_pair_classifier: EyePairClassifier

    def align(self, frame: Frame, origin: ComplexPoint, axis: ComplexPoint) -> Alignment | None:
        """Return the face near `origin`, or None if the aligner rejects it."""
        alignment = self.aligner.align(frame, origin, axis, min_confidence=_MIN_ALIGNER_CONFIDENCE)
        return alignment if alignment.confidence >= _MIN_ALIGNER_CONFIDENCE else None

    def predict_eyes(self, frame: Frame, face: Alignment) -> Sequence[EyePrediction]:
        return self.eye_network.predict_refined(frame, (face.image_left, face.image_right), face.axis)

    def compute_evidence(
        self, frame: Frame, face: Alignment, proposal_logit: float
    ) -> tuple[FaceFeatures, Sequence[EyePrediction]]:
        """Return the features of the face score, and the eyes from which they were computed."""
        logit = mirrored_logit = min(to_logit(face.confidence), MAX_ALIGNER_LOGIT)
        if logit < MAX_ALIGNER_LOGIT:
            mirrored_logit = min(self.aligner.compute_mirrored_logit(frame, face), MAX_ALIGNER_LOGIT)
        eyes = self.predict_eyes(frame, face)
        return FaceFeatures(proposal_logit, logit, mirrored_logit, 2 - eyes[0].hidden - eyes[1].hidden), eyes

    def build_detection(
        self, frame: Frame, face: Alignment, eyes: Sequence[EyePrediction], box: Box
    ) -> FaceDetection:
        pair_prediction = classify_eye_pair(frame, self.eye_pair_classifier, eyes, face.axis)
        return FaceDetection(face, eyes, box, pair_prediction)


class NetworkSearch:
    """Verifies the proposal network's candidates with the aligner and the eye network."""

    def __init__(self, analyzer: FaceAnalyzer, proposal_network: FaceProposalNetwork) -> None:
        self.analyzer, self.proposal_network = analyzer, proposal_network
        self._config = analyzer.config

    def find_faces(
        self, frame: Frame, known: Sequence[Alignment] = (), min_iod_px: float = 0.0
    ) -> list[FaceDetection]:
        """Run `SEARCH_PASSES`; return the faces other than the `known` ones, largest first.

        `min_iod_px` can raise the configured minimum IOD, which makes the search cheaper.
        """
        min_iod_px = max(min_iod_px, compute_min_iod_px(self._config, frame))
        min_logit = _MIN_STRONG_LOGIT if known else MIN_WEAK_LOGIT
        for search_pass in SEARCH_PASSES:
            scans = search_pass.list_scans(min_iod_px, self._config.rotation_deg, min_logit)
            detections = self.run_scans(frame, scans, known)
            if detections or known:
                break
        return detections

    def run_scans(
        self, frame: Frame, scans: Iterable[Scan], known: Sequence[Alignment]
    ) -> list[FaceDetection]:
        """Return the faces that `scans` find, other than the `known` ones, largest first."""
        detections = []
        for scan in scans:
            detections += self.verify_proposals(frame, self.proposal_network.propose(frame, scan), known)
        return suppress_duplicates(detections)

    def verify_proposals(
        self, frame: Frame, proposals: Iterable[Proposal], known: Sequence[Alignment]
    ) -> list[FaceDetection]:
        """Return the faces among `proposals`, which are in descending logit, other than the `known` ones."""
        detections: list[FaceDetection] = []
        faces, rejection_count = list(known), 0
        for proposal in proposals:
            if rejection_count == _REJECTION_LIMIT or (detections and proposal.logit < _MIN_STRONG_LOGIT):
                break
            if _is_duplicate(proposal, faces):
                continue
            face = self.analyzer.align(frame, proposal.origin, proposal.axis)
            if face and _is_duplicate(face, faces):
                continue
            if face and (detection := self._score_face(frame, face, proposal.logit)):
                detections.append(detection)
                faces.append(face)
                rejection_count = 0
            else:
                rejection_count += 1
        return detections

    def model_hashes(self) -> dict[str, str]:
        return self.proposal_network.model.hashes

    def _score_face(self, frame: Frame, face: Alignment, proposal_logit: float) -> FaceDetection | None:
        if abs(face.axis) < _SIZE_TOLERANCE * compute_min_iod_px(self._config, frame):
            return None
        features, eyes = self.analyzer.compute_evidence(frame, face, proposal_logit)
        confidence = compute_confidence(features)
        if confidence < self._config.min_face_confidence:
            return None
        box = compute_face_box(face.origin, face.axis)
        return self.analyzer.build_detection(frame, face._replace(confidence=confidence), eyes, box)


def _is_duplicate(face: Proposal | Alignment, faces: Sequence[Alignment]) -> bool:
    return any(
        is_inside_face(face, other) and abs(face.axis) < _MIN_ENCLOSING_RATIO * abs(other.axis)
        for other in faces
    )


class BoxSearch:
    """Accepts every box of another face detector. The networks only predict the eyes and the pose."""

    def __init__(self, analyzer: FaceAnalyzer, face_detector: FaceDetector) -> None:
        self._analyzer, self._face_detector = analyzer, face_detector

    def find_faces(self, frame: Frame) -> list[FaceDetection]:
        """Return all faces, largest first."""
        analyzer = self._analyzer
        rotation = ImageRotation(analyzer.config.rotation_deg, frame.width, frame.height)
        detections = []
        for box, confidence in self._face_detector.find(rotation.frame(frame)):
            axis = rotation.across * box.width / BOX_SIDE_IN_EYE_DISTANCES
            origin = rotation.to_original(complex(*box.center)) - axis * _BOX_CENTER
            face = analyzer.align(frame, origin, axis) or Alignment(
                0.0, origin - axis / 2, origin + axis / 2, axis, math.nan, math.nan
            )
            eyes = analyzer.predict_eyes(frame, face)
            face = face._replace(confidence=confidence)
            detections.append(analyzer.build_detection(frame, face, eyes, compute_face_box(origin, axis)))
        return suppress_duplicates(detections)

    def model_hashes(self) -> dict[str, str]:
        return self._face_detector.model_hashes()


FaceSearch = NetworkSearch | BoxSearch
