"""Training task of the eye networks: landmarks, state and gaze of one eye."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from eye_detection_ros.detection.networks import crop_geometry as geometry
from eye_detection_ros.detection.networks.crop_geometry import EYE, PUPIL
from eye_detection_ros.training.augmentation import camera, compositing, eyes, lids, occlusions
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import BatchRandom, CropTransform
from eye_detection_ros.training.datasets.records import (
    FaceTable,
    TrainingDataset,
    compute_centers,
    compute_gaps,
)
from eye_detection_ros.training.networks import Network
from eye_detection_ros.training.tasks.losses import (
    Losses,
    compute_cross_entropy,
    compute_distance,
    compute_labelled_mean,
    compute_weighted_mean,
)

_GROUP_WEIGHTS = {
    "web_faces": 0.13,
    "fairface": 0.04,
    "fairface_extra": 0.1,
    "muct": 0.17,
    "london": 0.012,
    "head_pose": 0.05,
    "nir_eyes": 0.12,
    "visible_eyes": 0.025,
    "sunglasses": 0.015,
    "masked_scenes": 0.005,
    "closed_faces": 0.06,
    "closed_slits": 0.02,
    "narrow_faces": 0.03,
    "labelled_open": 0.08,
    "labelled_hidden": 0.02,
    "gaze_sideways": 0.07,
    "gaze_up": 0.06,
    "gaze_down": 0.03,
    "head_down": 0.02,
    "user": 1.0,
}
_HOST_GROUP_WEIGHTS = {"web_faces": 1.0, "muct": 0.5}
_TYPICAL_ERROR_IOD = 0.015
# Inference mirrors the image-right eye. This fraction of the crops has the other orientation.
_REVERSED_FRACTION = 0.15
# The face network's error, which the gaze outputs must tolerate.
_HEAD_POSE_NOISE_RAD = math.radians(2.5)
# Under lowered eyelids the iris does not show the gaze. Lids that are drawn lower than this lose the label.
_MIN_GAZE_GAP_IOD = 0.06


def select_eye(faces: FaceTable, side: Tensor) -> FaceTable:
    """Return `faces` with the labels of one eye each. `side` is 0 for the image-left eye."""
    rows = torch.arange(len(side), device=side.device)
    per_eye_fields = ("landmarks", "lid_weight", "pupil_weight", "closed", "hidden")
    return replace(faces, **{name: getattr(faces, name)[rows, side][:, None] for name in per_eye_fields})


def get_eye_center(faces: FaceTable) -> tuple[Tensor, Tensor]:
    center = compute_centers(faces.landmarks[:, :1])
    return center[..., :1], center[..., 1:]


def swap_mirrored_corners(landmarks: Tensor, mirrored: Tensor) -> Tensor:
    return torch.where(mirrored, torch.cat([landmarks[:, :2].flip(1), landmarks[:, 2:]], 1), landmarks)


class EyeTask:
    """With `any_orientation`, half of the crops are mirrored, whichever eye they show."""

    def __init__(self, dataset: TrainingDataset, *, any_orientation: bool = False) -> None:
        self._dataset = dataset
        self._weights = dataset.compute_sampling_weights(_GROUP_WEIGHTS)
        host_weights = dataset.compute_sampling_weights(_HOST_GROUP_WEIGHTS)
        self._host_weights = host_weights if host_weights.any() else None
        self._reversed_fraction = 0.5 if any_orientation else _REVERSED_FRACTION

    def sample_batch(self, count: int) -> tuple[CropBatch, FaceTable, CropTransform]:
        """Return augmented crops. A face's `position_weight` is 0 if its crop misses the eye."""
        random = BatchRandom(count, self._weights.device)
        faces = self._dataset.sample_faces(self._weights, count)
        is_eye_crop = faces.is_eye_crop[:, None, None]
        is_image_right = random.bernoulli(0.5)
        faces = select_eye(faces, (is_image_right & ~is_eye_crop).flatten().long())
        # A crop that misses the eye is labelled hidden, which makes the tracker realign. So is any other part
        # of the head, because lips and creases resemble a hand over the eye.
        is_far = random.bernoulli(0.04) & ~is_eye_crop
        is_missed = (random.bernoulli(0.03) & ~is_eye_crop) | is_far
        jitter = torch.where(random.bernoulli(0.7), 0.3, 1.0)
        offset_x = (random.normal(0.085) * jitter).clamp(-0.2, 0.2)
        offset_y = (random.normal(0.07) * jitter).clamp(-0.17, 0.17)
        direction, distance = random.uniform(0, 2 * math.pi), random.uniform(1.0, 1.6)
        center_u, center_v = get_eye_center(faces)
        x = center_u + torch.where(is_missed, 0.42 * distance * direction.cos(), offset_x)
        y = center_v + torch.where(is_missed, 0.34 * distance * direction.sin(), offset_y)
        far_y = torch.where(random.bernoulli(0.8), random.uniform(0.5, 2.3), random.uniform(-1.4, -0.45))
        scale = random.normal(0.075).exp()
        stretch = torch.where(random.bernoulli(0.08), random.uniform(1.0, 1.6), random.normal(0.04).exp())
        is_mirrored = is_image_right ^ random.bernoulli(self._reversed_fraction)
        transform = CropTransform(
            x=torch.where(is_far, random.normal(0.7), x),
            y=torch.where(is_far, far_y, y),
            angle=torch.where(is_far, random.normal(1.2), random.normal(0.08)),
            scale_x=torch.where(is_mirrored, -stretch, stretch) * scale,
            scale_y=scale,
        )
        # A wink is a closed eye that is flattened and arched. Some open eyes get the same shape, so that the
        # shape alone does not predict the state.
        is_tense = random.uniform(0, 1) < torch.where(faces.closed[..., None] == 1, 0.3, 0.08)
        flattening = torch.where(is_tense, random.uniform(1.0, 1.55), random.normal(0.04).exp())
        transform.scale_y = scale * flattening
        transform.bend = random.normal(0.08) - is_tense * random.uniform(0, 0.9)

        batch = CropBatch.sample(self._dataset, faces, transform, EYE)
        batch.mark_hidden(is_hidden=is_missed[:, 0], is_ambiguous=is_missed[:, 0])
        batch.gaze_weight *= ~(is_tense | (stretch > 1.2)).flatten()
        self._augment(batch, flattening[:, 0])
        return batch, replace(faces, position_weight=(~is_missed).flatten().float()), transform

    def _augment(self, batch: CropBatch, flattening: Tensor) -> None:
        if self._host_weights is not None:
            crop_rows = batch.is_eye_crop.flatten().float().topk(len(batch.gray) // 12).indices
            batch.apply(crop_rows, partial(compositing.blend_into_face, host_weights=self._host_weights))
        batch.apply_exclusively(
            (0.06, _without_gaze_label(lids.narrow_lids)),
            (0.17, eyes.shift_gaze_sideways),
            (0.09, eyes.shift_gaze_down),
            (0.15, _without_gaze_label(lids.close_lids, min_gap=_MIN_GAZE_GAP_IOD)),
        )
        batch.apply_to_fraction(0.1, eyes.simulate_infrared_iris)
        lids.unlabel_slits(batch, flattening)
        batch.apply_to_fraction(0.06, eyes.add_eyeliner)
        batch.apply_to_fraction(0.08, eyes.shade_socket)
        batch.apply_to_fraction(0.1, occlusions.add_clear_glasses)
        batch.apply_to_fraction(0.025, occlusions.add_dark_glasses)
        batch.apply_to_fraction(0.07, occlusions.cover_with_object)
        batch.apply_to_fraction(0.02, occlusions.cover_with_patch)
        batch.apply_to_fraction(0.02, occlusions.cover_with_card)
        batch.apply_to_fraction(0.06, occlusions.add_glare)
        camera.vary_eye_lighting(batch)
        camera.simulate_camera(batch, heavy_blur_fraction=0.04, heavy_noise_fraction=0.07)

    def __call__(self, network: Network, count: int) -> Losses:
        batch, faces, transform = self.sample_batch(count)
        landmarks = batch.landmarks[:, 0]
        landmarks = torch.cat(transform.to_crop(landmarks[..., :1], landmarks[..., 1:]), 2)
        landmarks = swap_mirrored_corners(landmarks, transform.mirrored)
        closed, hidden = batch.closed[:, 0], batch.hidden[:, 0]
        outputs = network(batch.gray)
        log_error = outputs[:, geometry.LOG_ERROR] + geometry.LOG_ERROR_OFFSET
        # A small network's capacity goes to the eyes that can be located precisely. A hidden eye's position
        # is still needed as an estimate.
        precision = (_TYPICAL_ERROR_IOD / log_error.detach().exp()).clamp(0.3, 2.0)
        weight = faces.position_weight * torch.where(hidden == 1, 0.1, 1.0) * precision
        lid_weight = faces.lid_weight[:, 0] * weight
        pupil_weight = faces.pupil_weight[:, 0] * weight * torch.where(closed == 1, 0.3, 1.0)
        offsets = outputs[:, : geometry.LOG_ERROR].view(-1, 5, 2) - landmarks
        errors = compute_distance(offsets)
        error_likelihood = errors[:, PUPIL].detach() / log_error.exp() + log_error

        pose = transform.angles_to_crop(faces.pose.nan_to_num())
        pose = pose + _HEAD_POSE_NOISE_RAD * torch.randn_like(pose)
        gaze = (
            outputs[:, geometry.GAZE_OFFSETS]
            + (geometry.HEAD_POSE_GAIN + outputs[:, geometry.GAZE_GAINS]) * pose
        )
        gaze_errors = compute_distance(gaze - transform.angles_to_crop(batch.gaze))
        gaze_weight = batch.gaze_weight * ((hidden == 0) & (closed != 1)) * precision**2
        closed = closed.where(hidden != 1, torch.nan)
        return {
            "pupil": 50 * compute_weighted_mean(errors[:, PUPIL], pupil_weight),
            "lids": 12 * compute_weighted_mean(errors[:, :PUPIL].mean(1), lid_weight),
            "gap": 8 * compute_weighted_mean(compute_gaps(offsets).abs(), lid_weight),
            "error": 0.05
            * compute_weighted_mean(error_likelihood, faces.pupil_weight[:, 0] * faces.position_weight),
            "closed": 2.0 * compute_labelled_mean(compute_cross_entropy, outputs[:, geometry.CLOSED], closed),
            "hidden": 1.5 * compute_labelled_mean(compute_cross_entropy, outputs[:, geometry.HIDDEN], hidden),
            "gaze": 6.0 * compute_weighted_mean(gaze_errors, gaze_weight),
        }


def _without_gaze_label(
    augment: Callable[[CropBatch], None], min_gap: float = math.inf
) -> Callable[[CropBatch], None]:
    """Return `augment`, followed by the removal of the gaze label where it leaves a gap below `min_gap`."""

    def augment_and_unlabel(batch: CropBatch) -> None:
        augment(batch)
        batch.gaze_weight = batch.gaze_weight * (batch.compute_gaps()[:, 0] > min_gap)

    return augment_and_unlabel
