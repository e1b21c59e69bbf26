"""Measures CPU time, latency and memory beside MediaPipe, and prints the tables of docs/performance.md."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2

from benchmarks import options, report
from benchmarks.speed import api, command, node
from benchmarks.speed.comparison import BenchmarkRun, Comparison, format_comparisons
from eye_detection_ros import EyeDetectionError

_OPENCV = "OpenCV " + ".".join(cv2.__version__.split(".")[:2])
# The node's rows come last, because they change this process's allocator.
ROWS: dict[str, tuple[str, Callable[[BenchmarkRun], Iterator[Comparison]]]] = {
    "api": (f"Python API, {_OPENCV}", api.measure_goals),
    "streams": ("Other streams", api.measure_other_streams),
    "features": ("Features", api.measure_features),
    "methods": ("Other methods", api.measure_methods),
    "command": ("Command line", command.measure_command_line),
    "node": (f"Node, {_OPENCV}", node.measure_goals),
    "node_start": ("Node start and memory", node.measure_start_up),
    "node_streams": ("Node, other streams", node.measure_other_streams),
}


def main() -> None:
    parser = options.create_parser("speed", __doc__, ROWS)
    parser.add_argument("--length", type=float, default=1, metavar="X", help="use X times as many frames")
    parser.add_argument(
        "--models",
        type=Path,
        metavar="DIRECTORY",
        help="also time the Face Landmarker and Intel's networks in it",
    )
    arguments, config = options.parse_arguments(parser, ("length", "models", "rows"))
    chain_command = []
    if arguments.models and not arguments.no_peer:
        python = os.environ["EYE_DETECTION_PEERS_PYTHON"]
        chain_command = [python, "-m", "benchmarks.speed.chain_worker", str(arguments.models.resolve())]
    run = BenchmarkRun(
        arguments.data.resolve(), config, not arguments.no_peer, arguments.length, chain_command
    )
    conditions = f"{report.describe_hardware()} The load average at the start was {os.getloadavg()[0]:.1f}."
    blocks = {}
    for name in filter(arguments.rows.__contains__, ROWS):
        title, measure = ROWS[name]
        comparisons = []
        try:
            for comparison in measure(run):
                comparisons.append(comparison)
                print(comparison.title, *comparison.format_cells().values(), sep="  ", file=sys.stderr)
        except EyeDetectionError as error:
            raise SystemExit(f"{name}: {error}") from error
        blocks[title] = format_comparisons(title, comparisons)
    report.publish_blocks({**blocks, f"Hardware, {_OPENCV}": conditions}, arguments.page)


if __name__ == "__main__":
    main()
