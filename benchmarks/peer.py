"""The speed baseline: MediaPipe 0.10.21's Face Mesh with iris, behind this package's interface."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from eye_detection_ros import Box, Eye, EyeState, Face, HeadPose, Lids, Point
from eye_detection_ros.imaging.frame import Pixels

CLOSED_BELOW_ASPECT_RATIO = 0.2
"""The customary threshold on the eye aspect ratio."""

# Landmark indices: iris, outer corner, upper lid (outer first), inner corner, lower lid (inner first).
_RIGHT_EYE = (468, 33, 160, 158, 133, 153, 144)
_LEFT_EYE = (473, 263, 387, 385, 362, 380, 373)
_RIGHT_CHEEK = 234
_LEFT_CHEEK = 454
_FOREHEAD = 10
_CHIN = 152


class MediaPipePeer:
    """Reports `Face`s in this package's pixel convention. An eye's `openness` is its aspect ratio.

    Face Mesh searches every frame in which it tracks fewer than `max_faces` faces.
    """

    def __init__(self, *, max_faces: int = 1) -> None:
        self._solution = importlib.import_module("mediapipe").solutions.face_mesh
        self._max_faces = max_faces
        self._graphs: dict[bool, Any] = {}

    def detect(self, image: Pixels, *, rgb: bool = False) -> list[Face]:
        """Return the faces in a gray, BGR or RGB still, largest first."""
        return self._find_faces(image, still=True, rgb=rgb)

    def track(self, image: Pixels, stamp_ns: int = 0, *, rgb: bool = False) -> list[Face]:
        """Return the faces in the stream's next frame. Face Mesh ignores `stamp_ns`."""
        return self._find_faces(image, still=False, rgb=rgb)

    def compute_meshes(self, rgb_image: Pixels, *, still: bool = False) -> Sequence[Any]:
        """Return Face Mesh's raw result. Timing this call excludes the conversion to `Face`."""
        if still not in self._graphs:
            self._graphs[still] = self._solution.FaceMesh(
                static_image_mode=still, max_num_faces=self._max_faces, refine_landmarks=True
            )
        # MediaPipe copies an array that is writable.
        pixels = rgb_image.view()
        pixels.flags.writeable = False
        return self._graphs[still].process(pixels).multi_face_landmarks or ()

    def reset_stream(self) -> "MediaPipePeer":
        """End the current tracks, and return this peer."""
        if tracker := self._graphs.get(False):
            tracker.reset()
        return self

    def close(self) -> None:
        """Free the graphs. The next frame starts a new stream."""
        while self._graphs:
            self._graphs.popitem()[1].close()

    def _find_faces(self, image: Pixels, *, still: bool, rgb: bool) -> list[Face]:
        meshes = self.compute_meshes(image if rgb else to_rgb(image), still=still)
        height, width = image.shape[:2]
        faces = [build_face(face_id, mesh.landmark, width, height) for face_id, mesh in enumerate(meshes, 1)]
        return sorted(faces, key=lambda face: -face.box.width)


def to_rgb(gray_or_bgr: Pixels) -> Pixels:
    return cv2.cvtColor(gray_or_bgr, cv2.COLOR_GRAY2RGB if gray_or_bgr.ndim == 2 else cv2.COLOR_BGR2RGB)


def decode_to_rgb(encoded: Any) -> Pixels:
    return to_rgb(np.asarray(cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR)))


def message_to_rgb(message: Any) -> Pixels:
    """Return the pixels of a `CompressedImage`, or those of an rgb8 `Image` without a copy."""
    if hasattr(message, "format"):
        return decode_to_rgb(message.data)
    return np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)


def get_iris_centers(mesh: Any, image: Pixels) -> list[tuple[float, float]]:
    """Return only the right and the left iris center, which keeps a timed peer cheap."""
    height, width = image.shape[:2]
    return [_to_pixels(mesh.landmark[eye[0]], width, height)[:2] for eye in (_RIGHT_EYE, _LEFT_EYE)]


def _to_pixels(landmark: Any, width: int, height: int) -> tuple[float, float, float]:
    # MediaPipe's origin is the first pixel's corner, and its depth is in image widths.
    return landmark.x * width - 0.5, landmark.y * height - 0.5, landmark.z * width


def build_face(face_id: int, mesh: Any, width: int, height: int) -> Face:
    """Convert the 478 landmarks in `mesh`, which are relative to an image of `width` x `height`."""

    def get_point(index: int) -> tuple[float, float, float]:
        return _to_pixels(mesh[index], width, height)

    right, left = (
        _build_eye([Point(*get_point(index)[:2]) for index in eye]) for eye in (_RIGHT_EYE, _LEFT_EYE)
    )
    right_cheek, left_cheek, forehead, chin = map(get_point, (_RIGHT_CHEEK, _LEFT_CHEEK, _FOREHEAD, _CHIN))
    side = math.dist(right_cheek, left_cheek)
    box = Box.from_center(((forehead[0] + chin[0]) / 2, (forehead[1] + chin[1]) / 2), side, side)
    across = [to - start for start, to in zip(right_cheek, left_cheek, strict=True)]
    yaw = -math.asin(across[2] / side)
    depth = (forehead[2] - chin[2]) / math.dist(forehead, chin)
    pitch = math.atan2(depth / math.cos(yaw), math.sqrt(max(1 - (depth / math.cos(yaw)) ** 2, 0.0)))
    return Face(face_id, box, 1.0, right, left, HeadPose(yaw, pitch, math.atan2(across[1], across[0])))


def _build_eye(points: list[Point]) -> Eye:
    iris, outer, upper_outer, upper_inner, inner, lower_inner, lower_outer = points
    span = math.dist(outer, inner)
    ratio = (math.dist(upper_outer, lower_outer) + math.dist(upper_inner, lower_inner)) / (2 * span)
    lids = Lids(
        outer, inner, _get_midpoint(upper_outer, upper_inner), _get_midpoint(lower_outer, lower_inner)
    )
    state = EyeState.CLOSED if ratio < CLOSED_BELOW_ASPECT_RATIO else EyeState.OPEN
    return Eye(
        iris, Box.from_center(_get_midpoint(outer, inner), span, span * ratio), state, ratio, 1.0, lids
    )


def _get_midpoint(one: Point, other: Point) -> Point:
    return Point((one.x + other.x) / 2, (one.y + other.y) / 2)
