"""Times looks away from the road, and raises the distraction alarms."""

from enum import Enum, auto

from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.driver.intervals import EventInterval, EventReporter, ObservedTime, SlidingWindow
from eye_detection_ros.driver.types import Attention, EventKind

# A glance that was observed for less than this may be a detection error as the face was lost.
_MIN_OBSERVED_GLANCE_NS = 100_000_000


class Look(Enum):
    """One frame's evidence on where the driver looks."""

    ROAD = auto()
    DRIVING_TASK = auto()
    """A mirror or the instrument cluster."""
    AWAY = auto()
    UNKNOWN = auto()


class GlanceState(Enum):
    FORWARD = auto()
    AWAY = auto()
    """Last observed looking away. The timer runs, also while the look is unknown."""
    RETURNING = auto()


class AttentionTracker:
    """The glance state machine, and the sum of glances over a sliding window."""

    def __init__(self, time: ObservedTime, reporter: EventReporter) -> None:
        self.state = GlanceState.FORWARD
        self.alarm: Attention | None = None
        """The most severe active alarm."""
        self.glance_s = 0.0
        self.away_s = 0.0
        self.reports_glances = True
        """Whether a glance without an alarm is reported as an event."""
        self._time = time
        self._reporter = reporter
        self._away_window = SlidingWindow()
        self._glance = EventInterval(0, 0)
        self._last_away_ns = 0
        self._enabled_since_ns = 0
        self._alarm_since_ns: int | None = None
        self._driving_task_ns = 0
        self._repeated: EventInterval | None = None
        self._recovered_ns = 0

    def update(
        self, look: Look, onset: EventInterval | None, limit_s: float | None, parameters: DriverParameters
    ) -> None:
        """Process the current frame.

        Args:
            look: Where the driver looks.
            onset: The eyelid movement that hid the gaze until now. A new glance is timed from its start.
            limit_s: The duration of a long glance at the current speed, or None if no alarm may be raised.
            parameters: The other thresholds.
        """
        time = self._time
        if limit_s is None:
            self._enabled_since_ns = time.now_ns
        step_ns = time.step_ns
        if look is Look.ROAD:
            if self.state is not GlanceState.FORWARD:
                self._handle_return(parameters)
        elif look is not Look.UNKNOWN:
            if self.state is GlanceState.FORWARD:
                self._glance = EventInterval(time.now_ns, time.stamp_ns)
                self._alarm_since_ns, self._driving_task_ns = None, 0
                if onset:
                    self._glance = EventInterval(onset.start_ns, onset.start_stamp_ns)
                    step_ns += time.now_ns - onset.start_ns
            self.state, self._glance.end_ns, self._last_away_ns = GlanceState.AWAY, None, time.now_ns
        elif self.state is not GlanceState.FORWARD:
            self._handle_unknown(parameters)

        is_away = self.state is GlanceState.AWAY
        if is_away and limit_s is not None:
            self._accumulate_away_time(look, step_ns, parameters)
        self.away_s = (
            self._away_window.get_total_ns(time.elapsed_ns - int(parameters.glance_window_s * 1e9)) / 1e9
        )
        if self.state is GlanceState.FORWARD and self._repeated is None:
            self.alarm, self.glance_s = None, 0.0
            return
        self.glance_s = (
            0.0 if self.state is GlanceState.FORWARD else self._glance.get_duration_ns(time.now_ns) / 1e9
        )
        self._update_repeated_alarm(look, limit_s is not None, parameters)
        if is_away:
            self._escalate_alarm(limit_s, parameters)
        self.alarm = self._get_alarm()

    def cancel_glance(self, parameters: DriverParameters) -> None:
        """End the glance in progress where it was last observed, unless it has raised an alarm."""
        if self.state is not GlanceState.FORWARD and not self._glance.alarm:
            self._glance.end_ns = self._last_away_ns
            self._end_glance(parameters)

    def finish(self, parameters: DriverParameters) -> None:
        """Report the glance and the alarms in progress as ended."""
        if self.state is not GlanceState.FORWARD:
            self._end_glance(parameters)
        if self._repeated:
            self._reporter.report_end(self._repeated, EventKind.REPEATED_GLANCES)
        self._repeated = self.alarm = None

    def _handle_return(self, parameters: DriverParameters) -> None:
        now_ns = self._time.now_ns
        if self._glance.end_ns is None:
            self.state, self._glance.end_ns = GlanceState.RETURNING, now_ns
        if now_ns - self._glance.end_ns >= parameters.recovery_s * 1e9:
            self._end_glance(parameters)

    def _handle_unknown(self, parameters: DriverParameters) -> None:
        glance, now_ns = self._glance, self._time.now_ns
        if glance.end_ns is not None:
            if not glance.alarm:
                self._handle_return(parameters)
            elif now_ns - glance.end_ns > parameters.tracking_loss_s * 1e9:
                self.state, glance.end_ns = GlanceState.AWAY, None
        elif (
            self._last_away_ns - glance.start_ns < _MIN_OBSERVED_GLANCE_NS
            and now_ns - self._last_away_ns > parameters.tracking_loss_s * 1e9
        ):
            self.cancel_glance(parameters)

    def _end_glance(self, parameters: DriverParameters) -> None:
        self.state = GlanceState.FORWARD
        is_long_enough = self._glance.get_duration_ns(self._time.now_ns) >= parameters.recovery_s * 1e9
        if self._glance.alarm or (self.reports_glances and is_long_enough):
            self._reporter.report_end(self._glance, EventKind.GLANCE)

    def _accumulate_away_time(self, look: Look, step_ns: int, parameters: DriverParameters) -> None:
        """Add to the window. Time on a driving task is deferred, and counts only in a long glance."""
        time = self._time
        is_short = time.now_ns - self._glance.start_ns <= parameters.mirror_check_s * 1e9
        if is_short and (look is Look.DRIVING_TASK or self._driving_task_ns):
            self._driving_task_ns += step_ns
            if look is not Look.AWAY:
                return
            self._driving_task_ns -= step_ns
        elif self._driving_task_ns:
            step_ns, self._driving_task_ns = step_ns + self._driving_task_ns, 0
        self._away_window.add(time.elapsed_ns, step_ns)

    def _update_repeated_alarm(self, look: Look, is_enabled: bool, parameters: DriverParameters) -> None:
        time, repeated = self._time, self._repeated
        is_exceeded = (
            is_enabled
            and self.state is GlanceState.AWAY
            and not self._driving_task_ns
            and self.away_s >= parameters.repeated_glances_s
            and self.glance_s >= parameters.recovery_s
        )
        if is_exceeded:
            self._recovered_ns = 0
            if repeated:
                repeated.end_ns = None
            else:
                self._repeated = EventInterval(time.now_ns, time.stamp_ns)
                self._reporter.raise_alarm(self._repeated, EventKind.REPEATED_GLANCES)
        elif repeated and look is Look.ROAD:
            if repeated.end_ns is None:
                repeated.end_ns = time.now_ns
            else:
                self._recovered_ns += time.step_ns
            if self._recovered_ns >= parameters.attentive_after_s * 1e9:
                self._reporter.report_end(repeated, EventKind.REPEATED_GLANCES)
                self._repeated = None

    def _escalate_alarm(self, limit_s: float | None, parameters: DriverParameters) -> None:
        glance, now_ns = self._glance, self._time.now_ns
        enabled_ns = now_ns - max(glance.start_ns, self._enabled_since_ns)
        if not glance.alarm and limit_s is not None and enabled_ns >= limit_s * 1e9:
            self._reporter.raise_alarm(glance, EventKind.LONG_GLANCE)
        if self._alarm_since_ns is None:
            if glance.alarm or (self._repeated and self._repeated.end_ns is None):
                self._alarm_since_ns = now_ns
        elif (
            glance.alarm is not EventKind.UNRESPONSIVE
            and now_ns - self._alarm_since_ns >= parameters.unresponsive_after_alarm_s * 1e9
        ):
            self._reporter.raise_alarm(glance, EventKind.UNRESPONSIVE)

    def _get_alarm(self) -> Attention | None:
        if self.state is not GlanceState.FORWARD and self._glance.alarm:
            is_unresponsive = self._glance.alarm is EventKind.UNRESPONSIVE
            return Attention.UNRESPONSIVE if is_unresponsive else Attention.LONG_GLANCE
        return Attention.REPEATED_GLANCES if self._repeated else None
