"""Contraction of the muscles around the eyes, as in a wink, a laugh or a grimace."""

import torch
from torch import Tensor
from torch.nn import functional

from eye_detection_ros.detection.networks.crop_geometry import LOWER_LID, UPPER_LID
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.lids import unlabel_slits
from eye_detection_ros.training.augmentation.transforms import generate_streaks, ramp


def contract_eye_muscles(batch: CropBatch) -> None:
    """Pull the brow and cheek towards the eye, arch it, and crease the skin.

    Open eyes get a weaker contraction, so that the contraction alone does not predict the state.
    """
    random = batch.random
    intensity = random.uniform(0.15, 1.0)
    strengths = intensity[:, 0] * torch.where(
        batch.closed == 1, 1.0, random.uniform(-0.5, 0.8)[:, 0].clamp(min=0)
    )
    arch, falloff_width = random.uniform(-0.2, 1.3), random.uniform(0.2, 0.38)
    shift = torch.zeros_like(batch.gray)
    for eye in batch.eyes:
        strength = strengths[:, eye, None, None]
        offset_u = batch.u - batch.get_eye_center(eye)[0]
        offset_v = (
            batch.v - (batch.get_landmark(eye, UPPER_LID)[1] + batch.get_landmark(eye, LOWER_LID)[1]) / 2
        )
        proximity = (-((offset_u / 0.45) ** 4) - (offset_v / falloff_width) ** 2).exp()
        shift += strength * proximity * (offset_v - arch * (offset_u**2 - 0.02))
        _add_creases(batch, offset_u * (2 * eye - 1), offset_v, strength * proximity)
    height, width = batch.gray.shape[1:]
    rows = torch.linspace(-1, 1, height, device=shift.device)[:, None] + 2 * shift / batch.pixel_size / (
        height - 1
    )
    grid = torch.stack([torch.linspace(-1, 1, width, device=shift.device).expand_as(rows), rows], -1)
    batch.gray = functional.grid_sample(batch.gray[:, None], grid, "bicubic", "border", True)[:, 0]
    unlabel_slits(batch, 1 + strengths)
    lids = batch.landmarks[:, :, UPPER_LID : LOWER_LID + 1, 1]
    lids.copy_(torch.lerp(lids.mean(2, keepdim=True), lids, 1 / (1 + strengths[..., None])))


def _add_creases(batch: CropBatch, outward_u: Tensor, offset_v: Tensor, strength: Tensor) -> None:
    """Draw creases that radiate from the inner corner, and the shadow where the eyelids meet."""
    random = batch.random
    radial_phase = (
        offset_v / (outward_u + random.uniform(0.35, 0.9)).clamp(min=0.1) + random.normal(0.8) * outward_u**2
    )
    skin_mask = ramp(torch.hypot(outward_u / 0.24, offset_v / 0.07) - 1, 0.6)
    lines = (
        generate_streaks(random, radial_phase * random.uniform(4, 10)) * skin_mask * random.uniform(0, 0.45)
    )
    shadow = (-((outward_u / 0.27) ** 4) - (offset_v / random.uniform(0.02, 0.07)) ** 2).exp()
    batch.gray = batch.gray * (1 + strength * (lines - shadow * random.uniform(-0.2, 0.6).clamp(min=0)))
