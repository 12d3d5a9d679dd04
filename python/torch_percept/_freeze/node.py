"""What can be asked of a node of the graph."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch
from torch import fx

from torch_percept._torch_internals import schema_of

aten = torch.ops.aten

if TYPE_CHECKING:

    class Node:
        """FX's. Its own annotations give each argument twenty types, where the target fixes one."""

        op: str
        name: str
        target: Any
        args: tuple[Any, ...]
        kwargs: dict[str, Any]
        meta: dict[str, Any]
        users: dict["Node", None]
        all_input_nodes: list["Node"]
        prepend: Callable[["Node"], None]
        replace_all_uses_with: Callable[["Node"], list["Node"]]

        def __lt__(self, other: "Node") -> bool: ...

else:
    Node = fx.Node

map_arg: Callable[[Any, Callable[[Node], Any]], Any] = fx.map_arg  # type: ignore[assignment]


def is_constant(node: Node) -> bool:
    return node.meta["constant"]


def shape(node: Node) -> tuple[int, ...]:
    return tuple(node.meta["val"].shape)


def dtype(node: Node) -> torch.dtype:
    return node.meta["val"].dtype


def device(node: Node) -> torch.device:
    return node.meta["val"].device


def numel(node: Node) -> int:
    return node.meta["val"].numel()


def is_call(node: Any, *targets: Any) -> bool:
    return isinstance(node, Node) and node.target in targets


def is_variable(value: Any) -> bool:
    return isinstance(value, Node) and not is_constant(value)


def name_of(node: Node) -> str:
    return getattr(node.target, "__name__", node.op).partition(".")[0]


def only_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def by_name(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All arguments of an operator's call, with their defaults."""
    listed = schema_of(op).arguments
    return {
        each.name: args[i] if i < len(args) else kwargs.get(each.name, each.default_value)
        for i, each in enumerate(listed)
    }


def arguments(node: Node) -> Any:
    return SimpleNamespace(**by_name(node.target, node.args, node.kwargs))
