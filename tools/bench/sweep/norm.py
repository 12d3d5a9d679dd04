"""Draws of the norms."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.sweep.draw import Call, Draw

_IN_PLACE: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": torch.relu_,
    "leaky_relu": F.leaky_relu_,
    "silu": lambda x: F.silu(x, inplace=not x.requires_grad),
}


def _shape(draw: Draw) -> tuple[int, ...]:
    """Large planes, or a large batch of small ones or of none."""
    channels = draw.choice([3, 8, 16, 24, 32, 64, 96, 128, 256, 320, 512, 1024, 2048])
    if draw.chance(0.5):
        batch, *plane = draw.images(channels)
        return batch, channels, *plane
    plane = draw.choice([[], [2, 2], [4, 4], [7, 7], [8, 8], [14, 14], [100], [4, 8, 8]])
    return max(1, draw.work // (channels * torch.Size(plane).numel())), channels, *plane


def _finished(y: Tensor, residual: Tensor | None, activation: str) -> Tensor:
    return _IN_PLACE[activation](y if residual is None else y.add_(residual))


def batch_norm_act(draw: Draw) -> Call:
    shape, activation = _shape(draw), draw.choice([*_IN_PLACE])
    names = ["running_mean", "running_var", "weight", "bias"]
    residual = draw.features(*shape) if draw.chance(0.3) else None
    values = {name: torch.rand(shape[1]) + 0.5 for name in names}
    return Call(
        {"x": draw.features(*shape), **values, "residual": residual},
        {"activation": activation},
        [lambda *x: _finished(F.batch_norm(*x[:5]), x[5], activation)],
        draw.choice([["x"], ["x", "weight", "bias"]]) + ["residual"] * (residual is not None),
    )


def group_norm_act(draw: Draw) -> Call:
    shape, activation = _shape(draw), draw.choice([*_IN_PLACE])
    channels, per_image = shape[1], torch.Size(shape[1:]).numel()
    # The gradient of a group of very few values is nearly all rounding.
    usual = [n for n in (1, 4, 8, 32, 32, channels) if channels % n == 0 and per_image >= 4 * n]
    groups, is_affine = draw.choice(usual or [1]), draw.chance(0.75)
    residual = draw.features(*shape) if draw.chance(0.3) else None
    values = {
        name: torch.rand(channels, dtype=draw.dtype) + 0.5 if is_affine else None
        for name in ("weight", "bias")
    }
    tensors = {"x": draw.features(*shape), **values, "residual": residual}
    return Call(
        tensors,
        {"groups": groups, "activation" if residual is None else "residual_activation": activation},
        [lambda x, w, b, added: _finished(F.group_norm(x, groups, w, b), added, activation)],
        [name for name, tensor in tensors.items() if tensor is not None],
    )


DRAWS = {f.__name__: f for f in (batch_norm_act, group_norm_act)}
