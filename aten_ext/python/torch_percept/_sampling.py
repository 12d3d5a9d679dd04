"""Lookups in a stored volume, and learned upsampling."""

from collections.abc import Sequence

from torch import Tensor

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
    return ops.lookup_volume(volumes, position, radius, strides=strides)


@scripts_as("convex_upsample")
def convex_upsample(
    input: Tensor, weights: Tensor, *, scale: float = 1.0, softmax: bool = True
) -> Tensor:
    return ops.convex_upsample(input, weights, scale=scale, softmax=softmax)
