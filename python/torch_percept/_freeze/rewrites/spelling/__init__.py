"""Gives each thing one spelling, as the trace enters our graph.

Strides mean nothing there. All views and copies become `reshape`, `permute`, `expand`, `slice` and
`cat`, and an operator that does depend on strides is given those that it was traced with.
"""

import operator
from collections.abc import Mapping
from typing import Any

from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, aten, map_arg
from torch_percept._freeze.rewrites.spelling import copies, layers, strides  # noqa: F401
from torch_percept._freeze.rewrites.spelling.table import OF_CALLS, OF_ITEMS


def spelled(graph: Graph, traced: Node, args: Any, kwargs: Any, nodes: Mapping[Node, Node]) -> Node:
    """`nodes` has ours for each traced node, and `args` and `kwargs` are in terms of ours."""
    target: Any = traced.target
    out = traced.meta.get("val")
    if target is operator.getitem:
        call: Any = traced.args[0]
        given, named = map_arg((call.args, call.kwargs), nodes.__getitem__)
        spell = OF_ITEMS.get(call.target)
        return (spell and spell(graph, out, args[1], *given, **named)) or graph.item(*args)
    if target is aten.as_strided.default:
        return strides.read_memory(graph, traced, nodes)
    if target is aten.as_strided_scatter.default:
        return strides.write_memory(graph, traced, nodes)
    spell = OF_CALLS.get(target) or OF_CALLS.get(target.overloadpacket)
    if spell and (node := spell(graph, out, *args, **kwargs)):
        return node
    if strides.matter_to(target):
        return strides.call_as_traced(graph, traced, nodes)
    return graph.call(target, *args, **kwargs)
