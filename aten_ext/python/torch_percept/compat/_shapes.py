"""Views that both ONNX exporters can write with open sizes.

The tracing one has no `.mT`, fixes the sizes after `unflatten`, and misreads a negative dimension
in `movedim`.
"""

from collections.abc import Sequence

from torch import Tensor


def transposed(x: Tensor) -> Tensor:
    return x.transpose(-2, -1)


def unflattened(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    return x.view(*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


def in_groups(x: Tensor, groups: int) -> Tensor:
    """[B, groups, C / groups, ...]."""
    return unflattened(x, 1, (groups, x.shape[1] // groups))
