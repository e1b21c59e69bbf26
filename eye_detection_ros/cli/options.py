"""Options that several subcommands share."""

import argparse
import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from eye_detection_ros.config import Config
from eye_detection_ros.config.file import load_config, parse_value
from eye_detection_ros.errors import ConfigError
from eye_detection_ros.recordings import Selection

_MAX_TIME_S = 4e9
_MIN_RATE_HZ = 0.001
_MAX_RATE_HZ = 10_000


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--params` and `--set`, which `build_config` reads."""
    parser.add_argument("--params", type=Path, metavar="FILE", help="the node's YAML parameter file")
    add_set_argument(parser)


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--set`, whose values are stored as `overrides` for `apply_overrides`."""
    parser.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="override one parameter; may be repeated",
    )


def build_config(arguments: argparse.Namespace) -> Config:
    config = load_config(arguments.params) if arguments.params else Config()
    return apply_overrides(config, arguments.overrides)


def apply_overrides(config: Config, overrides: Iterable[str]) -> Config:
    """Return `config` with `overrides` applied. Each is `name=value` or `name:=value`, with a YAML value."""
    changes: dict[str, object] = {}
    for override in overrides:
        name, separator, text = override.partition("=")
        if not separator:
            raise ConfigError(f"--set takes NAME=VALUE, got {override!r}")
        name = name.removesuffix(":").strip()
        changes[name] = parse_value(name, text)
    return config.updated(changes)


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `build_selection` reads, and `--fps`."""
    parser.add_argument(
        "--topic",
        dest="topics",
        action="append",
        default=[],
        metavar="NAME",
        help="a bag's image or video topic; may be repeated (default: every camera)",
    )
    parser.add_argument(
        "--speed-topic",
        metavar="NAME",
        help="a bag's TwistStamped or Odometry topic with the vehicle speed; '' for none "
        "(default: the only such topic)",
    )
    parser.add_argument(
        "--depth-topic",
        metavar="NAME",
        help="a bag's depth topic, aligned to the images; '' for none (default: each camera's aligned depth)",
    )
    parse_time = partial(_parse_number, minimum=0, maximum=_MAX_TIME_S)
    parser.add_argument(
        "--start",
        type=parse_time,
        default=0.0,
        metavar="S",
        help="start this many seconds into each recording",
    )
    parser.add_argument(
        "--end", type=parse_time, metavar="S", help="stop this many seconds into each recording"
    )
    parser.add_argument(
        "--fps",
        type=partial(_parse_number, minimum=_MIN_RATE_HZ, maximum=_MAX_RATE_HZ),
        help="the frame rate of a raw video stream, or of images, which are then tracked in order of name",
    )


def build_selection(arguments: argparse.Namespace) -> Selection:
    if arguments.end is not None and arguments.end <= arguments.start:
        raise ConfigError(f"--end ({arguments.end:g}) must be after --start ({arguments.start:g})")
    return Selection(
        topics=tuple(arguments.topics),
        start_ns=round(arguments.start * 1e9),
        end_ns=Selection.end_ns if arguments.end is None else round(arguments.end * 1e9),
        speed_topic=arguments.speed_topic,
        depth_topic=arguments.depth_topic,
    )


def _parse_number(text: str, *, minimum: float, maximum: float) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value) or not minimum <= value <= maximum:
        raise argparse.ArgumentTypeError(f"must be a number from {minimum:g} to {maximum:g}, got {text!r}")
    return value
