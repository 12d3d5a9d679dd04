"""sample_cost_volume, beside its formulations with grid_sample."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

import torch_percept as tp
from bench.case import COMPILED, EAGER, Case, Contender, Target, plain, prepared_once
from bench.contenders import ONE_THREAD, compiled, on_one_thread, on_tier
from bench.cost_volume.offsets import pixel_grid, scattered, smooth
from bench.grids import sample, window_grid
from bench.targets import faster, microseconds, only, share_of_matmul, within

CHANNELS, HEIGHT, WIDTH, RADIUS = 128, 112, 256, 4
TAPS = 2 * RADIUS + 1

_pixels = prepared_once(pixel_grid)


def _grids(f2: Tensor, offset: Tensor, radius: int) -> Tensor:
    """[B, taps², H, W, 2]."""
    centres = (offset + _pixels(*offset.shape[2:], offset.device)).permute(0, 2, 3, 1)
    return window_grid(centres, (radius, radius), f2).flatten(3, 4).movedim(3, 1)


def tap_by_tap(f1: Tensor, f2: Tensor, offset: Tensor, radius: int = RADIUS) -> Tensor:
    taps = [(f1 * sample(f2, grid)).sum(1) for grid in _grids(f2, offset, radius).unbind(1)]
    return torch.stack(taps, 1).unflatten(1, (2 * radius + 1, -1))


def all_taps(f1: Tensor, f2: Tensor, offset: Tensor, radius: int = RADIUS) -> Tensor:
    sampled = sample(f2, _grids(f2, offset, radius).flatten(1, 2)).unflatten(2, (-1, f1.shape[2]))
    return (f1[:, :, None] * sampled).sum(1).unflatten(1, (2 * radius + 1, -1))


def fused_local_corr(f1: Tensor, f2: Tensor, offset: Tensor) -> Tensor:
    """As RoMa calls it: with every tap's position, in float32."""
    if f2.requires_grad:
        raise NotImplementedError("it has no gradient for f2")
    from local_corr import local_corr

    grids = _grids(f2, offset, RADIUS).flatten(2, 3).transpose(1, 2)
    queries, points = f1.flatten(2).mT.float(), f2.permute(0, 2, 3, 1).float()
    out = local_corr(queries, points, grids, mode="bilinear", normalized_coords=True)
    return out.mT.reshape(len(f1), TAPS, TAPS, *f1.shape[2:])


GRID_SAMPLE = {
    f"{EAGER}, per tap": plain(tap_by_tap),
    f"{EAGER}, at once": plain(all_taps),
    COMPILED: compiled(all_taps),
}
CUDA_PEERS = GRID_SAMPLE | {"fused-local-corr": plain(fused_local_corr)}
OUR_VARIANTS = {
    "ours, default tier": on_tier("default", plain(tp.sample_cost_volume)),
    ONE_THREAD: on_one_thread(plain(tp.sample_cost_volume)),
}


CPU_TARGETS = [
    share_of_matmul(0.3),
    faster(1.8, "ours, default tier"),
    faster(1.7, ONE_THREAD),
]


def _case(
    device: str,
    offsets: Callable[[int, int, int], Tensor],
    peers: Mapping[str, Contender],
    targets: Sequence[Target],
) -> Case:
    batch = 4 if device == "cuda" else 1
    shape = (batch, CHANNELS, HEIGHT, WIDTH)
    return Case(
        name=f"sample, {offsets.__name__}",
        device=device,
        inputs=lambda: (torch.randn(shape), torch.randn(shape), offsets(batch, HEIGHT, WIDTH)),
        ours=plain(tp.sample_cost_volume),
        reference=tap_by_tap,
        tensor_cores=True,
        flops=2 * batch * CHANNELS * HEIGHT * WIDTH * (TAPS + 1) ** 2,
        peers=peers,
        targets=targets,
        backward=True,
    )


CASES = [
    _case(
        "cpu",
        smooth,
        OUR_VARIANTS | GRID_SAMPLE,
        [only(target, direction="forward") for target in CPU_TARGETS],
    ),
    _case("cpu", scattered, {}, []),
    _case("cuda", smooth, CUDA_PEERS, [faster(1.5), microseconds(float32=300, float16=150)]),
    _case(
        "cuda",
        scattered,
        CUDA_PEERS,
        [
            faster(1.5),
            microseconds(float32=6 * 300, float16=6 * 150),
            only(within(6, "sample, smooth"), direction="forward"),
        ],
    ),
]
