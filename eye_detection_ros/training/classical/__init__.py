"""Trains the two published methods with scikit-learn."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eye_detection_ros.detection.classical.model_file import Arrays, save_arrays
from eye_detection_ros.errors import ConfigError
from eye_detection_ros.training.classical.center_regression import fit_center_regression
from eye_detection_ros.training.classical.edge_pca import fit_improved_edge_pca
from eye_detection_ros.training.classical.examples import (
    SourceFace,
    generate_examples,
    read_source_faces,
    sample_balanced_faces,
)
from eye_detection_ros.training.classical.genetic import GENERATION_COUNT
from eye_detection_ros.training.classical.literal_edge_pca import EdgePcaOptions, fit_literal_edge_pca
from eye_detection_ros.training.classical.literal_vf_svm import VfSvmOptions, fit_literal_vf_svm
from eye_detection_ros.training.classical.vf_svm import fit_improved_vf_svm

__all__ = ["GENERATION_COUNT", "METHODS", "MIN_VIEW_COUNT", "VIEW_COUNT", "fit_literal_recipe", "train_model"]

METHODS = ("edge_pca", "vf_svm")
VIEW_COUNT = 15000
MIN_VIEW_COUNT = 60
# Two eyes of each face give the 3,164 negative samples of Yu et al.
LITERAL_VIEW_COUNT = 1582
_LOG = logging.getLogger(__name__)


def train_model(
    method: str,
    data: Path,
    output: Path,
    *,
    seed: int = 0,
    views: int = VIEW_COUNT,
    generations: int = GENERATION_COUNT,
) -> Path:
    """Train both recipes of `method`, and return `output`.

    Args:
        method: One of `METHODS`.
        data: The directory of training archives, or any label source that `read_labels` accepts.
        output: The `.npz` file to write, for the parameter `<method>_model`.
        seed: The seed of all random sampling.
        views: The number of augmented views of the labeled faces.
        generations: The genetic algorithm's generation count.

    Raises:
        ConfigError: If `method` is unknown or `views` is below `MIN_VIEW_COUNT`.
        InputError: If `data` is unreadable or has no usable face.
        OutputError: If `output` cannot be written.
    """
    if method not in METHODS:
        raise ConfigError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    if views < MIN_VIEW_COUNT:
        raise ConfigError(f"views must be at least {MIN_VIEW_COUNT}, got {views}")
    sources = read_source_faces(data)
    random = np.random.default_rng(seed)
    _LOG.info("generating %d augmented views of %d faces", views, len(sources))
    examples = generate_examples(sources, views, random)
    _LOG.info("fitting the center regression")
    regression_arrays = fit_center_regression(examples, random)
    _LOG.info("fitting the improved window search")
    if method == "edge_pca":
        improved_arrays = fit_improved_edge_pca(examples, random)
    else:
        improved_arrays = fit_improved_vf_svm(examples, random, generations=generations)
    _LOG.info("fitting the literal recipe")
    literal_arrays = fit_literal_recipe(
        method, sources, seed=seed, view_count=min(views, LITERAL_VIEW_COUNT), generations=generations
    )
    save_arrays(output, method, {**literal_arrays, **improved_arrays, **regression_arrays})
    return output


def fit_literal_recipe(
    method: str,
    sources: Sequence[SourceFace],
    *,
    seed: int = 0,
    view_count: int = LITERAL_VIEW_COUNT,
    generations: int = GENERATION_COUNT,
) -> Arrays:
    """Return the arrays of the literal recipe of `method`. They do not depend on the improved recipe's."""
    random = np.random.default_rng(seed)
    examples = generate_examples(
        sample_balanced_faces(sources, view_count, random), view_count, random, degrade=False
    )
    if method == "edge_pca":
        return fit_literal_edge_pca(examples, EdgePcaOptions(), random, generations=generations)
    return fit_literal_vf_svm(examples, VfSvmOptions(), random, generations=generations)
