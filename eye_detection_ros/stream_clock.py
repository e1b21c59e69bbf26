"""Converts image stamps, which may repeat, jump or be zero, to monotonic time."""

from collections import deque
from statistics import median

NOMINAL_FRAME_NS = 33_333_333

# No camera runs at over 2 kHz: a smaller step is a repeated stamp, or a stamp in the wrong unit.
_MIN_STEP_NS = 500_000
# Stamps that do not advance measure no time, so their failure is counted in frames.
_STALLED_FRAME_COUNT = 3
# Transport jitter stays below this difference between a stamp step and a receive-time step.
_MAX_JITTER_NS = 250_000_000
# Rounded stamps are irregular only on some frames, so the receive time stays in use for this long.
_RECEIVE_TIME_HOLD_NS = 2_000_000_000
# A stamp step of over this multiple of the previous one is discontinuous.
_MAX_STEP_RATIO = 3
_FIRST_SPEED_BLOCK_NS = 100_000_000
_SPEED_BLOCK_NS = 500_000_000
_SPEED_BLOCK_COUNT = 9
# An estimate within this factor of 1 is a live stream with receive jitter.
_REAL_TIME_TOLERANCE = 1.2


class _ReplaySpeedEstimator:
    """Estimates stamp time per receive time. The median over blocks rejects pauses and bursts."""

    def __init__(self) -> None:
        self.speed = 1.0
        self._block_speeds: deque[float] = deque(maxlen=_SPEED_BLOCK_COUNT)
        self._block_stamp_ns = 0
        self._block_receive_ns = 0
        self._pending_receive_ns = 0

    def update(self, stamp_step_ns: int, receive_step_ns: int, *, is_continuous: bool) -> None:
        self._pending_receive_ns += receive_step_ns
        if not stamp_step_ns:
            return
        if is_continuous:
            self._block_stamp_ns += stamp_step_ns
            self._block_receive_ns += self._pending_receive_ns
        self._pending_receive_ns = 0
        block_ns = _SPEED_BLOCK_NS if self._block_speeds else _FIRST_SPEED_BLOCK_NS
        if self._block_stamp_ns >= block_ns and self._block_receive_ns:
            self._block_speeds.append(self._block_stamp_ns / self._block_receive_ns)
            self._block_stamp_ns = self._block_receive_ns = 0
            speed = median(self._block_speeds)
            self.speed = 1.0 if 1 / _REAL_TIME_TOLERANCE < speed < _REAL_TIME_TOLERANCE else speed


class StreamClock:
    """The time of one stream.

    Regular stamps are used as they are. Where they repeat, go back or jump ahead of the receive time, the
    receive time is used, scaled by the replay speed. Without a receive time, an outlier is skipped and a jump
    is accepted at its second frame.
    """

    def __init__(self) -> None:
        self.now_ns = 0
        """Time since the first frame, with gaps and without clock jumps."""
        self.monotonic_ns = 0
        """Like `now_ns`, but strictly increasing: a frame without usable time adds `NOMINAL_FRAME_NS`."""
        self.stamp_ns = 0
        """The stamp of the last usable frame."""
        self.step_ns = 0
        """Time since the previous usable frame, or 0 after a gap or a jump."""
        self.skipped_ns = 0
        """Length of the gap or forward jump before the last usable frame, or 0."""
        self.uses_receive_time = False
        self.set_limits(0.5, 60.0)
        self._replay_speed = _ReplaySpeedEstimator()
        self._previous_stamp_ns: int | None = None
        self._previous_received_ns: int | None = None
        self._previous_stamp_step_ns = 0
        self._receive_delay_ns = 0
        self._receive_time_until_ns = 0
        self._unusable_count = 0

    @property
    def is_stalled(self) -> bool:
        """Whether several consecutive frames had no usable time."""
        return self._unusable_count >= _STALLED_FRAME_COUNT

    def set_limits(self, timeout_s: float, max_gap_s: float) -> None:
        """Treat a step over `timeout_s` as a gap, and one over `max_gap_s` as a clock jump."""
        self._timeout_ns = timeout_s * 1e9
        self._max_gap_ns = max(max_gap_s, timeout_s) * 1e9

    def advance(self, stamp_ns: int, received_ns: int | None = None) -> bool:
        """Advance to the next frame, and return whether its time is usable.

        `received_ns` is the frame's arrival time on any one clock.
        """
        previous_stamp_ns, previous_received_ns = self._previous_stamp_ns, self._previous_received_ns
        self._previous_stamp_ns, self._previous_received_ns = stamp_ns, received_ns
        if previous_stamp_ns is None:
            self.monotonic_ns = NOMINAL_FRAME_NS
            return self._accept(stamp_ns, 0)
        stamp_step_ns = stamp_ns - previous_stamp_ns
        self.uses_receive_time = False
        if received_ns is not None and previous_received_ns is not None:
            receive_step_ns = received_ns - previous_received_ns if received_ns > previous_received_ns else 0
            step_ns = self._compute_receive_step(stamp_step_ns, receive_step_ns)
            if step_ns:
                self.uses_receive_time = True
                self.monotonic_ns += step_ns
                return self._accept(stamp_ns, step_ns)

        is_advancing = stamp_step_ns >= _MIN_STEP_NS
        self.monotonic_ns += stamp_step_ns if is_advancing else NOMINAL_FRAME_NS
        step_ns = stamp_ns - self.stamp_ns
        if _MIN_STEP_NS <= step_ns <= self._max_gap_ns and not 0 <= stamp_step_ns < _MIN_STEP_NS:
            return self._accept(stamp_ns, step_ns)
        if step_ns and is_advancing and stamp_step_ns <= self._max_gap_ns:
            # The second frame on a new time base.
            self._accept(stamp_ns, stamp_step_ns)
            self.step_ns, self.skipped_ns = 0, max(step_ns, 0)
            return True
        self._unusable_count += 1
        return False

    def _compute_receive_step(self, stamp_step_ns: int, receive_step_ns: int) -> int:
        """Return the step by the receive time if it must replace `stamp_step_ns`, and otherwise 0."""
        is_continuous = _MIN_STEP_NS <= stamp_step_ns <= _MAX_STEP_RATIO * self._previous_stamp_step_ns
        self._previous_stamp_step_ns = abs(stamp_step_ns) or self._previous_stamp_step_ns
        self._replay_speed.update(stamp_step_ns, receive_step_ns, is_continuous=is_continuous)
        step_ns = round(receive_step_ns * self._replay_speed.speed)
        # After a frame that arrived late, the next one arrives early by as much.
        explained_ns = step_ns + self._receive_delay_ns
        self._receive_delay_ns = step_ns - stamp_step_ns if 0 <= stamp_step_ns < step_ns else 0
        is_jump = stamp_step_ns > explained_ns + _MAX_JITTER_NS and stamp_step_ns > 2 * explained_ns
        if step_ns and (stamp_step_ns < _MIN_STEP_NS or is_jump):
            self._receive_time_until_ns = self.monotonic_ns + _RECEIVE_TIME_HOLD_NS
        return step_ns if self.monotonic_ns < self._receive_time_until_ns else 0

    def _accept(self, stamp_ns: int, step_ns: int) -> bool:
        self.stamp_ns, self._unusable_count = stamp_ns, 0
        if step_ns <= self._timeout_ns:
            self.step_ns, self.skipped_ns = step_ns, 0
        else:
            self.step_ns, self.skipped_ns = 0, step_ns
        if step_ns <= self._max_gap_ns:
            self.now_ns += step_ns
        return True
