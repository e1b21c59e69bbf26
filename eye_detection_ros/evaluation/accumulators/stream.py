"""Scoring of one stream against its labels."""

from dataclasses import dataclass, field

from eye_detection_ros.config import Config
from eye_detection_ros.driver import EventKind
from eye_detection_ros.evaluation.accumulators.events import (
    AlarmMatch,
    DetectedEvent,
    EventMatch,
    EventTotals,
    match_alarms,
    match_kind,
)
from eye_detection_ros.evaluation.accumulators.faces import (
    FACE_VIEWPORT_IOD,
    collect_face_failures,
    score_frame,
)
from eye_detection_ros.evaluation.accumulators.signals import (
    EventCollector,
    FrameMeter,
    SignalRecorder,
    find_driver_face,
)
from eye_detection_ros.evaluation.accumulators.totals import Coverage, GroupedTotals, ScoringOptions
from eye_detection_ros.evaluation.alignment import AlignedLabel, IntervalAligner, SpanSet
from eye_detection_ros.evaluation.failure_cases import FailureCaseCollector, FailureKind, compute_viewport
from eye_detection_ros.evaluation.ground_truth import FrameLabelMatcher, GroundTruth
from eye_detection_ros.evaluation.observations import FrameId, Observation, StreamInfo
from eye_detection_ros.evaluation.protocols import PROTOCOLS, Alarm, RuleCheck, check_rules
from eye_detection_ros.evaluation.timeline import Timeline
from eye_detection_ros.labels import Attributes, LabelledFrame, SpanKind
from eye_detection_ros.results import Box

STREAM_COLUMNS = ("recording", "source")
"""Group columns that need no label."""
# A timeline starts at 0 if its first frame is at most this late.
_MAX_LEAD_IN_NS = 1_000_000_000
_MIN_FRAMES_PER_BIN = 1.2
_UNCHECKED_KINDS = (EventKind.BLINK, EventKind.EYE_CONTACT, SpanKind.IGNORE)


@dataclass
class StreamResult:
    """What remains of one stream. The event lists exclude ignored spans; `coverage` includes them."""

    stream: StreamInfo
    coverage: Coverage = field(default_factory=Coverage)
    irregular_stamp_count: int = 0
    frame_label_indices: set[int] = field(default_factory=set)
    first_frame: FrameId | None = None
    """The first decoded frame of a timed stream."""
    last_frame: FrameId | None = None
    timeline: Timeline | None = None
    labels: dict[int, AlignedLabel] = field(default_factory=dict)
    """By index in `GroundTruth.intervals`."""
    events: list[DetectedEvent] = field(default_factory=list)
    unavailable_spans: list[Alarm] = field(default_factory=list)
    event_matches: list[EventMatch] = field(default_factory=list)
    alarm_matches: list[AlarmMatch] = field(default_factory=list)
    rule_checks: list[RuleCheck] = field(default_factory=list)


class StreamAccumulator:
    """Scores the observations of `stream` in order, and adds the scores to `totals` and `failure_cases`."""

    def __init__(
        self,
        stream: StreamInfo,
        config: Config,
        ground_truth: GroundTruth,
        options: ScoringOptions,
        totals: GroupedTotals,
        failure_cases: FailureCaseCollector,
    ) -> None:
        self._config = config
        self._ground_truth = ground_truth
        self._options = options
        self._totals = totals
        self._failure_cases = failure_cases
        self._result = StreamResult(stream)
        self._matcher = FrameLabelMatcher(ground_truth, stream)
        self._meter = FrameMeter(failure_cases)
        self._events = EventCollector(config)
        # Both need the first decoded frame, and stay None for still images.
        self._aligner: IntervalAligner | None = None
        self._signals: SignalRecorder | None = None
        self._stream_attributes = tuple(zip(STREAM_COLUMNS, (stream.recording, stream.source), strict=True))
        self._label_attributes = self._matcher.initial_attributes

    def add(self, observation: Observation) -> None:
        frame_id, result = observation.frame_id, self._result
        is_timed = frame_id.stream.is_timed and observation.image_size is not None
        if is_timed and result.first_frame is None:
            self._start_timing(frame_id)
        label = self._take_frame_label(frame_id)
        attributes = self._get_attributes(frame_id)
        is_ignored = self._aligner is not None and self._aligner.is_ignored(frame_id)
        measurement = self._meter.measure_frame(observation, is_ignored=is_ignored)
        result.coverage.add(measurement)
        if not is_ignored:
            for totals in self._totals.select(attributes):
                totals.add_measurement(measurement)
            if label:
                self._score_faces(observation, label, attributes)
        if self._aligner is None or self._signals is None:
            return
        if is_timed:
            result.irregular_stamp_count += result.last_frame is not None and not observation.step_ns
            result.last_frame = frame_id
            self._aligner.add_frame(frame_id, observation.speed_m_s, attributes)
            self._signals.add(observation, measurement)
        for report in self._events.add(observation, attributes):
            if not is_ignored:
                # Alarms outside all labels go first, because they are the likely false ones.
                severity = not self._aligner.is_labelled(frame_id)
                caption = f"{report.kind.replace('_', ' ')} after {report.duration_ns / 1e9:.2f} s"
                viewport = _compute_driver_viewport(observation)
                self._failure_cases.add(
                    FailureKind.ALARM, severity, caption, observation, viewport, history=self._signals.history
                )

    def finish(self) -> StreamResult:
        """Score the events after the last observation."""
        result = self._result
        if not (self._aligner and self._signals and result.first_frame and result.last_frame):
            return result
        result.timeline, result.unavailable_spans = self._signals.timeline, self._signals.unavailable_spans
        # Bins that are shorter than the frame period would be drawn as gaps.
        mean_step_ns = result.coverage.duration_ns / max(result.coverage.frame_count - 1, 1)
        result.timeline.merge_bins(round(_MIN_FRAMES_PER_BIN * mean_step_ns))
        result.labels = self._aligner.align_intervals()
        self._score_events((result.first_frame.time_ns, result.last_frame.time_ns))
        return result

    def _start_timing(self, first_frame: FrameId) -> None:
        self._result.first_frame = first_frame
        intervals = self._ground_truth.find_intervals(first_frame.stream)
        self._aligner = IntervalAligner(intervals, first_frame, self._options.time_base)
        start_ns = first_frame.time_ns if first_frame.time_ns > _MAX_LEAD_IN_NS else 0
        self._signals = SignalRecorder(self._config, start_ns)

    def _take_frame_label(self, frame_id: FrameId) -> LabelledFrame | None:
        """Return the frame's label, unless an earlier frame with the same stamp has taken it."""
        index = self._matcher.find_label_index(frame_id)
        if index is None or index in self._result.frame_label_indices:
            return None
        self._result.frame_label_indices.add(index)
        self._label_attributes = self._ground_truth.frames[index].attributes
        return self._ground_truth.frames[index]

    def _get_attributes(self, frame_id: FrameId) -> Attributes:
        if not self._options.group_columns:
            return ()
        interval_attributes = self._aligner.get_attributes(frame_id) if self._aligner else ()
        return self._stream_attributes + interval_attributes + self._label_attributes

    def _score_faces(self, observation: Observation, label: LabelledFrame, attributes: Attributes) -> None:
        score = score_frame(observation, label.faces, self._options.shift_px)
        collect_face_failures(self._failure_cases, observation, score)
        for totals in self._totals.select(attributes):
            totals.faces.add_frame(score)
        for face_score in score.faces:
            for totals in self._totals.select(attributes + face_score.label.attributes):
                totals.faces.add_face(face_score)

    def _score_events(self, span_ns: tuple[int, int]) -> None:
        result, options = self._result, self._options
        labels = sorted(result.labels.values(), key=lambda label: label.start_ns)
        events = list(self._events.events_by_id.values())
        ignored = SpanSet(
            (label.start_ns, label.end_ns)
            for label in labels
            if label.kind is SpanKind.IGNORE and label.start_ns < label.end_ns
        )

        def is_scored(label: AlignedLabel | None, event: DetectedEvent | None) -> bool:
            if label:
                return label.start_ns not in ignored
            return event is not None and not ignored.overlaps(event.start_ns, event.first_report_ns)

        def select_totals(label: AlignedLabel | None, event: DetectedEvent | None) -> list[EventTotals]:
            owner = label or event
            return [totals.events for totals in self._totals.select(owner.attributes if owner else ())]

        result.events = [event for event in events if is_scored(None, event)]
        for event in result.events:
            for totals in select_totals(None, event):
                totals.counts_by_kind[event.kind] += 1
        # Matching comes before the exclusion, so that a pair at the edge of an ignored span stays together.
        for kind in options.event_kinds:
            for match in match_kind(kind, labels, events):
                if is_scored(match.label, match.event):
                    result.event_matches.append(match)
                    for totals in select_totals(match.label, match.event):
                        totals.add_event_match(match)
        alarm_matches = match_alarms(labels, events) if options.scores_alarms else ()
        for alarm_match in sorted(alarm_matches, key=lambda match: match.subject.start_ns):
            if is_scored(alarm_match.label, alarm_match.event):
                result.alarm_matches.append(alarm_match)
                for totals in select_totals(alarm_match.label, alarm_match.event):
                    totals.add_alarm_match(alarm_match)
        if options.protocol:
            checked = [
                label for label in labels if label.kind not in _UNCHECKED_KINDS and is_scored(label, None)
            ]
            alarms = [alarm for event in events for alarm in event.alarms] + result.unavailable_spans
            result.rule_checks = check_rules(PROTOCOLS[options.protocol], checked, alarms, span_ns)
            for check in result.rule_checks:
                for totals in select_totals(check.label, None):
                    totals.add_check(check.status)


def _compute_driver_viewport(observation: Observation) -> Box | None:
    face = find_driver_face(observation)
    return compute_viewport(face.right_eye.center, face.left_eye.center, FACE_VIEWPORT_IOD) if face else None
