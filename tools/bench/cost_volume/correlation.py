"""correlation at the shapes of PWC-Net, FlowNetC and DispNet."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import COMPILED, EAGER, Case, Target, plain
from bench.contenders import compiled, forward_only
from bench.targets import faster, microseconds, only, within

SAMPLER = "spatial-correlation-sampler"


def _shifted(f2: Tensor, patch: tuple[int, int], step: int) -> Tensor:
    """A view of every shift of f2: [B, C, patch y, patch x, H, W]."""
    reach_y, reach_x = (n // 2 * step for n in patch)
    padded = F.pad(f2, (reach_x, reach_x, reach_y, reach_y))
    return padded.unfold(2, f2.shape[2], step).unfold(3, f2.shape[3], step)


def eager_shifts(f1: Tensor, f2: Tensor, patch: tuple[int, int], step: int) -> Tensor:
    reach_y, reach_x = (n // 2 * step for n in patch)
    padded, (height, width) = F.pad(f2, (reach_x, reach_x, reach_y, reach_y)), f1.shape[2:]
    volume = [
        (f1 * padded[..., y : y + height, x : x + width]).sum(1)
        for y in range(0, 2 * reach_y + 1, step)
        for x in range(0, 2 * reach_x + 1, step)
    ]
    return torch.stack(volume, 1).unflatten(1, patch)


def all_shifts(f1: Tensor, f2: Tensor, patch: tuple[int, int], step: int) -> Tensor:
    """One reduction, which torch.compile fuses. It takes minutes over hundreds of slices."""
    return (f1[:, :, None, None] * _shifted(f2, patch, step)).sum(1)


def sampler(f1: Tensor, f2: Tensor, patch: tuple[int, int], step: int) -> Tensor:
    from spatial_correlation_sampler import spatial_correlation_sample

    return spatial_correlation_sample(f1, f2, patch_size=patch, dilation_patch=step)


def localcorr(f1: Tensor, f2: Tensor, patch: tuple[int, int], step: int) -> Tensor:
    from localcorr import get_localcorr_sampler

    return get_localcorr_sampler(patch[0], step, "localcorr_triton")(f1, f2)


def _case(
    device: str, name: str, shape: tuple[int, ...], patch: tuple[int, int], step: int
) -> Case:
    shape = shape if device == "cuda" else (1, *shape[1:])
    shifts = partial(eager_shifts, patch=patch, step=step)
    peers = {
        SAMPLER: plain(partial(sampler, patch=patch, step=step)),
        EAGER: plain(shifts),
        COMPILED: compiled(partial(all_shifts, patch=patch, step=step)),
    }
    if device == "cpu":
        # In torch 2.11, the compiled backward pass of `unfold` writes out of bounds.
        peers[COMPILED] = forward_only(peers[COMPILED])
        targets = [
            only(faster(8, EAGER), direction="forward"),
            within(3, direction="forward"),
        ]
    else:
        if patch[0] == patch[1]:
            peers["localcorr"] = plain(partial(localcorr, patch=patch, step=step))
        targets = [
            faster(1.5),
            only(faster(15, SAMPLER), direction="forward"),
            only(faster(20, SAMPLER), direction="backward"),
        ]
    return Case(
        name=name,
        device=device,
        inputs=lambda: (torch.randn(shape), torch.randn(shape)),
        ours=plain(partial(tp.correlation, patch_size=patch, dilation_patch=step)),
        reference=shifts,
        flops=2 * torch.Size(shape).numel() * patch[0] * patch[1],
        peers=peers,
        targets=targets,
        backward=True,
        tensor_cores=True,
    )


def _small_case(device: str) -> Case:
    """PWC-Net's coarsest level, where the call costs as much as the work."""
    case = _case(device, "PWC level 6", (1, 196, 7, 16), (9, 9), 1)
    return replace(case, targets=(), by_wall_clock=True)


def _level_2(device: str) -> list[Case]:
    """PWC-Net's finest level, and the same with other layouts and parameters."""
    case = _case(device, "PWC level 2", (8, 32, 112, 256), (9, 9), 1)
    on_gpu = device == "cuda"

    def variant(
        name: str,
        most: float | None,
        then: Callable[[Tensor], Tensor] = lambda volume: volume,
        **options: Any,
    ) -> Case:
        return replace(
            case,
            name=f"{case.name}, {name}",
            ours=plain(partial(tp.correlation, patch_size=9, **options)),
            reference=lambda f1, f2: then(case.reference(f1, f2)),
            flops=case.flops / options.get("stride", 1) ** 2,
            peers={},
            targets=[within(most, case.name)] if most else [],
        )

    def channels_last(other: Case) -> Case:
        layout = torch.channels_last
        return replace(other, inputs=lambda: [x.to(memory_format=layout) for x in case.inputs()])

    def box_sums(volume: Tensor) -> Tensor:
        padded, (height, width) = F.pad(volume, (1, 1, 1, 1)), volume.shape[3:]
        taps = [padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3)]
        return sum(taps[1:], taps[0])

    limits: list[Target] = [
        microseconds(float32=70, float16=40),
        microseconds("backward", float32=130, float16=80),
    ]
    return [
        replace(case, targets=[*case.targets, *limits]) if on_gpu else case,
        channels_last(variant("channels-last", 1.15 if on_gpu else 1.2)),
        channels_last(variant("channels-last result", None, memory_format=torch.channels_last)),
        variant("stride 2", 0.6, lambda volume: volume[..., ::2, ::2], stride=2),
        variant("kernel 3", 2 if on_gpu else None, box_sums, kernel_size=3, padding=1),
    ]


CASES = [_small_case(device) for device in ("cpu", "cuda")] + [
    case
    for device in ("cpu", "cuda")
    for case in (
        *_level_2(device),
        _case(device, "PWC level 3", (8, 64, 56, 128), (9, 9), 1),
        _case(device, "FlowNetC", (8, 256, 48, 64), (21, 21), 2),
        _case(device, "DispNet", (4, 128, 96, 312), (1, 81), 1),
    )
]
