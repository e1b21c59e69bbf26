"""The benchmark's measurements, checked on two drawn pupils with a detector whose errors are known."""

import csv
import math
from collections import deque
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from benchmarks import report
from benchmarks.accuracy import directions, occluders, rows, scenes, streams
from benchmarks.accuracy.__main__ import format_line, measure_row, read_values, store_values
from benchmarks.accuracy.trial import Samples, Trial
from eye_detection_ros import Box, Eye, EyeDetector, EyeState, Face, Gaze, HeadPose, Point


@pytest.fixture(scope="module")
def dots():
    eyes = np.array([[150.0, 120.0], [230.0, 126.0]])
    image = np.full((286, 384), 200, np.uint8)
    for eye in eyes:
        cv2.circle(image, eye.astype(int).tolist(), 8, 0, -1)
    return scenes.Portrait(image, eyes)


def find_dark_spots(image):
    centroids = cv2.connectedComponentsWithStats((image < 100).view(np.uint8))[3]
    return np.array(sorted(centroids[1:].tolist()))


class DotTracker:
    def __init__(self, delay_frames=0, jitter_px=0.0):
        self.history = deque(maxlen=delay_frames + 1)
        self.jitter_px = jitter_px

    def track(self, image, _stamp_ns):
        self.history.append(find_dark_spots(image))
        self.jitter_px *= -1
        centers = [Point(x + self.jitter_px, y) for x, y in self.history[0]]
        box = Box.from_center(np.mean(centers, axis=0), 170, 170)
        return [Face(1, box, 1, *(Eye(center, box, EyeState.OPEN, 1, 1, None) for center in centers))]


def create_trial(portrait, **errors):
    samples = SimpleNamespace(read_portraits=lambda _max_count: [portrait])
    return Trial(samples, np.random.default_rng(0), DotTracker(**errors))


@pytest.mark.parametrize(
    "transform",
    [
        scenes.make_distant,
        scenes.make_close_up,
        scenes.apply_roll,
        scenes.crop_at_brow,
        lambda portrait, _: scenes.paste_head(
            portrait, np.full((720, 1280), 180, np.uint8), 40, (1200.5, 50)
        ),
    ],
)
def test_labels_move_with_the_pixels(dots, transform):
    transformed = transform(dots, np.random.default_rng(1))
    assert find_dark_spots(transformed.image) == pytest.approx(transformed.eyes, abs=0.25)


@pytest.mark.parametrize("side", [0, 1])
def test_an_occluder_covers_only_its_own_eye(dots, side):
    random, textures = np.random.default_rng(0), [np.full((9, 9), 150, np.uint8)]
    for _ in range(12):
        image = occluders.cover_eye(dots, side, textures, random).image
        levels = [image[y - 3 : y + 4, x - 3 : x + 4].mean() for x, y in dots.eyes.astype(int)]
        assert levels[side] > 10
        assert levels[1 - side] == 0


def test_jitter_is_relative_to_the_eye_distance(dots):
    assert streams.measure_jitter(create_trial(dots, jitter_px=0.64)) == pytest.approx([1.0], abs=0.03)


@pytest.mark.parametrize("delay_frames", [0, 2])
def test_lag_equals_the_trackers_delay(dots, delay_frames):
    large_ms, _, small_ms = streams.measure_lag(create_trial(dots, delay_frames=delay_frames))
    assert large_ms == pytest.approx(delay_frames * 1000 / 30, abs=0.5)
    assert small_ms == pytest.approx(delay_frames * 1000 / 30, abs=3)


def test_a_tracker_one_frame_behind_mislocates_every_jump(dots):
    assert streams.measure_jumps(create_trial(dots)) == [0, 0]
    assert streams.measure_jumps(create_trial(dots, delay_frames=1)) == [100, 0]


def test_gaze_metrics_recover_a_known_gain(tmp_path):
    labels_deg = [(10, 0), (-10, 0), (0, 20), (0, -20)]
    cv2.imwrite(str(tmp_path / "face.png"), np.zeros((4, 4), np.uint8))
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        header = ("image", "gaze_yaw_deg", "gaze_pitch_deg", "head_yaw_deg")
        csv.writer(file).writerows([header, *(("face.png", *gaze, 3) for gaze in labels_deg)])
    gazes = iter(np.radians(labels_deg) * (1, 0.5))
    detector = SimpleNamespace(
        detect=lambda _: [SimpleNamespace(gaze=Gaze(*next(gazes)), head_pose=HeadPose(0, 0, 0))]
    )
    trial = Trial(SimpleNamespace(get_gaze_dir=lambda: tmp_path, subsample=list), None, detector)
    assert directions.measure_gaze(trial) == pytest.approx([5, 1, 0.5, 100, 3], abs=1e-4)


@pytest.mark.parametrize(
    ("goal", "value", "peer_value", "expected"),
    [
        (rows.require_at_least(99.9), 99.87, 0, False),
        (rows.require_at_least(97), math.nan, 0, False),
        (rows.ABOVE_PEER, 90, 90, False),
        (rows.ABOVE_PEER, 100, 100, True),
        (rows.BELOW_PEER, 0, 0, True),
        (rows.BELOW_PEER, 0, math.nan, None),
    ],
)
def test_only_a_measured_unrounded_value_meets_a_goal(goal, value, peer_value, expected):
    assert goal.is_met(value, peer_value) is expected


@pytest.mark.parametrize(
    ("goal", "value", "expected"),
    [(rows.HIGHER, 48.9, True), (rows.HIGHER, 49, False), (rows.LOWER, 51.1, True), (rows.LOWER, 40, False)],
)
def test_a_value_over_a_point_worse_than_the_release_is_flagged(goal, value, expected):
    assert ("regressed" in format_line(rows.Metric("", goal), value, 50, math.nan)[-1]) is expected


def test_storing_one_rows_values_keeps_the_others(tmp_path):
    path = tmp_path / "values.json"
    store_values(path, "test/pupils", [1.5])
    store_values(path, "test/gaze", [2.0, 3.0])
    assert read_values(path) == {"test/pupils": [1.5], "test/gaze": [2.0, 3.0]}


@pytest.mark.slow
def test_held_out_rows_run_without_test_data(data_dir, tmp_path):
    for name in ("train", "validation"):
        (tmp_path / name).symlink_to(data_dir / name)
    samples, detector = Samples(tmp_path, held_out=True, limit=1), EyeDetector()
    values = {name: measure_row(row, samples, detector) for name, row in rows.ROWS.items()}
    test_only = {"far_video", "print", "wild_pose", "open_closed", "cabin", "winks", "hand", "groups"}
    assert {name: len(each) for name, each in values.items()} == {
        name: 0 if name in test_only else len(row.metrics) for name, row in rows.ROWS.items()
    }
    assert {image.split for image in samples.read_face_free()} == {"held_out"}


def test_a_table_replaces_only_its_own_block_of_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- Speed -->\nold\n<!-- /Speed -->\nafter\n")
    report.publish_blocks({"Speed": report.format_table(["a"], [[1]])}, page)
    assert page.read_text() == "before\n<!-- Speed -->\n| a |\n|---|\n| 1 |\n<!-- /Speed -->\nafter\n"
    with pytest.raises(SystemExit, match="'Other'"):
        report.publish_blocks({"Speed": "new", "Other": ""}, page)
    assert "new" not in page.read_text()
