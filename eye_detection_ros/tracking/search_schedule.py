"""Spreads a stream's face search over its frames, and skips unchanged regions of the image."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from eye_detection_ros.config import Config
from eye_detection_ros.detection.face_search import SEARCH_PASSES, compute_min_iod_px
from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.detection.networks.crop_geometry import FINDER_SMALLEST_PX
from eye_detection_ros.detection.networks.face_proposal import Scan
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.tracking.change_detection import ChangeDetector

# Faces whose IOD is at least this fraction of the image's longer side are searched for in one scan.
_NEAR_IOD_FRACTION = 1 / 32
# Smaller faces are searched for in tiles of at most this size, in pixels of the proposal network's input.
_MAX_TILE_SIDE_PX = 176
_TILE_OVERLAP_PX = 24
# Tiles start at this multiple of `min_eye_distance_px`: smaller faces would nearly double their cost.
_MIN_TILE_IOD_FACTOR = 4 / 3
# Lower than the first pass's threshold, because a tile is not scanned again soon.
_MIN_TILE_LOGIT = -1.5
# Tiles are scanned once in this many search intervals: about 1.3 s with no face, and 1.5 s with one.
_IDLE_TILE_PERIOD = 7
_TRACKING_TILE_PERIOD = 2
# An unchanged region is still scanned once in this many of its periods.
_MAX_UNCHANGED_PERIODS = 8
# One search runs per this much stream time, so the frame rate does not affect the acquisition time.
_SEARCH_SLOT_NS = 33_333_333
# Every nth interval is one frame shorter, so that scans cannot lock onto a pulsed illuminator's dark frames.
_PHASE_SHIFT_PERIOD = 4


@dataclass(eq=False, slots=True)
class _Search:
    """The scans that run together on one region. Periods and ages count search intervals."""

    scans: list[Scan]
    thumbnail_region: tuple[slice, slice]
    idle_period: int
    tracking_period: float
    age: int = 0
    has_changed: bool = False


class SearchSchedule:
    """Selects the scans for each frame of a stream. `frame` must just have been searched completely."""

    def __init__(self, frame: Frame, config: Config, now_ns: int) -> None:
        self.config = config
        min_iod_px = compute_min_iod_px(config, frame)
        self.near_iod_px = max(min_iod_px, _NEAR_IOD_FRACTION * max(frame.width, frame.height))
        """The minimum IOD of the whole-image passes."""
        self._change_detector = ChangeDetector(frame)
        self._searches = [
            _Search(
                search_pass.list_scans(self.near_iod_px, config.rotation_deg, search_pass.stream_min_logit),
                np.s_[:, :],
                search_pass.period,
                math.inf if index else search_pass.period,
            )
            for index, search_pass in enumerate(SEARCH_PASSES)
        ]
        tile_iod_px = max(min_iod_px, _MIN_TILE_IOD_FACTOR * config.min_eye_distance_px)
        while tile_iod_px < self.near_iod_px:
            self._searches += self._list_tile_searches(frame, tile_iod_px)
            tile_iod_px *= 2
        self._queue: deque[_Search] = deque()
        self._interval_start_ns = now_ns
        self._interval_count = 0

    def mark_changed(self) -> None:
        """Scan every region in its next period, whether or not the image changes."""
        for search in self._searches:
            search.has_changed = True

    def update(self, frame: Frame, tracked: Sequence[Alignment], now_ns: int, step_ns: int) -> list[Scan]:
        """Return the scans to run on `frame`, which follows the previous frame after `step_ns`."""
        config = self.config
        interval_ns = (config.search_interval_s if tracked else config.idle_search_interval_s) * 1e9
        if self._interval_count % _PHASE_SHIFT_PERIOD == _PHASE_SHIFT_PERIOD - 1:
            interval_ns -= step_ns
        if now_ns - self._interval_start_ns >= interval_ns:
            # At a low frame rate, one frame spans several intervals.
            self._start_interval(frame, tracked, max(int(step_ns // max(interval_ns, _SEARCH_SLOT_NS)), 1))
            self._interval_start_ns = now_ns
        if not self._queue:
            return []
        count = min(max(round(step_ns / _SEARCH_SLOT_NS), 1), len(self._queue))
        return [scan for _ in range(count) for scan in self._queue.popleft().scans]

    def _start_interval(self, frame: Frame, tracked: Sequence[Alignment], elapsed_count: int) -> None:
        self._interval_count += 1
        changes = self._change_detector.find_changes(frame, tracked)
        for search in self._searches:
            search.age += elapsed_count
            if changes is not None and not search.has_changed:
                search.has_changed = cv2.countNonZero(changes[search.thumbnail_region]) > 0
            period = search.tracking_period if tracked else search.idle_period
            if (
                search.age < period * (1 if search.has_changed else _MAX_UNCHANGED_PERIODS)
                or search in self._queue
            ):
                continue
            search.age, search.has_changed = 0, False
            if search is self._searches[0]:
                self._queue.appendleft(search)
            else:
                self._queue.append(search)

    def _list_tile_searches(self, frame: Frame, min_iod_px: float) -> Iterator[_Search]:
        step_px, scale = min_iod_px / FINDER_SMALLEST_PX, self._change_detector.scale
        for tile in product(_split_axis(frame.height, step_px), _split_axis(frame.width, step_px)):
            rows, columns = (slice(int(span.start * scale), math.ceil(span.stop * scale)) for span in tile)
            scan = Scan(min_iod_px, self.config.rotation_deg, _MIN_TILE_LOGIT, tile)
            yield _Search([scan], (rows, columns), _IDLE_TILE_PERIOD, _TRACKING_TILE_PERIOD)


def _split_axis(length_px: int, step_px: float) -> list[slice]:
    """Return overlapping ranges that cover `length_px`, when one network pixel spans `step_px` image pixels.

    The ranges have equal lengths, because OpenCV prepares the network again for each input shape.
    """
    overlap_px = _TILE_OVERLAP_PX * step_px
    count = max(math.ceil((length_px - overlap_px) / (_MAX_TILE_SIDE_PX * step_px - overlap_px)), 1)
    side_px = min(math.ceil((length_px - overlap_px) / count + overlap_px), length_px)
    return [slice(start, start + side_px) for start in map(round, np.linspace(0, length_px - side_px, count))]
