"""Assigns a gaze direction, relative to forward, to a zone of the cabin."""

from eye_detection_ros.config.driver import ZONE_NAMES, DriverParameters

ROAD = "road"
OTHER = "other"
UNKNOWN = "unknown"
DRIVING_TASK_ZONES = frozenset({"rear_mirror", "driver_mirror", "passenger_mirror", "cluster"})

# Hysteresis starts after this long in a zone, so that one noisy frame does not latch.
_MIN_DWELL_NS = 60_000_000


class ZoneClassifier:
    """The zone state machine. The current zone, unless it is the road, extends by the hysteresis."""

    def __init__(self, parameters: DriverParameters) -> None:
        self.zone = ROAD
        self._left_road_ns = 0
        self._look_away_deg = parameters.look_away_deg
        self._hysteresis_deg = min(parameters.zone_hysteresis_deg, parameters.look_away_deg / 2)
        zones = ((name, parameters.get_zone_bounds(name)) for name in ZONE_NAMES)
        self._bounds = {name: bounds for name, bounds in zones if bounds[0] < bounds[1]}
        # No other zone is nearer to forward than this.
        self._clear_radius_deg = min(
            [
                self._look_away_deg,
                *(max(low, -high, bottom, -top) for low, high, bottom, top in self._bounds.values()),
            ]
        )

    def is_still_on_road(self, off_forward_deg: float, now_ns: int) -> bool:
        """Replace `update` in the common case, for which the angle from forward is enough."""
        if self.zone != ROAD or off_forward_deg >= self._clear_radius_deg:
            return False
        self._left_road_ns = now_ns
        return True

    def update(self, yaw_deg: float, pitch_deg: float, off_forward_deg: float, now_ns: int) -> str:
        """Return the zone. `yaw_deg` is positive towards the passenger's side, and `pitch_deg` upwards."""
        if self.zone == ROAD:
            self._left_road_ns = now_ns
        margin_deg = self._hysteresis_deg if now_ns - self._left_road_ns >= _MIN_DWELL_NS else 0.0
        if bounds := self._bounds.get(self.zone):
            min_yaw, max_yaw, min_pitch, max_pitch = bounds
            excess_deg = max(
                min_yaw - yaw_deg, yaw_deg - max_yaw, min_pitch - pitch_deg, pitch_deg - max_pitch
            )
            if excess_deg <= margin_deg:
                return self.zone
        self.zone = self.classify(yaw_deg, pitch_deg, off_forward_deg + margin_deg)
        return self.zone

    def classify(self, yaw_deg: float, pitch_deg: float, off_forward_deg: float) -> str:
        """Return the zone without hysteresis, and without changing the state."""
        for name, (min_yaw, max_yaw, min_pitch, max_pitch) in self._bounds.items():
            if min_pitch <= pitch_deg <= max_pitch and min_yaw <= yaw_deg <= max_yaw:
                return name
        return OTHER if off_forward_deg > self._look_away_deg else ROAD
