"""Composites real eyes into other faces, which multiplies the few real closed ones."""

import torch
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import LEFT_CORNER, RIGHT_CORNER
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import ramp
from eye_detection_ros.training.datasets.records import compute_centers


def blend_into_face(batch: CropBatch, host_weights: Tensor) -> None:
    """Surround a single-eye image with the brow, cheek and glasses of a face sampled by `host_weights`."""
    random = batch.random
    host = batch.with_faces(batch.dataset.sample_faces(host_weights, random.count)).sample_source(
        batch.u, batch.v
    )
    mask = batch.compute_image_mask(0.15) * _compute_eye_region(batch, 0, random.uniform(0.27, 0.5))
    batch.blend(_match_brightness(host, batch.gray, mask), (1 - mask) * batch.is_eye_crop)


def transplant_eyes(batch: CropBatch, donor_weights: Tensor, both_fraction: float) -> None:
    """Replace one eye, or for `both_fraction` of the faces both, with an eye sampled by `donor_weights`."""
    random = batch.random
    donors = batch.dataset.sample_faces(donor_weights, random.count)
    rows = torch.arange(random.count, device=donor_weights.device)
    side = (random.bernoulli(0.5).flatten() & ~donors.is_eye_crop).long()
    landmarks = donors.landmarks[rows, side]
    center = compute_centers(landmarks)
    center_u, center_v = center[:, 0, None, None], center[:, 1, None, None]
    donor_width = (landmarks[:, RIGHT_CORNER, 0] - landmarks[:, LEFT_CORNER, 0]).clamp(min=0.1)
    is_both, is_image_right = random.bernoulli(both_fraction).flatten(), random.bernoulli(0.5).flatten()
    radius = random.uniform(0.32, 0.55)
    for eye in batch.eyes:
        is_applied = (
            batch.editable[:, eye]
            & (is_both | (is_image_right == bool(eye)))
            & (donors.hidden[rows, side] == 0)
        )
        host_u, host_v = batch.get_eye_center(eye)
        width = (batch.landmarks[:, eye, RIGHT_CORNER, 0] - batch.landmarks[:, eye, LEFT_CORNER, 0]).clamp(
            min=0.1
        )
        stretch = (torch.where(side == eye, 1, -1) * donor_width / width)[:, None, None]
        donor = batch.with_faces(donors)
        donor.u, donor.v = center_u + stretch * (batch.u - host_u), center_v + batch.v - host_v
        mask = (
            donor.compute_image_mask(0.15)
            * _compute_eye_region(batch, eye, radius)
            * batch.compute_eye_mask(eye)
        )
        batch.blend(
            _match_brightness(donor.sample_source(donor.u, donor.v), batch.gray, mask),
            mask * is_applied[:, None, None],
        )
        heights = landmarks[..., 1] - center_v[:, 0] + host_v[:, 0]
        batch.landmarks[:, eye, :, 1] = torch.where(
            is_applied[:, None], heights, batch.landmarks[:, eye, :, 1]
        )
        batch.closed[:, eye] = torch.where(is_applied, donors.closed[rows, side], batch.closed[:, eye])
        batch.editable[:, eye] &= ~is_applied


def _compute_eye_region(batch: CropBatch, eye: int, radius: Tensor) -> Tensor:
    center_u, center_v = batch.get_eye_center(eye)
    return ramp(1 - torch.hypot(batch.u - center_u, 1.4 * (batch.v - center_v)) / radius, 0.4)


def _match_brightness(gray: Tensor, other: Tensor, mask: Tensor) -> Tensor:
    """Scale `gray` to the brightness of `other` along the seam, where `mask` falls from 1 to 0."""
    seam = mask * (1 - mask) + 1e-4
    return gray * (other * seam).sum((1, 2), keepdim=True) / ((gray + 1) * seam).sum((1, 2), keepdim=True)
