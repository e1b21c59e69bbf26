"""Loss functions over weighted and partly missing labels."""

from collections.abc import Callable

import torch
from torch import Tensor

Losses = dict[str, Tensor]
_DISTANCE_SMOOTHING_IOD = 0.003


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def compute_labelled_mean(
    loss: Callable[[Tensor, Tensor], Tensor], outputs: Tensor, labels: Tensor
) -> Tensor:
    """Return the mean of `loss` over the `labels` that are not NaN."""
    return compute_weighted_mean(loss(outputs, labels.nan_to_num()), labels.isfinite())


def compute_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")


def compute_absolute_error(outputs: Tensor, labels: Tensor) -> Tensor:
    return (outputs - labels).abs()


def compute_distance(offsets: Tensor) -> Tensor:
    """Return the length along the last axis, smoothed so that it is differentiable at zero."""
    return (offsets.square().sum(-1) + _DISTANCE_SMOOTHING_IOD**2).sqrt()
