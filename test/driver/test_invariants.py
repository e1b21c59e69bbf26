"""Properties of the driver monitor over random sequences of eye state, pose, visibility and stamps."""

import io
import math
import pickle
import random
from collections import Counter
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import pytest

from benchmarks.driver_simulation import CLOSED, HIDDEN, SimulatedDrive, build_face
from eye_detection_ros import Config, EyeState
from eye_detection_ros.driver import DriverMonitor

ALARM_CAUSES = {"microsleep", "sleep", "unresponsive", "long_glance", "repeated_glances"}
IMAGES = {
    "live": None,
    "frozen": np.full((480, 640), 90, np.uint8),
    "black": np.zeros((480, 640), np.uint8),
}
DIRECTIONS_DEG = [(0, 0)] * 4 + [(12, 5), (25, 0), (45, 0), (33, 15), (0, -24), (0, -50)]


class Segment(NamedTuple):
    duration_s: float
    camera: str
    has_face: bool
    openness: float
    gaze_deg: tuple[float, float]
    head_deg: tuple[float, float]
    sway_px: float


def generate_segment(generator):
    return Segment(
        duration_s=generator.choice([0.07, 0.2, 0.4, 0.8, 2, 4, 7]),
        camera=generator.choice(["live"] * 8 + ["frozen", "black"]),
        has_face=generator.random() < 0.8,
        openness=generator.choice([0.8, 0.8, 0.4, 0.14, CLOSED, CLOSED, HIDDEN, HIDDEN]),
        gaze_deg=generator.choice(DIRECTIONS_DEG),
        head_deg=generator.choice(DIRECTIONS_DEG),
        sway_px=generator.choice([0, 0, 20]),
    )


def generate_drive(seed):
    """Return a random drive, and each frame's time, segment and result."""
    generator = random.Random(seed)
    drive = SimulatedDrive(generator.choice([5, 15, 30]), Config(forward_known=seed % 4 > 0))
    drive.replay_speed = generator.choice([None, 1, 3])
    frames = []
    while drive.time_s < 60:
        segment, stamp_fault = generate_segment(generator), generator.randrange(16)
        if stamp_fault == 0:
            drive.shift_stamps(generator.choice([-1e7, -5, -0.2, 0.7, 4, 1e7]))
        elif stamp_fault == 1:
            drive.drop_frames(generator.choice([0.3, 1, 5]))
        elif stamp_fault == 2:
            drive.convert_stamp = generator.choice([lambda _: 0, lambda true_ns: true_ns // 10**9 * 10**9])
        elif stamp_fault < 8:
            drive.convert_stamp = int
        drive.image, start_s = IMAGES[segment.camera], drive.time_s

        def script(time_s, segment=segment):
            x = 320 + segment.sway_px * math.sin(4 * time_s)
            face = build_face(segment.openness, gaze_deg=segment.gaze_deg, head_deg=segment.head_deg, x=x)
            return face if segment.has_face else None

        results = drive.play(segment.duration_s, script)
        frames += [(start_s + index * drive.frame_s, segment, result) for index, result in enumerate(results)]
    return drive, frames


@pytest.fixture(scope="module", params=range(16), ids="seed {}".format)
def random_drive(request):
    return generate_drive(request.param)


def has_open_eyes(result):
    return bool(result.faces) and result.faces[0].right_eye.state is EyeState.OPEN


def test_attentive_requires_recent_open_eyes_on_the_road(random_drive):
    drive, frames = random_drive
    frames_since_evidence = math.inf
    for _, segment, result in frames:
        is_evidence = has_open_eyes(result) and math.hypot(*segment.gaze_deg) <= 25
        frames_since_evidence = 0 if is_evidence else frames_since_evidence + 1
        if result.driver_state.attention == "attentive":
            assert result.driver_state.visibility == "visible"
            assert result.driver_state.closure in ("open", "closed")
            # A blink may intervene, and a camera fault takes frozen_after_s to detect.
            limit_s = 0.8 if segment.camera == "live" else 2.8
            assert (frames_since_evidence - 3) * drive.frame_s <= limit_s


def has_recovered_from_closure(frames, index):
    """Return whether the eyes are open, or hidden on a head that has moved recently."""
    time_s, segment, result = frames[index]
    recent = [other for other_s, other, _ in frames[: index + 1] if time_s - other_s <= 12]
    has_moved = any(other.sway_px or other.head_deg != segment.head_deg for other in recent)
    return has_open_eyes(result) or (result.driver_state.visibility == "eyes_hidden" and has_moved)


def has_recovered_from_glance(frames, index):
    """Return whether the gaze, or the head if the eyes are hidden, is near forward."""
    _, segment, result = frames[index]
    is_hidden = result.driver_state.visibility == "eyes_hidden"
    offset_deg = math.hypot(*(segment.head_deg if is_hidden else segment.gaze_deg))
    is_provisional = result.warning.calibration_progress < 1
    return (has_open_eyes(result) or is_hidden) and offset_deg <= (50 if is_hidden or is_provisional else 25)


def test_no_alarm_ends_without_evidence_of_recovery(random_drive):
    _, frames = random_drive
    for index, ((_, _, previous), (_, _, result)) in enumerate(pairwise(frames), 1):
        before, after = previous.driver_state, result.driver_state
        if before.closure in ALARM_CAUSES and after.closure not in ALARM_CAUSES:
            assert has_recovered_from_closure(frames, index)
        if before.attention in ALARM_CAUSES and after.attention not in ALARM_CAUSES:
            assert has_recovered_from_glance(frames, index)
        assert (result.warning.cause in ALARM_CAUSES) == bool({after.closure, after.attention} & ALARM_CAUSES)


def test_ten_seconds_without_a_readable_driver_are_never_level_none(random_drive):
    _, frames = random_drive
    readable_s, previous_camera = 0.0, "live"
    for time_s, segment, result in frames:
        is_new_image = segment.camera == "live" or (segment.camera, previous_camera) == ("frozen", "live")
        if is_new_image and segment.has_face and not math.isnan(segment.openness):
            readable_s = time_s
        previous_camera = segment.camera
        assert time_s - readable_s < 10 or result.warning.level != "none"


def test_every_event_ends_once_and_fractions_stay_in_range(random_drive):
    drive, frames = random_drive
    events = [*drive.events, *(event for event in drive.pipeline.finish() if event.kind != "eye_contact")]
    assert Counter(event.id for event in events if not event.ongoing) == Counter(
        {event.id for event in events}
    )
    assert all(0 <= event.duration_ns <= 80 * 10**9 for event in events)
    assert all(event.duration_ns <= 500_000_000 for event in events if event.kind == "blink")
    for _, _, result in frames:
        assert 0 <= result.driver_state.perclos_coverage <= 1
        assert math.isnan(result.driver_state.perclos) or 0 <= result.driver_state.perclos <= 1


@pytest.mark.parametrize("seed", range(5))
def test_no_stamps_make_an_event_of_open_eyes(seed):
    generator, monitor, stamp_ns = random.Random(seed), DriverMonitor(Config()), 0
    for index in range(500):
        stamp_ns += generator.choice([33_000_000] * 6 + [0, 1, -33_000_000, 2 * 10**9, -(10**16), 10**16])
        face = build_face(generator.choice([0.8, HIDDEN]))
        received_ns = generator.choice([None, index * 33_000_000])
        assert not monitor.update([face], stamp_ns, 640, 480, received_ns=received_ns)[0]


def measure_state_size(monitor):
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer)
    pickler.dispatch_table = {count: lambda _: (int, ())}
    pickler.dump(monitor)
    return buffer.tell()


def test_the_monitors_state_does_not_grow():
    monitor, sizes = DriverMonitor(Config()), []
    drivers = [build_face()] * 10 + [build_face(CLOSED)] + [build_face(gaze_deg=(40, 0))] * 3
    drivers += [build_face(CLOSED)] * 6
    for cycle in range(200):
        passenger = build_face(face_id=2 + cycle, x=80, size=60)
        for index, driver in enumerate(drivers):
            monitor.update([driver, passenger], (cycle * len(drivers) + index) * 200_000_000, 640, 480)
        if cycle in (99, 199):
            sizes.append(measure_state_size(monitor))
    assert sizes[1] < 1.02 * sizes[0]
