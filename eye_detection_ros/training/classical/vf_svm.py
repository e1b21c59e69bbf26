"""Trains the classifier of `vf_svm`, and the improved recipe's variance filter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

from eye_detection_ros.detection.classical.model_file import Arrays
from eye_detection_ros.detection.classical.vf_svm import (
    IMPROVED_NORMALIZATION,
    WINDOW_HEIGHT,
    WINDOW_WIDTH,
    ZONE,
    Classifier,
    compute_variance_image,
    extract_windows,
    extract_zone,
    normalize_windows,
    propose_windows,
)
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.training.classical.examples import Example
from eye_detection_ros.training.classical.genetic import tune_svm

# One positive and one negative for each eye give about the paper's 6,202 samples.
_FACE_COUNT = 1600
_TUNING_SAMPLE_COUNT = 1000
_EXPLAINED_VARIANCE = 0.95
# Distances from the labeled eye, in fractions of the face box. Windows between the two are not sampled.
_MAX_POSITIVE_ERROR = 0.015
_MIN_NEGATIVE_ERROR = 0.035


class WindowSamples(NamedTuple):
    """Labeled windows, one in each row."""

    pixels: Pixels
    is_eye: Pixels
    subjects: Pixels


class Projection(NamedTuple):
    """A PCA, and the weights of the samples that it was fitted to."""

    mean: Pixels
    basis: Pixels
    weights: Pixels


def fit_improved_vf_svm(
    examples: Sequence[Example], random: np.random.Generator, *, generations: int
) -> Arrays:
    """Return the improved recipe's variance filter and classifier."""
    samples = sample_improved_windows(examples[:_FACE_COUNT], None, random)
    eyes = samples.pixels[samples.is_eye].reshape(-1, WINDOW_HEIGHT, WINDOW_WIDTH)
    # Equation 3.
    variance_filter = np.mean([compute_variance_image(eye, literal=False) for eye in eyes], axis=0)
    samples = sample_improved_windows(examples[:_FACE_COUNT], variance_filter, random)
    projection = project_samples(samples.pixels)
    subset = slice(_TUNING_SAMPLE_COUNT)
    penalty, gamma = tune_svm(
        projection.weights[subset],
        samples.is_eye[subset],
        samples.subjects[subset],
        random,
        generations=generations,
    )
    classifier = fit_classifier(projection, samples.is_eye, penalty, gamma)
    return {
        "improved_filter": variance_filter,
        "improved_c": np.array(penalty),
        **classifier.to_arrays("improved"),
    }


def sample_improved_windows(
    examples: Sequence[Example], variance_filter: Pixels | None, random: np.random.Generator
) -> WindowSamples:
    """Sample one positive and one negative from each zone. Negatives must pass `variance_filter`, if any."""
    pixels, subjects = [], []
    for example in examples:
        for left in (False, True):
            errors = example.compute_window_errors(ZONE, left=left, mirrored=left)
            gray = extract_zone(example.frame, example.face, ZONE, left=left, literal=False)
            negatives = np.flatnonzero(errors > _MIN_NEGATIVE_ERROR)
            if variance_filter is not None:
                negatives = np.intersect1d(negatives, propose_windows(gray, variance_filter, literal=False))
            if errors.min() < _MAX_POSITIVE_ERROR and negatives.size:
                pixels.append(extract_windows(gray, np.array([errors.argmin(), random.choice(negatives)])))
                subjects += [example.source.subject] * 2
    windows = normalize_windows(np.vstack(pixels), IMPROVED_NORMALIZATION)
    return WindowSamples(windows, np.arange(len(subjects)) % 2 == 0, np.array(subjects))


def project_samples(pixels: Pixels) -> Projection:
    """Return the principal components that explain 95% of the variance of `pixels` (section 2.3.2)."""
    mean = pixels.mean(axis=0)
    centered = pixels - mean
    variances, vectors = np.linalg.eigh(centered.T @ centered)
    count = int(np.searchsorted(np.cumsum(variances[::-1]), _EXPLAINED_VARIANCE * variances.sum())) + 1
    # float16 halves the file size. Rounding before the fit gives the SVM the weights that inference computes.
    basis = np.ascontiguousarray(vectors[:, ::-1][:, :count], np.float16)
    return Projection(mean, basis, (centered @ basis.astype(np.float32)).astype(np.float16))


def fit_classifier(projection: Projection, is_eye: Pixels, penalty: float, gamma: float) -> Classifier:
    """Fit an SVM with the penalty factor C `penalty` and the kernel parameter `gamma`."""
    svm = SVC(C=penalty, gamma=gamma).fit(projection.weights.astype(float), is_eye)
    return Classifier(
        mean=projection.mean,
        basis=projection.basis,
        support_vectors=np.ascontiguousarray(projection.weights[svm.support_].T),
        dual_coefficients=svm.dual_coef_[0].astype(np.float32),
        bias=np.array(svm.intercept_[0]),
        gamma=np.array(gamma),
    )
