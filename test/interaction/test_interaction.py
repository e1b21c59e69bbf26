"""Eye contact and the target, on scripted faces."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from eye_detection_ros import Box, Config, Eye, EyeState, Face, Gaze, Lids, Point
from eye_detection_ros.driver import EventKind
from eye_detection_ros.interaction import InteractionMonitor
from eye_detection_ros.results import UNKNOWN_VECTOR, Vector

THRESHOLD_DEG = Config().eye_contact_angle_deg
AWAY_DEG = 30.0
FIRST_STAMP_NS = 1_700_000_000 * 10**9


def build_face(face_id, gaze_deg=0.0, *, x=None, y=100.0, size=100.0, z=None, state=EyeState.OPEN):
    center = Point(400.0 * face_id if x is None else x, y)
    position = UNKNOWN_VECTOR if z is None else Vector(0.0, 0.0, z)
    eye = Eye(
        center, Box.from_center(center, 9, 9), state, 1.0, 1.0, Lids(*[center] * 4), position_m=position
    )
    gaze = Gaze(math.radians(gaze_deg) if state is EyeState.OPEN else math.nan, 0.0)
    return Face(face_id, Box.from_center(center, size, size), 1.0, eye, eye, gaze=gaze)


class Scene:
    def __init__(self, rate_hz=30, **options):
        self.monitor = InteractionMonitor(Config(), itertools.count(1))
        self.rate_hz = rate_hz
        self.options = options
        self.time_ns = 0
        self.events = []
        self.target = None

    def play(self, duration_s, *faces):
        """Process `faces` for `duration_s`, and return the sequence of distinct target ids."""
        target_ids = []
        for _ in range(max(1, round(duration_s * self.rate_hz))):
            stamp_ns = FIRST_STAMP_NS + self.time_ns
            events, self.target = self.monitor.update(faces, self.time_ns, stamp_ns, **self.options)
            self.events += events
            target_ids.append(self.target and self.target.face_id)
            self.time_ns += 10**9 // self.rate_hz
        return [face_id for face_id, _ in itertools.groupby(target_ids)]

    @property
    def ongoing_flags(self):
        return [event.ongoing for event in self.events]


@pytest.mark.parametrize("rate_hz", [2, 10, 30, 120])
def test_eye_contact_is_reported_at_its_start_and_end(rate_hz):
    scene = Scene(rate_hz)
    scene.play(1, build_face(1, AWAY_DEG))
    scene.play(3, build_face(1))
    scene.play(1, build_face(1, AWAY_DEG))
    start, end = scene.events
    assert (start.kind, start.face_id, start.ongoing) == (EventKind.EYE_CONTACT, 1, True)
    assert end == start._replace(ongoing=False, duration_ns=end.duration_ns)
    assert (start.start_ns - FIRST_STAMP_NS) / 1e9 == pytest.approx(1, abs=0.15)
    assert end.duration_ns / 1e9 == pytest.approx(3, abs=0.15 + 1 / rate_hz)


def test_the_driver_gets_no_events_until_driver_monitoring_is_turned_off():
    scene = Scene(driver_face_id=1)
    assert scene.play(1, build_face(1)) == [None, 1]
    scene.options["driver_face_id"] = 0
    scene.play(0.2)
    assert not scene.events
    scene.monitor.reconfigure(Config(driver_monitoring=False))
    scene.play(1, build_face(1))
    assert scene.ongoing_flags == [True]


def test_every_other_face_has_its_own_events():
    scene = Scene(driver_face_id=4)
    scene.play(1, build_face(1), build_face(2), build_face(3, AWAY_DEG), build_face(4))
    assert [(event.id, event.face_id, event.driver) for event in scene.events] == [
        (1, 1, False),
        (2, 2, False),
    ]
    assert [(event.id, event.ongoing) for event in scene.monitor.finish()] == [(1, False), (2, False)]
    assert scene.monitor.finish() == ()


def test_a_gaze_that_sweeps_across_the_camera_is_no_eye_contact():
    scene = Scene()
    for gaze_deg in np.linspace(-45, 45, 15):
        scene.play(0, build_face(1, gaze_deg))
    assert not scene.events


def test_an_angle_between_the_thresholds_continues_eye_contact_but_does_not_start_it():
    scene = Scene()
    scene.play(2, build_face(1, 1.2 * THRESHOLD_DEG))
    assert not scene.events
    scene.play(1, build_face(1))
    scene.play(2, build_face(1, 1.2 * THRESHOLD_DEG))
    assert scene.ongoing_flags == [True]


def test_gaze_noise_at_the_threshold_gives_one_event():
    scene = Scene()
    for gaze_deg in np.random.default_rng(0).normal(THRESHOLD_DEG, 3, 900):
        scene.play(0, build_face(1, gaze_deg))
    assert scene.ongoing_flags == [True]


@pytest.mark.parametrize("faces", [[], [build_face(1, state=EyeState.CLOSED)]], ids=["lost", "closed"])
def test_eye_contact_continues_through_a_blink_but_not_through_a_second(faces):
    scene = Scene()
    scene.play(1, build_face(1))
    scene.play(0.3, *faces)
    scene.play(1, build_face(1))
    assert scene.ongoing_flags == [True]
    scene.play(1, *faces)
    assert scene.ongoing_flags == [True, False]


@pytest.mark.parametrize("faces", [[], [build_face(1)]], ids=["lost", "visible"])
def test_a_gap_in_the_stream_is_not_part_of_an_eye_contact(faces):
    scene = Scene()
    scene.play(1, build_face(1))
    scene.time_ns += 60 * 10**9
    scene.play(0, *faces)
    assert scene.ongoing_flags == [True, False]
    assert scene.events[1].duration_ns < 10**9


def test_the_threshold_follows_its_parameter():
    scene = Scene()
    scene.monitor.reconfigure(Config(eye_contact_angle_deg=AWAY_DEG + 1))
    scene.play(1, build_face(1, AWAY_DEG))
    assert scene.ongoing_flags == [True]


@pytest.mark.parametrize(
    "faces",
    [
        [build_face(1, AWAY_DEG, z=1.0), build_face(2, z=3.0)],
        [build_face(1, AWAY_DEG, z=2.0, size=120), build_face(2, AWAY_DEG, z=1.5)],
        [build_face(1, AWAY_DEG), build_face(2, AWAY_DEG, size=120)],
    ],
    ids=["eye contact", "nearest", "largest without a calibration"],
)
def test_the_first_target_is_selected_by(faces):
    assert Scene().play(2, *faces) == [None, 2]


def test_the_target_has_the_position_between_the_eyes():
    scene = Scene()
    scene.play(1, build_face(1, z=2.0))
    assert scene.target == (1, (400, 100), (0, 0, 2), True)


@pytest.mark.parametrize("gaze_deg", [0.0, AWAY_DEG])
def test_a_nearer_person_with_the_same_gaze_does_not_replace_the_target(gaze_deg):
    scene = Scene()
    scene.play(1, build_face(1, gaze_deg, z=2.0))
    assert scene.play(10, build_face(2, gaze_deg, z=1.0), build_face(1, gaze_deg, z=2.0)) == [1]


def test_the_target_changes_after_a_sustained_look_away_but_not_after_a_glance():
    scene = Scene()
    scene.play(1, build_face(1))
    assert scene.play(2, build_face(1), build_face(2)) == [1]
    assert scene.play(1, build_face(1, AWAY_DEG), build_face(2)) == [1]
    assert scene.play(1, build_face(1), build_face(2)) == [1]
    assert scene.play(2, build_face(1, AWAY_DEG), build_face(2)) == [1, 2]


@pytest.mark.parametrize("new_id", [1, 3])
def test_the_target_survives_a_brief_occlusion_even_under_a_new_track_id(new_id):
    scene, other = Scene(), build_face(2, AWAY_DEG, z=1.0)
    scene.play(1, build_face(1, AWAY_DEG, z=2.0))
    scene.play(1, build_face(1, AWAY_DEG, z=2.0), other)
    assert scene.play(0.8, other) == [None]
    assert scene.play(3, build_face(new_id, AWAY_DEG, x=410.0, z=2.0), other) == [new_id]


def test_a_target_who_leaves_is_replaced():
    scene = Scene()
    scene.play(1, build_face(1), build_face(2, AWAY_DEG))
    assert scene.play(2, build_face(2, AWAY_DEG)) == [None, 2]
    assert scene.play(2) == [None]


def test_a_momentary_false_detection_is_never_the_target():
    scene = Scene()
    assert scene.play(0.2, build_face(1)) + scene.play(2) == [None, None]


WEARER = build_face(1, AWAY_DEG, z=2.0)
PRINT = build_face(2, x=420.0, y=350.0, size=120, z=1.95)


@pytest.mark.parametrize("depth_used", [False, True])
def test_a_print_on_a_shirt_is_not_the_target_even_when_its_wearer_turns_away(depth_used):
    scene = Scene(depth_used=depth_used)
    assert scene.play(5, PRINT, WEARER) == [None, 1]
    assert scene.play(5, PRINT) == [None]


def test_a_print_stops_being_the_target_when_its_wearer_is_detected():
    scene = Scene()
    scene.play(1, PRINT)
    assert scene.play(1, PRINT, WEARER) == [None, 1]


def test_a_child_in_front_of_an_adult_becomes_the_target_after_a_blink():
    scene = Scene()
    scene.play(2, PRINT, WEARER)
    closed_eye = replace(PRINT.right_eye, state=EyeState.CLOSED)
    scene.play(0.1, replace(PRINT, right_eye=closed_eye, left_eye=closed_eye), WEARER)
    assert scene.play(1, PRINT, WEARER) == [2]


def test_depth_separates_a_child_from_the_adult_behind():
    assert Scene(depth_used=True).play(1, build_face(2, x=420.0, y=350.0, z=1.4), WEARER) == [None, 2]
