"""Compares each vectorized computation with a direct evaluation of the paper's equation."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from eye_detection_ros import Box
from eye_detection_ros.detection.classical import center_regression, centers, edge_pca, edges, locator, vf_svm
from eye_detection_ros.detection.classical.choices import LiteralChoices
from eye_detection_ros.imaging.frame import Frame

DEFAULT_CHOICES = LiteralChoices(zone=edge_pca.ZONE)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def iterate_pixels(height, width, stride=1):
    return itertools.product(range(0, height, stride), range(0, width, stride))


@pytest.mark.parametrize(("edge_fraction", "tolerance"), [(0.15, 1e-6), (0.004, 0.04)])
def test_each_vector_ends_on_the_nearest_edge(random, edge_fraction, tolerance):
    """OpenCV's distance is exact for the near edges of a face, and within 4% for far ones."""
    edge_map = np.uint8(random.random((30, 40)) < edge_fraction) * np.uint8(255)
    lengths, angles = edges.compute_vector_maps(edge_map)
    for y, x in iterate_pixels(30, 40):
        nearest = np.linalg.norm(np.argwhere(edge_map) - (y, x), axis=1).min()
        assert nearest - 1e-5 <= lengths[y, x] <= nearest * (1 + tolerance)
        end = y + lengths[y, x] * np.sin(angles[y, x]), x + lengths[y, x] * np.cos(angles[y, x])
        assert edge_map[round(end[0]), round(end[1])]


def test_an_image_without_edges_has_zero_vectors():
    assert not edges.compute_vector_maps(np.zeros((5, 7), np.uint8)).any()


def test_model_distances_are_equations_1_and_2(random):
    maps, model, means = (random.normal(size=shape) for shape in ((2, 9, 11), (2, 5, 5), (2, 25)))
    bases = random.normal(size=(2, 6, 25))

    def project_region(region, map_index):
        return np.array(
            [vector @ (region[map_index].ravel() - means[map_index]) for vector in bases[map_index]]
        )

    expected = [
        sum(
            np.linalg.norm(
                project_region(maps[:, y : y + 5, x : x + 5], map_index) - project_region(model, map_index)
            )
            for map_index in (0, 1)
        )
        for y, x in iterate_pixels(5, 7)
    ]
    np.testing.assert_allclose(edge_pca.compute_model_distances(maps, bases, model).ravel(), expected)


@pytest.mark.parametrize("stride", [1, 2])
def test_one_correlation_is_the_projection_followed_by_the_linear_rule(random, stride):
    maps, basis, rule = (random.normal(size=shape) for shape in ((3, 10, 11), (6, 60), (6,)))
    expected = [
        rule @ (basis @ maps[:, y : y + 4, x : x + 5].ravel()) for y, x in iterate_pixels(7, 7, stride)
    ]
    actual = edge_pca.correlate_kernel(maps, (rule @ basis).reshape(3, 4, 5), stride)
    np.testing.assert_allclose(actual.ravel(), expected)


def test_the_variance_image_is_equations_1_and_2(random):
    gray = random.random((24, 48), np.float32)
    blocks = [gray[y : y + 3, x : x + 3] for y, x in iterate_pixels(24, 48, 3)]
    expected = [((block - block.mean()) ** 2).sum() / 9 for block in blocks]
    np.testing.assert_allclose(vf_svm.compute_variance_image(gray, literal=True).ravel(), expected, atol=1e-6)


def test_filter_correlations_are_equation_4(random):
    variances, variance_filter = random.random((11, 20), np.float32), random.random((8, 16), np.float32)
    windows = [variances[y : y + 8, x : x + 16] for y, x in iterate_pixels(4, 5)]
    expected = [
        ((w - w.mean()) * (variance_filter - variance_filter.mean())).mean()
        / np.sqrt(w.var() * variance_filter.var())
        for w in windows
    ]
    np.testing.assert_allclose(vf_svm.correlate_filter(variances, variance_filter), expected, atol=1e-4)


def test_the_literal_filter_passes_correlations_above_0_3_or_else_the_best():
    assert set(vf_svm.select_candidates(np.array([0.31, 0.3, 0.9, -0.5]), literal=True)) == {0, 2}
    assert set(vf_svm.select_candidates(np.array([0.1, 0.2, -0.5]), literal=True)) == {1}


def test_windows_are_48_by_24_and_3_pixels_apart(random):
    gray = random.random((30, 57), np.float32)
    expected = [gray[y : y + 24, x : x + 48].ravel() for y, x in iterate_pixels(7, 10, 3)]
    np.testing.assert_array_equal(vf_svm.extract_windows(gray, np.arange(12)), expected)


def test_margins_are_equations_9_and_10(random):
    shapes = ((4, 30), (30,), (30, 5), (5, 12), (12,))
    windows, mean, basis, support, duals = (random.normal(size=shape).astype(np.float32) for shape in shapes)
    width = 9.0
    classifier = vf_svm.Classifier(mean, basis, support, duals, np.float32(0.4), np.float32(1 / width**2))
    expected = [
        sum(
            dual * np.exp(-np.sum((point - vector) ** 2) / width**2)
            for dual, vector in zip(duals, support.T, strict=True)
        )
        for point in (windows - mean) @ basis
    ]
    np.testing.assert_allclose(classifier.compute_margins(windows), np.add(expected, 0.4), atol=1e-4)


def test_the_selected_line_has_the_median_of_the_three_highest_counts():
    edge_map = np.zeros((40, 40), bool)
    edge_map[15, 9:32:2] = edge_map[19, 9:28:2] = edge_map[23, 9:24:2] = True
    assert centers.intersect_median_lines(edge_map, np.s_[13:28, 8:33])[0] == 19
    assert centers.intersect_median_lines(edge_map.T, np.s_[8:33, 13:28])[1] == 19


@pytest.mark.parametrize(
    ("center", "shape", "expected_area"),
    [
        ((17, 20), (5, 4), np.s_[15:20, 18:22]),
        ((0, 99), (5, 4), np.s_[10:15, 26:30]),
        ((17, 20), (25, 25), np.s_[10:25, 10:30]),
    ],
)
def test_an_area_is_shifted_and_cropped_into_its_bounds(center, shape, expected_area):
    assert centers.get_area(center, shape, np.s_[10:25, 10:30]) == expected_area


def test_relative_thresholds_make_edges_independent_of_contrast():
    step = np.zeros((20, 20), np.uint8)
    step[:, 10:] = 12
    relative = replace(DEFAULT_CHOICES, relative_thresholds=True)
    assert not edges.detect_edges(step, edges.STRONG_THRESHOLDS, DEFAULT_CHOICES).any()
    for image in (step, step * 20):
        assert edges.detect_edges(image, edges.STRONG_THRESHOLDS, relative).any(axis=1).all()


@pytest.mark.parametrize("normalization", ["min_max", "z_score"])
def test_normalized_windows_are_independent_of_gain_and_offset(random, normalization):
    windows = random.random((3, 1152), np.float32)
    expected = vf_svm.normalize_windows(windows, normalization)
    np.testing.assert_allclose(
        vf_svm.normalize_windows(windows / 2 + 0.2, normalization), expected, atol=0.01
    )


def test_a_confined_center_ignores_a_darker_eyebrow_above_the_lower_area():
    gray = draw_irises(((58, 30), 60), ((46, 30), 0), ((60, 60), 60))
    choices = replace(DEFAULT_CHOICES, iris_area_shape=(25, 25))
    free, _ = centers.estimate_centers(gray, (60, 30), (60, 60), choices)
    confined, _ = centers.estimate_centers(gray, (60, 30), (60, 60), replace(choices, confines_center=True))
    assert free.iris[0] < 50
    assert confined.iris == (58, 30)


def draw_irises(*irises):
    rows, columns = np.indices((150, 90))
    gray = np.full((150, 90), 200, np.uint8)
    for (row, column), level in irises:
        gray[((rows - row) / 4.2) ** 2 + ((columns - column) / 3.2) ** 2 <= 1] = level
    return gray


def test_literal_center_localization_ends_at_the_center_of_each_iris():
    right, left = centers.estimate_centers(
        draw_irises(((58, 31), 30), ((59, 60), 30)), (60, 28), (60, 62), DEFAULT_CHOICES
    )
    assert (right.iris, left.iris) == ((58, 31), (59, 60))


@pytest.mark.parametrize("row", [54, 66])
def test_the_left_eye_is_searched_at_the_right_eyes_height(row):
    gray = draw_irises(((row, 30), 30), ((54, 56), 30), ((66, 66), 30))
    _, left = centers.estimate_centers(gray, (60, 30), (60, 61), DEFAULT_CHOICES)
    assert left.iris[0] == row


def test_joint_selection_prefers_a_level_eye_to_a_slightly_higher_scoring_eyebrow():
    right = locator.Candidates(np.array([[0.32, 0.40]]), np.array([3.0]))
    left = locator.Candidates(np.array([[0.68, 0.30], [0.68, 0.40]]), np.array([3.5, 3.0]))
    assert locator.select_independently(right, left)[1].tolist() == [0.68, 0.30]
    np.testing.assert_allclose(locator.select_jointly(right, left), [[0.32, 0.40], [0.68, 0.40]], atol=0.01)


@pytest.mark.parametrize("zone", [edge_pca.ZONE, vf_svm.ZONE])
@pytest.mark.parametrize(("left", "mirrored"), [(False, False), (True, False), (True, True)])
def test_window_positions_match_the_cropped_pixels(zone, left, mirrored):
    face = Box(20, 10, 150, 150)
    ramps = np.indices((200, 200), np.float32)[::-1]
    crops = [
        zone.crop_frame(Frame(np.ascontiguousarray(ramp)), face, left=left, mirrored=mirrored)
        for ramp in ramps
    ]
    column_count, row_count = zone.grid_size
    x = np.interp(
        np.arange(column_count) * zone.stride + zone.eye_offset[0], np.arange(zone.size[0]), crops[0][0]
    )
    y = np.interp(
        np.arange(row_count) * zone.stride + zone.eye_offset[1], np.arange(zone.size[1]), crops[1][:, 0]
    )
    expected = [(column, row) for row in y for column in x]
    np.testing.assert_allclose(
        zone.get_eye_positions(left=left, mirrored=mirrored) * 150 + (20, 10), expected, atol=0.05
    )


def test_mirroring_a_face_swaps_the_two_eyes_features(portrait):
    """Training relies on it to double its samples. Blur at the crop boundary causes a small difference."""
    right, left = 203 + 100j, 246 + 104j
    original = center_regression.extract_features(Frame.from_array(portrait), (right, left), 1.0)
    flipped = Frame.from_array(np.ascontiguousarray(portrait[:, ::-1]))
    mirrored = center_regression.extract_features(
        flipped, (511 - left.conjugate(), 511 - right.conjugate()), 1.0
    )
    swapped = mirrored.reshape(center_regression.FEATURE_SHAPE)[:, ::-1].ravel()
    assert np.abs(swapped - original).mean() < 0.2 * np.abs(mirrored - original).mean()
