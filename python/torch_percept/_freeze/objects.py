"""Looks through any Python object as `copy.deepcopy` would: arguments, results and models."""

import copy
import enum
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")
Path = tuple[Hashable, ...]
Children = Callable[[Any], Iterable[tuple[Hashable, Any]]]

_VALUES = (
    *(type(None), bool, int, float, complex, str, bytes, range, enum.Enum, np.generic),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def children(value: Any) -> Iterable[tuple[Hashable, Any]]:
    if type(value) in (list, tuple, deque, Call):
        return enumerate(value)
    if isinstance(value, dict):
        return [*value.items(), *getattr(value, "__dict__", {}).items()]
    if isinstance(value, _CODE):
        return ()
    if isinstance(value, torch.nn.Module):
        return vars(value).items()
    try:
        _, *parts = value.__reduce_ex__(4)
    except (TypeError, RuntimeError):  # such as a lock
        return getattr(value, "__dict__", {}).items()
    return enumerate(list(part) if isinstance(part, Iterator) else part for part in parts)


def walk(root: Any, below: Children = children) -> Iterator[tuple[Path, Any]]:
    """Everything that `root` holds. What is shared is opened once."""
    opened: dict[int, Any] = {}  # holds them, so that no id is used again
    stack: list[tuple[Path, Any]] = [((), root)]
    while stack:
        path, value = stack.pop()
        yield path, value
        if not isinstance(value, (Tensor, np.ndarray, *_VALUES)) and id(value) not in opened:
            opened[id(value)] = value
            stack += reversed([((*path, key), child) for key, child in below(value)])


def outline(
    root: Any, of_tensor: Callable[[Tensor], Hashable], below: Children = children
) -> list[tuple[Path, Hashable]]:
    """Equal for two objects that hold the same, with each tensor as `of_tensor` sees it."""

    def token(value: Any) -> Hashable:
        if isinstance(value, Tensor):
            return of_tensor(value)
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, _VALUES):
            return type(value), repr(value)  # tells 1 from 1.0, and NaN equals NaN
        return value if isinstance(value, _CODE) or type(value) is object else type(value)

    return [(path, token(value)) for path, value in walk(root, below)]


def tensors_in(root: Any) -> list[Tensor]:
    """Each once, in a fixed order."""
    return list({id(x): x for _, x in walk(root) if isinstance(x, Tensor)}.values())


def with_tensors(root: T, old: Sequence[Tensor], new: Sequence[Tensor]) -> T:
    """A deep copy, with each of `old` replaced."""
    return copy.deepcopy(root, {id(x): y for x, y in zip(old, new, strict=True)})
