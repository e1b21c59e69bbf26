"""Conversion of labelled intervals from frame indices, stamps or player times to one stream's time."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from eye_detection_ros.driver import EventKind
from eye_detection_ros.errors import InputError
from eye_detection_ros.evaluation.observations import FrameId
from eye_detection_ros.labels import Attributes, Interval, SpanKind
from eye_detection_ros.results import StringEnum

# If the stamps start this close to 0, the time bases differ by no more than the error of a label.
_MAX_EQUIVALENT_OFFSET_NS = 100_000_000


class TimeBase(StringEnum):
    """The meaning of the times in an event label file. The values are those of `--event-times`."""

    AUTO = "auto"
    STAMP = "stamp"
    RECORDING = "recording"


class AlignedLabel(NamedTuple):
    """A labelled interval. `start_ns` and `end_ns` count from the recording's start."""

    kind: EventKind | SpanKind
    start_ns: int
    end_ns: int
    start_stamp_ns: int = 0
    end_stamp_ns: int = 0
    speed_m_s: float = math.nan
    """Vehicle speed at the start."""
    attributes: Attributes = ()


class SpanSet:
    """A union of closed `(start, end)` ranges."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        for start, end in sorted(spans):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)

    def __contains__(self, position: int) -> bool:
        return self.overlaps(position, position)

    def overlaps(self, start: int, end: int) -> bool:
        index = bisect_left(self._ends, start)
        return index < len(self._starts) and self._starts[index] <= end


class _Anchor(NamedTuple):
    """The frame that is nearest to an interval boundary."""

    position: int
    frame_id: FrameId
    speed_m_s: float
    attributes: Attributes


class IntervalAligner:
    """Aligns `intervals`, by label index, with the stream whose first decoded frame is `first_frame`.

    It retains one frame per interval boundary, so stamps may jump and memory does not grow with the stream.

    Raises:
        InputError: If `time_base` is `AUTO` and the times fit the stream in both time bases.
    """

    def __init__(self, intervals: Mapping[int, Interval], first_frame: FrameId, time_base: TimeBase) -> None:
        self._intervals = intervals
        self._sorted = sorted(intervals.values(), key=lambda interval: interval.start)
        self._starts = [interval.start for interval in self._sorted]
        self._boundaries = sorted({*self._starts, *(interval.end for interval in self._sorted)})
        self._in_frames = any(interval.in_frames for interval in self._sorted)
        self._get_position: Callable[[FrameId], int]
        if self._in_frames:
            self._get_position = lambda frame_id: frame_id.frame_index
        elif _select_time_base(self._sorted, first_frame, time_base) is TimeBase.STAMP:
            self._get_position = lambda frame_id: frame_id.stamp_ns
        else:
            self._get_position = lambda frame_id: frame_id.time_ns
        # An empty span only assigns attributes. In frame indices, equal bounds are one frame.
        self._ignored = SpanSet(
            (interval.start, interval.end)
            for interval in self._sorted
            if interval.kind is SpanKind.IGNORE and (interval.in_frames or interval.start < interval.end)
        )
        self._labelled = SpanSet(
            (interval.start, interval.end)
            for interval in self._sorted
            if interval.kind is not EventKind.BLINK
        )
        self._anchors: dict[int, _Anchor] = {}
        self._first_frame = self._last_frame = first_frame

    def is_ignored(self, frame_id: FrameId) -> bool:
        return self._get_position(frame_id) in self._ignored

    def is_labelled(self, frame_id: FrameId) -> bool:
        """Return whether the frame is inside any interval other than a blink."""
        return self._get_position(frame_id) in self._labelled

    def get_attributes(self, frame_id: FrameId) -> Attributes:
        """Return the attributes of the latest interval that has started, or else of the first one."""
        index = max(bisect_right(self._starts, self._get_position(frame_id)) - 1, 0)
        return self._sorted[index].attributes if self._sorted else ()

    def add_frame(self, frame_id: FrameId, speed_m_s: float, attributes: Attributes) -> None:
        """Record the next decoded frame. `attributes` are defaults for intervals that start at it."""
        self._last_frame = frame_id
        position = self._get_position(frame_id)
        index = bisect_left(self._boundaries, position)
        for boundary in self._boundaries[max(index - 1, 0) : index + 1]:
            anchor = self._anchors.get(boundary)
            if anchor is None or abs(position - boundary) < abs(anchor.position - boundary):
                self._anchors[boundary] = _Anchor(position, frame_id, speed_m_s, attributes)

    def align_intervals(self) -> dict[int, AlignedLabel]:
        """Return the intervals that overlap the stream, by label index. Call it after the last frame."""
        anchors = sorted(self._anchors.values(), key=lambda anchor: anchor.position)
        positions = [anchor.position for anchor in anchors]

        def locate_boundary(boundary: int) -> tuple[int, int, _Anchor]:
            index = bisect_left(positions, boundary)
            neighbors = anchors[max(index - 1, 0) : index + 1]
            anchor = min(neighbors, key=lambda neighbor: abs(neighbor.position - boundary))
            offset_ns = 0 if self._in_frames else boundary - anchor.position
            return anchor.frame_id.time_ns + offset_ns, anchor.frame_id.stamp_ns + offset_ns, anchor

        labels = {}
        for index, interval in self._intervals.items():
            if self._in_frames and interval.start > self._last_frame.frame_index:
                continue
            start_ns, start_stamp_ns, anchor = locate_boundary(interval.start)
            end_ns, end_stamp_ns, _ = locate_boundary(interval.end)
            if start_ns <= self._last_frame.time_ns and end_ns >= self._first_frame.time_ns:
                labels[index] = AlignedLabel(
                    interval.kind,
                    start_ns,
                    max(end_ns, start_ns),
                    start_stamp_ns,
                    end_stamp_ns,
                    anchor.speed_m_s,
                    anchor.attributes + interval.attributes,
                )
        return labels


def _select_time_base(intervals: list[Interval], first_frame: FrameId, requested: TimeBase) -> TimeBase:
    if requested is not TimeBase.AUTO or not intervals:
        return requested
    stream = first_frame.stream
    start_stamp_ns = first_frame.stamp_ns - first_frame.time_ns
    if abs(start_stamp_ns) <= _MAX_EQUIVALENT_OFFSET_NS:
        # A first stamp of 0 may come from a camera driver that sets no stamps.
        return TimeBase.STAMP if first_frame.stamp_ns else TimeBase.RECORDING

    def find_overlapping(offset_ns: int) -> Interval | None:
        end_ns = offset_ns + stream.end_time_ns
        return next((item for item in intervals if item.start <= end_ns and item.end >= offset_ns), None)

    as_stamp, as_recording_time = find_overlapping(start_stamp_ns), find_overlapping(0)
    if as_stamp and as_recording_time:
        raise InputError(
            f"the times in --events are ambiguous for {stream}, whose stamps start at "
            f"{start_stamp_ns / 1e9:.3f} s: {as_stamp.start / 1e9:.3f} s fits as a header stamp, and "
            f"{as_recording_time.start / 1e9:.3f} s as a time from the recording's start; use one time base, "
            "and pass --event-times stamp or --event-times recording"
        )
    is_before_stamps = max(interval.end for interval in intervals) < start_stamp_ns
    return TimeBase.RECORDING if as_recording_time or is_before_stamps else TimeBase.STAMP
