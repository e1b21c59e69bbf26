"""Plays scripted faces through a `Pipeline` whose detector is replaced. The driver tests use it too."""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from eye_detection_ros import Box, Config, Eye, EyeDetector, EyeState, Face, Gaze, HeadPose, Lids, Point
from eye_detection_ros.driver import DriverState, DriverWarning, EventKind, EyeEvent
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.pipeline import FrameResult, Pipeline

START_NS = 1_700_000_000 * 10**9
OPEN = 0.8
CLOSED = 0.03
HIDDEN = math.nan

_MAX_CLOSED_OPENNESS = 0.12
# Consecutive images differ, as a live camera's do.
_IMAGES = [np.full((480, 640), level, np.uint8) for level in (100, 101)]

FaceScript = Face | Callable[[float], Face | None]
"""A face, or a function from the time in seconds since the start of a segment to one."""


def build_face(
    openness: float = OPEN,
    *,
    left_openness: float | None = None,
    gaze_deg: tuple[float, float] = (0.0, 0.0),
    head_deg: tuple[float, float] = (0.0, 0.0),
    face_id: int = 1,
    x: float = 320.0,
    y: float = 240.0,
    size: float = 120.0,
) -> Face:
    """Return a face as the detector reports it: only an open eye has a gaze. Angles are yaw and pitch."""
    center = Point(x, y)

    def build_eye(value: float) -> Eye:
        state = EyeState.CLOSED if value < _MAX_CLOSED_OPENNESS else EyeState.OPEN
        state = EyeState.HIDDEN if math.isnan(value) else state
        return Eye(
            center, Box.from_center(center, 20, 10), state, value, 0.9, Lids(center, center, center, center)
        )

    right, left = build_eye(openness), build_eye(openness if left_openness is None else left_openness)
    has_gaze = EyeState.OPEN in (right.state, left.state)
    gaze = Gaze(*map(math.radians, gaze_deg)) if has_gaze else Gaze(math.nan, math.nan)
    pose = HeadPose(math.radians(head_deg[0]), math.radians(head_deg[1]), 0.0)
    return Face(face_id, Box.from_center(center, size, size), 0.9, right, left, pose, gaze)


class _ScriptedDetector(EyeDetector):
    def __init__(self) -> None:
        self.faces: list[Face] = []

    def track(self, image: Pixels | Frame, stamp_ns: int) -> list[Face]:
        return self.faces

    def reconfigure(self, config: Config) -> None:
        """The script does not depend on parameters."""


class SimulatedDrive:
    """Plays segments at a fixed frame rate, and records every result."""

    def __init__(self, rate_hz: float = 30, config: Config | None = None, *, noise_deg: float = 0.0) -> None:
        """`noise_deg` is the standard deviation that `look` adds to each angle."""
        self.pipeline = Pipeline(config)
        self.frame_s = 1 / rate_hz
        self.results: list[FrameResult] = []
        self.timed_events: list[tuple[float, EyeEvent]] = []
        """Each report of a driver-monitoring event, with the time of its frame."""
        self.time_s = 0.0
        """The end of the last segment."""
        self.speed_kmh: float | None = None
        self.image: Pixels | None = None
        """An image to repeat in place of live ones."""
        self.convert_stamp: Callable[[int], int] = lambda true_ns: true_ns
        """The camera's stamp for a true time."""
        self.replay_speed: float | None = None
        """None passes no receive time."""
        self._detector = self.pipeline.detector = _ScriptedDetector()
        self._frame_index = 0
        self._noise_deg = noise_deg
        self._random = random.Random(0)

    @property
    def state(self) -> DriverState:
        return self.results[-1].driver_state

    @property
    def warning(self) -> DriverWarning:
        return self.results[-1].warning

    @property
    def events(self) -> list[EyeEvent]:
        return [event for _, event in self.timed_events]

    @property
    def alarms(self) -> list[tuple[EventKind, float]]:
        """The kind of each alarm, and the time at which it was raised."""
        return [(event.kind, time_s) for time_s, event in self.timed_events if event.ongoing]

    @property
    def ended_events(self) -> list[tuple[EventKind, float]]:
        """The kind and the duration in seconds of each event that has ended."""
        return [(event.kind, event.duration_ns / 1e9) for event in self.events if not event.ongoing]

    @property
    def next_stamp_ns(self) -> int:
        return self.convert_stamp(START_NS + round(self._frame_index * self.frame_s * 1e9))

    def play(self, duration_s: float, *scripts: FaceScript) -> list[FrameResult]:
        """Show these faces for `duration_s`, and return the results of that segment."""
        first_index, start_s = len(self.results), self.time_s
        self.time_s += duration_s
        while (now_s := self._frame_index * self.frame_s) < self.time_s - 1e-9:
            faces = (script(now_s - start_s) if callable(script) else script for script in scripts)
            self._detector.faces = [face for face in faces if face]
            self._process_frame(now_s)
        return self.results[first_index:]

    def look(self, duration_s: float, openness: float = OPEN, **details: Any) -> list[FrameResult]:
        """Show one face with noisy angles. The arguments are those of `build_face`."""
        if not self._noise_deg:
            return self.play(duration_s, build_face(openness, **details))

        def add_noise(name: str) -> tuple[float, ...]:
            return tuple(self._random.gauss(angle, self._noise_deg) for angle in details.get(name, (0, 0)))

        def build_noisy_face(_: float) -> Face:
            noisy: dict[str, Any] = details | {name: add_noise(name) for name in ("gaze_deg", "head_deg")}
            return build_face(openness, **noisy)

        return self.play(duration_s, build_noisy_face)

    def drop_frames(self, duration_s: float) -> None:
        """Let `duration_s` pass without a frame."""
        self.time_s += duration_s
        self._frame_index = math.ceil(self.time_s / self.frame_s - 1e-6)

    def shift_stamps(self, offset_s: float) -> None:
        """Step the camera's clock."""
        convert_stamp = self.convert_stamp
        self.convert_stamp = lambda true_ns: convert_stamp(true_ns) + round(offset_s * 1e9)

    def _process_frame(self, now_s: float) -> None:
        stamp_ns = self.next_stamp_ns
        if self.speed_kmh is not None:
            self.pipeline.set_vehicle_speed(self.speed_kmh / 3.6, stamp_ns)
        image = _IMAGES[len(self.results) % 2] if self.image is None else self.image
        received_ns = round(now_s * 1e9 / self.replay_speed) if self.replay_speed else None
        result = self.pipeline.process(image, stamp_ns, received_ns=received_ns)
        self.results.append(result)
        self.timed_events += [
            (now_s, event) for event in result.events if event.kind is not EventKind.EYE_CONTACT
        ]
        self._frame_index += 1
