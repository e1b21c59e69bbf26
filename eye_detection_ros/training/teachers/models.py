"""The teacher models: MediaPipe's Face Landmarker, and Intel's gaze network."""

import importlib
import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from eye_detection_ros.detection.networks.crop_geometry import CropGeometry
from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.results import ComplexPoint
from eye_detection_ros.training.datasets.teacher_labels import UPPER_LID, compute_face_frame

# Mesh vertex indices of the upper lid, lower lid, iris center, mouth corner and nose tip.
_IMAGE_LEFT_VERTICES = (33, 246, 161, 160, 159, 158, 157, 173, 133, 33, 7, 163, 144, 145, 153, 154, 155, 133)
_IMAGE_RIGHT_VERTICES = (
    263,
    466,
    388,
    387,
    386,
    385,
    384,
    398,
    362,
    263,
    249,
    390,
    373,
    374,
    380,
    381,
    382,
    362,
)
_VERTICES = ((*_IMAGE_LEFT_VERTICES, 468, 61, 4), (*_IMAGE_RIGHT_VERTICES, 473, 291, 4))
_BLINK_CATEGORIES = ("eyeBlinkRight", "eyeBlinkLeft")
_LANDMARKER_CROP = CropGeometry(256, 256, 256.0, 127.5, 127.5)
_MIN_DETECTION_CONFIDENCE = 0.2
# One unit is the crop's side.
_GAZE_CROP = CropGeometry(60, 60, 60.0, 29.5, 29.5)
_EYE_CROP_EYE_WIDTHS = 1.8


class LandmarkResult(NamedTuple):
    """See `TeacherLabels`."""

    landmarks: Pixels
    head_pose_rad: Pixels
    blink_scores: Pixels


class LandmarkTeacher:
    """MediaPipe's Face Landmarker."""

    def __init__(self, teacher_directory: Path) -> None:
        self._mediapipe = importlib.import_module("mediapipe")
        tasks = self._mediapipe.tasks
        options = tasks.vision.FaceLandmarkerOptions(
            base_options=tasks.BaseOptions(model_asset_path=str(teacher_directory / "face_landmarker.task")),
            min_face_detection_confidence=_MIN_DETECTION_CONFIDENCE,
            output_face_blendshapes=True,
            output_facial_transformation_matrixes=True,
        )
        self._landmarker = tasks.vision.FaceLandmarker.create_from_options(options)

    def predict(
        self, bgr: Pixels, center: ComplexPoint, side_px: float, *, mirrored: bool
    ) -> LandmarkResult | None:
        """Label the face in a square of `bgr`. With `mirrored`, the teacher sees its mirror image."""
        to_image = np.reshape(_LANDMARKER_CROP.to_image(center, side_px, mirrored=mirrored), (2, 3))
        size = (_LANDMARKER_CROP.width, _LANDMARKER_CROP.height)
        crop = cv2.warpAffine(bgr, to_image, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
        image = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, cv2.cvtColor(crop, cv2.COLOR_BGR2RGB))
        result = self._landmarker.detect(image)
        if not result.face_landmarks:
            return None
        mesh, sign = result.face_landmarks[0], -1 if mirrored else 1
        normalized = np.array([[(mesh[i].x, mesh[i].y, mesh[i].z) for i in side] for side in _VERTICES])
        # MediaPipe measures from the corner of the first pixel.
        landmarks = (normalized - (0.5, 0.5, 0)) * side_px * (sign, 1, 1) + (center.real, center.imag, 0)
        scores = {category.category_name: category.score for category in result.face_blendshapes[0]}
        return LandmarkResult(
            landmarks[::sign],
            _compute_head_pose(result.facial_transformation_matrixes[0]) * (sign, 1),
            np.array([scores[name] for name in _BLINK_CATEGORIES])[::sign],
        )

    def close(self) -> None:
        self._landmarker.close()


def _compute_head_pose(transform: Pixels) -> Pixels:
    """Return yaw and pitch relative to the line of sight. `transform` has y up and z towards the camera."""
    to_camera = -transform[:3, 3] / np.linalg.norm(transform[:3, 3])
    lateral, _, forward = (transform[:3, :3] / np.linalg.norm(transform[:3, 0])).T
    right = lateral - to_camera * (lateral @ to_camera)
    right /= np.linalg.norm(right)
    return np.array(_to_angles(forward @ right, forward @ np.cross(to_camera, right), forward @ to_camera))


def _to_angles(right: float, up: float, towards_camera: float) -> tuple[float, float]:
    return math.atan2(-right, towards_camera), math.atan2(up, math.hypot(right, towards_camera))


class GazeTeacher:
    """Intel's `gaze-estimation-adas-0002`.

    It is given the Face Landmarker's head pose, which lowers its validation error from 5.4 to 4.7 degrees
    compared with Intel's own head pose network.
    """

    def __init__(self, teacher_directory: Path) -> None:
        settings = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        core = importlib.import_module("openvino").Core()
        self._network = core.compile_model(
            teacher_directory / "gaze-estimation-adas-0002.xml", "CPU", settings
        )

    def predict(self, bgr: Pixels, face: LandmarkResult, *, mirrored: bool) -> Pixels:
        """Return yaw and pitch in radians, as in `TeacherLabels.gaze_rad`."""
        _, axis = compute_face_frame(face.landmarks)
        sign = -1 if mirrored else 1

        def crop_eye(outer: ComplexPoint, inner: ComplexPoint) -> Pixels:
            side = _EYE_CROP_EYE_WIDTHS * abs(outer - inner) * axis / abs(axis)
            to_image = np.reshape(_GAZE_CROP.to_image((outer + inner) / 2, side, mirrored=mirrored), (2, 3))
            size, flags = (_GAZE_CROP.width, _GAZE_CROP.height), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            crop = cv2.warpAffine(bgr, to_image, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
            return crop.transpose(2, 0, 1)[None].astype(np.float32)

        image_left, image_right = (face.landmarks[:, UPPER_LID][:, [0, -1], :2] @ (1, 1j))[::sign]
        yaw_deg, pitch_deg = np.degrees(face.head_pose_rad)
        inputs = {
            "left_eye_image": crop_eye(*image_left),
            "right_eye_image": crop_eye(*image_right),
            # Intel's angles have the opposite signs to `HeadPose`.
            "head_pose_angles": np.array([[-sign * yaw_deg, -pitch_deg, 0]], np.float32),
        }
        right, up, away = self._network(inputs)[0][0].tolist()
        return np.array(_to_angles(sign * right, up, -away))
