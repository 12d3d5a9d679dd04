"""The group-wise and concatenation volumes at GwcNet's shapes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import COMPILED, EAGER, Case, Target, plain, prepared_once
from bench.contenders import compiled
from bench.targets import faster, near_floor

DISPARITIES, GROUPS = 48, 40
Volume = Callable[[Tensor, Tensor], Tensor]


def group_means(left: Tensor, right: Tensor, groups: int = GROUPS) -> Tensor:
    return (left * right).unflatten(1, (groups, -1)).mean(2)


def stacked(left: Tensor, right: Tensor) -> Tensor:
    return torch.cat([left, right], 1)


def by_disparity(
    left: Tensor, right: Tensor, combine: Volume, disparities: int = DISPARITIES
) -> Tensor:
    width = left.shape[3]
    planes = [combine(left[..., d:], right[..., : width - d]) for d in range(disparities)]
    return torch.stack([F.pad(plane, (d, 0)) for d, plane in enumerate(planes)], 2)


@prepared_once
def _shifts(width: int, disparities: int, device: torch.device) -> tuple[Tensor, Tensor]:
    shifted = torch.arange(width, device=device) - torch.arange(disparities, device=device)[:, None]
    return shifted.clamp(min=0), (shifted >= 0)[:, None]


def at_once(left: Tensor, right: Tensor, combine: Volume, disparities: int = DISPARITIES) -> Tensor:
    """As one expression, which torch.compile fuses."""
    columns, is_inside = _shifts(left.shape[3], disparities, left.device)
    others = right[..., columns].transpose(2, 3)
    return combine(left[:, :, None].expand_as(others), others) * is_inside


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
    eager = partial(by_disparity, combine=combine)
    return Case(
        name=name,
        device=device,
        inputs=lambda: (torch.randn(shape), torch.randn(shape)),
        ours=plain(ours),
        reference=eager,
        flops=flops_per_element * shape.numel() * DISPARITIES,
        peers={EAGER: plain(eager), COMPILED: compiled(partial(at_once, combine=combine))},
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
            group_means,
            flops_per_element=2,
            targets=[near_floor(2)],
        ),
        _case(
            device,
            "concatenation",
            12,
            partial(tp.concat_cost_volume, disparities=DISPARITIES),
            stacked,
            flops_per_element=0,
        ),
    )
]
