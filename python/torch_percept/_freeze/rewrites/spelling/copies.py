"""Spells views, copies, writes into a part of a tensor, and tensors of one value."""

from typing import Any

import torch
from torch import Tensor

from torch_percept import _torch_internals as internals
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, aten, device, dtype, is_constant, numel, shape
from torch_percept._freeze.rewrites.spelling.table import spells, spells_item


@spells(aten.alias, aten.detach, aten.clone, aten.lift_fresh, aten.lift_fresh_copy)
def _same(graph: Graph, out: Tensor, x: Node, **_: Any) -> Node:
    return x


@spells(aten.view, internals.UNSAFE_VIEW, aten.squeeze, aten.unsqueeze)
def _reshape(graph: Graph, out: Tensor, x: Node, *_: Any) -> Node | None:
    return graph.reshape(x, out.shape) if out.dtype == dtype(x) else None


@spells(aten.constant_pad_nd, aten.replication_pad2d, aten.reflection_pad2d)
def _pad(graph: Graph, out: Tensor, x: Node, widths: list[int], *_: Any) -> Node | None:
    return None if any(widths) else x


@spells(aten.permute)
def _permute(graph: Graph, out: Tensor, x: Node, order: list[int]) -> Node:
    return graph.permute(x, [dim % out.dim() for dim in order])


@spells(aten.t, aten.transpose)
def _transpose(graph: Graph, out: Tensor, x: Node, one: int = 0, other: int = -1) -> Node:
    order = list(range(out.dim()))
    if order:
        order[one], order[other] = order[other], order[one]
    return graph.permute(x, order)


@spells(aten.expand)
def _expand(graph: Graph, out: Tensor, x: Node, *_: Any, **__: Any) -> Node:
    return graph.expand(x, out.shape)


@spells(aten.copy)
def _copy(graph: Graph, out: Tensor, _: Node, x: Node, *__: Any) -> Node:
    if device(x) != out.device:
        x = graph.call(aten.to.device, x, out.device, dtype(x))
    return graph.expand(graph.cast(x, out.dtype), out.shape)


@spells(internals.TO_COPY)
def _convert(graph: Graph, out: Tensor, x: Node, **_: Any) -> Node | None:
    return _copy(graph, out, x, x) if out.layout == torch.strided else None


@spells(aten.slice)
def _slice(
    graph: Graph,
    out: Tensor,
    x: Node,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: int = 1,
) -> Node | None:
    first = slice(start, end).indices(shape(x)[dim])[0]
    return graph.slice(x, dim % out.dim(), first, first + out.shape[dim]) if step == 1 else None


@spells(aten.select)
def _select(graph: Graph, out: Tensor, x: Node, dim: int, index: int) -> Node:
    dim, index = dim % len(shape(x)), index % shape(x)[dim]
    return graph.reshape(graph.slice(x, dim, index, index + 1), out.shape)


@spells_item(aten.unbind.int)
def _unbind(graph: Graph, out: Tensor, index: int, x: Node, dim: int = 0) -> Node | None:
    return _select(graph, out, x, dim, index)


@spells_item(aten.split.Tensor, aten.split_with_sizes.default)
@spells_item(aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes.default)
def _split(graph: Graph, out: Tensor, index: int, x: Node, sizes: Any, dim: int = 0) -> Node | None:
    start = sizes * index if isinstance(sizes, int) else sum(sizes[:index])
    return _slice(graph, out, x, dim, start)


@spells(aten.cat)
def _cat(graph: Graph, out: Tensor, parts: list[Node], dim: int = 0) -> Node | None:
    parts = [graph.cast(x, out.dtype) for x in parts if numel(x)]
    return graph.cat(parts, dim % out.dim()) if parts else _filled(graph, out, 0)


@spells(aten.stack)
def _stack(graph: Graph, out: Tensor, parts: list[Node], dim: int = 0) -> Node | None:
    sizes = list(out.shape)
    sizes[dim] = 1
    return _cat(graph, out, [graph.reshape(x, sizes) for x in parts], dim)


@spells(aten.slice_scatter)
def _write_slice(
    graph: Graph,
    out: Tensor,
    x: Node,
    part: Node,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: int = 1,
) -> Node | None:
    """As a `cat`, a loop that fills a tensor does not copy it each time."""
    if step != 1:
        return None
    dim, size = dim % out.dim(), out.shape[dim]
    first = slice(start, end).indices(size)[0]
    before, after = (
        graph.slice(x, dim, 0, first),
        graph.slice(x, dim, first + shape(part)[dim], size),
    )
    return _cat(graph, out, [before, part, after], dim)


@spells(aten.select_scatter)
def _write_index(
    graph: Graph, out: Tensor, x: Node, part: Node, dim: int, index: int
) -> Node | None:
    sizes = list(out.shape)
    sizes[dim] = 1
    return _write_slice(graph, out, x, graph.reshape(part, sizes), dim, index)


@spells(aten.index_put)
def _write_mask(
    graph: Graph, out: Tensor, x: Node, indices: list[Any], value: Node, accumulate: bool = False
) -> Node | None:
    """PyTorch would count the mask's elements on the host."""
    *whole, mask = indices
    if accumulate or any(whole) or mask is None or dtype(mask) != torch.bool or numel(value) != 1:
        return None
    if device(mask) != out.device or not (is_constant(value) or device(value) == out.device):
        return None
    sizes = [*shape(mask), *[1] * (out.dim() - len(whole) - len(shape(mask)))]
    filled = _copy(graph, out, x, graph.reshape(value, []))
    return graph.call(aten.where.self, graph.reshape(mask, sizes), filled, x)


def _filled(graph: Graph, out: Tensor, value: Any) -> Node:
    return graph.call(aten.full.default, list(out.shape), value, dtype=out.dtype, device=out.device)


# These read only the shape of their first argument, so they are constants.
for _value, _factories in {
    0: (aten.zeros_like, aten.new_zeros, aten.empty_like, aten.new_empty, aten.zero),
    1: (aten.ones_like, aten.new_ones),
}.items():
    spells(*_factories)(lambda g, out, *_, value=_value, **__: _filled(g, out, value))


@spells(aten.full_like, aten.new_full, aten.fill)
def _fill(graph: Graph, out: Tensor, x: Node, *args: Any, **_: Any) -> Node | None:
    value = args[-1]
    return _copy(graph, out, x, value) if isinstance(value, Node) else _filled(graph, out, value)
