"""Convex upsampling of a 1080p flow, as at the end of RAFT, and of a disparity as in IGEV."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import EAGER, Case, Target, plain
from bench.contenders import in_pytorch
from bench.targets import faster, microseconds

HEIGHT, WIDTH = 135, 240


def by_unfolding(weights: Tensor, flow: Tensor, factor: int) -> Tensor:
    batch, channels, height, width = flow.shape
    if weights.shape[1] == 9:
        blends = weights.reshape(batch, 1, 9, height, factor, width, factor)
        neighbours = F.unfold(factor * flow, 3, padding=1).view(batch, -1, 9, height, 1, width, 1)
        out = (blends.softmax(2, flow.dtype) * neighbours).sum(2)
    else:
        blends = weights.reshape(batch, 1, 9, factor, factor, height, width)
        neighbours = F.unfold(factor * flow, 3, padding=1).view(batch, -1, 9, 1, 1, height, width)
        out = (blends.softmax(2, flow.dtype) * neighbours).sum(2).permute(0, 1, 4, 2, 5, 3)
    return out.reshape(batch, channels, factor * height, factor * width)


def _case(
    device: str,
    name: str,
    channels: int = 2,
    factor: int = 8,
    fine: bool = False,
    layout: torch.memory_format = torch.contiguous_format,
    targets: Sequence[Target] = (),
) -> Case:
    """The weights take the row's type. The flow stays in float32, as under autocast."""
    shape = (9, factor * HEIGHT, factor * WIDTH) if fine else (9 * factor**2, HEIGHT, WIDTH)
    eager = partial(by_unfolding, factor=factor)
    return Case(
        name=name,
        device=device,
        inputs=lambda: (
            torch.randn(1, *shape).contiguous(memory_format=layout),
            torch.randn(1, channels, HEIGHT, WIDTH),
        ),
        ours=plain(lambda weights, flow: tp.convex_upsample(flow, weights, scale=factor)),
        reference=eager,
        flops=2 * 9 * channels * factor**2 * HEIGHT * WIDTH,
        peers=in_pytorch(eager),
        targets=targets if device == "cuda" else [faster(4, EAGER)],
        backward=True,
    )


_TARGETS = [microseconds(float16=35), microseconds("backward", float16=70)]

CASES = [
    case
    for device in ("cpu", "cuda")
    for case in (
        _case(device, "upsampling", targets=_TARGETS),
        _case(device, "upsampling, channels-last", layout=torch.channels_last, targets=_TARGETS),
        _case(device, "upsampling, fine weights", channels=1, factor=4, fine=True),
    )
]
