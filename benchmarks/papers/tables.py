"""The accuracy and CPU time tables."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from benchmarks.accuracy.trial import compute_percentage
from benchmarks.papers.scoring import (
    Case,
    FaceScore,
    Variant,
    compute_region_percent,
    compute_success_percent,
    score_cases,
    select_detected,
)
from benchmarks.peer import MediaPipePeer, to_rgb
from benchmarks.report import format_status, format_table, format_value
from eye_detection_ros import Box, Config, EyeDetector, Point
from eye_detection_ros.detection.classical.locator import ClassicalEyeLocator
from eye_detection_ros.detection.interfaces import BOX_SIDE_IN_EYE_DISTANCES, EYE_LINE_IN_BOX, LocatedEye
from eye_detection_ros.evaluation.metrics import THRESHOLDS
from eye_detection_ros.imaging.frame import Frame, Pixels

Locators = Mapping[Variant, ClassicalEyeLocator]
Scores = Mapping[Variant, Mapping[Case, FaceScore]]
_RefineEyes = Callable[[Frame, Box, Pixels], Sequence[LocatedEye]]
_TimedJob = Callable[[Frame, Box, Pixels], object]

# The literal recipe's goal, in percentage points below the published result.
_MAX_LITERAL_GAP = 3
_TIMED_FACE_COUNT = 300
_TIMED_BATCH_SIZE = 20


def format_published_table(scores: Scores) -> str:
    metrics: list[tuple[str, str, float, Callable[[Iterable[FaceScore]], float]]] = [
        (
            "edge_pca",
            "centers within 0.25, all images",
            97.4,
            partial(compute_success_percent, threshold_iod=0.25),
        ),
        (
            "edge_pca",
            "centers within 0.10, all images",
            81.7,
            partial(compute_success_percent, threshold_iod=0.10),
        ),
        ("edge_pca", "regions, detected faces", 99.1, compute_region_percent),
        ("vf_svm", "regions, detected faces", 96.3, compute_region_percent),
    ]
    rows = []
    for method, title, published, compute_metric in metrics:
        improved, literal = (
            compute_metric(scores[method, recipe].values()) for recipe in ("improved", "literal")
        )
        status = format_status(literal >= published - _MAX_LITERAL_GAP)
        rows.append([f"`{method}` {title}", *_format_percentages(published, improved, literal), status])
    return format_table(
        ["Metric", "Published", "Improved (default)", "Literal", "Literal within 3 points"], rows
    )


def format_accuracy_table(scores: Scores) -> str:
    rows = []
    for variant, scores_by_case in scores.items():
        face_scores = list(scores_by_case.values())
        detected = compute_percentage(case.face for case in scores_by_case)
        unshifted = compute_percentage(score.unshifted_error <= 0.10 for score in face_scores)
        rates = [compute_success_percent(face_scores, threshold) for threshold in THRESHOLDS]
        cells = _format_percentages(detected, *rates, unshifted, compute_region_percent(face_scores))
        rows.append([_format_variant(variant), *cells])
    threshold_titles = [f"≤{threshold:g}" for threshold in THRESHOLDS]
    return format_table(["Method", "Detected", *threshold_titles, "≤0.1, unshifted", "Regions"], rows)


def format_steps_table(locators: Locators, cases: Sequence[Case]) -> str:
    """Compare each window search with the typical eye position, with and without center localization."""
    rows = []
    for variant, locator in locators.items():
        for title, search_eyes in (
            ("search", locator.search_eyes),
            ("typical position", _get_typical_positions),
        ):
            positions = {case.face: search_eyes(case.frame, case.face) for case in cases if case.face}
            cells = []
            for refine_eyes in (partial(_get_windows, locator), locator.refine_eyes):
                scores = select_detected(
                    score_cases(partial(_refine_cached, refine_eyes, positions), cases).values()
                )
                rates = [compute_success_percent(scores, threshold) for threshold in (0.10, 0.25)]
                cells.append(" / ".join(_format_percentages(*rates, compute_region_percent(scores))))
            rows.append([_format_variant(variant), title, *cells])
    return format_table(["Method", "Window", "Without center localization", "With center localization"], rows)


def format_groups_table(
    locators: Locators, groups: Iterable[tuple[str, list[Case]]], known_scores: Scores
) -> str:
    rows = []
    for title, cases in groups:
        cells = []
        for variant, locator in locators.items():
            known = known_scores[variant]
            new = score_cases(locator.locate, (case for case in cases if case not in known))
            scores = select_detected(new.get(case) or known[case] for case in cases)
            rates = compute_success_percent(scores, 0.10), compute_region_percent(scores)
            cells.append(" / ".join(_format_percentages(*rates)))
        rows.append(
            [title, len(cases), *_format_percentages(compute_percentage(case.face for case in cases)), *cells]
        )
    return format_table(["Group", "Images", "Detected", *map(_format_variant, locators)], rows)


def format_time_table(
    locators: Locators, cases: Sequence[Case], config: Config, peer: MediaPipePeer | None
) -> str:
    """Measure the process's mean CPU time for one image."""
    jobs: dict[object, _TimedJob] = {}
    for (method, recipe), locator in locators.items():
        jobs[method, recipe, None] = partial(_run_locator, locator)
        for face_finder in ("network", "haar"):
            parameters = {"method": method, "paper_recipe": recipe, "face_finder": face_finder}
            jobs[method, recipe, face_finder] = partial(
                _run_detector, EyeDetector(config.updated(parameters))
            )
    if peer:
        jobs["peer"] = lambda _frame, _face, rgb: peer.compute_meshes(rgb, still=True)
    times = {key: format_value(time_ms, "ms", 2) for key, time_ms in _measure_cpu_ms(jobs, cases).items()}
    rows = [
        [
            _format_variant(variant),
            *(times[(*variant, face_finder)] for face_finder in (None, "network", "haar")),
        ]
        for variant in locators
    ]
    if peer:
        rows.append(["MediaPipe Face Mesh", "", times["peer"], ""])
    return format_table(["Method", "Eye locator only", "`detect`", "`detect`, `face_finder: haar`"], rows)


def _measure_cpu_ms(jobs: Mapping[object, _TimedJob], cases: Sequence[Case]) -> dict[object, float]:
    """The jobs are interleaved in batches, so that background load affects them equally."""
    inputs = [(case.frame, case.face, to_rgb(case.portrait.image)) for case in cases if case.face]
    inputs = inputs[:: max(1, len(inputs) // _TIMED_FACE_COUNT)]
    times_ms = dict.fromkeys(jobs, 0.0)
    for start_index in range(0, len(inputs), _TIMED_BATCH_SIZE):
        for key, run_job in jobs.items():
            run_job(*inputs[0])
            start_s = time.process_time()
            for arguments in inputs[start_index : start_index + _TIMED_BATCH_SIZE]:
                run_job(*arguments)
            times_ms[key] += 1000 * (time.process_time() - start_s) / len(inputs)
    return times_ms


def _run_locator(locator: ClassicalEyeLocator, frame: Frame, face: Box, _rgb: Pixels) -> object:
    return locator.locate(frame, face)


def _run_detector(detector: EyeDetector, frame: Frame, _face: Box, _rgb: Pixels) -> object:
    return detector.detect(frame)


def _refine_cached(
    refine_eyes: _RefineEyes, positions: Mapping[Box, Pixels], frame: Frame, face: Box
) -> Sequence[LocatedEye]:
    return refine_eyes(frame, face, positions[face])


def _get_windows(
    locator: ClassicalEyeLocator, _frame: Frame, face: Box, positions: Pixels
) -> list[LocatedEye]:
    return [LocatedEye(eye, locator.get_window(eye, face)) for eye in map(Point._make, positions.tolist())]


def _get_typical_positions(_frame: Frame, face: Box) -> Pixels:
    half_iod = face.width / BOX_SIDE_IN_EYE_DISTANCES / 2
    return np.array(
        [(face.center.x + sign * half_iod, face.y + EYE_LINE_IN_BOX * face.height) for sign in (-1, 1)]
    )


def _format_variant(variant: Variant) -> str:
    return f"`{variant[0]}`, {variant[1]}"


def _format_percentages(*percentages: float) -> list[str]:
    return [format_value(value, "%", 1) for value in percentages]
