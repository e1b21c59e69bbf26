"""Blink detection from eyelid movement.

Many blinks never close the eye, or close it between two frames. A blink is therefore a drop in openness from
its recent level, followed by a return. Eyelids that drop and stay low, as in a smile, are no blink.
"""

from enum import Enum, auto

from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.driver.intervals import EventInterval, ObservedTime

# Slower than a blink's closing phase of about 0.1 s, and faster than drooping eyelids.
_LEVEL_TIME_CONSTANT_NS = 300_000_000


class BlinkState(Enum):
    UNKNOWN = auto()
    """There is no reference level: the eyes have not been detected open since a closure or a gap."""
    STEADY = auto()
    LOWERED = auto()
    REOPENING = auto()


class BlinkDetector:
    """The blink state machine of one person."""

    def __init__(self, time: ObservedTime) -> None:
        self.state = BlinkState.UNKNOWN
        self.onset: EventInterval | None = None
        """Starts where the eyelids left their level, also across a series of blinks. None at that level."""
        self._time = time
        self._level = 0.0
        self._dip = EventInterval(0, 0)
        self._closed_phase: EventInterval | None = None

    def update(
        self, openness: float, open_level: float, is_closed: bool, parameters: DriverParameters
    ) -> EventInterval | None:
        """Process a frame with readable eyes, and return the blink that it completes, if any.

        `open_level` is the person's open-eye baseline.
        """
        time = self._time
        is_low = is_closed or openness < self._level - parameters.blink_depth * open_level
        blink = None
        if self.state is BlinkState.REOPENING:
            if self._has_paused(self._dip, parameters):
                blink = self._end_dip(parameters)
            elif is_low:
                self.state, self._dip.end_ns = BlinkState.LOWERED, None

        if self.state is BlinkState.STEADY:
            if is_low:
                self.onset = self.onset or EventInterval(time.now_ns, time.stamp_ns)
                self._start_dip(is_closed)
            else:
                self.onset = None
                gain = time.step_ns / (time.step_ns + _LEVEL_TIME_CONSTANT_NS)
                self._level += gain * (openness - self._level)
        elif self.state is BlinkState.LOWERED:
            blink = self._update_dip(openness, is_low, is_closed, parameters)
        elif self.state is BlinkState.UNKNOWN and not is_closed:
            self.state, self._level = BlinkState.STEADY, openness
        return blink

    def reset(self, parameters: DriverParameters) -> EventInterval | None:
        """Discard the reference level. Return the blink that only awaited `blink_pause_s`, if any."""
        is_pending = self.state in (BlinkState.LOWERED, BlinkState.REOPENING)
        blink = self._end_dip(parameters) if is_pending else None
        self.state, self.onset = BlinkState.UNKNOWN, None
        return blink

    def _start_dip(self, is_closed: bool) -> None:
        time = self._time
        self.state = BlinkState.LOWERED
        self._dip = EventInterval(time.now_ns, time.stamp_ns)
        self._closed_phase = EventInterval(time.now_ns, time.stamp_ns) if is_closed else None

    def _update_dip(
        self, openness: float, is_low: bool, is_closed: bool, parameters: DriverParameters
    ) -> EventInterval | None:
        time, phase, blink = self._time, self._closed_phase, None
        if is_closed:
            if phase is None:
                self._closed_phase = EventInterval(time.now_ns, time.stamp_ns)
            elif self._has_paused(phase, parameters):
                # Two closed phases are two blinks, however little the eyelids rose between them.
                blink = self._end_dip(parameters)
                self._start_dip(is_closed=True)
            else:
                phase.end_ns = None
            return blink
        if phase and phase.end_ns is None:
            phase.end_ns = time.now_ns
        if not is_low:
            self.state, self._dip.end_ns = BlinkState.REOPENING, time.now_ns
        elif time.now_ns - self._dip.start_ns > parameters.blink_max_s * 1e9 and (
            phase is None or self._has_paused(phase, parameters)
        ):
            blink, self._level = self._end_dip(parameters), openness
        return blink

    def _has_paused(self, interval: EventInterval, parameters: DriverParameters) -> bool:
        end_ns = interval.end_ns
        return end_ns is not None and self._time.now_ns - end_ns >= parameters.blink_pause_s * 1e9

    def _end_dip(self, parameters: DriverParameters) -> EventInterval | None:
        """Return the dip if it was short enough for a blink, or else its closed phase if that was."""
        self.state = BlinkState.STEADY
        for interval in (self._dip, self._closed_phase):
            end_ns = interval.end_ns if interval else None
            if interval and end_ns is not None and end_ns - interval.start_ns <= parameters.blink_max_s * 1e9:
                return interval
        return None
