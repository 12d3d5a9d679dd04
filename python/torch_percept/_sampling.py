"""Lookups in a stored volume, learned upsampling and deformable attention."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_percept._export.sizes import is_traced
from torch_percept._loader import ops
from torch_percept._scripting import scripts_as


@scripts_as("lookup_volume")
def lookup_volume(
    volumes: Sequence[Tensor],
    position: Tensor,
    radius: int = 4,
    *,
    strides: Sequence[float] | None = None,
) -> Tensor:
    """A window along D around each pixel's position, from each of several stored volumes.

    Args:
        volumes: L tensors [B, G, D, H, W], each with its own D. They are read in place, and fast
            with either W or D innermost. Reads are linear along D, and 0 outside.
        position: [B, 1, H, W], floating or integer.
        radius: A window has K = 2 radius + 1 taps, one apart.
        strides: What the position is divided by in each volume; by default 1, 2, 4, ...

    Returns:
        [B, L G K, H, W], with the channels nested in that order, of the volumes' type.
    """
    return ops.lookup_volume(volumes, position, radius, strides=strides)


@scripts_as("convex_upsample")
def convex_upsample(
    input: Tensor, weights: Tensor, *, scale: float = 1.0, softmax: bool = True
) -> Tensor:
    """Makes f x f pixels of each one, as weighted sums of its 3 x 3 neighbours, as RAFT does.

    Args:
        input: [B, C, H, W]. Reads outside it are 0.
        weights: [B, 9 f f, H, W], with the neighbour varying slowest and the column fastest, or
            [B, 9, f H, f W]. Of any floating type.
        scale: Multiplies each sum before it is rounded; f for a flow in pixels.
        softmax: Whether each nine weights first go through a softmax.

    Returns:
        [B, C, f H, f W], of the type of `input`.
    """
    return ops.convex_upsample(input, weights, scale=scale, softmax=softmax)


def _sides(sizes: Any) -> list[Any]:
    try:
        return [side for height, width in sizes for side in (height, width)]
    except (TypeError, ValueError):
        raise RuntimeError(
            f"deformable_attention: sizes must be pairs (H, W) or a tensor [L, 2], got {sizes!r}"
        ) from None


@scripts_as("deformable_attention", open_sizes=("sizes",))
def deformable_attention(
    value: Tensor,
    sizes: Sequence[Sequence[int]] | Tensor,
    locations: Tensor,
    weights: Tensor,
    *,
    points: Sequence[int] | None = None,
    softmax: bool = False,
) -> Tensor:
    """For each query and group, a weighted sum of bilinear samples from L levels.

    Args:
        value: [B, S, G, D], with the levels' pixels one after another. Reads outside a level are 0.
        sizes: L pairs (H, W), or an integer tensor [L, 2], which is not waited for on a GPU.
        locations: [B, Q, G, L, K, 2] as (x, y), from 0 at one edge of a level to 1 at the other.
            They may be float32 beside a half-precision value.
        weights: [B, Q, G, L, K], of any floating type.
        points: How many points each level has. The axes L and K are then one.
        softmax: Whether the weights first go through a softmax over the points of all levels.

    Returns:
        [B, Q, G D], of the type of `value`.
    """
    if not isinstance(sizes, Tensor):
        sides = _sides(sizes)
        if not is_traced():
            return ops.deformable_attention(
                value, None, locations, weights, points=points, softmax=softmax, sides=sides
            )
        # In a tensor, they follow the shapes that they were read from.
        sizes = torch.stack([torch.zeros((), dtype=torch.int64) + x for x in sides]).view(-1, 2)
    elif torch.compiler.is_compiling() and sizes.is_cpu:  # a compiled call has one device
        sizes = sizes.to(value.device)
    return ops.deformable_attention(
        value, sizes, locations, weights, points=points, softmax=softmax
    )
