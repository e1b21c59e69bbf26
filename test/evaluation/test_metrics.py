import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eye_detection_ros import Box, Gaze, Lids, Point
from eye_detection_ros.evaluation import metrics
from eye_detection_ros.labels import LabelledEye, LabelledFace

LABEL = LabelledFace.from_centers((100, 100), (200, 100))


def build_regions(width, height, dx=0, label=LABEL):
    return [Box.from_center((x + dx, y), width, height) for x, y in label.centers]


def test_error_is_the_larger_eye_error_over_the_iod(build_face):
    assert metrics.face_error(build_face((101, 100), (203, 104)), LABEL) == pytest.approx(0.05)
    assert metrics.face_error(None, LABEL) == math.inf


def test_misses_count_as_failures():
    rates = metrics.success_rates([0.01, 0.05, 0.2, math.inf, math.nan])
    assert rates == {0.025: 0.2, 0.05: 0.4, 0.1: 0.4, 0.25: 0.6}


@pytest.mark.parametrize("box_side", [250, 300])
def test_the_papers_windows_pass_when_centered(box_side):
    assert metrics.regions_correct(build_regions(25 / 90 * box_side, 25 / 150 * box_side), LABEL)
    assert metrics.regions_correct(build_regions(48 / 200 * box_side, 24 / 200 * box_side), LABEL)


@pytest.mark.parametrize(
    ("width", "height", "dx"),
    [(36, 30, 0), (60, 16, 0), (60, 30, 12), (91, 30, 0), (70, 70, 0)],
    ids=["cuts a corner", "cuts a lid", "off center", "too wide", "too large"],
)
def test_a_region_that_cuts_the_eye_or_is_too_large_fails(width, height, dx):
    assert not metrics.regions_correct(build_regions(width, height, dx), LABEL)


def test_both_regions_must_pass():
    assert not metrics.regions_correct([build_regions(60, 30)[0], build_regions(60, 30, 20)[1]], LABEL)


def test_labelled_lids_replace_the_estimated_ones():
    wide = Lids(Point(65, 100), Point(120, 100), Point(100, 92), Point(100, 108))
    label = LabelledFace(LabelledEye(Point(100, 100), lids=wide), LABEL.left_eye)
    assert not metrics.regions_correct(build_regions(60, 30), label)
    assert metrics.regions_correct(build_regions(72, 30), label)


def test_an_eye_at_the_images_edge_needs_only_its_visible_part():
    clipped = [box.clipped(211, 300) for box in build_regions(60.1, 30)]
    assert metrics.regions_correct(clipped, LABEL, (211, 300))
    assert not metrics.regions_correct(clipped, LABEL)


def test_estimated_lids_rotate_with_the_head():
    right, _ = metrics.estimate_lids((100, 100), (100, 200))
    assert right.outer == pytest.approx((97.5, 82))
    assert right.upper == pytest.approx((107.5, 100))


def test_each_face_matches_only_its_nearest_label(build_face):
    nearest, duplicate, far = (
        build_face((101, 100), (201, 100)),
        build_face((110, 100), (210, 100)),
        build_face((900, 9), (950, 9)),
    )
    missed = LabelledFace.from_centers((400, 600), (450, 600))
    assert metrics.match_faces([missed, LABEL], [far, duplicate, nearest]) == [None, nearest]


def test_a_label_without_positions_takes_the_largest_unassigned_face(build_face):
    small, large = build_face((0, 0), (20, 0)), build_face((500, 0), (560, 0))
    matched = build_face((100, 100), (200, 100))
    state_only = LabelledFace(LabelledEye(), LabelledEye())
    assert metrics.match_faces([state_only, LABEL], [small, matched, large]) == [large, matched]


def test_a_closure_split_in_two_is_one_hit_and_one_false_alarm():
    assert metrics.match_events([(10, 50), (80, 90)], [(10, 15), (20, 50), (93, 95)]) == {0: 1}
    assert metrics.match_events([(80, 90)], [(93, 95)], slack=3) == {0: 0}
    score = metrics.EventScore(labelled=2, found=3, matched=1)
    assert (score.recall, score.precision, score.f1) == pytest.approx((1 / 2, 1 / 3, 2 / 5))


SPANS = st.lists(
    st.tuples(st.integers(0, 99), st.integers(0, 30)).map(lambda s: (s[0], s[0] + s[1])), max_size=9
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SPANS, SPANS, st.integers(0, 5))
def test_event_matching_is_one_to_one_and_maximal(labelled, detected, slack):
    matches = metrics.match_events(labelled, detected, slack=slack)
    assert len(set(matches.values())) == len(matches)
    for i, (start, end) in enumerate(labelled):
        for j, (other_start, other_end) in enumerate(detected):
            overlaps = other_start <= end + slack and start <= other_end + slack
            assert overlaps or matches.get(i) != j
            assert not overlaps or i in matches or j in matches.values()


def test_gaze_error_is_the_angle_between_directions():
    assert metrics.compute_gaze_error_rad(Gaze(0.1, 0), Gaze(-0.2, 0)) == pytest.approx(0.3)
    # At a pitch of 60 degrees, opposite yaws are 60 degrees apart across the pole.
    error_rad = metrics.compute_gaze_error_rad(Gaze(0, math.pi / 3), Gaze(math.pi, math.pi / 3))
    assert error_rad == pytest.approx(math.pi / 3)
    assert math.isnan(metrics.compute_gaze_error_rad(Gaze(math.nan, math.nan), Gaze(0, 0)))


def test_gain_is_the_regression_slope_and_ignores_a_bias():
    assert metrics.compute_gain([0, 1, 2], [5, 5.5, 6]) == pytest.approx(0.5)
    assert math.isnan(metrics.compute_gain([0.1, 0.1, 0.1], [1, 2, 3]))
