"""Comparison with a baseline, and protection of existing files."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def score_bag(evaluate, bags, build_face):
    """Return a function that scores ten labelled faces with `miss_count` misses. `base.json` has one."""

    def run_evaluation(miss_count, *arguments, left_x=200):
        shutil.rmtree("bag", ignore_errors=True)
        bags.write("bag", {"/eyes": [[]] * miss_count + [[build_face()]] * (10 - miss_count)})
        rows = [(bags.get_stamp_ns(index), 100, 100, left_x, 100) for index in range(10)]
        return evaluate("bag", "--recorded", *arguments, labels=[("stamp_ns", "rx", "ry", "lx", "ly"), *rows])

    run_evaluation(1, "-o", "base.json")
    return run_evaluation


@pytest.mark.parametrize("miss_count", [0, 1])
def test_the_same_or_a_better_run_passes(score_bag, miss_count):
    result = score_bag(miss_count, "--baseline", "base.json")
    assert (result.status, result.document["comparison"]["regressions"]) == (0, [])


def test_a_worse_run_fails_and_lists_the_regressions(score_bag):
    result = score_bag(2, "--baseline", "base.json")
    assert result.status == 3
    assert "within_0.05 went from 0.9 to 0.8" in result.stdout
    assert {"candidate": "recorded", "figure": "missed_faces", "earlier": 1, "value": 2, "tolerance": 0} in (
        result.document["comparison"]["regressions"]
    )


def test_tolerances_apply_only_to_matching_metrics(score_bag):
    arguments = ["--baseline=base.json", "--tolerance=within_*=10%", "--tolerance=regions=0.1"]
    assert score_bag(2, *arguments).status == 3
    assert score_bag(2, *arguments, "--tolerance=missed_faces=1").status == 0
    assert score_bag(3, *arguments, "--tolerance=missed_faces=9").status == 3


def test_a_metric_that_can_no_longer_be_measured_has_regressed(score_bag):
    regressions = score_bag(10, "--baseline", "base.json").document["comparison"]["regressions"]
    assert {"figure": "jitter", "value": None}.items() <= regressions[-1].items()


def test_incomparable_baseline_is_rejected(score_bag):
    Path("other.json").write_text('{"version": 1, "faces": []}')
    Path("newer.json").write_text(Path("base.json").read_text().replace('"version": 1', '"version": 2'))
    for result, expected_message in [
        (score_bag(1, "--baseline=base.json", left_x=201), "different labels"),
        (score_bag(1, "--baseline=base.json", "--label-shift=1"), "--label-shift 0, not 1"),
        (score_bag(1, "--baseline=base.json", "--tolerance=witin_0.05=1"), "--tolerance witin_0.05"),
        (score_bag(1, "--baseline=other.json"), "other.json"),
        (score_bag(1, "--baseline=newer.json"), "format version 2"),
        (score_bag(1, "--tolerance=jitter=1"), "--baseline"),
    ]:
        assert (result.status, result.document) == (1, None)
        assert expected_message in result.stderr


def test_an_output_never_replaces_an_input_and_requires_overwrite(score_bag):
    before = Path("base.json").read_text()
    assert "pass --overwrite" in score_bag(2, "-o", "base.json").stderr
    assert "is an input" in score_bag(2, "-o", "base.json", "--baseline=base.json", "--overwrite").stderr
    assert "must end in .json or .html" in score_bag(2, "-o", "labels.csv", "--overwrite").stderr
    assert Path("base.json").read_text() == before
    score_bag(1, "-o", "again.json")
    assert Path("again.json").read_text() == before
