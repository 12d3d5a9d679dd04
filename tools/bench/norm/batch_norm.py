"""batch_norm_act beside a copy of the same bytes, cuDNN and torch.compile."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import COMPILED, COPY, Case, plain
from bench.contenders import in_pytorch
from bench.targets import faster, near

SHAPES = {"7x7": (128, 2048, 7, 7), "256x256": (8, 64, 256, 256)}
FORMATS = {"NHWC": torch.channels_last, "NCHW": torch.contiguous_format}


def _eager(*inputs: Tensor) -> Tensor:
    """The inputs are x, perhaps a residual, and the four values of each channel."""
    x, *residual = inputs[:-4]
    mean, var, weight, bias = inputs[-4:]
    normalized = F.batch_norm(x, mean, var, weight, bias)
    return (normalized + residual[0]).relu_() if residual else normalized


def _cudnn(x: Tensor, mean: Tensor, var: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.cudnn_batch_norm(x, weight, bias, mean, var, False, 0, 1e-5)[0]


def _ours(*inputs: Tensor) -> Callable[[], Tensor]:
    x, *residual = inputs[:-4]
    mean, var, weight, bias = inputs[-4:]
    out = torch.empty_like(x) if x.is_cpu else None  # a new one would cost page faults
    added, activation = (residual[0], "relu") if residual else (None, "none")
    return lambda: tp.batch_norm_act(
        x, mean, var, weight, bias, residual=added, activation=activation, out=out
    )


def _case(device: str, size: str, layout: str, adds: bool) -> Case:
    shape = torch.Size(SHAPES[size])

    def inputs() -> Sequence[Tensor]:
        maps = [torch.randn(shape).to(memory_format=FORMATS[layout]) for _ in range(1 + adds)]
        return [*maps, *(torch.rand(shape[1]) + 0.5 for _ in range(4))]

    peers, targets = in_pytorch(_eager), [near(1.25, COPY)]
    if device == "cuda":
        peers |= {} if adds else {"cuDNN": plain(_cudnn)}
        targets = [near(1.15, COPY), faster(1, COMPILED if adds else "cuDNN")]
    return Case(
        name=f"batch norm{', add, ReLU' if adds else ''}, {size}, {layout}",
        device=device,
        inputs=inputs,
        ours=_ours,
        reference=_eager,
        flops=(3 + adds) * shape.numel(),
        peers=peers,
        targets=targets,
        features=1 + adds,
        beside=COPY,
        dtypes=(torch.float32, torch.float16),
    )


CASES = [
    _case(device, size, layout, adds)
    for device in ("cpu", "cuda")
    for adds in (False, True)
    for size in SHAPES
    for layout in FORMATS
]
