"""PERCLOS, blink rate, and a drowsiness level relative to the driver's own baseline.

The level is a heuristic. It has not been validated against a sleepiness scale.
"""

import math
from collections import deque
from statistics import median

from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.driver.closures import ClosureState
from eye_detection_ros.driver.eyes import EyelidMonitor
from eye_detection_ros.driver.intervals import EventInterval, ObservedTime, SlidingWindow
from eye_detection_ros.driver.types import Drowsiness

_EVALUATION_INTERVAL_NS = 1_000_000_000
_MIN_COVERAGE = 0.5
# The baseline is learned from this much time with readable eyes, and from this many blinks.
_BASELINE_TIME_NS = 120_000_000_000
_BASELINE_BLINK_COUNT = 20
# These limits keep a driver who starts drowsy from setting a drowsy baseline.
_MAX_BASELINE_PERCLOS = 0.04
_MAX_BASELINE_BLINK_S = 0.3
# Below this, a blink's duration is mostly frame quantization.
_MIN_BASELINE_BLINK_S = 0.15
_MIN_BLINK_COUNT = 5
# A single long closure is an alarm of its own, and no trend.
_MIN_CLOSURE_COUNT = 3
_NOD_WINDOW_NS = 300_000_000_000

# Each of these increases over the baseline adds 1 to the score.
_PERCLOS_PER_POINT = 0.08
_RELATIVE_BLINK_DURATION_PER_POINT = 0.75
_NODS_PER_POINT = 3
_DROWSY_SCORE = 1.0
_VERY_DROWSY_SCORE = 2.0
_SCORE_HYSTERESIS = 0.3


class DrowsinessEstimator:
    """The drowsiness state machine. Each frame is weighted by its step, so the frame rate has no effect."""

    def __init__(self, time: ObservedTime) -> None:
        self.level = Drowsiness.UNKNOWN
        self.perclos = math.nan
        self.coverage = 0.0
        self.blink_rate_per_min = math.nan
        self._time = time
        self._readable_window = SlidingWindow()
        self._closed_window = SlidingWindow()
        self._unconfirmed_ns = 0
        self._blinks: deque[tuple[int, float]] = deque()
        self._closures_ns: deque[int] = deque(maxlen=_MIN_CLOSURE_COUNT)
        self._nods_ns: deque[int] = deque(maxlen=4 * _NODS_PER_POINT)
        self._counted_closure: EventInterval | None = None
        self._counted_nod: EventInterval | None = None
        self._baseline_readable_ns = 0
        self._baseline_closed_ns = 0
        self._baseline_blinks_s: list[float] = []
        self._evaluation_due_ns = 0

    def update(self, eyelids: EyelidMonitor, is_slumped: bool, parameters: DriverParameters) -> None:
        """Process the current frame, after `eyelids` has."""
        time = self._time
        now_ns, closed_ns = time.elapsed_ns, 0
        if eyelids.closure.state is ClosureState.OPEN:
            self._unconfirmed_ns = 0
        else:
            closed_ns = self._record_closure(eyelids, is_slumped)
        if eyelids.is_closed is not None:
            self._readable_window.add(now_ns, time.step_ns)
            if self._baseline_readable_ns < _BASELINE_TIME_NS:
                self._baseline_readable_ns += time.step_ns
                self._baseline_closed_ns += closed_ns
        if eyelids.completed_blink:
            duration_s = eyelids.completed_blink.get_duration_ns(time.now_ns) / 1e9
            self._blinks.append((now_ns, duration_s))
            if len(self._baseline_blinks_s) < _BASELINE_BLINK_COUNT:
                self._baseline_blinks_s.append(duration_s)

        window_ns = int(parameters.perclos_window_s * 1e9)
        since_ns = now_ns - window_ns
        readable_ns = self._readable_window.get_total_ns(since_ns)
        closed_ns = self._closed_window.get_total_ns(since_ns)
        while self._blinks and self._blinks[0][0] <= since_ns:
            self._blinks.popleft()
        self.coverage = min(readable_ns / window_ns, 1.0)
        if readable_ns < parameters.min_seen_s * 1e9:
            self.perclos = self.blink_rate_per_min = math.nan
        else:
            self.perclos = closed_ns / readable_ns if closed_ns < readable_ns else 1.0
            self.blink_rate_per_min = len(self._blinks) * 60e9 / readable_ns
        if now_ns >= self._evaluation_due_ns:
            self._evaluation_due_ns = now_ns + _EVALUATION_INTERVAL_NS
            self.level = self._classify_level(since_ns)

    def _record_closure(self, eyelids: EyelidMonitor, is_slumped: bool) -> int:
        """Count closed time, from the closure's start, once it is no blink. Return the time added."""
        closure, now_ns = eyelids.closure, self._time.elapsed_ns
        if eyelids.is_closed and closure.state is not ClosureState.HEAD_DOWN:
            self._unconfirmed_ns += self._time.step_ns
        if not closure.is_confirmed:
            return 0
        if closure.interval is not self._counted_closure:
            self._counted_closure = closure.interval
            self._closures_ns.append(now_ns)
        if is_slumped and closure.interval is not self._counted_nod:
            self._counted_nod = closure.interval
            self._nods_ns.append(now_ns)
        closed_ns, self._unconfirmed_ns = self._unconfirmed_ns, 0
        if closed_ns:
            self._closed_window.add(now_ns, closed_ns)
        return closed_ns

    def _classify_level(self, since_ns: int) -> Drowsiness:
        if self.coverage < _MIN_COVERAGE or math.isnan(self.perclos):
            return Drowsiness.UNKNOWN
        score = self._compute_score(since_ns)
        was_very_drowsy = self.level is Drowsiness.VERY_DROWSY
        if score >= _VERY_DROWSY_SCORE - was_very_drowsy * _SCORE_HYSTERESIS:
            return Drowsiness.VERY_DROWSY
        was_drowsy = was_very_drowsy or self.level is Drowsiness.DROWSY
        is_drowsy = score >= _DROWSY_SCORE - was_drowsy * _SCORE_HYSTERESIS
        return Drowsiness.DROWSY if is_drowsy else Drowsiness.ALERT

    def _compute_score(self, since_ns: int) -> float:
        nods_since_ns = self._time.elapsed_ns - _NOD_WINDOW_NS
        score = sum(time_ns > nods_since_ns for time_ns in self._nods_ns) / _NODS_PER_POINT
        if len(self._closures_ns) == _MIN_CLOSURE_COUNT and self._closures_ns[0] > since_ns:
            baseline = min(self._baseline_closed_ns / self._baseline_readable_ns, _MAX_BASELINE_PERCLOS)
            score += max(self.perclos - baseline, 0.0) / _PERCLOS_PER_POINT
        if len(self._blinks) >= _MIN_BLINK_COUNT:
            baseline_s = min(
                max(median(self._baseline_blinks_s), _MIN_BASELINE_BLINK_S), _MAX_BASELINE_BLINK_S
            )
            increase = median(duration_s for _, duration_s in self._blinks) / baseline_s - 1
            score += max(increase, 0.0) / _RELATIVE_BLINK_DURATION_PER_POINT
        return score
