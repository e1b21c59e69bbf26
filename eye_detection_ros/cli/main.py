"""The `eye-detect` command: runs a subcommand, and converts errors to a message and an exit status."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from eye_detection_ros import __version__
from eye_detection_ros.errors import EyeDetectionError

_COMMANDS = {
    "run": "Find the eyes in bags, videos, images, directories or a webcam.",
    "evaluate": "Score methods or parameters on recordings, against labels or without them.",
    "train": "Train or fine-tune a method.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand. Return 0 on success, 1 on an error and 2 on a usage error."""
    command_line = list(sys.argv[1:] if argv is None else argv)
    if command_line[:1] != ["train"]:
        # Idle OpenBLAS threads spin on every core between frames. NumPy reads this when it is imported.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = argparse.ArgumentParser(prog="eye-detect", description="Finds faces and eyes, without ROS.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Only the requested subcommand is imported, because the others have slow dependencies.
        if command_line[:1] == [name]:
            module = importlib.import_module(f"eye_detection_ros.cli.{name}")
            module.add_arguments(command)
    arguments = parser.parse_args(command_line)

    # An exception, unlike the default action, removes partial files. Under nohup, SIGHUP stays ignored.
    previous_handlers = {
        number: signal.signal(number, lambda number, _: sys.exit(128 + number))
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        status: int = module.main(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Python's flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (EyeDetectionError, OSError) as error:
        print(f"eye-detect: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


if __name__ == "__main__":
    sys.exit(main())
