"""Chains of elementwise steps on channels-last maps, beside the same steps in PyTorch."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.case import COPY, EAGER, Case, plain
from bench.contenders import in_pytorch
from bench.targets import faster, near
from torch_percept._freeze.device.steps import Input, Saved, Step, encode
from torch_percept._loader import ops

Shape = tuple[int, ...]

BIAS_RELU = [Step("load", Input(0)), Step("add", Input(1)), Step("relu")]
GELU = [Step("load", Input(0)), Step("gelu")]
UPDATE = [
    *(Step("load", Input(0)), Step("add", Input(1)), Step("sigmoid"), Step("save", Saved(0))),
    *(Step("subtract_from", 1.0), Step("multiply", Input(2)), Step("save", Saved(1))),
    *(Step("load", Input(3)), Step("add", Input(4)), Step("tanh")),
    *(Step("multiply", Saved(0)), Step("add", Saved(1))),
]


def _update(z: Tensor, z_context: Tensor, h: Tensor, q: Tensor, q_context: Tensor) -> Tensor:
    gate = (z + z_context).sigmoid()
    return (1 - gate) * h + gate * (q + q_context).tanh()


def _case(
    name: str,
    device: str,
    shapes: Sequence[Shape],
    chain: Sequence[Step],
    eager: Callable[..., Tensor],
) -> Case:
    program = encode([chain])

    def ours(*inputs: Tensor) -> Tensor:
        out = torch.empty_like(inputs[0])
        ops._pointwise([out], inputs, *program)
        return out

    return Case(
        name=f"pointwise {name}, {'x'.join(map(str, shapes[0]))}",
        device=device,
        inputs=lambda: [torch.randn(each).to(memory_format=torch.channels_last) for each in shapes],
        ours=plain(ours),
        reference=eager,
        flops=len(chain) * torch.Size(shapes[0]).numel(),
        peers=in_pytorch(eager),
        targets=[near(1.25, COPY) if device == "cuda" else faster(1, EAGER)],
        features=len(shapes),
        beside=COPY,
    )


def _cases(device: str, shape: Shape) -> list[Case]:
    bias = (1, shape[1], 1, 1)
    return [
        _case("bias, ReLU", device, [shape, bias], BIAS_RELU, lambda x, b: (x + b).relu_()),
        _case("GRU update", device, [shape] * 5, UPDATE, _update),
    ]


CASES = [
    *_cases("cpu", (1, 128, 55, 128)),
    *_cases("cuda", (1, 128, 135, 240)),
    *_cases("cuda", (2, 64, 540, 960)),
    _case("GELU", "cuda", [(1, 512, 135, 240)], GELU, F.gelu),
]
