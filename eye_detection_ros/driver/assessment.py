"""Combines the state machines of one selected driver into a `DriverState`."""

import math

from eye_detection_ros.config import Config
from eye_detection_ros.driver.attention import AttentionTracker, GlanceState, Look
from eye_detection_ros.driver.calibration import CalibrationState
from eye_detection_ros.driver.closures import ClosureContext, ClosureState
from eye_detection_ros.driver.drowsiness import DrowsinessEstimator
from eye_detection_ros.driver.eyes import NO_CONTEXT, EyelidMonitor
from eye_detection_ros.driver.gaze import GazeMonitor
from eye_detection_ros.driver.intervals import EventInterval, ObservedTime
from eye_detection_ros.driver.posture import PostureMonitor
from eye_detection_ros.driver.types import Attention, Closure, DriverState, EventKind, Visibility
from eye_detection_ros.driver.zones import DRIVING_TASK_ZONES, ROAD, UNKNOWN
from eye_detection_ros.results import Face, Vector

_CLOSURE_BY_ALARM = {
    None: Closure.CLOSED,
    EventKind.MICROSLEEP: Closure.MICROSLEEP,
    EventKind.SLEEP: Closure.SLEEP,
    EventKind.UNRESPONSIVE: Closure.UNRESPONSIVE,
}


def has_evidence_of_attention(look: Look, eyelids: EyelidMonitor, *, was_attentive: bool) -> bool:
    """Return whether the driver may be reported as attentive.

    That takes open eyes on the road, or a blink that began while the driver was attentive.
    """
    if eyelids.is_closed is None or eyelids.closure.is_confirmed:
        return False
    if look is Look.ROAD:
        return not eyelids.is_closed
    return was_attentive and look is Look.UNKNOWN and eyelids.blinks.onset is not None


class DriverAssessment:
    """Everything that is known about one driver. A change of driver replaces it."""

    def __init__(
        self, time: ObservedTime, eyelids: EyelidMonitor, config: Config, fixed_forward: Vector | None
    ) -> None:
        eyelids.reporter.is_driver = True
        self.eyelids = eyelids
        self.gaze = GazeMonitor(time, config, fixed_forward)
        self.attention = AttentionTracker(time, eyelids.reporter)
        self.drowsiness = DrowsinessEstimator(time)
        self.uncalibrated_s = 0.0
        """Driving time without a calibrated forward direction."""
        self._time = time
        self._posture = PostureMonitor(time)
        self._was_attentive = False
        self._has_head_rotated = False

    @property
    def has_alarm(self) -> bool:
        return self.attention.alarm is not None or self.eyelids.closure.interval.alarm is not None

    def update(self, face: Face | None, glance_limit_s: float | None, config: Config) -> DriverState:
        """Process the current frame. `glance_limit_s` is None below the speed of distraction alarms."""
        time, eyelids, gaze, posture = self._time, self.eyelids, self.gaze, self._posture
        if face:
            eyelids.reporter.face_id = face.id
        gaze.measure(face)
        onset = eyelids.blinks.onset
        eyelids.update(face, config, self._build_closure_context())
        is_readable = eyelids.is_closed is not None
        is_open = is_readable and eyelids.closure.state is ClosureState.OPEN
        posture.update(face, gaze.to_upright, is_open=is_open, is_readable=is_readable)

        look = self._update_gaze(face, is_driving=glance_limit_s is not None, config=config)
        self._update_attention(look, onset, glance_limit_s, config)
        self.drowsiness.update(eyelids, posture.is_slumped, config)

        attention, glance_s, away_s = self._get_attention(look)
        self._was_attentive = attention is Attention.ATTENTIVE
        closure, closure_s = self._get_closure()
        return DriverState(
            stamp_ns=time.stamp_ns,
            image_stamp_ns=time.stamp_ns,
            face_id=face.id if face else 0,
            visibility=(
                Visibility.VISIBLE if is_readable else Visibility.EYES_HIDDEN if face else Visibility.NO_FACE
            ),
            closure=closure,
            attention=attention,
            relative_openness=eyelids.relative_openness,
            closure_s=closure_s,
            perclos=self.drowsiness.perclos,
            perclos_coverage=self.drowsiness.coverage,
            blink_rate_per_min=self.drowsiness.blink_rate_per_min,
            off_forward_rad=gaze.off_forward_rad,
            glance_s=glance_s,
            away_s=away_s,
        )

    def set_forward(self, fixed_forward: Vector | None, config: Config) -> None:
        """Restart the calibration and the glance history. None selects `forward_mode`."""
        self.gaze = GazeMonitor(self._time, config, fixed_forward)
        self.uncalibrated_s = 0.0
        self._reset_attention(config)

    def reset_windows(self, config: Config) -> None:
        """Discard the sliding windows after a long gap. Alarms stay."""
        self.drowsiness = DrowsinessEstimator(self._time)
        if not self.attention.alarm:
            self._reset_attention(config)

    def finish(self, config: Config) -> None:
        """Report every event in progress as ended."""
        self.eyelids.finish(config)
        self.attention.finish(config)

    def _reset_attention(self, config: Config) -> None:
        self.attention.finish(config)
        self.attention = AttentionTracker(self._time, self.eyelids.reporter)

    def _build_closure_context(self) -> ClosureContext:
        gaze = self.gaze
        if self.eyelids.closure.state is ClosureState.OPEN and not (gaze.is_gaze_down or gaze.is_head_down):
            return NO_CONTEXT
        return ClosureContext(
            is_gaze_down=gaze.is_gaze_down,
            is_head_down=gaze.is_head_down,
            is_slumped=self._posture.is_slumped,
            is_active=self._posture.is_active,
            is_looking_away=self.attention.state is GlanceState.AWAY,
            has_distraction_alarm=self.attention.alarm is not None,
        )

    def _update_gaze(self, face: Face | None, *, is_driving: bool, config: Config) -> Look:
        """Update the gaze monitor, and return this frame's evidence on where the driver looks."""
        eyelids, gaze, closure = self.eyelids, self.gaze, self.eyelids.closure
        # Moving eyelids corrupt the gaze estimate.
        onset = eyelids.blinks.onset
        is_blinking = onset is not None and self._time.now_ns - onset.start_ns <= config.blink_max_s * 1e9
        has_open_eyes = eyelids.is_closed is False and not is_blinking and not closure.is_confirmed
        is_hidden = face is not None and eyelids.is_closed is None and closure.state is ClosureState.OPEN
        # Closed eyes are not on the road, wherever the head points. A closure alarm covers a dropped head.
        is_closed_and_away = gaze.is_head_away and not is_blinking and not closure.is_confirmed
        gaze.update(
            use_gaze=has_open_eyes,
            use_head=has_open_eyes or is_hidden or is_closed_and_away,
            can_learn=is_driving and (has_open_eyes or is_hidden),
            has_alarm=self.attention.alarm is not None,
        )
        if not gaze.calibration.is_calibrated and is_driving:
            self.uncalibrated_s += self._time.step_ns / 1e9
        if gaze.calibration.state is CalibrationState.UNSET:
            return Look.UNKNOWN

        is_glancing = self.attention.state is not GlanceState.FORWARD
        self._has_head_rotated = gaze.is_head_away or (is_glancing and self._has_head_rotated)
        if closure.state is ClosureState.HEAD_DOWN:
            return Look.AWAY
        if gaze.zone == UNKNOWN:
            has_sunk = face is None and self._posture.has_dropped and not closure.is_confirmed
            return Look.AWAY if has_sunk and closure.state is ClosureState.OPEN else Look.UNKNOWN
        if gaze.zone != ROAD:
            return Look.DRIVING_TASK if gaze.zone in DRIVING_TASK_ZONES else Look.AWAY
        if has_open_eyes:
            return Look.ROAD
        # A head that points forward does not end a glance that was made with the eyes alone.
        is_evidence = not is_glancing or self._has_head_rotated or self._posture.is_active
        return Look.ROAD if is_hidden and is_evidence else Look.UNKNOWN

    def _update_attention(
        self, look: Look, onset: EventInterval | None, glance_limit_s: float | None, config: Config
    ) -> None:
        attention = self.attention
        if self.eyelids.closure.interval.alarm and not self.gaze.is_head_away:
            attention.cancel_glance(config)
        attention.reports_glances = self.gaze.calibration.is_calibrated
        attention.update(look, onset, glance_limit_s, config)

    def _get_attention(self, look: Look) -> tuple[Attention, float, float]:
        """Return the attention, the current glance's duration and the time away, both in seconds."""
        tracker = self.attention
        if tracker.alarm:
            return tracker.alarm, tracker.glance_s, tracker.away_s
        if not self.gaze.calibration.is_calibrated:
            return Attention.UNCALIBRATED, math.nan, math.nan
        if tracker.state is not GlanceState.FORWARD:
            return Attention.GLANCE, tracker.glance_s, tracker.away_s
        if has_evidence_of_attention(look, self.eyelids, was_attentive=self._was_attentive):
            return Attention.ATTENTIVE, 0.0, tracker.away_s
        return Attention.UNKNOWN, math.nan, tracker.away_s

    def _get_closure(self) -> tuple[Closure, float]:
        """Return the closure state, and its duration in seconds."""
        closure, is_closed = self.eyelids.closure, self.eyelids.is_closed
        if closure.state is not ClosureState.OPEN and (is_closed or closure.is_confirmed):
            interval = closure.interval
            return _CLOSURE_BY_ALARM[interval.alarm], interval.get_duration_ns(self._time.now_ns) / 1e9
        return (Closure.UNKNOWN, math.nan) if is_closed is None else (Closure.OPEN, 0.0)
