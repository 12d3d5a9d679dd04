"""Folds a scale and a shift of each channel, such as a batch norm, into the layer before them."""

from typing import Any

import torch
from torch import Tensor

from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import (
    Node,
    arguments,
    aten,
    dtype,
    is_call,
    is_variable,
    numel,
    only_user,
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
    if not (is_call(layer, LINEAR) and only_user(layer) and numel(layer)):
        return None
    if shape(layer)[-1:] != shape(node)[-1:]:
        return None
    x, *weights = layer.args
    return graph.call(LINEAR, graph.reshape(x, [*shape(node)[:-1], shape(x)[-1]]), *weights)


@rule(*_SCALES, *_SHIFTS, CAST)
def fold(graph: Graph, node: Node) -> Node | None:
    steps, layer = list[Node](), node
    while widens(layer) or narrows(layer) or _is_by_a_constant(layer):
        if layer.target is not CAST:
            steps.insert(0, layer)
        layer = layer.args[0]
        if not only_user(layer):
            return None
    if not (steps and numel(node) and _can_take(layer, steps)):
        return None
    if (shape(layer), dtype(layer)) != (shape(node), dtype(node)):
        return None
    weight, bias = _folded(graph, layer, steps)
    if not graph.number(graph.call(_fits, weight, bias, dtype(node))):
        graph.leave(node, "batch norm, scale or shift", "the weights' type cannot hold it")
        return None
    graph.note("batch norm, scale or shift folded into the weights before it")
    weight, bias = (graph.cast(each, dtype(node)) for each in (weight, bias))
    return graph.call(layer.target, layer.args[0], weight, bias, *layer.args[3:])


def _can_take(layer: Node, steps: list[Node]) -> bool:
    if not is_call(layer, CONVOLUTION, LINEAR) or not has_constant_weights(layer):
        return False
    if _is_transposed(layer) and arguments(layer).groups > 1:  # no axis has the output channels
        return False
    return all(_is_by_channel(step.args[1], _channels(layer)) for step in steps)


def _folded(graph: Graph, layer: Node, steps: list[Node]) -> tuple[Node, Node]:
    weight = _exact(graph, layer.args[1])
    bias = _exact(graph, layer.args[2] or graph.full([shape(layer)[_channels(layer)]], 0, layer))
    along_outputs = [-1, *[1] * (len(shape(weight)) - 1 - _is_transposed(layer))]
    for step in steps:
        of_bias = of_weight = step.args[1]
        if isinstance(of_bias, Node):
            of_bias = graph.reshape(graph.call(_beside, of_bias, bias), [-1])
            of_weight = graph.reshape(of_bias, along_outputs)
        bias = graph.call(step.target, bias, of_bias)
        if step.target in _SCALES:
            weight = graph.call(step.target, weight, of_weight)
    return weight, bias


def _is_transposed(layer: Node) -> bool:
    return layer.target is CONVOLUTION and arguments(layer).transposed


def _channels(layer: Node) -> int:
    """Their dimension in its result, counted from the end."""
    return 1 - len(shape(layer)) if layer.target is CONVOLUTION else -1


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
