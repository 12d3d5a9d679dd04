"""Adds a bias once to what every update adds after it, such as a recurrent unit's context."""

from collections import defaultdict
from typing import Any

from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, aten, dtype, is_call, is_variable, only_user

_ADD = aten.add.Tensor


def hoist(graph: Graph) -> None:
    sums: dict[tuple[Any, Any], list[Node]] = defaultdict(list)
    for node in graph.calls(_ADD):
        biased, other = node.args
        if _is_sum(node) and is_variable(other) and _adds_a_constant(biased) and only_user(biased):
            sums[other, biased.args[1]].append(node)
    for nodes in sums.values():
        for node in nodes if len(nodes) > 1 else ():
            (x, bias), other = node.args[0].args, node.args[1]
            with graph.before(node):
                graph.replace(node, graph.call(_ADD, x, graph.call(_ADD, other, bias)))


def _adds_a_constant(node: Any) -> bool:
    return _is_sum(node) and is_variable(node.args[0]) and not is_variable(node.args[1])


def _is_sum(node: Any) -> bool:
    if not is_call(node, _ADD) or node.kwargs or len(node.all_input_nodes) != 2:
        return False
    return all(dtype(x) == dtype(node) for x in node.args)
