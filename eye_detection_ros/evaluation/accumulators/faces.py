"""Metrics against frame labels: face detection, pupil centers, eye regions, eye state and gaze."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from eye_detection_ros.evaluation import metrics
from eye_detection_ros.evaluation.failure_cases import FailureCaseCollector, FailureKind, compute_viewport
from eye_detection_ros.evaluation.metric_types import DEGREES, GAIN, IOD, Metric, Objective, Sections
from eye_detection_ros.evaluation.observations import Observation
from eye_detection_ros.labels import LabelledFace
from eye_detection_ros.results import EyeState, Face, Gaze

MISSED_STATE = "missed"
"""The reported state of an eye whose face was not detected."""
CURVE_THRESHOLDS = tuple(step / 400 for step in range(101))
FACE_VIEWPORT_IOD = 6.0
_EYES_VIEWPORT_IOD = 2.4
_MEDIAN_ERROR_TOLERANCE = 0.001
_GAZE_ERROR_TOLERANCE_DEG = 0.1
_GAIN_TOLERANCE = 0.01
# A gain outside these limits indicates labels with the opposite sign, or in radians.
_MIN_PLAUSIBLE_GAIN = -0.2
_MAX_PLAUSIBLE_GAIN = 5.0


class CenterScore(NamedTuple):
    """Errors are in IOD, and infinite for a missed face."""

    error: float
    unshifted_error: float
    has_correct_regions: bool = False
    fits_swapped_sides: bool = False


class FaceScore(NamedTuple):
    """The comparison of one face label with its detection."""

    label: LabelledFace
    face: Face | None
    centers: CenterScore | None
    """None unless both pupil centers are labelled."""
    states: list[tuple[str, str, str]]
    """`(side, labelled, reported)` for each eye with a labelled state."""
    gaze_error_deg: float
    """NaN without a gaze label or estimate."""


class FrameScore(NamedTuple):
    """The comparison of one frame's labels with its detections."""

    faces: list[FaceScore]
    false_faces: list[Face] | None
    """None if a label has no position, because such labels need not list every face."""
    is_face_free: bool


def score_frame(observation: Observation, labels: Sequence[LabelledFace], shift_px: float) -> FrameScore:
    """Compare `observation` with `labels`, after adding `shift_px` to their coordinates."""
    shifted_labels = [label.shift_by(shift_px) for label in labels]
    matches = metrics.match_faces(shifted_labels, observation.faces)
    scores = [
        _score_face(face, label, unshifted_label, observation.image_size)
        for face, label, unshifted_label in zip(matches, shifted_labels, labels, strict=True)
    ]
    false_faces = None
    if all(label.right_eye.center or label.left_eye.center for label in labels):
        false_faces = [face for face in observation.faces if not any(face is match for match in matches)]
    return FrameScore(scores, false_faces, not labels and observation.image_size is not None)


def collect_face_failures(
    collector: FailureCaseCollector, observation: Observation, score: FrameScore
) -> None:
    """Add each error in `score` to `collector`."""
    labels = tuple(face_score.label for face_score in score.faces)
    for label, face, centers, states, gaze_error_deg in score.faces:
        if face is None:
            viewport = label.centers and compute_viewport(*label.centers, FACE_VIEWPORT_IOD)
            caption = "no face detected" if observation.image_size else "the frame cannot be decoded"
            collector.add(FailureKind.MISSED_FACE, 1, caption, observation, viewport, labels)
            continue
        if centers and label.centers:
            viewport = compute_viewport(*label.centers, _EYES_VIEWPORT_IOD + 2 * min(centers.error, 1))
            caption = f"error {centers.error:.3f}"
            collector.add(FailureKind.CENTER_ERROR, centers.error, caption, observation, viewport, (label,))
        viewport = compute_viewport(face.right_eye.center, face.left_eye.center, _EYES_VIEWPORT_IOD)
        errors = [
            f"{side} {state}, reported {reported}" for side, state, reported in states if state != reported
        ]
        if errors:
            caption = "; ".join(errors)
            collector.add(FailureKind.WRONG_STATE, len(errors), caption, observation, viewport, (label,))
        if label.gaze and not math.isnan(gaze_error_deg):
            caption = f"labelled {_format_gaze(label.gaze)}, reported {_format_gaze(face.gaze)}"
            collector.add(FailureKind.GAZE_ERROR, gaze_error_deg, caption, observation, viewport, (label,))
    for face in score.false_faces or ():
        viewport = compute_viewport(face.right_eye.center, face.left_eye.center, FACE_VIEWPORT_IOD)
        caption = f"confidence {face.confidence:.2f}"
        collector.add(FailureKind.FALSE_FACE, face.confidence, caption, observation, viewport, labels)


class FaceTotals:
    """Sums frame and face scores. With `is_shifted`, success rates are also reported without the shift."""

    def __init__(self, *, is_shifted: bool) -> None:
        self.state_counts: Counter[tuple[str, str]] = Counter()
        """Eyes by labelled and reported state."""
        self._is_shifted = is_shifted
        self._centers: list[CenterScore] = []
        self._gaze_pairs: list[tuple[Gaze, Gaze]] = []
        self._gaze_error_sum_deg = 0.0
        self._counts: Counter[str] = Counter()

    def add_frame(self, score: FrameScore) -> None:
        """Count the frame and its false faces. Its labelled faces are passed to `add_face`."""
        self._counts["frames"] += 1
        if score.false_faces is not None:
            self._counts["exhaustive_frames"] += 1
            self._counts["false_faces"] += len(score.false_faces)
        if score.is_face_free:
            self._counts["face_free_frames"] += 1
            self._counts["face_free_errors"] += bool(score.false_faces)

    def add_face(self, score: FaceScore) -> None:
        counts = self._counts
        counts["faces"] += 1
        counts["missed_faces"] += score.face is None
        if score.centers:
            self._centers.append(score.centers)
            counts["detected_with_centers"] += score.face is not None
        if score.states:
            self.state_counts.update((labelled, reported) for _, labelled, reported in score.states)
            counts["state_faces"] += 1
            counts["correct_state_faces"] += all(state == reported for _, state, reported in score.states)
        if score.label.gaze:
            counts["gaze_labels"] += 1
            if score.face and not math.isnan(score.gaze_error_deg):
                self._gaze_pairs.append((score.label.gaze, score.face.gaze))
                self._gaze_error_sum_deg += score.gaze_error_deg

    def compute_success_curve(self) -> dict[float, float]:
        errors = [score.error for score in self._centers]
        return metrics.success_rates(errors, CURVE_THRESHOLDS) if errors else {}

    def list_warnings(self) -> list[str]:
        """Return warnings about labels that appear to follow another convention."""
        warnings = []
        if (
            sum(score.fits_swapped_sides for score in self._centers)
            > self._counts["detected_with_centers"] / 2
        ):
            warnings.append(
                "most faces fit their labels better with right and left swapped: the sides are the subject's "
                "own, so the right eye is on the image's left unless the parameter `mirrored` is true"
            )
        for axis, gain in self._compute_gains().items():
            if gain < _MIN_PLAUSIBLE_GAIN or gain > _MAX_PLAUSIBLE_GAIN:
                warnings.append(
                    f"the gaze {axis} gain is {gain:.2f}: gaze_{axis}_deg must be in degrees, with yaw "
                    "positive towards the image's left and pitch positive upwards"
                )
        return warnings

    def build_sections(self) -> Sections:
        return {
            "Pupil centers": self._build_center_metrics() if self._centers else [],
            "Eye regions": self._build_region_metrics() if self._centers else [],
            "Eye state": self._build_state_metrics() if self.state_counts else [],
            "Gaze": self._build_gaze_metrics() if self._counts["gaze_labels"] else [],
            "Faces": self._build_detection_metrics() if self._counts else [],
        }

    def _build_center_metrics(self) -> list[Metric]:
        errors = [score.error for score in self._centers]
        median = statistics.median(errors)
        results = [
            *_build_success_metrics("within", "", errors),
            Metric(
                "median_error", "Median error, IOD", median, IOD, Objective.MINIMIZE, _MEDIAN_ERROR_TOLERANCE
            ),
        ]
        if self._is_shifted:
            unshifted_errors = [score.unshifted_error for score in self._centers]
            results += _build_success_metrics("unshifted_within", ", labels unshifted", unshifted_errors)
        return results

    def _build_region_metrics(self) -> list[Metric]:
        count = sum(score.has_correct_regions for score in self._centers)
        detected_count = self._counts["detected_with_centers"]
        return [
            Metric.from_counts("regions", "Both correct, of all faces", count, len(self._centers)),
            Metric.from_counts("regions_of_found", "Both correct, of detected faces", count, detected_count),
        ]

    def _build_state_metrics(self) -> list[Metric]:
        correct_count, face_count = self._counts["correct_state_faces"], self._counts["state_faces"]
        results = [
            Metric.from_counts("state_faces", "Faces with all eyes correct", correct_count, face_count)
        ]
        for state in map(str, EyeState):
            if total := sum(count for (labelled, _), count in self.state_counts.items() if labelled == state):
                title = f"{state.capitalize()} eyes correct"
                results.append(
                    Metric.from_counts(f"state_{state}", title, self.state_counts[state, state], total)
                )
        return results

    def _build_gaze_metrics(self) -> list[Metric]:
        count, label_count = len(self._gaze_pairs), self._counts["gaze_labels"]
        mean_deg = metrics.compute_ratio(self._gaze_error_sum_deg, count)
        return [
            Metric(
                "gaze_error_deg",
                "Mean angular error",
                mean_deg,
                DEGREES,
                Objective.MINIMIZE,
                _GAZE_ERROR_TOLERANCE_DEG,
                support=f"over {count:,} faces",
            ),
            *(
                Metric(
                    f"gaze_{axis}_gain", f"Gain, {axis}", gain, GAIN, Objective.APPROACH_ONE, _GAIN_TOLERANCE
                )
                for axis, gain in self._compute_gains().items()
            ),
            Metric.from_counts("gaze_coverage", "Faces with a gaze estimate", count, label_count),
        ]

    def _compute_gains(self) -> dict[str, float]:
        labelled, estimated = [pair[0] for pair in self._gaze_pairs], [pair[1] for pair in self._gaze_pairs]
        return {
            axis: metrics.compute_gain(
                [gaze[index] for gaze in labelled], [gaze[index] for gaze in estimated]
            )
            for index, axis in enumerate(("yaw", "pitch"))
        }

    def _build_detection_metrics(self) -> list[Metric]:
        counts, minimize = self._counts, Objective.MINIMIZE
        results = [
            Metric("labelled_frames", "Labelled frames", counts["frames"], objective=Objective.MAXIMIZE)
        ]
        if total := counts["faces"]:
            count, support = counts["missed_faces"], f"of {total:,}"
            results.append(Metric("missed_faces", "Missed faces", count, objective=minimize, support=support))
        if total := counts["exhaustive_frames"]:
            count, support = counts["false_faces"], f"in {total:,} frames"
            results.append(Metric("false_faces", "False faces", count, objective=minimize, support=support))
        if total := counts["face_free_frames"]:
            count, title = counts["face_free_errors"], "Face-free frames with a detection"
            results.append(Metric.from_counts("face_free_wrong", title, count, total, minimize))
        return results


def _score_face(
    face: Face | None, label: LabelledFace, unshifted_label: LabelledFace, image_size: tuple[int, int] | None
) -> FaceScore:
    centers = CenterScore(math.inf, math.inf) if label.centers else None
    if face and label.centers:
        error = metrics.face_error(face, label)
        centers = CenterScore(
            math.inf if math.isnan(error) else error,
            metrics.face_error(face, unshifted_label),
            metrics.regions_correct((face.right_eye.region, face.left_eye.region), label, image_size),
            metrics.compute_eye_error((face.left_eye.center, face.right_eye.center), label.centers) < error,
        )
    states = [
        (side, str(labelled_eye.state), str(eye.state) if eye else MISSED_STATE)
        for side, labelled_eye, eye in (
            ("right", label.right_eye, face and face.right_eye),
            ("left", label.left_eye, face and face.left_eye),
        )
        if labelled_eye.state
    ]
    gaze_error_rad = (
        metrics.compute_gaze_error_rad(face.gaze, label.gaze) if face and label.gaze else math.nan
    )
    return FaceScore(label, face, centers, states, math.degrees(gaze_error_rad))


def _build_success_metrics(key_prefix: str, title_suffix: str, errors: list[float]) -> list[Metric]:
    return [
        Metric.from_counts(
            f"{key_prefix}_{threshold:g}",
            f"Within {threshold:.3f}".removesuffix("0") + f" IOD{title_suffix}",
            round(rate * len(errors)),
            len(errors),
        )
        for threshold, rate in metrics.success_rates(errors).items()
    ]


def _format_gaze(gaze: Gaze) -> str:
    return f"({math.degrees(gaze.yaw_rad):+.0f}, {math.degrees(gaze.pitch_rad):+.0f}) deg"
