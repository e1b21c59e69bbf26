"""Synthetic degradations of labelled portraits.

They share no code with training's augmentation, which would bias the results.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from eye_detection_ros.imaging.frame import Pixels
from eye_detection_ros.labels import LabelledFace

RandomGenerator = np.random.Generator
VGA = (640, 480)
HD = (1280, 720)
FULL_HD = (1920, 1080)
_NOISE_FIELD_EXTRA_ROWS = 97


@dataclass(frozen=True)
class Portrait:
    """A gray image of one person, with labelled pupils."""

    image: Pixels
    eyes: Pixels
    """The (x, y) of the right and the left pupil."""

    @property
    def label(self) -> LabelledFace:
        return LabelledFace.from_centers(*self.eyes.tolist())

    @property
    def eye_distance_px(self) -> float:
        return math.dist(*self.eyes)

    def compute_face_coordinates(self) -> tuple[Pixels, Pixels]:
        """Return each pixel's offset across and down the face from the eyes' midpoint, in IODs."""
        along_x, along_y = ((self.eyes[1] - self.eyes[0]) / self.eye_distance_px**2).tolist()
        midpoint_x, midpoint_y = self.eyes.mean(axis=0).tolist()
        x = np.arange(self.image.shape[1], dtype=np.float32)[None] - midpoint_x
        y = np.arange(self.image.shape[0], dtype=np.float32)[:, None] - midpoint_y
        return x * along_x + y * along_y, y * along_x - x * along_y

    def with_levels(self, levels: Pixels) -> "Portrait":
        """Return a copy whose image is `levels`, rounded and clipped to 8 bits."""
        return replace(self, image=np.clip(np.rint(levels), 0, 255).astype(np.uint8))


def position_face(
    portrait: Portrait,
    eye_distance_px: float,
    midpoint: tuple[float, float] | Pixels = (320, 210),
    *,
    roll_deg: float = 0,
    size: tuple[int, int] = VGA,
) -> Portrait:
    """Scale and rotate `portrait` so that its eyes' midpoint is at `midpoint`. Borders are replicated."""
    image, eyes = portrait.image, portrait.eyes
    scale = eye_distance_px / portrait.eye_distance_px
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        eyes, scale = (eyes + 0.5) * scale - 0.5, 1
    matrix: Pixels = cv2.getRotationMatrix2D(eyes.mean(axis=0).tolist(), roll_deg, scale)
    matrix[:, 2] += midpoint - eyes.mean(axis=0)
    warped = cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return Portrait(warped, eyes @ matrix[:, :2].T + matrix[:, 2])


def add_noise(levels: Pixels, sigma: float, random: RandomGenerator) -> Pixels:
    """Return `levels` with Gaussian noise of standard deviation `sigma`, as 8 bits."""
    noise = np.empty(levels.shape, np.float32)
    cv2.setRNGSeed(int(random.integers(2**31)))
    cv2.randn(noise, np.zeros(1), np.full(1, sigma))
    return cv2.add(noise, levels, dtype=cv2.CV_8U)


def add_stream_noise(images: Iterable[Pixels], random: RandomGenerator, sigma: float = 3) -> Iterator[Pixels]:
    """Yield `images` with sensor noise: shifted windows of one noise field, which is cheap at 1080p."""
    field = None
    for index, image in enumerate(images):
        height = len(image)
        if field is None:
            levels = np.full((height + _NOISE_FIELD_EXTRA_ROWS, image[0].size), 128, np.uint8)
            field = add_noise(levels, sigma, random).reshape(-1, *image.shape[1:])
        top = index * 37 % _NOISE_FIELD_EXTRA_ROWS
        yield cv2.addWeighted(image, 1, field[top : top + height], 1, -128)


def compute_ramp(values: Pixels, start: float, end: float) -> Pixels:
    """Map `values` linearly from `start`..`end` to 0..1, and clip the result."""
    return np.asarray(np.clip((values - start) / (end - start), 0, 1))


def make_distant(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Place the face at a random position in a VGA image, with an IOD of 21 px."""
    return position_face(portrait, 21, (random.uniform(80, 560), random.uniform(80, 400)))


def make_close_up(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Fill a VGA image with the face, so that its nostrils are as far apart as a typical face's eyes."""
    return position_face(
        portrait, random.uniform(140, 240), (random.uniform(280, 360), random.uniform(130, 190))
    )


def apply_roll(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Rotate the image by 35 degrees, in addition to the head's own roll."""
    height, width = portrait.image.shape
    midpoint = portrait.eyes.mean(axis=0).tolist()
    roll_deg = float(random.choice([-35, 35]))
    return position_face(
        portrait, portrait.eye_distance_px, midpoint, roll_deg=roll_deg, size=(width, height)
    )


def apply_large_roll(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Rotate the face by 50 to 110 degrees, with an IOD of 50 to 90 px in a VGA image."""
    roll_deg = random.choice([-1, 1]) * random.uniform(50, 110)
    return position_face(portrait, random.uniform(50, 90), (320, 240), roll_deg=roll_deg)


def add_veil(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Draw pleated cloth over the head, except for a window around the eyes."""
    across, down = portrait.compute_face_coordinates()
    above, below = random.uniform(0.35, 0.9), random.uniform(0.25, 0.45)
    window = (across / 1.05) ** 4 + (down / np.where(down < 0, above, below)) ** 4
    pleats = np.sin((down + 0.3 * np.abs(across)) * random.uniform(8, 20))
    cloth = add_noise(random.uniform(25, 210) * (1 + 0.2 * pleats).astype(np.float32), 2, random)
    opacity = compute_ramp(window, 0.8, 1.2) * (1 - _compute_background_mask(portrait))
    return portrait.with_levels(portrait.image * (1 - opacity) + cloth * opacity)


def reduce_light(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Divide the levels by 8, and add noise of 2 levels."""
    return portrait.with_levels(add_noise(portrait.image / 8, 2, random))


def apply_side_light(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Multiply one half of the face by 1.8 and the other by 1/8, with the boundary along the nose."""
    across, _ = portrait.compute_face_coordinates()
    lit = compute_ramp(across * random.choice([-1, 1]) + random.uniform(-0.1, 0.1), -0.15, 0.15)
    return portrait.with_levels(add_noise(portrait.image * (0.125 + 1.675 * lit), 2, random))


def apply_backlight(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Divide the head's levels by 10, and add veiling glare from a nearly white background."""
    outside = _compute_background_mask(portrait)
    levels = (portrait.image / 10 + 20) * (1 - outside) + (portrait.image / 4 + 215) * outside
    return portrait.with_levels(add_noise(levels, 2, random))


def crop_at_brow(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Crop the image 0.2 to 0.3 IODs above the eyes."""
    top = max(0, round(portrait.eyes[:, 1].min() - random.uniform(0.2, 0.3) * portrait.eye_distance_px))
    return Portrait(portrait.image[top:], portrait.eyes - (0, top))


def apply_motion_blur(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Blur over 0.15 to 0.35 IODs, in a random direction."""
    length_px, angle = random.uniform(0.15, 0.35) * portrait.eye_distance_px, random.uniform(0, math.pi)
    radius_px = math.ceil(length_px / 2)
    steps = np.linspace(-length_px / 2, length_px / 2, 200)
    kernel = np.zeros((2 * radius_px + 1, 2 * radius_px + 1), np.float32)
    rows, columns = np.rint(np.outer([math.sin(angle), math.cos(angle)], steps) + radius_px).astype(int)
    np.add.at(kernel, (rows, columns), 1 / len(steps))
    return portrait.with_levels(add_noise(cv2.filter2D(portrait.image, -1, kernel), 2, random))


def degrade_resolution(portrait: Portrait, random: RandomGenerator) -> Portrait:
    """Imitate a distant face in a webcam: an IOD of 21 px, blur, noise of 4 levels and JPEG quality 60."""
    small = position_face(portrait, 21, (80, 55), size=(160, 120))
    levels = add_noise(cv2.GaussianBlur(small.image, (0, 0), 1.1), 4, random)
    encoded = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, 60])[1]
    return replace(small, image=np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)))


def apply_cabin_light(image: Pixels, random: RandomGenerator) -> Pixels:
    """Imitate a dim infrared cabin: a mean level of 30 to 70, and noise of 1.5 levels."""
    return add_noise(image * (random.uniform(30, 70) / image.mean()), 1.5, random)


def paste_head(
    portrait: Portrait, background: Pixels, eye_distance_px: float, midpoint: tuple[float, float]
) -> Portrait:
    """Blend the head in `portrait` into a copy of `background`, with its eyes' midpoint at `midpoint`."""
    # Only the head's surroundings are warped and blended, since `background` may be large.
    radius_px = 2.5 * eye_distance_px
    left, top = (max(round(coordinate - radius_px), 0) for coordinate in midpoint)
    image = background.copy()
    region = image[top : round(midpoint[1] + radius_px), left : round(midpoint[0] + radius_px)]
    size = region.shape[1], region.shape[0]
    head = position_face(portrait, eye_distance_px, (midpoint[0] - left, midpoint[1] - top), size=size)
    outside = _compute_background_mask(head)
    region[:] = head.with_levels(head.image * (1 - outside) + region * outside).image
    return Portrait(image, head.eyes + np.array([left, top]))


def _compute_background_mask(portrait: Portrait) -> Pixels:
    across, down = portrait.compute_face_coordinates()
    return compute_ramp(np.hypot(across / 1.3, (down - 0.25) / 1.9), 0.92, 1.08)
