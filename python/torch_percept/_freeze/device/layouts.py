"""The order of a tensor's dimensions in memory, outermost first."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_percept._freeze.rewrites.movement import inverse

Order = tuple[int, ...]


def row_major(dims: int) -> Order:
    return tuple(range(dims))


def channels_last(dims: int) -> Order:
    return 0, *range(2, dims), 1


def order_of(x: Tensor) -> Order:
    return tuple(sorted(range(x.dim()), key=lambda dim: -x.stride()[dim] or -x.numel()))


def strides_for(sizes: Sequence[int], order: Order) -> list[int]:
    strides, stride = [0] * len(sizes), 1
    for dim in reversed(order):
        strides[dim], stride = stride, stride * max(sizes[dim], 1)
    return strides


def is_dense(x: Tensor, order: Order) -> bool:
    pairs = zip(x.shape, x.stride(), strides_for(x.shape, order), strict=True)
    return all(size == 1 or stride == expected for size, stride, expected in pairs)


def in_order(x: Tensor, order: Order) -> Tensor:
    return x.permute(order).contiguous().permute(inverse(order))


def exactly(x: Tensor, order: Order) -> Tensor:
    """Of a dense tensor. PyTorch tells layouts by the strides of dimensions of size 1 too."""
    return x.as_strided(x.shape, strides_for(x.shape, order))


def view_as(x: Tensor, sizes: Sequence[int]) -> Tensor | None:
    """A meta tensor with the strides of that view, if there is one."""
    meta = torch.empty(0, device="meta").as_strided(x.shape, x.stride(), x.storage_offset())
    try:
        return meta.view(sizes)
    except (RuntimeError, ValueError):
        return None
