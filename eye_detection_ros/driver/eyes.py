"""One person's eyelids: the open-eye baseline, and the blink and closure state machines that use it."""

import math
from bisect import bisect_left
from itertools import accumulate

from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.driver.blinks import BlinkDetector
from eye_detection_ros.driver.closures import (
    ClosureContext,
    ClosureState,
    ClosureTracker,
    measure_eye_openness,
)
from eye_detection_ros.driver.intervals import EventInterval, EventLog, EventReporter, ObservedTime
from eye_detection_ros.driver.types import EventKind
from eye_detection_ros.results import Face

NO_CONTEXT = ClosureContext()

_INITIAL_OPENNESS = 0.7
# Below the narrowest open eye.
_MIN_BASELINE_OPENNESS = 0.2
_BIN_COUNT = 100
_MAX_REFRESH_INTERVAL_NS = 500_000_000
# The histogram is halved when it holds this much time.
_MAX_HISTORY_NS = 1800e9


class OpenEyeBaseline:
    """A time-weighted quantile of one person's openness while the eyes are open."""

    def __init__(self) -> None:
        self.openness = _INITIAL_OPENNESS
        self._histogram_ns = [0] * (_BIN_COUNT + 1)
        self._until_refresh_ns = 0

    def add_sample(self, openness: float, step_ns: int, quantile: float) -> None:
        if openness < _MIN_BASELINE_OPENNESS:
            return
        # A stream's first frame has no step, and is still a better estimate than the initial value.
        self._histogram_ns[int(openness * _BIN_COUNT + 0.5) if openness < 1 else _BIN_COUNT] += step_ns or 1
        self._until_refresh_ns -= step_ns
        if self._until_refresh_ns <= 0:
            cumulative_ns = list(accumulate(self._histogram_ns))
            self.openness = bisect_left(cumulative_ns, cumulative_ns[-1] * quantile) / _BIN_COUNT
            self._until_refresh_ns = min(cumulative_ns[-1] // 4, _MAX_REFRESH_INTERVAL_NS)
            if cumulative_ns[-1] > _MAX_HISTORY_NS:
                self._histogram_ns = [time_ns // 2 for time_ns in self._histogram_ns]


class EyelidMonitor:
    """Reports one person's blinks and closures."""

    def __init__(self, time: ObservedTime, log: EventLog, face_id: int = 0) -> None:
        self.reporter = EventReporter(log, face_id)
        self.closure = ClosureTracker(time, self.reporter)
        self.blinks = BlinkDetector(time)
        self.relative_openness = math.nan
        self.is_closed: bool | None = None
        """None if the eyes are unreadable in this frame."""
        self.completed_blink: EventInterval | None = None
        """The blink that this frame completed."""
        self.readable_ns = time.now_ns
        """When the eyes were last readable."""
        self._time = time
        self._baseline = OpenEyeBaseline()

    def update(
        self, face: Face | None, parameters: DriverParameters, context: ClosureContext = NO_CONTEXT
    ) -> None:
        """Process the current frame. `face` is None if the person is not in it."""
        time, closure = self._time, self.closure
        openness, is_closed = measure_eye_openness(face) if face else (math.nan, False)
        blink = None
        if time.follows_gap:
            blink = self.blinks.reset(parameters)
        if math.isnan(openness):
            self.relative_openness, self.is_closed = math.nan, None
            closure.update(None, context, parameters)
            if time.now_ns - self.readable_ns > parameters.blink_max_s * 1e9:
                blink = blink or self.blinks.reset(parameters)
        else:
            if not (is_closed or context.is_gaze_down):
                self._baseline.add_sample(openness, time.step_ns, parameters.open_eye_quantile)
            self.relative_openness = openness / self._baseline.openness
            # The eyelids follow a downward gaze. Such a narrow opening does not end an alarm, though.
            if self.relative_openness <= parameters.shut_below:
                is_closed = is_closed or not context.is_gaze_down or closure.interval.alarm is not None
            self.is_closed, self.readable_ns = is_closed, time.now_ns
            closure.update(is_closed, context, parameters)
            if closure.state is ClosureState.OPEN or closure.state is ClosureState.CLOSING:
                blink = self.blinks.update(openness, self._baseline.openness, is_closed, parameters) or blink
        if closure.state is not ClosureState.OPEN and closure.state is not ClosureState.CLOSING:
            self.blinks.reset(parameters)
        self.completed_blink = blink
        if blink:
            self.reporter.report_end(blink, EventKind.BLINK)

    def finish(self, parameters: DriverParameters) -> None:
        """Report the blink or closure in progress as ended."""
        if blink := self.blinks.reset(parameters):
            self.reporter.report_end(blink, EventKind.BLINK)
        self.closure.finish()
