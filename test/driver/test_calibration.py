import math

import pytest

from benchmarks.driver_simulation import CLOSED, HIDDEN, SimulatedDrive, build_face
from eye_detection_ros import Config, EyeDetectionError


def get_forward_deg(drive):
    return tuple(map(math.degrees, drive.pipeline.forward))


def look_with_head(drive, duration_s, direction_deg):
    return drive.look(duration_s, gaze_deg=direction_deg, head_deg=direction_deg)


@pytest.mark.parametrize("forward_deg", [(0, 0), (0, 28), (-35, 5), (40, 15), (20, -18)], ids=str)
def test_forward_calibrates_within_a_minute_among_glances(forward_deg):
    drive = SimulatedDrive(10, noise_deg=4)
    yaw, pitch = forward_deg
    for index in range(11):
        look_with_head(drive, 4, forward_deg)
        look_with_head(
            drive, 1, [(yaw + 33, pitch + 15), (yaw - 45, pitch), (yaw + 30, pitch - 30)][index % 3]
        )
    assert get_forward_deg(drive) == pytest.approx(forward_deg, abs=2)
    progress = [result.warning.calibration_progress for result in drive.results]
    assert progress == sorted(progress)
    assert (progress[0], progress[-1]) == (0, 1)
    assert {result.warning.level for result in drive.results} == {"none"}


@pytest.mark.parametrize("road_pitch_deg", [0, 25], ids=["level camera", "steering column"])
@pytest.mark.parametrize(
    ("phone_s", "road_s"), [(2.5, 1.5), (30, 30), (70, 50)], ids=["interleaved", "first", "for over a minute"]
)
def test_a_phone_does_not_capture_the_calibration(road_pitch_deg, phone_s, road_s):
    drive = SimulatedDrive(5, noise_deg=2)
    while drive.time_s < 60:
        look_with_head(drive, phone_s, (10, road_pitch_deg - 35))
        look_with_head(drive, road_s, (0, road_pitch_deg))
    assert get_forward_deg(drive) == pytest.approx((0, road_pitch_deg), abs=2)


@pytest.mark.parametrize("phone_deg", [(0, -18), (10, -35), (45, 0), (0, 40)], ids=str)
def test_a_stare_does_not_move_a_calibrated_direction(phone_deg):
    drive = SimulatedDrive(5, noise_deg=2)
    drive.look(30)
    look_with_head(drive, 300, phone_deg)
    assert get_forward_deg(drive) == pytest.approx((0, 0), abs=1)


def test_forward_adapts_slowly():
    drive = SimulatedDrive(5, noise_deg=2)
    drive.look(30)
    look_with_head(drive, 20, (12, 0))
    assert get_forward_deg(drive)[0] < 3
    look_with_head(drive, 220, (12, 0))
    assert get_forward_deg(drive) == pytest.approx((12, 0), abs=1.5)


def test_nothing_is_learned_at_a_standstill():
    drive = SimulatedDrive(5)
    drive.speed_kmh = 0
    look_with_head(drive, 90, (45, 0))
    assert (drive.pipeline.forward, drive.warning.level) == (None, "none")


def test_forward_calibrates_from_the_head_behind_sunglasses():
    drive = SimulatedDrive(5)
    drive.look(30, HIDDEN, head_deg=(15, 10))
    assert get_forward_deg(drive) == pytest.approx((15, 10), abs=0.1)


def test_a_first_look_at_a_passenger_causes_no_alarm():
    drive = SimulatedDrive(10, noise_deg=2)
    look_with_head(drive, 10, (55, 0))
    drive.look(30)
    assert not drive.alarms
    assert get_forward_deg(drive) == pytest.approx((0, 0), abs=1)


def test_an_overdue_calibration_is_unavailable():
    drive = SimulatedDrive(5)
    results = look_with_head(drive, 65, (math.nan, math.nan))
    assert results[250].warning.level == "none"
    assert drive.warning[:2] == ("unavailable", "uncalibrated")


def test_manual_mode_is_uncalibrated_until_forward_is_set():
    drive = SimulatedDrive(10, Config(forward_mode="manual"))
    results = drive.look(70, gaze_deg=(50, 0))
    assert {result.driver_state.attention for result in results} == {"uncalibrated"}
    assert (drive.events, drive.warning.cause) == ([], "uncalibrated")
    assert drive.pipeline.set_forward() == pytest.approx((math.radians(50), 0))
    drive.pipeline.reconfigure(Config(sleep_s=4))
    drive.pipeline.reset_driver()
    assert drive.look(1, gaze_deg=(50, 0))[-1].driver_state.attention == "attentive"
    assert drive.look(1)[-1].driver_state.attention == "glance"
    drive.pipeline.reconfigure(Config(forward_known=True, forward_yaw_deg=5))
    assert drive.look(30)[-1].driver_state.attention == "attentive"
    assert get_forward_deg(drive) == pytest.approx((5, 0))


def test_a_reset_discards_a_learned_direction(calibrated_drive):
    calibrated_drive.pipeline.reset_driver()
    assert calibrated_drive.pipeline.forward is None


def test_set_forward_requires_open_eyes():
    drive = SimulatedDrive()
    with pytest.raises(EyeDetectionError, match="no_images"):
        drive.pipeline.set_forward()
    drive.look(1)
    with pytest.raises(EyeDetectionError, match="no_images"):
        drive.pipeline.set_forward(silence_ns=10**9)
    drive.look(1.5, CLOSED)
    with pytest.raises(EyeDetectionError, match="microsleep"):
        drive.pipeline.set_forward()


def test_set_forward_rejects_a_wandering_gaze_and_accepts_a_noisy_one():
    drive = SimulatedDrive(noise_deg=3)
    drive.play(2, lambda time_s: build_face(gaze_deg=(20 * math.sin(3 * time_s), 0)))
    with pytest.raises(EyeDetectionError, match="steady"):
        drive.pipeline.set_forward()
    assert drive.pipeline.forward is None
    drive.look(1.2, gaze_deg=(10, 5))
    drive.pipeline.set_forward()
    assert get_forward_deg(drive) == pytest.approx((10, 5), abs=2)


def test_a_head_that_stays_down_during_calibration_never_becomes_forward():
    drive = SimulatedDrive(5)
    drive.look(3)
    assert drive.look(120, HIDDEN, head_deg=(0, -20))[-1].warning.level == "emergency"
