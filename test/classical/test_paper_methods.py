"""The shipped eye locators on real images."""

import math

import cv2
import numpy as np
import pytest

from eye_detection_ros import Box, Config
from eye_detection_ros.detection.classical.edge_pca import EdgePca
from eye_detection_ros.detection.classical.haar import HaarFaceDetector
from eye_detection_ros.detection.classical.vf_svm import VfSvm
from eye_detection_ros.evaluation.metrics import compute_eye_error, regions_correct
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.labels import LabelledFace, read_labels

FACE = Box(166.5, 56.5, 116, 116)
for_both_locators = pytest.mark.parametrize("locator_type", [EdgePca, VfSvm])


@for_both_locators
@pytest.mark.parametrize("scale", [0.7, 1, 4])
@pytest.mark.parametrize("face", [FACE, Box(175, 60, 104, 104), Box(158, 54, 128, 128)])
def test_the_pupils_are_located_at_any_scale_and_in_a_loose_or_tight_box(
    locator_type, scale, face, portrait, portrait_eyes
):
    frame = Frame.from_array(cv2.resize(portrait, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC))
    expected = ((np.array(portrait_eyes) + 0.5) * scale - 0.5).tolist()
    centers, regions = zip(*locator_type(Config()).locate(frame, Box(*np.multiply(face, scale))), strict=True)
    assert compute_eye_error(centers, expected) < 0.05
    assert regions_correct(regions, LabelledFace.from_centers(*expected))


@for_both_locators
def test_the_pupils_are_located_at_a_quarter_of_the_brightness(locator_type, portrait, portrait_eyes):
    eyes = locator_type(Config()).locate(Frame.from_array(portrait // 4), FACE)
    assert compute_eye_error([eye.center for eye in eyes], portrait_eyes) < 0.05


@pytest.mark.parametrize(
    ("locator_type", "window_size", "face_size"),
    [(EdgePca, (25, 25), (90, 150)), (VfSvm, (48, 24), (200, 200))],
)
def test_a_literal_recipe_reports_the_papers_window_around_each_pupil(
    locator_type, window_size, face_size, portrait, portrait_eyes
):
    locator = locator_type(Config(paper_recipe="literal"))
    eyes = locator.locate(Frame.from_array(portrait), FACE)
    expected_size = np.divide(window_size, face_size) * locator.choices.box_scale * FACE.width
    assert compute_eye_error([eye.center for eye in eyes], portrait_eyes) < 0.1
    for eye, pupil in zip(eyes, portrait_eyes, strict=True):
        assert eye.region.contains(pupil)
        assert eye.region[2:] == pytest.approx(expected_size)


@for_both_locators
@pytest.mark.parametrize("recipe", ["improved", "literal"])
@pytest.mark.parametrize(
    "face", [Box(5, 5, 50, 50), Box(-40, -30, 90, 90), Box(500, 500, 40, 40), Box(9, 9, 1, 1)]
)
def test_a_box_without_a_face_still_gives_finite_eyes_and_regions_in_the_image(locator_type, recipe, face):
    locator = locator_type(Config(paper_recipe=recipe))
    noise = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8)
    for image in (noise, np.zeros_like(noise), np.full_like(noise, 255)):
        for center, region in locator.locate(Frame(image), face):
            assert all(map(math.isfinite, center))
            assert region == region.clipped(80, 60)


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "min_success_rate"), [("improved", 0.9), ("literal", 0.7)])
def test_each_recipe_reaches_an_accuracy_floor_on_a_sample_of_bioid(data_dir, recipe, min_success_rate):
    config = Config(paper_recipe=recipe)
    face_detector, locators = HaarFaceDetector(config), [EdgePca(config), VfSvm(config)]
    errors = []
    for labeled_frame in read_labels(data_dir / "test" / "bioid")[::30]:
        frame, label = (
            Frame(cv2.imread(str(labeled_frame.image), cv2.IMREAD_GRAYSCALE)),
            labeled_frame.faces[0].shift_by(-0.5),
        )
        faces = face_detector.find(frame)
        for locator in locators:
            eyes = locator.locate(frame, faces[0].box) if faces else None
            errors.append(
                compute_eye_error([eye.center for eye in eyes], label.centers) if eyes else math.inf
            )
    assert (np.reshape(errors, (-1, 2)) <= 0.10).mean(axis=0).min() >= min_success_rate
