"""Scene and camera effects: background, lighting, blur and noise."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import ramp, rotate

# An eye keeps its label up to the READABLE limits, is hidden beyond the HIDDEN ones, and has none between.
_READABLE_BLUR_IOD = 0.042
_HIDDEN_BLUR_IOD = 0.056
_READABLE_MOTION_IOD = 0.13
_HIDDEN_MOTION_IOD = 0.24
_READABLE_SNR = 15.0
_HIDDEN_SNR = 9.0
# The SNR is the crop's contrast at this frequency in cycles per IOD, over the mean noise in the eye opening.
_EYELID_FREQUENCY = 4.5
_EYE_OPENING_SIZE_IOD = 0.14
_PADDING_PX = 4


def _compute_background_mask(batch: CropBatch, half_width: Tensor, half_height: Tensor) -> Tensor:
    random = batch.random
    distance = torch.hypot((batch.u - random.normal(0.15)) / half_width, (batch.v - 0.3) / half_height)
    return ramp(distance - 1, random.uniform(0.05, 0.3))


def fill_outside_image(batch: CropBatch) -> None:
    batch.blend(batch.sample_texture(8, 40), 1 - batch.compute_image_mask(0.04))


def change_background(batch: CropBatch) -> None:
    random = batch.random
    batch.blend(
        batch.sample_texture(8, 60),
        _compute_background_mask(batch, random.uniform(1.25, 1.9), random.uniform(1.8, 2.5)),
    )


def add_backlight(batch: CropBatch) -> None:
    random = batch.random
    background_mask = _compute_background_mask(batch, random.uniform(1.0, 1.6), random.uniform(1.4, 2.2))
    background = batch.gray * random.uniform(0, 1.5) + random.uniform(100, 255)
    batch.gray = torch.lerp(
        batch.gray * random.log_uniform(0.1, 0.6) + random.uniform(0, 30), background, background_mask
    )


def cast_shadow(batch: CropBatch) -> None:
    """Add a lighting gradient or a shadow edge near the center of the crop."""
    random = batch.random
    angle = (
        torch.where(random.bernoulli(0.5), random.normal(0.25), random.uniform(0, math.pi))
        + random.bernoulli(0.5) * math.pi
    )
    through_u = batch.landmarks[..., 0].mean((1, 2), keepdim=True)
    across, _ = rotate(batch.u - through_u, batch.v, angle.cos(), angle.sin())
    light_mask = torch.sigmoid((across + random.normal(0.3)) / random.log_uniform(0.02, 0.6))
    batch.gray = batch.gray * torch.lerp(random.log_uniform(0.08, 0.8), random.uniform(1.0, 1.6), light_mask)


def add_side_light(batch: CropBatch) -> None:
    """Saturate one half of the face and darken the other, like sunlight through a side window."""
    random = batch.random
    across = (batch.u + random.normal(0.15) + random.normal(0.1) * batch.v) * torch.where(
        random.bernoulli(0.5), 1, -1
    )
    light_mask = ramp(across, random.log_uniform(0.08, 0.9))
    batch.gray = (
        batch.gray * torch.lerp(random.log_uniform(0.05, 0.35), random.uniform(1.2, 2.8), light_mask)
    ).clamp(max=255)


def add_uneven_light(batch: CropBatch) -> None:
    """Multiply by a smooth random field, like light under trees."""
    coarse = torch.randn(len(batch.gray), 1, 5, 5, device=batch.gray.device)
    field = functional.interpolate(coarse, batch.gray.shape[1:], mode="bilinear")[:, 0]
    batch.gray = batch.gray * (field * batch.random.uniform(0.05, 0.45)).exp()


def add_projector_dots(batch: CropBatch) -> None:
    """Add the dot pattern of a depth camera's infrared projector."""
    random = batch.random
    spacing, radius = random.log_uniform(0.07, 0.25), random.log_uniform(0.01, 0.025)
    angle = random.uniform(0, math.pi)
    x, y = rotate(batch.u + random.normal(1), batch.v + random.normal(1), angle.cos(), angle.sin())
    x, y = x / spacing, y / spacing
    # A hash of the grid cell displaces and dims each dot.
    jitter = ((x.floor() * 12.9898 + y.floor() * 78.233).sin() * 437.585).remainder(1)
    offset_x = x.remainder(1) - 0.3 - 0.4 * jitter
    offset_y = y.remainder(1) - 0.3 - 0.4 * (7 * jitter).remainder(1)
    width = torch.hypot(radius, 0.5 * batch.pixel_size)
    dots = (-(offset_x**2 + offset_y**2) * (spacing / width) ** 2 / 2).exp() * (radius / width) ** 2
    batch.gray = batch.gray * (1 + dots * random.log_uniform(0.3, 2.5) * (0.4 + (13 * jitter).remainder(1)))


def simulate_infrared_lamp(batch: CropBatch) -> None:
    """Flatten the skin's contrast and darken the surroundings, as a lamp beside the lens does."""
    random = batch.random
    brightness = batch.compute_brightness().clamp(min=0) + 1
    gray = (batch.gray.clamp(min=0) / brightness) ** random.uniform(0.45, 1.0)
    distance = torch.hypot(batch.u - random.normal(0.4), batch.v - 0.5 - random.normal(0.4))
    batch.gray = gray * random.log_uniform(50, 260) / (1 + (distance / random.uniform(1.2, 2.5)) ** 4)


def overexpose(batch: CropBatch) -> None:
    """Raise the exposure until most of the skin saturates."""
    gain = batch.random.uniform(200, 340) / (batch.compute_brightness().clamp(min=0) + 20)
    batch.gray = (batch.gray * gain).clamp(max=255)


def vary_eye_lighting(batch: CropBatch) -> None:
    """Apply the lighting augmentations that the eye and eye-pair tasks share."""
    batch.apply_to_fraction(0.15, cast_shadow)
    batch.apply_to_fraction(0.03, add_side_light)
    batch.apply_to_fraction(0.18, add_uneven_light)
    batch.apply_to_fraction(0.08, simulate_infrared_lamp)
    batch.apply_to_fraction(0.04, add_projector_dots)
    batch.apply_to_fraction(0.04, overexpose)


def simulate_camera(batch: CropBatch, *, heavy_blur_fraction: float, heavy_noise_fraction: float) -> None:
    """Apply a tone curve, exposure, blur, sensor noise, upsampling and 8-bit quantization.

    The fractions are the samples with blur or noise strong enough to make an eye hidden.
    """
    random = batch.random
    gray = 255 * (batch.gray.clamp(0, 330) / 255) ** random.normal(0.28).exp()
    black = random.bernoulli(0.1) * random.uniform(0, 0.5) * gray.mean((1, 2), keepdim=True)
    gray = (gray - black).clamp(min=0) * 255 / (255 - black.clamp(max=128))
    gray = torch.lerp(gray, random.uniform(60, 255), random.bernoulli(0.15) * random.uniform(0, 0.5))
    gray = gray * torch.where(
        random.bernoulli(0.17), random.log_uniform(0.09, 0.6), random.normal(0.18).exp()
    )

    is_heavy, is_shaken = random.bernoulli(heavy_blur_fraction), random.bernoulli(0.5)
    defocus = torch.where(
        is_heavy & ~is_shaken, random.uniform(0.03, 0.12), random.bernoulli(0.22) * random.uniform(0, 0.026)
    )
    motion_blur = torch.where(
        is_heavy & is_shaken, random.uniform(0.1, 0.45), random.bernoulli(0.12) * random.uniform(0, 0.12)
    )
    # Upsampling a small face blurs its noise too.
    upsampling_blur = random.bernoulli(0.2) * random.uniform(0, 0.03)
    is_noisy = random.bernoulli(heavy_noise_fraction)
    defocus = torch.where(is_noisy & random.bernoulli(0.4), random.uniform(0.02, 0.06), defocus)
    upsampling_blur = torch.where(is_noisy & (defocus > 0.02), random.uniform(0.01, 0.03), upsampling_blur)
    contrast = gray.clamp(max=255).std((1, 2), keepdim=True)
    noise_level = contrast * random.log_uniform(0.015, 0.3) + random.bernoulli(0.06) * random.uniform(0, 3)
    noise_gain = 1 + upsampling_blur / batch.pixel_size
    noise_level = noise_gain * torch.where(
        is_noisy, contrast * random.log_uniform(0.2, 2.5) / noise_gain, noise_level
    )
    blur = torch.hypot(defocus, upsampling_blur)
    signal = contrast * (-2 * (math.pi * _EYELID_FREQUENCY * blur) ** 2).exp()
    snr = signal * _EYE_OPENING_SIZE_IOD / (noise_level * batch.pixel_size + 1e-6)
    batch.mark_hidden(
        is_hidden=((blur > _HIDDEN_BLUR_IOD) | (motion_blur > _HIDDEN_MOTION_IOD) | (snr < _HIDDEN_SNR))[
            :, 0
        ],
        is_ambiguous=(
            (blur > _READABLE_BLUR_IOD) | (motion_blur > _READABLE_MOTION_IOD) | (snr < _READABLE_SNR)
        )[:, 0],
    )

    padded = functional.pad(gray[:, None], (_PADDING_PX,) * 4, mode="replicate")[:, 0]
    frequency_y = torch.fft.fftfreq(padded.shape[1], device=gray.device)[:, None] / batch.pixel_size
    frequency_x = torch.fft.rfftfreq(padded.shape[2], device=gray.device) / batch.pixel_size
    log_gaussian = -2 * math.pi**2 * (frequency_y**2 + frequency_x**2)

    def compute_gaussian(sigma: Tensor) -> Tensor:
        # The limit avoids denormal numbers, which are slow on a CPU.
        return torch.exp((log_gaussian * sigma**2).clamp(min=-20))

    angle = random.uniform(0, math.pi)
    optics = compute_gaussian(defocus) * torch.sinc(
        motion_blur * (frequency_x * angle.cos() + frequency_y * angle.sin())
    )
    sharpening = 1 + random.bernoulli(0.25) * random.uniform(0, 1.2) * (
        1 - compute_gaussian(batch.pixel_size)
    )
    noise = torch.randn_like(padded) * noise_level
    spectrum = torch.fft.rfft2(padded) * (optics * sharpening) + torch.fft.rfft2(noise)
    gray = torch.fft.irfft2(spectrum * compute_gaussian(upsampling_blur), s=padded.shape[1:])
    batch.gray = gray[:, _PADDING_PX:-_PADDING_PX, _PADDING_PX:-_PADDING_PX].clamp(0, 255).round()
