"""The accuracy peer: MediaPipe's Face Landmarker, followed by Intel's gaze network."""

import cmath
import importlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.peer import build_face, to_rgb
from eye_detection_ros import Eye, EyeState, Face, Gaze, HeadPose
from eye_detection_ros.imaging.frame import Pixels

MIN_CLOSED_BLINK_SCORE = 0.5
_INTEL_CROP_PX = 60
# The side of Intel's eye crops, in eye widths.
_EYE_CROP_SCALE = 1.8
_MAX_FRAME_GAP_NS = 5_000_000_000


def load_intel_network(model_dir: Path, name: str) -> Any:
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    return importlib.import_module("openvino").Core().compile_model(model_dir / f"{name}.xml", "CPU", options)


def _estimate_gaze(network: Any, bgr: Pixels, face: Face) -> Gaze:
    """Run Intel's gaze `network` on eye crops from which the head's roll is removed."""
    corners = [
        (complex(*eye.lids.outer), complex(*eye.lids.inner)) for eye in (face.right_eye, face.left_eye)
    ]
    rotation = cmath.rect(1, cmath.phase(corners[1][0] - corners[0][0]))
    image_left, image_right = (
        _crop_square(bgr, (outer + inner) / 2, _EYE_CROP_SCALE * abs(outer - inner) * rotation)
        for outer, inner in corners
    )
    # The Landmarker's pose gives a lower error than Intel's head pose network. Intel's signs are opposite.
    angles_deg = -np.degrees([[face.head_pose.yaw_rad, face.head_pose.pitch_rad, 0]], dtype=np.float32)
    inputs = {"left_eye_image": image_left, "right_eye_image": image_right, "head_pose_angles": angles_deg}
    right, up, away = network(inputs)[0][0].tolist()
    lateral = complex(right, -up) * rotation
    return Gaze(*_to_angles(lateral.real, -lateral.imag, -away))


def _to_angles(right: float, up: float, towards_camera: float) -> tuple[float, float]:
    return math.atan2(-right, towards_camera), math.atan2(up, math.hypot(right, towards_camera))


def _crop_square(bgr: Pixels, center: complex, side: complex) -> Pixels:
    """Return an NCHW batch of one crop, sampled at twice its size to limit aliasing."""
    size = 2 * _INTEL_CROP_PX
    step = side / size
    corner = center - step * (1 + 1j) * (size - 1) / 2
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(bgr, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.dnn.blobFromImage(cv2.resize(crop, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


class LandmarkerPeer:
    """Reports `Face`s in this package's conventions. An eye is closed by its blink score, and never hidden.

    Args:
        model_dir: The directory that holds `face_landmarker.task` and Intel's gaze network.
        max_faces: The Landmarker searches every frame in which it tracks fewer faces than this.
        with_gaze: Whether to run Intel's gaze network on each face.
    """

    def __init__(self, model_dir: Path, *, max_faces: int = 1, with_gaze: bool = True) -> None:
        self._mediapipe = importlib.import_module("mediapipe")
        self._model_path = model_dir / "face_landmarker.task"
        self._max_faces = max_faces
        self._gaze_network = load_intel_network(model_dir, "gaze-estimation-adas-0002") if with_gaze else None
        self._landmarkers: dict[str, Any] = {}
        self._last_stamp_ns = 0

    def detect(self, image: Pixels) -> list[Face]:
        """Return the faces in a gray or BGR still, largest first."""
        return self._build_faces(self._get_landmarker("IMAGE").detect(self._wrap_image(image)), image)

    def track(self, image: Pixels, stamp_ns: int) -> list[Face]:
        """Return the faces in the stream's next frame. A gap in `stamp_ns` starts a new stream."""
        landmarker, stamp_ms = self._get_landmarker("VIDEO"), stamp_ns // 10**6
        if stamp_ns - self._last_stamp_ns > _MAX_FRAME_GAP_NS:
            # The Landmarker has no reset, but a blank frame ends its tracks.
            landmarker.detect_for_video(self._wrap_image(np.zeros((64, 64), np.uint8)), stamp_ms - 1)
        self._last_stamp_ns = stamp_ns
        return self._build_faces(landmarker.detect_for_video(self._wrap_image(image), stamp_ms), image)

    def close(self) -> None:
        while self._landmarkers:
            self._landmarkers.popitem()[1].close()

    def _get_landmarker(self, mode: str) -> Any:
        if mode not in self._landmarkers:
            tasks = self._mediapipe.tasks
            options = tasks.vision.FaceLandmarkerOptions(
                tasks.BaseOptions(model_asset_path=str(self._model_path)),
                running_mode=tasks.vision.RunningMode[mode],
                num_faces=self._max_faces,
                output_face_blendshapes=True,
                output_facial_transformation_matrixes=True,
            )
            self._landmarkers[mode] = tasks.vision.FaceLandmarker.create_from_options(options)
        return self._landmarkers[mode]

    def _wrap_image(self, image: Pixels) -> Any:
        return self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, to_rgb(image))

    def _build_faces(self, result: Any, image: Pixels) -> list[Face]:
        faces: list[Face] = []
        for landmarks, blendshapes, matrix in zip(
            result.face_landmarks, result.face_blendshapes, result.facial_transformation_matrixes, strict=True
        ):
            face = build_face(len(faces) + 1, landmarks, image.shape[1], image.shape[0])
            scores = {shape.category_name: shape.score for shape in blendshapes}
            face = replace(
                face,
                right_eye=_apply_blink_score(face.right_eye, scores["eyeBlinkRight"]),
                left_eye=_apply_blink_score(face.left_eye, scores["eyeBlinkLeft"]),
                head_pose=_compute_head_pose(matrix, face.head_pose.roll_rad),
            )
            if self._gaze_network:
                bgr = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image
                face = replace(face, gaze=_estimate_gaze(self._gaze_network, bgr, face))
            faces.append(face)
        return sorted(faces, key=lambda face: -face.box.width)


def _apply_blink_score(eye: Eye, score: float) -> Eye:
    state = EyeState.CLOSED if score >= MIN_CLOSED_BLINK_SCORE else EyeState.OPEN
    return replace(eye, state=state, openness=1 - score)


def _compute_head_pose(matrix: Pixels, roll_rad: float) -> HeadPose:
    """Return the pose relative to the line of sight. `matrix` has y up and z towards the camera."""
    to_camera = -matrix[:3, 3] / np.linalg.norm(matrix[:3, 3])
    up = np.cross(to_camera, matrix[:3, 0])
    up /= np.linalg.norm(up)
    forward = matrix[:3, 2]
    return HeadPose(
        *_to_angles(forward @ np.cross(up, to_camera), forward @ up, forward @ to_camera), roll_rad
    )
