"""Maintains the tracks and face ids of one stream."""

from eye_detection_ros.detection.face_ranking import faces_overlap, rank_faces
from eye_detection_ros.detection.face_search import FaceDetection, NetworkSearch
from eye_detection_ros.detection.factory import DetectorComponents
from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.detection.networks.face_proposal import Proposal
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.matching import assign_greedily
from eye_detection_ros.tracking.search_schedule import SearchSchedule
from eye_detection_ros.tracking.track import Track

# After a longer gap between frames, a face at the same position may belong to another person.
_MAX_FRAME_GAP_NS = 5_000_000_000
# For this long after a track is lost, it is still updated and every frame is searched.
_RECOVERY_NS = 100_000_000
# After that, its last position is verified at this interval until the track expires.
_RETRY_INTERVAL_NS = 160_000_000
# A detection takes the id of a lost track within this distance, in IODs, and this ratio of sizes.
_MAX_ASSOCIATION_DISTANCE_IOD = 2.0
_MAX_SIZE_RATIO = 1.6


class Tracker:
    """The tracks of one stream."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._last_id = 0
        self._now_ns = 0
        self._last_retry_ns = 0
        self._frame_size = (0, 0)
        self._schedule: SearchSchedule | None = None

    def reset(self) -> None:
        """Delete all tracks. Their ids are not reused."""
        self._tracks, self._schedule = [], None

    def update(self, frame: Frame, now_ns: int, components: DetectorComponents) -> list[Track]:
        """Return the tracks that are visible in `frame`, largest first. `now_ns` must strictly increase."""
        config, search = components.config, components.face_search
        previous_ns, frame_size = self._now_ns, (frame.width, frame.height)
        if now_ns - previous_ns > _MAX_FRAME_GAP_NS or frame_size != self._frame_size:
            self.reset()
        self._now_ns, self._frame_size = now_ns, frame_size
        expiry_ns = min(now_ns - round(config.track_memory_s * 1e9), previous_ns)
        self._tracks = [track for track in self._tracks if track.last_detected_ns >= expiry_ns]
        if isinstance(search, NetworkSearch):
            recent = [track for track in self._tracks if track.last_detected_ns >= previous_ns - _RECOVERY_NS]
            visible = [track for track in recent if track.update(frame, components, now_ns)]
            is_recovering = len(visible) < len(recent)
            detections = self._search(
                frame, search, visible, now_ns - previous_ns, is_recovering=is_recovering
            )
        else:
            visible, detections = [], search.find_faces(frame)
        if detections:
            visible += self._associate_tracks(detections[: config.max_faces])
        return visible if len(visible) < 2 else self._prune_tracks(visible, config.max_faces)

    def _search(
        self, frame: Frame, search: NetworkSearch, visible: list[Track], step_ns: int, *, is_recovering: bool
    ) -> list[FaceDetection]:
        """Return the untracked faces that this frame's part of the search finds."""
        known, config = [track.detection.alignment for track in visible], search.analyzer.config
        if self._schedule is None or self._schedule.config is not config:
            self._schedule = SearchSchedule(frame, config, self._now_ns)
            return search.find_faces(frame, known)
        if is_recovering:
            self._schedule.mark_changed()
            return search.find_faces(frame, known, self._schedule.near_iod_px)
        if len(visible) < len(self._tracks) and self._now_ns - self._last_retry_ns >= _RETRY_INTERVAL_NS:
            self._last_retry_ns = self._now_ns
            lost = [track.detection.alignment for track in self._tracks if track not in visible]
            proposals = [Proposal(face.origin, face.axis, 0.0) for face in lost]
            if detections := search.verify_proposals(frame, proposals, known):
                return detections
        scans = self._schedule.update(frame, known, self._now_ns, step_ns)
        return search.run_scans(frame, scans, known) if scans else []

    def _associate_tracks(self, detections: list[FaceDetection]) -> list[Track]:
        """Return a track for each of `detections`: the nearest lost track, or a new one."""
        lost = [track for track in self._tracks if track.last_detected_ns < self._now_ns]
        assignment = assign_greedily(
            (distance_iod, detection_index, track_index)
            for detection_index, detection in enumerate(detections)
            for track_index, track in enumerate(lost)
            if (distance_iod := _compute_distance_iod(detection.alignment, track.detection.alignment))
            <= _MAX_ASSOCIATION_DISTANCE_IOD
        )
        tracks = []
        for index, detection in enumerate(detections):
            if index in assignment:
                track = lost[assignment[index]]
                track.restart(detection, self._now_ns)
            else:
                self._last_id += 1
                track = Track(self._last_id, detection, self._now_ns)
                self._tracks.append(track)
            tracks.append(track)
        return tracks

    def _prune_tracks(self, visible: list[Track], max_faces: int) -> list[Track]:
        """Delete duplicates, prints and all but the first `max_faces` of `visible`; return the rest.

        Of two overlapping tracks the older is retained, unless it is so much smaller that it is only a part
        of the other's face.
        """
        retained: list[Track] = []
        for track in sorted(visible, key=lambda track: track.id):
            alignment = track.detection.alignment
            overlapping = [other for other in retained if faces_overlap(alignment, other.detection.alignment)]
            if all(_get_iod_px(track) > _MAX_SIZE_RATIO * _get_iod_px(other) for other in overlapping):
                retained = [*(other for other in retained if other not in overlapping), track]
        retained = rank_faces(retained, lambda track: track.detection.alignment)[:max_faces]
        if len(retained) < len(visible):
            self._tracks = [track for track in self._tracks if track in retained or track not in visible]
        return retained


def _get_iod_px(track: Track) -> float:
    return abs(track.detection.alignment.axis)


def _compute_distance_iod(face: Alignment, lost_face: Alignment) -> float:
    """Return the distance between two faces in IODs of `lost_face`, or infinity if their sizes differ."""
    if not 1 / _MAX_SIZE_RATIO < abs(face.axis / lost_face.axis) < _MAX_SIZE_RATIO:
        return float("inf")
    return abs((face.origin - lost_face.origin) / lost_face.axis)
