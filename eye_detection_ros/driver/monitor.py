"""Events for every face of a stream, and the driver's state and warning."""

from collections.abc import Iterator, Sequence

from eye_detection_ros.config import Config
from eye_detection_ros.driver.assessment import DriverAssessment
from eye_detection_ros.driver.calibration import CalibrationState
from eye_detection_ros.driver.driver_selection import DriverSelector
from eye_detection_ros.driver.eyes import EyelidMonitor
from eye_detection_ros.driver.gaze import get_configured_forward
from eye_detection_ros.driver.intervals import EventLog, ObservedTime
from eye_detection_ros.driver.types import (
    Attention,
    Closure,
    DriverState,
    DriverWarning,
    Drowsiness,
    EyeEvent,
    Visibility,
    WarningCause,
)
from eye_detection_ros.driver.vehicle_speed import VehicleSpeed
from eye_detection_ros.driver.warning import (
    ATTENTION_ALARMS,
    CLOSURE_ALARMS,
    AvailabilityMonitor,
    select_warning,
)
from eye_detection_ros.driver.zones import UNKNOWN
from eye_detection_ros.errors import EyeDetectionError
from eye_detection_ros.geometry.pose import direction_to_angles
from eye_detection_ros.imaging.camera_health import ImageStatus
from eye_detection_ros.results import Face, Gaze
from eye_detection_ros.stream_clock import StreamClock

# The longest calibration that EU 2023/2590 allows.
_CALIBRATION_TIMEOUT_S = 60.0
_CAMERA_ERRORS = {
    ImageStatus.FROZEN: Visibility.FROZEN,
    ImageStatus.BLACK: Visibility.BLOCKED,
    ImageStatus.BLINDED: Visibility.BLOCKED,
}


class DriverMonitor:
    """Monitors the faces of one stream. It reads no clock: time comes from the frames."""

    def __init__(self, config: Config) -> None:
        self.clock = StreamClock()
        self.clock.set_limits(config.image_timeout_s, config.max_gap_s)
        self.speed = VehicleSpeed()
        self._config = config
        self._time = ObservedTime()
        self._log = EventLog(self._time)
        self._fixed_forward = get_configured_forward(config)
        self._selector = DriverSelector()
        self._driver = self._create_assessment()
        self._other_faces: dict[int, EyelidMonitor] = {}
        self._availability = AvailabilityMonitor()
        self._is_time_usable = False
        self._accounted_ns = 0
        self._skipped_since_ns: int | None = None
        self._dropped_count = 0
        self._snapshot = self._build_unmeasured_state(0, Visibility.NO_IMAGES), DriverWarning()
        self._publish(self._snapshot[0])

    @property
    def event_ids(self) -> Iterator[int]:
        """The stream's event id counter, for other sources of events."""
        return self._log.event_ids

    @property
    def forward(self) -> Gaze | None:
        """The forward direction, or None until it is calibrated."""
        direction = self._driver.gaze.get_forward()
        return direction_to_angles(direction) if direction else None

    @property
    def warning(self) -> DriverWarning:
        """The warning at the last frame."""
        return self._snapshot[1]

    def update(
        self, faces: Sequence[Face], stamp_ns: int, width: int, height: int, *, received_ns: int | None = None
    ) -> tuple[tuple[EyeEvent, ...], DriverState]:
        """Process the faces of the next frame. Return the events decided at it, and the driver's state."""
        self.advance_time(stamp_ns, received_ns)
        return self.process_faces(faces, stamp_ns, (width, height))

    def advance_time(self, stamp_ns: int, received_ns: int | None) -> None:
        """Advance to the next frame. `process_faces` must follow."""
        self._is_time_usable = self.clock.advance(stamp_ns, received_ns)
        self.speed.expire(self.clock, self._config.speed_timeout_s)

    def process_faces(
        self,
        faces: Sequence[Face],
        stamp_ns: int,
        image_size: tuple[int, int],
        image_status: ImageStatus = ImageStatus.OK,
        *,
        is_new_image: bool = True,
    ) -> tuple[tuple[EyeEvent, ...], DriverState]:
        """Like `update`, after `advance_time`. A dark or repeated frame is not a new image."""
        last_state = self._snapshot[0]
        error = _CAMERA_ERRORS.get(image_status) or (Visibility.BAD_STAMPS if self.clock.is_stalled else None)
        is_measured = error is None and is_new_image and self._is_time_usable
        if is_measured:
            state = self._measure(faces, image_size)
        elif error:
            state = self._build_unmeasured_state(stamp_ns, error, last_state)
        elif is_new_image and last_state.face_id not in (face.id for face in faces):
            state = self._build_unmeasured_state(stamp_ns, Visibility.NO_FACE, last_state)
        else:
            state = last_state._replace(stamp_ns=stamp_ns, image_stamp_ns=stamp_ns)
        if is_measured or state.visibility is not Visibility.VISIBLE:
            self._update_availability(state.visibility)
        elif self._skipped_since_ns is None:
            self._skipped_since_ns = self.clock.monotonic_ns
        elif self.clock.monotonic_ns - self._skipped_since_ns > self._config.frozen_after_s * 1e9:
            # Dark, repeated and untimed frames can alternate so that no single error is ever reported.
            state = self._build_unmeasured_state(stamp_ns, Visibility.BAD_STAMPS, last_state)
        self._publish(state)
        return self._log.take_events(), self._snapshot[0]

    def set_vehicle_speed(self, speed_m_s: float, stamp_ns: int) -> None:
        self.speed.set_sample(speed_m_s, stamp_ns)

    def report_dropped_frames(self, count: int) -> None:
        """Record that `count` frames were lost before the next one."""
        self._dropped_count += max(count, 0)

    def get_report(self, now_ns: int, silence_ns: int) -> tuple[DriverState, DriverWarning]:
        """Return the state and the warning at `now_ns`, `silence_ns` after the last frame. Thread-safe."""
        state, warning = self._snapshot
        if silence_ns > self._config.image_timeout_s * 1e9 and self._config.driver_monitoring:
            state = self._build_unmeasured_state(state.image_stamp_ns, Visibility.NO_IMAGES, state)
            level, cause = select_warning(state, None, Drowsiness.UNKNOWN)
            warning = DriverWarning(level, cause, calibration_progress=warning.calibration_progress)
        return state._replace(stamp_ns=now_ns), warning

    def reconfigure(self, config: Config) -> None:
        """Apply new parameters, and keep the history that they leave valid."""
        old, self._config = self._config, config
        self.clock.set_limits(config.image_timeout_s, config.max_gap_s)
        self._driver.gaze.reconfigure(config)
        has_new_forward = get_configured_forward(config) != get_configured_forward(old)
        if has_new_forward:
            self._fixed_forward = get_configured_forward(config)
        if any(
            getattr(config, name) != getattr(old, name)
            for name in ("driver_region", "driver_monitoring", "rotation_deg")
        ):
            self.reset_driver()
        elif has_new_forward or (config.forward_mode != old.forward_mode and not self._fixed_forward):
            self._driver.set_forward(self._fixed_forward, config)

    def reset_driver(self) -> None:
        """Discard the driver and all history, except a fixed forward direction.

        The next frame's events end any alarm.
        """
        self._driver.finish(self._config)
        self._selector = DriverSelector()
        self._driver = self._create_assessment()
        self._availability = AvailabilityMonitor()
        last = self._snapshot[0]
        visibility = Visibility.NO_FACE if last.face_id else last.visibility
        self._publish(self._build_unmeasured_state(last.image_stamp_ns, visibility))

    def set_forward(self, silence_ns: int = 0) -> Gaze:
        """Fix the forward direction at the driver's gaze over the last second, and return it.

        Raises:
            EyeDetectionError: If the driver's eyes are not visible and open, or the gaze is not steady.
        """
        if not self._config.driver_monitoring:
            raise EyeDetectionError("cannot set the forward direction: driver_monitoring is false")
        state, _ = self.get_report(0, silence_ns)
        if state.visibility is not Visibility.VISIBLE or self._driver.eyelids.closure.is_confirmed:
            raise EyeDetectionError(
                "cannot set the forward direction without the driver's open eyes: "
                f"visibility is {state.visibility} and closure is {state.closure}"
            )
        self._fixed_forward = self._driver.gaze.compute_fixation()
        self._driver.set_forward(self._fixed_forward, self._config)
        return direction_to_angles(self._fixed_forward)

    def finish(self) -> tuple[EyeEvent, ...]:
        """End every event in progress, at the end of a recording, and return the reports."""
        for eyelids in self._other_faces.values():
            eyelids.finish(self._config)
        self.reset_driver()
        return self._log.take_events()

    def _create_assessment(self, eyelids: EyelidMonitor | None = None) -> DriverAssessment:
        eyelids = eyelids or EyelidMonitor(self._time, self._log)
        return DriverAssessment(self._time, eyelids, self._config, self._fixed_forward)

    def _measure(self, faces: Sequence[Face], image_size: tuple[int, int]) -> DriverState:
        time, config, face = self._time, self._config, None
        time.advance(self.clock, config.image_timeout_s)
        if config.driver_monitoring:
            if self.clock.skipped_ns > max(config.max_gap_s, config.perclos_window_s) * 1e9:
                self._driver.reset_windows(config)
            face = self._selector.select(
                faces, image_size, time.step_ns, config, has_alarm=self._driver.has_alarm
            )
            if face and self._selector.has_changed:
                self._driver.finish(config)
                # The new driver's closure may already be in progress.
                self._driver = self._create_assessment(self._other_faces.pop(face.id, None))
            state = self._driver.update(face, self.speed.get_glance_limit_s(config), config)
        else:
            state = self._build_unmeasured_state(time.stamp_ns, Visibility.NO_FACE)
        if self._other_faces or len(faces) > (face is not None):
            self._update_other_faces(faces, face)
        return state

    def _update_other_faces(self, faces: Sequence[Face], driver: Face | None) -> None:
        config, absent, present = self._config, self._other_faces, {}
        for face in faces:
            if face is not driver:
                eyelids = absent.pop(face.id, None) or EyelidMonitor(self._time, self._log, face.id)
                eyelids.update(face, config)
                present[face.id] = eyelids
        for face_id, eyelids in absent.items():
            present[face_id] = eyelids
            eyelids.update(None, config)
        for face_id, eyelids in list(present.items()):
            if self._time.now_ns - eyelids.readable_ns > config.tracking_loss_s * 1e9:
                eyelids.finish(config)
                if face_id in absent:
                    del present[face_id]
        self._other_faces = present

    def _update_availability(self, visibility: Visibility) -> None:
        elapsed_ns = self.clock.monotonic_ns - self._accounted_ns
        monitored_ns = 0.0 if self._time.follows_gap else self._time.step_ns / (1 + self._dropped_count)
        self._availability.update(visibility, elapsed_ns, monitored_ns, self._config)
        self._accounted_ns, self._skipped_since_ns, self._dropped_count = self.clock.monotonic_ns, None, 0

    def _publish(self, state: DriverState) -> None:
        """Store `state` with its warning in one assignment, so that other threads read a matching pair."""
        config, driver = self._config, self._driver
        if not config.driver_monitoring:
            self._snapshot = self._build_unmeasured_state(state.stamp_ns, Visibility.NO_FACE), DriverWarning()
            return
        calibration, cause = driver.gaze.calibration, self._availability.cause
        zone = driver.gaze.zone if state.face_id else UNKNOWN
        if not calibration.is_calibrated:
            is_learning = calibration.state is CalibrationState.LEARNING
            timeout_s = _CALIBRATION_TIMEOUT_S if is_learning else config.unavailable_after_s
            zone = UNKNOWN
            if cause is None and driver.uncalibrated_s >= timeout_s:
                cause = WarningCause.UNCALIBRATED
        drowsiness = driver.drowsiness.level
        is_gated = not self.speed.is_at_least(config.drowsiness_min_speed_kmh)
        level, cause = select_warning(state, cause, Drowsiness.UNKNOWN if is_gated else drowsiness)
        fields = level, cause, zone, drowsiness, calibration.progress
        warning = self._snapshot[1]
        self._snapshot = state, warning if fields == warning else DriverWarning(*fields)

    def _build_unmeasured_state(
        self, stamp_ns: int, visibility: Visibility, last: DriverState | None = None
    ) -> DriverState:
        """Return the state while nothing can be measured. Only the alarms of `last` carry over."""
        is_uncalibrated = self._config.driver_monitoring and not self._driver.gaze.calibration.is_calibrated
        attention = Attention.UNCALIBRATED if is_uncalibrated else Attention.UNKNOWN
        state = DriverState(stamp_ns, stamp_ns, 0, visibility, Closure.UNKNOWN, attention)
        if last and last.closure in CLOSURE_ALARMS:
            state = state._replace(closure=last.closure, closure_s=last.closure_s)
        if last and last.attention in ATTENTION_ALARMS:
            state = state._replace(attention=last.attention, glance_s=last.glance_s, away_s=last.away_s)
        return state
