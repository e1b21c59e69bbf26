"""The vehicle's speed, and the thresholds that depend on it."""

import math

from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.stream_clock import StreamClock

_KMH_PER_M_S = 3.6
# A speed that was converted from exactly a threshold must not fall below it by rounding.
_ROUNDING_KMH = 1e-6


class VehicleSpeed:
    """The latest speed sample. An unknown or stale speed counts as above every threshold."""

    def __init__(self) -> None:
        self.speed_m_s = math.nan
        """The speed at the current frame, or NaN."""
        self._stamp_ns = 0
        self._arrival_ns: int | None = None

    def set_sample(self, speed_m_s: float, stamp_ns: int) -> None:
        self.speed_m_s = abs(float(speed_m_s)) if math.isfinite(speed_m_s) else math.nan
        self._stamp_ns, self._arrival_ns = stamp_ns, None

    def expire(self, clock: StreamClock, timeout_s: float) -> None:
        """Discard a sample that is older than `timeout_s`, by its stamp or by its arrival."""
        if math.isnan(self.speed_m_s):
            return
        if self._arrival_ns is None:
            self._arrival_ns = clock.monotonic_ns
        stamp_age_ns = 0 if clock.uses_receive_time else clock.stamp_ns - self._stamp_ns
        if max(stamp_age_ns, clock.monotonic_ns - self._arrival_ns) > timeout_s * 1e9:
            self.speed_m_s = math.nan

    def is_at_least(self, threshold_kmh: float) -> bool:
        return math.isnan(self.speed_m_s) or self.speed_m_s * _KMH_PER_M_S + _ROUNDING_KMH >= threshold_kmh

    def get_glance_limit_s(self, parameters: DriverParameters) -> float | None:
        """Return the duration of a long glance at this speed, or None if distraction alarms are off."""
        if math.isnan(self.speed_m_s):
            return parameters.long_glance_s
        if not self.is_at_least(parameters.distraction_min_speed_kmh):
            return None
        if self.is_at_least(parameters.low_speed_below_kmh):
            return parameters.long_glance_s
        return parameters.long_glance_s + parameters.low_speed_extension_s
