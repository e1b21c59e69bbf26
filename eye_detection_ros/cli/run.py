"""`eye-detect run`: detects the eyes in recordings and writes the results."""

import argparse
import os
import sys
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pathlib import Path

from eye_detection_ros.cli import options
from eye_detection_ros.cli.progress import Console, print_message
from eye_detection_ros.errors import ConfigError
from eye_detection_ros.recordings import search_inputs
from eye_detection_ros.replay.batch import Batch
from eye_detection_ros.replay.job import Job, JobResult, run_job
from eye_detection_ros.replay.scheduling import run_in_processes, run_on_cluster
from eye_detection_ros.replay.writers.base import STANDARD_OUTPUT
from eye_detection_ros.replay.writers.formats import FORMATS, TEXT_FORMATS, Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a ROS 2 or ROS 1 bag, a video, an image, a directory of any of these, or webcam:N",
    )
    destination = parser.add_mutually_exclusive_group()
    destination.add_argument(
        "-o",
        "--output",
        dest="outputs",
        type=Path,
        action="append",
        metavar="FILE",
        help=f"a file ending in .{', .'.join(FORMATS)}; may be repeated (default: -, standard output)",
    )
    destination.add_argument(
        "--output-dir",
        type=Path,
        metavar="DIRECTORY",
        help="write each recording's results here, and skip those that are already finished",
    )
    parser.add_argument(
        "--format",
        dest="formats",
        choices=FORMATS,
        action="append",
        default=[],
        help="for --output-dir (may be repeated) or standard output (default: jsonl; txt on a terminal)",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace existing results, but never an input"
    )
    options.add_selection_arguments(parser)
    options.add_config_arguments(parser)
    scheduling = parser.add_mutually_exclusive_group()
    scheduling.add_argument(
        "-j", "--jobs", type=int, default=1, metavar="N", help="parallel recordings; 0 for one per core"
    )
    scheduling.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")


def main(arguments: argparse.Namespace) -> int:
    """Return 1 if any recording failed, and otherwise 0."""
    if arguments.jobs < 0:
        raise ConfigError(f"--jobs must be 0 or more, got {arguments.jobs}")
    recordings, warnings = search_inputs(arguments.inputs, fps=arguments.fps, ignore=arguments.output_dir)
    for warning in warnings:
        print_message(f"eye-detect: warning: {warning}")
    batch = Batch(
        recordings,
        options.build_config(arguments),
        options.build_selection(arguments),
        overwrite=arguments.overwrite,
        other_inputs=[arguments.params] if arguments.params else [],
    )
    plan: AbstractContextManager[list[Job]]
    if arguments.output_dir:
        formats = list(dict.fromkeys(arguments.formats or ["jsonl"]))
        plan = nullcontext(batch.plan_directory_jobs(arguments.output_dir, formats))
    elif len(recordings) == 1:
        plan = nullcontext(batch.plan_single_job(_parse_outputs(arguments)))
    else:
        plan = batch.plan_concatenated_jobs(_parse_outputs(arguments))

    with plan as jobs:
        uses_stdout = any(output.path == STANDARD_OUTPUT for output in jobs[0].outputs)
        console = Console(len(jobs), quiet=arguments.quiet, shares_screen=uses_stdout and sys.stdout.isatty())
        with closing(_run_jobs(jobs, arguments, console)) as results:
            for job, result in results:
                console.report_result(job.recording.name, result)
    return 1 if console.failure_count else 0


def _parse_outputs(arguments: argparse.Namespace) -> list[Output]:
    paths = dict.fromkeys(
        path if path == STANDARD_OUTPUT else path.absolute() for path in arguments.outputs or []
    )
    outputs = [Output.from_path(path) for path in paths if path != STANDARD_OUTPUT]
    if paths and STANDARD_OUTPUT not in paths:
        if set(arguments.formats) - {output.format for output in outputs}:
            raise ConfigError("the suffix of --output selects its format; --format is for --output-dir and -")
        return outputs
    if arguments.scheduler:
        raise ConfigError("--scheduler needs --output or --output-dir: workers cannot use standard output")
    format_name, *other_formats = arguments.formats or ["txt" if sys.stdout.isatty() else "jsonl"]
    if other_formats or format_name not in TEXT_FORMATS:
        raise ConfigError(
            f"standard output takes one of {', '.join(TEXT_FORMATS)}; use --output or --output-dir"
        )
    return [*outputs, Output(STANDARD_OUTPUT, format_name)]


def _run_jobs(
    jobs: Sequence[Job], arguments: argparse.Namespace, console: Console
) -> Generator[tuple[Job, JobResult], None, None]:
    if arguments.scheduler:
        yield from run_on_cluster(jobs, arguments.scheduler)
    elif len(jobs) > 1 and arguments.jobs != 1:
        yield from run_in_processes(jobs, arguments.jobs or os.cpu_count() or 1)
    else:
        for job in jobs:
            yield job, run_job(job, partial(console.show_progress, job.recording.name))
