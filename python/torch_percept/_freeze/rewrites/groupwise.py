"""Finds a loop that fills a group-wise cost volume, one disparity at a time, as GwcNet's does."""

from typing import Any

from torch import Tensor

from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import (
    Node,
    arguments,
    aten,
    dtype,
    is_call,
    is_constant,
    numel,
    shape,
)
from torch_percept._freeze.rewrites.arrangement import origin
from torch_percept._freeze.rewrites.casts import narrows, widens
from torch_percept._freeze.rewrites.movement import CAT
from torch_percept._loader import ops


@rule(CAT)
def from_loop(graph: Graph, node: Node) -> Node | None:
    """The writes into the volume have become a concatenation of its planes."""
    planes, dim = node.args
    if len(shape(node)) != 5 or dim != 2 or shape(node)[2] != len(planes) or not numel(node):
        return None
    batch, groups, _, height, width = shape(node)
    factors = []
    for d, plane in enumerate(planes):
        means = _after_zeros(graph, plane, d)
        if means is None or not (pair := _factors(means, (batch, groups, height, width - d))):
            return None
        factors.append(pair)
    for left, right in (factors[0], factors[0][::-1]):
        if all(
            {*pair} == {graph.slice(left, 3, d, width), graph.slice(right, 3, 0, width - d)}
            for d, pair in enumerate(factors)
        ):
            graph.note(f"groupwise_cost_volume, in the place of {len(planes)} means of products")
            volume = graph.call(ops.groupwise_cost_volume.default, left, right, len(planes), groups)
            return graph.cast(volume, dtype(node))
    return None


def _after_zeros(graph: Graph, plane: Node, count: int) -> Node | None:
    """The rest of a plane whose rows begin with that many zeros."""
    if count == 0:
        return plane
    rows: Any = _unmoved(plane)
    if shape(rows)[-1:] != shape(plane)[-1:]:
        return None
    if is_call(rows, aten.constant_pad_nd.default):
        given = arguments(rows)
        is_shift = given.pad[0] == count and not any(given.pad[1:]) and given.value == 0
        return given.self if is_shift else None
    if not is_call(rows, CAT) or len(rows.args[0]) != 2 or rows.args[1] != len(shape(rows)) - 1:
        return None
    zeros, rest = rows.args[0]
    is_shift = is_constant(zeros) and shape(zeros)[-1] == count
    return rest if is_shift and not graph.number(graph.call(Tensor.any, zeros)) else None


def _factors(means: Node, sizes: tuple[int, ...]) -> tuple[Node, ...] | None:
    """The two [B, C, H, W] whose product has these [B, groups, H, W] means."""
    mean: Any = _unmoved(means)
    if not is_call(mean, aten.mean.dim) or arguments(mean).dim not in ([2], [-3]):
        return None
    grouped = shape(mean.args[0])
    products: Any = _unmoved(mean.args[0])
    if len(grouped) != 5 or (*grouped[:2], *grouped[3:]) != sizes or not numel(products):
        return None
    if not is_call(products, aten.mul.Tensor) or not dtype(products).is_floating_point:
        return None
    expected = (sizes[0], grouped[1] * grouped[2], *sizes[2:]), dtype(products)
    if all(isinstance(x, Node) and (shape(x), dtype(x)) == expected for x in products.args):
        return products.args
    return None


def _unmoved(node: Any) -> Node:
    """Before the casts, and the reshapes that keep the order of the elements."""
    if widens(node) or narrows(node):
        return _unmoved(node.args[0])
    found = origin(node)
    return _unmoved(found.source) if found.path and found.keeps_order else node
