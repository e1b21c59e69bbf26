"""Checks each regulatory driver rule on scripted faces at several frame rates, and prints its delay."""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.driver_simulation import CLOSED, HIDDEN, SimulatedDrive, build_face
from benchmarks.report import format_table, format_value, publish_blocks
from eye_detection_ros.config.file import load_config
from eye_detection_ros.evaluation.protocols import LATENCY_ALLOWANCE_S, PROTOCOLS
from eye_detection_ros.pipeline import FrameResult

RATES_HZ = (5, 15, 30, 60)

_CONFIG_DIRECTORY = Path(__file__).resolve().parent.parent / "config"
_DEADLINES_S = {rule.name: rule.deadline_s for rules in PROTOCOLS.values() for rule in rules}
_NOISE_DEG = 3.0
_CALIBRATION_S = 25.0
_DEFAULT_SPEED_KMH = 80.0
_LAP = (0.0, -40.0)
_CONSOLE = (35.0, -25.0)


class RuleTest(NamedTuple):
    """A behavior, and the time after its first frame within which the warning must follow."""

    preset: str
    name: str
    play: Callable[[SimulatedDrive], object]
    is_triggered: Callable[[FrameResult], bool]
    earliest_s: float
    deadline_s: float
    """Infinite if the warning must not occur."""
    speed_kmh: float = _DEFAULT_SPEED_KMH
    lead_in_s: float = _CALIBRATION_S


def _has_cause(cause: str, result: FrameResult) -> bool:
    return result.warning.cause == cause


def _play_head_rotation(drive: SimulatedDrive) -> None:
    drive.look(7, gaze_deg=(-65, 0), head_deg=(-55, 0))


def _play_look_down(drive: SimulatedDrive) -> None:
    drive.look(8, 0.25, gaze_deg=_LAP)


def _play_lean(drive: SimulatedDrive) -> None:
    """Lean towards the passenger's footwell until the face leaves the image."""
    details: dict[str, Any] = {"gaze_deg": (45.0, -40.0), "head_deg": (40.0, -25.0)}
    drive.play(0.8, lambda time_s: build_face(x=320 - 350 * time_s, y=240 + 150 * time_s, **details))
    drive.play(4)


def _play_short_glances(drive: SimulatedDrive) -> None:
    """Look away for 2 s in every 4 s, so that the time away reaches 10 s after 18 s."""
    for _ in range(6):
        drive.look(2, 0.6, gaze_deg=_CONSOLE)
        drive.look(2)


def _play_closure(drive: SimulatedDrive) -> None:
    drive.look(7, CLOSED)


def _play_constant_image(level: int, drive: SimulatedDrive) -> None:
    drive.image = np.full((480, 640), level, np.uint8)
    drive.play(11, *([build_face()] if level else []))


def _play_drowsiness(drive: SimulatedDrive) -> None:
    for _ in range(15):
        drive.look(0.8, CLOSED)
        drive.look(3.2)


def _build_rule_tests() -> list[RuleTest]:
    def build(
        preset: str, name: str, play: Callable[[SimulatedDrive], object], cause: str, *limits_s: float
    ) -> RuleTest:
        return RuleTest(preset, name, play, partial(_has_cause, cause), limits_s[0], limits_s[1])

    ncap, addw = partial(build, "euro_ncap"), partial(build, "addw")
    long_s = (3.0, _DEADLINES_S["long_distraction"])
    unresponsive_s, fault_s = (6.0, _DEADLINES_S["unresponsive"]), (0.0, _DEADLINES_S["unavailable"])
    look_down = addw("", _play_look_down, "long_glance", 3.0, _DEADLINES_S["high_speed"])
    drowsiness = addw("", _play_drowsiness, "drowsiness", 0.0, 60.0)
    return [
        ncap("long distraction, by head", _play_head_rotation, "long_glance", *long_s),
        ncap("long distraction, by eyes", _play_look_down, "long_glance", *long_s),
        ncap("long distraction, by leaning", _play_lean, "long_glance", *long_s),
        ncap("short distraction", _play_short_glances, "repeated_glances", 17.0, 20 + LATENCY_ALLOWANCE_S),
        ncap("microsleep", _play_closure, "microsleep", 1.0, _DEADLINES_S["microsleep"]),
        ncap("sleep", _play_closure, "sleep", 3.0, _DEADLINES_S["sleep"]),
        ncap("unresponsive, eyes closed", _play_closure, "unresponsive", *unresponsive_s),
        ncap("unresponsive, gaze not back", _play_head_rotation, "unresponsive", *unresponsive_s),
        ncap("unavailable, no face", lambda drive: drive.play(11), "no_face", *fault_s),
        ncap("unavailable, eyes hidden", lambda drive: drive.look(11, HIDDEN), "eyes_hidden", *fault_s),
        ncap("unavailable, frozen", partial(_play_constant_image, 90), "frozen", *fault_s),
        ncap("unavailable, covered", partial(_play_constant_image, 0), "blocked", *fault_s),
        RuleTest(
            "addw",
            "calibration at 20 km/h",
            lambda drive: drive.look(61, gaze_deg=(-25, 15), head_deg=(-25, 10)),
            lambda result: result.warning.calibration_progress == 1,
            earliest_s=0.0,
            deadline_s=60.0,
            speed_kmh=20.0,
            lead_in_s=0.0,
        ),
        look_down._replace(name="look down at 50 km/h", speed_kmh=50),
        look_down._replace(
            name="look down at 20 km/h", speed_kmh=20, earliest_s=5.5, deadline_s=_DEADLINES_S["low_speed"]
        ),
        look_down._replace(name="look down at 10 km/h", speed_kmh=10, deadline_s=math.inf),
        drowsiness._replace(name="drowsiness at 80 km/h"),
        drowsiness._replace(name="drowsiness at 60 km/h", speed_kmh=60, deadline_s=math.inf),
    ]


RULE_TESTS = _build_rule_tests()


def run_rule_test(test: RuleTest, rate_hz: float) -> tuple[bool, float]:
    """Return whether the test passes, and the warning's delay in seconds, which is infinite without one."""
    drive = SimulatedDrive(
        rate_hz, load_config(_CONFIG_DIRECTORY / f"{test.preset}.yaml"), noise_deg=_NOISE_DEG
    )
    drive.speed_kmh = _DEFAULT_SPEED_KMH
    lead_in = drive.look(test.lead_in_s)
    drive.speed_kmh = test.speed_kmh
    test.play(drive)
    indices = (index for index, result in enumerate(drive.results) if test.is_triggered(result))
    delay_s = round((next(indices, math.inf) - len(lead_in)) / rate_hz, 6)
    if math.isinf(test.deadline_s):
        return math.isinf(delay_s), delay_s
    return test.earliest_s <= delay_s <= test.deadline_s, delay_s


def _format_time(time_s: float) -> str:
    return "no warning" if math.isinf(time_s) else format_value(time_s, "s", 2)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark driver_rules", description=__doc__)
    parser.add_argument("--page", type=Path, help="also write the table into this Markdown page")
    arguments = parser.parse_args()
    rows, has_failed = [], False
    for test in RULE_TESTS:
        outcomes = [run_rule_test(test, rate_hz) for rate_hz in RATES_HZ]
        has_failed |= not all(passed for passed, _ in outcomes)
        cells = [
            f"{'pass' if passed else '**fail**'}, {_format_time(delay_s)}" for passed, delay_s in outcomes
        ]
        rows.append([f"`{test.preset}`", test.name, _format_time(test.deadline_s), *cells])
    header = ("Preset", "Rule", "Limit", *(f"{rate_hz} Hz" for rate_hz in RATES_HZ))
    publish_blocks({"rules": format_table(header, rows)}, arguments.page)
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
