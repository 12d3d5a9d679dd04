"""Bilinear upsampling and average pooling of channels-last maps, beside PyTorch's."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.case import Case
from bench.contenders import in_pytorch
from bench.targets import faster
from torch_percept._loader import ops

# The indices and weights for an axis of the input with this size.
Table = Callable[[int], tuple[Tensor, Tensor]]


def _bilinear(factor: int, size: int) -> tuple[Tensor, Tensor]:
    places = (torch.arange(size * factor)[:, None] + 0.5) / factor - 0.5
    indices = places.floor() + torch.arange(2)
    return indices.clamp(0, size - 1).int(), 1 - (places - indices).abs()


def _pooling(size: int) -> tuple[Tensor, Tensor]:
    indices = torch.arange(0, size, 2)[:, None] + torch.arange(-1, 2)
    return indices.int(), torch.full(indices.shape, 1 / 3)


def _case(
    name: str, device: str, shape: tuple[int, ...], table: Table, eager: Callable[[Tensor], Tensor]
) -> Case:
    def ours(x: Tensor) -> Callable[[], Tensor]:
        tables = [each.to(x.device) for size in shape[2:] for each in table(size)]
        result = (*shape[:2], len(tables[0]), len(tables[2]))

        def call() -> Tensor:
            out = torch.empty(
                result, dtype=x.dtype, device=x.device, memory_format=torch.channels_last
            )
            ops._resample(x, *tables, out)
            return out

        return call

    return Case(
        name=f"resample {name}, {'x'.join(map(str, shape))}",
        device=device,
        inputs=lambda: [torch.randn(shape).to(memory_format=torch.channels_last)],
        ours=ours,
        reference=eager,
        flops=2 * shape[0] * shape[1] * table(shape[2])[0].numel() * table(shape[3])[0].numel(),
        peers=in_pytorch(eager),
        targets=[faster(1)],
        features=1,
    )


def _upsampling(device: str, shape: tuple[int, ...], factor: int) -> Case:
    eager = partial(F.interpolate, scale_factor=factor, mode="bilinear")
    return _case(f"bilinear x{factor}", device, shape, partial(_bilinear, factor), eager)


CASES = [
    case
    for device in ("cpu", "cuda")
    for case in (
        _upsampling(device, (1, 128, 48, 156), 2),
        _upsampling(device, (1, 2, 135, 240), 8),
        _case("pooling", device, (1, 128, 96, 312), _pooling, lambda x: F.avg_pool2d(x, 3, 2, 1)),
    )
]
