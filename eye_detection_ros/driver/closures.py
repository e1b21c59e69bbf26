"""Times eye closures, and raises the microsleep, sleep and unresponsive alarms."""

import math
from enum import Enum, auto
from typing import NamedTuple

from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.driver.intervals import EventInterval, EventReporter, ObservedTime
from eye_detection_ros.driver.types import EventKind
from eye_detection_ros.results import EyeState, Face

# Eyes that were closed for this long when they became unreadable were probably not blinking.
_MIN_CLOSED_BEFORE_LOSS_NS = 180_000_000
# A closure with this fraction of downcast frames is a look down that the classifier reads inconsistently.
_MIN_DOWNCAST_FRACTION = 0.2


def measure_eye_openness(face: Face) -> tuple[float, bool]:
    """Return the more open eye's openness (NaN if both are hidden), and whether no readable eye is open."""
    openness, is_closed = math.nan, True
    for eye in (face.right_eye, face.left_eye):
        if eye.state is not EyeState.HIDDEN and not math.isnan(eye.openness):
            is_closed = is_closed and eye.state is EyeState.CLOSED
            if math.isnan(openness) or eye.openness > openness:
                openness = eye.openness
    return openness, is_closed


class ClosureContext(NamedTuple):
    """What gaze, head pose and posture say about a closure. It is known only for the driver."""

    is_gaze_down: bool = False
    is_head_down: bool = False
    is_slumped: bool = False
    is_active: bool = False
    """The head is upright and has kept moving since the eyes became unreadable."""
    is_looking_away: bool = False
    has_distraction_alarm: bool = False


class ClosureState(Enum):
    OPEN = auto()
    CLOSING = auto()
    """Closed, and still short enough for a blink."""
    CLOSED = auto()
    REOPENING = auto()
    OBSCURED = auto()
    """Last observed closed, and now unreadable. The timer runs."""
    HEAD_DOWN = auto()
    """Read as closed after the head was lowered, where a look down has the same appearance."""


_CONFIRMED_STATES = (ClosureState.CLOSED, ClosureState.REOPENING, ClosureState.OBSCURED)
_ALARM_KINDS = (EventKind.UNRESPONSIVE, EventKind.SLEEP, EventKind.MICROSLEEP)


class ClosureTracker:
    """The closure state machine of one person. Only the driver's raises alarms."""

    def __init__(self, time: ObservedTime, reporter: EventReporter) -> None:
        self.state = ClosureState.OPEN
        self.interval = EventInterval(0, 0)
        """The current closure. It has no meaning in state OPEN."""
        self._time = time
        self._reporter = reporter
        self._readable_ns = 0
        self._unreadable_since_ns: int | None = None
        self._downcast_ns = 0

    @property
    def is_confirmed(self) -> bool:
        """Whether a closure that is no blink is in progress."""
        return self.state in _CONFIRMED_STATES

    def update(self, is_closed: bool | None, context: ClosureContext, parameters: DriverParameters) -> None:
        """Process a frame. `is_closed` is None if the eyes are unreadable."""
        if self.state is ClosureState.OPEN and not is_closed:
            return
        if is_closed is None:
            self._handle_unreadable(context, parameters)
        else:
            self._readable_ns, self._unreadable_since_ns = self._time.now_ns, None
            if self.state is not ClosureState.OPEN:
                self._handle_pause(is_closed, context, parameters)
            if is_closed:
                self._handle_closed(context, parameters)
        if self._reporter.is_driver and self.is_confirmed:
            self._escalate_alarm(parameters)

    def finish(self) -> None:
        """Report the closure in progress as ended."""
        if self.is_confirmed:
            if self.interval.end_ns is None and not self.interval.alarm:
                self.interval.end_ns = self._readable_ns
            self._reporter.report_end(self.interval, EventKind.CLOSURE)
        self._enter_open()

    def _enter_open(self) -> None:
        self.state, self.interval.alarm = ClosureState.OPEN, None

    def _handle_closed(self, context: ClosureContext, parameters: DriverParameters) -> None:
        time = self._time
        if self.state is ClosureState.HEAD_DOWN:
            # The attention alarms cover this state. Where vehicle speed disables them, a sleep still counts.
            is_overdue = time.now_ns - self.interval.start_ns >= parameters.unresponsive_s * 1e9
            if not context.is_head_down or (is_overdue and not context.has_distraction_alarm):
                self._start_closure(ClosureState.CLOSING)
        elif self.state is ClosureState.OPEN:
            self._start_closure(ClosureState.HEAD_DOWN if context.is_head_down else ClosureState.CLOSING)
        else:
            self.interval.end_ns = None
            if self.is_confirmed or time.now_ns - self.interval.start_ns > parameters.blink_max_s * 1e9:
                self.state = ClosureState.CLOSED

    def _start_closure(self, state: ClosureState) -> None:
        self.state, self._downcast_ns = state, 0
        self.interval = EventInterval(self._time.now_ns, self._time.stamp_ns)

    def _handle_pause(self, is_closed: bool, context: ClosureContext, parameters: DriverParameters) -> None:
        """End the closure if the eyes have been open for long enough."""
        now_ns, interval = self._time.now_ns, self.interval
        if not is_closed:
            if interval.end_ns is None:
                interval.end_ns = now_ns
            self._downcast_ns += self._time.step_ns if context.is_gaze_down else 0
        if interval.end_ns is None:
            return
        open_ns, closed_ns = now_ns - interval.end_ns, interval.end_ns - interval.start_ns
        if self.state is ClosureState.HEAD_DOWN:
            self._enter_open()
        elif self.state is ClosureState.CLOSING:
            if open_ns >= parameters.blink_pause_s * 1e9 or self._is_look_down():
                if closed_ns > parameters.blink_max_s * 1e9 and not self._is_look_down():
                    self._reporter.report_end(interval, EventKind.CLOSURE)
                self._enter_open()
        elif not is_closed:
            self.state = ClosureState.REOPENING
            if open_ns >= parameters.recovery_s * 1e9 or (not interval.alarm and self._is_look_down()):
                self.finish()

    def _is_look_down(self) -> bool:
        return self._downcast_ns > _MIN_DOWNCAST_FRACTION * (self._time.now_ns - self.interval.start_ns)

    def _handle_unreadable(self, context: ClosureContext, parameters: DriverParameters) -> None:
        now_ns, interval = self._time.now_ns, self.interval
        if self._unreadable_since_ns is None:
            self._unreadable_since_ns = now_ns
        unreadable_ns = now_ns - self._readable_ns
        if self.state is ClosureState.HEAD_DOWN:
            if unreadable_ns > parameters.blink_max_s * 1e9:
                self._enter_open()
        elif self.state is ClosureState.CLOSING:
            was_long = self._unreadable_since_ns - interval.start_ns >= _MIN_CLOSED_BEFORE_LOSS_NS
            if now_ns - interval.start_ns <= parameters.blink_max_s * 1e9:
                return
            if interval.end_ns is None and (context.is_slumped or (was_long and not context.is_looking_away)):
                self.state = ClosureState.OBSCURED
            elif unreadable_ns > parameters.blink_max_s * 1e9:
                self._enter_open()
        elif context.is_active:
            self.finish()
        elif self.state is ClosureState.CLOSED or unreadable_ns > parameters.recovery_s * 1e9:
            self.state, interval.end_ns = ClosureState.OBSCURED, None

    def _escalate_alarm(self, parameters: DriverParameters) -> None:
        duration_s = self.interval.get_duration_ns(self._time.now_ns) / 1e9
        thresholds_s = (parameters.unresponsive_s, parameters.sleep_s, parameters.microsleep_s)
        for kind, threshold_s in zip(_ALARM_KINDS, thresholds_s, strict=True):
            if kind is self.interval.alarm:
                return
            if duration_s >= threshold_s:
                self._reporter.raise_alarm(self.interval, kind)
                return
