"""Folds a scale and a shift of each channel, such as a batch norm, into the layer before them."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from torch_percept._freeze.graph import (
    Graph,
    aten,
    dtype,
    is_call,
    is_variable,
    only_user,
    rule,
    shape,
)
from torch_percept._freeze.rewrites.arrangement import RESHAPE
from torch_percept._freeze.rewrites.casts import CAST, narrows, widens

CONVOLUTION, LINEAR = aten.convolution.default, aten.linear.default
_SCALES, _SHIFTS = (aten.mul.Tensor, aten.div.Tensor), (aten.add.Tensor, aten.sub.Tensor)


def has_constant_weights(layer: Node) -> bool:
    return not any(map(is_variable, layer.args[1:3]))


@rule(RESHAPE)
def linear_last(graph: Graph, node: Node) -> Node | None:
    """A linear layer keeps its leading dimensions, so that its neighbours can be seen."""
    layer = node.args[0]
    if not is_call(layer, LINEAR) or not only_user(layer) or shape(layer)[-1:] != shape(node)[-1:]:
        return None
    x, *weights = layer.args
    return graph.call(LINEAR, graph.reshape(x, [*shape(node)[:-1], shape(x)[-1]]), *weights)


@rule(*_SCALES, *_SHIFTS, CAST)
def fold(graph: Graph, node: Node) -> Node | None:
    steps, layer = [], node
    while widens(layer) or narrows(layer) or _is_by_a_constant(layer):
        if layer.target is not CAST:
            steps.insert(0, layer)
        layer = layer.args[0]
        if not only_user(layer):
            return None
    if not (steps and is_call(layer, CONVOLUTION, LINEAR) and has_constant_weights(layer)):
        return None
    x, weight, bias, *settings = layer.args
    is_transposed = layer.target is CONVOLUTION and settings[3]
    if (shape(layer), dtype(layer)) != (shape(node), dtype(node)) or (
        is_transposed and settings[5] > 1
    ):
        return None
    dim = 1 - len(shape(layer)) if layer.target is CONVOLUTION else -1  # of the channels
    if not all(_is_by_channel(step.args[1], dim) for step in steps):
        return None

    weight, bias = (
        _exact(graph, weight),
        _exact(graph, bias or graph.full([shape(layer)[dim]], 0, layer)),
    )
    for step in steps:
        by = step.args[1]
        by = graph.reshape(graph.call(_beside, by, bias), [-1]) if isinstance(by, Node) else by
        bias = graph.call(step.target, bias, by)
        if step.target in _SCALES:
            ones = [1] * (len(shape(weight)) - 1 - is_transposed)
            by = graph.reshape(by, [-1, *ones]) if isinstance(by, Node) else by
            weight = graph.call(step.target, weight, by)
    if not graph.number(graph.call(_fits, weight, bias, dtype(node))):
        return None
    graph.note("batch norm, scale or shift folded into the weights before it")
    weight, bias = (graph.cast(each, dtype(node)) for each in (weight, bias))
    return graph.call(layer.target, x, weight, bias, *settings)


def _is_by_a_constant(node: Any) -> bool:
    if not is_call(node, *_SCALES, *_SHIFTS) or node.kwargs or not dtype(node).is_floating_point:
        return False
    return is_variable(node.args[0]) and not is_variable(node.args[1])


def _is_by_channel(constant: Any, dim: int) -> bool:
    sizes = shape(constant) if isinstance(constant, Node) else ()
    return all(size == 1 for i, size in enumerate(sizes, -len(sizes)) if i != dim)


def _exact(graph: Graph, weight: Node) -> Node:
    """As it was before autocast rounded it, and in float32 at least."""
    weight = weight.args[0] if narrows(weight) else weight
    return graph.cast(weight, torch.promote_types(dtype(weight), torch.float32))


def _beside(x: Tensor, other: Tensor) -> Tensor:
    return x.to(other)


def _fits(weight: Tensor, bias: Tensor, to: torch.dtype) -> Tensor:
    """A tiny scale would underflow in float16, and a large one overflow."""
    error = (weight.to(to) - weight).norm()
    return (error <= torch.finfo(to).eps * weight.norm()) & bias.to(to).isfinite().all()


RULES = (linear_last, fold)
