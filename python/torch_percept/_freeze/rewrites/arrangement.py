"""Where each element of a reshaped and permuted tensor comes from.

An arrangement is a list of axes, outermost first, each with a size and a stride in the source's
row-major order. Any two spellings of the same movement have the same merged axes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch_percept._freeze.node import Node, aten, dtype, is_call, numel, shape

RESHAPE, PERMUTE = aten.reshape.default, aten.permute.default


class Axis(NamedTuple):
    size: int
    stride: int


class Origin(NamedTuple):
    source: Node
    axes: list[Axis]
    scale: float
    path: list[Node]  # the nodes after the source

    @property
    def keeps_order(self) -> bool:
        return len(self.axes) <= 1


def row_major(sizes: Sequence[int]) -> list[Axis]:
    return [Axis(size, math.prod(sizes[i + 1 :])) for i, size in enumerate(sizes)]


def merged(axes: Sequence[Axis]) -> list[Axis]:
    result: list[Axis] = []
    for size, stride in axes:
        if result and size > 1 and result[-1].stride == size * stride:
            result[-1] = Axis(result[-1].size * size, stride)
        elif size > 1:
            result.append(Axis(size, stride))
    return result


def by_dimension(axes: Sequence[Axis], sizes: Sequence[int]) -> list[list[Axis]] | None:
    """The axes within each dimension, or None if a dimension ends inside an axis."""
    rest, dims = list(axes), []
    for size in sizes:
        dims.append(within := list[Axis]())
        while size > 1:
            count, stride = rest.pop(0)
            if count % size == 0 and count > size:
                rest.insert(0, Axis(count // size, stride))
                count, stride = size, stride * count // size
            elif size % count:
                return None
            within.append(Axis(count, stride))
            size //= count
    return dims


def origin(node: Node, *, scaled: bool = False) -> Origin:
    """With `scaled`, it also looks through casts and through products with a number."""
    path: list[Any] = []
    while numel(node) and (is_call(node, RESHAPE, PERMUTE) or (scaled and _factor(node))):
        path.append(node)
        node = node.args[0]
    found = Origin(node, merged([Axis(numel(node), 1)]), 1.0, [])
    for step in reversed(path):
        if step.target is PERMUTE:
            before = step.args[0]
            if (dims := by_dimension(found.axes, shape(before))) is None:  # it starts anew
                found, dims = Origin(before, [], 1.0, []), [[a] for a in row_major(shape(before))]
            found = found._replace(axes=merged([a for dim in step.args[1] for a in dims[dim]]))
        found = found._replace(scale=found.scale * (_factor(step) or 1), path=[*found.path, step])
    return found


def _factor(node: Node) -> float | None:
    """The number that a node multiplies its argument by, if that is all it does."""
    if not is_call(node, aten.to.dtype, aten.mul.Tensor, aten.div.Tensor):
        return None
    x, other = node.args
    if not (isinstance(x, Node) and dtype(x).is_floating_point and dtype(node).is_floating_point):
        return None
    if node.target is aten.to.dtype:
        return 1.0
    if not isinstance(other, int | float) or not 0 < abs(other) < math.inf:
        return None
    return other if node.target is aten.mul.Tensor else 1 / other
