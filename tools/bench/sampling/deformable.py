"""Deformable attention, as in Deformable DETR's encoder and decoder on images of 800×1333."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import torch_percept as tp
from bench.case import EAGER, Case, plain
from bench.contenders import in_pytorch
from bench.cost_volume.offsets import pixel_grid
from bench.grids import sample
from bench.targets import faster, microseconds, only

SIZES = ((100, 167), (50, 84), (25, 42), (13, 21))
PIXELS = [height * width for height, width in SIZES]
GROUPS, CHANNELS, POINTS = 8, 32, 4
SPREAD = 2.5  # the standard deviation of the offsets, in pixels of their level

Sizes = Sequence[tuple[int, int]]


def by_grid_sample(
    value: Tensor, weights: Tensor, locations: Tensor, sizes: Sizes = SIZES
) -> Tensor:
    """As in transformers."""
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1).unbind(2)
    levels = value.split([height * width for height, width in sizes], 1)
    samples = [
        sample(level.permute(0, 2, 3, 1).reshape(-1, value.shape[3], *size), grid)
        for level, size, grid in zip(levels, sizes, grids, strict=True)
    ]
    weights = weights.transpose(1, 2).flatten(0, 1).flatten(2)[:, None]
    return (torch.cat(samples, 3) * weights).sum(3).view(len(value), -1, locations.shape[1]).mT


def _deformops(value: Tensor, weights: Tensor, locations: Tensor) -> Callable[[], Tensor]:
    from deformops.registry import msda

    sizes = torch.tensor(SIZES, device=value.device)
    starts = torch.tensor([0, *PIXELS[:-1]], device=value.device).cumsum(0)
    return lambda: msda(value, sizes, starts, locations, weights.flatten(3))


def random_locations(shape: Sequence[int], sizes: Sizes, is_encoder: bool) -> Tensor:
    """[B, Q, G, L, K, 2] around each query's centre. An encoder has a query at each pixel."""
    sides = torch.tensor(sizes).flip(1)
    if is_encoder:
        levels = zip(sizes, sides, strict=True)
        centres = torch.cat([(pixel_grid(*size)[0].flatten(1).T + 0.5) / s for size, s in levels])
    else:
        centres = torch.rand(*shape[:2], 2)
    return centres[..., None, None, None, :] + SPREAD * torch.randn(*shape, 2) / sides[:, None]


def _inputs(batch: int, queries: int | None) -> list[Tensor]:
    """Without a number of queries, there is one at each pixel."""
    shape = (batch, queries or sum(PIXELS), GROUPS, len(SIZES), POINTS)
    locations = random_locations(shape, SIZES, queries is None)
    weights = torch.randn(shape).flatten(3).softmax(3).view(shape)
    return [torch.randn(batch, sum(PIXELS), GROUPS, CHANNELS), weights, locations]


def _case(
    device: str, batch: int, queries: int | None, float16: tuple[int, int], float32: tuple[int, int]
) -> Case:
    peers = in_pytorch(by_grid_sample)
    targets = [only(faster(20, EAGER), direction="forward")] if queries is None else []
    if device == "cuda":
        peers["deformops"] = _deformops
        targets = [
            microseconds(float16=float16[0], float32=float32[0]),
            microseconds("backward", float16=float16[1], float32=float32[1]),
        ]
    batch = batch if device == "cuda" else 1
    points = batch * (queries or sum(PIXELS)) * GROUPS * len(SIZES) * POINTS
    return Case(
        name=f"deformable attention, {'encoder' if queries is None else 'decoder'}",
        device=device,
        inputs=lambda: _inputs(batch, queries),
        ours=plain(lambda value, weights, at: tp.deformable_attention(value, SIZES, at, weights)),
        reference=by_grid_sample,
        flops=2 * 4 * CHANNELS * points,
        peers=peers,
        targets=targets,
        positions=1,
        backward=True,
    )


CASES = [
    case
    for device in ("cpu", "cuda")
    for case in (
        _case(device, 2, None, float16=(90, 400), float32=(130, 550)),
        _case(device, 4, 900, float16=(20, 80), float32=(30, 110)),
    )
]
