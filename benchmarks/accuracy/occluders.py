"""Synthetic occlusions of one eye. `side` is 0 for the subject's right eye and 1 for the left."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from benchmarks.accuracy.scenes import Portrait, RandomGenerator, add_noise, compute_ramp
from eye_detection_ros.imaging.frame import Pixels


def cover_eye(portrait: Portrait, side: int, textures: Sequence[Pixels], random: RandomGenerator) -> Portrait:
    """Draw four fingers, a plain patch or a card with one of `textures` over the eye."""
    across, down = portrait.compute_face_coordinates()
    outward = across * (2 * side - 1) - 0.5
    kind = random.integers(3)
    if kind == 0:
        skin = float(np.median(portrait.image[(abs(across) < 0.6) & (abs(down - 0.45) < 0.15)]))
        opacity, levels = _draw_hand(outward, down, skin * random.uniform(0.8, 1.2), random)
    elif kind == 1:
        radius = np.hypot(outward / random.uniform(0.36, 0.45), down / random.uniform(0.27, 0.36))
        opacity, levels = compute_ramp(radius, 1.04, 0.96), random.uniform(15, 230) * (1 - 0.15 * radius**2)
    else:
        edge = np.maximum(abs(outward - 0.1) - 0.48, abs(down) - random.uniform(0.28, 0.5))
        texture = textures[int(random.integers(len(textures)))]
        opacity, levels = compute_ramp(edge, 0.015, -0.015), cv2.resize(texture, portrait.image.shape[::-1])
    return portrait.with_levels(portrait.image * (1 - opacity) + add_noise(levels, 2, random) * opacity)


def _draw_hand(outward: Pixels, down: Pixels, skin: float, random: RandomGenerator) -> tuple[Pixels, Pixels]:
    """Return the opacity and the gray levels of a hand that enters from below or from the side."""
    angle, finger_width = random.uniform(0.2, math.pi / 2), random.uniform(0.22, 0.27)
    to_wrist = outward * math.sin(angle) + down * math.cos(angle)
    fingers = (outward * math.cos(angle) - down * math.sin(angle)) / finger_width + random.uniform(-0.4, 0.1)
    roundness = np.sqrt(np.abs(np.sin(np.pi * fingers)))
    tips = -0.33 - 0.1 * roundness + 0.02 * fingers**2
    opacity = compute_ramp(abs(fingers), 2.05, 1.95) * compute_ramp(to_wrist - tips, -0.015, 0.015)
    gaps = (1 - roundness) * compute_ramp(to_wrist, 1.0, 0.7)
    return opacity, skin * (1 - 0.5 * gaps) * (1 + 0.05 * np.clip(fingers, -2, 2))


def add_glare(portrait: Portrait, side: int, random: RandomGenerator) -> Portrait:
    """Saturate the eye with a reflection in a lens: a lamp's bloom, or a window with bars."""
    across, down = portrait.compute_face_coordinates()
    across, down = across + 0.5 - side + random.uniform(-0.04, 0.04), down + random.uniform(-0.03, 0.03)
    if random.integers(2):
        radius = np.hypot(across / random.uniform(0.22, 0.32), down / random.uniform(0.14, 0.24))
        light = 700 * np.exp(-1.2 * radius**2)
    else:
        slant, bar_spacing = random.uniform(-0.4, 0.4), random.uniform(0.15, 0.4)
        across, down = across + slant * down, down - slant * across / 2
        edge = np.maximum(abs(across) - random.uniform(0.26, 0.38), abs(down) - random.uniform(0.15, 0.26))
        bars = abs(np.sin(np.pi * (random.choice([across, down]) / bar_spacing + random.uniform())))
        light = 300 * compute_ramp(edge, 0.03, -0.03) * (0.4 + 0.6 * compute_ramp(bars, 0.1, 0.35))
    return portrait.with_levels(portrait.image + light)


def paste_closed_eye(portrait: Portrait, side: int, closed_eye: Pixels) -> Portrait:
    """Replace the eye with the crop `closed_eye`, scaled to the brightness of the surrounding skin."""
    across, down = portrait.compute_face_coordinates()
    across = across + 0.5 - side
    crop_width = 0.6
    side_px = round(crop_width * portrait.eye_distance_px)
    crop = cv2.resize(closed_eye, (side_px, side_px), interpolation=cv2.INTER_AREA)
    x, y = (((offset / crop_width + 0.5) * side_px - 0.5).astype(np.float32) for offset in (across, down))
    lid = cv2.remap(crop, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    opacity = compute_ramp(np.hypot(across / 0.3, down / 0.22), 1.1, 0.7)
    rim = (opacity > 0) & (opacity < 0.6)
    gain = portrait.image[rim].mean() / max(lid[rim].mean(), 1)
    return portrait.with_levels(portrait.image * (1 - opacity) + lid * gain * opacity)
