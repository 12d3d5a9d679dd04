"""lookup_volume, convex_upsample and deformable_attention, from their definitions."""

import math

import torch
import torch.nn.functional as F


def _points(volume, index):
    """volume[b, g, index[b, k, y, x], y, x], and 0 outside."""
    padded = F.pad(volume, (0, 0, 0, 0, 1, 1))
    inside = (index + 1).clamp(0, volume.shape[2] + 1).long()
    return padded.gather(2, inside[:, None].expand(-1, volume.shape[1], -1, -1, -1))


def lookup_volume(volumes, position, radius=4, strides=None):
    taps = torch.arange(-radius, radius + 1).view(-1, 1, 1)
    levels = []
    for level, volume in enumerate(volumes):
        centre = position / (strides[level] if strides else 2**level)
        whole = centre.detach().floor()
        below, above = _points(volume, whole + taps), _points(volume, whole + taps + 1)
        levels.append((below + (centre - whole)[:, None] * (above - below)).flatten(1, 2))
    return torch.cat(levels, 1)


def convex_upsample(input, weights, scale=1.0, softmax=True):
    height, width = input.shape[2:]
    if weights.shape[1] != 9:
        weights = F.pixel_shuffle(weights, math.isqrt(weights.shape[1] // 9))
    f = weights.shape[2] // height
    weights = weights.softmax(1) if softmax else weights
    padded = F.pad(input, (1, 1, 1, 1)).repeat_interleave(f, 2).repeat_interleave(f, 3)
    return scale * sum(
        weights[:, 3 * a + b, None]
        * padded[:, :, a * f :, b * f :][:, :, : f * height, : f * width]
        for a in range(3)
        for b in range(3)
    )


def by_products(image, grid, align_corners):
    """grid_sample, with second derivatives."""
    assert not align_corners

    def shares(place, size):
        position = ((place[..., None] + 1) * size - 1) / 2
        fraction, beyond = position % 1, torch.arange(size) - position.floor()
        return (beyond == 0) * (1 - fraction) + (beyond == 1) * fraction

    x, y = shares(grid[..., 0], image.shape[3]), shares(grid[..., 1], image.shape[2])
    return torch.einsum("ndhw,nqph,nqpw->ndqp", image, y, x)


def deformable_attention(
    value, sizes, locations, weights, points=None, softmax=False, sample=F.grid_sample
):
    if points is None:
        points = [locations.shape[4]] * len(sizes)
        locations, weights = locations.flatten(3, 4), weights.flatten(3)
    batch, _, groups, _ = value.shape
    sizes = sizes.tolist() if isinstance(sizes, torch.Tensor) else sizes
    levels = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in sizes], 2)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1).split(list(points), 2)
    samples = [
        sample(level.unflatten(2, tuple(size)), grid, align_corners=False)
        for level, size, grid in zip(levels, sizes, grids, strict=True)
    ]
    samples = torch.cat(samples, 3).unflatten(0, (batch, groups))
    weights = weights.softmax(3) if softmax else weights
    return torch.einsum("bgdqp,bqgp->bqgd", samples, weights).flatten(2)
