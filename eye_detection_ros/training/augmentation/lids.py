"""Eyelid warps that synthesize closed and narrow eyes from open ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import (
    LEFT_CORNER,
    LOWER_LID,
    PUPIL,
    RIGHT_CORNER,
    UPPER_LID,
)
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import ramp

# Between these eyelid gaps an eye has no `closed` label.
_MAX_CLOSED_GAP_IOD = 0.027
_MIN_OPEN_GAP_IOD = 0.055


class EyeOutline(NamedTuple):
    """Models an eyelid as an arch over the chord between the eye corners."""

    chord: Tensor
    arch: Tensor
    center_v: Tensor

    def compute_lid_curve(self, center_v: Tensor) -> Tensor:
        """Return, per pixel, the y coordinate of the eyelid whose midpoint is at `center_v`."""
        return self.chord + (center_v - self.center_v) * self.arch


def compute_outline(batch: CropBatch, eye: int) -> EyeOutline:
    (left_u, left_v), (right_u, right_v) = (
        batch.get_landmark(eye, LEFT_CORNER),
        batch.get_landmark(eye, RIGHT_CORNER),
    )
    center_u, center_v = batch.get_eye_center(eye)
    along = (batch.u - center_u) / (0.54 * (right_u - left_u)).clamp(min=0.02)
    chord = center_v + along.clamp(-1, 1) * (right_v - left_v) / 2
    return EyeOutline(chord, (1 - along**2).clamp(min=0) ** 0.8, center_v)


def compute_band_mask(batch: CropBatch, upper: Tensor, lower: Tensor) -> Tensor:
    return (ramp(batch.v - upper, batch.pixel_size) - ramp(batch.v - lower, batch.pixel_size)).clamp(min=0)


def unlabel_slits(batch: CropBatch, flattening: Tensor) -> None:
    """Remove the label of open eyes that the (n, eyes) factors `flattening` reduce to a slit."""
    is_slit = (
        (batch.compute_gaps() / flattening < _MIN_OPEN_GAP_IOD) & (flattening > 1.1) & (batch.closed == 0)
    )
    batch.closed = batch.closed.where(~is_slit, torch.nan)


def close_lids(batch: CropBatch) -> None:
    """Close the eyes fully or partly, by stretching the skin above and below them."""
    amount = torch.where(batch.random.bernoulli(0.55), 1.0, batch.random.uniform(0.15, 1.0))
    for eye in batch.eyes:
        _close_lid(batch, eye, amount)


def close_one_lid(batch: CropBatch) -> None:
    """Close or narrow one eye. The other narrows slightly, as in a real wink."""
    random = batch.random
    is_image_left = random.bernoulli(0.5)
    amount = torch.where(random.bernoulli(0.55), 1.0, random.uniform(0.2, 0.9))
    for eye in batch.eyes:
        other_amount = random.uniform(-0.4, 0.45).clamp(min=0)
        _close_lid(batch, eye, torch.where(is_image_left == (eye == 0), amount, other_amount))


def narrow_lids(batch: CropBatch) -> None:
    """Compress one or both eyes, including the lashes, to a closed slit or a narrow opening."""
    random = batch.random
    gap = torch.where(
        random.bernoulli(0.6),
        random.uniform(0.004, _MAX_CLOSED_GAP_IOD),
        random.uniform(_MIN_OPEN_GAP_IOD, 0.1),
    )
    is_both, is_image_left = random.bernoulli(0.6) | (len(batch.eyes) == 1), random.bernoulli(0.5)
    slit_position, falloff_width = random.uniform(0.2, 0.9), random.uniform(0.1, 0.35)
    lash_width, darkness = random.uniform(0.012, 0.03), random.uniform(-0.3, 0.8).clamp(min=0)
    for eye in batch.eyes:
        outline, top, bottom = (
            compute_outline(batch, eye),
            batch.get_landmark(eye, UPPER_LID)[1],
            batch.get_landmark(eye, LOWER_LID)[1],
        )
        is_applied = (
            batch.editable[:, eye, None, None]
            & (is_both | (is_image_left == (eye == 0)))
            & (bottom - top > gap)
        )
        new_top = torch.lerp(top, bottom - gap, slit_position)
        upper, lower = outline.compute_lid_curve(new_top), outline.compute_lid_curve(new_top + gap)
        slit_fraction = ((batch.v - upper) / (lower - upper).clamp(min=1e-3)).clamp(0, 1)
        slit_distance = torch.maximum(upper - batch.v, batch.v - lower)
        displacement = torch.lerp(top - new_top, bottom - new_top - gap, slit_fraction) * outline.arch
        compressed = batch.sample_source(
            batch.u, batch.v + displacement * (1 - (slit_distance - lash_width) / falloff_width).clamp(0, 1)
        )
        # Touching lashes hide the sclera.
        shadow = torch.where(gap < _MAX_CLOSED_GAP_IOD, darkness, 0) * ramp(
            lash_width * outline.arch - slit_distance, 0.025
        )
        batch.blend(compressed * (1 - shadow * outline.arch.sqrt()), batch.compute_eye_mask(eye) * is_applied)

        is_applied, landmarks = is_applied.flatten(), batch.landmarks[:, eye].clone()
        landmarks[:, UPPER_LID, 1], landmarks[:, LOWER_LID, 1] = new_top.flatten(), (new_top + gap).flatten()
        depth = ((batch.get_landmark(eye, PUPIL)[1] - top) / (bottom - top).clamp(min=1e-3)).clamp(0, 1)
        landmarks[:, PUPIL, 1] = (new_top + gap * depth).flatten()
        batch.landmarks[:, eye] = torch.where(is_applied[:, None, None], landmarks, batch.landmarks[:, eye])
        batch.closed[:, eye] = torch.where(
            is_applied, (gap < _MAX_CLOSED_GAP_IOD).flatten().float(), batch.closed[:, eye]
        )
    # The labels no longer describe the source image, so these eyes cannot be edited again.
    batch.editable = torch.zeros_like(batch.editable)


def _close_lid(batch: CropBatch, eye: int, amount: Tensor) -> None:
    random, outline = batch.random, compute_outline(batch, eye)
    editable = batch.editable[:, eye] & (amount.flatten() > 0)
    # The margins prevent an imprecise label from leaving part of the eyeball visible.
    top = batch.get_landmark(eye, UPPER_LID)[1] - random.uniform(0.003, 0.018)
    bottom = batch.get_landmark(eye, LOWER_LID)[1] + random.uniform(0.005, 0.022)
    # Tightly closed eyelids meet higher, in a deeper crease, and pull the brow and the cheek inwards.
    is_tight = (amount == 1) & random.bernoulli(0.35)
    meeting_v = torch.lerp(
        top, bottom, torch.where(is_tight, random.uniform(0.2, 0.8), random.uniform(0.5, 1.15))
    )
    new_top, new_bottom = torch.lerp(top, meeting_v, amount), torch.lerp(bottom, meeting_v, amount)
    upper, lower = outline.compute_lid_curve(new_top), outline.compute_lid_curve(new_bottom)
    drop, rise = (new_top - top) * outline.arch, (bottom - new_bottom) * outline.arch
    above, below = upper - batch.v, batch.v - lower
    # The lashes move rigidly, and the stretch fades out over the skin beyond them.
    lash_width = random.uniform(0.0, 0.03)
    upper_weight = (1 - (above - lash_width) / (drop + random.uniform(0.05, 0.13))).clamp(0, 1)
    lower_weight = (1 - below / 0.22).clamp(0, 1)
    source_v = torch.where(above > below, batch.v - drop * upper_weight, batch.v + rise * lower_weight)
    compression = is_tight * random.uniform(0, 0.9)
    source_v = source_v + compression * batch.compute_eye_mask(eye) ** 2 * (
        below.clamp(min=0) - above.clamp(min=0)
    )
    lids = batch.sample_source(batch.u, source_v)
    # A lowered eyelid leaves the brow's shadow, and its lashes form a dark band along its edge.
    cheek = batch.sample_source(batch.u, bottom + 0.1 + 0.4 * above.clamp(min=0)) * random.uniform(0.7, 1.1)
    strength = amount * outline.arch.sqrt()
    lids = torch.lerp(
        lids,
        cheek,
        random.uniform(0, 0.9) * ~is_tight * strength * upper_weight.sqrt() * ramp(above - 0.025, 0.04),
    )
    lash_band = (
        ((above + random.uniform(-0.005, 0.025)) / (random.uniform(0.01, 0.04) + 0.008 * is_tight))
        .square()
        .neg()
        .exp()
    )
    lash_band = lash_band * (1 + random.uniform(0, 0.4) * torch.randn_like(lash_band[:, :1]).clamp(-1, 1))
    batch.blend(
        lids,
        (1 - compute_band_mask(batch, upper, lower)) * batch.compute_eye_mask(eye) * editable[:, None, None],
    )
    batch.gray = batch.gray * (
        1 - lash_band * strength * (random.uniform(0.1, 0.65) + 0.1 * is_tight) * editable[:, None, None]
    )

    landmarks = batch.landmarks[:, eye].clone()
    landmarks[:, UPPER_LID, 1] = new_top.flatten()
    landmarks[:, LOWER_LID, 1] = torch.minimum(new_bottom.flatten(), landmarks[:, LOWER_LID, 1]).maximum(
        landmarks[:, UPPER_LID, 1]
    )
    landmarks[:, PUPIL, 1] = landmarks[:, PUPIL, 1].maximum(landmarks[:, UPPER_LID, 1] - 0.01)
    batch.landmarks[:, eye] = torch.where(editable[:, None, None], landmarks, batch.landmarks[:, eye])
    gap = landmarks[:, LOWER_LID, 1] - landmarks[:, UPPER_LID, 1]
    state = torch.where(
        (new_bottom - new_top).flatten() < _MAX_CLOSED_GAP_IOD,
        1.0,
        torch.where(gap > _MIN_OPEN_GAP_IOD, 0, torch.nan),
    )
    batch.closed[:, eye] = torch.where(editable, state, batch.closed[:, eye])
