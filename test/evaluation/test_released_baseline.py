"""Results that release 0.1.0 wrote remain valid baselines."""

import json
from pathlib import Path

RELEASE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "release_0_1_0"


def test_released_result_is_accepted_as_baseline(evaluate, monkeypatch):
    monkeypatch.chdir(RELEASE_DIRECTORY)
    released = json.loads(Path("baseline.json").read_text())
    arguments = [
        "frames",
        "--labels=labels.csv",
        "--events=events.csv",
        "--fps=10",
        "--baseline=baseline.json",
    ]
    # These two vary with the network weights.
    result = evaluate(*arguments, "--tolerance=median_error=0.02", "--tolerance=jitter=0.02")
    assert (result.status, result.document["comparison"]["regressions"]) == (0, [])
    assert released["labels"].items() <= result.document["labels"].items()
    assert released.keys() <= result.document.keys()
    assert released["candidates"][0].keys() <= result.candidate.keys()
    assert released["candidates"][0]["figures"].keys() <= result.metrics.keys()
