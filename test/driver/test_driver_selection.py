import pytest

from benchmarks.driver_simulation import CLOSED, SimulatedDrive, build_face
from eye_detection_ros import Config
from eye_detection_ros.driver import DriverMonitor


@pytest.fixture
def drive():
    return SimulatedDrive(15)


def get_driver_ids(results):
    return {result.driver_state.face_id for result in results}


def test_the_region_restricts_the_selection():
    drive = SimulatedDrive(30, Config(driver_region=[0.5, 0, 0.5, 1]))
    passenger = build_face(face_id=1, x=120, size=200)
    assert get_driver_ids(drive.play(1, passenger)) == {0}
    assert get_driver_ids(drive.play(1, passenger, build_face(face_id=2, x=400))) == {2}
    assert get_driver_ids(drive.play(1, passenger, build_face(face_id=2, x=300))) == {2}
    drive.pipeline.reconfigure(Config(driver_region=[0, 0, 0.3, 1]))
    assert get_driver_ids(drive.play(1, passenger, build_face(face_id=2, x=300))) == {1}


def test_the_first_detection_is_replaced_by_a_better_face(drive):
    first = build_face(face_id=1, x=100, size=80)
    drive.play(0.2, first)
    assert get_driver_ids(drive.play(1, build_face(face_id=2), first)) == {2}


def test_a_brief_false_detection_does_not_exclude_the_driver(drive):
    drive.play(0.4, build_face(face_id=1, x=100, size=200), build_face(face_id=2))
    assert get_driver_ids(drive.play(1, build_face(face_id=2))) == {2}


@pytest.mark.parametrize(
    "passenger",
    [
        {"face_id": 2, "x": 170, "size": 140},
        {"face_id": 3, "x": 170, "size": 140},
        {"face_id": 2, "x": 320},
        {"face_id": 3, "x": 320, "size": 50},
        {"face_id": 3, "x": 580},
    ],
    ids=["stays", "gets a new track", "leans over", "on the rear seat", "gets in"],
)
def test_a_passenger_never_replaces_an_absent_established_driver(drive, passenger):
    drive.look(6)
    assert get_driver_ids(drive.play(1, build_face(face_id=2, x=170, size=140), build_face())) == {1}
    assert get_driver_ids(drive.play(30, build_face(**passenger))) == {0}
    assert drive.warning[:2] == ("unavailable", "no_face")
    assert get_driver_ids(drive.play(1, build_face(**passenger), build_face(face_id=4, x=340))) == {4}


@pytest.mark.parametrize(
    ("driver_x", "passenger_x", "size"), [(320, 120, 240), (160, 480, 240), (160, 330, 170)]
)
def test_a_larger_passenger_never_replaces_an_established_driver(drive, driver_x, passenger_x, size):
    drive.look(6, x=driver_x)
    passenger = build_face(face_id=2, x=passenger_x, size=size)
    assert get_driver_ids(drive.play(30, passenger, build_face(x=driver_x))) == {1}


def test_a_distant_face_that_was_alone_for_long_yields_to_the_driver(drive):
    poster = build_face(face_id=1, x=90, size=60)
    drive.play(60, poster)
    assert drive.play(6, build_face(face_id=2), poster)[-1].driver_state.face_id == 2


def test_the_driver_is_adopted_after_an_established_passenger_has_left(drive):
    drive.look(20, x=90, size=100)
    assert drive.look(6, face_id=2)[-1].driver_state.face_id == 2


def test_an_unestablished_driver_who_was_absent_is_selected_again(drive):
    passenger = build_face(face_id=2, x=100, size=90)
    drive.play(2, build_face(), passenger)
    drive.play(20, passenger)
    assert drive.play(2, build_face(face_id=3), passenger)[-1].driver_state.face_id == 3


def test_a_passenger_does_not_end_the_alarm_of_an_unestablished_driver(drive):
    passenger = build_face(face_id=2, x=100, size=90)
    drive.play(1, build_face(), passenger)
    drive.play(1, build_face(CLOSED), passenger)
    assert drive.play(20, passenger)[-1].warning.level == "emergency"


def test_a_driver_who_left_sideways_is_reacquired_at_the_usual_position(drive):
    drive.look(10)
    drive.play(0.5, lambda time_s: build_face(x=320 + 600 * time_s))
    drive.play(3)
    assert get_driver_ids(drive.look(1, face_id=2)) == {2}


def test_the_driver_is_reacquired_at_another_resolution():
    monitor = DriverMonitor(Config())
    for index in range(100):
        monitor.update([build_face()], index * 10**8, 640, 480)
    _, state = monitor.update([build_face(face_id=2, x=640, y=480, size=240)], 100 * 10**8, 1280, 960)
    assert (state.face_id, state.attention) == (2, "uncalibrated")
    assert state.perclos == 0


def test_a_passenger_has_blinks_and_closures_but_no_alarms(drive):
    for duration_s, openness in [(1, 0.8), (0.2, 0.0), (1, 0.8), (4, 0.0), (1, 0.8), (2, 0.0)]:
        drive.play(duration_s, build_face(), build_face(openness, face_id=2, x=100, size=90))
    drive.look(5)
    expected = [("blink", 0.2), ("closure", 4), ("closure", 2)]
    assert drive.ended_events == [(kind, pytest.approx(time_s, abs=0.07)) for kind, time_s in expected]
    assert {(event.face_id, event.driver, event.ongoing) for event in drive.events} == {(2, False, False)}
    assert (drive.state.perclos, drive.state.blink_rate_per_min) == (0, 0)


def test_a_reset_ends_the_alarm_and_selects_a_new_driver(drive):
    drive.look(10)
    drive.look(2, CLOSED)
    drive.pipeline.reset_driver()
    assert drive.pipeline.driver_state(0, 0).closure == "unknown"
    drive.look(6, 0.4, face_id=2, x=80)
    assert [(event.face_id, event.kind) for event in drive.events if not event.ongoing] == [(1, "microsleep")]
    state = drive.state
    assert (state.face_id, state.closure, state.perclos, state.relative_openness) == (2, "open", 0, 1)


def test_without_driver_monitoring_only_blinks_and_closures_remain():
    drive = SimulatedDrive(15, Config(driver_monitoring=False))
    for duration_s, openness in [(1, 0.8), (0.2, CLOSED), (1, 0.8), (7, CLOSED), (1, 0.8)]:
        drive.look(duration_s, openness)
    assert [(event.kind, event.driver) for event in drive.events] == [("blink", False), ("closure", False)]
    assert {(result.driver_state.face_id, result.warning.level) for result in drive.results} == {(0, "none")}
    assert drive.pipeline.get_warning(0, 10**10).level == "none"


def test_a_print_that_is_ranked_after_its_wearer_is_not_the_driver(drive):
    wearer, shirt = build_face(y=100, size=100), build_face(face_id=2, y=300, size=140)
    assert get_driver_ids(drive.play(3, wearer, shirt)) == {1}
