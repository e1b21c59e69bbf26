"""The Python API for face and eye detection."""

import cv2

from eye_detection_ros.config import Config
from eye_detection_ros.detection.factory import DetectorComponents
from eye_detection_ros.detection.networks.crop_geometry import EYE_IMAGE_WIDTH_IOD
from eye_detection_ros.detection.postprocessing import build_eye, build_face
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.results import Eye, Face
from eye_detection_ros.stream_clock import StreamClock
from eye_detection_ros.tracking.tracker import Tracker


class EyeDetector:
    """Detects faces and eyes in still images or in one stream. Use one instance per stream and thread.

    An `image` is an 8-bit gray, BGR or BGRA array, or a `Frame`. Any other value raises `ImageError`.

    Raises:
        ModelError: If a model file that `config` selects is missing or corrupt.
    """

    def __init__(self, config: Config | None = None) -> None:
        self._use_components(DetectorComponents(config or Config()))
        self._tracker = Tracker()
        self._clock = StreamClock()

    @property
    def config(self) -> Config:
        return self._components.config

    def detect(self, image: Pixels | Frame) -> list[Face]:
        """Return the faces in a still `image`, largest first. The call does not affect tracking."""
        frame, components = Frame.from_image(image), self._components
        detections = components.face_search.find_faces(frame)[: self.config.max_faces]
        return [
            build_face(face_id, detection, frame, components)
            for face_id, detection in enumerate(detections, 1)
        ]

    def track(self, image: Pixels | Frame, stamp_ns: int) -> list[Face]:
        """Return the faces in the stream's next `image`, largest first. Face ids are never reused.

        `stamp_ns` may repeat or jump; it only schedules searches and expires lost tracks.
        """
        frame, components = Frame.from_image(image), self._components
        self._clock.advance(int(stamp_ns))
        tracks = self._tracker.update(frame, self._clock.monotonic_ns, components)
        return [build_face(track.id, track.detection, frame, components) for track in tracks]

    def detect_eye(self, image: Pixels | Frame) -> Eye:
        """Return the eye in an upright `image` of one eye, which spans about 60% of the image width.

        The side of the face is unknown, so `lids.outer` is the corner on the image's left.
        """
        frame = Frame.from_image(image)
        center = complex(frame.width - 1, frame.height - 1) / 2
        axis = complex(frame.width / EYE_IMAGE_WIDTH_IOD)
        (eye,) = self._components.eye_network.predict_refined(frame, [center], axis)
        return build_eye(eye, eye.closed_logit, eye.hidden_logit, axis, frame, is_image_left=True)

    def reconfigure(self, config: Config) -> None:
        """Apply `config`, loading only the models whose parameters changed.

        Tracks are kept unless `rotation_deg` changes.

        Raises:
            ModelError: If a model file is missing or corrupt. The detector is then unchanged.
        """
        components = DetectorComponents(config, self._components)
        if config.rotation_deg != self.config.rotation_deg:
            self._tracker.reset()
        self._use_components(components)

    def check_config(self, config: Config) -> None:
        """Raise the `ModelError` that `reconfigure(config)` would raise, without changing the detector."""
        DetectorComponents(config, self._components)

    def model_hashes(self) -> dict[str, str]:
        """Return the SHA-256 of each model file in use, by file name."""
        return self._components.model_hashes()

    def _use_components(self, components: DetectorComponents) -> None:
        self._components = components
        if components.config.opencv_threads:
            cv2.setNumThreads(components.config.opencv_threads)
