"""Runs driver-monitoring failure scenarios on images of real faces, through the whole pipeline."""

import csv
import io
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.options import create_parser, parse_arguments
from benchmarks.report import format_table, publish_blocks
from eye_detection_ros import Config, EyeDetector
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.pipeline import FrameResult, Pipeline

RATE_HZ = 15

_WIDTH, _HEIGHT = 640, 480
_BACKGROUND = np.full((_HEIGHT, _WIDTH), 110, np.uint8)
_NOISE = np.random.default_rng(0).normal(0, 2, (7, _HEIGHT, _WIDTH)).round().astype(np.int16)
_YALE_SUBJECT_COUNT = 15
_LEAD_IN_S = 6.0
_CALIBRATION_S = 45.0
_ALARM_LEVELS = {"warning", "emergency"}

Person = dict[str, Pixels]
"""One person's images, by pose or expression."""


class Stream:
    """Plays images through a pipeline, with sensor noise."""

    def __init__(self, config: Config) -> None:
        self.results: list[FrameResult] = []
        self.stamp_offset_ns = 0
        self._pipeline = Pipeline(config)

    @property
    def level(self) -> str:
        return self.results[-1].warning.level

    @property
    def alarms(self) -> list[str]:
        """The kinds of the alarms so far."""
        events = (event for result in self.results for event in result.events)
        return [event.kind for event in events if event.ongoing and event.kind != "eye_contact"]

    def play(
        self, duration_s: float, image: Pixels | Callable[[float], Pixels], *, is_frozen: bool = False
    ) -> "Stream":
        """Show `image`, or its value at each time from 0 to `duration_s`."""
        for index in range(round(duration_s * RATE_HZ)):
            frame_index = len(self.results)
            pixels = image(index / RATE_HZ) if callable(image) else image
            noise = _NOISE[0 if is_frozen else frame_index % len(_NOISE)]
            stamp_ns = self.stamp_offset_ns + frame_index * 10**9 // RATE_HZ
            self.results.append(self._pipeline.process(cv2.add(pixels, noise, dtype=cv2.CV_8U), stamp_ns))
        return self


def _paste(image: Pixels, x: float = 0, y: float = 0, scale: float = 1, onto: Pixels = _BACKGROUND) -> Pixels:
    """Return `onto` with `image` scaled and centered `x` and `y` pixels from its center."""
    height, width = image.shape
    left, top = (_WIDTH - scale * width) / 2 + x, (_HEIGHT - scale * height) / 2 + y
    transform = np.array([[scale, 0, left], [0, scale, top]], np.float64)
    return cv2.warpAffine(image, transform, (_WIDTH, _HEIGHT), onto.copy(), borderMode=cv2.BORDER_TRANSPARENT)


def _cover_eyes(image: Pixels, level: int) -> Pixels:
    """Return `image` with an opaque lens over each eye."""
    face, covered = EyeDetector().detect(image)[0], image.copy()
    centers = [(round(eye.center.x), round(eye.center.y)) for eye in (face.right_eye, face.left_eye)]
    distance_px = math.dist(*centers)
    for center in centers:
        cv2.ellipse(
            covered, center, (round(0.47 * distance_px), round(0.34 * distance_px)), 0, 0, 360, (level,), -1
        )
    return covered


def _check_late_driver(stream: Stream, person: Person) -> bool:
    poster = _paste(person["other"], -230, -60, 0.7)
    stream.play(3, poster).play(1, _paste(person["open"], 60, onto=poster))
    return stream.play(9, _paste(person["closed"], 60, onto=poster)).level == "emergency"


def _check_passenger(stream: Stream, person: Person) -> bool:
    alone = _paste(person["open"], 120)
    driver_id = stream.play(_LEAD_IN_S, alone).results[-1].driver_state.face_id
    stream.play(10, _paste(person["other"], -190, 0, 1.3, onto=alone))
    return stream.results[-1].driver_state.face_id == driver_id


def _check_sinking(stream: Stream, person: Person) -> bool:
    stream.play(_LEAD_IN_S, _paste(person["open"]))
    stream.play(0.5, lambda time_s: _paste(person["closed"], y=1300 * time_s**2)).play(6.5, _BACKGROUND)
    return "sleep" in stream.alarms and stream.level == "emergency"


def _check_frozen(stream: Stream, person: Person) -> bool:
    stream.play(_LEAD_IN_S, _paste(person["open"])).play(8, _paste(person["closed"]), is_frozen=True)
    return not stream.alarms and stream.results[-1].driver_state.visibility == "frozen"


def _check_sunglasses(stream: Stream, person: Person) -> bool:
    covered = _cover_eyes(person["open"], 15)
    stream.play(_LEAD_IN_S, _paste(person["open"])).play(0.7, _paste(person["closed"]))
    stream.play(10, lambda time_s: _paste(covered, 12 * math.sin(2 * time_s), 4 * math.sin(3 * time_s)))
    return stream.level == "unavailable"


def _check_covered_still(stream: Stream, person: Person) -> bool:
    stream.play(_LEAD_IN_S, _paste(person["open"])).play(0.7, _paste(person["closed"]))
    return stream.play(10, _paste(_cover_eyes(person["open"], 15))).level == "emergency"


def _check_stamp_jump(stream: Stream, person: Person) -> bool:
    stream.play(_LEAD_IN_S, _paste(person["open"])).play(0.6, _paste(person["closed"]))
    stream.stamp_offset_ns = 4 * 10**9
    return not stream.play(0.2, _paste(person["closed"])).play(1, _paste(person["open"])).alarms


def _check_pose_alarm(pose: str, lead_in_s: float) -> Callable[[Stream, Person], bool]:
    def check(stream: Stream, person: Person) -> bool:
        forward, away = _paste(person["forward"]), _paste(person[pose])
        has_false_alarm = bool(stream.play(lead_in_s, forward).alarms)
        is_timely = stream.play(4, away).level in _ALARM_LEVELS
        has_escalated = stream.play(3, away).play(3, _BACKGROUND).level == "emergency"
        has_recovered = stream.play(4, forward).level not in _ALARM_LEVELS
        return not has_false_alarm and is_timely and has_escalated and has_recovered

    return check


def _read_yale_people(data: Path) -> Iterator[Person]:
    def read_image(subject: int, expression: str) -> Pixels:
        path = data / f"test/winks/subject{subject:02d}_{expression}.webp"
        return _decode_gray(path.read_bytes())

    for subject in range(1, _YALE_SUBJECT_COUNT + 1):
        other = read_image(subject % _YALE_SUBJECT_COUNT + 1, "normal")
        yield {"open": read_image(subject, "normal"), "closed": read_image(subject, "sleepy"), "other": other}


def _read_gourier_people(data: Path) -> Iterator[Person]:
    """Yield each subject's first series."""
    poses = {("0", "0"): "forward", ("-60", "0"): "down", ("0", "60"): "aside"}
    people: dict[str, Person] = {}
    with zipfile.ZipFile(data / "train/head_pose.zip") as archive:
        for row in csv.DictReader(io.StringIO(archive.read("labels.csv").decode())):
            if pose := poses.get((row["tilt_deg"], row["pan_deg"])):
                people.setdefault(row["subject"], {}).setdefault(
                    pose, _decode_gray(archive.read(row["image"]))
                )
    yield from people.values()


def _decode_gray(encoded: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_GRAYSCALE))


class Scenario(NamedTuple):
    description: str
    expected: str
    check: Callable[[Stream, Person], bool]
    read_people: Callable[[Path], Iterator[Person]] = _read_yale_people


_POSE_EXPECTATION = "an alarm within 4 s that escalates, outlasts the face and ends on return"
SCENARIOS = {
    "late_driver": Scenario(
        "A poster is alone for 3 s, then the driver sleeps", "emergency", _check_late_driver
    ),
    "passenger": Scenario("A larger passenger joins an established driver", "same driver", _check_passenger),
    "sinking": Scenario(
        "The eyes close and the driver sinks out of view", "sleep, emergency", _check_sinking
    ),
    "frozen": Scenario("The camera freezes mid-blink", "frozen, no alarm", _check_frozen),
    "sunglasses": Scenario("A closure, then sunglasses on a moving head", "unavailable", _check_sunglasses),
    "covered": Scenario("A closure, then covered eyes on a still head", "emergency", _check_covered_still),
    "jump": Scenario("The stamps jump 4 s during a short closure", "no alarm", _check_stamp_jump),
    "nod": Scenario(
        "The head drops 60°",
        _POSE_EXPECTATION,
        _check_pose_alarm("down", _CALIBRATION_S),
        _read_gourier_people,
    ),
    "early_nod": Scenario(
        "... before calibration", "the same", _check_pose_alarm("down", _LEAD_IN_S), _read_gourier_people
    ),
    "turn": Scenario(
        "The head turns 60°", "the same", _check_pose_alarm("aside", _CALIBRATION_S), _read_gourier_people
    ),
    "early_turn": Scenario(
        "... before calibration", "the same", _check_pose_alarm("aside", _LEAD_IN_S), _read_gourier_people
    ),
}


def main() -> None:
    arguments, config = parse_arguments(create_parser("driver_scenarios", __doc__, SCENARIOS))
    rows = []
    for scenario in (SCENARIOS[name] for name in arguments.rows):
        outcomes = [scenario.check(Stream(config), person) for person in scenario.read_people(arguments.data)]
        rows.append([scenario.description, scenario.expected, f"{sum(outcomes)} of {len(outcomes)}"])
    publish_blocks({"scenarios": format_table(("Scenario", "Expected", "People"), rows)}, arguments.page)


if __name__ == "__main__":
    main()
