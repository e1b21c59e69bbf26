"""Per-sample random numbers, and the geometric transform between a crop and a face."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class BatchRandom:
    """Draws one random number per sample, with shape (count, 1, 1) to broadcast over its pixels."""

    count: int
    device: torch.device

    def uniform(self, low: float, high: float) -> Tensor:
        return torch.empty(self.count, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, deviation: float) -> Tensor:
        return torch.empty(self.count, 1, 1, device=self.device).normal_(0, deviation)

    def bernoulli(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability


@dataclass
class CropTransform:
    """Maps crop to face coordinates: bend, scale, rotate, then translate. Fields have shape (n, 1, 1)."""

    x: Tensor
    y: Tensor
    angle: Tensor
    scale_x: Tensor
    """Negative for a mirror image."""
    scale_y: Tensor
    bend: Tensor | float = 0.0
    """Coefficient of the term x**2 that is added to y."""

    @classmethod
    def mirror_randomly(
        cls, random: BatchRandom, *, x: Tensor, y: Tensor, angle: Tensor, scale: Tensor, stretch: Tensor
    ) -> "CropTransform":
        """Return transforms of which half are mirrored. `stretch` is an additional factor along x."""
        return cls(x, y, angle, torch.where(random.bernoulli(0.5), -stretch, stretch) * scale, scale)

    @property
    def mirrored(self) -> Tensor:
        return self.scale_x < 0

    def to_face(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        y = y + self.bend * x**2
        u, v = rotate(x * self.scale_x, y * self.scale_y, self.angle.cos(), self.angle.sin())
        return u + self.x, v + self.y

    def to_crop(self, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        x, y = rotate(u - self.x, v - self.y, self.angle.cos(), -self.angle.sin())
        x = x / self.scale_x
        return x, y / self.scale_y - self.bend * x**2

    def angles_to_crop(self, angles: Tensor) -> Tensor:
        """Return the (n, 2) yaw and pitch `angles` as the crop shows them, in a small-angle approximation."""
        angle = self.angle.flatten()
        yaw, pitch = rotate(angles[:, 0], angles[:, 1], angle.cos(), -angle.sin())
        return torch.stack([yaw * self.scale_x.sign().flatten(), pitch], 1)


def rotate(x: Tensor, y: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """Return the product of the complex numbers x + iy and cos + i sin."""
    return torch.addcmul(x * cos, y, sin, value=-1), torch.addcmul(x * sin, y, cos)


def ramp(signed_distance: Tensor, width: Tensor | float) -> Tensor:
    """Return a linear step from 0 to 1 over `width`, centered where `signed_distance` is 0."""
    return (signed_distance / width).add_(0.5).clamp_(0, 1)


def generate_streaks(random: BatchRandom, phase: Tensor) -> Tensor:
    """Return irregular stripes between -1 and 1, about one per unit of `phase`."""
    waves = [(phase * random.uniform(2, 9) + random.uniform(0, 2 * math.pi)).sin() for _ in range(3)]
    return torch.stack(waves).mean(0)
