"""Completes and denoises the eye labels with a trained network, which sees each eye without augmentation."""

import math

import torch
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import (
    CLOSED,
    EYE,
    EYE_WIDTH_IOD,
    HIDDEN,
    LEFT_CORNER,
    LOG_ERROR,
    LOWER_LID,
    PUPIL,
    RIGHT_CORNER,
    UPPER_LID,
)
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import CropTransform, rotate
from eye_detection_ros.training.datasets.records import (
    PUBLISHED_WEIGHT,
    FaceTable,
    TrainingDataset,
    compute_gaps,
)
from eye_detection_ros.training.networks import Network
from eye_detection_ros.training.tasks.eye import get_eye_center, select_eye, swap_mirrored_corners

_BATCH_SIZE = 256
_MIN_CONFIDENCE = 0.85
_MAX_DISAGREEMENT = 0.5
# Weight of an existing model label against the network's, if the two are within the distance.
_EXISTING_LABEL_WEIGHT = 0.3
_MAX_LABEL_DISTANCE_IOD = 0.06
# Eyelid gaps as the network measures them. It mistakes thick lashes for a gap.
_NARROW_GAP_IOD = 0.085
_LASH_GAP_IOD = 0.07
_SLIT_GAP_IOD = 0.045
_MIN_OPEN_GAP_IOD = 0.035
_CLOSED_GAP_IOD = 0.025


@torch.no_grad()
def relabel_faces(dataset: TrainingDataset, network: Network, *, override_states: bool) -> None:
    """Update `dataset` in place, and add the groups that training oversamples.

    With `override_states`, `network` replaces a state that it contradicts, except in faces that have
    `has_state_labels`.
    """
    faces = dataset.faces
    crop_rows = faces.is_eye_crop.nonzero().flatten()
    for _ in range(2 if len(crop_rows) else 0):
        _reframe_eye_crops(faces, crop_rows, _predict_eyes(dataset, network, crop_rows, 0, signs=(1,))[0])
    has_apparent_gap = torch.zeros_like(faces.is_eye_crop)
    for side, has_eye in enumerate((torch.ones_like(faces.is_eye_crop), ~faces.is_eye_crop)):
        rows = has_eye.nonzero().flatten()
        if len(rows):
            eyes = select_eye(faces[rows], torch.full_like(rows, side))
            landmarks, probabilities = _predict_eyes(dataset, network, rows, side, signs=(1, -1))
            has_apparent_gap[rows] |= _update_states(
                eyes, probabilities, compute_gaps(landmarks), override_states
            )
            _update_landmarks(eyes, landmarks)
            for name in ("landmarks", "lid_weight", "pupil_weight", "closed", "hidden"):
                getattr(faces, name)[rows, side] = getattr(eyes, name)[:, 0]
    faces.gaze_weight *= ((faces.hidden == 0) & (faces.closed != 1)).any(1)
    dataset.groups |= _find_rare_groups(faces, has_apparent_gap)


def _update_states(eyes: FaceTable, probabilities: Tensor, gaps: Tensor, override_states: bool) -> Tensor:
    """Return which eyes are labelled closed although the network measures a gap."""
    closed = eyes.closed[:, 0]
    is_published_closed = eyes.is_eye_crop & (closed == 1)
    for labels, probability in zip((closed, eyes.hidden[:, 0]), probabilities.unbind(1), strict=True):
        prediction = probability.round().where((probability - 0.5).abs() > _MIN_CONFIDENCE - 0.5, torch.nan)
        is_contradicted = ((labels - probability).abs() > _MAX_DISAGREEMENT) & override_states
        labels.copy_(prediction.where((labels.isnan() | is_contradicted) & ~eyes.has_state_labels, labels))
    if override_states:
        # A dark slit may be a closed eye's lashes, and an apparently closed eye may be downcast.
        is_unproven = (closed == 0) & (is_published_closed | (gaps < _SLIT_GAP_IOD))
        is_unproven |= (closed == 1) & ~eyes.is_eye_crop
        closed[is_unproven & ~eyes.has_state_labels] = torch.nan
        closed[is_published_closed & (gaps < _LASH_GAP_IOD)] = 1
    return (closed == 1) & (gaps > _CLOSED_GAP_IOD) & (is_published_closed | eyes.has_state_labels)


def _update_landmarks(eyes: FaceTable, predicted: Tensor) -> None:
    existing, lid_weight, pupil_weight = eyes.landmarks[:, 0], eyes.lid_weight[:, 0], eyes.pupil_weight[:, 0]
    is_closed, is_visible = eyes.closed[:, 0] == 1, eyes.hidden[:, 0] == 0
    # The landmark teacher cannot read closed eyes.
    is_plausible = (existing - predicted).norm(dim=2) < _MAX_LABEL_DISTANCE_IOD
    weights = _EXISTING_LABEL_WEIGHT * is_plausible * ((lid_weight > 0) & ~is_closed)[:, None]
    weights[lid_weight == PUBLISHED_WEIGHT, :PUPIL] = 1.0
    weights[pupil_weight == PUBLISHED_WEIGHT, PUPIL] = 1.0
    landmarks = torch.lerp(predicted, existing, weights[..., None])
    gaps = compute_gaps(landmarks)
    new_gaps = torch.where(eyes.closed[:, 0] == 0, gaps.clamp(min=_MIN_OPEN_GAP_IOD), gaps * ~is_closed)
    half_change = (new_gaps - gaps) / 2 * (lid_weight != PUBLISHED_WEIGHT)
    landmarks[:, UPPER_LID, 1] -= half_change
    landmarks[:, LOWER_LID, 1] += half_change
    existing[is_visible] = landmarks[is_visible]
    for weight in (lid_weight, pupil_weight):
        weight.copy_(weight.maximum(0.5 * is_visible))


def _find_rare_groups(faces: FaceTable, has_apparent_gap: Tensor) -> dict[str, Tensor]:
    is_visible = (faces.hidden == 0).all(1) & ~faces.is_eye_crop
    is_open = is_visible & (faces.closed == 0).all(1)
    is_narrow = is_open & (compute_gaps(faces.landmarks).mean(1) < _NARROW_GAP_IOD)
    has_gaze = is_open & (faces.gaze_weight > 0.5)
    gaze_yaw_deg, gaze_pitch_deg = (faces.gaze * (180 / math.pi)).unbind(1)
    head_yaw_deg, head_pitch_deg = (faces.pose * (180 / math.pi)).unbind(1)
    masks = {
        "closed_faces": is_visible & (faces.closed == 1).all(1),
        "closed_slits": has_apparent_gap,
        "narrow_faces": is_narrow,
        "labelled_open": is_open & faces.has_state_labels,
        "labelled_hidden": (faces.hidden == 1).any(1) & faces.has_state_labels,
        "gaze_sideways": has_gaze & ((gaze_yaw_deg - head_yaw_deg).abs() > 12) & (gaze_yaw_deg.abs() > 8),
        "gaze_up": has_gaze & (gaze_pitch_deg > 7),
        "gaze_down": has_gaze & (gaze_pitch_deg < -10) & ~is_narrow,
        "head_up": head_pitch_deg > 15,
        "head_down": head_pitch_deg < -20,
        "head_turned": head_yaw_deg.abs() > 40,
    }
    return {name: mask.nonzero().flatten() for name, mask in masks.items()}


def _predict_eyes(
    dataset: TrainingDataset, network: Network, rows: Tensor, side: int, *, signs: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    """Return the landmarks and (closed, hidden) probabilities, averaged over the x scales `signs`."""
    landmarks, probabilities = [], []
    for batch_rows in torch.split(rows, _BATCH_SIZE):
        eyes = select_eye(dataset.faces[batch_rows], torch.full_like(batch_rows, side))
        u, v = get_eye_center(eyes)
        one = torch.ones_like(u)
        view_landmarks, view_probabilities = [], []
        for sign in signs:
            transform = CropTransform(u, v, 0 * one, sign * one, one)
            outputs = network(CropBatch.sample(dataset, eyes, transform, EYE).gray)
            points = swap_mirrored_corners(outputs[:, :LOG_ERROR].view(-1, 5, 2), transform.mirrored)
            view_landmarks.append(torch.cat(transform.to_face(points[..., :1], points[..., 1:]), 2))
            view_probabilities.append(outputs[:, [CLOSED, HIDDEN]].sigmoid())
        landmarks.append(torch.stack(view_landmarks).mean(0))
        probabilities.append(torch.stack(view_probabilities).mean(0))
    return torch.cat(landmarks), torch.cat(probabilities)


def _reframe_eye_crops(faces: FaceTable, rows: Tensor, landmarks: Tensor) -> None:
    """Scale and center each single-eye image, whose framing was a guess, on the predicted corners."""
    left, right = landmarks[:, LEFT_CORNER], landmarks[:, RIGHT_CORNER]
    scale = ((right - left).norm(dim=1, keepdim=True) / EYE_WIDTH_IOD).clamp(0.8, 1.25)
    origin = (left + right) / 2 + scale * torch.tensor([0.5, 0.0], device=rows.device)
    faces.landmarks[rows, 0, PUPIL] = (faces.landmarks[rows, 0, PUPIL] - origin) / scale
    faces.origin[rows] += torch.stack(rotate(*origin.unbind(1), *faces.axis[rows].unbind(1)), 1)
    faces.axis[rows] *= scale
