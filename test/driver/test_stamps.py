import math

import pytest

from benchmarks.driver_simulation import CLOSED, SimulatedDrive

YEAR_S = 365 * 86400
JUMPS_S = [-YEAR_S, -10, -0.3, 0.7, 20, YEAR_S]
IRREGULAR_STAMPS = {
    "rounded seconds field": lambda true_ns: true_ns + (true_ns % 10**9 >= 5 * 10**8) * 10**9,
    "whole seconds": lambda true_ns: true_ns // 10**9 * 10**9,
    "tenths": lambda true_ns: true_ns // 10**8 * 10**8,
    "zero": lambda _: 0,
    "microseconds as nanoseconds": lambda true_ns: true_ns // 1000,
}


@pytest.mark.parametrize("jump_s", JUMPS_S)
def test_events_keep_their_timing_after_a_jump(drive, jump_s):
    drive.look(2)
    drive.shift_stamps(jump_s)
    assert {result.driver_state.visibility for result in drive.look(1)} == {"visible"}
    start_ns = drive.next_stamp_ns
    drive.look(1.5, CLOSED)
    drive.look(1)
    assert drive.ended_events == [("microsleep", pytest.approx(1.5, abs=drive.frame_s))]
    assert drive.events[0].start_ns == start_ns


@pytest.mark.parametrize("jump_s", JUMPS_S)
def test_an_alarm_continues_over_a_jump_that_adds_no_time(drive, jump_s):
    drive.look(2, CLOSED)
    drive.shift_stamps(jump_s)
    drive.look(2, CLOSED)
    drive.look(1)
    assert drive.ended_events == [("sleep", pytest.approx(4, abs=0.31))]


@pytest.mark.parametrize("name", IRREGULAR_STAMPS)
def test_the_receive_time_replaces_irregular_stamps(name):
    drive = SimulatedDrive(30)
    drive.convert_stamp, drive.replay_speed = IRREGULAR_STAMPS[name], 1
    drive.look(1)
    results = drive.look(8, CLOSED) + drive.look(1)
    assert drive.ended_events == [("unresponsive", pytest.approx(8, abs=0.04))]
    assert all(result.uses_receive_time for result in results)


@pytest.mark.parametrize("replay_speed", [0.1, 4, 50])
@pytest.mark.parametrize("name", [None, "rounded seconds field", "whole seconds"])
def test_durations_are_independent_of_replay_speed(name, replay_speed):
    drive = SimulatedDrive(30)
    drive.convert_stamp, drive.replay_speed = IRREGULAR_STAMPS.get(name, int), replay_speed
    drive.look(3)
    drive.look(2, CLOSED)
    drive.look(1)
    assert drive.ended_events == [("microsleep", pytest.approx(2, abs=0.04))]
    assert any(result.uses_receive_time for result in drive.results) == (name is not None)


def test_a_sleep_alarms_with_a_rounded_seconds_field_and_no_receive_time():
    drive = SimulatedDrive(30)
    drive.convert_stamp = IRREGULAR_STAMPS["rounded seconds field"]
    drive.look(1)
    assert drive.look(8, CLOSED)[-1].warning.level == "emergency"


def test_history_from_before_a_long_gap_is_discarded():
    drive = SimulatedDrive(10)
    drive.look(30)
    drive.drop_frames(3600)
    assert drive.look(1)[-1].driver_state.perclos_coverage < 0.02


@pytest.mark.parametrize("name", ["zero", "microseconds as nanoseconds"])
def test_stalled_stamps_without_a_receive_time_are_unavailable(drive, name):
    drive.convert_stamp = IRREGULAR_STAMPS[name]
    results = drive.look(1) + drive.look(2, CLOSED)
    assert {(result.driver_state.visibility, *result.warning[:2]) for result in results[3:]} == {
        ("bad_stamps", "unavailable", "bad_stamps")
    }
    assert not drive.events
    drive.convert_stamp = int
    assert drive.look(2)[-1].warning.level == "none"


def test_an_image_timeout_is_unavailable(drive):
    pipeline = drive.pipeline
    assert pipeline.get_warning(7, 0)[:2] == ("unavailable", "no_images")
    drive.look(10)
    assert pipeline.driver_state(7, 400_000_000).attention == "attentive"
    state = pipeline.driver_state(7, 600_000_000)
    assert state[:6] == (7, drive.state.stamp_ns, 0, "no_images", "unknown", "unknown")
    assert math.isnan(state.perclos)
    assert pipeline.get_warning(7, 600_000_000)[:3] == ("unavailable", "no_images", "unknown")


@pytest.mark.parametrize(
    ("details", "cause"), [({"openness": CLOSED}, "sleep"), ({"gaze_deg": (40, 0)}, "long_glance")]
)
def test_an_image_timeout_does_not_end_an_alarm(drive, details, cause):
    drive.look(3.5, **details)
    assert drive.pipeline.driver_state(0, 3600 * 10**9).visibility == "no_images"
    assert drive.pipeline.get_warning(0, 3600 * 10**9)[:2] == ("warning", cause)


def test_a_slow_stream_is_unavailable_and_still_raises_a_sleep():
    drive = SimulatedDrive(1)
    assert drive.look(8)[-1].warning[:2] == ("unavailable", "frame_loss")
    assert drive.look(4, CLOSED)[-1].warning.cause == "sleep"


@pytest.mark.parametrize(("dropped_count", "level"), [(1, "none"), (9, "unavailable")])
def test_heavy_transport_loss_is_unavailable(dropped_count, level):
    drive = SimulatedDrive(30 / (1 + dropped_count))
    while drive.time_s < 10:
        drive.pipeline.report_dropped_frames(dropped_count)
        drive.look(drive.frame_s)
    assert drive.warning.level == level
