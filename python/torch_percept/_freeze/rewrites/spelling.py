"""Gives each thing one spelling, as the trace enters our graph.

Strides mean nothing there. All views and copies become `reshape`, `permute`, `expand`, `slice` and
`cat`, and an operator that does depend on strides is given those that it was traced with.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from torch_percept import _torch_internals as internals
from torch_percept._freeze.constants import is_constant
from torch_percept._freeze.graph import Graph, aten, by_name, device, dtype, numel, shape
from torch_percept._loader import ops

# Each takes the graph, the traced result and the call's arguments, and may decline with None.
Spelling = Callable[..., Node | None]
_SPELLINGS: dict[Any, Spelling] = {}
# The same for one result of several, whose index comes after the traced result.
_ITEMS: dict[Any, Spelling] = {}

# PyTorch's public operators take any strides. These are called only after it has chosen them.
_BACKENDS = ("_", "native_", "cudnn_", "mkldnn_", "miopen_", "view")
_TOLERANT = ("_log_softmax", "_adaptive_avg_pool", "_upsample", "_unsafe_index")


def spelled(graph: Graph, traced: Node, args: Any, kwargs: Any, nodes: Mapping[Node, Node]) -> Node:
    target: Any = traced.target
    out, first = traced.meta.get("val"), traced.args[0] if traced.args else None
    if target is operator.getitem:
        assert isinstance(first, Node)
        given, named = map_arg((first.args, first.kwargs), nodes.__getitem__)
        spell = _ITEMS.get(first.target)
        return (spell and spell(graph, out, args[1], *given, **named)) or graph.item(*args)
    if target is aten.as_strided.default:
        return _as_strided(graph, traced, nodes)
    spell = _SPELLINGS.get(target.overloadpacket)
    if spell and (node := spell(graph, out, *args, **kwargs)):
        return node
    if _needs_strides(target):
        args, kwargs = map_arg((traced.args, traced.kwargs), lambda x: _as_traced(graph, x, nodes))
    return graph.call(target, *args, **kwargs)


def _needs_strides(op: Any) -> bool:
    if op.namespace != "aten":
        return op.namespace != "percept"
    return op.__name__.startswith(_BACKENDS) and not op.__name__.startswith(_TOLERANT)


def _as_traced(graph: Graph, traced: Node, nodes: Mapping[Node, Node]) -> Node:
    value = traced.meta.get("val")
    if not isinstance(value, Tensor):
        return nodes[traced]
    return graph.call(with_strides, nodes[traced], list(value.stride()))


def with_strides(x: Tensor, strides: Sequence[int]) -> Tensor:
    if list(x.stride()) == list(strides):
        return x
    if 0 in strides and x.numel():  # a broadcast cannot be written to
        once = x[tuple(slice(None if stride else 1) for stride in strides)]
        return with_strides(once, [stride or 1 for stride in strides]).expand(x.shape)
    return x.new_empty_strided(x.shape, strides).copy_(x)


def _as_strided(graph: Graph, traced: Node, nodes: Mapping[Node, Node]) -> Node:
    """It may read all the memory of the tensor that its argument is a view of."""
    base: Any = traced
    while base.target is operator.getitem or getattr(base.target, "is_view", False):
        if base.target is operator.getitem and not base.args[0].target.is_view:
            break
        base = base.args[0]
    out = traced.meta["val"]
    view = list(out.shape), list(out.stride()), out.storage_offset()
    return graph.call(_view_of_memory, _as_traced(graph, base, nodes), *view)


def _view_of_memory(x: Tensor, sizes: list[int], strides: list[int], offset: int) -> Tensor:
    return x.as_strided(sizes, strides, x.storage_offset() + offset)


def _spells(table: dict[Any, Spelling], *targets: Any) -> Callable[[Spelling], Spelling]:
    def register(spelling: Spelling) -> Spelling:
        table.update(dict.fromkeys(targets, spelling))
        return spelling

    return register


@_spells(_SPELLINGS, aten.alias, aten.detach, aten.clone, aten.lift_fresh, aten.lift_fresh_copy)
def _same(graph: Graph, out: Tensor, x: Node, **_: Any) -> Node:
    return x


@_spells(_SPELLINGS, aten.view, internals.UNSAFE_VIEW, aten.squeeze, aten.unsqueeze)
def _reshape(graph: Graph, out: Tensor, x: Node, *_: Any) -> Node | None:
    return graph.reshape(x, out.shape) if out.dtype == dtype(x) else None


@_spells(_SPELLINGS, aten.constant_pad_nd, aten.replication_pad2d, aten.reflection_pad2d)
def _pad(graph: Graph, out: Tensor, x: Node, widths: list[int], *_: Any) -> Node | None:
    return None if any(widths) else x


@_spells(_SPELLINGS, aten.permute)
def _permute(graph: Graph, out: Tensor, x: Node, order: list[int]) -> Node:
    return graph.permute(x, [dim % out.dim() for dim in order])


@_spells(_SPELLINGS, aten.t, aten.transpose)
def _transpose(graph: Graph, out: Tensor, x: Node, one: int = 0, other: int = -1) -> Node:
    order = list(range(out.dim()))
    if order:
        order[one], order[other] = order[other], order[one]
    return graph.permute(x, order)


@_spells(_SPELLINGS, aten.expand)
def _expand(graph: Graph, out: Tensor, x: Node, *_: Any, **__: Any) -> Node:
    return graph.expand(x, out.shape)


@_spells(_SPELLINGS, aten.copy)
def _copy(graph: Graph, out: Tensor, _: Node, x: Node, *__: Any) -> Node:
    if device(x) != out.device:
        x = graph.call(aten.to.device, x, out.device, dtype(x))
    return graph.expand(graph.cast(x, out.dtype), out.shape)


@_spells(_SPELLINGS, internals.TO_COPY)
def _convert(graph: Graph, out: Tensor, x: Node, **_: Any) -> Node | None:
    return _copy(graph, out, x, x) if out.layout == torch.strided else None


@_spells(_SPELLINGS, aten.slice)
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


@_spells(_SPELLINGS, aten.select)
def _select(graph: Graph, out: Tensor, x: Node, dim: int, index: int) -> Node:
    dim, index = dim % len(shape(x)), index % shape(x)[dim]
    return graph.reshape(graph.slice(x, dim, index, index + 1), out.shape)


@_spells(_ITEMS, aten.unbind.int)
def _unbind(graph: Graph, out: Tensor, index: int, x: Node, dim: int = 0) -> Node | None:
    return _select(graph, out, x, dim, index)


@_spells(_ITEMS, aten.split.Tensor, aten.split_with_sizes.default)
@_spells(_ITEMS, aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes.default)
def _split(graph: Graph, out: Tensor, index: int, x: Node, sizes: Any, dim: int = 0) -> Node | None:
    start = sizes * index if isinstance(sizes, int) else sum(sizes[:index])
    return _slice(graph, out, x, dim, start)


@_spells(_SPELLINGS, aten.cat)
def _cat(graph: Graph, out: Tensor, parts: list[Node], dim: int = 0) -> Node | None:
    parts = [graph.cast(x, out.dtype) for x in parts if numel(x)]
    return graph.cat(parts, dim % out.dim()) if parts else _filled(graph, out, 0)


@_spells(_SPELLINGS, aten.stack)
def _stack(graph: Graph, out: Tensor, parts: list[Node], dim: int = 0) -> Node | None:
    sizes = list(out.shape)
    sizes[dim] = 1
    return _cat(graph, out, [graph.reshape(x, sizes) for x in parts], dim)


@_spells(_SPELLINGS, aten.slice_scatter)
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


@_spells(_SPELLINGS, aten.select_scatter)
def _write_index(
    graph: Graph, out: Tensor, x: Node, part: Node, dim: int, index: int
) -> Node | None:
    sizes = list(out.shape)
    sizes[dim] = 1
    return _write_slice(graph, out, x, graph.reshape(part, sizes), dim, index)


@_spells(_SPELLINGS, aten.index_put)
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
    value = _copy(graph, out, x, graph.reshape(value, []))
    return graph.call(aten.where.self, graph.reshape(mask, sizes), value, x)


def _filled(graph: Graph, out: Tensor, value: Any) -> Node:
    return graph.call(aten.full.default, list(out.shape), value, dtype=out.dtype, device=out.device)


# These read only the shape of their first argument, so they are constants.
for _value, _factories in {
    0: (aten.zeros_like, aten.new_zeros, aten.empty_like, aten.new_empty, aten.zero),
    1: (aten.ones_like, aten.new_ones),
}.items():
    _spells(_SPELLINGS, *_factories)(lambda g, out, *_, value=_value, **__: _filled(g, out, value))


@_spells(_SPELLINGS, aten.full_like, aten.new_full, aten.fill)
def _fill(graph: Graph, out: Tensor, x: Node, *args: Any, **_: Any) -> Node | None:
    value = args[-1]
    return _copy(graph, out, x, value) if isinstance(value, Node) else _filled(graph, out, value)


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
    _SPELLINGS[_op] = _arithmetic(_op.Tensor)


@_spells(_SPELLINGS, internals.SOFTMAX)
def _softmax(graph: Graph, out: Tensor, x: Node, dim: int, _: bool) -> Node:
    return graph.call(aten.softmax.int, graph.cast(x, out.dtype), dim % max(out.dim(), 1))


@_spells(_SPELLINGS, aten.convolution)
def _convolution(graph: Graph, out: Tensor, *args: Any) -> Node:
    """With each setting given for each axis."""
    axes = out.dim() - 2
    given = [x * axes if isinstance(x, list) and len(x) == 1 else x for x in args]
    return graph.call(aten.convolution.default, *given)


@_spells(_SPELLINGS, aten.mm)
def _product(graph: Graph, out: Tensor, x: Node, weight: Node) -> Node | None:
    return _linear(graph, out, None, x, weight)


@_spells(_SPELLINGS, aten.addmm)
def _linear(
    graph: Graph, out: Tensor, bias: Node | None, x: Node, weight: Node, **factors: Any
) -> Node | None:
    if factors or not is_constant(weight) or not (bias is None or shape(bias) == out.shape[1:]):
        return None
    return graph.call(aten.linear.default, x, graph.permute(weight, [1, 0]), bias)


@_spells(_ITEMS, aten.max_pool2d_with_indices.default)
def _max_pool(graph: Graph, out: Tensor, index: int, *args: Any) -> Node | None:
    return graph.call(aten.max_pool2d.default, *args) if index == 0 else None


@_spells(_ITEMS, aten.native_layer_norm.default)
def _layer_norm(graph: Graph, out: Tensor, index: int, *args: Any) -> Node | None:
    return graph.call(aten.layer_norm.default, *args) if index == 0 else None


@_spells(_ITEMS, aten.native_group_norm.default)
def _group_norm(
    graph: Graph, out: Tensor, index: int, x: Node, weight: Any, bias: Any, *sizes: Any
) -> Node | None:
    *_, groups, eps = sizes
    if index != 0 or out.dim() > 5 or not out.numel():
        return None
    return group_norm(graph, x, groups, weight, bias, eps)


def group_norm(graph: Graph, x: Node, *args: Any, **named: Any) -> Node:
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
            return group_norm(graph, x, out.shape[1], weight, bias, eps) if is_one_image else None
        statistics = given["running_mean"], given["running_var"]
        terms = graph.call(_scale_and_shift, *statistics, weight, bias, eps, out.dim())
        wide = graph.cast(x, dtype(graph.item(terms, 0)))
        scaled = graph.call(aten.mul.Tensor, wide, graph.item(terms, 0))
        return graph.cast(graph.call(aten.add.Tensor, scaled, graph.item(terms, 1)), out.dtype)

    return spell


for _op in (aten.native_batch_norm.default, aten.cudnn_batch_norm.default, *internals.BATCH_NORMS):
    _ITEMS[_op] = _batch_norm(_op)


def _scale_and_shift(
    mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, dims: int
) -> tuple[Tensor, Tensor]:
    scale = (var.to(torch.promote_types(var.dtype, torch.float32)) + eps).rsqrt()
    scale = scale if weight is None else scale * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    sizes = -1, *[1] * (dims - 2)
    return scale.view(sizes), shift.view(sizes)
