"""Failure scenarios at default parameters, with noisy scripted faces."""

import math
import random

import numpy as np
import pytest

from benchmarks.driver_simulation import CLOSED, HIDDEN, SimulatedDrive, build_face


@pytest.fixture(params=[3, 25], ids=["calibrating", "calibrated"])
def drive(request):
    drive = SimulatedDrive(15, noise_deg=2)
    drive.look(request.param)
    return drive


def get_alarm_delays(drive, start_s):
    return {kind: time_s - start_s for kind, time_s in drive.alarms}


def get_levels(results):
    return {result.warning.level for result in results}


@pytest.mark.parametrize(
    ("other", "stays_s"),
    [({"x": 100, "size": 70}, 10), ({"x": 130}, 10), ({"x": 80, "size": 170}, 2)],
    ids=["poster", "passenger", "nearer passenger who leaves"],
)
def test_a_driver_who_arrives_second_and_sleeps_is_adopted(other, stays_s):
    drive = SimulatedDrive(15)
    other_face, asleep = build_face(face_id=1, **other), build_face(CLOSED, face_id=2)
    drive.play(3, other_face)
    drive.play(stays_s, other_face, asleep)
    drive.play(10 - stays_s, asleep)
    assert (drive.state.face_id, drive.warning.level) == (2, "emergency")


@pytest.mark.parametrize(("closed_s", "drop_px_s"), [(0.13, 800), (0.4, 300), (0.3, 0)])
def test_a_closure_continues_when_the_driver_sinks_out_of_view(drive, closed_s, drop_px_s):
    start_s = drive.time_s
    drive.play(closed_s, lambda time_s: build_face(CLOSED, y=240 + drop_px_s * time_s))
    drive.play(10)
    expected = {"microsleep": 1, "sleep": 3, "unresponsive": 6}
    assert get_alarm_delays(drive, start_s) == pytest.approx(expected, abs=0.1)
    assert drive.warning.level == "emergency"


def test_a_driver_who_sinks_out_of_view_with_open_eyes_alarms(drive):
    drive.play(0.5, lambda time_s: build_face(y=240 + 400 * time_s))
    assert drive.play(7)[-1].warning.level == "emergency"


@pytest.mark.parametrize(
    "openness", [HIDDEN, CLOSED, 0.3, None], ids=["hidden", "closed", "open", "face lost"]
)
@pytest.mark.parametrize("measured_deg", [-20, -60])
def test_a_nod_that_stays_down_alarms_and_escalates(drive, openness, measured_deg):
    down = {"gaze_deg": (0, measured_deg - 20), "head_deg": (0, measured_deg)}
    drive.look(0.3, HIDDEN if openness is None else openness, **down)
    results = drive.play(9.7) if openness is None else drive.look(9.7, openness, **down)
    assert get_levels(results[round(3.5 / drive.frame_s) :]) == {"warning", "emergency"}
    assert drive.warning.level == "emergency"


@pytest.mark.parametrize("visible_s", [0.5, 4, 20])
def test_a_look_away_becomes_unresponsive_and_holds_until_the_gaze_returns(drive, visible_s):
    start_s = drive.time_s
    drive.look(visible_s, gaze_deg=(55, 0), head_deg=(50, 0))
    drive.play(20 - visible_s)
    assert get_alarm_delays(drive, start_s) == pytest.approx(
        {"long_glance": 3, "unresponsive": 6, "repeated_glances": 10}, abs=0.15
    )
    assert drive.state.attention == "unresponsive"
    assert get_levels(drive.look(1, gaze_deg=(55, 0), head_deg=(50, 0), face_id=2)) == {"emergency"}
    assert drive.look(2.5, face_id=2)[-1].warning.level == "none"


def test_a_look_away_alarms_without_a_calibration_call():
    drive = SimulatedDrive(15, noise_deg=2)
    offset = {"gaze_deg": (-20, 15), "head_deg": (-20, 8)}
    drive.look(5, **offset)
    assert drive.state.attention == "uncalibrated"
    assert 0 < drive.warning.calibration_progress < 1
    drive.look(25, **offset)
    assert drive.look(3.2, gaze_deg=(12, 15))[-1].warning.cause == "long_glance"


@pytest.mark.parametrize("openness", [0.8, CLOSED], ids=["open", "mid-blink"])
def test_a_frozen_camera_is_unavailable_and_accrues_no_closure_time(drive, openness):
    drive.image = np.full((480, 640), 90, np.uint8)
    results = drive.play(10, build_face(openness))
    assert {(result.driver_state.visibility, *result.warning[:2]) for result in results[35:]} == {
        ("frozen", "unavailable", "frozen")
    }
    assert math.isnan(drive.state.perclos)
    drive.image = None
    assert drive.look(2)[-1].warning.level == "none"
    assert not drive.alarms


@pytest.mark.parametrize("level", [0, 255])
def test_a_covered_or_blinded_lens_is_blocked(drive, level):
    drive.image = np.full((480, 640), level, np.uint8)
    drive.play(1)
    assert (drive.state.visibility, *drive.warning[:2]) == ("blocked", "unavailable", "blocked")


@pytest.mark.parametrize(
    ("sway_px", "drop_px", "pitch_deg", "expected"),
    [(15, 0, 0, "unavailable"), (0, 0, 0, "emergency"), (15, 60, 0, "emergency"), (15, 0, -30, "emergency")],
    ids=["sunglasses on a moving head", "hand on a still head", "dropped head", "head pitched down"],
)
def test_only_a_moving_upright_head_ends_a_closure_with_hidden_eyes(
    drive, sway_px, drop_px, pitch_deg, expected
):
    noise = random.Random(0)

    def build_hidden_face(time_s):
        x = noise.gauss(320 + sway_px * math.sin(2.5 * time_s), 2)
        head_deg = (noise.gauss(0, 2), noise.gauss(pitch_deg, 2))
        return build_face(HIDDEN, x=x, y=noise.gauss(240 + drop_px, 2), head_deg=head_deg)

    drive.look(0.7, CLOSED)
    assert get_levels(drive.play(30, build_hidden_face)[100:]) == {expected}


@pytest.mark.parametrize("replay_speed", [None, 1], ids=["stamps only", "with receive time"])
@pytest.mark.parametrize(("offset_s", "is_single"), [(10, True), (4, False)])
def test_a_stamp_jump_during_a_short_closure_does_not_alarm(drive, replay_speed, offset_s, is_single):
    drive.replay_speed = replay_speed
    results = drive.look(1) + drive.look(0.6, CLOSED)
    drive.shift_stamps(offset_s)
    results += drive.look(drive.frame_s, CLOSED)
    drive.shift_stamps(-offset_s * is_single)
    results += drive.look(0.2, CLOSED) + drive.look(2)
    assert [kind for kind, _ in drive.ended_events] == ["closure"]
    assert get_levels(results) == {"none"}


@pytest.mark.parametrize(
    ("openness", "closed_fraction", "head_pitch_deg"),
    [(0.13, 0, 0), (0.13, 0.5, 0), (0.3, 0.5, -10), (0.3, 1, -30)],
    ids=["narrow", "narrow and often closed", "often closed", "always closed, head down"],
)
def test_a_look_down_is_a_long_glance_and_no_sleep(drive, openness, closed_fraction, head_pitch_deg):
    generator = random.Random(0)
    down = {"gaze_deg": (0, -40), "head_deg": (0, head_pitch_deg)}
    drive.play(
        4.5, lambda _: build_face(CLOSED if generator.random() < closed_fraction else openness, **down)
    )
    assert [kind for kind, _ in drive.alarms] == ["long_glance"]
    assert drive.state.perclos < 0.05


def test_a_gaze_held_at_the_edge_of_the_road_zone_alarms(calibrated_drive):
    calibrated_drive.look(4, gaze_deg=(-25, 0), head_deg=(-25, 0))
    assert calibrated_drive.warning.cause == "long_glance"
