"""Result types of driver monitoring. The message definitions document each member and field."""

import math
from typing import NamedTuple

from eye_detection_ros.results import StringEnum


class EventKind(StringEnum):
    BLINK = "blink"
    CLOSURE = "closure"
    MICROSLEEP = "microsleep"
    SLEEP = "sleep"
    UNRESPONSIVE = "unresponsive"
    GLANCE = "glance"
    LONG_GLANCE = "long_glance"
    REPEATED_GLANCES = "repeated_glances"
    EYE_CONTACT = "eye_contact"


class Visibility(StringEnum):
    VISIBLE = "visible"
    EYES_HIDDEN = "eyes_hidden"
    NO_FACE = "no_face"
    NO_IMAGES = "no_images"
    BAD_STAMPS = "bad_stamps"
    FROZEN = "frozen"
    BLOCKED = "blocked"


class Closure(StringEnum):
    UNKNOWN = "unknown"
    OPEN = "open"
    CLOSED = "closed"
    MICROSLEEP = "microsleep"
    SLEEP = "sleep"
    UNRESPONSIVE = "unresponsive"


class Attention(StringEnum):
    UNKNOWN = "unknown"
    UNCALIBRATED = "uncalibrated"
    ATTENTIVE = "attentive"
    GLANCE = "glance"
    LONG_GLANCE = "long_glance"
    REPEATED_GLANCES = "repeated_glances"
    UNRESPONSIVE = "unresponsive"


class WarningLevel(StringEnum):
    NONE = "none"
    ADVISORY = "advisory"
    WARNING = "warning"
    EMERGENCY = "emergency"
    UNAVAILABLE = "unavailable"


class WarningCause(StringEnum):
    NONE = "none"
    MICROSLEEP = "microsleep"
    SLEEP = "sleep"
    UNRESPONSIVE = "unresponsive"
    LONG_GLANCE = "long_glance"
    REPEATED_GLANCES = "repeated_glances"
    DROWSINESS = "drowsiness"
    EYES_HIDDEN = "eyes_hidden"
    NO_FACE = "no_face"
    NO_IMAGES = "no_images"
    BAD_STAMPS = "bad_stamps"
    FROZEN = "frozen"
    BLOCKED = "blocked"
    FRAME_LOSS = "frame_loss"
    UNCALIBRATED = "uncalibrated"


class Drowsiness(StringEnum):
    UNKNOWN = "unknown"
    ALERT = "alert"
    DROWSY = "drowsy"
    VERY_DROWSY = "very_drowsy"


class EyeEvent(NamedTuple):
    """One report of an event. An alarm is reported at each escalation, and every event once at its end."""

    id: int
    face_id: int
    driver: bool
    kind: EventKind
    start_ns: int
    duration_ns: int
    ongoing: bool


class DriverState(NamedTuple):
    """The driver's state at one instant. An unknown value is NaN."""

    stamp_ns: int
    image_stamp_ns: int
    face_id: int
    visibility: Visibility
    closure: Closure
    attention: Attention
    relative_openness: float = math.nan
    closure_s: float = math.nan
    perclos: float = math.nan
    perclos_coverage: float = 0.0
    blink_rate_per_min: float = math.nan
    off_forward_rad: float = math.nan
    glance_s: float = math.nan
    away_s: float = math.nan


class DriverWarning(NamedTuple):
    """What a human-machine interface should present to the driver. The defaults are the neutral warning."""

    level: WarningLevel = WarningLevel.NONE
    cause: WarningCause = WarningCause.NONE
    gaze_zone: str = "unknown"
    drowsiness: Drowsiness = Drowsiness.UNKNOWN
    calibration_progress: float = 0.0
