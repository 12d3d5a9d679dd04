"""Shortens chains of reshapes, permutations, slices and concatenations."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import Node, aten, is_call, is_constant, numel, shape
from torch_percept._freeze.rewrites.arrangement import (
    PERMUTE,
    RESHAPE,
    Axis,
    by_dimension,
    origin,
    row_major,
)

SLICE, CAT, EXPAND = aten.slice.Tensor, aten.cat.default, aten.expand.default
_MOST_PARTS = 512  # or a loop that concatenates would take quadratic time, or worse

Span = tuple[Node, int, int]  # a part of a concatenation, with its start and end


def is_slice(node: Any) -> bool:
    """Of consecutive elements. One with a step keeps its fifth argument."""
    return is_call(node, SLICE) and len(node.args) == 4


def spans(cat: Node) -> Iterator[Span]:
    parts, dim = cat.args
    ends = itertools.accumulate(shape(part)[dim] for part in parts)
    return ((part, end - shape(part)[dim], end) for part, end in zip(parts, ends, strict=True))


@rule(RESHAPE, PERMUTE)
def shortest(graph: Graph, node: Node) -> Node | None:
    source, axes, _, path = origin(node)
    steps = _steps(shape(source), axes, shape(node))
    if len(steps) >= len(path):
        return None
    for target, argument in steps:
        source = graph.call(target, source, list(argument))
    return source


def _steps(
    start: Sequence[int], axes: list[Axis], end: Sequence[int]
) -> list[tuple[Any, Sequence[int]]]:
    """At most a reshape, a permutation and a reshape."""
    if len(axes) <= 1:
        return [] if start == end else [(RESHAPE, end)]
    if (order := _permutation(start, axes, end)) is not None:
        return [(PERMUTE, order)]
    dims = by_dimension(axes, end)
    if dims is not None and all(len(dim) <= 1 for dim in dims):
        axes = [dim[0] if dim else Axis(1, math.prod(end)) for dim in dims]
    places = sorted(range(len(axes)), key=lambda i: -axes[i].stride)
    sizes, order = tuple(axes[i].size for i in places), inverse(places)
    steps = [(RESHAPE, sizes)] * (sizes != start) + [(PERMUTE, order)]
    return steps + [(RESHAPE, end)] * (tuple(axis.size for axis in axes) != end)


def _permutation(start: Sequence[int], axes: list[Axis], end: Sequence[int]) -> list[int] | None:
    """The one that does it all, if there is one."""
    dims, given = by_dimension(axes, end), row_major(start)
    if dims is None or sorted(start) != sorted(end):
        return None
    ones = (i for i, size in enumerate(start) if size == 1)
    if not all(dim == [] or (len(dim) == 1 and dim[0] in given) for dim in dims):
        return None
    return [given.index(dim[0]) if dim else next(ones) for dim in dims]


def inverse(order: Sequence[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]


@rule(EXPAND)
def needless_expand(graph: Graph, node: Node) -> Node | None:
    x = node.args[0]
    return graph.reshape(x, shape(node)) if numel(x) == numel(node) > 0 else None


@rule(SLICE)
def slice_first(graph: Graph, node: Node) -> Node | None:
    """A slice moves towards its source, where it may find a part of a concatenation."""
    if not is_slice(node):
        return None
    x, dim, start, end = node.args
    if shape(node) == shape(x):
        return x
    if not numel(node):
        return None
    if is_slice(x) and x.args[1] == dim:
        return graph.slice(x.args[0], dim, x.args[2] + start, x.args[2] + end)
    if is_constant(node):
        return None
    if is_call(x, CAT) and x.args[1] == dim:
        parts = [
            part
            if start <= first and last <= end
            else graph.slice(part, dim, max(start, first) - first, min(end, last) - first)
            for part, first, last in spans(x)
            if first < end and start < last
        ]
        return graph.cat(parts, dim)
    if is_call(x, PERMUTE):
        return graph.permute(graph.slice(x.args[0], x.args[1][dim], start, end), x.args[1])
    if (
        is_call(x, RESHAPE)
        and (same := _same_dimension(shape(x), dim, shape(x.args[0]))) is not None
    ):
        return graph.reshape(graph.slice(x.args[0], same, start, end), shape(node))
    return None


def _same_dimension(sizes: Sequence[int], dim: int, other: Sequence[int]) -> int | None:
    axis, axes = row_major(sizes)[dim], row_major(other)
    return axes.index(axis) if axis in axes else None


@rule(CAT)
def fewest_parts(graph: Graph, node: Node) -> Node | None:
    given, dim = node.args
    if len(given) == 1:
        return given[0]
    if is_constant(node):
        return None
    flat = [part for outer in given for part in _parts_along(outer, dim)]
    parts: list[Node] = []
    for part in flat if len(flat) <= _MOST_PARTS else given:
        if parts and (both := _joined(graph, parts[-1], part, dim)) is not None:
            parts[-1] = both
        else:
            parts.append(part)
    if parts != list(given):
        return graph.cat(parts, dim)
    if all(is_call(part, PERMUTE) and part.args[1] == parts[0].args[1] for part in parts):
        order = parts[0].args[1]
        return graph.permute(graph.cat([part.args[0] for part in parts], order[dim]), order)
    return None


def _parts_along(node: Node, dim: int) -> Sequence[Node]:
    return node.args[0] if is_call(node, CAT) and node.args[1] == dim else [node]


def _joined(graph: Graph, a: Node, b: Node, dim: int) -> Node | None:
    if is_slice(a) and is_slice(b) and a.args[:2] == b.args[:2]:
        x, along, start, end = a.args
        if along == dim and end == b.args[2]:
            return graph.slice(x, dim, start, b.args[3])
    return None


RULES = (shortest, needless_expand, slice_first, fewest_parts)
