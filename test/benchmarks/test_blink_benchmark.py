import pytest

from benchmarks import blinks
from eye_detection_ros import Config


def test_a_detection_in_an_unclear_span_is_ignored():
    detected = [(10, 12), (12, 13), (30, 31), (50, 51)]
    assert blinks.score_spans([(10, 13), (20, 22)], detected, unclear=[(31, 33), (40, 41)]) == (2, 3, 1)


def test_a_span_holds_its_first_and_last_index():
    assert blinks.find_spans([True, False, False, True, True]) == [(0, 0), (3, 4)]


@pytest.mark.slow
def test_the_event_logic_beats_every_fixed_threshold(data_dir):
    rows = blinks.measure_signals(blinks.BenchmarkRun(data_dir, Config(), with_peer=False)).splitlines()[2:]
    logic_f1, _, customary_f1, best_f1 = (float(row.split("|")[-2]) for row in rows)
    assert logic_f1 > best_f1 >= customary_f1
