"""Metrics that need no labels, and the memory that a stream takes."""

import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from eye_detection_ros import Config
from eye_detection_ros.evaluation.accumulators.candidate import MetricsAccumulator
from eye_detection_ros.evaluation.accumulators.totals import ScoringOptions
from eye_detection_ros.evaluation.ground_truth import GroundTruth
from eye_detection_ros.evaluation.metric_types import Histogram
from eye_detection_ros.evaluation.observations import Candidate, FrameId, Observation, StreamInfo
from eye_detection_ros.evaluation.timeline import MAX_BIN_COUNT, Sample, Timeline
from eye_detection_ros.imaging.frame import Frame


@pytest.mark.parametrize("driver_monitoring", ["true", "false"])
def test_coverage_and_blinks_need_no_labels(evaluate, bags, build_face, driver_monitoring):
    visible, closed, hidden = ([build_face(states=(state, state))] for state in ("open", "closed", "hidden"))
    bags.write("bag", {"/eyes": [visible] * 60 + [closed] * 4 + [visible] * 86 + [hidden] * 30 + [[]] * 20})
    metrics = evaluate("bag", "--recorded", f"--set=driver_monitoring={driver_monitoring}").metrics
    assert [metrics[key] for key in ("face_coverage", "eye_coverage", "face_losses")] == [0.9, 0.75, 1]
    assert metrics["blink_count"] == 1
    assert metrics["blinks_per_min"] == pytest.approx(60 / 6, rel=0.01)
    assert metrics["jitter"] == 0


def test_jitter_is_independent_of_steady_motion_and_dropped_frames(evaluate, bags, build_face):
    random = np.random.default_rng(0)
    results = []
    for index in range(900):
        right, left = np.array([(100, 100), (200, 100)]) + 0.3 * index + random.normal(0, 0.2, (2, 2))
        results.append([build_face(right, left)] if random.random() < 0.7 else None)
    bags.write("bag", {"/eyes": results})
    jitter = evaluate("bag", "--recorded").metrics["jitter"]
    assert jitter == pytest.approx(0.2 * math.sqrt(2) / 100, rel=0.08)


def test_recorded_results_are_compared_with_a_method_on_the_same_images(evaluate, bags, gray_portrait):
    bags.write("bag", {"/cam/image_raw": [gray_portrait] * 10, "/cam/eyes": [[]] * 10})
    recorded, computed = evaluate("bag", "--recorded", "--method", "network").document["candidates"]
    assert (recorded["name"], recorded["figures"]["face_coverage"]) == ("recorded", 0)
    assert computed["figures"]["face_coverage"] >= 0.5
    assert "cpu_mean_ms" not in recorded["figures"]


@pytest.mark.parametrize("option", ["--speed-topic", "--depth-topic"])
def test_missing_speed_or_depth_topic_is_an_error(evaluate, bags, gray_portrait, option):
    bags.write("bag", {"/image": [gray_portrait]})
    result = evaluate("bag", option, "/absent")
    assert result.status == 1
    assert "/absent" in result.stderr


def test_unreadable_recording_fails_the_command_but_others_are_scored(evaluate, write_drive):
    result = evaluate("absent.mcap", *write_drive(2))
    assert (result.status, result.metrics["frames"]) == (1, 21)
    assert "absent.mcap" in result.candidate["failures"][0]
    assert evaluate("absent.mcap").document is None


def test_truncated_bag_is_scored_with_a_warning(evaluate, write_drive):
    name, *options = write_drive(5, closed=[(3, 3.2)])
    storage_path = next(Path(name).glob("*.mcap"))
    storage_path.write_bytes(storage_path.read_bytes()[:-100])
    result = evaluate(storage_path, *options)
    assert result.metrics["blink_count"] == 1
    (warning,) = result.candidate["notes"]
    assert warning in result.stderr


def test_histogram_quantiles_are_within_the_stated_error():
    histogram = Histogram()
    for value in [*range(1001), math.nan]:
        histogram.add(value)
    quantiles = [histogram.compute_quantile(fraction) for fraction in (0, 0.5, 0.99)]
    assert quantiles == pytest.approx([0, 500, 990], rel=0.004)


def test_timeline_keeps_extremes_and_means_in_a_bounded_number_of_bins():
    timeline = Timeline(0)
    unknown = Sample(*[math.nan] * len(Sample._fields))
    for time_s in range(10_000):
        timeline.add(
            time_s * 10**9, unknown._replace(has_face=time_s < 5000, openness=0.1 if time_s == 77 else 0.8)
        )
    timeline.merge_bins(0)
    assert MAX_BIN_COUNT / 2 <= timeline.bin_count <= MAX_BIN_COUNT
    assert timeline.get_signal("has_face").mean.mean() == pytest.approx(0.5, abs=0.005)
    assert np.flatnonzero(timeline.get_signal("openness").minimum == 0.1) == [77 * 10**9 // timeline.bin_ns]
    assert np.isnan(timeline.get_signal("speed_kmh").mean).all()


@pytest.mark.slow
def test_peak_memory_does_not_grow_with_the_frame_count(build_face):
    faces = [[build_face()], [build_face()], [build_face(left=(210, 100))], []]
    stream, step_ns, frame = StreamInfo("long.mcap", "/image"), 10**8, Frame(np.zeros((48, 64), np.uint8))

    def measure_peak_bytes(frame_count):
        accumulator = MetricsAccumulator(
            Candidate("a", Config()), GroundTruth([], [], []), ScoringOptions(), 2
        )
        tracemalloc.start()
        accumulator.add_recording(
            Observation(
                FrameId(stream, index, index * step_ns, index * step_ns),
                faces[index % 4],
                (64, 48),
                step_ns,
                frame=frame,
                cpu_ms=1,
            )
            for index in range(frame_count)
        )
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(list(accumulator.failure_cases)) == 4
        return peak_bytes

    assert measure_peak_bytes(4000) < 1.1 * measure_peak_bytes(500)
