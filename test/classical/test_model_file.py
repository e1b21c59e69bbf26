"""Loading and validation of the classical methods' model files."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eye_detection_ros import Box, Config
from eye_detection_ros.detection.classical.choices import LiteralChoices
from eye_detection_ros.detection.classical.edge_pca import EdgePca
from eye_detection_ros.detection.classical.model_file import get_model_path
from eye_detection_ros.detection.classical.vf_svm import Classifier, VfSvm
from eye_detection_ros.errors import ModelError
from eye_detection_ros.imaging.frame import Frame

# Trained by release 0.1.0 on 60 views of the portrait.
FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "release_0_1_0" / "models"
# That release's output with those files: each eye's center (x, y) and region (x, y, width, height).
FORMAT_1_RESULTS = {
    (EdgePca, "literal"): [
        [203.23, 100.19, 184.54, 86.66, 32.22, 19.33],
        [253.5, 88.59, 227.08, 81.25, 32.22, 19.33],
    ],
    (EdgePca, "improved"): [
        [203.06, 100.59, 186.9, 90.89, 32.33, 19.4],
        [246.11, 102.94, 229.94, 93.24, 32.33, 19.4],
    ],
    (VfSvm, "literal"): [
        [203.23, 100.19, 187.96, 93.04, 27.84, 13.92],
        [245.77, 102.51, 231.46, 94.78, 27.84, 13.92],
    ],
    (VfSvm, "improved"): [
        [203.06, 100.59, 189.1, 93.61, 27.93, 13.97],
        [246.11, 102.94, 232.14, 95.96, 27.93, 13.97],
    ],
}


@pytest.mark.parametrize(("locator_type", "recipe"), FORMAT_1_RESULTS)
def test_a_format_1_model_gives_the_released_results(locator_type, recipe, portrait):
    path = FORMAT_1_DIRECTORY / f"{locator_type.NAME}.npz"
    locator = locator_type(Config(paper_recipe=recipe).updated({f"{locator_type.NAME}_model": str(path)}))
    eyes = locator.locate(Frame.from_array(portrait), Box(166.5, 56.5, 116, 116))
    actual = [[*eye.center, *eye.region] for eye in eyes]
    np.testing.assert_allclose(actual, FORMAT_1_RESULTS[locator_type, recipe], atol=0.1)


def test_a_classifier_is_written_under_the_array_names_of_format_1():
    with np.load(FORMAT_1_DIRECTORY / "vf_svm.npz") as stored:
        arrays = Classifier.from_arrays(stored, "improved").to_arrays("improved")
        assert len(arrays) == 6
        for name, array in arrays.items():
            np.testing.assert_array_equal(array, stored[name])


def test_literal_choices_survive_a_round_trip_through_arrays():
    choices = LiteralChoices(
        zone=replace(VfSvm.DEFAULT_ZONE, origin=(3, 4), size=(60, 30), eye_offset=(23.5, 14)),
        box_scale=(0.75, 1.25),
        mirrors_left_eye=True,
        relative_thresholds=True,
        threshold_scale=1.5,
        confines_center=True,
        iris_area_shape=(9, 11),
        iris_shape=(5, 3),
        normalization="z_score",
    )
    assert LiteralChoices.from_arrays(choices.to_arrays(), VfSvm.DEFAULT_ZONE) == choices


@pytest.mark.parametrize("locator_type", [EdgePca, VfSvm])
def test_the_model_hash_is_the_sha256_of_the_file(locator_type):
    path = get_model_path(locator_type.NAME, "")
    assert locator_type(Config()).model_hashes() == {path.name: hashlib.sha256(path.read_bytes()).hexdigest()}


def get_load_error(path):
    """Return the error message without `path`, which contains the test's name."""
    with pytest.raises(ModelError, match=re.escape(f"vf_svm_model {path}")) as raised:
        VfSvm(Config(vf_svm_model=str(path)))
    return str(raised.value).replace(str(path), "")


def test_a_missing_model_is_rejected_with_the_system_error(tmp_path):
    assert "No such file" in get_load_error(tmp_path / "none.npz")
    assert "Is a directory" in get_load_error(tmp_path)


def test_a_model_of_the_other_method_is_rejected():
    assert "edge_pca" in get_load_error(get_model_path("edge_pca", ""))


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda _: b"",
        lambda _: b"text",
        lambda content: content[:5000],
        lambda content: content[:9000] + bytes(99) + content[9099:],
    ],
    ids=["empty", "text", "truncated", "overwritten"],
)
def test_a_corrupt_model_is_rejected(tmp_path, corrupt_content):
    path = tmp_path / "model.npz"
    path.write_bytes(corrupt_content(get_model_path("vf_svm", "").read_bytes()))
    assert "corrupt" in get_load_error(path)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"version": 99}, "version 99"),
        ({"improved_duals": np.ones(3)}, "improved_duals has shape"),
        ({"improved_bias": np.ones(3)}, "improved_bias has shape"),
        ({"improved_bias": np.nan}, "improved_bias contains NaN"),
        ({"literal_zone": np.array([190, 0, 60, 60])}, "literal_zone"),
        ({"literal_zone": np.array([0, 0, 10, 60])}, "literal_zone"),
        ({"literal_zone": None}, "literal_zone"),
        ({"literal_box_scale": np.zeros(2)}, "literal_box_scale"),
        ({"literal_iris_shape": np.zeros(2)}, "literal_iris_shape"),
        ({"literal_normalization": -1}, "literal_normalization"),
        ({"improved_bias": None}, "improved_bias"),
        ({"improved_bias": np.array([{}], object)}, "pickle"),
    ],
)
def test_a_model_with_an_invalid_array_is_rejected(tmp_path, changes, expected_message):
    with np.load(get_model_path("vf_svm", "")) as shipped:
        arrays = {name: value for name, value in {**shipped, **changes}.items() if value is not None}
    np.savez(tmp_path / "model.npz", **arrays)
    assert expected_message in get_load_error(tmp_path / "model.npz")
