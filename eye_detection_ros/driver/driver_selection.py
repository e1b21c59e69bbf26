"""Selects the driver's face. There is no face recognition: a person is a track and a position."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from eye_detection_ros.config.driver import DriverParameters
from eye_detection_ros.results import Box, Face

# A face's score is its size, reduced by this factor of its distance from the center of `driver_region`.
_OFF_CENTER_PENALTY = 0.6
# Two faces of equal score must not alternate.
_MIN_SCORE_RATIO = 1.07
# In image widths.
_MIN_CENTRALITY_ADVANTAGE = 0.1
# Beside a face that could equally be the driver, a selection takes this many times longer to be established.
_AMBIGUITY_SLOWDOWN = 6
_CHALLENGE_NS = 1_000_000_000
_ABSENT_CHALLENGE_NS = 6_000_000_000
_ESTABLISHED_CHALLENGE_NS = 5_000_000_000
_MAX_PASSENGER_COUNT = 64
_USUAL_POSITION_TIME_CONSTANT_NS = 10e9
_USUAL_POSITION_INTERVAL_NS = 1e9


class _Position(NamedTuple):
    """A face's center and size in image widths, so that it stays valid at another resolution."""

    x: float
    y: float
    size: float

    @classmethod
    def from_box(cls, box: Box, image_width: int) -> "_Position":
        x, y = box.center
        return cls(x / image_width, y / image_width, max(box.width, box.height, 1.0) / image_width)

    def compute_distance(self, other: "_Position", max_size_ratio: float) -> float:
        """Return the distance in this face's widths, or infinity if the sizes cannot be one person's."""
        if not 1 / max_size_ratio <= other.size / self.size <= max_size_ratio:
            return math.inf
        return math.hypot(other.x - self.x, other.y - self.y) / self.size


def _is_ranked_as_print(box: Box, previous: Box) -> bool:
    """Faces are listed largest first, except that a print on clothing follows the smaller face above it."""
    return box.width > previous.width and box.y > previous.center.y


class SelectionState(Enum):
    SEARCHING = auto()
    SETTLING = auto()
    """The best face of each frame is selected: faces are not all detected in the same frame."""
    PROVISIONAL = auto()
    ESTABLISHED = auto()


class DriverSelector:
    """The driver selection state machine."""

    def __init__(self) -> None:
        self.state = SelectionState.SEARCHING
        self.face_id = 0
        """The driver's latest track id."""
        self.has_changed = False
        """Whether the last call selected another person."""
        self._last_box = (Box(0.0, 0.0, 1.0, 1.0), 1)
        self._usual = _Position(0.0, 0.0, 1.0)
        self._region_center = (0.0, 0.0)
        self._since_learning_ns = 0
        self._tenure_ns = 0
        self._is_ambiguous = False
        self._challenge_ns = 0
        self._challenger_id = 0
        self._passengers: dict[int, tuple[Box, int]] = {}

    def select(
        self,
        faces: Sequence[Face],
        image_size: tuple[int, int],
        step_ns: int,
        parameters: DriverParameters,
        *,
        has_alarm: bool,
    ) -> Face | None:
        """Return the driver's face among `faces`, if any. `image_size` is the width and the height."""
        self.has_changed = False
        if not faces:
            return None
        width = image_size[0]
        if len(faces) == 1 and faces[0].id == self.face_id:
            self._challenge_ns = 0
            self._confirm(faces[0], faces, width, step_ns, parameters)
            return faces[0]
        driver = next((face for face in faces if face.id == self.face_id), None)
        is_settling = self.state is SelectionState.SEARCHING or self.state is SelectionState.SETTLING
        rivals = [face for face in self._filter_region(faces, image_size, parameters) if face is not driver]
        if driver is None and self.state is not SelectionState.SEARCHING:
            driver = self._reacquire(rivals, width, parameters)
            rivals = [face for face in rivals if face is not driver]
        if rivals:
            challenger = max(rivals, key=lambda face: self._score(_Position.from_box(face.box, width)))
            position = _Position.from_box(challenger.box, width)
            incumbent = _Position.from_box(driver.box, width) if driver and is_settling else self._usual
            required_ns = self._get_challenge_time(
                challenger.id, position, incumbent, parameters, is_absent=driver is None, has_alarm=has_alarm
            )
            is_continued = required_ns is not None and challenger.id == self._challenger_id
            self._challenge_ns = self._challenge_ns + step_ns if is_continued else 0
            self._challenger_id = challenger.id
            if required_ns is not None and self._challenge_ns >= required_ns:
                self._adopt(challenger, position, is_settling)
                driver = challenger
            elif required_ns is not None:
                step_ns = 0
            elif not is_settling:
                self._is_ambiguous |= self._could_be_driver(position, incumbent)
        if driver:
            self._confirm(driver, faces, width, step_ns, parameters)
        return driver

    def _filter_region(
        self, faces: Sequence[Face], image_size: tuple[int, int], parameters: DriverParameters
    ) -> list[Face]:
        width, height = image_size
        x, y, region_width, region_height = parameters.driver_region
        region = Box(x * width - 0.5, y * height - 0.5, region_width * width, region_height * height)
        self._region_center = region.center.x / width, region.center.y / width
        printed_ids = {
            face.id for wearer, face in pairwise(faces) if _is_ranked_as_print(face.box, wearer.box)
        }
        return [face for face in faces if region.contains(face.box.center) and face.id not in printed_ids]

    def _compute_offset(self, position: _Position) -> float:
        return math.dist((position.x, position.y), self._region_center)

    def _score(self, position: _Position) -> float:
        return position.size * max(1 - _OFF_CENTER_PENALTY * self._compute_offset(position), 0.1)

    def _is_more_central(self, position: _Position, other: _Position) -> bool:
        return self._compute_offset(position) + _MIN_CENTRALITY_ADVANTAGE < self._compute_offset(other)

    def _could_be_driver(self, position: _Position, incumbent: _Position) -> bool:
        is_comparable = self._score(position) * _MIN_SCORE_RATIO > self._score(incumbent)
        return is_comparable or self._is_more_central(position, incumbent)

    def _get_challenge_time(
        self,
        face_id: int,
        position: _Position,
        incumbent: _Position,
        parameters: DriverParameters,
        *,
        is_absent: bool,
        has_alarm: bool,
    ) -> int | None:
        """Return for how long, in nanoseconds, this face must persist to become the driver. None is never."""
        is_better = self._score(position) > _MIN_SCORE_RATIO * self._score(incumbent)
        if self.state is SelectionState.ESTABLISHED:
            # Only where the selected face was evidently a poster or a rear passenger, or has left.
            is_much_larger = position.size > parameters.driver_size_ratio * incumbent.size
            is_successor = is_absent and is_better and face_id not in self._passengers
            if (is_much_larger or is_successor) and self._is_more_central(position, incumbent):
                return None if has_alarm and is_absent else _ESTABLISHED_CHALLENGE_NS
            return None
        if self.state is SelectionState.PROVISIONAL:
            if is_better:
                return _CHALLENGE_NS
            is_blocked = has_alarm and face_id in self._passengers
            return _ABSENT_CHALLENGE_NS if is_absent and not is_blocked else None
        return 0 if is_better or is_absent else None

    def _adopt(self, face: Face, position: _Position, is_settling: bool) -> None:
        self.has_changed = self.state is not SelectionState.SEARCHING
        # A face that replaces a better one which left must yield when that one returns.
        self._is_ambiguous = not is_settling and self._could_be_driver(self._usual, position)
        self.state = SelectionState.SETTLING if is_settling else SelectionState.PROVISIONAL
        self.face_id, self._usual = face.id, position
        self._tenure_ns = self._challenge_ns = 0
        self._passengers.clear()

    def _confirm(
        self, driver: Face, faces: Sequence[Face], width: int, step_ns: int, parameters: DriverParameters
    ) -> None:
        """Record a frame with the driver in it."""
        self.face_id, self._last_box = driver.id, (driver.box, width)
        if self.state is SelectionState.SETTLING:
            self._usual = _Position.from_box(driver.box, width)
            self._tenure_ns += step_ns
            if self._tenure_ns >= parameters.driver_settle_s * 1e9:
                self.state = SelectionState.PROVISIONAL
            return
        if self.state is SelectionState.PROVISIONAL:
            self._tenure_ns += step_ns // _AMBIGUITY_SLOWDOWN if self._is_ambiguous else step_ns
            if self._tenure_ns >= parameters.driver_established_s * 1e9:
                self.state = SelectionState.ESTABLISHED
        self._since_learning_ns += step_ns
        if self._since_learning_ns >= _USUAL_POSITION_INTERVAL_NS:
            gain = self._since_learning_ns / (self._since_learning_ns + _USUAL_POSITION_TIME_CONSTANT_NS)
            pairs = zip(self._usual, _Position.from_box(driver.box, width), strict=True)
            self._usual = _Position(*(old + gain * (new - old) for old, new in pairs))
            self._since_learning_ns = 0
        if len(faces) > 1:
            self._record_passengers(faces, driver, width)

    def _record_passengers(self, faces: Sequence[Face], driver: Face, width: int) -> None:
        for face in faces:
            # A duplicate track on the driver's own face must not exclude the driver.
            if face is not driver and (
                face.id in self._passengers or not driver.box.contains(face.box.center)
            ):
                self._passengers.pop(face.id, None)
                self._passengers[face.id] = (face.box, width)
        while len(self._passengers) > max(_MAX_PASSENGER_COUNT, len(faces)):
            del self._passengers[next(iter(self._passengers))]

    def _reacquire(self, candidates: list[Face], width: int, parameters: DriverParameters) -> Face | None:
        """Return the new track nearest to the driver's position, unless it is nearer to a passenger's."""
        last, size_ratio = _Position.from_box(*self._last_box), parameters.driver_size_ratio
        nearest, min_distance = None, parameters.driver_reach
        for face in candidates:
            if face.id in self._passengers:
                continue
            position = _Position.from_box(face.box, width)
            distance = min(known.compute_distance(position, size_ratio) for known in (last, self._usual))
            if distance <= min_distance and all(
                distance <= _Position.from_box(*passenger).compute_distance(position, size_ratio)
                for passenger in self._passengers.values()
            ):
                nearest, min_distance = face, distance
        return nearest
