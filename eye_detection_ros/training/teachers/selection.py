"""Selects the FairFace images that are worth the teachers' time: rare gaze, head pose and eye state."""

from pathlib import Path

import cv2
import numpy as np

from eye_detection_ros.detection.networks import crop_geometry as geometry
from eye_detection_ros.detection.networks.model import Model
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.training.datasets.corpus import (
    FAIRFACE_IOD_PX,
    FAIRFACE_ORIGIN_PX,
    is_reserved_fairface_image,
    read_corpus_set,
)

_MAX_YAW_RAD = 1.0
# Number of images taken from each end of each ranking.
_HORIZONTAL_GAZE_COUNT = 1500
_VERTICAL_GAZE_COUNT = 1500
_HEAD_POSE_COUNT = 500
_CLOSED_COUNT = 2500
_SHARP_COUNT = 1500


def select_fairface_images(
    fairface_directory: Path, data_directory: Path, network_directory: str
) -> list[str]:
    """Return file names in `fairface_directory`, excluding the images in `fairface.zip`."""
    excluded = {Path(image.name).stem for image in read_corpus_set(data_directory, "fairface")}
    paths = [
        path
        for path in sorted(fairface_directory.glob("*.jpg"))
        if path.stem not in excluded and not is_reserved_fairface_image(path.name)
    ]
    aligner, eye_network = Model(network_directory, "aligner"), Model(network_directory, "eye")
    features = np.array([_measure_face(path, aligner, eye_network) for path in paths])
    face_logit, yaw, pitch, gaze_x, gaze_y, log_error, closed_logit, hidden_logit = features.T
    is_usable = (face_logit > 0) & (hidden_logit < 0) & (np.abs(yaw) < _MAX_YAW_RAD)
    is_sharp = is_usable & (log_error < np.quantile(log_error[is_usable], 0.7))
    is_selected = np.zeros(len(paths), bool)
    for score, is_eligible, count in (
        (closed_logit, is_usable, _CLOSED_COUNT),
        (gaze_y, is_sharp, _VERTICAL_GAZE_COUNT),
        (-gaze_y, is_sharp, _VERTICAL_GAZE_COUNT),
        (gaze_x, is_sharp, _HORIZONTAL_GAZE_COUNT),
        (-gaze_x, is_sharp, _HORIZONTAL_GAZE_COUNT),
        (pitch, is_usable, _HEAD_POSE_COUNT),
        (-pitch, is_usable, _HEAD_POSE_COUNT),
        (-log_error, is_usable, _SHARP_COUNT),
    ):
        ranking = np.argsort(-score, kind="stable")
        is_selected[ranking[(is_eligible & ~is_selected)[ranking]][:count]] = True
    return [path.name for path, selected in zip(paths, is_selected, strict=True) if selected]


def _measure_face(path: Path, aligner: Model, eye_network: Model) -> list[float]:
    """Return the face logit, yaw, pitch, pupil offset (x, y), and the eyes' mean error and state outputs."""
    frame = Frame(np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)))
    face_crop, eye_crop = geometry.ALIGNER, geometry.EYE
    crop = frame.crop(
        face_crop.to_image(FAIRFACE_ORIGIN_PX, FAIRFACE_IOD_PX), face_crop.width, face_crop.height
    )
    face_logit, left_x, left_y, right_x, right_y, log_scale, yaw, pitch = aligner.run_on_crops(crop)[0][:8]
    centers = FAIRFACE_ORIGIN_PX + FAIRFACE_IOD_PX * np.array(
        [complex(left_x, left_y), complex(right_x, right_y)]
    )
    axis = FAIRFACE_IOD_PX * np.exp(np.clip(log_scale, -1, 1))
    crops = [
        frame.crop(eye_crop.to_image(center, axis), eye_crop.width, eye_crop.height) for center in centers
    ]
    outputs = np.mean(eye_network.run_on_crops(*crops), axis=0)
    points = outputs[:10].reshape(5, 2)
    pupil_offset = points[4] - points[:2].mean(axis=0)
    return [face_logit, yaw, pitch, *pupil_offset, *outputs[10:13]]
