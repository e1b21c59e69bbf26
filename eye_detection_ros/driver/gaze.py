"""Converts the driver's gaze and head pose to a direction relative to forward, and to a zone."""

import math
from math import atan2, cos, degrees, hypot, isnan, radians, sin

from eye_detection_ros.config import Config
from eye_detection_ros.driver.calibration import (
    Angles,
    CalibrationState,
    FixationBuffer,
    GazeCalibration,
    compute_prior,
)
from eye_detection_ros.driver.intervals import ObservedTime
from eye_detection_ros.driver.zones import OTHER, ROAD, UNKNOWN, ZoneClassifier
from eye_detection_ros.geometry.pose import (
    angles_to_direction,
    compute_gaze_direction,
    compute_head_direction,
    direction_to_angles,
)
from eye_detection_ros.results import Face, Vector

# Multiplying an image vector x + iy by this rotates it clockwise by the key.
_ROTATIONS = {0: 1 + 0j, 90: 1j, 180: -1 + 0j, 270: -1j}
_FILTER_TIME_CONSTANT_NS = 100_000_000
# A larger change is a saccade, and bypasses the filter.
_MIN_SACCADE_DEG = 12.0
# From this far below forward, the eyelids follow the gaze.
_MIN_DOWNCAST_DEG = 20.0
_MIN_HEAD_DOWN_DEG = 18.0
_HEAD_DOWN_HYSTERESIS_DEG = 5.0
# The head makes only part of a vertical gaze shift, and the eyes make the rest.
_GAZE_PER_HEAD_PITCH = 1.6
_HEAD_OFFSET_TIME_CONSTANT_NS = 30_000_000_000
# The head offset changes slowly, so it is sampled at this interval.
_HEAD_OFFSET_INTERVAL_NS = 500_000_000
_MAX_HEAD_OFFSET_DEG = 25.0
# Until calibration completes, a look is away only this far from the provisional direction, or below it.
_PROVISIONAL_LOOK_AWAY_DEG = 38.0
_PROVISIONAL_LOOK_DOWN_DEG = 25.0


def get_configured_forward(config: Config) -> Vector | None:
    """Return the forward direction that the parameters fix, in the optical frame."""
    if not config.forward_known:
        return None
    return angles_to_direction(radians(config.forward_yaw_deg), radians(config.forward_pitch_deg))


class GazeMonitor:
    """Follows one driver's direction of view. Call `measure` and then `update` for each frame."""

    def __init__(self, time: ObservedTime, config: Config, fixed_forward: Vector | None) -> None:
        self.to_upright = _ROTATIONS[config.rotation_deg]
        self.calibration = GazeCalibration(
            self._to_angles(fixed_forward) if fixed_forward else None,
            is_automatic=config.forward_mode == "auto",
        )
        self.zone = UNKNOWN
        """This frame's zone. Until calibration completes it is road, other or unknown."""
        self.off_forward_rad = math.nan
        self.is_gaze_down = False
        self.is_head_down = False
        self.is_head_away = False
        self._time = time
        self._fixations = FixationBuffer()
        self._gaze: Angles | None = None
        self._head: Angles | None = None
        self._filtered: Angles | None = None
        self._head_offset: Angles = (0.0, 0.0)
        self._head_offset_weight_ns = 0
        self._head_offset_due_ns = 0
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        """Apply new zones and thresholds."""
        self._zones = ZoneClassifier(config)
        self._hysteresis_deg = config.zone_hysteresis_deg
        # Positive yaw is towards the image's left, which is the driver's right in an unmirrored image.
        self._yaw_sign = 1 if (config.driver_side == "left") != config.mirrored else -1

    def get_forward(self) -> Vector | None:
        """Return the calibrated forward direction in the optical frame."""
        return self._to_vector(self.calibration.direction) if self.calibration.is_calibrated else None

    def compute_fixation(self) -> Vector:
        """Return the steady direction of view in the optical frame, or raise `EyeDetectionError`."""
        return self._to_vector(self._fixations.compute_fixation(self._time.now_ns))

    def measure(self, face: Face | None) -> None:
        """Read this frame's gaze and head directions, and set the flags that closure timing needs."""
        was_head_down = self.is_head_down
        self._gaze = self._head = None
        self.is_gaze_down = self.is_head_down = self.is_head_away = False
        if face is None:
            return
        if not isnan(face.gaze.yaw_rad):
            if self.to_upright == 1 and isnan(face.right_eye.ray.z):
                self._gaze = degrees(face.gaze.yaw_rad), degrees(face.gaze.pitch_rad)
            else:
                self._gaze = self._to_angles(compute_gaze_direction(face))
        forward_pitch = self.calibration.direction[1]
        has_reference = self.calibration.state is not CalibrationState.UNSET
        self.is_gaze_down = (
            has_reference and self._gaze is not None and forward_pitch - self._gaze[1] > _MIN_DOWNCAST_DEG
        )
        # With the gaze on the road, the head direction is needed only to sample its offset.
        is_routine = self._gaze and self.zone == ROAD and not self.is_gaze_down
        if isnan(face.head_pose.yaw_rad) or (is_routine and self._time.now_ns < self._head_offset_due_ns):
            return
        yaw, pitch = self._to_angles(compute_head_direction(face))
        self._head = yaw + self._head_offset[0], pitch + self._head_offset[1]
        if has_reference and not is_routine:
            threshold_deg = _MIN_HEAD_DOWN_DEG - was_head_down * _HEAD_DOWN_HYSTERESIS_DEG
            self.is_head_down = forward_pitch - self._head[1] > threshold_deg
            self.is_head_away = self._classify(self._estimate_gaze(self._head), update_state=False)[0] != ROAD

    def update(self, *, use_gaze: bool, use_head: bool, can_learn: bool, has_alarm: bool) -> None:
        """Set `zone` and `off_forward_rad` from the gaze if it is usable, or else from the head direction."""
        time = self._time
        gaze = self._gaze if use_gaze else None
        direction = gaze or (self._head if use_head else None)
        self.zone, self.off_forward_rad = UNKNOWN, math.nan
        if direction is None:
            return
        previous = self._filtered
        if previous and not time.follows_gap and math.dist(direction, previous) < _MIN_SACCADE_DEG:
            gain = time.step_ns / (time.step_ns + _FILTER_TIME_CONSTANT_NS)
            direction = (
                previous[0] + gain * (direction[0] - previous[0]),
                previous[1] + gain * (direction[1] - previous[1]),
            )
        self._filtered = direction
        self._fixations.add(time.now_ns, direction)
        if self.calibration.state is CalibrationState.UNSET:
            return
        estimate = direction if gaze else self._estimate_gaze(direction)
        self.zone, off_forward_deg = self._classify(estimate, update_state=True)
        if self.calibration.is_calibrated:
            self.off_forward_rad = radians(off_forward_deg)
        is_on_road = self.zone == ROAD
        if can_learn:
            step_s = time.step_ns / 1e9
            self.calibration.add_sample(direction, step_s, is_on_road=is_on_road, has_alarm=has_alarm)
        if is_on_road and gaze and self._head and time.now_ns >= self._head_offset_due_ns:
            self._learn_head_offset(gaze, self._head)

    def _estimate_gaze(self, head: Angles) -> Angles:
        forward_pitch = self.calibration.direction[1]
        return head[0], max(min(forward_pitch + _GAZE_PER_HEAD_PITCH * (head[1] - forward_pitch), 90), -90)

    def _classify(self, direction: Angles, *, update_state: bool) -> tuple[str, float]:
        """Return the zone of `direction`, and its angle from forward in degrees."""
        forward = self.calibration.direction
        lateral, up, ahead = _to_forward_frame(direction, forward)
        off_forward_deg = degrees(atan2(hypot(lateral, up), ahead))
        if update_state and self._zones.is_still_on_road(off_forward_deg, self._time.now_ns):
            return ROAD, off_forward_deg
        yaw_deg, pitch_deg = degrees(atan2(lateral, ahead)), degrees(atan2(up, hypot(lateral, ahead)))
        if not self.calibration.is_calibrated:
            margin_deg = self._hysteresis_deg if self._zones.zone != ROAD else 0.0
            is_away = (
                off_forward_deg + margin_deg > _PROVISIONAL_LOOK_AWAY_DEG
                or margin_deg - pitch_deg > _PROVISIONAL_LOOK_DOWN_DEG
            ) and (compute_prior(*direction) < compute_prior(*forward) or pitch_deg < -_MIN_DOWNCAST_DEG)
            zone = OTHER if is_away else ROAD
            if update_state:
                self._zones.zone = zone
        elif update_state:
            zone = self._zones.update(self._yaw_sign * yaw_deg, pitch_deg, off_forward_deg, self._time.now_ns)
        else:
            zone = self._zones.classify(self._yaw_sign * yaw_deg, pitch_deg, off_forward_deg)
        return zone, off_forward_deg

    def _learn_head_offset(self, gaze: Angles, head: Angles) -> None:
        """Update the mean difference between gaze and head direction. `head` includes the current mean."""
        self._head_offset_due_ns = self._time.now_ns + _HEAD_OFFSET_INTERVAL_NS
        weight_ns = min(self._head_offset_weight_ns + _HEAD_OFFSET_INTERVAL_NS, _HEAD_OFFSET_TIME_CONSTANT_NS)
        self._head_offset_weight_ns = weight_ns
        gain = _HEAD_OFFSET_INTERVAL_NS / weight_ns
        yaw, pitch = (
            min(max(offset + gain * (gaze_deg - head_deg), -_MAX_HEAD_OFFSET_DEG), _MAX_HEAD_OFFSET_DEG)
            for offset, gaze_deg, head_deg in zip(self._head_offset, gaze, head, strict=True)
        )
        self._head_offset = yaw, pitch

    def _to_angles(self, direction: Vector) -> Angles:
        if self.to_upright != 1:
            upright = complex(direction.x, direction.y) * self.to_upright
            direction = Vector(upright.real, upright.imag, direction.z)
        yaw_rad, pitch_rad = direction_to_angles(direction)
        return degrees(yaw_rad), degrees(pitch_rad)

    def _to_vector(self, angles: Angles) -> Vector:
        x, y, z = angles_to_direction(*map(radians, angles))
        original = complex(x, y) / self.to_upright
        return Vector(original.real, original.imag, z)


def _to_forward_frame(direction: Angles, forward: Angles) -> tuple[float, float, float]:
    """Return the lateral, upward and forward components of the unit vector along `direction`."""
    yaw, pitch, forward_pitch = radians(direction[0] - forward[0]), radians(direction[1]), radians(forward[1])
    horizontal, vertical, cosine, sine = cos(pitch), sin(pitch), cos(forward_pitch), sin(forward_pitch)
    level = horizontal * cos(yaw)
    return horizontal * sin(yaw), vertical * cosine - level * sine, level * cosine + vertical * sine
