"""lookup_volume and convex_upsample, from their definitions."""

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
