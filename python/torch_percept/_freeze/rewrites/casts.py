"""Moves casts that widen towards their users, and those that narrow towards their sources.

Where the two meet they cancel. No value changes.
"""

from typing import Any

import torch

from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import Node, aten, dtype, is_call, is_constant
from torch_percept._freeze.rewrites.arrangement import PERMUTE, RESHAPE
from torch_percept._freeze.rewrites.movement import CAT, EXPAND, SLICE

CAST = aten.to.dtype


def widens(node: Any) -> bool:
    return is_call(node, CAST) and _holds(dtype(node), dtype(node.args[0]))


def narrows(node: Any) -> bool:
    return is_call(node, CAST) and _holds(dtype(node.args[0]), dtype(node))


def _holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    """Types of one byte do not count, since few operators take them."""
    is_real = wide.is_floating_point and narrow.is_floating_point
    return is_real and wide.itemsize > narrow.itemsize > 1


def unwidened(node: Node) -> Node:
    return node.args[0] if widens(node) else node


@rule(CAST)
def cast_first(graph: Graph, node: Node) -> Node | None:
    x, to = node.args
    if dtype(x) == to:
        return x
    if widens(x):
        return graph.cast(x.args[0], to)
    if is_constant(node) or not narrows(node):
        return None
    if is_call(x, RESHAPE, PERMUTE, EXPAND):
        return graph.call(x.target, graph.cast(x.args[0], to), *x.args[1:])
    if is_call(x, CAT):
        return graph.cat([graph.cast(part, to) for part in x.args[0]], x.args[1])
    return None


@rule(RESHAPE, PERMUTE, EXPAND, SLICE)
def widen_last(graph: Graph, node: Node) -> Node | None:
    x, *rest = node.args
    if is_constant(node) or not widens(x):
        return None
    return graph.cast(graph.call(node.target, x.args[0], *rest), dtype(node))


RULES = (cast_first, widen_last)
