"""Builds a `TrainingDataset` from a user's labelled images. The current networks supply missing labels."""

import math
from pathlib import Path

import cv2
import numpy as np
import torch

from eye_detection_ros.config import Config
from eye_detection_ros.detection.factory import DetectorComponents
from eye_detection_ros.detection.networks.aligner import Alignment
from eye_detection_ros.detection.networks.crop_geometry import PUPIL
from eye_detection_ros.detection.postprocessing import estimate_gaze, rotate_gaze
from eye_detection_ros.errors import InputError
from eye_detection_ros.imaging.compressed import read_image
from eye_detection_ros.imaging.frame import Frame, Pixels
from eye_detection_ros.labels import read_labels
from eye_detection_ros.labels.records import LabelledFace
from eye_detection_ros.results import ComplexPoint, EyeState
from eye_detection_ros.training.datasets.image_store import ImageStore
from eye_detection_ros.training.datasets.records import (
    PUBLISHED_WEIGHT,
    FaceRecord,
    FaceTable,
    TrainingDataset,
)

# The part of an image that is stored around a face, and the part that is erased to make a background.
_CONTEXT_RADIUS_IOD = 4.0
_HEAD_RADIUS_IOD = 2.0
# The aligner's estimate is used if it is this close to the labelled pupils.
_MAX_DISAGREEMENT_IOD = 0.25
# Weight of the current network's gaze, where there is no gaze label.
_PREDICTED_GAZE_WEIGHT = 0.5
# Faces and backgrounds are downscaled to these sizes, so that memory does not depend on the resolution.
_MAX_IOD_PX = 80
_MAX_BACKGROUND_SIDE_PX = 320
_MAX_BACKGROUND_COUNT = 2000


def load_user_dataset(labels_path: Path, config: Config, device: torch.device) -> TrainingDataset:
    """Raises `InputError` if the labels cannot be read, are not keyed by image, or locate no face."""
    labelled_frames, components = read_labels(labels_path), DetectorComponents(config)
    images: list[Pixels] = []
    records: list[FaceRecord] = []
    backgrounds: list[Pixels] = []
    background_period = math.ceil(len(labelled_frames) / _MAX_BACKGROUND_COUNT)
    for index, labelled in enumerate(labelled_frames):
        if labelled.image is None:
            raise InputError(f"{labels_path} must have an `image` column to train on, not stamps or indices")
        frame = Frame(read_image(labelled.image, max_pixels=config.max_image_pixels).gray())
        faces = [record for face in labelled.faces if (record := _build_record(face, frame, components))]
        if len(faces) == len(labelled.faces) and index % background_period == 0:
            backgrounds.append(_erase_heads(frame, faces))
        for record in faces:
            record.image_index = len(images)
            images.append(_extract_face_image(frame, record))
            records.append(record)
    if not records or not backgrounds:
        raise InputError(f"{labels_path} has no face to train on: label both pupil centers of some faces")
    return TrainingDataset(
        ImageStore(images + backgrounds, device),
        FaceTable.from_records(records, device),
        {"user": torch.arange(len(records), device=device)},
        len(images) + torch.arange(len(backgrounds), device=device),
    )


def _locate_face(
    pupils: list[ComplexPoint], frame: Frame, components: DetectorComponents
) -> Alignment | None:
    """Return the face at two labelled `pupils`, or without them the largest face."""
    if len(pupils) < 2:
        detections = components.face_search.find_faces(frame)
        return detections[0].alignment if detections else None
    left, right = pupils
    face = components.aligner.align(frame, (left + right) / 2, right - left, min_confidence=0.0)
    disagreement_iod = max(abs(face.image_left - left), abs(face.image_right - right)) / abs(face.axis)
    if face.confidence > 0.5 and disagreement_iod < _MAX_DISAGREEMENT_IOD:
        return face
    return Alignment(1.0, left, right, right - left, math.nan, math.nan)


def _build_record(label: LabelledFace, frame: Frame, components: DetectorComponents) -> FaceRecord | None:
    eyes = [label.right_eye, label.left_eye][:: -1 if components.config.mirrored else 1]
    face = _locate_face([complex(*eye.center) for eye in eyes if eye.center], frame, components)
    if face is None:
        return None
    origin, axis = face.origin, face.axis

    def to_face(*points: ComplexPoint) -> Pixels:
        return np.array([(point - origin) / axis for point in points])

    record = FaceRecord(
        0,
        origin,
        axis,
        face_points=np.array(face.face_points),
        position_weight=1.0,
        pose=np.array([face.yaw_rad, face.pitch_rad]),
        has_state_labels=all(eye.state for eye in eyes),
    )
    record.landmarks += (to_face(face.image_left, face.image_right) - [-0.5, 0.5])[:, None]
    if not math.isnan(face.yaw_rad):
        if label.gaze:
            record.gaze = np.array(rotate_gaze(label.gaze, axis.conjugate()))
            record.gaze_weight = PUBLISHED_WEIGHT
        else:
            predictions = components.eye_network.predict(frame, (face.image_left, face.image_right), axis)
            record.gaze, record.gaze_weight = (
                np.array(estimate_gaze(face, predictions)),
                _PREDICTED_GAZE_WEIGHT,
            )
    for side, eye in enumerate(eyes):
        if eye.center:
            record.landmarks[side, PUPIL] = to_face(complex(*eye.center))[0]
            record.pupil_weight[side], record.hidden[side] = PUBLISHED_WEIGHT, 0
        if eye.lids:
            lids = to_face(*(complex(*point) for point in eye.lids))
            record.landmarks[side, :PUPIL] = [*np.sort(lids[:2]), *lids[2:]]
            record.lid_weight[side] = PUBLISHED_WEIGHT
        if eye.state:
            record.hidden[side] = eye.state == EyeState.HIDDEN
            record.closed[side] = eye.state == EyeState.CLOSED
    return record


def _extract_face_image(frame: Frame, record: FaceRecord) -> Pixels:
    """Return the region around the face, and convert `record` to that region's coordinates."""
    step = max(abs(record.axis) / _MAX_IOD_PX, 1.0)
    radius, x, y = _CONTEXT_RADIUS_IOD * abs(record.axis), record.origin.real, record.origin.imag
    left, top = max(round(x - radius), 0), max(round(y - radius), 0)
    width, height = min(x + radius, frame.width) - left, min(y + radius, frame.height) - top
    if min(width, height) < step:
        raise InputError(
            f"a face is labelled at ({x:.0f}, {y:.0f}), outside its {frame.width}x{frame.height} image"
        )
    record.origin, record.axis = (record.origin - complex(left, top)) / step, record.axis / step
    return frame.crop((step, 0, left, 0, step, top), int(width / step), int(height / step))


def _erase_heads(frame: Frame, faces: list[FaceRecord]) -> Pixels:
    """Return the downscaled frame without `faces`. The camera's own background gives the best negatives."""
    scale = min(_MAX_BACKGROUND_SIDE_PX / max(frame.width, frame.height), 1.0)
    gray = frame.downscale(max(round(frame.width * scale), 1), max(round(frame.height * scale), 1))
    level = float(gray.mean())
    for face in faces:
        center = (face.origin + 0.4j * face.axis) * scale
        radius = round(_HEAD_RADIUS_IOD * abs(face.axis) * scale)
        cv2.circle(gray, (round(center.real), round(center.imag)), radius, (level,), -1)
    return gray
