"""The time base, event reporting and sliding windows that the state machines share."""

from collections import deque
from dataclasses import dataclass
from itertools import count

from eye_detection_ros.driver.types import EventKind, EyeEvent
from eye_detection_ros.stream_clock import StreamClock

# Ten minutes of a state that toggles on every frame at 60 Hz.
_MAX_SPAN_COUNT = 18_000
# Consecutive gaps of up to this length are the frame period of a slow stream.
_MAX_SLOW_PERIOD_NS = 2_000_000_000


class ObservedTime:
    """The time over which new images arrived. Gaps and a frozen or blocked camera add nothing to it."""

    def __init__(self) -> None:
        self.now_ns = 0
        self.step_ns = 0
        """Observed time since the previous new image."""
        self.follows_gap = True
        """Whether a gap or a clock jump precedes this image."""
        self.elapsed_ns = 0
        """Time with the gaps included, for sliding windows."""
        self.stamp_ns = 0
        self._was_slow = False

    def advance(self, clock: StreamClock, timeout_s: float) -> None:
        """Advance to the new image at `clock`'s current time. A step over `timeout_s` is a gap."""
        step_ns = clock.now_ns - self.elapsed_ns
        is_slow = timeout_s * 1e9 < step_ns <= _MAX_SLOW_PERIOD_NS
        self.follows_gap = not clock.step_ns or step_ns > timeout_s * 1e9
        self.step_ns = step_ns if not self.follows_gap or (is_slow and self._was_slow) else 0
        self.now_ns += self.step_ns
        self.elapsed_ns, self.stamp_ns, self._was_slow = clock.now_ns, clock.stamp_ns, is_slow


@dataclass(slots=True)
class EventInterval:
    """An event's extent in observed time."""

    start_ns: int
    start_stamp_ns: int
    end_ns: int | None = None
    """None while the condition holds. It is provisional until the event's last report."""
    alarm: EventKind | None = None
    event_id: int = 0
    """Assigned at the first report."""

    def get_duration_ns(self, now_ns: int) -> int:
        return (now_ns if self.end_ns is None else self.end_ns) - self.start_ns


class EventLog:
    """Collects one stream's event reports, and assigns their ids."""

    def __init__(self, time: ObservedTime) -> None:
        self.event_ids = count(1)
        self._time = time
        self._events: list[EyeEvent] = []

    def add(
        self, interval: EventInterval, kind: EventKind, face_id: int, *, driver: bool, ongoing: bool
    ) -> None:
        interval.event_id = interval.event_id or next(self.event_ids)
        duration_ns = interval.get_duration_ns(self._time.now_ns)
        event = EyeEvent(
            interval.event_id, face_id, driver, kind, interval.start_stamp_ns, duration_ns, ongoing
        )
        self._events.append(event)

    def take_events(self) -> tuple[EyeEvent, ...]:
        """Return the reports since the previous call."""
        events = tuple(self._events)
        self._events.clear()
        return events


class EventReporter:
    """Reports the events of one person, whose track id may change."""

    def __init__(self, log: EventLog, face_id: int = 0) -> None:
        self.face_id = face_id
        self.is_driver = False
        self._log = log

    def raise_alarm(self, interval: EventInterval, kind: EventKind) -> None:
        interval.alarm = kind
        self._log.add(interval, kind, self.face_id, driver=self.is_driver, ongoing=True)

    def report_end(self, interval: EventInterval, kind: EventKind) -> None:
        """Report `interval` as ended, as its highest alarm or else as `kind`."""
        self._log.add(interval, interval.alarm or kind, self.face_id, driver=self.is_driver, ongoing=False)


class SlidingWindow:
    """Sums the recent part of time spans that are added in order."""

    def __init__(self) -> None:
        self._spans: deque[list[int]] = deque()
        self._total_ns = 0

    def add(self, end_ns: int, length_ns: int) -> None:
        spans = self._spans
        self._total_ns += length_ns
        if spans and (spans[-1][1] >= end_ns - length_ns or len(spans) >= _MAX_SPAN_COUNT):
            last = spans[-1]
            last[0] += end_ns - length_ns - last[1]
            last[1] = end_ns
        else:
            spans.append([end_ns - length_ns, end_ns])

    def get_total_ns(self, since_ns: int) -> int:
        """Return the time covered after `since_ns`, and discard earlier spans."""
        spans = self._spans
        while spans:
            start_ns, end_ns = spans[0]
            if end_ns > since_ns:
                return self._total_ns - (since_ns - start_ns if since_ns > start_ns else 0)
            self._total_ns -= end_ns - start_ns
            spans.popleft()
        return 0
