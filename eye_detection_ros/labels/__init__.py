"""Readers for ground truth: eye positions, eye states and gaze per frame, and events per time interval."""

from eye_detection_ros.labels.faces import find_labels, read_labels
from eye_detection_ros.labels.intervals import read_intervals
from eye_detection_ros.labels.records import (
    Attributes,
    Interval,
    LabelledEye,
    LabelledFace,
    LabelledFrame,
    SpanKind,
)

__all__ = [
    "Attributes",
    "Interval",
    "LabelledEye",
    "LabelledFace",
    "LabelledFrame",
    "SpanKind",
    "find_labels",
    "read_intervals",
    "read_labels",
]
