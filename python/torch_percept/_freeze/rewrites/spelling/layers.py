"""Spells arithmetic, layers and norms."""

from typing import Any

import torch
from torch import Tensor

from torch_percept import _torch_internals as internals
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, aten, by_name, device, dtype, is_constant, numel, shape
from torch_percept._freeze.rewrites.spelling.table import Spelling, spells, spells_item
from torch_percept._loader import ops


def _arithmetic(op: Any) -> Spelling:
    """With the variable first where that is free, and a constant of one element as a number."""

    def spell(graph: Graph, out: Tensor, a: Any, b: Any, *alpha: Any, **named: Any) -> Node | None:
        if alpha or named or not isinstance(a, Node):
            return None
        if op in (aten.add.Tensor, aten.mul.Tensor) and is_constant(a) and isinstance(b, Node):
            a, b = b, a
        is_number = isinstance(b, Node) and is_constant(b) and numel(b) == 1
        if (
            is_number
            and out.is_floating_point()
            and (shape(a), dtype(a), device(a)) == (out.shape, out.dtype, out.device)
        ):
            b = graph.number(b)
        return graph.call(op, a, b)

    return spell


for _op in (aten.add, aten.sub, aten.mul, aten.div):
    spells(_op)(_arithmetic(_op.Tensor))


@spells(internals.SOFTMAX)
def _softmax(graph: Graph, out: Tensor, x: Node, dim: int, _: bool) -> Node:
    return graph.call(aten.softmax.int, graph.cast(x, out.dtype), dim % max(out.dim(), 1))


@spells(aten.convolution)
def _convolution(graph: Graph, out: Tensor, *args: Any) -> Node:
    """With each setting given for each axis."""
    axes = out.dim() - 2
    given = [x * axes if isinstance(x, list) and len(x) == 1 else x for x in args]
    return graph.call(aten.convolution.default, *given)


@spells(aten.mm.default)
def _product(graph: Graph, out: Tensor, x: Node, weight: Node) -> Node | None:
    return _linear(graph, out, None, x, weight)


@spells(aten.addmm.default)
def _linear(
    graph: Graph, out: Tensor, bias: Node | None, x: Node, weight: Node, **factors: Any
) -> Node | None:
    if factors or not is_constant(weight) or not (bias is None or shape(bias) == out.shape[1:]):
        return None
    return graph.call(aten.linear.default, x, graph.permute(weight, [1, 0]), bias)


@spells_item(aten.max_pool2d_with_indices.default)
def _max_pool(graph: Graph, out: Tensor, index: int, *args: Any) -> Node | None:
    return graph.call(aten.max_pool2d.default, *args) if index == 0 else None


@spells_item(aten.native_layer_norm.default)
def _layer_norm(graph: Graph, out: Tensor, index: int, *args: Any) -> Node | None:
    return graph.call(aten.layer_norm.default, *args) if index == 0 else None


@spells_item(aten.native_group_norm.default)
def _group_norm(
    graph: Graph, out: Tensor, index: int, x: Node, weight: Any, bias: Any, *sizes: Any
) -> Node | None:
    *_, groups, eps = sizes
    if index != 0 or out.dim() > 5 or not out.numel():
        return None
    return _our_norm(graph, x, groups, weight, bias, eps)


def _our_norm(graph: Graph, x: Node, *args: Any, **named: Any) -> Node:
    op = ops.group_norm_act.default
    return graph.named_call(op, by_name(op, (x, *args), named))


def _batch_norm(op: Any) -> Spelling:
    def spell(graph: Graph, out: Tensor, index: int, *args: Any) -> Node | None:
        given = by_name(op, args, {})
        x, weight, bias = given["input"], given["weight"], given["bias"]
        eps = given.get("eps", given.get("epsilon"))
        if index != 0 or not out.numel():
            return None
        if given.get("training"):  # as instance_norm calls it
            is_one_image = out.shape[0] == 1 and out.dim() <= 5
            return _our_norm(graph, x, out.shape[1], weight, bias, eps) if is_one_image else None
        statistics = given["running_mean"], given["running_var"]
        terms = graph.call(_scale_and_shift, *statistics, weight, bias, eps, out.dim())
        wide = graph.cast(x, dtype(graph.item(terms, 0)))
        scaled = graph.call(aten.mul.Tensor, wide, graph.item(terms, 0))
        return graph.cast(graph.call(aten.add.Tensor, scaled, graph.item(terms, 1)), out.dtype)

    return spell


for _of in (aten.native_batch_norm.default, aten.cudnn_batch_norm.default, *internals.BATCH_NORMS):
    spells_item(_of)(_batch_norm(_of))


def _scale_and_shift(
    mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, dims: int
) -> tuple[Tensor, Tensor]:
    scale = (var.to(torch.promote_types(var.dtype, torch.float32)) + eps).rsqrt()
    scale = scale if weight is None else scale * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    sizes = -1, *[1] * (dims - 2)
    return scale.view(sizes), shift.view(sizes)
