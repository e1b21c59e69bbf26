"""Command-line options shared by the benchmarks."""

import argparse
from collections.abc import Collection
from pathlib import Path

from eye_detection_ros import Config, EyeDetectionError
from eye_detection_ros.cli import options


def create_parser(name: str, description: str | None, rows: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"scripts/benchmark {name}", description=description)
    parser.add_argument("data", type=Path, help="the directory that holds train/ and test/")
    parser.add_argument(
        "--rows", nargs="+", choices=rows, default=list(rows), metavar="NAME", help=f"of: {', '.join(rows)}"
    )
    parser.add_argument("--no-peer", action="store_true", help="do not measure the peer")
    parser.add_argument("--page", type=Path, help="also write the tables into this Markdown page")
    options.add_config_arguments(parser)
    return parser


def parse_arguments(
    parser: argparse.ArgumentParser, page_options: Collection[str] = ()
) -> tuple[argparse.Namespace, Config]:
    """Parse the command line. `page_options` names the further options that may accompany `--page`."""
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a directory")
    if arguments.page and any(
        value != parser.get_default(name) and value
        for name, value in vars(arguments).items()
        if name not in ("data", "page", *page_options)
    ):
        parser.error("--page requires a complete run with default parameters")
    try:
        return arguments, options.build_config(arguments)
    except EyeDetectionError as error:
        parser.error(str(error))
