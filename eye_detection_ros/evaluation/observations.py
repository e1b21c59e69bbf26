"""Per-frame results to score, computed by the pipeline or read from a bag's recorded `eyes` messages."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from eye_detection_ros.config import Config
from eye_detection_ros.driver import DriverMonitor, DriverState, DriverWarning, EyeEvent
from eye_detection_ros.errors import EyeDetectionError, InputError, prefix_error_message
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.interaction import InteractionMonitor
from eye_detection_ros.messages import faces_from_message
from eye_detection_ros.recordings import Playback, RecordedEyes, Recording, Selection
from eye_detection_ros.replay.engine import Replay
from eye_detection_ros.replay.provenance import build_provenance
from eye_detection_ros.replay.summary import Summary, SummaryAccumulator
from eye_detection_ros.results import Face
from eye_detection_ros.stream_clock import StreamClock
from eye_detection_ros.topics import get_camera_namespace, to_absolute_topic

MAX_RECORDING_NS = 7 * 24 * 3600 * 10**9
"""A longer difference between receive times means that the recorder's clock was set."""


@dataclass(frozen=True)
class Candidate:
    """One configuration to score, and one column of the results."""

    name: str
    config: Config
    eyes_topics: tuple[str, ...] | None = None
    """None to run the pipeline. Otherwise the recorded topics to read, or empty for all of them."""


class StreamInfo(NamedTuple):
    """One camera of one recording."""

    recording: str
    source: str
    is_timed: bool = True
    """False for independent still images."""
    rate_hz: float | None = None
    is_recorded: bool = False
    """Whether `source` is a topic of results instead of images."""
    end_time_ns: int = MAX_RECORDING_NS
    """Upper bound of `FrameId.time_ns`."""

    def __str__(self) -> str:
        is_file = Path(self.recording).name == self.source
        return self.recording if is_file else f"{self.recording} {self.source}"


class FrameId(NamedTuple):
    stream: StreamInfo
    frame_index: int
    stamp_ns: int
    time_ns: int
    """Time from the recording's start. Unlike `stamp_ns`, it never decreases."""
    file: Path | None = None


class Observation(NamedTuple):
    """The results for one frame."""

    frame_id: FrameId
    faces: list[Face]
    image_size: tuple[int, int] | None = None
    """Width and height, or None if the frame could not be decoded."""
    step_ns: int = 0
    """Time since the previous frame, or 0 if the stamp repeats or jumps."""
    events: tuple[EyeEvent, ...] = ()
    driver_state: DriverState | None = None
    warning: DriverWarning | None = None
    speed_m_s: float = math.nan
    frame: Frame | None = None
    cpu_ms: float = math.nan


class _StreamTimer:
    """Computes `FrameId.time_ns`: the first frame's offset in the recording, plus `StreamClock` time."""

    def __init__(self, config: Config, start_ns: int) -> None:
        self.time_ns = 0
        self._clock = StreamClock()
        self._clock.set_limits(config.image_timeout_s, config.max_gap_s)
        self._max_gap_ns = config.max_gap_s * 1e9
        self._received_ns = start_ns
        self._is_first_frame = True

    def advance(self, stamp_ns: int, received_ns: int) -> int:
        """Advance to the next frame, and return `Observation.step_ns`."""
        previous_ns = self._clock.now_ns
        self._clock.advance(stamp_ns, received_ns)
        step_ns = self._clock.now_ns - previous_ns
        receive_step_ns, self._received_ns = received_ns - self._received_ns, received_ns
        # The clock omits the wait for the first frame and long pauses, but a bag player shows both.
        is_pause = self._is_first_frame or (not step_ns and receive_step_ns > self._max_gap_ns)
        self.time_ns += receive_step_ns if is_pause and 0 < receive_step_ns < MAX_RECORDING_NS else step_ns
        self._is_first_frame = False
        return step_ns


class _RecordedStream:
    """Decides the events of one recorded `eyes` topic again, with the candidate's parameters."""

    def __init__(self, stream: StreamInfo, config: Config, start_ns: int) -> None:
        self._stream = stream
        self._timer = _StreamTimer(config, start_ns)
        self._driver = DriverMonitor(config)
        self._interaction = InteractionMonitor(config, self._driver.event_ids)
        self._frame_count = 0

    def process_message(self, recorded: RecordedEyes) -> Observation:
        message, stamp_ns, driver = recorded.message, recorded.stamp_ns, self._driver
        faces = faces_from_message(message)
        image_size = int(message.image_width), int(message.image_height)
        step_ns = self._timer.advance(stamp_ns, recorded.received_ns)
        if recorded.speed:
            driver.set_vehicle_speed(*recorded.speed)
        events, state = driver.update(faces, stamp_ns, *image_size, received_ns=recorded.received_ns)
        events += self._interaction.update(
            faces, driver.clock.monotonic_ns, stamp_ns, driver_face_id=state.face_id
        )[0]
        frame_id = FrameId(self._stream, self._frame_count, stamp_ns, self._timer.time_ns)
        self._frame_count += 1
        return Observation(
            frame_id, faces, image_size, step_ns, events, state, driver.warning, driver.speed.speed_m_s
        )

    def finish(self) -> tuple[EyeEvent, ...]:
        return self._driver.finish() + self._interaction.finish()


class EvaluationRun:
    """Iterates once over the observations of `candidate` on the `selection` of `recording`.

    An error in the recording ends the iteration and is stored in `error`. `summary` is set at the end.
    """

    def __init__(self, candidate: Candidate, recording: Recording, selection: Selection) -> None:
        self.expected_frame_count: int | None = None
        self.summary = Summary()
        self.error = ""
        self._candidate = candidate
        self._recording = recording
        self._selection = selection
        # A model error is raised here, because it would recur for every recording.
        self._replay = (
            Replay(recording, candidate.config, selection) if candidate.eyes_topics is None else None
        )
        self.provenance = self._replay.provenance if self._replay else build_provenance(candidate.config, {})

    def __iter__(self) -> Iterator[Observation]:
        try:
            yield from self._run_pipeline(self._replay) if self._replay else self._read_recorded_results()
        except (EyeDetectionError, OSError) as error:
            self.error = prefix_error_message(self._recording.name, error)

    def read_images(self, frame_ids: Collection[FrameId]) -> Iterator[tuple[FrameId, Frame]]:
        """Yield the image with the stamp of each recorded result, if exactly one camera can be its source."""
        own_ids = [frame_id for frame_id in frame_ids if frame_id.stream.recording == self._recording.name]
        if not own_ids:
            return
        try:
            playback = self._recording.play(self._candidate.config, self._selection)
        except InputError:
            return
        pending: defaultdict[tuple[str, int], list[FrameId]] = defaultdict(list)
        for frame_id in own_ids:
            cameras = [topic for topic in playback.sources if is_same_camera(topic, frame_id.stream.source)]
            if len(cameras := cameras or list(playback.sources)) == 1:
                pending[cameras[0], frame_id.stamp_ns].append(frame_id)
        with closing(playback):
            for recorded in playback:
                if not pending:
                    break
                if recorded.frame:
                    for frame_id in pending.pop((recorded.source, recorded.stamp_ns), ()):
                        yield frame_id, recorded.frame

    def _run_pipeline(self, replay: Replay) -> Iterator[Observation]:
        playback = replay.start()
        self.expected_frame_count = playback.expected_frame_count
        streams, start_ns = self._describe_streams(playback)
        timers = {source: _StreamTimer(self._candidate.config, start_ns) for source in streams}
        summary = SummaryAccumulator()
        for record in playback:
            summary.add(record)
            recorded, result, timer = record.recorded, record.result, timers[record.recorded.source]
            step_ns = timer.advance(recorded.stamp_ns, recorded.received_ns) if result else 0
            file = self._recording.files[0].with_name(recorded.file_name) if recorded.file_name else None
            frame_id = FrameId(
                streams[recorded.source], recorded.index, recorded.stamp_ns, timer.time_ns, file
            )
            if result is None:
                yield Observation(frame_id, [], events=record.events)
                continue
            yield Observation(
                frame_id,
                result.faces,
                (result.width, result.height),
                step_ns,
                record.events,
                record.driver_state,
                record.warning,
                result.speed_m_s,
                recorded.frame,
                record.cpu_ns / 1e6,
            )
        self.summary = summary.build_summary(playback.warnings)

    def _read_recorded_results(self) -> Iterator[Observation]:
        selection = replace(self._selection, topics=self._candidate.eyes_topics or ())
        playback = self._recording.play_recorded_eyes(selection)
        self.expected_frame_count = playback.expected_frame_count
        infos, start_ns = self._describe_streams(playback)
        streams = {
            source: _RecordedStream(info, self._candidate.config, start_ns) for source, info in infos.items()
        }
        # Each observation is delayed by one message, because the last one also has the final events.
        delayed: dict[str, Observation] = {}
        counts = Counter[bool]()
        for recorded in playback:
            if recorded.source in delayed:
                yield delayed[recorded.source]
            delayed[recorded.source] = streams[recorded.source].process_message(recorded)
            counts[bool(delayed[recorded.source].faces)] += 1
        if not delayed:
            raise InputError("no eyes messages in the range selected by --start and --end")
        for source, observation in delayed.items():
            yield observation._replace(events=observation.events + streams[source].finish())
        self.summary = Summary(counts.total(), counts[True], warnings=playback.warnings)

    def _describe_streams(self, playback: Playback[Any]) -> tuple[dict[str, StreamInfo], int]:
        """Return each source's `StreamInfo`, and the receive time at which the recording starts."""
        start_ns, end_time_ns = 0, MAX_RECORDING_NS
        if playback.span_ns:
            start_ns = playback.span_ns[0] - self._selection.start_ns
            end_time_ns = min(playback.span_ns[1] - start_ns, end_time_ns)
        name, is_timed, is_recorded = self._recording.name, self._recording.is_stream, self._replay is None
        streams = {
            source: StreamInfo(name, source, is_timed, playback.rate_hz, is_recorded, end_time_ns)
            for source in playback.sources
        }
        return streams, start_ns


def is_same_camera(image_topic: str, eyes_topic: str) -> bool:
    """Return whether `image_topic` is inside the namespace of the node that published `eyes_topic`."""
    return to_absolute_topic(image_topic).startswith(get_camera_namespace(eyes_topic) + "/")
