"""Driver monitoring: blinks, closures, attention, drowsiness and warnings, from faces and their stamps."""

from eye_detection_ros.driver.monitor import DriverMonitor
from eye_detection_ros.driver.types import (
    Attention,
    Closure,
    DriverState,
    DriverWarning,
    Drowsiness,
    EventKind,
    EyeEvent,
    Visibility,
    WarningCause,
    WarningLevel,
)

__all__ = [
    "Attention",
    "Closure",
    "DriverMonitor",
    "DriverState",
    "DriverWarning",
    "Drowsiness",
    "EventKind",
    "EyeEvent",
    "Visibility",
    "WarningCause",
    "WarningLevel",
]
