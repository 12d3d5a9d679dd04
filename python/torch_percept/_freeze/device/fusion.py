"""Decides which elementwise operators share a chain, and gathers the expression of each chain."""

from typing import Protocol

import torch

from torch_percept._freeze.device import chains
from torch_percept._freeze.device.chains import Expression, is_elementwise, is_served
from torch_percept._freeze.device.layouts import Order, row_major, view_as
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, aten, dtype, is_call, numel, shape
from torch_percept._freeze.rewrites.arrangement import PERMUTE, RESHAPE
from torch_percept._freeze.rewrites.casts import CAST, widens
from torch_percept._freeze.rewrites.movement import EXPAND, SLICE


class Memory(Protocol):
    """Has a tensor among the launches for each node of the model, once that is asked for."""

    def is_pending(self, node: Node) -> bool: ...
    def tensor(self, node: Node) -> Node: ...
    def dense(self, node: Node, order: Order) -> Node: ...


class Fusion:
    def __init__(self, model: Graph, launches: Graph, memory: Memory) -> None:
        self.fused = _fused_nodes(model)
        self._launches, self._memory = launches, memory

    def expression(self, root: Node) -> Expression:
        """With as much of what is pending as one chain can hold."""
        while True:
            known: dict[Node, Expression] = {}
            expression = self._of_root(root, known)
            if chains.length_of(expression):
                return expression
            inner = [x for x in known if self._memory.is_pending(x) and is_elementwise(x)]
            self._memory.tensor(max(inner, key=lambda x: chains.length_of(known[x])))

    def _of_root(self, node: Node, known: dict[Node, Expression]) -> Expression:
        if self._memory.is_pending(node):
            if (found := self._inlined(node, known)) is not None:
                return found
            if node.target is RESHAPE:  # which is no view, or it would not be written
                source = node.args[0]
                dense = self._memory.dense(source, row_major(len(shape(source))))
                return self._launches.reshape(dense, shape(node))
        return self._in_memory(node)

    def _of_operand(self, node: Node, known: dict[Node, Expression]) -> Expression:
        if node not in known:
            is_fused = node in self.fused and self._memory.is_pending(node)
            found = self._inlined(node, known) if is_fused else None
            known[node] = self._in_memory(node) if found is None else found
        return known[node]

    def _in_memory(self, node: Node) -> Expression:
        """Or a number, for a constant that has one value."""
        source = node
        while is_call(source, RESHAPE, PERMUTE, SLICE, EXPAND):
            source = source.args[0]
        if is_call(source, aten.full.default):
            return float(torch.tensor(source.args[1], dtype=dtype(node), device="cpu"))
        return self._memory.tensor(node)

    def _inlined(self, node: Node, known: dict[Node, Expression]) -> Expression | None:
        if is_elementwise(node):
            return chains.formula(node, lambda x: self._of_operand(x, known))
        if is_call(node, PERMUTE, RESHAPE) and is_served(node.args[0]):
            return self._moved(node, self._of_operand(node.args[0], known))
        return None

    def _moved(self, node: Node, expression: Expression) -> Expression | None:
        """The movement is made on each tensor of the expression, if that is a view."""
        sizes, views = shape(node.args[0]), {}
        for x in chains.tensors_of(expression):
            whole = x if shape(x) == sizes else self._launches.expand(x, sizes)
            if node.target is RESHAPE and view_as(whole.meta["val"], shape(node)) is None:
                return None
            views[x] = self._launches.call(node.target, whole, *node.args[1:])
        return chains.with_tensors(expression, views)


def _fused_nodes(graph: Graph) -> set[Node]:
    """Those that are computed within the chain of a user. None is computed twice but a cast."""
    roots: dict[Node, Node] = {}  # of each node's chain
    fused = set()
    for node in reversed(graph.fx.nodes):
        if not (is_elementwise(node) or is_call(node, RESHAPE, PERMUTE)):
            continue
        roots[node] = node
        if not node.users or not all(user in roots for user in node.users):
            continue
        root, *others = {roots[user] for user in node.users}
        is_broadcast = any(numel(user) != numel(node) for user in node.users)
        rounds_on_purpose = is_call(node, CAST) and any(is_call(x, CAST) for x in node.users)
        if not (others or is_broadcast or rounds_on_purpose):
            roots[node] = root
        if roots[node] is not node or widens(node):
            fused.add(node)
    return fused
