"""The Viola-Jones face detector that both papers use, with OpenCV's trained cascade."""

import hashlib
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from eye_detection_ros.config import Config
from eye_detection_ros.detection.classical.windows import PatchTransform
from eye_detection_ros.detection.interfaces import FaceBox
from eye_detection_ros.errors import ModelError
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.matching import suppress_non_maxima
from eye_detection_ros.results import Box

CASCADE_NAME = "haarcascade_frontalface_alt2.xml"
# The directory of pip's wheels, then those of conda, apt and source builds.
CASCADE_DIRECTORIES = (
    Path(cv2.__file__).parent / "data",
    *(
        Path(prefix, "share", name, "haarcascades")
        for prefix in (sys.prefix, "/usr", "/usr/local")
        for name in ("opencv4", "opencv5")
    ),
)
# Asteriadis et al. pad the image with gray, so that a face at the border fits in a detection window.
_PADDING_FRACTION = 0.125
_PADDING_GRAY = 128
_SCALE_FACTOR = 1.1
_MIN_VOTES = 4
_CONFIDENT_VOTES = 8
# The cascade detects upright faces only. Without a confident detection, rotated copies are scanned too.
_ROTATIONS_DEG = (-15, 15)
_MIN_ROTATED_VOTES = 6
# Intersection over the smaller box's area, from which two boxes are the same face.
_DUPLICATE_OVERLAP = 0.4


class HaarFaceDetector:
    """A `FaceDetector` whose confidence increases with the number of windows that vote for a face.

    Raises:
        ModelError: If OpenCV has no `CascadeClassifier`, or the cascade file cannot be loaded.
    """

    def __init__(self, config: Config) -> None:
        if not hasattr(cv2, "CascadeClassifier"):
            raise ModelError(
                f"face_finder haar needs cv2.CascadeClassifier, which this build of OpenCV {cv2.__version__} "
                "lacks: replace it with opencv-contrib-python-headless, or set face_finder to network"
            )
        path = Path(config.haar_cascade).expanduser() if config.haar_cascade else find_installed_cascade()
        self._cascade, digest = _load_cascade(path)
        self._hashes = {path.name: digest}
        self._window_px = max(self._cascade.getOriginalWindowSize())
        self._min_face_fraction = config.haar_min_face_share
        # OpenCV skips windows whose standard deviation is under 10 gray levels, which includes dim faces.
        self._clahe = cv2.createCLAHE(2.0, (4, 4))

    def model_hashes(self) -> dict[str, str]:
        return dict(self._hashes)

    def find(self, frame: Frame) -> list[FaceBox]:
        """Return one box for each face in an upright image, in descending confidence."""
        scale = min(1.0, self._window_px / (min(frame.width, frame.height) * self._min_face_fraction))
        width, height = max(1, round(frame.width * scale)), max(1, round(frame.height * scale))
        padding = round(min(width, height) * _PADDING_FRACTION)
        equalized = self._clahe.apply(frame.downscale(width, height))
        padded = np.pad(equalized, padding, constant_values=_PADDING_GRAY)
        image_box = Box(-0.5, -0.5, frame.width, frame.height)
        transform = PatchTransform.from_box(image_box, width, height).move_origin(-padding, -padding)
        faces = self._scan_image(padded, transform, 0, _MIN_VOTES)
        if all(face.confidence < _compute_confidence(_CONFIDENT_VOTES) for face in faces):
            for rotation_deg in _ROTATIONS_DEG:
                faces += self._scan_image(padded, transform, rotation_deg, _MIN_ROTATED_VOTES)
        return suppress_non_maxima(faces, score=lambda face: face.confidence, overlaps=_is_duplicate)

    def _scan_image(
        self, gray: Pixels, transform: PatchTransform, rotation_deg: float, min_votes: int
    ) -> list[FaceBox]:
        height, width = gray.shape
        to_unrotated = cv2.getRotationMatrix2D((width / 2, height / 2), rotation_deg, 1)
        if rotation_deg:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            gray = cv2.warpAffine(
                gray, to_unrotated, (width, height), flags=flags, borderValue=(_PADDING_GRAY,)
            )
        rectangles, vote_counts = self._cascade.detectMultiScale2(gray, _SCALE_FACTOR, min_votes - 1)
        faces = []
        for (x, y, side, _), vote_count in zip(
            np.reshape(rectangles, (-1, 4)).tolist(), np.ravel(vote_counts).tolist(), strict=True
        ):
            center = transform.to_image(
                *(to_unrotated @ (x + (side - 1) / 2, y + (side - 1) / 2, 1)).tolist()
            )
            side_px = side * transform.step_x
            faces.append(FaceBox(Box.from_center(center, side_px, side_px), _compute_confidence(vote_count)))
        return faces


def find_installed_cascade() -> Path:
    """Return the path of OpenCV's frontal face cascade.

    Raises:
        ModelError: If it is in none of `CASCADE_DIRECTORIES`.
    """
    for directory in CASCADE_DIRECTORIES:
        if (directory / CASCADE_NAME).is_file():
            return directory / CASCADE_NAME
    raise ModelError(
        f"face_finder haar needs OpenCV's {CASCADE_NAME}, which is not in "
        f"{', '.join(map(str, CASCADE_DIRECTORIES))}: run 'apt install opencv-data', or set haar_cascade"
    )


def _load_cascade(path: Path) -> tuple[Any, str]:
    if not path.is_file():
        raise ModelError(f"haar_cascade {path} does not exist or is not a file")
    cascade = cv2.CascadeClassifier()  # type: ignore[attr-defined, unused-ignore]
    try:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        loaded = cascade.load(str(path))
    except OSError as error:
        raise ModelError(f"cannot read haar_cascade {path}: {error.strerror}") from error
    except cv2.error:
        loaded = False
    if not loaded:
        raise ModelError(f"haar_cascade {path} is corrupt or is not an OpenCV cascade")
    return cascade, digest


def _compute_confidence(vote_count: int) -> float:
    return vote_count / (vote_count + _MIN_VOTES)


def _is_duplicate(candidate: FaceBox, retained: FaceBox) -> bool:
    a, b = candidate.box, retained.box
    width = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    height = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    return max(width, 0) * max(height, 0) / min(a.width * a.height, b.width * b.height) >= _DUPLICATE_OVERLAP
