"""Eye-contact events and the target of one stream."""

import math
from collections.abc import Iterator, Sequence

from eye_detection_ros.config.robot import RobotParameters
from eye_detection_ros.driver import EventKind, EyeEvent
from eye_detection_ros.interaction.eye_contact import ContactInterval
from eye_detection_ros.interaction.target import Person, Target, TargetSelector
from eye_detection_ros.results import UNKNOWN_GAZE, Face

# A track that is not visible for longer has left, and stops being the target.
_TRACK_TIMEOUT_NS = 1_000_000_000


class InteractionMonitor:
    """Reports each eye contact twice: with `ongoing` when it starts, and without when it ends.

    The driver gets no events: subscribers treat the driver's ongoing events as alarms, and a driver faces a
    steering-column camera most of the time.
    """

    def __init__(self, config: RobotParameters, event_ids: Iterator[int]) -> None:
        """`event_ids` is shared with the other sources of events in the stream."""
        self._config = config
        self._event_ids = event_ids
        self._people: dict[int, Person] = {}
        self._ongoing: dict[int, tuple[EyeEvent, ContactInterval]] = {}
        self._selector = TargetSelector()
        self._time_ns = 0
        self._driver_face_id = 0

    def reconfigure(self, config: RobotParameters) -> None:
        self._config = config
        self._driver_face_id = 0

    def update(
        self,
        faces: Sequence[Face],
        time_ns: int,
        stamp_ns: int,
        *,
        driver_face_id: int = 0,
        depth_used: bool = False,
    ) -> tuple[tuple[EyeEvent, ...], Target | None]:
        """Process one frame, and return its eye-contact events and the target.

        Args:
            faces: The frame's faces.
            time_ns: Stream time, which never decreases.
            stamp_ns: The frame's stamp, for `EyeEvent.start_ns`.
            driver_face_id: The driver's face. 0 keeps the previous one, as while the driver is not visible.
            depth_used: Whether the faces' positions were measured by a depth image.
        """
        previous_time_ns, self._time_ns = self._time_ns, time_ns
        self._driver_face_id = driver_face_id or self._driver_face_id
        if not faces and not self._people:
            return (), None
        for face in faces:
            person = self._people.get(face.id)
            if person is None:
                self._people[face.id] = Person(face, time_ns)
                continue
            if person.last_visible_ns == previous_time_ns:
                person.visible_duration_ns += time_ns - previous_time_ns
            person.face, person.last_visible_ns = face, time_ns

        threshold_rad = math.radians(self._config.eye_contact_angle_deg)
        events = []
        for face_id, person in list(self._people.items()):
            gaze = person.face.gaze if person.last_visible_ns == time_ns else UNKNOWN_GAZE
            person.eye_contact.update(gaze, time_ns, stamp_ns, threshold_rad)
            contact = None if face_id == self._driver_face_id else person.eye_contact.contact
            if face_id in self._ongoing and self._ongoing[face_id][1] is not contact:
                events.append(self._end_event(face_id))
            if contact and face_id not in self._ongoing:
                events.append(self._start_event(face_id, contact))
            if time_ns - person.last_visible_ns > _TRACK_TIMEOUT_NS:
                del self._people[face_id]
        return tuple(events), self._selector.select_target(
            self._people.values(), time_ns, depth_used=depth_used
        )

    def finish(self) -> tuple[EyeEvent, ...]:
        """End every ongoing eye contact and clear the target, at the end of a stream."""
        self._people.clear()
        return tuple(self._end_event(face_id) for face_id in list(self._ongoing))

    def _start_event(self, face_id: int, contact: ContactInterval) -> EyeEvent:
        event = EyeEvent(
            id=next(self._event_ids),
            face_id=face_id,
            driver=False,
            kind=EventKind.EYE_CONTACT,
            start_ns=contact.start_stamp_ns,
            duration_ns=contact.duration_ns,
            ongoing=True,
        )
        self._ongoing[face_id] = event, contact
        return event

    def _end_event(self, face_id: int) -> EyeEvent:
        event, contact = self._ongoing.pop(face_id)
        return event._replace(duration_ns=contact.duration_ns, ongoing=False)
