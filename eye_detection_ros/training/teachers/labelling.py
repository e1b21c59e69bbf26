"""Runs the teacher models over a set of images."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from eye_detection_ros.results import ComplexPoint
from eye_detection_ros.training.datasets.corpus import CorpusImage
from eye_detection_ros.training.datasets.teacher_labels import TeacherLabels
from eye_detection_ros.training.teachers.models import GazeTeacher, LandmarkTeacher

_MIN_BOX_SIDE_PX = 24
_FAIRFACE_VIEW_SCALE = 1.6


def label_images(
    images: Iterable[CorpusImage], landmark_teacher: LandmarkTeacher, gaze_teacher: GazeTeacher
) -> TeacherLabels:
    """Label every face of `images` that the landmark teacher detects."""
    entries = []
    for image_index, image in enumerate(images):
        bgr = np.asarray(cv2.imdecode(np.frombuffer(image.encoded, np.uint8), cv2.IMREAD_COLOR))
        for row in range(len(image.rows)):
            view = _get_view(image, row, width=bgr.shape[1], height=bgr.shape[0])
            # Mirroring every second image cancels the teacher's lateral bias over the set.
            face = view and landmark_teacher.predict(bgr, *view, mirrored=image_index % 2 == 1)
            if face:
                gaze, mirrored_gaze = (
                    gaze_teacher.predict(bgr, face, mirrored=flag) for flag in (False, True)
                )
                entries.append(
                    (image.name, row, face, (gaze + mirrored_gaze) / 2, math.dist(gaze, mirrored_gaze))
                )
    names, rows, faces, gazes, gaze_spreads = zip(*entries, strict=True)
    return TeacherLabels(
        image_names=np.array(names),
        row_indices=np.array(rows),
        landmarks=np.array([face.landmarks for face in faces], np.float32),
        head_pose_rad=np.array([face.head_pose_rad for face in faces], np.float32),
        gaze_rad=np.array(gazes, np.float32),
        gaze_spread_rad=np.array(gaze_spreads, np.float32),
        blink_scores=np.array([face.blink_scores for face in faces], np.float32),
    )


def _get_view(image: CorpusImage, row: int, *, width: int, height: int) -> tuple[ComplexPoint, float] | None:
    """Return the center and side of a square around the face, or None if the face is too small."""
    right_x, right_y, left_x, left_y = image.get_numbers("right_x", "right_y", "left_x", "left_y")
    x, y, box_width, box_height = image.get_numbers("box_x", "box_y", "box_width", "box_height", row=row)
    if not math.isnan(right_x):
        right, left = complex(right_x, right_y), complex(left_x, left_y)
        return (right + left) / 2 + 0.4j * abs(left - right), 5 * abs(left - right)
    if not math.isnan(x):
        side_px = max(box_width, box_height)
        center = complex(x + box_width / 2, y + box_height / 2)
        return (center, 2 * side_px) if side_px >= _MIN_BOX_SIDE_PX else None
    scale = _FAIRFACE_VIEW_SCALE if image.set_name.startswith("fairface") else 1.0
    return complex(width / 2, height / 2), scale * height
