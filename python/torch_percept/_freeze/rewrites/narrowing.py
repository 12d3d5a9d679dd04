"""Runs an operator in half precision where the model widens its input and narrows its result.

These operators sum in float32 whatever their type, so only pooled values are rounded once more.
"""

import operator
from typing import Any

import torch

from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import Node, arguments, aten, by_name, dtype, is_call, only_user
from torch_percept._freeze.rewrites.arrangement import PERMUTE, RESHAPE
from torch_percept._freeze.rewrites.casts import CAST, narrows, widens
from torch_percept._freeze.rewrites.movement import SLICE
from torch_percept._freeze.rewrites.volumes import RESAMPLERS
from torch_percept._loader import ops

_RELU = aten.relu.default
# Each result is within the range of the first argument.
_BOUNDED = (
    *(RESHAPE, PERMUTE, SLICE, _RELU, aten.max_pool2d.default, operator.getitem, *RESAMPLERS),
    *(ops._levels.default, ops._pool_level.default),
)
# With the arguments that have the result's type. These are not computed twice.
_SUMMING = {
    ops.lookup_correlation.default: ("query", "maps"),
    ops.lookup_volume.default: ("volumes",),
    ops.deformable_attention.default: ("value",),
    ops.group_norm_act.default: ("x", "residual"),
    aten.layer_norm.default: ("input",),
    aten.softmax.int: ("self",),
}


@rule(CAST)
def in_half(graph: Graph, node: Node) -> Node | None:
    x, to = node.args
    if not narrows(node) or dtype(x) != torch.float32:
        return None
    if (new := _narrowed(graph, x, to)) is not None:
        graph.note(f"computed in {str(to).removeprefix('torch.')}, without the casts around it")
        return new
    if is_call(x, _RELU) and only_user(x):
        return graph.call(_RELU, graph.cast(x.args[0], to))
    return None


def _narrowed(graph: Graph, node: Any, to: torch.dtype) -> Node | None:
    """The same values, computed in that type from tensors that have it."""
    if widens(node):
        return node.args[0] if dtype(node.args[0]) == to else None
    if _is_bounded(node):
        x = _narrowed(graph, node.args[0], to)
        return x and graph.call(node.target, x, *node.args[1:], **node.kwargs)
    if not is_call(node, *_SUMMING) or not _ends_narrow(node, to):
        return None
    given = by_name(node.target, node.args, node.kwargs)
    for name in _SUMMING[node.target]:
        if (value := given[name]) is not None:
            new = [_narrowed(graph, x, to) for x in (value if isinstance(value, list) else [value])]
            if None in new:
                return None
            given[name] = new if isinstance(value, list) else new[0]
    if node.target is aten.layer_norm.default:  # on CUDA it takes one type only
        given |= {name: given[name] and graph.cast(given[name], to) for name in ("weight", "bias")}
    return graph.named_call(node.target, given)


def _is_bounded(node: Node) -> bool:
    is_sum = is_call(node, aten.avg_pool2d.default) and arguments(node).divisor_override
    return is_call(node, *_BOUNDED) and not is_sum


def _ends_narrow(node: Node, to: torch.dtype) -> bool:
    return all(
        (narrows(user) and dtype(user) == to) or (_is_bounded(user) and _ends_narrow(user, to))
        for user in node.users
    )


RULES = (in_half,)
