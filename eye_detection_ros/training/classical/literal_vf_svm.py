"""Trains the literal `vf_svm` recipe, on the kinds and numbers of samples that Yu et al. state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eye_detection_ros.detection.classical.choices import LiteralChoices
from eye_detection_ros.detection.classical.model_file import Arrays
from eye_detection_ros.detection.classical.vf_svm import (
    BLOCK_SIDE,
    CORRELATION_THRESHOLD,
    FACE_SIDE,
    WINDOW_HEIGHT,
    WINDOW_WIDTH,
    ZONE,
    compute_variance_image,
    normalize_windows,
)
from eye_detection_ros.detection.classical.windows import PatchTransform
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.training.classical.examples import Example, degrade_examples
from eye_detection_ros.training.classical.genetic import tune_svm
from eye_detection_ros.training.classical.literal_options import LiteralOptions
from eye_detection_ros.training.classical.vf_svm import WindowSamples, fit_classifier, project_samples

# Sections 2.2.2, 2.3.1 and 2.3.3.
_FILTER_EYE_COUNT = 30
_POSITIVE_COUNT = 3038
PUBLISHED_PENALTY = 17.7142
PUBLISHED_GAMMA = 0.021453
# In powers of ten. Cross-validation on every sample is slow, and its accuracy is flat within this step.
_GENE_STEP = 0.5
_FILTER_CANDIDATE_COUNT = 400
_MAX_FILTER_FITTING_EYE_COUNT = 1500
# The width of the sigmoid that stands for the correlation threshold while the filter's eyes are selected.
_THRESHOLD_SOFTNESS = 0.05
# Offsets are (x, y) from the eye, in pixels of the 200x200 face.
_FRAMING_STD_PX = 1.0
# In a typical face, a corner or a lid leaves the window at about this offset.
_INCOMPLETE_OFFSET_PX = np.array([10, 6])
_MAX_INCOMPLETE_OFFSET_PX = np.array([26, 16])
_MAX_NEGATIVE_OFFSET_PX = np.array([24, 30])


@dataclass(frozen=True, kw_only=True)
class VfSvmOptions(LiteralOptions):
    """The choices that Yu et al. leave open. The defaults are the result of `papers_search`."""

    box_scale: tuple[float, float] = (1.1, 1.1)
    zone_radius: tuple[float, float] = (0.04, 0.04)
    degraded_fraction: float = 0.25
    normalization: str = "min_max"
    incomplete_fraction: float = 0.5
    """The fraction of negatives that are incomplete eyes. The rest are eyebrows and skin."""
    incomplete_margin: float = 1.0
    """The minimum offset of an incomplete eye, as a multiple of that at which the eye leaves the window."""
    selects_eyes: bool = True
    """Whether the variance filter's 30 eyes are selected for recall, or at random."""
    tunes_svm: bool = True
    """Whether the genetic algorithm determines C and gamma, or the published values are used."""

    def build_literal_choices(self) -> LiteralChoices:
        (x, y), (_, last_y) = self.get_zone_corners(ZONE.face_size, ZONE.eye_offset).tolist()
        # The two halves of the search region meet at the face's center, and hold whole blocks.
        width = round((FACE_SIDE // 2 - x) / BLOCK_SIDE) * BLOCK_SIDE
        height = round((last_y - y) / BLOCK_SIDE) * BLOCK_SIDE + WINDOW_HEIGHT
        zone = replace(ZONE, origin=(FACE_SIDE // 2 - width, y), size=(width, height))
        return replace(self.build_choices(zone), normalization=self.normalization)


def fit_literal_vf_svm(
    examples: Sequence[Example], options: VfSvmOptions, random: np.random.Generator, *, generations: int
) -> Arrays:
    """Return the literal recipe's arrays. The genetic algorithm cross-validates on every sample."""
    samples = sample_literal_windows(examples, options, random)
    eyes = samples.pixels[samples.is_eye][:_MAX_FILTER_FITTING_EYE_COUNT].reshape(
        -1, WINDOW_HEIGHT, WINDOW_WIDTH
    )
    variances = np.array([compute_variance_image(eye, literal=True) for eye in eyes])
    indices = _select_filter_eyes(variances) if options.selects_eyes else list(range(_FILTER_EYE_COUNT))
    projection = project_samples(normalize_windows(samples.pixels, options.normalization))
    penalty, gamma = PUBLISHED_PENALTY, PUBLISHED_GAMMA
    if options.tunes_svm:
        penalty, gamma = tune_svm(
            projection.weights,
            samples.is_eye,
            samples.subjects,
            random,
            generations=generations,
            gene_step=_GENE_STEP,
        )
    return {
        **options.build_literal_choices().to_arrays(),
        **fit_classifier(projection, samples.is_eye, penalty, gamma).to_arrays("literal"),
        # Equation 3.
        "literal_filter": variances[indices].mean(axis=0),
        "literal_c": np.array(penalty),
    }


def sample_literal_windows(
    examples: Sequence[Example], options: VfSvmOptions, random: np.random.Generator
) -> WindowSamples:
    """Return one negative for each eye, and one positive for each of the first 3,038. Gray is 0 to 1."""
    choices = options.build_literal_choices()
    pixels, is_eye, subjects = [], [], []
    eye_count = 0
    for example in degrade_examples(examples, options.degraded_fraction, random):
        transform = PatchTransform.from_box(choices.get_face_region(example.face), *ZONE.face_size)
        for eye in example.eyes.tolist():
            eye_count += 1
            offsets = {False: _sample_negative_offset(options, random)}
            if eye_count <= _POSITIVE_COUNT:
                offsets[True] = random.normal(0, _FRAMING_STD_PX, 2)
            for label, offset in offsets.items():
                origin = np.subtract(transform.to_patch(eye), ZONE.eye_offset) + offset
                pixels.append(
                    transform.move_origin(*origin).crop_frame(example.frame, *ZONE.window_size).ravel()
                )
                is_eye.append(label)
                subjects.append(example.source.subject)
    return WindowSamples(np.array(pixels, np.float32) / 255, np.array(is_eye), np.array(subjects))


def _sample_negative_offset(options: VfSvmOptions, random: np.random.Generator) -> Pixels:
    is_incomplete = random.random() < options.incomplete_fraction
    while True:
        offset = random.uniform(-1, 1, 2) * (
            _MAX_INCOMPLETE_OFFSET_PX if is_incomplete else _MAX_NEGATIVE_OFFSET_PX
        )
        if is_incomplete and (abs(offset) > _INCOMPLETE_OFFSET_PX * options.incomplete_margin).any():
            return offset
        if not is_incomplete and abs(offset[1]) > _MAX_INCOMPLETE_OFFSET_PX[1]:
            return offset


def _select_filter_eyes(variances: Pixels) -> list[int]:
    """Return the indices of 30 eyes whose mean passes the most `variances`, by greedy forward selection."""

    def normalize_rows(rows: Pixels) -> Pixels:
        return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9))

    centered = variances.reshape(len(variances), -1) - variances.mean(axis=(1, 2))[:, None]
    unit_eyes, candidates = normalize_rows(centered), centered[:_FILTER_CANDIDATE_COUNT]
    selected: list[int] = []
    while len(selected) < _FILTER_EYE_COUNT:
        correlations = normalize_rows(candidates + candidates[selected].sum(axis=0)) @ unit_eyes.T
        recalls = np.tanh((correlations - CORRELATION_THRESHOLD) / (2 * _THRESHOLD_SOFTNESS)).mean(axis=1)
        recalls[selected] = -np.inf
        selected.append(int(recalls.argmax()))
    return selected
