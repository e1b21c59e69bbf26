"""Accuracy floors for the shipped networks, which catch regressions in code or weights."""

import pytest

from eye_detection_ros import EyeDetector
from eye_detection_ros.evaluation.metrics import face_error, match_faces, success_rates
from eye_detection_ros.imaging.compressed import read_image
from eye_detection_ros.labels import read_labels
from eye_detection_ros.training.datasets.corpus import read_corpus_set

pytestmark = pytest.mark.slow


def test_bioid_pupils_are_located_with_misses_counted_as_failures(data_dir):
    detector, errors = EyeDetector(), []
    for frame in read_labels(data_dir / "test" / "bioid"):
        label = frame.faces[0].shift_by(-0.5)
        (face,) = match_faces([label], detector.detect(read_image(frame.image)))
        errors.append(face_error(face, label))
    rates = success_rates(errors, (0.025, 0.05, 0.10))
    assert len(errors) == 1521
    assert rates[0.025] >= 0.79
    assert rates[0.05] >= 0.97
    assert rates[0.10] >= 0.998


@pytest.mark.parametrize("expected_state", ["open", "closed"])
def test_both_eyes_of_web_portraits_get_the_labelled_state(data_dir, expected_state):
    detector, outcomes = EyeDetector(), []
    for frame in read_labels(data_dir / "test" / "open_closed"):
        if frame.faces[0].left_eye.state == expected_state:
            faces = detector.detect(read_image(frame.image))[:1]
            states = [eye.state for face in faces for eye in (face.right_eye, face.left_eye)]
            outcomes.append(states == [expected_state] * 2)
    assert len(outcomes) > 60
    assert sum(outcomes) / len(outcomes) >= 0.96


def test_at_most_one_percent_of_face_free_images_give_a_face(data_dir):
    detector = EyeDetector()
    images = [image for image in read_corpus_set(data_dir / "train", "no_faces") if image.split == "test"]
    assert sum(bool(detector.detect(image.decode_gray())) for image in images) <= len(images) / 100
