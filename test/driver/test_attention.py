import math
from pathlib import Path

import pytest

from benchmarks.driver_simulation import CLOSED, HIDDEN, SimulatedDrive, build_face
from eye_detection_ros import Config
from eye_detection_ros.config.file import load_config

AWAY = (40, 0)
REAR_MIRROR = (33, 15)


def get_attentions(results):
    return {result.driver_state.attention for result in results}


def test_a_long_glance_alarms_after_three_seconds(drive):
    assert get_attentions(drive.look(2, gaze_deg=(20, 0))) == {"attentive"}
    assert get_attentions(drive.look(2.9, gaze_deg=AWAY)) == {"glance"}
    drive.look(1.1, gaze_deg=AWAY)
    assert drive.state.attention == "long_glance"
    assert drive.state.off_forward_rad == pytest.approx(math.radians(40))
    assert drive.alarms == [("long_glance", pytest.approx(5, abs=drive.frame_s))]
    assert drive.look(1)[-1].driver_state.attention == "attentive"
    assert drive.ended_events == [("long_glance", pytest.approx(4, abs=drive.frame_s))]


def test_a_look_down_is_timed_from_the_drop_of_the_eyelids(drive):
    drive.look(10)
    drive.look(3.2, 0.3, gaze_deg=(0, -40))
    assert drive.alarms == [("long_glance", pytest.approx(13, abs=drive.frame_s))]
    assert drive.state.away_s == pytest.approx(3.2, abs=drive.frame_s)


def test_ten_seconds_away_within_thirty_alarm(drive):
    for _ in range(4):
        drive.look(2)
        drive.look(2.4, gaze_deg=AWAY)
    drive.look(2)
    drive.look(1, gaze_deg=AWAY)
    assert drive.alarms == [("repeated_glances", pytest.approx(20, abs=2 * drive.frame_s))]
    assert get_attentions(drive.look(1.9)) == {"repeated_glances"}
    assert drive.look(1)[-1].driver_state.attention == "attentive"
    assert [kind for kind, _ in drive.ended_events] == ["glance"] * 5 + ["repeated_glances"]
    assert drive.look(1, gaze_deg=AWAY)[-1].warning.cause == "repeated_glances"


def test_sparse_glances_do_not_alarm(calibrated_drive):
    for _ in range(10):
        calibrated_drive.look(6)
        calibrated_drive.look(2, gaze_deg=AWAY)
    assert not calibrated_drive.alarms
    assert calibrated_drive.state.away_s == pytest.approx(8, abs=0.2)


def test_a_tracking_loss_or_a_blink_does_not_reset_a_glance(drive):
    drive.look(1)
    drive.look(1, gaze_deg=AWAY)
    drive.play(1)
    drive.look(0.5, gaze_deg=AWAY, face_id=2)
    drive.look(0.3, CLOSED, face_id=2)
    drive.look(0.4, gaze_deg=AWAY, face_id=2)
    assert drive.state.attention == "long_glance"


def test_one_outlier_as_the_face_is_lost_does_not_alarm(drive):
    drive.look(1)
    drive.look(drive.frame_s, gaze_deg=AWAY)
    drive.play(10)
    assert not drive.events
    assert drive.warning[:2] == ("unavailable", "no_face")


def test_head_direction_replaces_the_gaze_behind_sunglasses(drive):
    assert get_attentions(drive.look(2, HIDDEN)) == {"unknown"}
    assert drive.look(3.2, HIDDEN, head_deg=(45, 0))[-1].warning.cause == "long_glance"
    assert drive.look(0.5, HIDDEN)[-1].warning[:2] == ("unavailable", "eyes_hidden")


def test_a_forward_head_does_not_end_a_glance_made_with_the_eyes(drive):
    drive.look(2)
    drive.look(1, 0.4, gaze_deg=(0, -40))
    drive.look(2.2, HIDDEN)
    assert drive.state.attention == "long_glance"


def test_eyes_on_the_road_are_attentive_with_the_head_turned(drive):
    assert get_attentions(drive.look(4, head_deg=(35, 0))) == {"attentive"}


def test_a_blink_is_attentive_and_a_closure_is_not(drive):
    drive.look(1)
    assert get_attentions(drive.look(0.2, CLOSED) + drive.look(1)) == {"attentive"}
    assert drive.look(0.8, CLOSED)[-1].driver_state.attention == "unknown"


@pytest.mark.parametrize(
    ("gaze_deg", "zone"),
    [
        ((5, 5), "road"),
        (REAR_MIRROR, "rear_mirror"),
        ((-45, -10), "driver_mirror"),
        ((62, -5), "passenger_mirror"),
        ((0, -24), "cluster"),
        ((35, -28), "console"),
        ((0, -50), "lap"),
        ((-75, 0), "driver_window"),
        ((85, 0), "passenger_window"),
        ((0, 45), "other"),
    ],
)
@pytest.mark.parametrize(
    ("parameters", "yaw_sign"),
    [({}, 1), ({"driver_side": "right"}, -1), ({"mirrored": True}, -1)],
    ids=["left seat", "right seat", "mirrored"],
)
def test_zones_are_relative_to_forward(gaze_deg, zone, parameters, yaw_sign):
    drive = SimulatedDrive(5, Config(forward_known=True, forward_yaw_deg=-4, **parameters))
    drive.look(1, gaze_deg=(yaw_sign * gaze_deg[0] - 4, gaze_deg[1]))
    assert drive.warning.gaze_zone == zone


def test_zones_follow_a_rotated_camera():
    """In an image that needs a clockwise rotation of 90 degrees, the driver's lap is on the right."""
    drive = SimulatedDrive(5, Config(forward_known=True, rotation_deg=90))
    assert drive.look(1, gaze_deg=(-50, 0))[-1].warning.gaze_zone == "lap"


def test_a_zone_from_a_parameter_file_replaces_the_default(tmp_path):
    path = tmp_path / "cabin.yaml"
    path.write_text("forward_known: true\nzone_rear_mirror_deg: [-40.0, -20.0, 10.0, 30.0]\n")
    drive = SimulatedDrive(5, load_config(path))
    assert drive.look(1, gaze_deg=(-30, 20))[-1].warning.gaze_zone == "rear_mirror"
    assert drive.look(1, gaze_deg=REAR_MIRROR)[-1].warning.gaze_zone == "other"


def test_a_zone_does_not_flicker_at_its_boundary(calibrated_drive):
    zones = [result.warning.gaze_zone for result in calibrated_drive.look(2.5, gaze_deg=(0, -30))]
    assert len(set(zones[5:])) == 1


@pytest.mark.parametrize(("gaze_deg", "has_alarm"), [(REAR_MIRROR, False), ((35, -28), True)])
def test_mirror_checks_are_no_distraction(calibrated_drive, gaze_deg, has_alarm):
    for _ in range(15):
        calibrated_drive.look(1, gaze_deg=gaze_deg)
        calibrated_drive.look(1)
    assert bool(calibrated_drive.alarms) == has_alarm


def test_staring_at_a_mirror_is_a_distraction(calibrated_drive):
    calibrated_drive.look(3.2, gaze_deg=REAR_MIRROR)
    assert calibrated_drive.warning[:3] == ("warning", "long_glance", "rear_mirror")
    assert calibrated_drive.state.away_s == pytest.approx(3.2, abs=0.1)


def test_distraction_is_timed_from_when_the_vehicle_moves(drive):
    drive.speed_kmh = 0
    assert {result.warning.level for result in drive.look(15, gaze_deg=AWAY)} == {"none"}
    drive.speed_kmh = 30
    drive.look(3.2, gaze_deg=AWAY)
    assert drive.alarms == [("long_glance", pytest.approx(18, abs=1.1 * drive.frame_s))]


def test_stopping_does_not_end_an_alarm(drive):
    drive.look(3.5, gaze_deg=AWAY)
    drive.speed_kmh = 0
    assert drive.look(3, gaze_deg=AWAY)[-1].warning.level == "emergency"


def test_a_stale_speed_counts_as_moving(drive):
    drive.speed_kmh = 0
    drive.look(1)
    drive.speed_kmh = None
    results = drive.look(5.2, gaze_deg=AWAY)
    assert results[0].speed_m_s == 0
    assert math.isnan(results[-1].speed_m_s)
    assert drive.alarms == [("long_glance", pytest.approx(6, abs=0.15))]


@pytest.mark.parametrize(("speed_m_s", "age_s"), [(math.nan, 0), (math.inf, 0), (0.0, 10), (-20.0, 0)])
def test_an_invalid_old_or_reversed_speed_does_not_disable_alarms(speed_m_s, age_s):
    drive = SimulatedDrive(15, Config(forward_known=True))
    for _ in range(4):
        drive.pipeline.set_vehicle_speed(speed_m_s, drive.next_stamp_ns - age_s * 10**9)
        drive.play(0.8, build_face(gaze_deg=AWAY))
    assert drive.warning.cause == "long_glance"


def test_a_sleep_alarms_at_a_standstill(drive):
    drive.speed_kmh = 0
    assert drive.look(3.2, CLOSED)[-1].warning.cause == "sleep"


@pytest.mark.parametrize(("speed_kmh", "delay_s"), [(19, None), (20, 5.9), (49, 5.9), (50, 3.4), (None, 3.4)])
def test_the_addw_preset_selects_the_delay_by_speed(speed_kmh, delay_s):
    config = load_config(Path(__file__).parents[2] / "config/addw.yaml")
    drive = SimulatedDrive(10, config.updated({"forward_known": True}))
    drive.speed_kmh = speed_kmh
    drive.look(1)
    drive.look(8, gaze_deg=(0, -35))
    assert drive.alarms[:1] == ([("long_glance", pytest.approx(1 + delay_s))] if delay_s else [])
