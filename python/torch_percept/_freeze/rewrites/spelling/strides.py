"""Gives the operators that depend on strides those that they were traced with."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, arguments, map_arg

# PyTorch's public operators take any strides. These are called only after it has chosen them.
_BACKENDS = ("_", "native_", "cudnn_", "mkldnn_", "miopen_", "view", "resize", "as_strided")
_TOLERANT = ("_log_softmax", "_adaptive_avg_pool", "_upsample", "_unsafe_index")


def matter_to(op: Any) -> bool:
    if op.namespace != "aten":
        return op.namespace != "percept"
    if op.overloadpacket.__name__.endswith("_scatter"):  # it writes to a copy with the same strides
        return True
    return op.__name__.startswith(_BACKENDS) and not op.__name__.startswith(_TOLERANT)


def call_as_traced(graph: Graph, traced: Any, nodes: Mapping[Node, Node]) -> Node:
    args, kwargs = map_arg((traced.args, traced.kwargs), lambda x: _as_traced(graph, x, nodes))
    if traced.target.__name__.startswith("view"):  # as another type
        args = graph.call(_at_the_start, args[0]), *args[1:]
    return graph.call(traced.target, *args, **kwargs)


def read_memory(graph: Graph, traced: Node, nodes: Mapping[Node, Node]) -> Node:
    """`as_strided` may read all the memory of the tensor that its argument is a view of."""
    base: Any = traced
    while _is_view(base):
        base = base.args[0]
    out = traced.meta["val"]
    offset = out.storage_offset() - _offset(base)
    view = list(out.shape), list(out.stride()), offset
    return graph.call(_view_of_memory, _as_traced(graph, base, nodes), *view)


def write_memory(graph: Graph, traced: Node, nodes: Mapping[Node, Node]) -> Node:
    given = arguments(traced)
    offset = 0 if given.storage_offset is None else given.storage_offset - _offset(given.self)
    x, view = _as_traced(graph, given.self, nodes), (given.size, given.stride, offset)
    return graph.call(_with_view_written, x, nodes[given.src], *view)


def _is_view(traced: Any) -> bool:
    call = traced.args[0] if traced.target is operator.getitem else traced
    return getattr(call.target, "is_view", False)


def _offset(traced: Node) -> int:
    return traced.meta["val"].storage_offset()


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


def _at_the_start(x: Tensor) -> Tensor:
    """Of its memory, and without a lazy conjugate, as the copy was that has been left out."""
    if not (x.storage_offset() or x.is_conj()):
        return x
    return with_strides(x.clone(), x.stride())


def _view_of_memory(x: Tensor, sizes: list[int], strides: list[int], offset: int) -> Tensor:
    return x.as_strided(sizes, strides, x.storage_offset() + offset)


def _with_view_written(x: Tensor, values: Tensor, *view: Any) -> Tensor:
    out = x.new_empty_strided(x.shape, x.stride()).copy_(x)
    _view_of_memory(out, *view).copy_(values)
    return out
