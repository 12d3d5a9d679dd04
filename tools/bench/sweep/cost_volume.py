"""Draws of the cost volumes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.cost_volume import matching, sampling, stereo
from bench.cost_volume.correlation import all_shifts, eager_shifts
from bench.cost_volume.offsets import pixel_grid
from bench.cost_volume.pyramid import stereo_all_pairs
from bench.sweep.draw import Call, Draw

Builder = Callable[[Tensor, Tensor, int, int], Callable[[Tensor], Tensor]]


def correlation(draw: Draw) -> Call:
    patch = draw.choice([(1, 1), (3, 3), (5, 5), (7, 7), (9, 9), (9, 9), (21, 21), (1, 9), (1, 41)])
    channels, step = draw.channels(), draw.choice([1, 1, 2])
    batch, *plane = draw.images(channels * patch[0] * patch[1])
    forms = [all_shifts, eager_shifts] if patch[0] < 9 else [all_shifts]
    return Call(
        {name: draw.features(batch, channels, *plane) for name in ("f1", "f2")},
        {"patch_size": patch, "dilation_patch": (step, step)},
        [partial(form, patch=patch, step=step) for form in forms],
        ["f1", "f2"],
    )


def _stereo_volume(draw: Draw, channels: int, combine: stereo.Volume, **settings: int) -> Call:
    disparities = draw.choice([4, 8, 12, 24, 48, 64])
    batch, *plane = draw.images(channels * disparities)
    disparities = min(disparities, plane[1])
    forms = [stereo.at_once, stereo.by_disparity] if disparities <= 12 else [stereo.at_once]
    return Call(
        {name: draw.features(batch, channels, *plane) for name in ("left", "right")},
        {"disparities": disparities, **settings},
        [partial(form, combine=combine, disparities=disparities) for form in forms],
        ["left", "right"],
    )


def groupwise_cost_volume(draw: Draw) -> Call:
    channels = draw.channels()
    groups = draw.divisor(channels)
    return _stereo_volume(draw, channels, partial(stereo.group_means, groups=groups), groups=groups)


def concat_cost_volume(draw: Draw) -> Call:
    return _stereo_volume(draw, draw.channels(most=64), stereo.stacked)


def sample_cost_volume(draw: Draw) -> Call:
    channels, radius = draw.channels(), draw.choice([0, 1, 2, 3, 4, 4])
    batch, height, width = draw.images(channels * (2 * radius + 1) ** 2)
    maps = {name: draw.features(batch, channels, height, width) for name in ("f1", "f2")}
    return Call(
        {**maps, "offset": draw.flow(batch, height, width)},
        {"radius": (radius, radius)},
        [partial(sampling.all_taps, radius=radius)],
        draw.gradients("f1", "f2", position="offset"),
    )


def lookup_correlation(draw: Draw) -> Call:
    """Windows around every pixel, a plane sweep, or some points."""
    kind, channels = draw.choice(["dense", "sweep", "points"]), draw.channels()
    radius = 0 if kind == "sweep" else draw.choice([0, 1, 2, 3, 4])
    levels = 1 if kind == "sweep" else draw.choice([1, 1, 2, 4])
    depths = draw.choice([1, 4, 8, 32, 48]) if kind == "sweep" else 1
    groups = draw.divisor(channels) if draw.chance(0.7 if kind == "sweep" else 0.15) else 1
    padding = draw.choice(["zeros", "zeros", "border"])
    work = channels * levels * depths * (2 * radius + 1) ** 2
    batch, height, width = draw.images(channels if kind == "points" else work, 2**levels)
    if kind == "points":
        count = draw.size(1, max(1, draw.work // (batch * work)))
        coords = draw.points(batch, 1, 1, count, within=(height, width)).movedim(4, 2).contiguous()
    else:
        along = torch.arange(depths).view(-1, 1, 1, 1) - depths // 2
        line = along * torch.tensor([0.75, 0.25]).view(2, 1, 1)
        coords = (pixel_grid(height, width) + draw.flow(batch, height, width))[:, None] + line

    def by_all_pairs(query: Tensor, maps: Sequence[Tensor], coords: Tensor) -> Tensor:
        return matching.windows(matching.all_pairs(query, maps), coords[:, 0], radius, padding)

    sampled = partial(matching.sampled_products, radius=radius, groups=groups, padding=padding)
    may_store = groups == depths == 1 and height * width <= 4 * work
    return Call(
        {
            "query": draw.features(batch, channels, *coords.shape[3:]),
            "maps": [
                draw.features(batch, channels, height >> n, width >> n) for n in range(levels)
            ],
            "coords": coords,
        },
        {"radius": (radius, radius), "groups": groups, "padding": padding},
        [sampled, by_all_pairs] if may_store else [sampled],
        draw.gradients("query", "maps", position="coords"),
    )


def _flow_all_pairs(f1: Tensor, f2: Tensor, levels: int, radius: int) -> Callable[[Tensor], Tensor]:
    maps = [f2 / f1.shape[1] ** 0.5]
    while len(maps) < levels:
        maps.append(F.avg_pool2d(maps[-1], 2))
    wide = torch.promote_types(f1.dtype, torch.float32)
    # Transposed, since the x of a tap varies slowest.
    volumes = [v.to(wide) for v in matching.all_pairs(f1, [each.mT for each in maps])]
    return lambda coords: matching.windows(volumes, coords.flip(1), radius).contiguous()


def _pyramid(draw: Draw, ours: Builder, plain: Builder, axes: int) -> Call:
    """The build, and the sum of its lookups."""
    channels, levels, radius = draw.channels(64), draw.choice([2, 4, 4]), draw.choice([3, 4, 4])
    lookups = draw.choice([1, 4, 12])
    batch, height, width = draw.images(4 * lookups * levels * (2 * radius + 1) ** axes, 16)
    height, width = min(height, 96), min(width, 160)  # or all pairs would not fit
    batch = min(batch, max(1, 16 * draw.work // (height * width * (height ** (axes - 1)) * width)))

    def run(build: Builder, f1: Tensor, f2: Tensor, coords: Sequence[Tensor]) -> Tensor:
        first, *others = map(build(f1, f2, levels, radius), coords)
        return sum(others, first)

    maps = {name: draw.features(batch, channels, height, width) for name in ("f1", "f2")}
    start = pixel_grid(height, width) + draw.flow(batch, height, width)
    return Call(
        {**maps, "coords": [start + n / 4 for n in range(lookups)]},
        {},
        [partial(run, plain)],
        ["f1", "f2"],
        ours=partial(run, ours),
        has_node=False,
        notes={"levels": levels, "radius": radius},
    )


DRAWS: dict[str, Callable[[Draw], Call]] = {
    "correlation": correlation,
    "groupwise_cost_volume": groupwise_cost_volume,
    "concat_cost_volume": concat_cost_volume,
    "sample_cost_volume": sample_cost_volume,
    "lookup_correlation": lookup_correlation,
    "FlowPyramid": partial(_pyramid, ours=tp.FlowPyramid, plain=_flow_all_pairs, axes=2),
    "StereoPyramid": partial(_pyramid, ours=tp.StereoPyramid, plain=stereo_all_pairs, axes=1),
}
