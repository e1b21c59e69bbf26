"""Training task of the proposal network, which favors recall over precision."""

import torch
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import (
    FINDER_SMALLEST_PX,
    FINDER_STRIDE_PX,
    CropGeometry,
)
from eye_detection_ros.training.augmentation import camera
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import BatchRandom, CropTransform
from eye_detection_ros.training.datasets.records import FaceTable, TrainingDataset
from eye_detection_ros.training.networks import Network
from eye_detection_ros.training.tasks.backgrounds import FACE_GROUP_WEIGHTS, BackgroundSampler, augment_scene
from eye_detection_ros.training.tasks.losses import (
    Losses,
    compute_cross_entropy,
    compute_distance,
    compute_weighted_mean,
)

PATCH = CropGeometry(64, 64, FINDER_STRIDE_PX, 32.0, 32.0)
"""One unit is one stride, as in the network's outputs."""
_FACE_FRACTION = 0.65


def compute_cell_centers(device: torch.device) -> Tensor:
    """Return the (rows, columns, 2) cell centers, in the patch's units."""
    steps = (
        torch.arange(0, PATCH.width, FINDER_STRIDE_PX, device=device) - PATCH.origin_x
    ) / PATCH.px_per_unit
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)


def _truncate_patches(batch: CropBatch, center_px: Tensor, iod_px: Tensor) -> tuple[Tensor, Tensor]:
    """Truncate some patches near the face, as in a close-up. Return the pixels and their validity mask."""
    random, indices = batch.random, torch.arange(PATCH.width, device=iod_px.device)
    x, y = center_px[..., :1], center_px[..., 1:]
    margin = torch.where(random.bernoulli(0.65), 1e4, torch.where(random.bernoulli(0.5), 0.45, 1.7))
    left, right, top, bottom = (
        iod_px * (min_margin + margin * random.uniform(0.01, 1.5)) for min_margin in (0.7, 0.7, 0.25, 0.8)
    )
    # A camera that is aimed too low truncates only the brow.
    top = torch.where(random.bernoulli(0.1), iod_px * random.uniform(0.12, 0.4), top)
    left, right, top, bottom = x - left, x + right, y - top, y + bottom
    columns = indices.clamp(left.round().long(), right.round().long()).clamp(0, PATCH.width - 1)
    rows = indices[:, None].clamp(top.round().long(), bottom.round().long()).clamp(0, PATCH.height - 1)
    gray = batch.gray.flatten(1).gather(1, (rows * PATCH.width + columns).flatten(1)).view_as(batch.gray)
    return gray, (columns == indices) & (rows == indices[:, None])


class FinderTask:
    def __init__(self, dataset: TrainingDataset) -> None:
        self._dataset = dataset
        self._weights = dataset.compute_sampling_weights(FACE_GROUP_WEIGHTS)
        self._backgrounds = BackgroundSampler(dataset)

    def __call__(self, network: Network, count: int) -> Losses:
        dataset, device = self._dataset, self._weights.device
        random, face_count = BatchRandom(count, device), round(_FACE_FRACTION * count)
        faces = FaceTable.concatenate(
            dataset.sample_faces(self._weights, face_count), self._backgrounds.sample(count - face_count)
        )
        is_face = (torch.arange(count, device=device) < face_count)[:, None, None]
        # In a face that is far too large for this pyramid level, nostrils and lips are negatives.
        is_too_large = random.bernoulli(0.1) & is_face
        iod_px = torch.where(
            is_too_large,
            random.log_uniform(24, 70),
            random.log_uniform(0.84 * FINDER_SMALLEST_PX, 2.4 * FINDER_SMALLEST_PX),
        )
        zero, scale = torch.zeros_like(iod_px), PATCH.px_per_unit / iod_px
        angle = torch.where(random.bernoulli(0.6), random.normal(0.2), random.uniform(-0.85, 0.85))
        transform = CropTransform.mirror_randomly(
            random, x=zero, y=zero, angle=angle, scale=scale, stretch=random.normal(0.06).exp()
        )
        center = torch.cat([random.uniform(-3.7, 3.5), random.uniform(-3.9, 3.2)], 2)
        transform.x, transform.y = transform.to_face(-center[..., :1], -center[..., 1:])
        batch = CropBatch.sample(dataset, faces, transform, PATCH)
        batch.apply_to_fraction(0.8, camera.fill_outside_image)
        augment_scene(batch)

        mirror_sign = transform.scale_x.sign()
        axis = torch.cat([angle.cos(), -mirror_sign * angle.sin()], 2) / scale
        offsets = center[:, None] - compute_cell_centers(device)
        cell_distance = offsets.abs().amax(-1)
        is_target = is_face & ~is_too_large
        is_positive, is_near = is_target & (cell_distance <= 0.6), is_target & (cell_distance <= 1.1)
        # Away from the labelled face, the image may contain an unlabelled one.
        negative_weight = torch.where(is_face & (offsets.norm(dim=-1) * scale > 1.8), 0.05, 1.0)
        weights = torch.where(is_positive, 2.0, negative_weight * ~is_near)
        outputs = network(*_truncate_patches(batch, center * PATCH.px_per_unit + PATCH.origin_x, iod_px))
        position_weight = is_near * faces.position_weight.clamp(min=0.2)[:, None, None]
        return {
            "face": (compute_cross_entropy(outputs[..., 0], is_positive.float()) * weights).sum() / count,
            "offset": 2
            * compute_weighted_mean(compute_distance(outputs[..., 1:3] - offsets) * scale, position_weight),
            "axis": 2
            * compute_weighted_mean(
                compute_distance(outputs[..., 3:5] - axis[:, None]) * scale, position_weight
            ),
        }
