"""The per-frame records that a replay yields."""

from dataclasses import dataclass
from typing import NamedTuple

from eye_detection_ros.driver import DriverState, DriverWarning, EyeEvent
from eye_detection_ros.pipeline import FrameResult
from eye_detection_ros.recordings import RecordedFrame
from eye_detection_ros.results import Face


class DriverReport(NamedTuple):
    """What the node would have published from its timer at `driver_state.stamp_ns`."""

    driver_state: DriverState
    warning: DriverWarning


class Gap(NamedTuple):
    """An interval of receive time in which the node would have reported `no_images`."""

    start_ns: int
    end_ns: int
    driver_state: DriverState
    warning: DriverWarning


@dataclass(slots=True)
class FrameRecord:
    """One frame and its results. A camera's last record also covers the time until the recording ends."""

    recorded: RecordedFrame
    result: FrameResult | None = None
    """None for a bad frame."""
    error: str = ""
    """Why the frame could not be decoded or processed."""
    driver_state: DriverState | None = None
    """None for a bad frame or a still image."""
    warning: DriverWarning | None = None
    """None for a bad frame or a still image."""
    events: tuple[EyeEvent, ...] = ()
    gaps: tuple[Gap, ...] = ()
    """The gap that this frame ended."""
    reports: tuple[DriverReport, ...] = ()
    """The timer's reports since the previous frame."""
    start_stamp_ns: int | None = None
    """The stamp of the first usable frame of this stream."""
    cpu_ns: int = 0
    """The CPU time of the pipeline for this frame."""

    @property
    def faces(self) -> list[Face]:
        return self.result.faces if self.result else []
