"""Gives every value its memory.

Elementwise operators, concatenations and our own layers are *pending* until something needs them.
Then they are written straight to where it wants them: in its layout, or into a slice of its input.
"""

import operator
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from torch_percept._freeze.constants import key_of
from torch_percept._freeze.device import layouts
from torch_percept._freeze.device.chains import is_elementwise, is_served
from torch_percept._freeze.device.fusion import Fusion
from torch_percept._freeze.device.layers import convolve, convolve_thin, for_onednn, multiply
from torch_percept._freeze.device.layouts import Order, channels_last, row_major
from torch_percept._freeze.device.resampling import resample
from torch_percept._freeze.device.wishes import wish_for, wishes_of
from torch_percept._freeze.device.writing import Buffer
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import (
    Node,
    device,
    dtype,
    is_call,
    is_constant,
    map_arg,
    numel,
    only_user,
    shape,
)
from torch_percept._freeze.rewrites.arrangement import PERMUTE, RESHAPE
from torch_percept._freeze.rewrites.movement import CAT, EXPAND, SLICE, Span, inverse, spans
from torch_percept._loader import ops

_WRITERS = (convolve_thin, resample)
_DEEPEST = 16  # of pending nodes, so that recursion ends


def part_of(buffer: Tensor, sizes: Sequence[int], strides: Sequence[int], offset: int) -> Tensor:
    return buffer.as_strided(sizes, strides, offset)


VIEWS = (RESHAPE, PERMUTE, SLICE, EXPAND, part_of, operator.getitem)


class Lowering:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._out = Graph(graph.constants, graph.report)
        self._fusion = Fusion(graph, self._out, self)
        self._tensors: dict[Node, Node] = {}
        self._copies: dict[tuple[Node, Order], Node] = {}
        self._convolutions: dict[Hashable, Any] = {}
        self._cats: dict[Hashable, tuple[Any, set[Span]]] = {}

    def lower(self, results: Sequence[Tensor]) -> Graph:
        graph, depths = self._graph, dict[Node, int]()
        orders = dict(zip(graph.results, map(layouts.order_of, results), strict=False))
        for node in graph.inputs:
            self._tensors[node] = self._out.input(node.meta["val"])
        for node in [x for x in graph.fx.nodes if x.op == "call_function" and not is_constant(x)]:
            pending = [depths[x] for x in node.all_input_nodes if self.is_pending(x)]
            depths[node] = 1 + max(pending, default=0)
            if node in orders or depths[node] > _DEEPEST or not self._can_wait(node):
                self._out.line = node.meta["line"]
                self.tensor(node, wish_for(node) or orders.get(node))
        self._out.finish(*(list(map(self.tensor, x)) for x in (graph.results, graph.checks)))
        return self._out

    def is_pending(self, node: Node) -> bool:
        return node not in self._tensors and not is_constant(node)

    def _can_wait(self, node: Node) -> bool:
        if not (
            is_elementwise(node)
            or (is_call(node, RESHAPE, PERMUTE, CAT, *_WRITERS) and is_served(node))
        ):
            return False
        if node in self._fusion.fused or only_user(node):
            return True
        # Its other users can read it from the concatenation, unless they need it dense.
        return is_call(min(node.users), CAT) and wish_for(node) is None

    def tensor(self, node: Node, order: Order | None = None) -> Node:
        """With any strides. If it has yet to be computed, that is done in this order."""
        if node not in self._tensors:
            self._tensors[node] = self._made(node, order)
        return self._tensors[node]

    def dense(self, node: Node, order: Order) -> Node:
        if is_constant(node):
            return self.tensor(self._graph.call(layouts.in_order, node, order))
        if layouts.is_dense((x := self.tensor(node, order)).meta["val"], order):
            return x
        if not is_served(node):
            return self._out.call(layouts.in_order, x, order)
        if (node, order) not in self._copies:
            self._copies[node, order] = self._written(node, order)
        return self._copies[node, order]

    def _made(self, node: Node, order: Order | None) -> Node:
        if is_constant(node):
            node = self._graph.call(_compact, node)
            return self._out.constant(self._graph.value(node), self._graph.constants.name(node))
        x: Any = node.args[0] if node.args else None
        if node.target is PERMUTE:
            turned = order and tuple(node.args[1][dim] for dim in order)
            return self._out.permute(self.tensor(x, turned), node.args[1])
        if node.target is RESHAPE and is_served(node) and is_served(x):
            if not (order and self.is_pending(x) and (is_elementwise(x) or x.target is CAT)):
                source = self.tensor(x)
                if layouts.view_as(source.meta["val"], shape(node)) is not None:
                    return self._out.reshape(source, shape(node))
            return self._written(node, order or row_major(len(shape(node))))
        if is_elementwise(node) or (is_call(node, CAT, *_WRITERS) and is_served(node)):
            if order is None or node.target is convolve_thin:
                order = self._natural_order(node)
            return self._written(node, order)
        return self._launched(node)

    def _launched(self, node: Node) -> Node:
        if node.target is convolve and (packed := self._packed(node)) is not None:
            x = self.dense(node.args[0], channels_last(4))
            return self._out.launch(node.meta["val"], packed, x)
        args, kwargs = self._arguments(node)
        if node.target in (convolve, multiply):
            return self._out.launch(node.meta["val"], node.target, *args)
        if node.target is ops.lookup_correlation.default and wish_for(node) == channels_last(4):
            is_read_as_planes = shape(node)[0] == 1 and is_call(only_user(node), PERMUTE)
            if len(shape(node)) == 4 and not is_read_as_planes:
                kwargs = {**kwargs, "memory_format": torch.channels_last}
        return self._out.call(node.target, *args, **kwargs)

    def _packed(self, node: Node) -> Any:
        key = key_of(node.args[1:]), shape(node.args[0])
        if key not in self._convolutions:
            self._convolutions[key] = for_onednn(self._graph, node)
        return self._convolutions[key]

    def _arguments(self, node: Node) -> tuple[Any, Any]:
        wishes = wishes_of(node, self._natural_order)

        def argument(x: Node) -> Node:
            if (order := wishes.get(x)) is None:
                return self.tensor(x)
            if node.target in (multiply, convolve_thin) and _is_readable(
                node, self.tensor(x, order)
            ):
                return self.tensor(x)
            return self.dense(x, order)

        return map_arg((node.args, node.kwargs), argument)

    def _natural_order(self, node: Node) -> Order:
        """That of what it is made from."""
        dims = len(shape(node))
        if not self.is_pending(node):
            return layouts.order_of(self.tensor(node).meta["val"])
        if node.target is convolve_thin:
            return channels_last(dims)
        if node.target is PERMUTE:
            return tuple(node.args[1].index(dim) for dim in self._natural_order(node.args[0]))
        sources = [x for x in node.all_input_nodes if len(shape(x)) == dims and not is_constant(x)]
        if node.target is RESHAPE or not sources:
            return row_major(dims)
        return self._natural_order(max(sources, key=numel))

    def _written(self, node: Node, order: Order) -> Node:
        strides = layouts.strides_for(shape(node), order)
        whole = torch.empty_strided(shape(node), strides, dtype=dtype(node), device="meta")
        buffer = Buffer(self._out, self._out.fake(whole, device(node)))
        homes: dict[Node, Tensor] = {}
        if node.target is CAT and self.is_pending(node):
            self._concatenate(node, whole, buffer, homes)
        else:
            self._write(node, whole, buffer, homes)
        out = buffer.finish(self._spent(node))
        for each, place in homes.items():
            view = list(place.shape), list(place.stride()), place.storage_offset()
            self._tensors.setdefault(
                each, out if each is node else self._out.call(part_of, out, *view)
            )
        return out

    def _concatenate(
        self, node: Node, whole: Tensor, buffer: Buffer, homes: dict[Node, Tensor]
    ) -> None:
        """In the memory of the last one of its kind, if that has some of its parts in place.

        A recurrent unit concatenates the same input with its state, and with the gated state.
        """
        kind, parts = (whole.shape, whole.stride(), dtype(node), node.args[1]), list(spans(node))
        last, housed = self._cats.get(kind, (None, set()))
        kept = set(parts) & set(spans(last)) if last is not None else set()
        if kept and housed <= kept and all(self._has_read(user) for user in last.users):
            buffer.take_over(self._tensors[last], [self._tensors[x] for x in last.users])
        else:
            kept, housed = set(), set()
        # Others will read these parts from here.
        housed = housed | {
            span
            for span in parts
            if self.is_pending(span[0]) and not (is_elementwise(span[0]) and only_user(span[0]))
        }
        self._cats[kind] = node, housed
        for part, start, end in parts:
            if (part, start, end) not in kept:
                self._write(part, whole.narrow(node.args[1], start, end - start), buffer, homes)

    def _has_read(self, user: Node) -> bool:
        return user.target is convolve and user in self._tensors

    def _write(self, node: Node, place: Tensor, buffer: Buffer, homes: dict[Node, Tensor]) -> None:
        """`homes` gets the place of each node that is computed there."""
        if not self.is_pending(node):
            buffer.compute(place, self._fusion.expression(node))
            return
        x: Any = node.args[0]
        if node.target is PERMUTE:
            self._write(x, place.permute(inverse(node.args[1])), buffer, homes)
            return
        if (
            node.target is RESHAPE
            and is_served(x)
            and (view := layouts.view_as(place, shape(x))) is not None
        ):
            self._write(x, view, buffer, homes)
            return
        if node.target is CAT:
            for part, start, end in spans(node):
                self._write(part, place.narrow(node.args[1], start, end - start), buffer, homes)
        elif node.target is resample or (node.target is convolve_thin and _has_whole_pixels(place)):
            buffer.write(node.target, [place], *self._arguments(node)[0])
        else:
            buffer.compute(place, self._fusion.expression(node))
        homes[node] = place

    def _spent(self, node: Node) -> list[Node]:
        """The results of layers that nothing but this reads."""
        found = []
        for x in node.all_input_nodes if is_elementwise(node) and self.is_pending(node) else ():
            if only_user(x) and is_call(x, convolve, multiply):
                found.append(self._tensors[x])
            elif only_user(x):
                found += self._spent(x)
        return found


def _compact(x: Tensor) -> Tensor:
    """A slice would hold all the memory of what it was cut from."""
    return x.clone() if x.untyped_storage().nbytes() > x.nbytes else x


def _is_readable(layer: Node, x: Node) -> bool:
    """Whether that layer takes these strides as they are."""
    value = x.meta["val"]
    if layer.target is convolve_thin:
        return _has_whole_pixels(value)
    rows = layouts.view_as(value, [-1, value.shape[-1]])
    return rows is not None and 1 in rows.stride() and 0 not in rows.stride()


def _has_whole_pixels(x: Tensor) -> bool:
    """Channels-last, or a slice of the channels of such a tensor."""
    pixels = layouts.view_as(x.permute(channels_last(4)), [-1, x.shape[1]])
    return pixels is not None and (x.shape[1] == 1 or x.stride(1) == 1)
