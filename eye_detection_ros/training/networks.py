"""The networks in PyTorch: 3x3 convolutions, then a dense layer or a 1x1 convolution."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from eye_detection_ros.detection.networks import crop_geometry as geometry
from eye_detection_ros.detection.networks.crop_geometry import (
    CONTRAST_FLOOR,
    FINDER_WINDOW_PX,
    LOG_OFFSET,
    CropGeometry,
)

KERNEL_PX = 3


class Architecture(NamedTuple):
    convolutions: tuple[tuple[int, int], ...]
    """Output channels and stride of each convolution."""
    output_count: int
    crop: CropGeometry | None = None
    """None for a fully convolutional network."""
    dense_units: int = 0


_LARGE_EYE_CONVOLUTIONS = ((16, 2), (16, 1), (48, 2), (48, 1), (48, 1), (64, 2), (64, 1))
ARCHITECTURES = {
    "finder": Architecture(((8, 2), (16, 2), (32, 2), (32, 1), (32, 1)), geometry.FINDER_OUTPUTS),
    "aligner": Architecture(
        ((16, 2), (32, 2), (32, 1), (48, 2), (64, 2), (64, 1)),
        geometry.ALIGNER_OUTPUTS,
        geometry.ALIGNER,
        160,
    ),
    "eye": Architecture(
        ((16, 2), (24, 2), (32, 1), (48, 2), (48, 1)), geometry.EYE_OUTPUTS, geometry.EYE, 144
    ),
    "large_eye": Architecture(_LARGE_EYE_CONVOLUTIONS, geometry.EYE_OUTPUTS, geometry.EYE, 160),
    "eye_pair": Architecture(
        (*_LARGE_EYE_CONVOLUTIONS, (80, 2)), geometry.EYE_PAIR_OUTPUTS, geometry.EYE_PAIR, 128
    ),
}


class Layer(nn.Module):
    """A convolution, or with `stride` 0 a dense layer, with optional batch normalization and a ReLU."""

    def __init__(self, input_count: int, output_count: int, stride: int, *, batch_norm: bool) -> None:
        super().__init__()
        self.stride = stride
        kernel_px = KERNEL_PX if stride else 1
        self.kernel_shape = (output_count, input_count, kernel_px, kernel_px)
        fan_in = input_count * kernel_px**2
        # Muon needs a matrix.
        self.weight = nn.Parameter(torch.randn(output_count, fan_in) / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(output_count), requires_grad=not batch_norm)
        self.norm = nn.BatchNorm2d(output_count) if batch_norm else None

    def forward(self, x: Tensor) -> Tensor:
        if self.stride:
            kernel = self.weight.view(self.kernel_shape).contiguous(memory_format=torch.channels_last)
            x = functional.conv2d(x, kernel, self.bias, stride=self.stride, padding=KERNEL_PX // 2)
            # One input channel leaves the memory format ambiguous, and channels-first is much slower.
            x = x.contiguous(memory_format=torch.channels_last)
        else:
            x = functional.linear(x.flatten(1), self.weight, self.bias)[..., None, None]
        return functional.relu(self.norm(x) if self.norm else x, inplace=True)

    def fold_batch_norm(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias that give the layer's evaluation-mode output without normalization."""
        if self.norm is None:
            return self.weight, self.bias
        state = self.norm.state_dict()
        gain = state["weight"] / (state["running_var"] + self.norm.eps).sqrt()
        return self.weight * gain[:, None], state["bias"] - state["running_mean"] * gain


class Network(nn.Module):
    """Takes gray levels of shape (n, rows, columns). `batch_norm` is for training from random weights."""

    def __init__(self, architecture: Architecture, *, batch_norm: bool) -> None:
        super().__init__()
        self.architecture = architecture
        layers, channels = [], 1
        for output_count, stride in architecture.convolutions:
            layers.append(Layer(channels, output_count, stride, batch_norm=batch_norm))
            channels = output_count
        if architecture.crop:
            width, height = architecture.crop.width, architecture.crop.height
            for _, stride in architecture.convolutions:
                width, height = -(-width // stride), -(-height // stride)
            layers.append(
                Layer(channels * width * height, architecture.dense_units, 0, batch_norm=batch_norm)
            )
            channels = architecture.dense_units
        self.layers = layers
        self.trunk = nn.Sequential(*layers)
        self.head = nn.Linear(channels, architecture.output_count)
        nn.init.normal_(self.head.weight, std=0.002)
        nn.init.zeros_(self.head.bias)

    def forward(self, gray: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return (n, outputs) for a crop network, or (n, rows, columns, outputs) for a convolutional one.

        Where `mask` is false the normalized input is 0, as it is between the levels of a pyramid mosaic.
        """
        x = (gray[:, None] + LOG_OFFSET).log()
        if self.architecture.crop:
            x = x - x.mean((2, 3), keepdim=True)
            x = x / (x.square().mean((2, 3), keepdim=True).sqrt() + CONTRAST_FLOOR)
        else:
            x = x - _compute_local_mean(x)
            x = x / (_compute_local_mean(x.abs()) + CONTRAST_FLOOR)
        x = x if mask is None else x * mask[:, None]
        with torch.autocast("cuda", torch.bfloat16, enabled=gray.is_cuda, cache_enabled=False):
            features = self.trunk(x).permute(0, 2, 3, 1)
        outputs: Tensor = self.head(features.float())
        return outputs[:, 0, 0] if self.architecture.crop else outputs


def _compute_local_mean(x: Tensor) -> Tensor:
    """Apply a box filter with a replicated border to square patches, as two matrix products."""
    indices = torch.arange(x.shape[-1], device=x.device)
    offsets = torch.arange(FINDER_WINDOW_PX, device=x.device) - FINDER_WINDOW_PX // 2
    box = ((indices[:, None] + offsets).clamp(0, len(indices) - 1)[..., None] == indices).float().mean(1)
    return box @ x @ box.T
