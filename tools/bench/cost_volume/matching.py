"""lookup_correlation in the regimes of SLAM, point tracking and multi-view stereo."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

import torch_percept as tp
from bench.case import COMPILED, EAGER, Case, Contender, Target, plain
from bench.contenders import compiled
from bench.cost_volume.offsets import pixel_grid, smooth
from bench.grids import sample, window_grid
from bench.targets import faster, microseconds

RADIUS, TAPS = 3, 7
LOOKUPS_PER_BUILD = 8  # in DROID
DEPTHS, GROUPS = 48, 8

Wrap = Callable[[Callable[..., Tensor]], Contender]  # `plain` or `compiled`


def _channels_last(*shape: int) -> Tensor:
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def _levels(frames: int, height: int, width: int, strides: Sequence[int]) -> list[Tensor]:
    return [_channels_last(frames, 128, height // s, width // s) for s in strides]


def windows(
    volumes: Sequence[Tensor], coords: Tensor, radius: int = RADIUS, padding: str = "zeros"
) -> Tensor:
    """From a volume [E, H, W, H2, W2] for each level."""
    centres = coords.permute(0, 2, 3, 1).reshape(-1, 2)
    levels = [
        sample(
            volume.flatten(0, 2)[:, None],
            window_grid(centres, (radius, radius), volume, 2**level),
            padding,
        ).flatten(1)
        for level, volume in enumerate(volumes)
    ]
    return torch.cat(levels, 1).unflatten(0, volumes[0].shape[:3]).permute(0, 3, 1, 2)


def all_pairs(query: Tensor, maps: Sequence[Tensor]) -> list[Tensor]:
    return [torch.einsum("ecyx,ecvu->eyxvu", query, each) for each in maps]


def sampled_products(
    query: Tensor,
    maps: Sequence[Tensor],
    coords: Tensor,
    radius: int = 0,
    groups: int = 1,
    padding: str = "zeros",
) -> Tensor:
    """Samples the features of every tap. `coords` is [E, T, 2, H, W]."""
    levels = []
    for level, features in enumerate(maps):
        grid = window_grid(coords.flatten(3).mT, (radius, radius), features, 2**level)
        sampled = sample(features, grid.flatten(3, 4).transpose(2, 3).flatten(1, 2), padding)
        products = sampled * query.flatten(2)[:, :, None]
        if groups < query.shape[1]:
            products = products.unflatten(1, (groups, -1)).sum(2)
        levels.append(products.flatten(1, 2))
    return (torch.cat(levels, 1) if maps[1:] else levels[0]).unflatten(2, query.shape[2:])


def _droid_inputs() -> list[Tensor]:
    coords = pixel_grid(48, 64) + smooth(48, 48, 64)
    maps = _levels(16, 48, 64, (1, 2, 4, 8))
    return [_channels_last(16, 128, 48, 64), *maps, coords, *torch.randint(16, (2, 48))]


def _on_edges(*inputs: Tensor, strides: Sequence[int] | None = None) -> Tensor:
    query, *maps, coords, query_index, map_index = inputs
    return tp.lookup_correlation(
        query, maps, coords, RADIUS, query_index=query_index, map_index=map_index, strides=strides
    )


def _edge_volumes(inputs: Sequence[Tensor], edges: slice = slice(None)) -> list[Tensor]:
    query, *maps, coords, query_index, map_index = inputs
    volumes = all_pairs(query[query_index[edges]], [each[map_index[edges]] for each in maps])
    return [volume.to(coords.dtype) for volume in volumes]


def _edge_windows(*inputs: Tensor) -> Tensor:
    return windows(_edge_volumes(inputs), inputs[-3])


def _stored(wrap: Wrap) -> Contender:
    """A lookup in stored volumes, with its share of their build. Backward has the whole build."""

    def prepare(*inputs: Tensor) -> Callable[[], Tensor]:
        look_up = wrap(lambda coords, *volumes: windows(volumes, coords))(
            inputs[-3], *_edge_volumes(inputs)
        )

        def run() -> Tensor:
            _edge_volumes(inputs, slice(None, None, LOOKUPS_PER_BUILD))
            return look_up()

        return run

    return prepare


def _dpvo_inputs(edges: int) -> list[Tensor]:
    centres = torch.rand(edges, 2, 1, 1) * torch.tensor([160, 120]).view(2, 1, 1)
    indices = torch.randint(32 * 96, (edges,)), torch.randint(32, (edges,))
    maps = _levels(32, 120, 160, (1, 4))
    return [torch.randn(32 * 96, 128, 3, 3), *maps, centres + pixel_grid(3, 3) - 1, *indices]


def _gather_and_dot(*inputs: Tensor) -> Tensor:
    query, *maps, coords, query_index, map_index = inputs
    steps = torch.arange(TAPS + 1, device=coords.device) - RADIUS
    patches, frames = query[query_index].permute(0, 2, 3, 1), map_index.view(-1, 1, 1, 1, 1)
    levels = []
    for features, stride in zip(maps, (1, 4), strict=True):
        height, width = features.shape[2:]
        cx, cy = (coords / stride)[..., None, None].unbind(1)
        y, x = cy.floor().long() + steps[:, None], cx.floor().long() + steps
        points = features.permute(0, 2, 3, 1)[frames, y.clamp(0, height - 1), x.clamp(0, width - 1)]
        dots = (points.flatten(3, 4) @ patches[..., None]).view(*points.shape[:5]).to(cx.dtype)
        dots = dots * ((y >= 0) & (y < height) & (x >= 0) & (x < width))
        dots = dots[..., :-1].lerp(dots[..., 1:], cx - cx.floor())
        levels.append(dots[..., :-1, :].lerp(dots[..., 1:, :], cy - cy.floor()).flatten(3))
    return torch.cat(levels, 3).permute(0, 3, 1, 2)


def _in_parts(function: Callable[..., Tensor], edges: int) -> Callable[..., Tensor]:
    """A few edges at a time, recomputed in the backward pass, so that float64 fits."""

    def call(*inputs: Tensor) -> Tensor:
        parts = zip(*(x.split(edges) for x in inputs[-3:]), strict=True)
        return torch.cat(
            [checkpoint(function, *inputs[:-3], *p, use_reentrant=False) for p in parts]
        )

    return call


def _track_inputs() -> list[Tensor]:
    coords = torch.rand(16, 2, 1, 2048) * torch.tensor([127, 95]).view(2, 1, 1)
    return [_channels_last(16, 128, 1, 2048), *_levels(16, 96, 128, (1, 2, 4, 8)), coords]


def _tracks(query: Tensor, *others: Tensor) -> Tensor:
    return tp.lookup_correlation(query, others[:-1], others[-1], RADIUS, padding="border")


def _dense_tracks(query: Tensor, *others: Tensor) -> Tensor:
    return windows(all_pairs(query, others[:-1]), others[-1], padding="border")


def _sweep_inputs() -> list[Tensor]:
    """A slightly turned camera, whose epipolar lines take a pixel for each depth."""
    x, y = pixel_grid(144, 192)[0]
    shift = torch.arange(DEPTHS).view(-1, 1, 1) - DEPTHS / 2
    coords = torch.stack([1.02 * x - 0.05 * y + 0.95 * shift, 0.05 * x + 0.98 * y + 0.3 * shift], 1)
    return [*torch.randn(2, 1, 32, 144, 192), coords[None]]


def _sweep(query: Tensor, source: Tensor, coords: Tensor) -> Tensor:
    scale = GROUPS / query.shape[1]
    return tp.lookup_correlation(query, [source], coords, groups=GROUPS, scale=scale)


def _warped_sweep(query: Tensor, source: Tensor, coords: Tensor) -> Tensor:
    return sampled_products(query, [source], coords, groups=GROUPS) * (GROUPS / query.shape[1])


def _cases(device: str) -> list[Case]:
    on_gpu = device == "cuda"

    def case(
        name: str,
        inputs: Callable[[], Sequence[Tensor]],
        ours: Callable[..., Tensor],
        reference: Callable[..., Tensor],
        products: int,
        features: int,
        limits: tuple[int, int] | None = None,
        peer: Callable[[Wrap], Contender] | None = None,
    ) -> Case:
        peer = peer or (lambda wrap: wrap(reference))
        targets: list[Target] = [faster(3) if on_gpu else faster(4, EAGER)]
        if on_gpu and limits:
            targets = [microseconds(float32=limits[0]), microseconds("backward", float32=limits[1])]
        return Case(
            name=name,
            device=device,
            inputs=inputs,
            ours=plain(ours),
            reference=reference,
            tensor_cores=ours is not _sweep,
            flops=2 * products,
            peers={EAGER: peer(plain), COMPILED: peer(compiled)},
            targets=targets,
            features=features,
            backward=True,
            dtypes=[torch.float16] if on_gpu and not limits else (),
        )

    span, edges = 128 * (TAPS + 1) ** 2, 20_000 if on_gpu else 2_000
    return [
        case(
            "DROID",
            _droid_inputs,
            _on_edges,
            _in_parts(_edge_windows, 8),
            48 * 48 * 64 * 4 * span,
            5,
            peer=_stored,
        ),
        case(
            "DPVO",
            partial(_dpvo_inputs, edges),
            partial(_on_edges, strides=(1, 4)),
            _in_parts(_gather_and_dot, 2_000),
            edges * 9 * 2 * span,
            3,
            peer=lambda wrap: wrap(_gather_and_dot),
        ),
        case("tracks", _track_inputs, _tracks, _dense_tracks, 16 * 2048 * 4 * span, 5, (600, 1500)),
        case(
            "plane sweep",
            _sweep_inputs,
            _sweep,
            _warped_sweep,
            5 * 32 * DEPTHS * 144 * 192,
            2,
            (60, 200),
        ),
    ]


CASES = [*_cases("cpu"), *_cases("cuda")]
