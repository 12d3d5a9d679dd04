"""Gives group and instance norms the activations and the addition that follow them."""

from typing import Any

import torch
from torch import Tensor

from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import (
    Node,
    arguments,
    aten,
    by_name,
    dtype,
    is_call,
    is_variable,
    only_user,
    shape,
)
from torch_percept._freeze.rewrites.affine import CONVOLUTION
from torch_percept._freeze.rewrites.arrangement import RESHAPE
from torch_percept._freeze.rewrites.casts import unwidened
from torch_percept._loader import ops

NORM = ops.group_norm_act.default
ACTIVATIONS = {
    aten.relu.default: "relu",
    aten.leaky_relu.default: "leaky_relu",
    aten.silu.default: "silu",
}


def _changed(graph: Graph, norm: Node, **changes: Any) -> Node:
    return graph.named_call(NORM, by_name(NORM, norm.args, norm.kwargs) | changes)


@rule(RESHAPE)
def of_a_batch(graph: Graph, node: Node) -> Node | None:
    """PyTorch's instance norm makes one image of the batch, and repeats the weights."""
    norm = node.args[0]
    if not is_call(norm, NORM) or not only_user(norm) or shape(node)[2:] != shape(norm)[2:]:
        return None
    given = arguments(norm)
    if shape(norm)[:2] != (1, given.groups) or given.residual is not None or len(shape(node)) < 3:
        return None
    channels, weights = shape(node)[1], {}
    for name in ("weight", "bias"):
        if (values := getattr(given, name)) is not None:
            if is_variable(values) or not graph.number(graph.call(_repeats, values, channels)):
                return None
            weights[name] = graph.slice(values, 0, 0, channels)
    return _changed(graph, norm, x=graph.reshape(given.x, shape(node)), groups=channels, **weights)


def _repeats(values: Tensor, period: int) -> Tensor:
    return torch.all(values.view(-1, period) == values[:period])


@rule(NORM)
def without_bias(graph: Graph, node: Node) -> Node | None:
    """An instance norm takes away what the convolution before it adds to a channel."""
    given = arguments(node)
    layer = unwidened(given.x)
    if not is_call(layer, CONVOLUTION) or given.groups != shape(node)[1] or layer.args[2] is None:
        return None
    if not (only_user(layer) and only_user(given.x)) or given.residual is given.x:
        return None
    graph.note("a bias dropped, which the instance norm after it removes")
    unbiased = graph.call(CONVOLUTION, *layer.args[:2], None, *layer.args[3:])
    return _changed(graph, node, x=graph.cast(unbiased, dtype(node)))


@rule(*ACTIVATIONS)
def with_activation(graph: Graph, node: Node) -> Node | None:
    norm = node.args[0]
    if not is_call(norm, NORM) or not only_user(norm):
        return None
    given = arguments(norm)
    name = "activation" if given.residual is None else "residual_activation"
    changes: dict[str, Any] = {name: ACTIVATIONS[node.target]}
    if node.target is aten.leaky_relu.default:
        changes["negative_slope"] = slope = arguments(node).negative_slope
        if given.activation == "leaky_relu" and slope != given.negative_slope:
            return None
    if getattr(given, name) != "none" or given.residual_activation != "none":
        return None
    graph.note(f"{changes[name]} fused into the group or instance norm before it")
    return _changed(graph, norm, **changes)


@rule(aten.add.Tensor)
def with_residual(graph: Graph, node: Node) -> Node | None:
    if node.kwargs or len(node.all_input_nodes) != 2:
        return None
    if any((shape(x), dtype(x)) != (shape(node), dtype(node)) for x in node.args):
        return None
    for norm, other in (node.args[::-1], node.args):
        if is_call(norm, NORM) and only_user(norm):
            given = arguments(norm)
            if given.residual is None and given.residual_activation == "none":
                graph.note("addition fused into the group or instance norm before it")
                return _changed(graph, norm, residual=other)
    return None


RULES = (of_a_batch, without_bias, with_activation, with_residual)
