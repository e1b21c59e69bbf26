import math

import pytest

from benchmarks.driver_simulation import CLOSED, SimulatedDrive, build_face
from eye_detection_ros import Config
from eye_detection_ros.driver import DriverMonitor


@pytest.fixture
def drive():
    return SimulatedDrive(20)


def repeat_closure(drive, duration_s, closed_s, period_s=4.0, **details):
    for _ in range(round(duration_s / period_s)):
        drive.look(closed_s, CLOSED, **details)
        drive.look(period_s - closed_s)


def test_perclos_counts_closures_but_not_blinks(drive):
    for _ in range(9):
        for duration_s, openness in [(4, 0.8), (0.2, CLOSED), (3.8, 0.8), (2, CLOSED)]:
            drive.look(duration_s, openness)
    drive.look(1)
    assert drive.state.perclos == pytest.approx(0.2, abs=0.003)
    assert drive.state.perclos_coverage == 1
    assert drive.state.blink_rate_per_min == pytest.approx(6)
    drive.look(60)
    assert (drive.state.perclos, drive.state.blink_rate_per_min) == (0, 0)


def test_perclos_excludes_time_without_readable_eyes(drive):
    assert math.isnan(drive.look(4)[-1].driver_state.perclos)
    drive.look(20)
    drive.look(6, CLOSED)
    drive.play(20)
    drive.drop_frames(10)
    drive.look(drive.frame_s)
    assert drive.state.perclos == pytest.approx(6 / 30, abs=0.003)
    assert drive.state.perclos_coverage == pytest.approx(0.5, abs=0.003)


def test_perclos_is_weighted_by_time_not_by_frames():
    monitor = DriverMonitor(Config())
    for stamp_ms in [*range(0, 9000, 10), *range(9100, 12100, 100)]:
        _, state = monitor.update([build_face(0.8 if stamp_ms < 9000 else 0.0)], stamp_ms * 10**6, 640, 480)
    assert state.perclos == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(("baseline_s", "expected"), [(0.15, "drowsy"), (0.3, "alert")])
def test_blink_duration_is_relative_to_the_drivers_baseline(drive, baseline_s, expected):
    assert drive.look(10)[-1].warning.drowsiness == "unknown"
    repeat_closure(drive, 80, baseline_s)
    assert drive.warning.drowsiness == "alert"
    repeat_closure(drive, 60, 0.35)
    assert drive.warning.drowsiness == expected


def test_rising_perclos_raises_an_advisory_then_a_warning_that_both_clear(drive):
    repeat_closure(drive, 120, 0.15)
    repeat_closure(drive, 64, 0.8, 8)
    assert drive.warning[:2] == ("advisory", "drowsiness")
    repeat_closure(drive, 60, 0.8)
    assert (drive.warning.level, drive.warning.drowsiness) == ("warning", "very_drowsy")
    repeat_closure(drive, 64, 0.15)
    assert (drive.warning.level, drive.warning.drowsiness) == ("none", "alert")


def test_a_driver_who_starts_drowsy_is_drowsy(drive):
    repeat_closure(drive, 40, 0.8)
    assert drive.warning.cause == "drowsiness"


def test_repeated_nods_are_drowsiness(drive):
    for _ in range(3):
        drive.look(35)
        drive.look(0.2, CLOSED)
        drive.look(0.6, CLOSED, head_deg=(0, -25))
    assert drive.look(2)[-1].warning.drowsiness == "drowsy"


def test_one_sleep_is_no_trend(drive):
    drive.look(60)
    drive.look(8, CLOSED)
    assert drive.look(2)[-1].warning.level == "none"


def test_speed_gates_the_warning_but_not_the_level(drive):
    drive.speed_kmh = 5
    repeat_closure(drive, 60, 0.8)
    assert (drive.warning.level, drive.warning.drowsiness) == ("none", "very_drowsy")
