"""Computes the nodes that do not depend on the inputs, once for all signatures of a model."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from torch_percept._freeze.node import Node, map_arg


def key_of(value: Any, of_node: Callable[[Any], Hashable] | None = None) -> Hashable:
    """Equal for equal arguments of a call."""
    if isinstance(value, (list, tuple)):
        return tuple([each if type(each) is int else key_of(each, of_node) for each in value])
    if isinstance(value, (Node, Tensor)):
        return value if of_node is None else of_node(value)
    if isinstance(value, dict):
        return tuple([(name, key_of(each, of_node)) for name, each in value.items()])
    return repr(value) if isinstance(value, float | bool | complex) else value  # 1 is not 1.0


def ancestors(nodes: Iterable[Node], stop: Callable[[Node], bool]) -> list[Node]:
    """With the nodes themselves, in the graph's order, and without those at which it stops."""
    found, stack = set(), list(nodes)
    while stack:
        if (node := stack.pop()) not in found and not stop(node):
            found.add(node)
            stack += node.all_input_nodes
    return sorted(found)


def compute(node: Node, values: Mapping[Node, Any]) -> Any:
    if node.op == "get_attr":
        return node.meta["tensor"]
    args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
    return node.target(*args, **kwargs)


def evaluate(
    nodes: Sequence[Node],
    known: Mapping[Node, Any],
    step: Callable[[Node, Mapping[Node, Any]], Any] = compute,
) -> list[Any]:
    """Runs what these need, and lets go of each value after its last use."""
    needed, values = ancestors(nodes, known.__contains__), dict(known)
    uses = Counter([*nodes, *(each for node in needed for each in node.all_input_nodes)])
    for node in needed:
        values[node] = step(node, values)
        for each in node.all_input_nodes:
            uses[each] -= 1
            if not uses[each]:
                del values[each]
    return [values[node] for node in nodes]


def digest(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()


class Constants:
    """A constant is named by how it is computed, so that signatures share their weights."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        self._weights = {id(x): x for x in weights}
        self._computed: WeakValueDictionary[str, Tensor] = WeakValueDictionary()

    def holds(self, tensor: Tensor) -> bool:
        return id(tensor) in self._weights

    def name_of(self, tensor: Tensor) -> str:
        """Any tensor but a weight is known by its content."""
        if self.holds(tensor):
            return f"weight {id(tensor)}"
        flat = tensor.new_empty(tensor.numel(), device="cpu").copy_(tensor.reshape(-1))
        content = hashlib.blake2b(flat.view(torch.uint8).numpy().data).digest()
        return digest(content, tensor.shape, tensor.dtype, tensor.device)

    def name(self, node: Node) -> str:
        for each in ancestors([node], lambda x: "name" in x.meta):
            call = key_of((each.args, each.kwargs), lambda x: x.meta["name"])
            each.meta["name"] = digest(each.target, call)
        return node.meta["name"]

    def values(self, nodes: Sequence[Node]) -> list[Any]:
        known = {x: y for x in nodes if (y := self._computed.get(self.name(x))) is not None}
        values = evaluate(nodes, known)
        for node, value in zip(nodes, values, strict=True):
            if isinstance(value, Tensor):
                self._computed[self.name(node)] = value
        return values
