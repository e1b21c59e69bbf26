import random

import numpy as np
import pytest

from benchmarks.driver_simulation import CLOSED, HIDDEN, SimulatedDrive, build_face
from eye_detection_ros import Config, ConfigError


def get_kinds(drive):
    return [kind for kind, _ in drive.ended_events]


@pytest.mark.parametrize(
    ("duration_s", "alarms", "kind"),
    [
        (0.2, [], "blink"),
        (0.8, [], "closure"),
        (1.5, ["microsleep"], "microsleep"),
        (3.5, ["microsleep", "sleep"], "sleep"),
        (6.5, ["microsleep", "sleep", "unresponsive"], "unresponsive"),
    ],
)
def test_a_closure_is_one_event_with_its_start_and_duration(drive, duration_s, alarms, kind):
    drive.look(2)
    start_ns = drive.next_stamp_ns
    drive.look(duration_s, CLOSED)
    times_s = [pytest.approx(time_s, abs=drive.frame_s) for time_s in (3, 5, 8)]
    assert drive.alarms == list(zip(alarms, times_s, strict=False))
    assert drive.state.closure == (alarms or ["closed"])[-1]
    assert drive.warning.cause == (alarms or ["none"])[-1]
    drive.look(1)
    assert drive.ended_events == [(kind, pytest.approx(duration_s, abs=drive.frame_s))]
    (identity,) = {(event.id, event.face_id, event.driver, event.start_ns) for event in drive.events}
    assert identity[1:] == (1, True, start_ns)
    assert (drive.state.closure, drive.state.closure_s, drive.warning.level) == ("open", 0, "none")


@pytest.mark.parametrize("open_level", [0.35, 0.9])
@pytest.mark.parametrize("depth", [0.7, 1.0])
def test_complete_and_incomplete_blinks_are_counted_in_noise(drive, open_level, depth):
    noise = np.random.default_rng(0)

    def build_blinking_face(time_s):
        drop = np.interp(time_s % 2.03, [1, 1.08, 1.15, 1.35], [0, depth, depth, 0])
        # The gaze estimate follows the eyelids down.
        return build_face(max(open_level * (1 - drop) + noise.normal(0, 0.02), 0), gaze_deg=(0, -35 * drop))

    drive.play(20.3, build_blinking_face)
    assert get_kinds(drive) == ["blink"] * 10
    assert drive.state.away_s < 0.5


def test_a_double_blink_is_two_events(drive):
    for duration_s, openness in [(2, 0.8), (0.14, CLOSED), (0.14, 0.4), (0.14, CLOSED), (1, 0.8)]:
        drive.look(duration_s, openness)
    assert get_kinds(drive) == ["blink", "blink"]


@pytest.mark.parametrize("openness", [0.25, 0.4])
def test_eyelids_that_stay_lowered_are_no_event(drive, openness):
    drive.look(10)
    results = drive.look(8, openness) + drive.look(2)
    assert not drive.events
    assert {(result.driver_state.closure, result.driver_state.perclos) for result in results} == {("open", 0)}


def test_a_blink_that_ends_with_lowered_eyelids_is_a_blink(drive):
    drive.look(2)
    drive.look(0.2, CLOSED)
    drive.look(3, 0.3)
    assert drive.ended_events == [("blink", pytest.approx(0.2, abs=drive.frame_s))]


def test_a_wink_is_no_closure(drive):
    drive.look(2)
    drive.look(0.2, left_openness=0.0)
    drive.look(1)
    drive.look(2, 0.0, left_openness=0.8)
    drive.look(1)
    assert not drive.events


def test_a_single_readable_eye_decides(drive):
    drive.look(2, left_openness=HIDDEN)
    drive.look(1.5, 0.0, left_openness=HIDDEN)
    assert (drive.state.visibility, drive.state.closure) == ("visible", "microsleep")


@pytest.mark.parametrize(("open_level", "closure"), [(0.9, "microsleep"), (0.35, "open")])
def test_closure_is_relative_to_the_open_eye_baseline(drive, open_level, closure):
    drive.look(10, open_level)
    drive.look(1.5, 0.16)
    assert drive.state.closure == closure


def test_closed_eyes_at_the_start_do_not_enter_the_baseline(drive):
    drive.look(4, CLOSED)
    assert drive.state.closure == "sleep"
    drive.look(1, 0.3)
    drive.look(3, 0.9)
    assert drive.state.relative_openness == pytest.approx(1)
    assert get_kinds(drive) == ["sleep"]


def test_drooping_eyelids_do_not_become_the_baseline():
    drive = SimulatedDrive(15)
    drive.look(30)
    drive.look(60, 0.4)
    assert drive.state.relative_openness == pytest.approx(0.5)


@pytest.mark.parametrize("visibility", ["eyes_hidden", "no_face"])
def test_a_closure_continues_while_the_eyes_are_unreadable(drive, visibility):
    drive.look(2)
    drive.look(0.8, CLOSED)
    drive.play(6, *[build_face(HIDDEN)] * (visibility == "eyes_hidden"))
    assert (drive.state.visibility, drive.state.closure) == (visibility, "unresponsive")
    drive.look(1, CLOSED, face_id=2)
    drive.look(1, face_id=2)
    assert drive.ended_events == [("unresponsive", pytest.approx(7.8, abs=drive.frame_s))]


def test_a_misclassified_frame_does_not_split_a_closure(drive):
    drive.look(2)
    drive.look(2, CLOSED)
    drive.look(drive.frame_s)
    drive.look(2, HIDDEN)
    assert drive.state.closure == "sleep"
    drive.look(drive.frame_s)
    drive.look(1, CLOSED)
    drive.look(1)
    assert get_kinds(drive) == ["sleep"]


def test_a_blink_as_an_upright_face_is_lost_is_no_closure(drive):
    drive.look(2)
    drive.look(0.13, CLOSED)
    drive.play(10)
    assert (drive.state.closure, drive.warning.level) == ("unknown", "unavailable")
    drive.look(1)
    assert not drive.events


def test_covering_open_eyes_is_no_event(drive):
    for duration_s, openness in [(2, 0.8), (0.2, HIDDEN), (1, 0.8), (5, HIDDEN), (1, 0.8)]:
        drive.look(duration_s, openness)
    assert not drive.events


@pytest.mark.parametrize("misread_fraction", [0.05, 0.15, 0.3, 0.6])
def test_a_sleep_that_is_partly_misread_as_a_look_down_still_alarms(drive, misread_fraction):
    generator = random.Random(0)
    misread, closed = build_face(0.13, gaze_deg=(0, -35)), build_face(CLOSED)
    drive.look(5)
    results = drive.play(8, lambda _: misread if generator.random() < misread_fraction else closed)
    assert {result.warning.level for result in results[round(4 / drive.frame_s) :]} <= {
        "warning",
        "emergency",
    }
    assert drive.warning.level == "emergency"


def test_slowly_closing_eyelids_with_a_falling_gaze_are_a_sleep(drive):
    drive.look(5)
    drive.play(1.5, lambda time_s: build_face(0.8 - 0.45 * time_s, gaze_deg=(0, -25 * time_s)))
    drive.look(3.2, CLOSED)
    assert [kind for kind, _ in drive.alarms] == ["microsleep", "sleep"]


def test_a_sleep_with_a_lowered_head_alarms_below_the_distraction_speed(drive):
    drive.speed_kmh = 10
    drive.look(2)
    drive.look(13, CLOSED, head_deg=(0, -35))
    assert drive.warning.level == "emergency"


def test_finish_ends_an_alarm_under_its_id(drive):
    drive.look(2, CLOSED)
    (event,) = drive.pipeline.finish()
    assert (event.id, event.kind, event.ongoing) == (drive.events[0].id, "microsleep", False)


def test_new_thresholds_apply_to_the_closure_in_progress(drive):
    drive.look(0.9, CLOSED)
    drive.pipeline.reconfigure(Config(microsleep_s=0.6, sleep_s=0.7))
    assert drive.look(0.1, CLOSED)[0].driver_state.closure == "sleep"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sleep_s", 0.9),
        ("glance_window_s", 5),
        ("driver_region", [0.5, 0, 1, 1]),
        ("zone_lap_deg", [30, -30, -90, -30]),
        ("zone_lap_deg", [-30, 30, -90, 30]),
    ],
)
def test_inconsistent_parameters_are_rejected(name, value):
    with pytest.raises(ConfigError, match=name):
        Config(**{name: value})
