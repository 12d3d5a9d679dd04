"""Draws of the sampling operators."""

from functools import partial

import torch

from bench.sampling import deformable, upsample, volume
from bench.sampling.warp import by_index_add, normalised_splat, plain_patches, plain_warp
from bench.sweep.draw import Call, Draw, off_the_pixels


def _image_channels(draw: Draw) -> int:
    """As often an image or a flow as features."""
    return draw.channels(most=4) if draw.chance(0.4) else draw.channels()


def warp(draw: Draw) -> Call:
    channels, padding = _image_channels(draw), draw.choice(["zeros", "border"])
    batch, height, width = draw.images(channels + 2)
    image, flow = draw.features(batch, channels, height, width), draw.flow(batch, height, width)
    return Call(
        {"input": image, "flow": flow},
        {"padding": padding},
        [partial(plain_warp, padding=padding)],
        draw.choice([["input"], ["flow"], ["input", "flow"]]),
    )


def sample_patches(draw: Draw) -> Call:
    channels, radius = _image_channels(draw), draw.choice([0, 0, 1, 2, 3, 4])
    padding = draw.choice(["zeros", "border"])
    batch, *plane = draw.images(channels, 8)
    count = draw.size(1, max(1, draw.work // (batch * (channels + 2) * (2 * radius + 1) ** 2)))
    image, coords = draw.features(batch, channels, *plane), draw.points(batch, count, within=plane)
    return Call(
        {"input": image, "coords": coords},
        {"radius": (radius, radius), "padding": padding},
        [partial(plain_patches, radius=radius, padding=padding)],
        draw.gradients("input", position="coords"),
    )


def splat(draw: Draw) -> Call:
    channels = _image_channels(draw)
    batch, height, width = draw.images(4 * (channels + 4))
    image, flow = draw.features(batch, channels, height, width), draw.flow(batch, height, width)
    tensors, gradients = {"input": image, "flow": flow}, draw.gradients("input", position="flow")
    if draw.chance(0.5):
        return Call(tensors, {}, [by_index_add], gradients)
    eps = 1e-2  # a pixel that gets next to nothing would magnify the rounding
    return Call(
        {**tensors, "weight": torch.rand(batch, 1, height, width) + 0.5},
        {"normalize": "add", "eps": eps},
        [partial(normalised_splat, eps=eps)],
        gradients,
    )


def lookup_volume(draw: Draw) -> Call:
    groups, depth = draw.choice([1, 1, 2, 4, 8, 8, 16]), draw.choice([8, 16, 24, 48, 96, 192])
    levels, radius = draw.choice([1, 2, 2, 4]), draw.choice([0, 1, 2, 4, 4])
    batch, *plane = draw.images(groups * depth)
    if draw.chance(0.5):
        volumes = [draw.features(batch, groups, depth >> n, *plane) for n in range(levels)]
    else:  # with D innermost
        shapes = [(batch, *plane, groups, depth >> n) for n in range(levels)]
        volumes = [torch.randn(s, dtype=draw.dtype).permute(0, 3, 4, 1, 2) for s in shapes]
    if draw.chance(0.7):
        position = depth // 2 + draw.flow(batch, *plane)[:, :1]
    else:
        position = off_the_pixels(depth * torch.rand(batch, 1, *plane))
    return Call(
        {"volumes": volumes, "position": position},
        {"radius": radius},
        [lambda volumes, position: volume.by_grid_sample(*volumes, position, radius=radius)],
        draw.gradients("volumes", position="position"),
    )


def convex_upsample(draw: Draw) -> Call:
    channels, factor = draw.choice([1, 1, 2, 2, 3, 4, 16]), draw.choice([2, 4, 4, 8, 8])
    batch, height, width = draw.images(9 * factor**2 * (channels + 1))
    fine, coarse = (9, factor * height, factor * width), (9 * factor**2, height, width)
    weights = draw.features(batch, *(fine if draw.chance(0.3) else coarse))
    flow = draw.features(batch, channels, height, width)
    return Call(
        {"input": flow.float() if draw.chance(0.5) else flow, "weights": weights},
        {"scale": float(factor)},
        [lambda flow, weights: upsample.by_unfolding(weights, flow, factor)],
        ["input", "weights"],
    )


def deformable_attention(draw: Draw) -> Call:
    """An encoder, with a query at every pixel, or a decoder."""
    heads, depth = draw.choice([1, 4, 8, 8, 16]), draw.choice([8, 16, 32, 32, 64])
    levels, points = draw.choice([1, 3, 4, 4]), draw.choice([1, 2, 4, 4, 8])
    is_encoder, per_query = draw.chance(0.5), heads * depth * levels * points
    batch, height, width = draw.images(per_query if is_encoder else heads * depth, 2**levels)
    sizes = [(height >> n, width >> n) for n in range(levels)]
    pixels = sum(h * w for h, w in sizes)
    queries = pixels if is_encoder else draw.size(1, max(1, draw.work // (batch * per_query)))
    shape, extents = (batch, queries, heads, levels, points), torch.tensor(sizes).flip(1)[:, None]
    places = deformable.random_locations(shape, sizes, is_encoder) * extents
    return Call(
        {
            "value": torch.randn(batch, pixels, heads, depth, dtype=draw.dtype),
            "sizes": torch.tensor(sizes),
            "locations": off_the_pixels(places) / extents,
            "weights": torch.rand(shape, dtype=draw.dtype) / points,
        },
        {},
        [lambda value, _, at, weights: deformable.by_grid_sample(value, weights, at, sizes)],
        ["value", "locations", "weights"],
    )


DRAWS = {
    f.__name__: f
    for f in (warp, sample_patches, splat, lookup_volume, convex_upsample, deformable_attention)
}
