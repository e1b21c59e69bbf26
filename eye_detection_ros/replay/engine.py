"""Passes a recording's frames to the pipeline as the node would, but without dropping any."""

import time
from collections.abc import Generator
from contextlib import closing

from eye_detection_ros.config import Config
from eye_detection_ros.errors import ImageError
from eye_detection_ros.pipeline import FrameResult, Pipeline
from eye_detection_ros.recordings import Playback, RecordedFrame, Recording, Selection
from eye_detection_ros.replay.provenance import build_provenance
from eye_detection_ros.replay.records import DriverReport, FrameRecord, Gap

# A recorder whose clock is set during the recording leaves a gap of years.
_MAX_REPORTED_GAP_NS = 3600 * 10**9


class Replay:
    """One pass of the pipeline over a recording. Each camera has its own pipeline.

    Raises:
        ModelError: If a model cannot be loaded.
    """

    def __init__(self, recording: Recording, config: Config, selection: Selection) -> None:
        self._recording = recording
        self._selection = selection
        self._pipeline = Pipeline(config)
        self.config = config
        self.provenance = build_provenance(config, self._pipeline.detector.model_hashes())

    def start(self, *, color: bool = False) -> Playback[FrameRecord]:
        """Open the recording. Call this only once.

        Raises:
            InputError: If the recording cannot be read. Iterating over the result can raise this too.
        """
        frames = self._recording.play(self.config, self._selection, color=color)
        records = self._track_streams(frames) if self._recording.is_stream else self._detect_stills(frames)
        return Playback(records, frames.sources, frames.expected_frame_count, frames.rate_hz, frames.span_ns)

    def _detect_stills(self, frames: Playback[RecordedFrame]) -> Generator[FrameRecord, None, list[str]]:
        neutral_state = self._pipeline.driver_state(0, 0)
        for recorded in frames:
            record = FrameRecord(recorded, error=recorded.error)
            if frame := recorded.frame:
                start_cpu_ns = time.process_time_ns()
                try:
                    faces = self._pipeline.detector.detect(frame)
                    record.result = FrameResult(0, frame.width, frame.height, faces, (), neutral_state)
                except ImageError as error:
                    record.error = str(error)
                record.cpu_ns = time.process_time_ns() - start_cpu_ns
            yield record
        return frames.warnings

    def _track_streams(self, frames: Playback[RecordedFrame]) -> Generator[FrameRecord, None, list[str]]:
        cameras: dict[str, _CameraReplay] = {}
        # A record waits for its camera's next frame, because the last record also holds the final events.
        pending_records: dict[str, FrameRecord] = {}
        with closing(frames):
            for recorded in frames:
                source = recorded.source
                if source in cameras:
                    yield pending_records[source]
                else:
                    pipeline = Pipeline(self.config) if cameras else self._pipeline
                    cameras[source] = _CameraReplay(pipeline, recorded, frames.span_ns)
                pending_records[source] = cameras[source].process_frame(recorded)
        warnings = list(frames.warnings)
        for source, record in pending_records.items():
            cameras[source].finish_stream(record)
            yield record
            warnings += cameras[source].get_warnings()
        return warnings


class _CameraReplay:
    """One camera's pipeline. The frames' receive times substitute for the node's clock."""

    def __init__(self, pipeline: Pipeline, first: RecordedFrame, span_ns: tuple[int, int] | None) -> None:
        self._pipeline = pipeline
        self._source = first.source
        self._span_ns = span_ns
        self._report_period_ns = round(1e9 / pipeline.config.driver_state_rate_hz)
        self._timeout_ns = round(pipeline.config.image_timeout_s * 1e9)
        self._last_frame_ns = self._next_report_ns = span_ns[0] if span_ns else first.received_ns
        self._start_stamp_ns: int | None = None
        self._frame_count = 0
        self._receive_time_frame_count = 0
        self._calibration_error: str | None = None

    def process_frame(self, recorded: RecordedFrame) -> FrameRecord:
        record = FrameRecord(
            recorded, error=recorded.error, reports=self._collect_reports(recorded.received_ns)
        )
        if recorded.frame is None:
            return record
        gaps = self._find_gaps(recorded.received_ns)
        if recorded.speed:
            self._pipeline.set_vehicle_speed(*recorded.speed)
        start_cpu_ns = time.process_time_ns()
        try:
            result = self._pipeline.process(
                recorded.frame,
                recorded.stamp_ns,
                recorded.camera,
                received_ns=recorded.received_ns if self._span_ns else None,
                depth=recorded.depth,
            )
        except ImageError as error:
            record.error = str(error)
            return record
        record.cpu_ns = time.process_time_ns() - start_cpu_ns
        if self._start_stamp_ns is None:
            self._start_stamp_ns = recorded.stamp_ns
        record.start_stamp_ns = self._start_stamp_ns
        record.result = result
        record.driver_state = result.driver_state
        record.warning = result.warning
        record.events = result.events
        record.gaps = gaps
        self._last_frame_ns = recorded.received_ns
        self._count_frame(recorded, result)
        return record

    def finish_stream(self, last_record: FrameRecord) -> None:
        """Add the reports, gaps and final events up to the end of the recording to `last_record`."""
        end_ns = self._span_ns[1] if self._span_ns else last_record.recorded.received_ns
        last_record.reports += self._collect_reports(end_ns)
        last_record.gaps += self._find_gaps(end_ns)
        last_record.events += self._pipeline.finish()

    def get_warnings(self) -> list[str]:
        warnings = []
        if self._receive_time_frame_count:
            warnings.append(
                f"{self._source} has header stamps that disagree with the bag's receive times, so "
                f"{self._receive_time_frame_count} of {self._frame_count} frames used the receive time"
            )
        if self._calibration_error:
            warnings.append(f"{self._source} lacks rays and 3D positions: {self._calibration_error}")
        return warnings

    def _count_frame(self, recorded: RecordedFrame, result: FrameResult) -> None:
        self._frame_count += 1
        self._receive_time_frame_count += result.uses_receive_time
        if recorded.camera and not self._calibration_error:
            self._calibration_error = recorded.camera.check_calibration(
                result.width, result.height, rectified=self._pipeline.config.image_rectified
            )

    def _find_gaps(self, now_ns: int) -> tuple[Gap, ...]:
        elapsed_ns = now_ns - self._last_frame_ns
        if elapsed_ns <= self._timeout_ns:
            return ()
        start_ns = self._last_frame_ns + (self._timeout_ns if self._frame_count else 0)
        return (Gap(start_ns, now_ns, *self._build_report(start_ns, elapsed_ns)),)

    def _collect_reports(self, now_ns: int) -> tuple[DriverReport, ...]:
        """Return the reports that were due before `now_ns`."""
        if now_ns <= self._next_report_ns:
            return ()
        end_ns = min(now_ns, self._last_frame_ns + _MAX_REPORTED_GAP_NS)
        times_ns = range(self._next_report_ns, end_ns, self._report_period_ns)
        self._next_report_ns = now_ns + (self._next_report_ns - now_ns) % self._report_period_ns
        return tuple(self._build_report(time_ns, time_ns - self._last_frame_ns) for time_ns in times_ns)

    def _build_report(self, now_ns: int, elapsed_ns: int) -> DriverReport:
        pipeline = self._pipeline
        return DriverReport(
            pipeline.driver_state(now_ns, elapsed_ns), pipeline.get_warning(now_ns, elapsed_ns)
        )
