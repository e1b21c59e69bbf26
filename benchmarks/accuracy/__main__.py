"""Measures accuracy beside release 0.1.0 and a peer, and prints the tables of docs/accuracy.md."""

import argparse
import json
import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import options, report
from benchmarks.accuracy.landmarker import LandmarkerPeer
from benchmarks.accuracy.rows import PEER_LIMITS, ROWS, TABLES, Metric, Row
from benchmarks.accuracy.trial import Detector, NotApplicableError, Samples, Trial
from eye_detection_ros import Config, EyeDetectionError, EyeDetector

_RELEASE_VALUES = Path(__file__).with_name("release_0_1_0.json")
_PEER_CACHE = Path(__file__).parents[2] / ".work" / "accuracy_peer.json"
# In percentage points or degrees.
_MAX_REGRESSION = 1.0


def measure_row(row: Row, samples: Samples, detector: Detector) -> list[float]:
    """Return the values of the row's metrics, or an empty list if `row` does not apply."""
    try:
        return [float(value) for value in row.measure(Trial(samples, np.random.default_rng(0), detector))]
    except NotApplicableError:
        return []


def read_values(path: Path) -> dict[str, list[float]]:
    """Return the stored values by `MODE/ROW`. A missing file has none."""
    values: dict[str, list[float]] = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    return values


def store_values(path: Path, key: str, values: Sequence[float]) -> None:
    entries = sorted((read_values(path) | {key: [round(value, 4) for value in values]}).items())
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def format_line(metric: Metric, value: float, release_value: float, peer_value: float) -> list[str]:
    """Return the cells of one line, after its title."""
    statuses = [report.format_status(metric.goal.is_met(value, peer_value))]
    if metric.unit in ("%", "°") and round(metric.goal.sign * (release_value - value), 3) > _MAX_REGRESSION:
        statuses.append("**regressed**")
    return [
        *(
            report.format_value(each, metric.unit, metric.digits)
            for each in (value, release_value, peer_value)
        ),
        metric.goal.text,
        ", ".join(filter(None, statuses)),
    ]


def _run_row(
    name: str, samples: Samples, config: Config, arguments: argparse.Namespace
) -> Iterator[list[str]]:
    row = ROWS[name]
    key = f"{'held_out' if samples.held_out else 'test'}{arguments.limit or ''}/{name}"
    values = measure_row(row, samples, EyeDetector(config))
    if not values:
        return
    if arguments.save:
        store_values(arguments.save, key, values)
    if (
        PEER_LIMITS[name]
        and arguments.peer_models
        and not arguments.no_peer
        and key not in read_values(_PEER_CACHE)
    ):
        peer = LandmarkerPeer(arguments.peer_models, max_faces=Config().max_faces, with_gaze=name == "gaze")
        with closing(peer):
            store_values(_PEER_CACHE, key, measure_row(row, samples.with_limit(PEER_LIMITS[name]), peer))
    missing = [math.nan] * len(values)
    release_values = read_values(_RELEASE_VALUES).get(key, missing)
    peer_values = missing if arguments.no_peer else read_values(_PEER_CACHE).get(key) or missing
    for metric, *line_values in zip(row.metrics, values, release_values, peer_values, strict=True):
        title = metric.title.format(portraits="Held-out portraits" if samples.held_out else "BioID")
        yield [title, *format_line(metric, *line_values)]


def main() -> None:
    parser = options.create_parser("accuracy", __doc__, ROWS)
    parser.add_argument("--held-out", action="store_true", help="read no test data: for model selection")
    parser.add_argument("--limit", type=int, metavar="N", help="at most N images or streams per row")
    parser.add_argument("--fairface", type=Path, metavar="DIR", help="FairFace's val/ and val_labels.csv")
    parser.add_argument(
        "--peer-models", type=Path, metavar="DIR", help="the Face Landmarker's and Intel's model files"
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="also store the values in this JSON file")
    arguments, config = options.parse_arguments(parser, page_options=("fairface", "peer_models", "save"))
    if arguments.page and not (arguments.fairface and arguments.peer_models):
        parser.error("--page needs --fairface and --peer-models")
    samples = Samples(
        arguments.data, held_out=arguments.held_out, limit=arguments.limit, fairface_dir=arguments.fairface
    )
    blocks = {}
    for title, rows in TABLES.items():
        lines: list[list[str]] = []
        for name in filter(arguments.rows.__contains__, rows):
            start_s = time.process_time()
            try:
                lines += _run_row(name, samples, config, arguments)
            except (EyeDetectionError, OSError) as error:
                raise SystemExit(f"{name}: {error}") from error
            print(f"{name}: {time.process_time() - start_s:.0f} s", file=sys.stderr)
        if lines:
            blocks[title] = report.format_table(
                [title, "This package", "0.1.0", "Peer", "Goal", "Status"], lines
            )
    report.publish_blocks(blocks, arguments.page)


if __name__ == "__main__":
    main()
