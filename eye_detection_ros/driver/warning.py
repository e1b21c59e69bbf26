"""Reduces the driver's state to one warning level and its cause."""

from enum import Enum, auto

from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.driver.types import (
    Attention,
    Closure,
    DriverState,
    Drowsiness,
    Visibility,
    WarningCause,
    WarningLevel,
)

# One gap in otherwise readable frames, such as a stamp jump, adds at most this to the deficit.
_MAX_GAP_DEFICIT_NS = 2_000_000_000
# Monitoring is available again when the deficit has fallen by this much.
_RECOVERY_NS = 1_000_000_000

_CLOSURE_WARNINGS = {
    Closure.MICROSLEEP: (WarningLevel.WARNING, WarningCause.MICROSLEEP),
    Closure.SLEEP: (WarningLevel.WARNING, WarningCause.SLEEP),
    Closure.UNRESPONSIVE: (WarningLevel.EMERGENCY, WarningCause.UNRESPONSIVE),
}
_ATTENTION_WARNINGS = {
    Attention.LONG_GLANCE: (WarningLevel.WARNING, WarningCause.LONG_GLANCE),
    Attention.REPEATED_GLANCES: (WarningLevel.WARNING, WarningCause.REPEATED_GLANCES),
    Attention.UNRESPONSIVE: (WarningLevel.EMERGENCY, WarningCause.UNRESPONSIVE),
}
_DROWSINESS_WARNINGS = {
    Drowsiness.DROWSY: (WarningLevel.ADVISORY, WarningCause.DROWSINESS),
    Drowsiness.VERY_DROWSY: (WarningLevel.WARNING, WarningCause.DROWSINESS),
}
_NO_WARNING = (WarningLevel.NONE, WarningCause.NONE)
_CAMERA_ERRORS = {
    Visibility.NO_IMAGES: WarningCause.NO_IMAGES,
    Visibility.BAD_STAMPS: WarningCause.BAD_STAMPS,
    Visibility.FROZEN: WarningCause.FROZEN,
    Visibility.BLOCKED: WarningCause.BLOCKED,
}
_VISIBILITY_CAUSES = {
    **_CAMERA_ERRORS,
    Visibility.EYES_HIDDEN: WarningCause.EYES_HIDDEN,
    Visibility.NO_FACE: WarningCause.NO_FACE,
}

CLOSURE_ALARMS = frozenset(_CLOSURE_WARNINGS)
ATTENTION_ALARMS = frozenset(_ATTENTION_WARNINGS)


class AvailabilityState(Enum):
    STARTING = auto()
    AVAILABLE = auto()
    UNAVAILABLE = auto()


class AvailabilityMonitor:
    """The availability state machine.

    Its deficit rises with unmonitored time and falls with monitored time, so occasional readable frames do
    not hide a failure.
    """

    def __init__(self) -> None:
        self.state = AvailabilityState.STARTING
        self._deficit_ns = 0.0
        self._cause = WarningCause.NO_FACE

    @property
    def cause(self) -> WarningCause | None:
        """Why the driver cannot be monitored, or None."""
        return None if self.state is AvailabilityState.AVAILABLE else self._cause

    def update(
        self, visibility: Visibility, elapsed_ns: int, monitored_ns: float, parameters: DriverParameters
    ) -> None:
        """Account for `elapsed_ns` since the previous frame, of which the frame covers `monitored_ns`."""
        limit_ns = parameters.unavailable_after_s * 1e9
        if visibility is not Visibility.VISIBLE:
            self._cause, change_ns = _VISIBILITY_CAUSES[visibility], float(elapsed_ns)
        elif self.state is AvailabilityState.STARTING:
            self.state, self._deficit_ns, change_ns = AvailabilityState.AVAILABLE, 0.0, 0.0
        else:
            change_ns = min(elapsed_ns - monitored_ns, _MAX_GAP_DEFICIT_NS) - monitored_ns
            if change_ns > 0:
                self._cause = WarningCause.FRAME_LOSS
            elif not self._deficit_ns:
                return
        self._deficit_ns = min(max(self._deficit_ns + change_ns, 0.0), limit_ns)
        if self.state is AvailabilityState.AVAILABLE and self._deficit_ns >= limit_ns:
            self.state = AvailabilityState.UNAVAILABLE
        elif self.state is AvailabilityState.UNAVAILABLE and self._deficit_ns <= max(
            limit_ns - _RECOVERY_NS, 0
        ):
            self.state = AvailabilityState.AVAILABLE


def select_warning(
    state: DriverState, unavailable_cause: WarningCause | None, drowsiness: Drowsiness
) -> tuple[WarningLevel, WarningCause]:
    """Return the warning with the highest priority: alarms, then unavailability, then drowsiness."""
    if state.attention is Attention.UNRESPONSIVE:
        return _ATTENTION_WARNINGS[state.attention]
    if alarm := _CLOSURE_WARNINGS.get(state.closure) or _ATTENTION_WARNINGS.get(state.attention):
        return alarm
    if cause := _CAMERA_ERRORS.get(state.visibility) or unavailable_cause:
        return WarningLevel.UNAVAILABLE, cause
    return _DROWSINESS_WARNINGS.get(drowsiness, _NO_WARNING)
