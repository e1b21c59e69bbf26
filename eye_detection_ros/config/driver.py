"""Parameters of blink detection and driver monitoring."""

from dataclasses import dataclass
from itertools import pairwise

from eye_detection_ros.config.validation import ParameterGroup, declare_parameter
from eye_detection_ros.errors import ConfigError

ZONE_NAMES = (
    "rear_mirror",
    "driver_mirror",
    "passenger_mirror",
    "cluster",
    "console",
    "lap",
    "driver_window",
    "passenger_window",
)
"""In order of priority where zones overlap."""

_DURATION_LIMITS_S = (0.01, 3600.0)
_SPEED_LIMITS_KMH = (0.0, 500.0)
_INCREASING_PARAMETERS = (
    ("blink_max_s", "microsleep_s", "sleep_s", "unresponsive_s"),
    ("repeated_glances_s", "glance_window_s"),
    ("min_seen_s", "perclos_window_s"),
)


def _declare_duration(default_s: float, description: str) -> float:
    return declare_parameter(default_s, description, limits=_DURATION_LIMITS_S)


def _declare_zone(bounds_deg: tuple[float, ...], description: str) -> tuple[float, ...]:
    return declare_parameter(
        bounds_deg,
        f"Gaze zone of {description}: minimum and maximum yaw, then minimum and maximum pitch, from forward. "
        "Yaw is positive towards the passenger's side, and pitch upwards. Four zeros disable it.",
        limits=(-180.0, 180.0),
    )


@dataclass(frozen=True, kw_only=True)
class DriverParameters(ParameterGroup):
    """Blinks and driver monitoring."""

    driver_monitoring: bool = declare_parameter(
        True, "Select a driver and report driver state, alarms and warnings. Blinks are reported either way."
    )
    driver_region: tuple[float, ...] = declare_parameter(
        (0.0, 0.0, 1.0, 1.0),
        "Region in which the driver's face is selected: x, y, width and height as fractions of the image.",
        limits=(0.0, 1.0),
    )
    driver_side: str = declare_parameter(
        "left",
        "Side of the vehicle on which the driver sits. It mirrors the zones.",
        choices=("left", "right"),
    )
    driver_settle_s: float = declare_parameter(
        0.5,
        "Initial time during which a better face replaces the selected one at once.",
        limits=(0.0, 3600.0),
    )
    driver_established_s: float = declare_parameter(
        5.0, "Time as the driver after which a passenger cannot replace a face.", limits=(0.0, 3600.0)
    )
    driver_reach: float = declare_parameter(
        1.5,
        "Maximum distance from its last or usual position at which a lost driver's face is reacquired, in "
        "face widths.",
        limits=(0.1, 100.0),
    )
    driver_size_ratio: float = declare_parameter(
        1.6,
        "Maximum size ratio at which that face is reacquired. A face on the rear seat has half the size.",
        limits=(1.0, 100.0),
    )
    driver_state_rate_hz: float = declare_parameter(
        10.0, "Rate at which the driver state and the warning are reported.", limits=(0.1, 100.0)
    )
    image_timeout_s: float = _declare_duration(
        0.5, "Time without an image after which visibility is no_images."
    )
    frozen_after_s: float = _declare_duration(
        2.0, "Time with identical images after which visibility is frozen."
    )
    unavailable_after_s: float = _declare_duration(
        5.0, "Time without readable eyes after which the warning level is unavailable."
    )
    max_gap_s: float = _declare_duration(60.0, "A longer step between two stamps is a clock jump, not a gap.")
    open_eye_quantile: float = declare_parameter(
        0.75, "Quantile of a person's openness that is their open-eye baseline.", limits=(0.05, 1.0)
    )
    blink_depth: float = declare_parameter(
        0.4, "Minimum drop in openness for a blink, as a fraction of the baseline.", limits=(0.05, 1.0)
    )
    blink_max_s: float = _declare_duration(0.5, "Maximum duration of a blink.")
    blink_pause_s: float = declare_parameter(
        0.06, "Minimum pause between two blinks. A shorter one is noise within a blink.", limits=(0.001, 1.0)
    )
    shut_below: float = declare_parameter(
        0.2, "Fraction of the baseline at which an eye counts as closed: 0.2 is P80.", limits=(0.0, 0.9)
    )
    microsleep_s: float = _declare_duration(1.0, "Closure duration that raises the microsleep alarm.")
    sleep_s: float = _declare_duration(3.0, "Closure duration that raises the sleep alarm.")
    unresponsive_s: float = _declare_duration(6.0, "Closure duration that raises the unresponsive alarm.")
    recovery_s: float = declare_parameter(
        0.2, "Time with open eyes that ends a closure, or on the road that ends a glance.", limits=(0.0, 10.0)
    )
    perclos_window_s: float = _declare_duration(60.0, "Sliding window of PERCLOS and the blink rate.")
    min_seen_s: float = _declare_duration(
        5.0, "PERCLOS and the blink rate are unknown with less time with readable eyes in their window."
    )
    forward_mode: str = declare_parameter(
        "auto",
        "Whether the forward direction calibrates itself while driving. forward_known and the set_forward "
        "service fix it in either mode.",
        choices=("auto", "manual"),
    )
    forward_known: bool = declare_parameter(
        False, "Fix the forward direction at forward_yaw_deg and forward_pitch_deg."
    )
    forward_yaw_deg: float = declare_parameter(
        0.0,
        "Yaw of the driver's gaze at the road: 0 is back along the optical axis, positive towards the "
        "image's left.",
        limits=(-180.0, 180.0),
    )
    forward_pitch_deg: float = declare_parameter(
        0.0, "Pitch of the driver's gaze at the road: positive towards the image's top.", limits=(-90.0, 90.0)
    )
    look_away_deg: float = declare_parameter(
        25.0, "Radius of the road zone around forward. The other zones take priority.", limits=(1.0, 180.0)
    )
    zone_hysteresis_deg: float = declare_parameter(
        5.0, "Margin by which the gaze must leave a zone, or re-enter the road zone.", limits=(0.0, 30.0)
    )
    zone_rear_mirror_deg: tuple[float, ...] = _declare_zone((22.0, 45.0, 5.0, 25.0), "the rear-view mirror")
    zone_driver_mirror_deg: tuple[float, ...] = _declare_zone(
        (-55.0, -35.0, -20.0, 5.0), "the mirror on the driver's side"
    )
    zone_passenger_mirror_deg: tuple[float, ...] = _declare_zone(
        (52.0, 72.0, -15.0, 5.0), "the mirror on the passenger's side"
    )
    zone_cluster_deg: tuple[float, ...] = _declare_zone((-15.0, 15.0, -30.0, -20.0), "the instrument cluster")
    zone_console_deg: tuple[float, ...] = _declare_zone((20.0, 52.0, -50.0, -15.0), "the center console")
    zone_lap_deg: tuple[float, ...] = _declare_zone((-35.0, 35.0, -90.0, -30.0), "the driver's lap")
    zone_driver_window_deg: tuple[float, ...] = _declare_zone(
        (-130.0, -45.0, -25.0, 25.0), "the side window on the driver's side"
    )
    zone_passenger_window_deg: tuple[float, ...] = _declare_zone(
        (60.0, 130.0, -25.0, 25.0), "the side window on the passenger's side"
    )
    mirror_check_s: float = declare_parameter(
        1.5,
        "A glance at a mirror or the cluster of up to this duration does not count as time away.",
        limits=(0.0, 3600.0),
    )
    long_glance_s: float = _declare_duration(3.0, "Duration of one glance that raises the long_glance alarm.")
    repeated_glances_s: float = _declare_duration(
        10.0, "Time away within glance_window_s that raises the repeated_glances alarm."
    )
    glance_window_s: float = _declare_duration(30.0, "Sliding window over which time away is summed.")
    attentive_after_s: float = _declare_duration(
        2.0, "Time on the road that ends the repeated_glances alarm."
    )
    unresponsive_after_alarm_s: float = _declare_duration(
        3.0,
        "Time after a distraction alarm, without a return to the road, that raises the unresponsive alarm.",
    )
    tracking_loss_s: float = _declare_duration(
        2.0, "Time without readable eyes that ends an unconfirmed glance, or a passenger's closure."
    )
    speed_timeout_s: float = _declare_duration(
        2.0, "Age at which a vehicle speed is stale. Without a speed, the vehicle counts as moving fast."
    )
    distraction_min_speed_kmh: float = declare_parameter(
        20.0, "Minimum speed for distraction alarms and self-calibration.", limits=_SPEED_LIMITS_KMH
    )
    low_speed_below_kmh: float = declare_parameter(
        50.0, "Speed below which low_speed_extension_s applies.", limits=_SPEED_LIMITS_KMH
    )
    low_speed_extension_s: float = declare_parameter(
        0.0, "Time added to long_glance_s at low speed.", limits=(0.0, 3600.0)
    )
    drowsiness_min_speed_kmh: float = declare_parameter(
        20.0,
        "Minimum speed for drowsiness warnings. Closure alarms apply at any speed.",
        limits=_SPEED_LIMITS_KMH,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for names in _INCREASING_PARAMETERS:
            for shorter, longer in pairwise(names):
                low, high = getattr(self, shorter), getattr(self, longer)
                if low >= high:
                    raise ConfigError(f"{shorter} ({low}) must be less than {longer} ({high})")
        x, y, width, height = self.driver_region
        if min(width, height) <= 0 or max(x + width, y + height) > 1.000001:
            raise ConfigError(
                "driver_region must be the x, y, width and height of an area inside the image, "
                f"not {list(self.driver_region)}"
            )
        for name in ZONE_NAMES:
            self._validate_zone(name)

    def get_zone_bounds(self, name: str) -> tuple[float, ...]:
        """Return the minimum and maximum yaw and pitch, in degrees, of the zone `name` in `ZONE_NAMES`."""
        bounds: tuple[float, ...] = getattr(self, f"zone_{name}_deg")
        return bounds

    def _validate_zone(self, name: str) -> None:
        min_yaw, max_yaw, min_pitch, max_pitch = bounds = self.get_zone_bounds(name)
        if not any(bounds):
            return
        if min_yaw >= max_yaw or min_pitch >= max_pitch:
            raise ConfigError(
                f"zone_{name}_deg must be [min yaw, max yaw, min pitch, max pitch] with each minimum below "
                f"its maximum, or four zeros, not {list(bounds)}"
            )
        if min_yaw <= 0 <= max_yaw and min_pitch <= 0 <= max_pitch:
            raise ConfigError(
                f"zone_{name}_deg must not contain the forward direction, but is {list(bounds)}"
            )
