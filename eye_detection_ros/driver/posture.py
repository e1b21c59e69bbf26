"""Head position and movement: the evidence about a driver whose eyes are unreadable."""

import cmath
import math
from collections import deque

from eye_detection_ros.driver.intervals import ObservedTime
from eye_detection_ros.results import ComplexPoint, Face

# Positions are in face widths.
_MIN_SLUMP_DROP = 0.3
_MIN_SLUMP_PITCH_RAD = math.radians(12)
_MIN_SLUMP_ROLL_RAD = math.radians(25)
_REFERENCE_TIME_CONSTANT_NS = 2_000_000_000
_SAMPLE_INTERVAL_NS = 120_000_000
_MAX_SAMPLE_WEIGHT_NS = 250_000_000
# Removes detection noise and vehicle vibration.
_MOVEMENT_TIME_CONSTANT_NS = 150_000_000
_MIN_MOVEMENT = 0.06
_MIN_MOVEMENT_RAD = math.radians(8)
# One displacement, such as a hand that reaches the face, is not sustained movement.
_MIN_MOVEMENT_INTERVAL_NS = 400_000_000
_MOVEMENT_COUNT = 4
_MOVEMENT_WINDOW_NS = 5_000_000_000


class PostureMonitor:
    """Compares the head with its posture while the eyes were last open."""

    def __init__(self, time: ObservedTime) -> None:
        self.is_slumped = False
        """Whether the head has dropped or tilted. It keeps its value while the face is out of view."""
        self.has_dropped = False
        """Whether the head's position alone is low. It too keeps its value."""
        self.is_active = False
        """Whether the head is upright and has kept moving since the eyes became unreadable."""
        self._time = time
        self._sampled_ns = time.now_ns - _SAMPLE_INTERVAL_NS
        self._reference: tuple[float, float, float] | None = None
        self._smoothed: tuple[ComplexPoint, float] | None = None
        self._anchor: tuple[ComplexPoint, float] = (0j, 0.0)
        self._movements_ns: deque[int] = deque(maxlen=_MOVEMENT_COUNT)

    def update(self, face: Face | None, to_upright: complex, *, is_open: bool, is_readable: bool) -> None:
        """Process the current frame. Multiplying by `to_upright` undoes the camera's rotation."""
        self.is_active = False
        now_ns = self._time.now_ns
        # The reference changes slowly, so frames with open eyes are sampled.
        if face is None or (is_open and 0 < now_ns - self._sampled_ns < _SAMPLE_INTERVAL_NS):
            return
        step_ns, self._sampled_ns = min(now_ns - self._sampled_ns, _MAX_SAMPLE_WEIGHT_NS), now_ns
        x, y, width, height = face.box
        position = complex(x + width / 2, y + height / 2) * to_upright
        size = max(width, height, 1.0)
        yaw, pitch, roll = (0.0, 0.0, 0.0) if math.isnan(face.head_pose.yaw_rad) else face.head_pose
        roll = cmath.phase(cmath.rect(1.0, roll) * to_upright)
        if self._reference is None or (is_open and self._time.follows_gap):
            self._reference = position.imag, pitch, roll
        reference_y, reference_pitch, reference_roll = self._reference
        self.has_dropped = position.imag - reference_y > _MIN_SLUMP_DROP * size
        self.is_slumped = (
            self.has_dropped
            or reference_pitch - pitch > _MIN_SLUMP_PITCH_RAD
            or abs(roll - reference_roll) > _MIN_SLUMP_ROLL_RAD
        )
        if is_open:
            gain = step_ns / (step_ns + _REFERENCE_TIME_CONSTANT_NS)
            self._reference = (
                reference_y + gain * (position.imag - reference_y),
                reference_pitch + gain * (pitch - reference_pitch),
                reference_roll + gain * (roll - reference_roll),
            )
        if is_readable or self.is_slumped:
            self._smoothed = None
        else:
            self.is_active = self._detect_sustained_movement(position, yaw, size)

    def _detect_sustained_movement(self, position: ComplexPoint, yaw: float, size: float) -> bool:
        now_ns, step_ns, movements_ns = self._time.now_ns, self._time.step_ns, self._movements_ns
        if self._smoothed is None:
            self._smoothed = self._anchor = position, yaw
            movements_ns.clear()
        gain = step_ns / (step_ns + _MOVEMENT_TIME_CONSTANT_NS)
        position = self._smoothed[0] + gain * (position - self._smoothed[0])
        yaw = self._smoothed[1] + gain * (yaw - self._smoothed[1])
        self._smoothed = position, yaw
        anchor_position, anchor_yaw = self._anchor
        if (
            abs(position - anchor_position) > _MIN_MOVEMENT * size
            or abs(yaw - anchor_yaw) > _MIN_MOVEMENT_RAD
        ):
            self._anchor = self._smoothed
            if not movements_ns or now_ns - movements_ns[-1] >= _MIN_MOVEMENT_INTERVAL_NS:
                movements_ns.append(now_ns)
        return len(movements_ns) == _MOVEMENT_COUNT and now_ns - movements_ns[0] <= _MOVEMENT_WINDOW_NS
