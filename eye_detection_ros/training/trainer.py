"""The optimization loop that all networks share."""

import logging
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from eye_detection_ros.files import write_atomically
from eye_detection_ros.training.networks import Network
from eye_detection_ros.training.tasks.losses import Losses

Task = Callable[[Network, int], Losses]
"""Samples a batch of the given size, and returns the network's losses on it."""

_LOGGER = logging.getLogger(__name__)
_MIN_BATCH_SIZE = 32
_REPORT_COUNT = 20
_MAX_GRADIENT_NORM = 5.0
_WARM_UP_FRACTION = 0.02
_DECAY_FRACTION = 0.7
_CUDA_WARM_UP_STEPS = 3
# Coefficients of the Newton-Schulz iteration that drives every singular value towards 1.
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class Schedule(NamedTuple):
    step_count: int
    batch_size: int
    learning_rate: float

    def scale(self, effort: float) -> "Schedule":
        """Return a schedule with `effort` times the samples. The batch size grows with its square root."""
        batch_size = max(round(self.batch_size * effort**0.5), min(self.batch_size, _MIN_BATCH_SIZE))
        step_count = max(round(self.step_count * effort * self.batch_size / batch_size), 2)
        return Schedule(step_count, batch_size, self.learning_rate)


class Muon(torch.optim.Optimizer):
    """Muon in float32. `torch.optim.Muon` computes in bfloat16, which most CPUs emulate slowly."""

    def __init__(self, matrices: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(matrices, {"lr": learning_rate, "momentum": 0.95, "weight_decay": 0.05})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
        for group in self.param_groups:
            for matrix in group["params"]:
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                momentum.lerp_(matrix.grad, 1 - group["momentum"])
                update = matrix.grad.lerp(momentum, group["momentum"])
                update = update / (update.norm() + 1e-7)
                for _ in range(_NEWTON_SCHULZ_STEPS):
                    gram = update @ update.T
                    polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
                    update = torch.addmm(update, polynomial, update, beta=linear)
                # Scaled to the RMS of an Adam step, so that both optimizers share one learning rate.
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


def fit_network(
    network: Network, task: Task, schedule: Schedule, name: str, checkpoint_path: Path | None = None
) -> None:
    """Minimize the sum of `task`'s losses, resuming from `checkpoint_path` if that file exists."""

    def compute_rate_factor(step: int) -> float:
        progress = (step + 1) / schedule.step_count
        return min(progress / _WARM_UP_FRACTION, 1, (1.005 - progress) / _DECAY_FRACTION)

    def compute_gradients() -> Losses:
        network.zero_grad()
        losses = task(network, schedule.batch_size)
        torch.autograd.backward(torch.stack(list(losses.values())).sum())
        torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
        return {loss_name: loss.detach() for loss_name, loss in losses.items()}

    matrices: list[Tensor] = [layer.weight for layer in network.layers[1:]]
    others = [parameter for parameter in network.parameters() if id(parameter) not in map(id, matrices)]
    optimizers = (
        Muon(matrices, schedule.learning_rate),
        torch.optim.Adam(others, schedule.learning_rate, betas=(0.9, 0.98)),
    )
    schedulers = [LambdaLR(optimizer, compute_rate_factor) for optimizer in optimizers]
    stateful: list[Any] = [network, *optimizers, *schedulers]
    if checkpoint_path and checkpoint_path.exists():
        states = torch.load(checkpoint_path, map_location=matrices[0].device, weights_only=True)
        for item, state in zip(stateful, states, strict=True):
            item.load_state_dict(state)
    steps = range(schedulers[0].last_epoch + 1, schedule.step_count + 1)
    network.train()
    run_batch = _capture_cuda_graph(compute_gradients) if steps and matrices[0].is_cuda else compute_gradients
    start_s, loss_sums, batch_count = time.monotonic(), torch.zeros((), device=matrices[0].device), 0
    for step in steps:
        losses = run_batch()
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            scheduler.step()
        loss_sums, batch_count = loss_sums + torch.stack(list(losses.values())), batch_count + 1
        if step % max(schedule.step_count // _REPORT_COUNT, 1) == 0 or step == schedule.step_count:
            means = zip(losses, (loss_sums / batch_count).tolist(), strict=True)
            report = ", ".join(f"{loss_name} {mean:.4f}" for loss_name, mean in means)
            _LOGGER.info("%s %d/%d, %.0f s: %s", name, step, steps[-1], time.monotonic() - start_s, report)
            loss_sums, batch_count = torch.zeros_like(loss_sums), 0
            if checkpoint_path:
                with write_atomically(checkpoint_path, overwrite=True) as partial_path:
                    torch.save([item.state_dict() for item in stateful], partial_path)
    network.eval()


def _capture_cuda_graph(run_batch: Callable[[], Losses]) -> Callable[[], Losses]:
    """Return `run_batch` as one CUDA graph: launching its small kernels takes longer than running them."""
    cuda: Any = torch.cuda
    torch.accelerator.synchronize()
    stream, graph = cuda.Stream(), cuda.CUDAGraph()
    with cuda.stream(stream):
        for _ in range(_CUDA_WARM_UP_STEPS):
            run_batch()
    with cuda.graph(graph, stream=stream):
        losses = run_batch()

    def replay_graph() -> Losses:
        graph.replay()
        return losses

    return replay_graph
