"""A real-valued genetic algorithm, and the SVM parameter search that uses it (Yu et al., section 2.3.3)."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.svm import SVC

from eye_detection_ros.imaging.frame import Pixels

GENERATION_COUNT = 100
_POPULATION_SIZE = 20
_FOLD_COUNT = 5
_BLEND_ALPHA = 0.25
_MUTATION_PROBABILITY = 0.1
# As a fraction of each gene's range.
_MUTATION_STD = 0.1
# Bounds of log10(C) and of log10(gamma * the mean squared distance between samples).
_SVM_BOUNDS = np.array([(-1.0, 2.0), (-1.5, 1.5)])


def maximize_fitness(
    compute_fitness: Callable[[Pixels], float],
    bounds: Pixels,
    random: np.random.Generator,
    *,
    generations: int,
) -> Pixels:
    """Return the fittest genes, by tournament selection, blend crossover, Gaussian mutation and elitism.

    `bounds` has one (low, high) row for each gene.
    """
    low, high = bounds.T
    population = random.uniform(low, high, (_POPULATION_SIZE, len(bounds)))
    scores = np.array([compute_fitness(genes) for genes in population])
    for _ in range(generations):
        indices, rival_indices = random.integers(_POPULATION_SIZE, size=(2, 2, _POPULATION_SIZE))
        parents, mates = population[
            np.where(scores[indices] >= scores[rival_indices], indices, rival_indices)
        ]
        children = parents + (mates - parents) * random.uniform(
            -_BLEND_ALPHA, 1 + _BLEND_ALPHA, parents.shape
        )
        is_mutated = random.random(children.shape) < _MUTATION_PROBABILITY
        children += is_mutated * random.normal(0, _MUTATION_STD * (high - low), children.shape)
        children[0] = population[scores.argmax()]
        population = np.clip(children, low, high)
        scores = np.array([compute_fitness(genes) for genes in population])
    return np.asarray(population[scores.argmax()])


def tune_svm(
    samples: Pixels,
    is_eye: Pixels,
    subjects: Pixels,
    random: np.random.Generator,
    *,
    generations: int,
    gene_step: float = 0.1,
) -> tuple[float, float]:
    """Return the C and gamma with the highest 5-fold cross-validation accuracy, with folds by subject.

    Their logarithms are rounded to multiples of `gene_step`, so similar chromosomes share one fitness.
    """
    samples = samples.astype(float)
    gamma_unit = 1 / max(2 * float(samples.var(axis=0).sum()), 1e-9)
    groups = subjects if len(set(subjects)) >= _FOLD_COUNT else np.arange(len(samples))
    folds = list(GroupKFold(_FOLD_COUNT).split(samples, groups=groups))

    @cache
    def cross_validate(log_c: float, log_gamma: float) -> float:
        svm = SVC(C=10**log_c, gamma=10**log_gamma * gamma_unit)
        return float(np.mean(cross_val_predict(svm, samples, is_eye, cv=folds) == is_eye))

    def round_genes(genes: Pixels) -> Pixels:
        return np.asarray(np.round(genes / gene_step) * gene_step)

    genes = maximize_fitness(
        lambda genes: cross_validate(*round_genes(genes)), _SVM_BOUNDS, random, generations=generations
    )
    log_c, log_gamma = round_genes(genes)
    return math.pow(10, log_c), math.pow(10, log_gamma) * gamma_unit
