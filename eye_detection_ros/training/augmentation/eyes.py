"""Augmentations of the eye itself: gaze shifts, make-up and the infrared appearance."""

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
from eye_detection_ros.training.augmentation.lids import compute_band_mask, compute_outline
from eye_detection_ros.training.augmentation.transforms import ramp

_IRIS_RADIUS_IOD = 0.1
# Pupil displacement relative to the eye corners per radian of gaze, chosen on the validation set.
_YAW_SHIFT_IOD = 0.15
_PITCH_SHIFT_IOD = 0.135


def _compute_eyeball_mask(batch: CropBatch, eye: int) -> Tensor:
    """Return 1 where the eyeball is visible and editable."""
    outline = compute_outline(batch, eye)
    opening = compute_band_mask(
        batch,
        outline.compute_lid_curve(batch.get_landmark(eye, UPPER_LID)[1]),
        outline.compute_lid_curve(batch.get_landmark(eye, LOWER_LID)[1]),
    )
    return opening * batch.editable[:, eye, None, None]


def shift_gaze_sideways(batch: CropBatch) -> None:
    """Move the iris horizontally, stretching the sclera on one side and compressing it on the other."""
    target_fraction = batch.random.uniform(0.27, 0.73)
    for eye in batch.eyes:
        pupil_u, _ = batch.get_landmark(eye, PUPIL)
        left_u, right_u = batch.get_landmark(eye, LEFT_CORNER)[0], batch.get_landmark(eye, RIGHT_CORNER)[0]
        target = torch.lerp(left_u, right_u, target_fraction)
        shift = (target - pupil_u).clamp(-0.11, 0.11) * batch.editable[:, eye, None, None]
        new_pupil_u = pupil_u + shift
        from_left = (batch.u - left_u) / (new_pupil_u - _IRIS_RADIUS_IOD - left_u).clamp(min=0.02)
        from_right = (right_u - batch.u) / (right_u - new_pupil_u - _IRIS_RADIUS_IOD).clamp(min=0.02)
        shift_weight = torch.minimum(from_left, from_right).clamp(0, 1)
        batch.blend(
            batch.sample_source(batch.u - shift * shift_weight, batch.v), _compute_eyeball_mask(batch, eye)
        )
        batch.landmarks[:, eye, PUPIL, 0] = new_pupil_u.flatten()
        batch.gaze[:, 0] -= shift.flatten() / _YAW_SHIFT_IOD / len(batch.eyes)


def shift_gaze_down(batch: CropBatch) -> None:
    """Rotate the eyeball down. The upper eyelid follows it fully and the lower one partly."""
    random = batch.random
    lower_lid_fraction, min_gap = random.uniform(0.2, 0.5), random.uniform(0.035, 0.07)
    max_shift = (batch.compute_gaps().amin(1)[:, None, None] - min_gap) / (1 - lower_lid_fraction)
    is_applied = batch.editable.all(1)[:, None, None]
    shift = torch.minimum(random.uniform(0.01, 0.12), max_shift.clamp(min=0)) * is_applied
    lash_width, stretch_width = random.uniform(0.01, 0.035), random.uniform(0.05, 0.13)
    for eye in batch.eyes:
        outline = compute_outline(batch, eye)
        top = batch.get_landmark(eye, UPPER_LID)[1] + shift
        bottom = batch.get_landmark(eye, LOWER_LID)[1] + lower_lid_fraction * shift
        above = outline.compute_lid_curve(top) - batch.v
        below = batch.v - outline.compute_lid_curve(bottom)
        offset = shift * outline.arch
        upper_offset = offset * (1 - (above - lash_width) / (offset + stretch_width)).clamp(0, 1)
        lower_offset = lower_lid_fraction * offset * (1 - below / 0.15).clamp(0, 1)
        warped = torch.lerp(
            batch.sample_source(batch.u, batch.v - upper_offset),
            batch.sample_source(batch.u, batch.v - lower_offset),
            ramp(below + 0.008, batch.pixel_size),
        )
        # Lowered lashes shade the opening.
        shadow = (-((above / 0.035) ** 2)).exp() * offset * random.uniform(0, 4)
        batch.blend(warped * (1 - shadow), batch.compute_eye_mask(eye) * is_applied)
        batch.landmarks[:, eye, UPPER_LID, 1] = top.flatten()
        batch.landmarks[:, eye, LOWER_LID, 1] = bottom.flatten()
        batch.landmarks[:, eye, PUPIL, 1] += shift.flatten()
    batch.gaze[:, 1] -= shift.flatten() / _PITCH_SHIFT_IOD


def simulate_infrared_iris(batch: CropBatch) -> None:
    """Draw a light iris, a dark or retroreflecting pupil, and the illuminator's glint."""
    random = batch.random
    iris, pupil_radius = random.uniform(0.5, 0.95), random.uniform(0.025, 0.06)
    pupil = torch.where(random.bernoulli(0.2), random.uniform(1.2, 2.2), random.uniform(0.05, 0.4))
    for eye in batch.eyes:
        pupil_u, pupil_v = batch.get_landmark(eye, PUPIL)
        offset_u, offset_v = batch.u - pupil_u, batch.v - pupil_v
        radius = torch.hypot(offset_u, offset_v)
        eyeball, skin = _compute_eyeball_mask(batch, eye), batch.sample_source(pupil_u, pupil_v + 0.3)
        batch.blend(skin * iris, eyeball * ramp(_IRIS_RADIUS_IOD + 0.01 - radius, 0.03) * 0.85)
        batch.blend(skin * pupil, eyeball * ramp(pupil_radius - radius, batch.pixel_size))
        glint = torch.hypot(offset_u - random.normal(0.03), offset_v - random.normal(0.025))
        batch.blend(skin * 2.5, eyeball * ramp(random.uniform(0.0, 0.02) - glint, batch.pixel_size))


def add_eyeliner(batch: CropBatch) -> None:
    """Darken a band along the upper eyelid and a thinner one along the lower, like make-up or lashes."""
    random = batch.random
    above, below, darkness = random.uniform(0.01, 0.06), random.uniform(0, 0.035), random.uniform(0.3, 0.85)
    for eye in batch.eyes:
        compute_curve, top, bottom = (
            compute_outline(batch, eye).compute_lid_curve,
            batch.get_landmark(eye, UPPER_LID)[1],
            batch.get_landmark(eye, LOWER_LID)[1],
        )
        outer_band = compute_band_mask(batch, compute_curve(top - above), compute_curve(bottom + below))
        batch.gray = batch.gray * (
            1 - (outer_band - compute_band_mask(batch, compute_curve(top), compute_curve(bottom))) * darkness
        )


def shade_socket(batch: CropBatch) -> None:
    """Darken the eye socket, like overhead light on a deep-set eye, or eye shadow."""
    random = batch.random
    for eye in batch.eyes:
        center_u, center_v = batch.get_eye_center(eye)
        offset_u = (batch.u - center_u - random.normal(0.08)) / random.uniform(0.2, 0.45)
        offset_v = (batch.v - center_v - random.uniform(-0.12, 0.02)) / random.uniform(0.08, 0.22)
        shade = ramp(1 - torch.hypot(offset_u, offset_v), random.uniform(0.4, 1.6))
        batch.gray = batch.gray * random.log_uniform(0.25, 0.8) ** shade
