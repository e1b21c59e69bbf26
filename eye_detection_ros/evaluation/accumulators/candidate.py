"""Scoring of one candidate over all recordings."""

from collections.abc import Iterable

from eye_detection_ros.errors import InputError
from eye_detection_ros.evaluation.accumulators.stream import StreamAccumulator, StreamResult
from eye_detection_ros.evaluation.accumulators.totals import GroupedTotals, ScoringOptions
from eye_detection_ros.evaluation.failure_cases import FailureCaseCollector
from eye_detection_ros.evaluation.ground_truth import GroundTruth
from eye_detection_ros.evaluation.observations import Candidate, Observation, StreamInfo
from eye_detection_ros.labels import Interval, LabelledFrame

_MAX_EXAMPLE_COUNT = 3


class MetricsAccumulator:
    """Accumulates the results of `candidate`, with up to `failure_case_count` frames per kind of failure."""

    def __init__(
        self,
        candidate: Candidate,
        ground_truth: GroundTruth,
        options: ScoringOptions,
        failure_case_count: int,
    ) -> None:
        self.candidate = candidate
        self.totals = GroupedTotals(options)
        self.failure_cases = FailureCaseCollector(failure_case_count)
        self.streams: list[StreamResult] = []
        self._ground_truth = ground_truth
        self._options = options
        self._streams_by_frame_label: dict[int, StreamInfo] = {}
        self._recordings_by_interval: dict[int, str] = {}

    def add_recording(self, observations: Iterable[Observation]) -> None:
        """Score the observations of all streams of one recording.

        Raises:
            InputError: If a label is ambiguous in its time base, camera or recording.
        """
        accumulators: dict[StreamInfo, StreamAccumulator] = {}
        for observation in observations:
            stream = observation.frame_id.stream
            if stream not in accumulators:
                accumulators[stream] = StreamAccumulator(
                    stream,
                    self.candidate.config,
                    self._ground_truth,
                    self._options,
                    self.totals,
                    self.failure_cases,
                )
            accumulators[stream].add(observation)
        for accumulator in accumulators.values():
            self.streams.append(accumulator.finish())
            self._register_labels(self.streams[-1])

    def check_results(self) -> list[str]:
        """Return warnings about the labels and stamps, after the last recording.

        Raises:
            InputError: If no frame label, or no event label, matches the input.
        """
        warnings = [
            *self._check_frame_labels(),
            *self._check_intervals(),
            *self.totals.overall.faces.list_warnings(),
        ]
        return warnings + [
            f"{result.stream}: {result.irregular_stamp_count:,} stamps repeat or jump, and add no time"
            for result in self.streams
            if result.irregular_stamp_count
        ]

    def _register_labels(self, result: StreamResult) -> None:
        stream = result.stream
        for index in result.frame_label_indices:
            if (other := self._streams_by_frame_label.setdefault(index, stream)) != stream:
                raise InputError(
                    f"one label matches frames of both {other} and {stream}; "
                    "select one camera, or add the columns recording and source to the labels"
                )
        for index in result.labels:
            if (
                other_name := self._recordings_by_interval.setdefault(index, stream.recording)
            ) != stream.recording:
                raise InputError(
                    f"one labelled event lies in both {other_name} and {stream.recording}; "
                    "add the column recording to --events"
                )

    def _check_frame_labels(self) -> list[str]:
        frames = self._ground_truth.frames
        unused = [frame for index, frame in enumerate(frames) if index not in self._streams_by_frame_label]
        if not unused:
            return []
        examples = ", ".join(map(_describe_frame_label, unused[:_MAX_EXAMPLE_COUNT]))
        if len(unused) == len(frames):
            raise InputError(
                f"no label matches a frame: the labels name {examples}{self._describe_streams()}"
            )
        return [f"{len(unused):,} of {len(frames):,} labelled frames are not in the input: {examples}"]

    def _check_intervals(self) -> list[str]:
        intervals = self._ground_truth.intervals
        unused = [item for index, item in enumerate(intervals) if index not in self._recordings_by_interval]
        if not unused:
            return []
        example = _describe_interval(unused[0])
        if len(unused) == len(intervals):
            streams = self._describe_streams() or "; still images have no times without --fps"
            raise InputError(f"no labelled event lies in the input: the first is {example}{streams}")
        return [f"{len(unused):,} of {len(intervals):,} labelled events are not in the input: {example}"]

    def _describe_streams(self) -> str:
        return "".join(
            f"; {result.stream} has stamps from {first.stamp_ns / 1e9:.3f} to {last.stamp_ns / 1e9:.3f} s, "
            f"at {first.time_ns / 1e9:.3f} to {last.time_ns / 1e9:.3f} s from its start"
            for result in self.streams[:_MAX_EXAMPLE_COUNT]
            if (first := result.first_frame) and (last := result.last_frame)
        )


def _describe_frame_label(frame: LabelledFrame) -> str:
    if frame.image:
        return str(frame.image)
    key = f"frame {frame.index}" if frame.stamp_ns is None else f"stamp {frame.stamp_ns / 1e9:.3f} s"
    return " ".join(filter(None, (key, frame.recording, frame.source)))


def _describe_interval(interval: Interval) -> str:
    start = f"frame {interval.start}" if interval.in_frames else f"{interval.start / 1e9:.3f} s"
    return " ".join(filter(None, (f"{interval.kind} at {start}", interval.recording, interval.source)))
