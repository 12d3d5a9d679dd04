"""An FX graph of pure operators, with what a rewrite needs to build on it.

Every node knows its shape and type, and whether it is a constant. A node that exists is not made
again, which removes repeated work, and one that loses its last user goes, which removes dead work.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from torch_percept._freeze.constants import Constants, key_of
from torch_percept._freeze.errors import Line
from torch_percept._freeze.node import (
    Node,
    aten,
    device,
    dtype,
    is_constant,
    map_arg,
)
from torch_percept._freeze.report import Report
from torch_percept._torch_internals import fake_mode, schema_of


class NearMiss(Exception):
    """Why a rewrite does not hold, as the end of a sentence."""


class Rule(NamedTuple):
    """`rewrite` returns what replaces a node with one of these targets, or None."""

    targets: tuple[Any, ...]
    rewrite: Callable[["Graph", Node], Node | None]


def rule(*targets: Any) -> Callable[[Callable[["Graph", Node], Node | None]], Rule]:
    return lambda rewrite: Rule(targets, rewrite)


def _layout(node: Node) -> Hashable:
    x = node.meta["val"]
    if isinstance(x, Tensor):
        return x.shape, x.stride(), x.storage_offset(), x.dtype, x.device
    return id(x)  # kept alive by the table of values


class Graph:
    def __init__(self, constants: Constants, report: Report, standing: Iterable[Rule] = ()) -> None:
        """`standing` rules apply to every node as it is made, and keep the graph in normal form."""
        self.fx: Any = fx.Graph()
        self.constants = constants
        self.report = report
        self.line: Line | None = None  # of the model's code, for new nodes
        self._standing = _by_target(standing)
        self._fakes = fake_mode()
        self._values: dict[Hashable, Any] = {}
        self._numbers: dict[str, Any] = {}
        self._nodes: dict[Hashable, Node] = {}
        self._made: list[Node] = []
        self._changed: set[Node] = set()
        self._cursor = self._output = self.fx.output(((), ()))

    def input(self, like: Tensor) -> Node:
        with self.fx.inserting_before(self._cursor):
            node = self.fx.placeholder(f"input_{len(self.inputs)}")
        node.meta.update(val=self.fake(like), constant=False, line=None)
        return node

    @property
    def inputs(self) -> list[Node]:
        return list(self.fx.find_nodes(op="placeholder"))

    def finish(self, results: Sequence[Node], checks: Sequence[Node]) -> None:
        """`checks` have no result, and run for the error that they may raise."""
        self._output.args = ((tuple(results), tuple(checks)),)
        self._erase_unused(self._made)

    @property
    def results(self) -> tuple[Node, ...]:
        return self._output.args[0][0]

    @property
    def checks(self) -> tuple[Node, ...]:
        return self._output.args[0][1]

    def fake(self, like: Tensor, where: torch.device | None = None) -> Tensor:
        with self._fakes:
            return torch.empty_strided(
                like.shape, like.stride(), dtype=like.dtype, device=where or like.device
            )

    def constant(self, tensor: Tensor, name: str | None = None) -> Node:
        name = name or self.constants.name_of(tensor)
        if (node := self._existing(name)) is None:
            node = self._nodes[name] = self._create("get_attr", "constant", (), {})
            node.meta.update(val=self.fake(tensor), constant=True, name=name, tensor=tensor)
        return node

    def value(self, node: Node) -> Any:
        """Of a constant."""
        return self.constants.values([node])[0]

    def number(self, node: Node) -> Any:
        """Of a constant with one element. A GPU is waited for once."""
        name = self.constants.name(node)
        if name not in self._numbers:
            self._numbers[name] = self.value(node).item()
        return self._numbers[name]

    def call(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        """`target` is an operator, or any pure function of tensors."""
        key = target, key_of((args, kwargs))
        if (node := self._existing(key)) is not None:
            return node
        value = self._value(target, args, kwargs)
        node = self._create("call_function", target, args, kwargs)
        node.meta.update(val=value, constant=all(map(is_constant, node.all_input_nodes)))
        if (simpler := self._rewritten(node, self._standing)) is not None:
            self._erase(node)
            node = simpler
        self._nodes[key] = node
        return node

    def named_call(self, op: Any, given: dict[str, Any]) -> Node:
        """From all of an operator's arguments, as `by_name` gives them."""
        named = {each.name: given[each.name] for each in schema_of(op).arguments if each.kwarg_only}
        return self.call(op, *(x for name, x in given.items() if name not in named), **named)

    def launch(self, like: Tensor, target: Any, *args: Any) -> Node:
        """A call that is neither shared nor folded, and whose result is like that fake."""
        node = self._create("call_function", target, args, {})
        node.meta.update(val=like, constant=False)
        return node

    def reshape(self, x: Node, sizes: Sequence[int]) -> Node:
        return self.call(aten.reshape.default, x, list(sizes))

    def permute(self, x: Node, order: Sequence[int]) -> Node:
        return self.call(aten.permute.default, x, list(order))

    def expand(self, x: Node, sizes: Sequence[int]) -> Node:
        return self.call(aten.expand.default, x, list(sizes))

    def slice(self, x: Node, dim: int, start: int, end: int) -> Node:
        return self.call(aten.slice.Tensor, x, dim, start, end)

    def cat(self, parts: Sequence[Node], dim: int) -> Node:
        return self.call(aten.cat.default, list(parts), dim)

    def cast(self, x: Node, to: torch.dtype) -> Node:
        return self.call(aten.to.dtype, x, to)

    def item(self, results: Node, index: int) -> Node:
        return self.call(operator.getitem, results, index)

    def full(self, sizes: Sequence[int], value: Any, like: Node) -> Node:
        options = {"dtype": dtype(like), "device": device(like)}
        return self.call(aten.full.default, list(sizes), value, **options)

    def note(self, text: str) -> None:
        self.report.add(text, self.line)

    def leave(self, node: Node, what: str, reason: object) -> None:
        """Reports a near miss, once however often a sweep comes by."""
        if not node.meta.get("is_left"):
            node.meta["is_left"] = True
            self.report.add(f"{what} left, because {reason}", node.meta["line"])

    def calls(self, *targets: Any) -> list[Node]:
        return [node for node in self.fx.nodes if node.target in targets]

    @contextmanager
    def before(self, node: Node, *, keep: bool = False) -> Iterator[None]:
        """New nodes go there. Those that end up unused are erased, or with `keep`, later."""
        self._cursor, self.line = node, node.meta["line"]
        yield
        if not keep:
            self._erase_unused(self._made)
        self._cursor = self._output

    def replace(self, node: Node, new: Node) -> None:
        self._changed.update(node.replace_all_uses_with(new))
        self._made.append(node)

    def replace_all(self, pairs: Iterable[tuple[Node, Node]]) -> None:
        for node, new in pairs:
            self.replace(node, new)
        self._erase_unused(self._made)

    def sweep(self, *rules: Rule) -> None:
        """Applies these rules and the standing ones until none applies."""
        table = _by_target(rules)
        is_settled = False
        while not is_settled:
            is_settled = True
            for node in self.fx.nodes:
                if node.target in table or node.target in self._standing or node in self._changed:
                    is_settled &= not self._visit(node, table)

    def module(self, *, returns: Callable[[list[Node]], Any] = tuple) -> fx.GraphModule:
        """With its constants computed, as buffers."""
        graph, root, copies = fx.Graph(), torch.nn.Module(), dict[Node, Any]()
        variables = [x for x in self.fx.nodes if x is not self._output and not is_constant(x)]
        needed = (x for node in (*variables, self._output) for x in node.all_input_nodes)
        constants = list(dict.fromkeys(filter(is_constant, needed)))
        for node in self.inputs:
            copies[node] = graph.placeholder(node.name)
        for i, (node, value) in enumerate(
            zip(constants, self.constants.values(constants), strict=True)
        ):
            is_parameter = isinstance(value, torch.nn.Parameter)  # FX would not keep it a buffer
            root.register_buffer(f"constant_{i}", value.detach() if is_parameter else value)
            copies[node] = graph.get_attr(f"constant_{i}")
        for node in variables:
            if node not in copies:
                args, kwargs = map_arg((node.args, node.kwargs), copies.__getitem__)
                copies[node] = graph.call_function(node.target, args, kwargs)
        graph.output(returns([copies[node] for node in self.results]))
        return fx.GraphModule(root, graph)

    def _visit(self, node: Node, table: dict[Any, list[Rule]]) -> bool:
        if node is self._output:
            return False
        with self.before(node):
            new = self._refreshed(node) or self._rewritten(node, self._standing)
            if new is None and not is_constant(node):
                new = self._rewritten(node, table)
            if new is not None:
                self.replace(node, new)
        return new is not None

    def _refreshed(self, node: Node) -> Node | None:
        """After its arguments have changed, it may be a constant, or equal another node."""
        if node not in self._changed:
            return None
        self._changed.remove(node)
        if not is_constant(node) and all(map(is_constant, node.all_input_nodes)):
            node.meta["constant"] = True
            self._changed.update(node.users)
        key = node.target, key_of((node.args, node.kwargs))
        twin = self._existing(key)
        self._nodes[key] = twin or node
        return None if twin is node else twin

    def _rewritten(self, node: Node, table: dict[Any, list[Rule]]) -> Node | None:
        for each in table.get(node.target, ()):
            new = each.rewrite(self, node)
            if new is not None and new is not node:
                return new
        return None

    def _existing(self, key: Hashable) -> Node | None:
        node = self._nodes.get(key)
        if node is None or not node.meta:
            return None
        self._bring_forward(node)
        return node

    def _bring_forward(self, node: Node) -> None:
        """A rewrite may use a later node, if that does not depend on the one that it replaces."""
        if self._cursor < node:
            for each in node.all_input_nodes:
                self._bring_forward(each)
            self._cursor.prepend(node)

    def _create(self, op: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node:
        map_arg((args, kwargs), self._bring_forward)
        with self.fx.inserting_before(self._cursor):
            node = self.fx.create_node(op, target, args, kwargs)
        node.meta["line"] = self.line
        self._made.append(node)
        return node

    def _value(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A model repeats itself, and fake tensors are slow."""
        key = target, key_of((args, kwargs), _layout)
        if key not in self._values:
            given, named = map_arg((args, kwargs), lambda node: node.meta["val"])
            is_cat = target is aten.cat.default and self._standing  # where strides mean nothing
            with self._fakes:
                self._values[key] = (_like_cat if is_cat else target)(*given, **named)
        return self._values[key]

    def _erase_unused(self, nodes: list[Node]) -> None:
        while nodes:
            node = nodes.pop()
            if node.meta and not node.users and node.op in ("call_function", "get_attr"):
                nodes += node.all_input_nodes
                self._erase(node)

    def _erase(self, node: Node) -> None:
        self.fx.erase_node(node)
        node.meta.clear()  # marks it


def _like_cat(parts: Sequence[Tensor], dim: int) -> Tensor:
    """PyTorch's own takes long for each part, and a loop that fills a tensor has many."""
    sizes = list(parts[0].shape)
    sizes[dim] = sum(part.shape[dim] for part in parts)
    return parts[0].new_empty(sizes)


def _by_target(rules: Iterable[Rule]) -> dict[Any, list[Rule]]:
    table = defaultdict(list)
    for each in rules:
        for target in each.targets:
            table[target].append(each)
    return dict(table)
