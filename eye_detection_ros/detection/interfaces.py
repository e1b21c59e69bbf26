"""Extension points for detection methods: detecting faces, and locating the eyes in a face."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.results import Box, Point

# Every face detector reports a square box with the proportions of a Viola-Jones box.
BOX_SIDE_IN_EYE_DISTANCES = 2.7
# Distance from the top of the box to the eyes, as a fraction of its side.
EYE_LINE_IN_BOX = 0.39


class FaceBox(NamedTuple):
    """The output of a `FaceDetector` for one face."""

    box: Box
    """Square and unclipped: it may extend beyond the image."""
    confidence: float


class FaceDetector(Protocol):
    """A replacement for the face proposal network."""

    def find(self, frame: Frame) -> Sequence[FaceBox]:
        """Return the faces in the upright image `frame`, without duplicates."""
        ...

    def model_hashes(self) -> dict[str, str]:
        """Return the SHA-256 of each loaded file, by file name."""
        ...


class LocatedEye(NamedTuple):
    """The output of an `EyeLocator` for one eye, in image pixels."""

    center: Point
    region: Box


class EyeLocator(Protocol):
    """A replacement for the eye network's centers and regions."""

    def locate(self, frame: Frame, face: Box) -> tuple[LocatedEye, LocatedEye]:
        """Return the subject's right and left eye, computed only from `frame` and the box `face`."""
        ...

    def model_hashes(self) -> dict[str, str]:
        """Return the SHA-256 of each loaded file, by file name."""
        ...
