"""Subsets of faces by head yaw, lighting, glasses and eye state."""

import math
from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.scenes import Portrait
from benchmarks.accuracy.trial import Samples, has_pupils, to_portrait
from benchmarks.papers.scoring import Case, detect_cases
from benchmarks.peer import MediaPipePeer
from eye_detection_ros import Box
from eye_detection_ros.detection.interfaces import FaceDetector
from eye_detection_ros.training.datasets.corpus import CorpusImage

_YAWS_DEG = (0, 15, 30, 45)
_MAX_PITCH_DEG = 15
_MAX_GROUP_SIZE = 300
_MAX_DIM_GRAY = 90
_MIN_SIDE_LIGHT_RATIO = 1.4
_MAX_CLOSED_ASPECT_RATIO = 0.15


def build_groups(
    samples: Samples,
    pose_images: list[CorpusImage],
    cases: list[Case],
    detector: FaceDetector,
    peer: MediaPipePeer | None,
) -> Iterator[tuple[str, list[Case]]]:
    """Yield each group's title and cases. The yaw and closed-eye groups need `peer`, which labels them."""
    if peer:
        for yaw_deg in _YAWS_DEG:
            yield f"Yaw {yaw_deg}°", detect_cases(detector, _label_poses(samples, pose_images, yaw_deg, peer))
    lighting = {case: _classify_lighting(case.portrait) for case in cases}
    for title in ("Even light", "Side light", "Dim light"):
        yield title, [case for case in cases if lighting[case] == title]
    images = [
        image for name in ("muct", "web_faces") for image in samples.read_held_out(name) if has_pupils(image)
    ]
    for title, flag in (("No glasses", "0"), ("Glasses", "1")):
        selected = samples.subsample(
            [image for image in images if image.rows[0]["glasses"] == flag], _MAX_GROUP_SIZE
        )
        yield title, detect_cases(detector, map(to_portrait, selected))
    if peer:
        yield "Closed eyes", [case for case in cases if _has_closed_eyes(case.portrait, peer)]


def _label_poses(
    samples: Samples, pose_images: list[CorpusImage], yaw_deg: int, peer: MediaPipePeer
) -> Iterator[Portrait]:
    """Neither method trains on the head pose set, so every subject in it can be used."""
    images = [
        image
        for image in pose_images
        if abs(image.get_numbers("pan_deg")[0]) == yaw_deg
        and abs(image.get_numbers("tilt_deg")[0]) <= _MAX_PITCH_DEG
    ]
    for image in samples.subsample(images):
        gray = image.decode_gray()
        for face in peer.detect(gray):
            if Box(*image.get_numbers("box_x", "box_y", "box_width", "box_height")).contains(face.box.center):
                yield Portrait(gray, np.array([face.right_eye.center, face.left_eye.center]))


def _classify_lighting(portrait: Portrait) -> str:
    x_iod, y_iod = portrait.compute_face_coordinates()
    is_face = (np.abs(x_iod) < 0.8) & (np.abs(y_iod - 0.3) < 0.6)
    darker, brighter = sorted(
        float(portrait.image[is_face & half].mean()) for half in (x_iod < 0, x_iod >= 0)
    )
    if (darker + brighter) / 2 < _MAX_DIM_GRAY:
        return "Dim light"
    return "Side light" if brighter > darker * _MIN_SIDE_LIGHT_RATIO else "Even light"


def _has_closed_eyes(portrait: Portrait, peer: MediaPipePeer) -> bool:
    ratios = [max(face.right_eye.openness, face.left_eye.openness) for face in peer.detect(portrait.image)]
    return min(ratios, default=math.inf) < _MAX_CLOSED_ASPECT_RATIO
