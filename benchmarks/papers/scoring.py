"""Labeled faces with their detected boxes, and a method's errors on them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from benchmarks.accuracy.scenes import Portrait
from benchmarks.accuracy.trial import BIOID_SHIFT_PX, compute_percentage
from eye_detection_ros import Box, Config
from eye_detection_ros.detection.classical.edge_pca import EdgePca
from eye_detection_ros.detection.classical.locator import ClassicalEyeLocator
from eye_detection_ros.detection.classical.vf_svm import VfSvm
from eye_detection_ros.detection.interfaces import FaceDetector, LocatedEye
from eye_detection_ros.evaluation.metrics import compute_eye_error, regions_correct
from eye_detection_ros.imaging.frame import Frame

LocateEyes = Callable[[Frame, Box], Sequence[LocatedEye]]
Variant = tuple[str, str]
"""(method, recipe)"""


@dataclass(frozen=True, eq=False)
class Case:
    portrait: Portrait
    face: Box | None
    """None if the face detector missed the labeled face."""

    @property
    def frame(self) -> Frame:
        return Frame(self.portrait.image)


@dataclass(frozen=True)
class FaceScore:
    """One method's result on one face. Errors are in IOD, and infinite for a missed face."""

    error: float = math.inf
    unshifted_error: float = math.inf
    has_correct_regions: bool = False


def build_locators(config: Config) -> dict[Variant, ClassicalEyeLocator]:
    return {
        (locator_type.NAME, recipe): locator_type(config.updated({"paper_recipe": recipe}))
        for locator_type in (EdgePca, VfSvm)
        for recipe in ("improved", "literal")
    }


def detect_cases(detector: FaceDetector, portraits: Iterable[Portrait]) -> list[Case]:
    """Pair each portrait with the first detected box that contains the midpoint of its labeled eyes."""
    cases = []
    for portrait in portraits:
        boxes = (face.box for face in detector.find(Frame(portrait.image)))
        midpoint = tuple(portrait.eyes.mean(axis=0))
        cases.append(Case(portrait, next((box for box in boxes if box.contains(midpoint)), None)))
    return cases


def score_cases(locate_eyes: LocateEyes, cases: Iterable[Case]) -> dict[Case, FaceScore]:
    def score_case(case: Case) -> FaceScore:
        if case.face is None:
            return FaceScore()
        frame, eyes = case.frame, case.portrait.eyes
        centers, regions = zip(*locate_eyes(frame, case.face), strict=True)
        return FaceScore(
            compute_eye_error(centers, eyes.tolist()),
            compute_eye_error(centers, (eyes - BIOID_SHIFT_PX).tolist()),
            regions_correct(regions, case.portrait.label, (frame.width, frame.height)),
        )

    return {case: score_case(case) for case in cases}


def select_detected(scores: Iterable[FaceScore]) -> list[FaceScore]:
    return [score for score in scores if math.isfinite(score.error)]


def compute_success_percent(scores: Iterable[FaceScore], threshold_iod: float) -> float:
    return compute_percentage(score.error <= threshold_iod for score in scores)


def compute_region_percent(scores: Iterable[FaceScore]) -> float:
    """Return the percentage of detected faces whose two regions are correct."""
    return compute_percentage(score.has_correct_regions for score in select_detected(scores))
