"""Synthetic occlusions: glasses, glare, hands, cloth, hair and the image border."""

import math

import torch
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import PUPIL, UPPER_LID
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import generate_streaks, ramp, rotate

# A reflection of up to this half-width leaves enough of the eyelids visible.
_MAX_READABLE_GLARE_IOD = 0.12


def _sample_point_near_eye(batch: CropBatch, spread: float) -> tuple[Tensor, Tensor]:
    random = batch.random
    is_image_left = random.bernoulli(0.5)
    (left_u, left_v), (right_u, right_v) = batch.get_landmark(0, PUPIL), batch.get_landmark(-1, PUPIL)
    u, v = torch.where(is_image_left, left_u, right_u), torch.where(is_image_left, left_v, right_v)
    return u + random.normal(spread), v + random.normal(spread)


def _label_occlusion(batch: CropBatch, opacity: Tensor) -> None:
    """Update the `hidden` labels from the (n, eyes, landmarks) `opacity` of an occluder."""
    center_opacity = opacity[..., UPPER_LID:]
    corner_opacity = opacity[..., :UPPER_LID].amax(-1)
    is_hidden = (center_opacity.amin(-1) > 0.85) & (corner_opacity > 0.5)
    batch.mark_hidden(is_hidden=is_hidden, is_ambiguous=center_opacity.amax(-1) > 0.3)


def _draw_glasses(batch: CropBatch, transmission: Tensor, reflection: Tensor) -> None:
    random = batch.random
    half_width, half_height = random.uniform(0.35, 0.5), random.uniform(0.2, 0.42)
    power, shift_u, shift_v = random.uniform(2, 5), random.normal(0.035), random.uniform(-0.03, 0.1)
    distances = []
    for eye in batch.eyes:
        center_u, center_v = batch.get_eye_center(eye)
        across = ((batch.u - center_u - shift_u) / half_width).abs()
        down = ((batch.v - center_v - shift_v) / half_height).abs()
        distances.append(((across**power + down**power) ** (1 / power) - 1) * half_height)
    outside = torch.stack(distances).amin(0)
    rim = batch.compute_brightness() * torch.where(
        random.bernoulli(0.75), random.uniform(0.05, 0.6), random.uniform(1.0, 1.8)
    )
    batch.blend(batch.gray * transmission + reflection, ramp(-outside, batch.pixel_size))
    thickness = random.log_uniform(0.006, 0.05)
    bridge = (
        ramp(thickness - (batch.v - shift_v + 0.1).abs(), batch.pixel_size)
        * (outside > 0)
        * (batch.u.abs() < 1.1)
    )
    batch.blend(rim, torch.maximum(ramp(thickness - outside.abs(), batch.pixel_size), bridge))


def add_clear_glasses(batch: CropBatch) -> None:
    random = batch.random
    reflection = (
        batch.sample_texture(20, 150) / 255 * batch.compute_brightness() * random.uniform(0, 0.7) ** 2
    )
    _draw_glasses(batch, random.uniform(0.65, 1.0), reflection)


def add_dark_glasses(batch: CropBatch) -> None:
    random = batch.random
    shine = random.uniform(0.02, 0.3) + batch.sample_texture(10, 150) / 255 * random.log_uniform(0.02, 1.5)
    _draw_glasses(batch, random.uniform(-0.08, 0.1).clamp(min=0), batch.compute_brightness() * shine)
    batch.hidden = torch.ones_like(batch.hidden)


def add_glare(batch: CropBatch) -> None:
    random = batch.random
    center_u, center_v = _sample_point_near_eye(batch, 0.12)
    radius, stretch, softness = (
        random.log_uniform(0.03, 0.4),
        random.log_uniform(0.7, 2.0),
        random.uniform(0.1, 0.8),
    )

    def compute_opacity(u: Tensor, v: Tensor) -> Tensor:
        return ramp(1 - torch.hypot((u - center_u) / stretch, v - center_v) / radius, softness)

    batch.blend(random.uniform(220, 330), compute_opacity(batch.u, batch.v))
    _label_occlusion(
        batch, compute_opacity(*batch.landmarks.unbind(-1)) * (radius * stretch > _MAX_READABLE_GLARE_IOD)
    )


def cover_with_object(batch: CropBatch) -> None:
    """Draw a hand, hair, a visor or another object on or near an eye."""
    _draw_object(batch, *_sample_point_near_eye(batch, 0.25))


def cover_lower_face(batch: CropBatch) -> None:
    """Draw a hand, a cup or a phone over the mouth or a cheek."""
    _draw_object(batch, batch.random.normal(0.55), batch.random.uniform(0.6, 1.5))


def cover_with_bottle(batch: CropBatch) -> None:
    """Draw a bottle or cup that extends from the mouth in any direction."""
    random = batch.random
    angle, half_width = random.uniform(0, 2 * math.pi), random.uniform(0.3, 0.65)
    along, across = rotate(batch.u - random.normal(0.15), batch.v - 1, angle.cos(), angle.sin())
    profile = half_width * (0.45 + 0.55 * ramp(along - 0.5, 0.7))
    opacity = ramp(torch.minimum(profile - across.abs(), along + 0.2), batch.pixel_size)
    shading = 1 - 0.5 * (across / half_width).clamp(-1, 1) ** 2
    batch.blend(batch.sample_texture(5, 60) * random.uniform(0.5, 1.8) * shading, opacity)


def _draw_object(batch: CropBatch, center_u: Tensor, center_v: Tensor) -> None:
    random = batch.random
    angle, power = random.uniform(0, math.pi), random.uniform(2, 8)
    half_length, half_width = random.log_uniform(0.25, 1.3), random.log_uniform(0.18, 0.7)
    softness = batch.pixel_size + random.uniform(0, 0.3) ** 2

    def compute_opacity(u: Tensor, v: Tensor) -> Tensor:
        along, across = rotate(u - center_u, v - center_v, angle.cos(), angle.sin())
        distance = ((along / half_length).abs() ** power + (across / half_width).abs() ** power) ** (
            1 / power
        )
        return ramp((1 - distance) * half_width, softness)

    # The creases between fingers are the feature that most resembles a closed eye.
    along, across = rotate(batch.u - center_u, batch.v - center_v, angle.cos(), angle.sin())
    phase = (across + random.normal(0.15) * along**2) * math.pi / random.uniform(0.2, 0.36) + random.uniform(
        0, math.pi
    )
    creases = (1 - phase.sin().abs()) ** random.log_uniform(1.5, 10) * random.uniform(-0.3, 0.8).clamp(min=0)
    texture = batch.sample_texture(5, 120)
    mottling = (texture - texture.mean((1, 2), keepdim=True)) / 128 * random.uniform(-0.2, 0.5).clamp(min=0)
    rounding = 1 + random.uniform(0, 0.25) * (2 * phase + random.uniform(0, 2 * math.pi)).sin()
    # Skin texture from the same face's cheeks, mouth and chin.
    source_skin = batch.sample_source(
        along + random.normal(0.5), 0.5 + (across + random.uniform(0.2, 1.2)).abs()
    )
    skin = torch.where(
        random.bernoulli(0.35) & ~batch.is_eye_crop, source_skin, batch.compute_brightness() * (1 + mottling)
    )
    skin = skin * random.log_uniform(0.6, 1.6) * (1 - creases) * rounding
    plain = random.uniform(0, 255) * (1 + 0.3 * mottling)
    surface = torch.where(random.bernoulli(0.6), skin, torch.where(random.bernoulli(0.7), texture, plain))
    shadow = compute_opacity(batch.u + random.normal(0.06), batch.v + random.normal(0.06)) * random.uniform(
        -0.4, 0.7
    ).clamp(min=0)
    batch.gray = batch.gray * (1 - shadow)
    batch.blend(surface, compute_opacity(batch.u, batch.v))
    _label_occlusion(batch, compute_opacity(*batch.landmarks.unbind(-1)))


def cover_with_patch(batch: CropBatch) -> None:
    """Draw a thumb, a palm or a plaster: smooth and rounded like a closed eyelid, but without lashes."""
    random = batch.random
    center_u, center_v = _sample_point_near_eye(batch, 0.05)
    half_width, half_height = random.uniform(0.28, 0.55), random.uniform(0.2, 0.45)

    def compute_radius(u: Tensor, v: Tensor) -> Tensor:
        return torch.hypot((u - center_u) / half_width, (v - center_v) / half_height)

    radial_distance, softness = compute_radius(batch.u, batch.v), random.uniform(0.05, 0.3)
    shading = 1 - random.uniform(-0.05, 0.35) * radial_distance**2 + random.normal(0.2) * (batch.v - center_v)
    batch.blend(
        batch.compute_brightness() * random.log_uniform(0.5, 2.0) * shading,
        ramp(1 - radial_distance, softness),
    )
    _label_occlusion(batch, ramp(1 - compute_radius(*batch.landmarks.unbind(-1)), softness))


def cover_with_card(batch: CropBatch) -> None:
    """Draw a flat printed object, whose dark stripes can resemble lashes."""
    random = batch.random
    center_u, center_v = _sample_point_near_eye(batch, 0.08)
    half_width, half_height, angle = random.uniform(0.3, 0.65), random.uniform(0.2, 0.6), random.normal(0.3)

    def compute_opacity(u: Tensor, v: Tensor) -> Tensor:
        along, across = rotate(u - center_u, v - center_v, angle.cos(), angle.sin())
        return ramp(
            torch.minimum(half_width - along.abs(), half_height - across.abs()), 1.5 * batch.pixel_size
        )

    batch.blend(
        batch.sample_texture(20, 300) * random.log_uniform(0.6, 1.3), compute_opacity(batch.u, batch.v)
    )
    _label_occlusion(batch, compute_opacity(*batch.landmarks.unbind(-1)))


def add_mask(batch: CropBatch) -> None:
    random = batch.random
    across = batch.u - random.normal(0.15)
    top = random.uniform(0.2, 0.55) + random.uniform(0, 0.3) * across.abs()
    chin = 1 - torch.hypot(across / 1.15, (batch.v - 0.7) / random.uniform(1.1, 1.6))
    cloth = random.uniform(10, 250) + (batch.sample_texture(5, 60) - 128) * random.uniform(0, 0.8) ** 2
    batch.blend(cloth, ramp(batch.v - top, batch.pixel_size) * ramp(chin, batch.pixel_size))


def add_veil(batch: CropBatch) -> None:
    """Draw a scarf, a niqab or a balaclava: folded cloth with an opening around the eyes."""
    random = batch.random
    across = (batch.u - random.normal(0.06)) / random.uniform(0.9, 1.3)
    bottom = random.uniform(0.2, 0.5) + random.uniform(-0.05, 0.3) * across**2
    top = -random.log_uniform(0.25, 1.3) * (1 - random.uniform(0, 0.8) * across**2)
    inside = torch.minimum(torch.minimum(bottom - batch.v, batch.v - top), 1 - across.abs())
    sweep = batch.v + random.normal(0.4) * batch.u + random.normal(0.25) * batch.u**2
    folds = 1 + random.uniform(0, 0.5) * generate_streaks(random, sweep * random.uniform(1, 4))
    cloth = (
        random.uniform(10, 240) * folds + (batch.sample_texture(5, 60) - 128) * random.uniform(0, 0.8) ** 2
    )
    head = 1 - torch.hypot(batch.u / random.uniform(1.2, 2.2), (batch.v - 0.6) / random.uniform(2.0, 3.0))
    batch.gray = batch.gray * (1 - random.uniform(0, 0.6) * ramp(0.05 - inside, 0.2))
    batch.blend(cloth, ramp(-inside, batch.pixel_size) * ramp(head, batch.pixel_size))


def add_fringe(batch: CropBatch) -> None:
    """Draw hair over the brows, with strands that reach the eyes but leave them visible."""
    random = batch.random
    across = batch.u + random.normal(0.35) * batch.v + random.normal(0.25) * batch.v**2
    strands = generate_streaks(random, across * random.log_uniform(4, 18))
    tips = random.uniform(-0.45, -0.16) + random.normal(0.06) * batch.u + random.uniform(0.03, 0.25) * strands
    beside_eyes = ((batch.u + random.normal(0.08)).abs() - random.uniform(0.7, 1.0)).clamp(min=0)
    tips = tips + random.bernoulli(0.5) * random.uniform(2, 12) * beside_eyes
    hair = batch.compute_brightness() * random.log_uniform(0.08, 1.3) * (1 - 0.5 * strands)
    head = 1 - torch.hypot(batch.u / 1.4, (batch.v - 0.3) / 2.1)
    batch.blend(hair, ramp(tips - batch.v, random.uniform(0.03, 0.15)) * ramp(head, 0.1))


def truncate_at_image_edge(batch: CropBatch) -> None:
    """End the image at the brow, the mouth, a cheek or on all sides, and replicate its border."""
    random = batch.random
    is_tight = random.bernoulli(0.35)
    top = torch.where(
        random.bernoulli(0.55),
        random.uniform(-0.6, -0.1),
        torch.where(is_tight, random.uniform(-1.2, -0.5), -99),
    )
    bottom = torch.where(random.bernoulli(0.25) | is_tight, random.uniform(0.6, 1.8), 99)
    left = torch.where(is_tight, random.uniform(-1.3, -0.7), -99)
    right = torch.where(random.bernoulli(0.3) | is_tight, random.uniform(0.65, 1.3), 99)
    batch.gray = batch.sample_source(batch.u.clamp(left, right), batch.v.clamp(top, bottom))
