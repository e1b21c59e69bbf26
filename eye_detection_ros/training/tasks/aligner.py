"""Training task of the face network: landmarks, head pose, and rejection of false proposals."""

import math

import torch
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import (
    ALIGNER,
    TYPICAL_FACE_POINTS,
)
from eye_detection_ros.training.augmentation import camera, lids
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import BatchRandom, CropTransform
from eye_detection_ros.training.datasets.records import FaceTable, TrainingDataset, compute_centers
from eye_detection_ros.training.networks import Network
from eye_detection_ros.training.tasks.backgrounds import FACE_GROUP_WEIGHTS, BackgroundSampler, augment_scene
from eye_detection_ros.training.tasks.finder import PATCH, compute_cell_centers
from eye_detection_ros.training.tasks.losses import (
    Losses,
    compute_absolute_error,
    compute_cross_entropy,
    compute_distance,
    compute_labelled_mean,
    compute_weighted_mean,
)

_FACE_FRACTION = 0.66
_MISPLACED_FRACTION = 0.08
_MINING_BATCH_SIZE = 256


@torch.no_grad()
def mine_false_proposals(dataset: TrainingDataset, finder: Network, patch_count: int) -> FaceTable:
    """Return the best proposal of each background patch, for the highest-scoring quarter of `patch_count`."""
    backgrounds, tables = BackgroundSampler(dataset), []
    count = min(max(patch_count, 4), _MINING_BATCH_SIZE)
    for _ in range(max(patch_count // count, 1)):
        zero = torch.zeros(count, 1, 1, device=dataset.background_indices.device)
        identity = CropTransform(zero, zero, zero, zero + 1, zero + 1)
        batch = CropBatch.sample(dataset, backgrounds.sample(count), identity, PATCH)
        outputs = finder(batch.gray, batch.compute_image_mask(1e-3) > 0).flatten(1, 2)
        score, cell = outputs[..., 0].max(1)
        best = outputs[torch.arange(count, device=cell.device), cell]
        center = compute_cell_centers(cell.device).flatten(0, 1)[cell] + best[:, 1:3]
        points = torch.stack([center, center + best[:, 3:5]], 1)
        points = torch.cat(batch.to_image(points[..., :1], points[..., 1:]), 2)
        proposals = backgrounds.create_faces(batch.image_index, points[:, 0], points[:, 1] - points[:, 0])
        tables.append(proposals[score.topk(count // 4).indices])
    return FaceTable.concatenate(*tables)


class AlignerTask:
    """Samples each of `false_proposals` in proportion to the network's last face probability for it."""

    def __init__(self, dataset: TrainingDataset, false_proposals: FaceTable) -> None:
        self._dataset = dataset
        self._weights = dataset.compute_sampling_weights(FACE_GROUP_WEIGHTS)
        self._false_proposals = false_proposals
        self._false_weights = torch.full_like(false_proposals.position_weight, 0.1)
        self._typical_points = torch.view_as_real(torch.tensor(TYPICAL_FACE_POINTS)).to(self._weights.device)

    def __call__(self, network: Network, count: int) -> Losses:
        dataset, device = self._dataset, self._weights.device
        face_count = round(_FACE_FRACTION * count)
        labelled_count = round((_FACE_FRACTION + _MISPLACED_FRACTION) * count)
        false_rows = torch.multinomial(self._false_weights, count - labelled_count, replacement=True)
        faces = FaceTable.concatenate(
            dataset.sample_faces(self._weights, labelled_count), self._false_proposals[false_rows]
        )
        indices = torch.arange(count, device=device)
        is_face = indices < face_count
        is_misplaced = ~is_face & (indices < labelled_count)
        transform = _sample_transforms(BatchRandom(count, device), is_misplaced[:, None, None])
        batch = CropBatch.sample(dataset, faces, transform, ALIGNER)
        batch.apply_to_fraction(0.08, lids.close_lids)
        batch.apply_to_fraction(0.3, camera.fill_outside_image)
        augment_scene(batch)

        centers = compute_centers(faces.landmarks)
        centers = torch.cat(transform.to_crop(centers[..., :1], centers[..., 1:]), 2)
        centers = torch.where(transform.mirrored, centers.flip(1), centers)
        log_scale = -(transform.scale_x.abs() * transform.scale_y).log().flatten() / 2
        sign = transform.scale_x.sign()
        pose = torch.stack([faces.pose[:, 0] * sign.flatten(), faces.pose[:, 1]], 1)
        points = torch.cat([faces.face_points[..., :1] * sign, faces.face_points[..., 1:]], 2)
        points = torch.where(transform.mirrored, torch.cat([points[:, :1], points[:, 1:].flip(1)], 1), points)
        point_offsets = (points - self._typical_points).flatten(1)
        pose, point_offsets = (labels.where(is_face[:, None], torch.nan) for labels in (pose, point_offsets))

        outputs = network(batch.gray)
        self._false_weights[false_rows] = outputs[labelled_count:, 0].detach().sigmoid() + 0.01
        weight = is_face * faces.position_weight.clamp(min=0.05)
        eye_errors = compute_distance(outputs[:, 1:5].view(-1, 2, 2) - centers).mean(1)
        return {
            "face": 2 * compute_cross_entropy(outputs[:, 0], is_face.float()).mean(),
            "eyes": 5 * compute_weighted_mean(eye_errors, weight),
            "scale": 2 * compute_weighted_mean((outputs[:, 5] - log_scale).abs(), weight),
            "pose": 6 * compute_labelled_mean(compute_absolute_error, outputs[:, 6:8], pose),
            "points": 3 * compute_labelled_mean(compute_absolute_error, outputs[:, 8:14], point_offsets),
        }


def _sample_transforms(random: BatchRandom, is_misplaced: Tensor) -> CropTransform:
    """Return crops with the position error of a track or, for about half of them, of a proposal."""
    jitter = torch.where(random.bernoulli(0.55), 0.3, 1.0)
    x, y = ((random.normal(0.27) * jitter).clamp(-0.75, 0.75) for _ in range(2))
    scale = (random.normal(0.2) * jitter).clamp(-0.5, 0.5).exp()
    # A misplaced crop is beside the face, or a close-up of a part of it.
    is_close_up = random.bernoulli(0.5)
    direction, distance = random.uniform(0, 2 * math.pi), random.uniform(1.3, 2.8)
    x = torch.where(
        is_misplaced, torch.where(is_close_up, random.normal(0.45), distance * direction.cos()), x
    )
    y = torch.where(
        is_misplaced, torch.where(is_close_up, random.uniform(-0.4, 1.4), distance * direction.sin()), y
    )
    misplaced_scale = torch.where(is_close_up, random.uniform(0.15, 0.42), random.log_uniform(0.4, 1.3))
    scale = torch.where(is_misplaced, misplaced_scale, scale)
    # In a face that is rolled by 90 degrees, an eye and the mouth resemble two eyes.
    is_sideways = is_misplaced & random.bernoulli(0.3)
    x = torch.where(is_sideways, random.normal(0.4), x)
    y = torch.where(is_sideways, random.uniform(-0.2, 0.9), y)
    scale = torch.where(is_sideways, random.log_uniform(0.6, 1.3), scale)
    angle = torch.where(is_sideways, random.uniform(1.3, 2 * math.pi - 1.3), random.normal(0.25) * jitter)
    return CropTransform.mirror_randomly(
        random, x=x, y=y, angle=angle, scale=scale, stretch=random.normal(0.03).exp()
    )
