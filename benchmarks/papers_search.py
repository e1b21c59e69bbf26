"""Searches the choices that the two papers leave open, on the training sets. It never reads BioID."""

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from benchmarks import report
from eye_detection_ros import Config, EyeDetectionError
from eye_detection_ros.detection.classical.edge_pca import EdgePca
from eye_detection_ros.detection.classical.haar import HaarFaceDetector
from eye_detection_ros.detection.classical.locator import ClassicalEyeLocator
from eye_detection_ros.detection.classical.model_file import Arrays, get_model_path, save_arrays
from eye_detection_ros.detection.classical.vf_svm import VfSvm
from eye_detection_ros.evaluation.metrics import compute_eye_error, regions_correct
from eye_detection_ros.labels import LabelledFace
from eye_detection_ros.training.classical import METHODS, fit_literal_recipe
from eye_detection_ros.training.classical.examples import (
    Example,
    degrade_examples,
    generate_examples,
    read_dataset_faces,
    sample_balanced_faces,
)
from eye_detection_ros.training.classical.literal_edge_pca import EdgePcaOptions, fit_literal_edge_pca
from eye_detection_ros.training.classical.literal_vf_svm import VfSvmOptions, fit_literal_vf_svm

_Options = TypeVar("_Options", EdgePcaOptions, VfSvmOptions)
Alternatives = Mapping[str, Sequence[Any]]
Metrics = tuple[float, float, float]
"""The percentages of faces with correct regions, with centers within 0.25 and with centers within 0.10."""

# The first values are the starting point. The options are varied in this order, each with the others at their
# best values so far. A zone radius below 0.04 would be a fixed position and not a search.
_CENTER_ALTERNATIVES: Alternatives = {
    "iris_area_shape": [(15, 15), (10, 20), (15, 9), (11, 11)],
    "iris_shape": [(7, 5), (5, 3)],
    "confines_center": [True, False],
}
_ALTERNATIVES: Mapping[str, Alternatives] = {
    "edge_pca": {
        **_CENTER_ALTERNATIVES,
        "zone_radius": [(0.04, 0.04), (0.1, 0.1)],
        "box_scale": [(0.95, 1.0), (1.0, 0.85)],
        "eye_row": [14, 17],
        "relative_thresholds": [True, False],
        "angle_weight": [1.0, 57.3],
        "framing_std_px": [1.5, 0.0],
        "selects_eyes": [True, False],
        "fits_drawing": [True, False],
    },
    "vf_svm": {
        "zone_radius": [(0.06, 0.06), (0.04, 0.04), (0.1, 0.1)],
        "box_scale": [(1.1, 1.1), (1.0, 1.0), (1.2, 1.2)],
        "normalization": ["min_max", "none", "z_score"],
        "selects_eyes": [True, False],
        "incomplete_fraction": [0.5, 0.0],
        "incomplete_margin": [1.0, 1.5],
    },
}
# In percentage points. A smaller gain is sampling noise.
_MIN_GAIN = 1.0
_FITTING_FACE_COUNT = 400
_DRAWING_GENERATIONS = 25
_SCORING_FACE_COUNT = 400
_SCORING_DEGRADED_FRACTION = 0.5


def read_scoring_examples(train_directory: Path, count: int, random: np.random.Generator) -> list[Example]:
    """Return the detected faces among `count` of held-out subjects, with their Viola-Jones boxes."""
    detector = HaarFaceDetector(Config())
    examples = []
    for source in sample_balanced_faces(read_dataset_faces(train_directory, "held_out"), count, random):
        frame, midpoint = source.read_frame(), tuple(source.eyes.mean(axis=0))
        boxes = [face.box for face in detector.find(frame) if face.box.contains(midpoint)]
        examples += [Example(frame, box, source, source.eyes) for box in boxes[:1]]
    return degrade_examples(examples, _SCORING_DEGRADED_FRACTION, random)


def score_locator(locator: ClassicalEyeLocator, examples: Sequence[Example]) -> Metrics:
    outcomes = []
    for example in examples:
        located = locator.locate(example.frame, example.face)
        centers, regions = [eye.center for eye in located], [eye.region for eye in located]
        eyes = example.eyes.tolist()
        error = compute_eye_error(centers, eyes)
        outcomes.append(
            (regions_correct(regions, LabelledFace.from_centers(*eyes)), error <= 0.25, error <= 0.10)
        )
    regions_percent, coarse_percent, fine_percent = (100 * np.mean(outcomes, axis=0)).tolist()
    return regions_percent, coarse_percent, fine_percent


def search_options(
    locator_type: type[ClassicalEyeLocator],
    initial: _Options,
    fit: Callable[..., Arrays],
    train_directory: Path,
    limit: int | None,
) -> str:
    """Run one pass of coordinate search, and return a table of each alternative's effect."""
    alternatives = _ALTERNATIVES[locator_type.NAME]
    initial = replace(initial, **{name: values[0] for name, values in alternatives.items()})
    random = np.random.default_rng(0)
    scoring_examples = read_scoring_examples(train_directory, limit or _SCORING_FACE_COUNT, random)
    count = limit or _FITTING_FACE_COUNT
    sources = sample_balanced_faces(read_dataset_faces(train_directory, "train"), count, random)
    examples = generate_examples(sources, count, random, degrade=False)

    @cache
    def fit_arrays(options: _Options) -> Arrays:
        arrays = fit(examples, options, np.random.default_rng(0), generations=_DRAWING_GENERATIONS)
        return {name: array.astype(np.float32) for name, array in arrays.items()}

    @cache
    def measure_options(options: _Options) -> Metrics:
        fitted = fit_arrays(
            replace(options, **{name: getattr(initial, name) for name in _CENTER_ALTERNATIVES})
        )
        arrays = {**fitted, **options.build_literal_choices().to_arrays()}
        metrics = score_locator(locator_type(Config(paper_recipe="literal"), arrays), scoring_examples)
        changes = {name: value for name, value in vars(options).items() if value != getattr(initial, name)}
        print(changes, np.round(metrics, 1), file=sys.stderr, flush=True)
        return metrics

    def compute_objective(options: _Options) -> float:
        # The mean of the metrics that the paper reports. Yu et al. report regions only.
        return float(np.mean(measure_options(options)[: 1 if locator_type is VfSvm else None]))

    best: _Options = initial
    rows = []
    for name, values in alternatives.items():
        candidates = [replace(best, **{name: value}) for value in values]
        candidate = max(candidates, key=compute_objective)
        if compute_objective(candidate) >= compute_objective(best) + _MIN_GAIN:
            best = candidate
        for value, candidate in zip(values, candidates, strict=True):
            if candidate != best:
                deltas: Iterable[float] = np.subtract(measure_options(candidate), measure_options(best))
                rows.append([f"`{name}`", getattr(best, name), value, *(f"{each:+.1f}" for each in deltas)])
    best_metrics: Metrics = measure_options(best)
    rows.append(["result", "", "", *(f"{value:.1f}%" for value in best_metrics)])
    return report.format_table(["Option", "Selected", "Alternative", "Regions", "≤0.25", "≤0.1"], rows)


def refit_model(method: str, train_directory: Path, output: Path) -> None:
    """Write the shipped model of `method` to `output`, with its literal recipe fitted again."""
    with np.load(get_model_path(method, "")) as shipped:
        arrays = {name: shipped[name] for name in shipped if name.startswith(("improved_", "centre_"))}
    save_arrays(
        output, method, {**arrays, **fit_literal_recipe(method, read_dataset_faces(train_directory, "train"))}
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark papers_search", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains train/")
    parser.add_argument("method", choices=METHODS)
    parser.add_argument(
        "--limit", type=int, help="fit on this many faces, and score on as many (at least 30)"
    )
    parser.add_argument(
        "--refit",
        type=Path,
        metavar="FILE",
        help="do not search: write the shipped model to FILE, with its literal recipe fitted again",
    )
    arguments = parser.parse_args()
    if arguments.limit is not None and arguments.limit < 30:
        parser.error(f"--limit must be at least 30, got {arguments.limit}")
    cv2.setNumThreads(1)
    directory = arguments.data / "train"
    try:
        if arguments.refit:
            refit_model(arguments.method, directory, arguments.refit)
        elif arguments.method == "edge_pca":
            print(search_options(EdgePca, EdgePcaOptions(), fit_literal_edge_pca, directory, arguments.limit))
        else:
            # The genetic algorithm is too slow to run for every candidate.
            initial = VfSvmOptions(tunes_svm=False)
            print(search_options(VfSvm, initial, fit_literal_vf_svm, directory, arguments.limit))
    except EyeDetectionError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
