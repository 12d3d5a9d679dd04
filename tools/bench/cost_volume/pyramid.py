"""RAFT's lookups, beside the all-pairs volume and localcorr."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.graph import get_gradient_edge
from torch.utils.checkpoint import checkpoint

import torch_percept as tp
from bench.case import COMPILED, EAGER, Case, Contender, Target
from bench.contenders import compile_once, compiled
from bench.cost_volume.offsets import pixel_grid, smooth
from bench.grids import sample, window_grid
from bench.targets import faster, less_memory, microseconds, only, within

CHANNELS, LEVELS, RADIUS = 256, 4, 4
TAPS = 2 * RADIUS + 1

# From the two feature maps to a function of the coordinates.
Builder = Callable[[Tensor, Tensor], Callable[[Tensor], Tensor]]


def _block(f1: Tensor, f2: Tensor) -> Any:
    from torchvision.models.optical_flow.raft import CorrBlock

    block = CorrBlock(num_levels=LEVELS, radius=RADIUS)
    block.build_pyramid(f1, f2)
    # As under autocast, but converted once: float16 cannot hold grid_sample's coordinates.
    block.corr_pyramid = [volume.float() for volume in block.corr_pyramid]
    return block


def all_pairs(f1: Tensor, f2: Tensor) -> Callable[[Tensor], Tensor]:
    return _block(f1, f2).index_pyramid


def _windows(volumes: Sequence[Tensor], radii: tuple[int, int], coords: Tensor) -> Tensor:
    """From a volume [B·H·W, 1, H2, W2] for each level. Without a radius in y, it is one row."""
    centres = coords.permute(0, 2, 3, 1).flatten(0, 2)
    centres = centres if radii[0] else F.pad(centres[:, :1], (0, 1))
    levels = [
        sample(volume, window_grid(centres, radii, volume, 2**level).transpose(1, 2)).flatten(1)
        for level, volume in enumerate(volumes)
    ]
    taps = torch.cat(levels, 1).view(len(coords), *coords.shape[2:], -1)
    return taps.permute(0, 3, 1, 2).contiguous()


def compiled_all_pairs(f1: Tensor, f2: Tensor) -> Callable[[Tensor], Tensor]:
    return partial(compile_once(_windows), _block(f1, f2).corr_pyramid, (RADIUS, RADIUS))


def localcorr(f1: Tensor, f2: Tensor) -> Callable[[Tensor], Tensor]:
    from localcorr import get_localcorr_block

    return get_localcorr_block(f1, f2, LEVELS, RADIUS, "localcorr_triton")


def _along_rows(f1: Tensor, f2: Tensor, coords: Tensor) -> Tensor:
    """A stereo lookup that samples the features, a level at a time."""
    height, width = f1.shape[2:]
    shifts = torch.arange(-RADIUS, RADIUS + 1, device=f1.device).view(-1, 1, 1)
    y = pixel_grid(height, width, f1.device)[:, 1:].to(coords).expand(len(coords), TAPS, -1, -1)
    volumes = []
    for level in range(LEVELS):
        x = coords[:, :1] / 2**level + shifts
        grid = torch.stack([(2 * x + 1) / f2.shape[3] - 1, (2 * y + 1) / height - 1], -1)
        sampled = F.grid_sample(f2, grid.flatten(1, 2), align_corners=False)
        volumes.append((f1[:, :, None] * sampled.unflatten(2, (-1, height))).sum(1))
        f2 = F.avg_pool2d(f2, (1, 2))
    return torch.cat(volumes, 1) / CHANNELS**0.5


def by_rows(f1: Tensor, f2: Tensor, coords: Tensor) -> Tensor:
    """The all-pairs form for a few rows at a time, recomputed in the backward pass: 4K fits."""

    def some_rows(f1: Tensor, coords: Tensor, *levels: Tensor) -> Tensor:
        taps = pixel_grid(TAPS, TAPS, f1.device).permute(0, 3, 2, 1) - RADIUS
        volumes = []
        for level, features in enumerate(levels):
            pairs = torch.einsum("bcyx,bcij->byxij", f1, features).flatten(0, 2)[:, None]
            places = coords.permute(0, 2, 3, 1).reshape(-1, 1, 1, 2) / 2**level + taps
            grid = (2 * places + 1) / places.new_tensor(features.shape[:1:-1]) - 1
            volumes.append(F.grid_sample(pairs, grid, align_corners=False).flatten(1))
        return torch.cat(volumes, 1).view(len(f1), *f1.shape[2:], -1).permute(0, 3, 1, 2)

    levels = [f2]
    while len(levels) < LEVELS:
        levels.append(F.avg_pool2d(levels[-1], 2))
    parts = [
        checkpoint(some_rows, *rows, *levels, use_reentrant=False)
        for rows in zip(f1.split(16, 2), coords.split(16, 2), strict=True)
    ]
    return torch.cat(parts, 2) / CHANNELS**0.5


def stereo_all_pairs(
    f1: Tensor,
    f2: Tensor,
    levels: int = LEVELS,
    radius: int = RADIUS,
    windows: Callable[..., Tensor] = _windows,
) -> Callable[[Tensor], Tensor]:
    """RAFT-Stereo's form: each pixel against its whole row."""
    pairs = torch.einsum("bcyx,bcyj->byxj", f1, f2).flatten(0, 2)[:, None, None]
    rows = [pairs.to(torch.promote_types(pairs.dtype, torch.float32)) / f1.shape[1] ** 0.5]
    while len(rows) < levels:
        rows.append(F.avg_pool2d(rows[-1], (1, 2)))
    return partial(windows, rows, (0, radius))


_FLOW_PEERS: dict[str, Builder] = {EAGER: all_pairs, COMPILED: compiled_all_pairs}
_STEREO_PEERS: dict[str, Builder] = {
    EAGER: stereo_all_pairs,
    COMPILED: lambda f1, f2: stereo_all_pairs(f1, f2, windows=compile_once(_windows)),
}


def _inputs(batch: int, height: int, width: int, lookups: int = 1) -> Sequence[Tensor]:
    features = [torch.randn(batch, CHANNELS, height, width) for _ in range(2)]
    return features + [
        pixel_grid(height, width) + smooth(batch, height, width) for _ in range(lookups)
    ]


def _lookup_alone(build: Builder) -> Contender:
    """The forward pass times one lookup. The backward pass goes through the build too."""

    def prepare(f1: Tensor, f2: Tensor, coords: Tensor) -> Callable[[], Tensor]:
        look_up = build(f1, f2)
        return lambda: look_up(coords)

    return prepare


def _lookup_case(
    name: str, size: tuple[int, int], peers: Mapping[str, Contender], *targets: Target
) -> Case:
    return Case(
        name=name,
        device="cuda",
        inputs=lambda: _inputs(1, *size),
        ours=_lookup_alone(tp.FlowPyramid),
        reference=by_rows,
        tensor_cores=True,
        flops=2 * CHANNELS * size[0] * size[1] * LEVELS * (TAPS + 1) ** 2,
        peers={"localcorr": _lookup_alone(localcorr), **peers},
        targets=[faster(1.5), *targets],
        backward=True,
    )


def _iterations(build: Builder, trains: bool) -> Contender:
    """The build and every lookup. Returns the last lookup, or when training the gradients."""

    def prepare(f1: Tensor, f2: Tensor, *all_coords: Tensor) -> Callable[[], Tensor]:
        def infer() -> Tensor:
            look_up = build(f1, f2)
            for coords in all_coords[:-1]:
                look_up(coords)
            return look_up(all_coords[-1])

        def train() -> Tensor:
            maps = [f.detach().requires_grad_() for f in (f1, f2)]
            look_up = build(*maps)
            # Only the graph is kept of each result, so that the results' memory does not count.
            edges = [get_gradient_edge(look_up(coords).to(f1.dtype)) for coords in all_coords]
            return torch.cat(torch.autograd.grad(edges, maps, [grad] * len(edges)))

        phase = torch.arange(len(f1) * LEVELS * TAPS**2 * f1[0, 0].numel(), device=f1.device)
        grad = (phase * 7919 % 255 / 128 - 1).view(len(f1), -1, *f1.shape[2:]).to(f1.dtype)
        return train if trains else infer

    return prepare


def _iteration_case(
    name: str,
    device: str,
    shape: tuple[int, int, int],
    lookups: int,
    trains: bool,
    *targets: Target,
) -> Case:
    peers = _FLOW_PEERS | ({"localcorr": localcorr} if device == "cuda" else {})
    exact = _iterations(lambda f1, f2: lambda coords: by_rows(f1, f2, coords), trains)
    passes = lookups * (3 if trains else 1)
    return Case(
        name=name,
        device=device,
        inputs=lambda: _inputs(*shape, lookups),
        ours=_iterations(tp.FlowPyramid, trains),
        reference=lambda *x: exact(*x)() if trains else by_rows(x[0], x[1], x[-1]),
        tensor_cores=True,
        flops=2 * CHANNELS * torch.Size(shape).numel() * LEVELS * (TAPS + 1) ** 2 * passes,
        peers={peer: _iterations(build, trains) for peer, build in peers.items()},
        targets=targets,
    )


_SMALL_PEERS = {name: _lookup_alone(build) for name, build in _FLOW_PEERS.items()}


def _in_channels_last(f1: Tensor, f2: Tensor) -> Callable[[Tensor], Tensor]:
    return partial(tp.FlowPyramid(f1, f2), memory_format=torch.channels_last)


def _multiplying_anew(f1: Tensor, f2: Tensor) -> Callable[[Tensor], Tensor]:
    """A stereo pyramid as it is in training, or for a wide image."""
    pyramid = torch.ops.percept.build_pyramid(f1, f2, stereo=True)
    return partial(torch.ops.percept.pyramid_lookup, *pyramid, stereo=True)


def _compiled_stereo(*inputs: Tensor) -> Callable[[], Tensor]:
    def look_up_all(f1: Tensor, f2: Tensor, *all_coords: Tensor) -> list[Tensor]:
        pyramid = tp.StereoPyramid(f1, f2)
        return [pyramid(coords) for coords in all_coords]  # or the unused would be dropped

    run = compiled(look_up_all)(*inputs)  # type: ignore[arg-type]
    return lambda: run()[-1]


def _stereo_iterations(device: str, *targets: Target) -> Case:
    height, width = 96, 312  # of KITTI, at a quarter
    peers = {name: _iterations(build, trains=False) for name, build in _STEREO_PEERS.items()}
    return Case(
        name="RAFT-Stereo, 32 lookups",
        device=device,
        inputs=lambda: _inputs(1, height, width, 32),
        ours=_iterations(tp.StereoPyramid, trains=False),
        reference=lambda *x: _along_rows(x[0], x[1], x[-1]),
        tensor_cores=True,
        flops=2 * CHANNELS * height * width * width,
        peers=peers | ({"ours, compiled": _compiled_stereo} if device == "cuda" else {}),
        targets=targets,
    )


def _stereo_case(name: str, size: tuple[int, int], *targets: Target) -> Case:
    return Case(
        name=name,
        device="cuda",
        inputs=lambda: _inputs(1, *size),
        ours=_lookup_alone(_multiplying_anew),
        reference=_along_rows,
        tensor_cores=True,
        flops=2 * CHANNELS * size[0] * size[1] * LEVELS * (TAPS + 1),
        peers={name: _lookup_alone(build) for name, build in _STEREO_PEERS.items()},
        targets=[faster(1.5), *targets],
        backward=True,
    )


_FULL_HD = _lookup_case(
    "RAFT 1080p",
    (135, 240),
    _SMALL_PEERS,
    microseconds(float32=140, float16=50),
    microseconds("backward", float32=350, float16=180),
)

CASES = [
    _iteration_case("RAFT Sintel, 32 lookups", "cpu", (1, 55, 128), 32, False, faster(2.5, EAGER)),
    _iteration_case("RAFT Sintel, 12 lookups", "cuda", (1, 55, 128), 12, False, faster(1.5)),
    _iteration_case("RAFT 1080p, 12 lookups", "cuda", (1, 135, 240), 12, False, faster(1.5)),
    _lookup_case("RAFT Sintel", (55, 128), _SMALL_PEERS),
    _FULL_HD,
    replace(
        _FULL_HD,
        name="RAFT 1080p, channels-last",
        inputs=lambda: [x.contiguous(memory_format=torch.channels_last) for x in _FULL_HD.inputs()],
        ours=_lookup_alone(_in_channels_last),
        peers={},
    ),
    _lookup_case("RAFT 4K", (270, 480), {}, only(within(4.4, "RAFT 1080p"), direction="forward")),
    _iteration_case(
        "RAFT training",
        "cuda",
        (6, 46, 96),
        12,
        True,
        faster(1.5),
        less_memory(4, EAGER),
        microseconds(float16=2000),
    ),
    _stereo_iterations("cpu", faster(1.5, EAGER)),
    _stereo_iterations("cuda", microseconds(float32=800)),
    _stereo_case("RAFT-Stereo 1080p", (135, 240)),
    _stereo_case(
        "RAFT-Stereo 1080p at 1/4",
        (270, 480),
        microseconds(float16=100),
        microseconds("backward", float16=400),
    ),
]
