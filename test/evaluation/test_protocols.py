"""`--protocol`: pass or fail, with the delay, for each labelled event."""

from pathlib import Path

import pytest

HEADER = ("kind", "start_s", "end_s")
CONFIG_DIRECTORY = Path(__file__).parents[2] / "config"


def list_checks(result):
    return [
        (check["rule"], check["result"], check["delay_s"]) for check in result.candidate["protocol_checks"]
    ]


def expect_pass(rule, delay_s):
    return rule, "pass", pytest.approx(delay_s, abs=0.21)


def test_euro_ncap_preset_passes_each_rule(evaluate, write_drive):
    closures = [(2, 3.5), (6, 10), (13, 20), (22, 22.7)]
    arguments = write_drive(45, closed=closures, away=[(25, 29)], absent=[(33, 44)])
    events = [HEADER, *(("closure", *span) for span in closures), ("glance", 25, 29), ("unavailable", 33, 44)]
    preset = f"--params={CONFIG_DIRECTORY / 'euro_ncap.yaml'}"
    result = evaluate(*arguments, preset, "--protocol=euro_ncap", events=[*events, ("blink", 1, 1.1)])
    assert list_checks(result) == [
        expect_pass("microsleep", 1),
        expect_pass("sleep", 3),
        expect_pass("unresponsive", 6),
        (None, "not_applicable", None),
        expect_pass("long_distraction", 3),
        expect_pass("unavailable", 5),
    ]
    assert (result.status, result.metrics["protocol_pass_rate"]) == (0, 1)


def test_short_distraction_passes_when_ten_seconds_have_accumulated(evaluate, write_drive):
    arguments = write_drive(22, away=[(start_s, start_s + 2.4) for start_s in (2, 5.5, 9, 12.5, 16)])
    result = evaluate(*arguments, "--protocol=euro_ncap", events=[HEADER, ("repeated_glances", 2, 18.4)])
    assert list_checks(result) == [expect_pass("short_distraction", 14.4)]


def test_late_and_missing_alarms_fail_the_command(evaluate, write_drive):
    arguments = *write_drive(15, closed=[(2, 7)]), "--set=sleep_s=4", "--protocol=euro_ncap"
    result = evaluate(*arguments, events=[HEADER, ("sleep", 2, 7), ("microsleep", 10, 12)])
    assert list_checks(result) == [
        ("sleep", "fail", pytest.approx(4, abs=0.11)),
        ("microsleep", "fail", None),
    ]
    assert result.status == 3
    assert "no alarm" in result.stdout


@pytest.mark.parametrize(
    ("speed_kmh", "expected"),
    [
        (None, [expect_pass("high_speed", 3.5)] * 2),
        (50, [expect_pass("high_speed", 3.5)] * 2),
        (30, [expect_pass("low_speed", 6), (None, "not_applicable", None)]),
    ],
)
def test_addw_deadline_depends_on_the_speed(evaluate, write_drive, speed_kmh, expected):
    arguments = write_drive(50, away=[(2, 8.4), (43, 47)], speed_kmh=speed_kmh)
    options = [f"--params={CONFIG_DIRECTORY / 'addw.yaml'}", "--protocol=addw"]
    options += ["--speed-topic=/speed"] if speed_kmh else []
    result = evaluate(*arguments, *options, events=[HEADER, ("glance", 2, 8.4), ("long_glance", 43, 47)])
    assert (list_checks(result), result.status) == (expected, 0)


def test_event_that_the_selection_truncates_cannot_fail(evaluate, write_drive):
    arguments = *write_drive(12, closed=[(2, 4), (8, 12)]), "--end=9", "--protocol=euro_ncap"
    result = evaluate(*arguments, events=[HEADER, ("microsleep", 2, 4), ("sleep", 8, 12)])
    assert list_checks(result) == [expect_pass("microsleep", 1), ("sleep", "not_applicable", None)]


def test_protocol_that_checks_nothing_is_an_error(evaluate, write_drive):
    arguments = *write_drive(10, away=[(2, 9)], speed_kmh=10), "--protocol=addw", "--speed-topic=/speed"
    assert "--events" in evaluate(*arguments).stderr
    result = evaluate(*arguments, events=[HEADER, ("glance", 2, 9)])
    assert result.status == 1
    assert "--protocol addw" in result.stderr
