"""Deformable attention."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_percept._export.sizes import is_traced
from torch_percept._loader import ops
from torch_percept._scripting import scripts_as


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
