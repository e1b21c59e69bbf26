"""Small training runs on one labeled image."""

import cv2
import numpy as np
import pytest

from eye_detection_ros import Box, Config
from eye_detection_ros.detection.classical.edge_pca import EdgePca
from eye_detection_ros.detection.classical.vf_svm import VfSvm
from eye_detection_ros.errors import InputError
from eye_detection_ros.evaluation.metrics import compute_eye_error
from eye_detection_ros.imaging.frame import Frame

pytest.importorskip("sklearn")

from sklearn.svm import SVC

from eye_detection_ros.training.classical import LITERAL_VIEW_COUNT, MIN_VIEW_COUNT, train_model
from eye_detection_ros.training.classical.examples import (
    SourceFace,
    generate_examples,
    read_source_faces,
    sample_balanced_faces,
)
from eye_detection_ros.training.classical.genetic import maximize_fitness, tune_svm
from eye_detection_ros.training.classical.literal_vf_svm import VfSvmOptions, sample_literal_windows
from eye_detection_ros.training.classical.vf_svm import fit_classifier, project_samples

HEADER = "image,right_x,right_y,left_x,left_y\n"


@pytest.fixture
def labels(tmp_path, portrait, portrait_eyes):
    cv2.imwrite(str(tmp_path / "face.png"), portrait)
    (tmp_path / "labels.csv").write_text(f"{HEADER}face.png,{','.join(map(str, np.ravel(portrait_eyes)))}\n")
    return tmp_path / "labels.csv"


@pytest.mark.slow
@pytest.mark.parametrize("locator_type", [EdgePca, VfSvm])
def test_a_model_trained_on_user_labels_loads_and_locates_those_eyes(
    locator_type, labels, portrait, portrait_eyes
):
    path = train_model(locator_type.NAME, labels, labels.with_name("custom.npz"), views=100, generations=1)
    locator = locator_type(Config().updated({f"{locator_type.NAME}_model": str(path)}))
    eyes = locator.locate(Frame.from_array(portrait), Box(172, 50, 116, 116))
    assert list(locator.model_hashes()) == ["custom.npz"]
    assert compute_eye_error([eye.center for eye in eyes], portrait_eyes) < 0.05
    literal = locator_type(Config(paper_recipe="literal").updated({f"{locator_type.NAME}_model": str(path)}))
    eyes = literal.locate(Frame.from_array(portrait), Box(166.5, 56.5, 116, 116))
    assert all(eye.region.contains(pupil) for eye, pupil in zip(eyes, portrait_eyes, strict=True))


@pytest.mark.slow
def test_the_seed_determines_the_model(labels):
    def train_weights(seed):
        path = train_model(
            "edge_pca", labels, labels.with_name("m.npz"), seed=seed, views=MIN_VIEW_COUNT, generations=1
        )
        with np.load(path) as arrays:
            return arrays["improved_kernel"], arrays["literal_bases"]

    for reference, repeated, other in zip(train_weights(1), train_weights(1), train_weights(2), strict=True):
        np.testing.assert_allclose(repeated, reference, atol=1e-6)
        assert not np.allclose(other, reference, atol=1e-4)


def test_the_literal_svm_gets_the_papers_sample_counts(labels):
    random = np.random.default_rng(0)
    examples = generate_examples(read_source_faces(labels), 1, random) * LITERAL_VIEW_COUNT
    samples = sample_literal_windows(examples, VfSvmOptions(degraded_fraction=0), random)
    assert np.bincount(samples.is_eye).tolist() == [3164, 3038]


def test_balanced_sampling_takes_equally_many_faces_of_each_label_quality():
    sources = [SourceFace(None, None, str(index), 1.0 if index < 5 else 0.4) for index in range(50)]
    sample = sample_balanced_faces(sources, 10, np.random.default_rng(0))
    assert len({source.subject for source in sample}) == 10
    assert sum(source.weight == 1.0 for source in sample) == 5


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (f"{HEADER}face.png,,,,\n", "no face"),
        (f"{HEADER}face.png,10,10,12,10\n", "8 px apart"),
        ("stamp_ns,right_x,right_y,left_x,left_y\n5,10,10,50,10\n", "image files"),
    ],
)
def test_unusable_labels_are_rejected(labels, text, expected_message):
    labels.write_text(text)
    with pytest.raises(InputError, match=expected_message):
        train_model("vf_svm", labels, labels.with_name("custom.npz"))
    assert not labels.with_name("custom.npz").exists()


def test_labels_outside_their_image_are_rejected(labels):
    labels.write_text(f"{HEADER}face.png,900,100,950,100\n")
    with pytest.raises(InputError, match=r"face\.png.*outside"):
        train_model("vf_svm", labels, labels.with_name("custom.npz"), views=MIN_VIEW_COUNT)


def test_the_genetic_algorithm_finds_the_higher_of_two_peaks():
    def compute_fitness(genes):
        return max(1 - np.linalg.norm(genes - (3, -1)), 0.3 - np.linalg.norm(genes - (-3, 1)))

    best = maximize_fitness(
        compute_fitness, np.array([(-5.0, 5.0), (-2.0, 2.0)]), np.random.default_rng(0), generations=100
    )
    assert best == pytest.approx((3, -1), abs=0.05)


def sample_disc(count):
    points = np.random.default_rng(count).normal(size=(count, 2)).astype(np.float32)
    return points, np.linalg.norm(points, axis=1) < 1.2


def test_tuning_finds_an_svm_that_separates_a_disc_from_its_surroundings():
    points, inside = sample_disc(150)
    penalty, gamma = tune_svm(points, inside, np.arange(150) // 5, np.random.default_rng(0), generations=2)
    assert SVC(C=penalty, gamma=gamma).fit(points, inside).score(*sample_disc(400)) > 0.93


def test_the_stored_classifier_matches_scikit_learns_decision_function():
    points, inside = sample_disc(100)
    penalty = 5.0
    classifier = fit_classifier(project_samples(points), inside, penalty, 0.5)
    weights = (points - classifier.mean) @ classifier.basis.astype(np.float32)
    svm = SVC(C=penalty, gamma=float(classifier.gamma)).fit(weights.astype(np.float16), inside)
    np.testing.assert_allclose(classifier.compute_margins(points), svm.decision_function(weights), atol=1e-3)
