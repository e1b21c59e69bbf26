"""Reports progress, warnings and errors on standard error."""

import sys
import threading
import time
from typing import Any

from eye_detection_ros.replay.job import JobResult
from eye_detection_ros.replay.writers.tables import escape_control_characters

_TERMINAL_INTERVAL_S = 0.2
_LOG_INTERVAL_S = 10.0


class Console:
    """Shows one progress bar at a time, and each recording's result.

    Args:
        recording_count: The number of results that will be reported.
        quiet: Show only warnings and errors.
        shares_screen: Whether results are printed to the same terminal, which rules out a progress bar.
    """

    def __init__(self, recording_count: int, *, quiet: bool, shares_screen: bool) -> None:
        self.failure_count = 0
        self._recording_count = recording_count
        self._finished_count = 0
        self._quiet = quiet
        self._shows_progress = not quiet and not shares_screen
        self._interval_s = _TERMINAL_INTERVAL_S if sys.stderr.isatty() else _LOG_INTERVAL_S
        self._start_s = time.monotonic()
        self._bar: Any = None

    def show_progress(self, name: str, frame_count: int, expected_frame_count: int | None) -> None:
        if self._bar is not None:
            self._bar.update(frame_count - self._bar.n)
        elif self._shows_progress and time.monotonic() - self._start_s >= self._interval_s:
            # Imported here, because a short run would otherwise spend a tenth of its time on it.
            from tqdm import tqdm

            # The default lock is a multiprocessing semaphore, which a killed process leaks.
            tqdm.set_lock(threading.RLock())
            self._bar = tqdm(
                desc=escape_control_characters(name),
                total=expected_frame_count,
                initial=frame_count,
                unit="frame",
                mininterval=self._interval_s,
                leave=False,
            )

    def report_result(self, name: str, result: JobResult) -> None:
        """Print the result of the recording `name`. `quiet` does not suppress warnings and errors."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        self._finished_count += 1
        self._start_s = time.monotonic()
        if result.error:
            self.failure_count += 1
            print_message(f"eye-detect: error: {result.error}")
        for warning in result.summary.warnings:
            print_message(f"eye-detect: warning: {name}: {warning}")
        if not result.error and not self._quiet:
            counter = (
                f"[{self._finished_count}/{self._recording_count}] " if self._recording_count > 1 else ""
            )
            status = "skipped, already finished: " if result.skipped else ""
            print_message(f"{counter}{name}: {status}{result.summary}")
        if self._finished_count == self._recording_count > 1 and self.failure_count:
            print_message(f"eye-detect: {self.failure_count} of {self._recording_count} recordings failed")


def print_message(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)
