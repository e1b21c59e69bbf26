"""The SVM's accuracy on held-out windows, and its sensitivity to C and gamma (Yu et al., section 4.4)."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.svm import SVC

from benchmarks.report import format_table, format_value
from eye_detection_ros import Config
from eye_detection_ros.detection.classical.model_file import get_model_path
from eye_detection_ros.detection.classical.vf_svm import VfSvm, normalize_windows
from eye_detection_ros.training.classical.examples import (
    generate_examples,
    read_dataset_faces,
    sample_balanced_faces,
)
from eye_detection_ros.training.classical.literal_vf_svm import (
    PUBLISHED_GAMMA,
    PUBLISHED_PENALTY,
    VfSvmOptions,
    sample_literal_windows,
)
from eye_detection_ros.training.classical.vf_svm import WindowSamples, sample_improved_windows

# Two positives and two negatives from each face give the paper's 4,000 training and 2,000 test samples.
_FACE_COUNTS = {"train": 1000, "held_out": 500}
_PENALTIES = np.logspace(-1, 2, 7).tolist()
_GAMMA_FACTORS = np.logspace(-1.5, 1.5, 7).tolist()


def format_svm_table(train_directory: Path, config: Config, *, limit: int | None) -> str:
    """Tabulate both recipes' classifiers beside the published one."""
    rows = []
    for recipe in ("literal", "improved"):
        locator, penalty = _load_recipe(config, recipe)
        classifier, samples = locator.classifier, _sample_windows(locator, train_directory, "held_out", limit)
        accuracy = 100 * float(np.mean((classifier.compute_margins(samples.pixels) > 0) == samples.is_eye))
        parameters = f"{penalty:.3g}", f"{float(classifier.gamma):.3g}"
        rows.append([recipe, *classifier.support_vectors.shape, *parameters, format_value(accuracy, "%", 1)])
    rows.append(["published", 21, "", f"{PUBLISHED_PENALTY:.3g}", f"{PUBLISHED_GAMMA:.3g}", "98.25%"])
    return format_table(["SVM", "Components", "Support vectors", "C", "Gamma", "Held-out accuracy"], rows)


def plot_sensitivity(train_directory: Path, config: Config, *, limit: int | None) -> Figure:
    """Vary each parameter of the literal SVM, with the other at the genetic algorithm's value."""
    locator, penalty = _load_recipe(config, "literal")
    classifier, gamma = locator.classifier, float(locator.classifier.gamma)
    sample_sets = [_sample_windows(locator, train_directory, split, limit) for split in _FACE_COUNTS]
    datasets = [((each.pixels - classifier.mean) @ classifier.basis, each.is_eye) for each in sample_sets]
    gammas = [gamma * factor for factor in _GAMMA_FACTORS]
    figure = Figure((9, 3), layout="constrained")
    penalty_axes, gamma_axes = figure.subplots(1, 2)
    for axes, name, selected, values, svms in (
        (penalty_axes, "C", penalty, _PENALTIES, [SVC(C=value, gamma=gamma) for value in _PENALTIES]),
        (gamma_axes, "gamma", gamma, gammas, [SVC(C=penalty, gamma=value) for value in gammas]),
    ):
        fitted_svms = [svm.fit(*datasets[0]) for svm in svms]
        axes.semilogx(values, [[100 * svm.score(*data) for data in datasets] for svm in fitted_svms], ".-")
        axes.axvline(selected, color="gray", linestyle=":")
        axes.set(xlabel=name, ylabel="Accuracy, %")
        axes.grid(alpha=0.3)
    penalty_axes.legend(["training", "held-out subjects", "genetic algorithm"])
    return figure


def _load_recipe(config: Config, recipe: str) -> tuple[VfSvm, float]:
    """Return the locator of `recipe` and its penalty factor C."""
    locator = VfSvm(config.updated({"paper_recipe": recipe}))
    with np.load(get_model_path(locator.NAME, config.vf_svm_model)) as stored:
        return locator, float(stored[f"{recipe}_c"])


def _sample_windows(locator: VfSvm, train_directory: Path, split: str, limit: int | None) -> WindowSamples:
    """Sample normalized windows of `split` in the same way as the training of the locator's recipe."""
    random = np.random.default_rng(1)
    sources, count = (
        read_dataset_faces(train_directory, split),
        min(_FACE_COUNTS[split], limit or _FACE_COUNTS[split]),
    )
    if not locator.literal:
        return sample_improved_windows(
            generate_examples(sources, count, random), locator.variance_filter, random
        )
    examples = generate_examples(sample_balanced_faces(sources, count, random), count, random, degrade=False)
    samples = sample_literal_windows(examples, VfSvmOptions(), random)
    return samples._replace(pixels=normalize_windows(samples.pixels, locator.choices.normalization))
