"""The group-wise and concatenation volumes at GwcNet's shapes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import Case, Target, plain
from bench.contenders import compiled
from bench.targets import faster, near_floor

DISPARITIES, GROUPS = 48, 40
Volume = Callable[[Tensor, Tensor], Tensor]


def _by_disparity(left: Tensor, right: Tensor, combine: Volume) -> Tensor:
    width = left.shape[3]
    planes = [combine(left[..., d:], right[..., : width - d]) for d in range(DISPARITIES)]
    return torch.stack([F.pad(plane, (d, 0)) for d, plane in enumerate(planes)], 2)


def _at_once(left: Tensor, right: Tensor, combine: Volume) -> Tensor:
    """As one expression, which torch.compile fuses."""
    x = torch.arange(left.shape[3], device=left.device)
    shifted = x - torch.arange(DISPARITIES, device=left.device)[:, None]
    others = right[..., shifted.clamp(min=0)].transpose(2, 3)
    return combine(left[:, :, None].expand_as(others), others) * (shifted >= 0)[:, None]


def _case(
    device: str,
    name: str,
    channels: int,
    ours: Volume,
    combine: Volume,
    flops_per_element: int,
    targets: Sequence[Target] = (),
) -> Case:
    shape = torch.Size((1, channels, 128, 240))
    eager = partial(_by_disparity, combine=combine)
    peers = {"eager slices": plain(eager)}
    if device == "cuda":
        peers["torch.compile"] = compiled(partial(_at_once, combine=combine))
    return Case(
        name=name,
        device=device,
        inputs=lambda: (torch.randn(shape), torch.randn(shape)),
        ours=plain(ours),
        reference=eager,
        flops=flops_per_element * shape.numel() * DISPARITIES,
        peers=peers,
        targets=[faster(1.5), *targets] if device == "cuda" else [],
        backward=True,
        reads=(1, 1 if flops_per_element else 0),
    )


CASES = [
    case
    for device in ("cpu", "cuda")
    for case in (
        _case(
            device,
            "group-wise",
            320,
            partial(tp.groupwise_cost_volume, disparities=DISPARITIES, groups=GROUPS),
            lambda left, right: (left * right).unflatten(1, (GROUPS, -1)).mean(2),
            flops_per_element=2,
            targets=[near_floor(2)],
        ),
        _case(
            device,
            "concatenation",
            12,
            partial(tp.concat_cost_volume, disparities=DISPARITIES),
            lambda left, right: torch.cat([left, right], 1),
            flops_per_element=0,
        ),
    )
]
