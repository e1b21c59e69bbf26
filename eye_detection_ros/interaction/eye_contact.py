"""Eye contact of one face: a threshold with hysteresis on the low-pass filtered gaze angle."""

import math
from dataclasses import dataclass

from eye_detection_ros.results import Gaze, is_known

_FILTER_TIME_CONSTANT_NS = 100_000_000
# A gaze that only sweeps across the camera is within the threshold for less than this.
_MIN_DURATION_NS = 200_000_000
# Eye contact continues up to this multiple of the angle at which it starts.
_RELEASE_ANGLE_RATIO = 1.4
# Eye contact continues through a blink, a missed detection or an outlier shorter than this.
_RELEASE_TIMEOUT_NS = 500_000_000
# It does not continue through a longer interval without frames.
_MAX_FRAME_GAP_NS = 2_000_000_000


@dataclass(slots=True)
class ContactInterval:
    """Interval in stream time during which the gaze was on the camera."""

    start_ns: int
    start_stamp_ns: int
    end_ns: int
    """Time of the latest frame with the gaze on the camera."""

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


def compute_angle_to_camera(gaze: Gaze) -> float:
    """Return the angle in radians between `gaze` and the line to the camera, or NaN if it is unknown."""
    return math.acos(math.cos(gaze.yaw_rad) * math.cos(gaze.pitch_rad))


class EyeContactDetector:
    """Detects eye contact in the gaze of one track."""

    def __init__(self) -> None:
        self._interval: ContactInterval | None = None
        self._filtered_gaze = Gaze(0.0, 0.0)
        self._gaze_time_ns: int | None = None

    @property
    def contact(self) -> ContactInterval | None:
        """The ongoing eye contact, once it has lasted for the minimum duration."""
        interval = self._interval
        return interval if interval and interval.duration_ns >= _MIN_DURATION_NS else None

    @property
    def has_gaze(self) -> bool:
        """Whether any frame so far had a gaze, and therefore open eyes."""
        return self._gaze_time_ns is not None

    def update(self, gaze: Gaze, time_ns: int, stamp_ns: int, threshold_rad: float) -> None:
        """Process one frame. `gaze` is NaN if the face or its pupils are not visible."""
        if self._interval and time_ns - self._interval.end_ns > _MAX_FRAME_GAP_NS:
            self._interval = None
        if self.contact:
            threshold_rad *= _RELEASE_ANGLE_RATIO
        is_measured = is_known(gaze)
        if is_measured and compute_angle_to_camera(self._filter_gaze(gaze, time_ns)) <= threshold_rad:
            self._interval = self._interval or ContactInterval(time_ns, stamp_ns, time_ns)
            self._interval.end_ns = time_ns
        elif self._interval:
            is_unconfirmed_look_away = is_measured and not self.contact
            if is_unconfirmed_look_away or time_ns - self._interval.end_ns >= _RELEASE_TIMEOUT_NS:
                self._interval = None

    def _filter_gaze(self, gaze: Gaze, time_ns: int) -> Gaze:
        elapsed_ns = math.inf if self._gaze_time_ns is None else time_ns - self._gaze_time_ns
        decay = math.exp(-elapsed_ns / _FILTER_TIME_CONSTANT_NS)
        previous = self._filtered_gaze
        self._filtered_gaze = Gaze(
            gaze.yaw_rad + decay * (previous.yaw_rad - gaze.yaw_rad),
            gaze.pitch_rad + decay * (previous.pitch_rad - gaze.pitch_rad),
        )
        self._gaze_time_ns = time_ns
        return self._filtered_gaze
