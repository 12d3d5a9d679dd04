"""group_norm_act beside PyTorch's norms, eager and compiled."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import Case, Target, plain
from bench.contenders import in_pytorch
from bench.norm.batch_norm import FORMATS
from bench.targets import faster, microseconds

RAFT = (2, 64, 540, 960)  # its feature encoder's first layers, at 1080p


def _instance_case(device: str, layout: str, adds: bool) -> Case:
    shape = torch.Size(RAFT if device == "cuda" else (2, 64, 220, 512))

    def eager(x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = F.instance_norm(x).relu()
        return y if residual is None else (y + residual).relu_()

    def ours(x: Tensor, residual: Tensor | None = None) -> Tensor:
        last = "none" if residual is None else "relu"
        return tp.group_norm_act(
            x, shape[1], activation="relu", residual=residual, residual_activation=last
        )

    targets: list[Target] = [faster(1)]
    if (device, layout, adds) == ("cuda", "NHWC", False):
        targets += [microseconds(float16=140), microseconds("backward", float16=300)]
    return Case(
        name=f"instance norm, ReLU{', add, ReLU' if adds else ''}, {layout}",
        device=device,
        inputs=lambda: [_off_the_kinks(shape, layout, i) for i in range(1 + adds)],
        ours=plain(ours),
        reference=eager,
        flops=(6 + adds) * shape.numel(),
        peers=in_pytorch(eager),
        targets=targets,
        features=1 + adds,
        backward=True,
    )


def _off_the_kinks(shape: torch.Size, layout: str, is_residual: int) -> Tensor:
    """Rounding would flip the ReLU of a value near 0, which is a step in the gradient."""
    sign = torch.randn(shape).sign()
    values = sign * (1 + torch.rand(shape))
    return (values * (1.5 + sign) / 8 if is_residual else values).to(memory_format=FORMATS[layout])


def _group_case(device: str) -> Case:
    shape = torch.Size((8 if device == "cuda" else 2, 320, 64, 64))  # a diffusion model's

    def inputs() -> Sequence[Tensor]:
        return [torch.randn(shape), *torch.randn(2, shape[1])]

    def eager(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.silu(F.group_norm(x, 32, weight, bias))

    return Case(
        name="group norm, SiLU, NCHW",
        device=device,
        inputs=inputs,
        ours=plain(
            lambda x, weight, bias: tp.group_norm_act(x, 32, weight, bias, activation="silu")
        ),
        reference=eager,
        flops=10 * shape.numel(),
        peers=in_pytorch(eager),
        targets=[faster(1)],
        features=3,
        backward=True,
    )


CASES = [
    case
    for device in ("cpu", "cuda")
    for case in (
        _instance_case(device, "NHWC", False),
        _instance_case(device, "NCHW", False),
        _instance_case(device, "NHWC", True),
        _group_case(device),
    )
]
