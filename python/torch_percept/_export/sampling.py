"""The standard forms of the operators that read and write at moved positions."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_percept._export import basics
from torch_percept._export.sizes import fixed, in_the_example


def lookup_volume(
    volumes: list[Tensor], position: Tensor, radius: int, strides: list[float] | None
) -> Tensor:
    position, found = position.to(volumes[0].dtype)[:, None], []
    for level, volume in enumerate(volumes):
        volume = basics.never_empty(volume, 2)
        whole, fraction = basics.split(position / (strides[level] if strides else 2**level))
        index = whole + basics.steps(-radius, 2 * radius + 2, whole)[:, None, None]
        is_outside = ~basics.inside(index, volume.shape[2])
        index = index.masked_fill(is_outside, 0).expand(-1, volume.shape[1], -1, -1, -1)
        points = volume.gather(2, index).masked_fill(is_outside, 0)
        found.append(basics.blend(points[:, :, :-1], points[:, :, 1:], fraction).flatten(1, 2))
    return torch.cat(found, 1)


def convex_upsample(input: Tensor, weights: Tensor, scale: float, softmax: bool) -> Tensor:
    batch, channels, height, width = input.shape
    if fixed(weights.shape[1]) == 9:
        factor = in_the_example(weights.shape[3]) // in_the_example(width)
        weights = weights.reshape(batch, 9, height, factor, width, factor).permute(0, 1, 3, 5, 2, 4)
    else:
        factor = math.isqrt(fixed(weights.shape[1]) // 9)
    weights = weights.to(input.dtype).reshape(batch, 1, 9, factor**2, height, width)
    padded, places = F.pad(input * scale, [1] * 4), [slice(i, i - 2 or None) for i in range(3)]
    neighbours = torch.stack([padded[:, :, a, b] for a in places for b in places], 2)
    blended = ((weights.softmax(2) if softmax else weights) * neighbours[:, :, :, None]).sum(2)
    return F.pixel_shuffle(blended.reshape(batch, channels * factor**2, height, width), factor)


def sample_patches(
    input: Tensor, coords: Tensor, radius: list[int], padding: str, order: str
) -> Tensor:
    x, y = (coords[:, :, axis].to(input.dtype) for axis in (0, 1))
    input = basics.never_empty(input, 2, 3)
    return basics.sample_windows(input, x, y, radius, 1, padding, order).permute(0, 2, 3, 1)


def warp(input: Tensor, flow: Tensor, padding: str) -> Tensor:
    input, flow = basics.never_empty(input, 2, 3), flow.to(input.dtype)
    columns, rows = basics.pixel_grid(flow)
    return basics.sample(input, flow[:, 0] + columns, flow[:, 1] + rows, padding)


def splat(
    input: Tensor, flow: Tensor, weight: Tensor | None, normalize: str | None, eps: float
) -> Tensor:
    batch, _, height, width = input.shape
    weight = torch.ones_like(input[:, :1]) if weight is None else weight.to(input.dtype)
    values = torch.cat([input * weight, weight], 1) if normalize else input * weight
    (x, right), (y, down) = (basics.split(flow[:, i : i + 1].to(input.dtype)) for i in (0, 1))
    columns, rows = basics.pixel_grid(x)
    sums = torch.zeros_like(values).flatten(2)
    for row, height_share in ((y + rows, 1 - down), (y + rows + 1, down)):
        for column, width_share in ((x + columns, 1 - right), (x + columns + 1, right)):
            is_lost = ~(basics.inside(row, height) & basics.inside(column, width))
            shares = (values * (height_share * width_share)).masked_fill(is_lost, 0)
            index = (row * width + column).masked_fill(is_lost, 0).expand_as(values)
            sums = sums.scatter_add(2, index.flatten(2), shares.flatten(2))
    sums = sums.reshape(batch, values.shape[1], height, width)
    if normalize is None:
        return sums
    sums, totals = sums[:, :-1], sums[:, -1:]
    if normalize == "zero":
        return sums / totals.masked_fill(totals == 0, 1)
    return sums / (totals + eps if normalize == "add" else totals.clamp(min=eps))


def level_sizes(value: Tensor, sizes: Tensor | None, sides: list[Any]) -> Tensor:
    """Deformable attention's, in either form, as [L, 2] of int64 on the value's device."""
    if sizes is None:
        return basics.listed(sides, value.new_zeros(1, dtype=torch.int64)).view(-1, 2)
    return sizes.to(value.device, torch.int64)


def deformable_attention(
    value: Tensor,
    sizes: Tensor | None,
    locations: Tensor,
    weights: Tensor,
    points: list[int] | None,
    softmax: bool,
    sides: list[Any],
) -> Tensor:
    """It gathers the corners, as GridSample would need each level's size for a shape."""
    batch, pixels, groups = value.shape[:3]
    sizes = level_sizes(value, sizes, sides)
    if points is None:
        points = [fixed(locations.shape[4])] * fixed(locations.shape[3])
        locations, weights = locations.flatten(3, 4), weights.flatten(3)
    locations, weights = locations.to(value.dtype), weights.to(value.dtype)
    areas = sizes[:, 0] * sizes[:, 1]
    fits = (areas.sum() == pixels) & ((sizes < 0).long().sum() == 0)
    weights = (weights.softmax(3) if softmax else weights).masked_fill(~fits, math.nan)

    level = torch.cat([sizes.new_full((count,), i) for i, count in enumerate(points)])
    height, width = (sizes[:, axis].index_select(0, level) for axis in (0, 1))
    start = (areas * (basics.steps(0, len(points), level) < level[:, None]).long()).sum(1)
    (x, right), (y, down) = (
        basics.split(locations[..., axis].clamp(-1, 2) * side.to(value.dtype) - 0.5)
        for axis, side in enumerate((width, height))
    )
    # Each image gains a pixel of zeros, for the corners outside.
    rows = F.pad(value, (0, 0, 0, 0, 0, 1)).flatten(0, 2)
    image, group = (torch.arange(count, device=value.device) for count in (batch, groups))
    first = image[:, None, None, None] * ((pixels + 1) * groups) + group[:, None]
    sums = []
    for row, height_share in ((y, 1 - down), (y + 1, down)):
        for column, width_share in ((x, 1 - right), (x + 1, right)):
            is_read = fits & basics.inside(row, height) & basics.inside(column, width)
            pixel = torch.where(is_read, start + row * width + column, torch.zeros_like(x) + pixels)
            factor = weights * height_share * width_share
            sums.append((F.embedding(first + pixel * groups, rows) * factor[..., None]).sum(3))
    return (sums[0] + sums[1] + sums[2] + sums[3]).flatten(2)
