"""Per-frame processing of one stream that needs no labels: coverage, jitter, signals and events."""

import math
from collections import deque

from eye_detection_ros.config import Config
from eye_detection_ros.driver import EventKind, EyeEvent, WarningCause, WarningLevel
from eye_detection_ros.driver.closures import measure_eye_openness
from eye_detection_ros.evaluation.accumulators.events import ALARM_KINDS, DetectedEvent
from eye_detection_ros.evaluation.accumulators.totals import FrameMeasurement
from eye_detection_ros.evaluation.failure_cases import FailureCaseCollector, FailureKind, compute_viewport
from eye_detection_ros.evaluation.observations import Observation
from eye_detection_ros.evaluation.protocols import KMH_PER_M_S, Alarm
from eye_detection_ros.evaluation.timeline import Sample, Timeline
from eye_detection_ros.labels import Attributes, SpanKind
from eye_detection_ros.results import UNKNOWN_GAZE, EyeState, Face

HISTORY_NS = 8_000_000_000
"""Length of the signal history that is shown with an alarm."""
_HISTORY_STEP_NS = 30_000_000
# Over a longer step, head motion is not small compared with position noise.
_MAX_SMOOTH_STEP_NS = 250_000_000
_MIN_JUMP_IOD = 0.05
_JUMP_VIEWPORT_IOD = 3.0


def find_driver_face(observation: Observation) -> Face | None:
    """Return the driver's face. While no driver has been selected, return the largest face."""
    driver_id = observation.driver_state.face_id if observation.driver_state else 0
    return next((face for face in observation.faces if face.id == driver_id or not driver_id), None)


class FrameMeter:
    """Computes each frame's `FrameMeasurement`, and adds face losses and jumps to `failure_cases`."""

    def __init__(self, failure_cases: FailureCaseCollector) -> None:
        self._failure_cases = failure_cases
        self._previous_faces: deque[dict[int, Face]] = deque([{}, {}], maxlen=2)
        self._previous_step_ns = 0
        self._tracked_frame_count = 0

    def measure_frame(self, observation: Observation, *, is_ignored: bool) -> FrameMeasurement:
        faces, step_ns, is_timed = (
            observation.faces,
            observation.step_ns,
            observation.frame_id.stream.is_timed,
        )
        if observation.image_size is None:
            return FrameMeasurement(is_timed)
        is_readable = bool(faces) and not math.isnan(measure_eye_openness(faces[0])[0])
        if not is_timed:
            return FrameMeasurement(is_timed, True, bool(faces), is_readable, observation.cpu_ms)
        is_lost = not faces and self._tracked_frame_count > 0
        if is_lost and not is_ignored:
            caption = f"lost after {self._tracked_frame_count:,} frames"
            self._failure_cases.add(FailureKind.FACE_LOST, self._tracked_frame_count, caption, observation)
        residuals = [] if is_ignored else self._measure_residuals(observation)
        self._tracked_frame_count = self._tracked_frame_count + 1 if faces else 0
        self._previous_step_ns = step_ns
        self._previous_faces.append({face.id: face for face in faces})
        readable_ns = min(step_ns, _MAX_SMOOTH_STEP_NS) if is_readable else 0
        return FrameMeasurement(
            is_timed,
            True,
            bool(faces),
            is_readable,
            observation.cpu_ms,
            step_ns,
            readable_ns,
            is_lost,
            residuals,
        )

    def _measure_residuals(self, observation: Observation) -> list[float]:
        """Return each open eye's distance from the linear extrapolation of its last two positions, in IOD."""
        steps_ns = observation.step_ns, self._previous_step_ns
        if min(steps_ns) <= 0 or max(steps_ns) > _MAX_SMOOTH_STEP_NS:
            return []
        step_ratio = steps_ns[0] / steps_ns[1]
        # Normalizes the noise gain of unequal steps to that of equal steps.
        scale = math.sqrt(3 / (1 + step_ratio + step_ratio**2))
        residuals = []
        for face in observation.faces:
            older, previous = (faces.get(face.id) for faces in self._previous_faces)
            iod_px = math.dist(face.right_eye.center, face.left_eye.center)
            if older is None or previous is None or not iod_px:
                continue
            for older_eye, previous_eye, eye in (
                (older.right_eye, previous.right_eye, face.right_eye),
                (older.left_eye, previous.left_eye, face.left_eye),
            ):
                if older_eye.state is previous_eye.state is eye.state is EyeState.OPEN:
                    (older_x, older_y), (x, y) = older_eye.center, previous_eye.center
                    predicted = x + (x - older_x) * step_ratio, y + (y - older_y) * step_ratio
                    jump = math.dist(eye.center, predicted) / iod_px
                    residuals.append(jump * scale)
                    if jump > _MIN_JUMP_IOD:
                        viewport = compute_viewport(
                            face.right_eye.center, face.left_eye.center, _JUMP_VIEWPORT_IOD
                        )
                        caption = f"jump of {jump:.2f} IOD"
                        self._failure_cases.add(FailureKind.JUMP, jump, caption, observation, viewport)
        return residuals


class SignalRecorder:
    """Records the timeline from `start_ns`, the latest samples, and when monitoring was unavailable."""

    def __init__(self, config: Config, start_ns: int) -> None:
        self.timeline = Timeline(start_ns)
        self.history: deque[tuple[int, Sample]] = deque(maxlen=HISTORY_NS // _HISTORY_STEP_NS)
        self.unavailable_spans: list[Alarm] = []
        self._timeout_ns = round(config.image_timeout_s * 1e9) if config.driver_monitoring else None
        self._previous_time_ns = start_ns
        self._was_unavailable = False

    def add(self, observation: Observation, measurement: FrameMeasurement) -> None:
        face, state, warning = find_driver_face(observation), observation.driver_state, observation.warning
        gaze, time_ns = face.gaze if face else UNKNOWN_GAZE, observation.frame_id.time_ns
        sample = Sample(
            has_face=measurement.has_face,
            has_readable_eye=measurement.has_readable_eye,
            is_drowsy=warning is not None and warning.cause is WarningCause.DROWSINESS,
            openness=measure_eye_openness(face)[0] if face else math.nan,
            gaze_yaw_deg=math.degrees(gaze.yaw_rad),
            gaze_pitch_deg=math.degrees(gaze.pitch_rad),
            perclos=state.perclos if state else math.nan,
            speed_kmh=observation.speed_m_s * KMH_PER_M_S,
        )
        self.timeline.add(time_ns, sample)
        if not self.history or time_ns - self.history[-1][0] >= _HISTORY_STEP_NS:
            self.history.append((time_ns, sample))
        # During a gap there is no observation, but the node publishes `unavailable` after the timeout.
        if self._timeout_ns is not None and time_ns - self._previous_time_ns > self._timeout_ns:
            self._extend_unavailable(self._previous_time_ns + self._timeout_ns, time_ns)
        if warning and warning.level is WarningLevel.UNAVAILABLE:
            self._extend_unavailable(time_ns, time_ns)
        else:
            self._was_unavailable = False
        self._previous_time_ns = time_ns

    def _extend_unavailable(self, start_ns: int, end_ns: int) -> None:
        if self._was_unavailable:
            start_ns = self.unavailable_spans.pop().raised_ns
        self.unavailable_spans.append(Alarm(SpanKind.UNAVAILABLE, start_ns, end_ns))
        self._was_unavailable = True


class EventCollector:
    """Merges the reports of each event id into a `DetectedEvent`."""

    def __init__(self, config: Config) -> None:
        self.events_by_id: dict[int, DetectedEvent] = {}
        self._has_driver = config.driver_monitoring
        self._largest_face_id = 0
        self._stamp_offset_ns: int | None = None
        # Since this time, the stamps have advanced exactly as the time has.
        self._regular_since_ns = 0

    def add(self, observation: Observation, attributes: Attributes) -> list[EyeEvent]:
        """Add the reports in `observation`, and return those that are the first alarm of an event."""
        time_ns = observation.frame_id.time_ns
        if observation.image_size and self._stamp_offset_ns != observation.frame_id.stamp_ns - time_ns:
            self._stamp_offset_ns, self._regular_since_ns = observation.frame_id.stamp_ns - time_ns, time_ns
        if observation.faces:
            self._largest_face_id = observation.faces[0].id
        new_alarms = []
        for report in filter(self._is_scored, observation.events):
            if report.id not in self.events_by_id:
                start_ns = report.start_ns - (self._stamp_offset_ns or 0)
                if not self._regular_since_ns <= start_ns <= time_ns - report.duration_ns:
                    start_ns = time_ns - report.duration_ns
                self.events_by_id[report.id] = DetectedEvent(
                    report.kind, start_ns, report.start_ns, attributes
                )
            event = self.events_by_id[report.id]
            if report.kind in ALARM_KINDS and not event.alarms:
                new_alarms.append(report)
            event.kind, event.duration_ns, event.last_report_ns = report.kind, report.duration_ns, time_ns
            event.report_times_ns.setdefault(report.kind, time_ns)
        return new_alarms

    def _is_scored(self, report: EyeEvent) -> bool:
        if report.kind is EventKind.EYE_CONTACT:
            return True
        return report.driver if self._has_driver else report.face_id == self._largest_face_id
