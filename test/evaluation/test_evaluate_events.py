"""Event labels: time bases, metrics per kind, alarms, ignored spans and groups."""

import numpy as np
import pytest

HEADER = ("kind", "start_s", "end_s")


def select_metrics(metrics, expected):
    return {key: metrics[key] for key in expected}


def test_events_get_recall_delays_and_false_events_an_hour(evaluate, bags, write_drive):
    bags.rate_hz = 25
    arguments = write_drive(12, closed=[(2, 2.16), (4, 4.16), (8, 10)])
    spans = [("Blink", 49, 54), ("blink", 150, 154), ("closure", 198, 250), ("microsleep", 900, 950)]
    rows = [(kind, bags.get_stamp_ns(start), bags.get_stamp_ns(end)) for kind, start, end in spans]
    result = evaluate(*arguments, events=[("kind", "start_ns", "end_ns"), *rows])
    expected = {
        "blink_recall": 0.5,
        "blink_precision": 0.5,
        "blink_onset_delay_s": 0.04,
        "blink_false_per_hour": 3600 / 12,
        "closure_recall": 1,
        "closure_onset_delay_s": 0.08,
        "closure_report_delay_s": 1.08,
        "closure_false_per_hour": 0,
    }
    assert select_metrics(result.metrics, expected) == pytest.approx(expected, abs=1e-6)
    errors = [error for error in result.candidate["event_mistakes"] if error["kind"] == "blink"]
    assert [(error["fault"], error["start_ns"]) for error in errors] == [
        ("missed", bags.get_stamp_ns(150)),
        ("false_alarm", bags.get_stamp_ns(100)),
    ]
    assert "1 of 4 labelled events" in result.stderr
    assert "glance_recall" not in result.metrics


def test_alarm_that_lasts_to_the_end_is_scored(evaluate, write_drive):
    metrics = evaluate(*write_drive(6, closed=[(2, 9)]), events=[HEADER, ("sleep", 2, 11)]).metrics
    assert (metrics["sleep_recall"], metrics["sleep_count"], metrics["alarm_recall"]) == (1, 1, 1)


def test_eye_contact_is_scored(evaluate, write_drive):
    arguments = write_drive(6, away=[(0, 2), (4, 7)])
    events = [HEADER, ("eye_contact", 2, 4)]
    metrics = evaluate(*arguments, "--set=driver_monitoring=false", events=events).metrics
    assert metrics["eye_contact_f1"] == 1
    assert "alarm_recall" not in metrics


def test_unresponsive_after_a_glance_is_not_a_closure(evaluate, write_drive):
    events = [HEADER, ("long_glance", 2, 10), ("unresponsive", 2, 10), ("sleep", 13, 17)]
    metrics = evaluate(*write_drive(19, away=[(2, 10)], closed=[(13, 17)]), events=events).metrics
    assert [metrics[f"{kind}_f1"] for kind in ("long_glance", "unresponsive", "sleep")] == [1, 1, 1]


def test_intervals_in_frames_take_the_stamps_of_those_frames(evaluate, bags):
    bags.write("bag", {"/image": [np.zeros((24, 32), np.uint8)] * 9})
    rows = [("blink", 2, 4), ("blink", 7, 99), ("blink", 9, 10)]
    result = evaluate("bag", events=[("kind", "start_frame", "end_frame"), *rows])
    assert [(error["start_ns"], error["end_ns"]) for error in result.candidate["event_mistakes"]] == [
        (bags.get_stamp_ns(2), bags.get_stamp_ns(4)),
        (bags.get_stamp_ns(7), bags.get_stamp_ns(8)),
    ]


@pytest.mark.parametrize("selection", [(), ("--start=2", "--end=9")])
def test_times_from_the_start_equal_epoch_stamps(evaluate, bags, write_drive, selection):
    arguments = (*write_drive(10, closed=[(5, 7)]), *selection)
    by_stamp = [("kind", "start_ns", "end_ns"), ("closure", bags.get_stamp_ns(50), bags.get_stamp_ns(70))]
    result = evaluate(*arguments, events=[HEADER, ("closure", "0:05", "0:07.0")])
    assert (result.metrics["closure_recall"], result.metrics["closure_onset_delay_s"]) == (1, 0)
    assert result.candidate == evaluate(*arguments, events=by_stamp).candidate


def test_times_count_from_the_bag_start_through_a_late_camera_and_a_pause(evaluate, bags, build_face):
    bags.rate_hz = 10
    visible, closed = [build_face()], [build_face(states=("closed", "closed"))]
    results = [None] * 30 + [visible] * 20 + [None] * 950 + [visible] * 20 + [closed] * 20 + [visible] * 10
    bags.write("bag", {"/speed": [1.0] + [None] * (len(results) - 1), "/eyes": results})
    metrics = evaluate("bag", "--recorded", events=[HEADER, ("closure", 102, 104)]).metrics
    assert (metrics["closure_recall"], metrics["closure_onset_delay_s"]) == (1, 0)


@pytest.mark.parametrize(
    "corrupt_stamp",
    [
        lambda index, stamp_ns: 0,
        lambda index, stamp_ns: stamp_ns // 10**9 * 10**9,
        lambda index, stamp_ns: stamp_ns + (index >= 55) * 40 * 10**9,
        lambda index, stamp_ns: stamp_ns - (index >= 20) * 3600 * 10**9,
    ],
    ids=["zero", "whole seconds", "forward jump", "backward jump"],
)
def test_times_from_the_start_are_independent_of_bad_stamps(evaluate, bags, write_drive, corrupt_stamp):
    bags.get_stamp_ns = lambda index: corrupt_stamp(index, bags.get_capture_time_ns(index))
    metrics = evaluate(*write_drive(10, closed=[(5, 7)]), events=[HEADER, ("closure", 5, 7)]).metrics
    expected = {"closure_f1": 1, "closure_onset_delay_s": 0, "alarm_worst_delay_s": 1, "duration_s": 10}
    assert select_metrics(metrics, expected) == pytest.approx(expected, abs=0.11)


def test_times_that_fit_both_bases_require_the_option(evaluate, bags, write_drive):
    bags.get_stamp_ns = lambda index: 3 * 10**9 + index * 10**8
    arguments, events = write_drive(10, closed=[(2, 4)]), [HEADER, ("closure", 5, 7)]
    result = evaluate(*arguments, events=events)
    assert (result.status, result.document) == (1, None)
    assert "--event-times" in result.stderr
    assert evaluate(*arguments, "--event-times=stamp", events=events).metrics["closure_recall"] == 1
    assert evaluate(*arguments, "--event-times=recording", events=events).metrics["closure_recall"] == 0


def test_file_that_mixes_time_bases_is_rejected(evaluate, write_drive):
    result = evaluate(
        *write_drive(3), events=[HEADER, ("blink", 1, 1.2), ("blink", 1700000002.1, 1700000002.3)]
    )
    assert result.status == 1
    assert "--event-times" in result.stderr


def test_times_from_the_start_of_several_bags_require_a_recording_column(evaluate, write_drive):
    write_drive(5, name="first")
    arguments = "first", *write_drive(5, closed=[(2, 4)], name="second")
    assert "column recording" in evaluate(*arguments, events=[HEADER, ("closure", 2, 4)]).stderr
    events = [(*HEADER, "recording"), ("closure", 2, 4, "second")]
    assert evaluate(*arguments, events=events).metrics["closure_f1"] == 1


def test_events_outside_the_input_are_rejected_with_both_time_ranges(evaluate, write_drive):
    result = evaluate(*write_drive(3), events=[HEADER, ("blink", 50, 51)])
    assert result.status == 1
    assert "1700000000.123 to 1700000003.123 s, at 0.000 to 3.000 s" in result.stderr


def test_alarm_metrics_count_hits_misses_false_alarms_and_the_worst_delay(evaluate, write_drive):
    arguments = write_drive(36, closed=[(2, 6), (20, 22), (30, 30.7)], away=[(10, 14)])
    events = [HEADER, ("closure", 2, 6), ("glance", 10, 14), ("microsleep", 25, 27), ("closure", 30, 30.7)]
    result = evaluate(*arguments, events=events)
    expected = {"alarm_recall": 2 / 3, "alarm_false_per_hour": 100, "alarm_worst_delay_s": 3}
    assert select_metrics(result.metrics, expected) == pytest.approx(expected, rel=0.04)
    assert [(alarm["result"], alarm["time_s"]) for alarm in result.candidate["alarms"]] == [
        ("raised", 2),
        ("raised", 10),
        ("false_alarm", 20),
        ("missed", 25),
    ]


def test_alarm_of_an_unlabelled_kind_is_false(evaluate, write_drive):
    metrics = evaluate(
        *write_drive(12, closed=[(2, 4)], away=[(6, 10)]), events=[HEADER, ("closure", 2, 4)]
    ).metrics
    assert (metrics["alarm_recall"], metrics["alarm_false_per_hour"]) == (1, pytest.approx(300))


def test_empty_ignore_row_marks_a_drive_without_events_and_excludes_nothing(evaluate, write_drive):
    metrics = evaluate(*write_drive(6, closed=[(2, 4)]), events=[HEADER, ("ignore", 2, 2)]).metrics
    assert (metrics["frames"], metrics["alarm_false_per_hour"]) == (61, pytest.approx(600))


def test_ignored_span_is_excluded_from_every_metric(evaluate, bags, write_drive):
    arguments = write_drive(20, closed=[(2, 4), (11, 13)], absent=[(15, 16)])
    events = [HEADER, ("closure", 2, 4), ("ignore", 10.05, 18.05), ("closure", 16, 17.5)]
    labels = [("stamp_ns", "state"), (bags.get_stamp_ns(10), "open"), (bags.get_stamp_ns(155), "open")]
    expected = {
        "alarm_recall": 1,
        "alarm_false_per_hour": 0,
        "closure_f1": 1,
        "microsleep_count": 1,
        "duration_s": 12,
        "face_coverage": 1,
        "face_losses": 0,
        "labelled_frames": 1,
    }
    result = evaluate(*arguments, events=events, labels=labels)
    assert select_metrics(result.metrics, expected) == pytest.approx(expected)
    assert result.candidate["notes"] == []


def test_group_by_splits_event_and_coverage_metrics_at_each_label(evaluate, write_drive):
    arguments = write_drive(20, closed=[(2, 4), (16, 18)], absent=[(19, 21)])
    events = [(*HEADER, "Light"), ("closure", 2, 4, "day"), ("closure", 11.05, 13, "night")]
    result = evaluate(*arguments, "--group-by=light", events=events)
    day, night = (result.candidate["groups"]["light"][value] for value in ("day", "night"))
    assert day.keys() == night.keys() == result.metrics.keys()
    keys = ("alarm_recall", "alarm_false_per_hour", "duration_s", "face_losses")
    assert [day[key] for key in keys] == pytest.approx([1, 0, 11, 0])
    assert [night[key] for key in keys] == pytest.approx([0, 400, 9, 1])
    assert "By light" in result.stdout


def test_group_by_splits_the_faces_of_one_frame(evaluate, bags, build_face):
    bags.write("bag", {"/eyes": [[build_face()]] * 2})
    header = ("stamp_ns", "rx", "ry", "lx", "ly", "subject", "glasses")
    rows = [
        (bags.get_stamp_ns(0), 100, 100, 200, 100, "Ann", "no"),
        (bags.get_stamp_ns(0), 500, 400, 550, 400, "Bo", ""),
        (bags.get_stamp_ns(1), 100, 100, 200, 100, "ANN", "yes"),
    ]
    result = evaluate("bag", "--recorded", "--group-by=subject", "--group-by=glasses", labels=[header, *rows])
    rates = {
        column: {value: metrics["within_0.05"] for value, metrics in groups.items()}
        for column, groups in result.candidate["groups"].items()
    }
    assert rates == {"subject": {"Ann": 1, "Bo": 0}, "glasses": {"no": 1, "": 0, "yes": 1}}


def test_events_take_their_group_from_the_frame_labels(evaluate, bags, write_drive):
    labels = [("stamp_ns", "state", "subject"), (bags.get_stamp_ns(45), "open", "Ann")]
    arguments = write_drive(5, closed=[(2, 4)])
    result = evaluate(*arguments, "--group-by=subject", labels=labels, events=[HEADER, ("closure", 2, 4)])
    assert result.candidate["groups"] == {"subject": {"Ann": result.metrics}}


def test_group_by_recording_needs_no_labels_and_an_unknown_column_is_rejected(evaluate, write_drive):
    write_drive(1, name="first")
    arguments = "first", *write_drive(2, name="second")
    groups = evaluate(*arguments, "--group-by=recording").candidate["groups"]["recording"]
    assert {name: metrics["frames"] for name, metrics in groups.items()} == {"first": 11, "second": 21}
    assert "--group-by subject" in evaluate(*arguments, "--group-by=subject").stderr
