"""The label files that the teacher models write, one per set of faces."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eye_detection_ros.errors import InputError
from eye_detection_ros.files import write_atomically
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.results import ComplexPoint

FACE_SETS = ("fairface", "muct", "london", "head_pose", "sunglasses", "masked_scenes", "web_faces")
FAIRFACE_EXTRA_SET = "fairface_extra"
"""Images selected from the full FairFace training split, which is a directory and not a zip."""

# Indices into the landmark axis of `TeacherLabels.landmarks`. Lids run from the outer to the inner corner.
UPPER_LID = slice(0, 9)
LOWER_LID = slice(9, 18)
IRIS_CENTER = 18
MOUTH_CORNER = 19
NOSE_TIP = 20


@dataclass(frozen=True)
class TeacherLabels:
    """One entry per face that the landmark teacher found."""

    image_names: Pixels
    row_indices: Pixels
    """The face's index among its image's rows of `labels.csv`."""
    landmarks: Pixels
    """Shape (faces, image-left and image-right side, landmarks, x y depth), in image pixels."""
    head_pose_rad: Pixels
    """Yaw and pitch, as in `HeadPose`."""
    gaze_rad: Pixels
    """Yaw and pitch with the signs of `Gaze`, in an image rotated so that the eye line is horizontal."""
    gaze_spread_rad: Pixels
    """Difference between the image's and its mirror image's gaze, of which `gaze_rad` is the mean."""
    blink_scores: Pixels
    """The landmark teacher's blink coefficient for the image-left and the image-right eye."""

    def save(self, labels_directory: Path, set_name: str) -> None:
        with write_atomically(get_labels_path(labels_directory, set_name)) as partial_path:
            np.savez_compressed(
                partial_path,
                image_names=self.image_names,
                row_indices=self.row_indices,
                landmarks=self.landmarks,
                head_pose_rad=self.head_pose_rad,
                gaze_rad=self.gaze_rad,
                gaze_spread_rad=self.gaze_spread_rad,
                blink_scores=self.blink_scores,
            )

    @classmethod
    def load(cls, labels_directory: Path, set_name: str) -> "TeacherLabels":
        """Raises `InputError` if the file of `set_name` is missing or incomplete."""
        path = get_labels_path(labels_directory, set_name)
        try:
            with np.load(path) as arrays:
                return cls(
                    image_names=arrays["image_names"],
                    row_indices=arrays["row_indices"],
                    landmarks=arrays["landmarks"],
                    head_pose_rad=arrays["head_pose_rad"],
                    gaze_rad=arrays["gaze_rad"],
                    gaze_spread_rad=arrays["gaze_spread_rad"],
                    blink_scores=arrays["blink_scores"],
                )
        except (OSError, KeyError) as error:
            raise InputError(f"cannot read the teacher labels {path} (see scripts/train): {error}") from error


def get_labels_path(labels_directory: Path, set_name: str) -> Path:
    return labels_directory / f"{set_name}.npz"


def compute_face_frame(landmarks: Pixels) -> tuple[ComplexPoint, ComplexPoint]:
    """Return the midpoint between the eyes, and the vector of one frontal IOD along the eye line."""
    centers = landmarks[:, UPPER_LID][:, [0, -1]].mean(axis=1).astype(float)
    eye_line = centers[1] - centers[0]
    direction = complex(*eye_line[:2]) / math.hypot(*eye_line[:2])
    return complex(*centers.mean(axis=0)[:2]), float(np.linalg.norm(eye_line)) * direction
