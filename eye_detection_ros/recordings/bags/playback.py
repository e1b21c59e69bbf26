"""Routes a bag's messages to the decoders of their topics, and yields frames or recorded results."""

from collections.abc import Generator
from itertools import islice
from typing import TypeVar

from eye_detection_ros.config import Config
from eye_detection_ros.errors import InputError
from eye_detection_ros.recordings.bags.message_types import deserialize_message, get_header_fields
from eye_detection_ros.recordings.bags.reader import BagReader
from eye_detection_ros.recordings.bags.storage import Topic
from eye_detection_ros.recordings.bags.streams import (
    CalibrationStream,
    CameraStream,
    DepthMatcher,
    SpeedStream,
)
from eye_detection_ros.recordings.bags.topics import select_cameras, select_eyes_topics, select_speed_topic
from eye_detection_ros.recordings.recording import Playback, RecordedEyes, RecordedFrame, Selection

_Item = TypeVar("_Item")


def play_frames(
    bag: BagReader, config: Config, selection: Selection, *, color: bool
) -> Playback[RecordedFrame]:
    try:
        player = _FramePlayer(bag, config, selection, color)
    except InputError as error:
        # Truncation is the usual reason for a missing topic.
        raise InputError("; ".join([str(error), *bag.get_warnings()])) from None
    return _build_playback(player.read_frames(), bag, player.image_topics, selection)


def play_eyes(bag: BagReader, selection: Selection) -> Playback[RecordedEyes]:
    counts = bag.contents.message_counts
    topics = {topic.name: topic for topic in select_eyes_topics(bag.name, counts, selection.topics)}
    speed_topic, speed_warnings = select_speed_topic(bag.name, counts, selection.speed_topic)
    speed = SpeedStream(speed_topic) if speed_topic else None

    def read_eyes() -> Generator[RecordedEyes, None, list[str]]:
        names = [*topics, speed_topic.name] if speed_topic else list(topics)
        for received_ns, name, data in bag.read_messages(names, *_get_log_time_range(bag, selection)):
            if speed and name not in topics:
                speed.add_message(data)
                continue
            try:
                message = deserialize_message(topics[name], data)
            except InputError as error:
                raise InputError(f"{bag.name}: {name}: {error}") from error
            stamp_ns = get_header_fields(message)[0]
            sample = speed.take_sample(name, stamp_ns) if speed else None
            yield RecordedEyes(name, stamp_ns, message, received_ns, sample)
        return [*bag.get_warnings(), *speed_warnings, *(speed.get_warnings() if speed else ())]

    return _build_playback(read_eyes(), bag, list(topics.values()), selection)


class _FramePlayer:
    """The decoders of all selected topics. The dictionaries are keyed by topic name."""

    def __init__(self, bag: BagReader, config: Config, selection: Selection, color: bool) -> None:
        self._bag = bag
        self._selection = selection
        counts = bag.contents.message_counts
        cameras, camera_warnings = select_cameras(bag.name, counts, selection)
        speed_topic, speed_warnings = select_speed_topic(bag.name, counts, selection.speed_topic)
        self._selection_warnings = camera_warnings + (speed_warnings if config.driver_monitoring else [])
        self.image_topics = [camera.image for camera in cameras]
        self._speeds = {speed_topic.name: SpeedStream(speed_topic)} if speed_topic else {}
        self._calibrations = {
            info.name: CalibrationStream(info) for camera in cameras if (info := camera.camera_info)
        }
        self._cameras: dict[str, CameraStream] = {}
        self._matchers_by_image: dict[str, DepthMatcher] = {}
        self._matchers_by_depth: dict[str, list[DepthMatcher]] = {}
        for camera in cameras:
            calibration = self._calibrations[camera.camera_info.name] if camera.camera_info else None
            speed = self._speeds[speed_topic.name] if speed_topic else None
            self._cameras[camera.image.name] = CameraStream(
                camera.image, config, calibration, speed, color=color
            )
            if camera.depth:
                matcher = self._matchers_by_image[camera.image.name] = DepthMatcher(
                    camera, camera.depth, config
                )
                self._matchers_by_depth.setdefault(camera.depth.name, []).append(matcher)

    def read_frames(self) -> Generator[RecordedFrame, None, list[str]]:
        start_ns, end_ns = _get_log_time_range(self._bag, self._selection)
        if self._selection.start_ns:
            # A calibration may have been published only once, before the selection.
            for name, calibration in self._calibrations.items():
                for _, _, data in islice(self._bag.read_messages([name], 0, start_ns), 1):
                    calibration.add_message(data)
        auxiliary_streams: dict[str, CalibrationStream | SpeedStream] = {**self._calibrations, **self._speeds}
        names = {*self._cameras, *self._matchers_by_depth, *auxiliary_streams}
        for received_ns, name, data in self._bag.read_messages(names, start_ns, end_ns):
            if name in auxiliary_streams:
                auxiliary_streams[name].add_message(data)
            for matcher in self._matchers_by_depth.get(name, ()):
                matcher.add_message(data)
                yield from matcher.match_frames([])
            if name in self._cameras:
                yield from self._attach_depth(name, self._cameras[name].decode_message(received_ns, data))
        for name, camera in self._cameras.items():
            yield from self._attach_depth(name, camera.flush(), is_final=True)
        warnings = self._bag.get_warnings() + self._selection_warnings
        for stream in (*auxiliary_streams.values(), *self._matchers_by_image.values()):
            warnings += stream.get_warnings()
        return warnings

    def _attach_depth(
        self, name: str, frames: list[RecordedFrame], *, is_final: bool = False
    ) -> list[RecordedFrame]:
        matcher = self._matchers_by_image.get(name)
        return matcher.match_frames(frames, is_final=is_final) if matcher else frames


def _build_playback(
    items: Generator[_Item, None, list[str]], bag: BagReader, topics: list[Topic], selection: Selection
) -> Playback[_Item]:
    contents = bag.contents
    start_ns = contents.first_ns + selection.start_ns
    end_ns = min(contents.first_ns + selection.end_ns, contents.last_ns + 1)
    fraction = max(end_ns - start_ns, 0) / max(contents.last_ns + 1 - contents.first_ns, 1)
    expected_count = round(fraction * sum(contents.message_counts[topic] for topic in topics))
    return Playback(items, tuple(topic.name for topic in topics), expected_count, span_ns=(start_ns, end_ns))


def _get_log_time_range(bag: BagReader, selection: Selection) -> tuple[int, int]:
    """Return the selected log times. An unset limit stays open, because a bag's metadata can be wrong."""
    first_ns = bag.contents.first_ns
    return (first_ns + selection.start_ns if selection.start_ns else 0), first_ns + selection.end_ns
