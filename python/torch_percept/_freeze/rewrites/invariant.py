"""Computes once the part of a convolution that is the same in every update.

A convolution of a concatenation is the sum of one convolution for each part. A recurrent unit
concatenates the same context at every step.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from torch_percept._freeze.constants import key_of
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, arguments, aten, is_call, is_variable, shape
from torch_percept._freeze.rewrites.affine import CONVOLUTION, has_constant_weights
from torch_percept._freeze.rewrites.movement import CAT, Span, spans

_LEAST_CHANNELS = 8  # fewer cost less than the addition would


def hoist(graph: Graph) -> None:
    uses: dict[Hashable, list[Node]] = defaultdict(list)  # of each layer
    for node in filter(_is_of_parts, graph.calls(CONVOLUTION)):
        uses[key_of(node.args[1:])].append(node)
    plans = []
    for first, *others in uses.values():
        fixed = set(spans(first.args[0])).intersection(*(spans(x.args[0]) for x in others))
        if others and sum(end - start for _, start, end in fixed) >= _LEAST_CHANNELS:
            starts = {start for _, start, _ in fixed}
            plans += [(node, starts) for node in (first, *others)]
    for node, starts in plans:
        with graph.before(node):
            _split(graph, node, starts)
    graph.sweep()


def _is_of_parts(node: Node) -> bool:
    given = arguments(node)
    is_plain = given.groups == 1 and not given.transposed and has_constant_weights(node)
    return is_plain and is_variable(node) and is_call(given.input, CAT) and given.input.args[1] == 1


def _split(graph: Graph, node: Node, starts: set[int]) -> None:
    x, weight, bias, *settings = node.args

    def convolve(parts: list[Span], bias: Any) -> Node:
        columns = graph.cat([graph.slice(weight, 1, start, end) for _, start, end in parts], 1)
        channels = graph.cat([part for part, _, _ in parts], 1)
        return graph.call(CONVOLUTION, channels, columns, bias, *settings)

    fixed = [span for span in spans(x) if span[1] in starts]
    changing = [span for span in spans(x) if span[1] not in starts]
    if changing:
        once = convolve(fixed, bias)
        graph.replace(node, graph.call(aten.add.Tensor, convolve(changing, None), once))
        count = sum(end - start for _, start, end in fixed)
        graph.note(f"{count} of a convolution's {shape(x)[1]} input channels computed once")
