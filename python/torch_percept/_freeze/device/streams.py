"""Spreads the launches over a few streams, so that a captured graph has parallel branches.

A small map does not fill the GPU, and a model's encoders or heads are often independent.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_percept._freeze.device.layers import convolve, multiply
from torch_percept._freeze.device.lowering import VIEWS
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, is_constant, map_arg, numel, shape
from torch_percept._torch_internals import tree_leaves

STREAMS = 3
# A rough GPU, in microseconds. Only the order of events matters.
_LAUNCH, _HAND_OVER = 3.0, 2.0
_BYTES, _PRODUCTS = 2e6, 2e8


class Launch(NamedTuple):
    node: Node
    stream: int
    reads: list[Node]  # the launches and inputs that its arguments are views of


def base_of(node: Node) -> Node:
    while node.target in VIEWS:
        node = node.args[0]
    return node


def _reads(nodes: Sequence[Node]) -> list[Node]:
    return list(dict.fromkeys(base_of(x) for x in nodes if not is_constant(x)))


def _duration(node: Node) -> float:
    values = tree_leaves([x.meta["val"] for x in (node, *node.all_input_nodes)])
    moved = sum(x.numel() * x.element_size() for x in values if isinstance(x, Tensor))
    products = 0
    if node.target in (convolve, multiply):
        weight: Any = node.args[1]
        products = numel(node) * (
            math.prod(shape(weight)[1:]) if node.target is convolve else shape(weight)[0]
        )
    return _LAUNCH + max(moved / _BYTES, products / _PRODUCTS)


def schedule(graph: Graph) -> list[Launch]:
    """Each launch in turn takes the stream on which it would start first."""
    launches: dict[Node, Launch] = {}
    ends, idle = dict[Node, float](), [0.0] * STREAMS
    for node in graph.fx.nodes:
        if node.op != "call_function" or node.target in VIEWS or is_constant(node):
            continue
        reads = _reads(node.all_input_nodes)
        before = [launches[x] for x in reads if x in launches]
        starts = [
            max([free, *(ends[x.node] + _HAND_OVER * (x.stream != i) for x in before)])
            for i, free in enumerate(idle)
        ]
        stream = starts.index(min(starts))
        ends[node] = idle[stream] = starts[stream] + _duration(node)
        launches[node] = Launch(node, stream, reads)
    return list(launches.values())


class Clocks:
    """Which launches each stream has waited for, and the memory that must not be reused until then.

    PyTorch gives freed memory to the next launch on the stream that allocated it. Its own remedy,
    `record_stream`, frees nothing during a capture.
    """

    def __init__(self, streams: Sequence[torch.cuda.Stream]) -> None:
        self._streams = streams
        self._seen = [[0] * len(streams) for _ in streams]  # of each stream, by each stream
        self._done: dict[Node, tuple[int, list[int], torch.cuda.Event]] = {}
        self._owners: dict[int, int] = {}  # by address
        self._lent: list[list[tuple[int, int, Any]]] = [[] for _ in streams]

    def begin(self, launch: Launch) -> None:
        seen = self._seen[launch.stream]
        for stream, clock, event in (self._done[x] for x in launch.reads if x in self._done):
            if seen[stream] < clock[stream]:
                self._streams[launch.stream].wait_event(event)
                seen[:] = map(max, seen, clock)
        lent = self._lent[launch.stream]
        lent[:] = [each for each in lent if seen[each[0]] < each[1]]

    def end(self, launch: Launch, read: Any, result: Any) -> None:
        stream, seen = launch.stream, self._seen[launch.stream]
        seen[stream] += 1
        self._done[launch.node] = stream, list(seen), self._streams[stream].record_event()
        old = {x.data_ptr(): x for x in _storages(read)}
        for address, storage in old.items():
            if (owner := self._owners.get(address, 0)) != stream:
                self._lent[owner].append((stream, seen[stream], storage))
        self._owners |= {x.data_ptr(): stream for x in _storages(result) if x.data_ptr() not in old}


def _storages(tree: Any) -> list[Any]:
    return [x.untyped_storage() for x in tree_leaves(tree) if isinstance(x, Tensor)]


def run(
    graph: Graph,
    launches: Sequence[Launch],
    inputs: Sequence[Tensor],
    streams: Sequence[torch.cuda.Stream],
) -> list[Tensor]:
    """From the first of the streams, and back to it."""
    values: dict[Node, Any] = dict(zip(graph.inputs, inputs, strict=True))
    uses = Counter([*_reads(graph.results), *(x for launch in launches for x in launch.reads)])
    clocks = Clocks(streams)

    for stream in streams[1:]:
        stream.wait_stream(streams[0])
    try:
        for launch in launches:
            clocks.begin(launch)
            with torch.cuda.stream(streams[launch.stream]):
                values[launch.node] = _call(launch.node, values)
            clocks.end(launch, [values[x] for x in launch.reads], values[launch.node])
            for x in launch.reads:
                uses[x] -= 1
                if not uses[x]:
                    del values[x]
    finally:  # a capture with open branches cannot end, and that error would hide the first
        for stream in streams[1:]:
            streams[0].wait_stream(stream)
    return [_value(node, values) for node in graph.results]


def _value(node: Node, values: dict[Node, Any]) -> Any:
    """A view is taken on its reader's stream, in case `reshape` has to copy."""
    if node.op == "get_attr":
        return node.meta["tensor"]
    return _call(node, values) if node.target in VIEWS or is_constant(node) else values[node]


def _call(node: Node, values: dict[Node, Any]) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), lambda x: _value(x, values))
    return node.target(*args, **kwargs)
