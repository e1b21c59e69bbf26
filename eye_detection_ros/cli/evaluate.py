"""`eye-detect evaluate`: scores methods or parameter sets on recordings, with or without labels."""

import argparse
import math
from pathlib import Path

from eye_detection_ros.cli import options
from eye_detection_ros.cli.progress import Console, print_message
from eye_detection_ros.config import Config
from eye_detection_ros.config.file import load_config
from eye_detection_ros.evaluation.alignment import TimeBase
from eye_detection_ros.evaluation.observations import Candidate
from eye_detection_ros.evaluation.protocols import PROTOCOLS
from eye_detection_ros.evaluation.report.terminal import format_text
from eye_detection_ros.evaluation.runner import (
    DEFAULT_FAILURE_CASE_COUNT,
    EvaluationRequest,
    EvaluationRunner,
)

FAILED_CHECK_STATUS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"The exit status is {FAILED_CHECK_STATUS} on a regression or a failed protocol rule, "
        "and 1 if a recording cannot be read."
    )
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="an input of `run`, or a CSV that names images; a directory's labels.csv or .eye files are used",
    )
    _add_label_arguments(parser)
    _add_candidate_arguments(parser)
    options.add_selection_arguments(parser)
    _add_result_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    runner = EvaluationRunner(
        EvaluationRequest(
            inputs=arguments.inputs,
            candidates=_build_candidates(arguments),
            selection=options.build_selection(arguments),
            fps=arguments.fps,
            parameter_paths=arguments.params,
            labels_path=arguments.labels,
            events_path=arguments.events,
            time_base=TimeBase(arguments.event_times),
            shift_px=arguments.label_shift,
            protocol=arguments.protocol,
            group_columns=arguments.group_by,
            baseline_path=arguments.baseline,
            tolerances=dict(arguments.tolerance),
            failure_case_count=arguments.worst,
            output_paths=arguments.outputs,
            overwrite=arguments.overwrite,
        )
    )
    for warning in runner.input_warnings:
        print_message(f"eye-detect: warning: {warning}")
    evaluation = runner.run(Console(runner.run_count, quiet=arguments.quiet, shares_screen=False))
    for result in evaluation.candidates:
        prefix = f"{result.name}: " if len(evaluation.candidates) > 1 else ""
        for warning in result.label_warnings:
            print_message(f"eye-detect: warning: {prefix}{warning}")
    print(format_text(evaluation))
    if any(result.errors for result in evaluation.candidates):
        return 1
    has_failed_checks = any(result.has_failed_checks for result in evaluation.candidates)
    return FAILED_CHECK_STATUS if evaluation.regressions or has_failed_checks else 0


def _add_label_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("labels")
    group.add_argument("--labels", type=Path, metavar="FILE", help="a CSV of faces, by image, stamp or frame")
    group.add_argument("--events", type=Path, metavar="FILE", help="a CSV of blinks, closures and glances")
    group.add_argument(
        "--event-times",
        choices=[time_base.value for time_base in TimeBase],
        default=TimeBase.AUTO.value,
        help="whether the times in --events are header stamps or count from the recording's start "
        "(default: whichever fits; an error if both do)",
    )
    group.add_argument(
        "--label-shift",
        type=float,
        default=0.0,
        metavar="PX",
        help="offset for every labelled x and y (-0.5 for BioID); unshifted success rates are also reported",
    )


def _add_candidate_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("candidates: each method with each parameter file is one column")
    methods = Config.get_parameter_specs()["method"].choices
    group.add_argument("--method", choices=methods, action="append", default=[], help="may be repeated")
    group.add_argument(
        "--params",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="the node's YAML parameter file; may be repeated",
    )
    options.add_set_argument(parser)
    group.add_argument(
        "--recorded",
        action="store_true",
        help="score the bag's recorded eyes messages, alone or in addition to each --method",
    )
    group.add_argument(
        "--eyes-topic",
        action="append",
        default=[],
        metavar="NAME",
        help="like --recorded, for this topic only; may be repeated",
    )


def _add_result_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("results")
    group.add_argument(
        "-o",
        "--output",
        dest="outputs",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a .json file or an .html report; may be repeated",
    )
    group.add_argument(
        "--overwrite", action="store_true", help="replace existing outputs, but never an input"
    )
    group.add_argument(
        "--protocol", choices=PROTOCOLS, help="report pass or fail, with the delay, for each labelled event"
    )
    group.add_argument(
        "--group-by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="split every metric by a label column, or by recording or source; may be repeated",
    )
    group.add_argument(
        "--worst",
        type=int,
        default=DEFAULT_FAILURE_CASE_COUNT,
        metavar="N",
        help="frames shown per kind of failure; 0 keeps images out of the report (default: %(default)s)",
    )
    group.add_argument("--baseline", type=Path, metavar="FILE", help="an earlier JSON output to compare with")
    group.add_argument(
        "--tolerance",
        type=_parse_tolerance,
        action="append",
        default=[],
        metavar="METRIC=AMOUNT",
        help="allowed degradation of a metric, as in 'within_*=0.5%%' or missed_faces=2; may be repeated",
    )
    group.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def _parse_tolerance(text: str) -> tuple[str, float]:
    pattern, _, amount = (part.strip() for part in text.partition("="))
    try:
        value = float(amount.removesuffix("%")) / (100 if amount.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if math.isnan(value) or value < 0:
        raise argparse.ArgumentTypeError(f"expected METRIC=AMOUNT with a non-negative AMOUNT, got {text!r}")
    return pattern, value


def _build_candidates(arguments: argparse.Namespace) -> list[Candidate]:
    paths = list(dict.fromkeys(arguments.params))
    has_unique_stems = len({path.stem for path in paths}) == len(paths)
    configs = {(path.stem if has_unique_stems else str(path)): load_config(path) for path in paths}
    candidates = []
    for name, file_config in (configs or {"": Config()}).items():
        config = options.apply_overrides(file_config, arguments.overrides)
        if arguments.recorded or arguments.eyes_topic:
            candidates.append(Candidate(f"{name} recorded".strip(), config, tuple(arguments.eyes_topic)))
        elif not arguments.method:
            candidates.append(Candidate(name or config.method, config))
        for method in dict.fromkeys(arguments.method):
            candidates.append(Candidate(f"{name} {method}".strip(), config.updated({"method": method})))
    return candidates
