"""Looks through any Python object as `copy.deepcopy` would: arguments, results and models."""

import copy
import enum
import gc
import operator
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

T = TypeVar("T")
Path = tuple[Hashable, ...]
Children = Callable[[Any], Iterable[tuple[Hashable, Any]]]
Outline = list[tuple[Path, Hashable]]


class Sealed:
    """Is neither looked into nor copied."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "Sealed":
        return self


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


_VALUES = (
    *(type(None), bool, int, float, complex, str, bytes, range, enum.Enum, np.generic),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)
_UNIQUE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, Sealed)
_LEAVES = (Tensor, np.ndarray, *_VALUES)


def children(value: Any) -> Iterable[tuple[Hashable, Any]]:
    if type(value) in (list, tuple, deque, Call):
        return enumerate(value)
    if isinstance(value, dict):
        return [*value.items(), *getattr(value, "__dict__", {}).items()]
    if isinstance(value, _UNIQUE):
        return ()
    if isinstance(value, nn.Module):
        return vars(value).items()
    if (parts := _pickled_parts(value)) is None:
        return getattr(value, "__dict__", {}).items()
    return enumerate(list(part) if isinstance(part, Iterator) else part for part in parts)


def _pickled_parts(value: Any) -> Sequence[Any] | None:
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # each class refuses in its own way
        return None
    return reduced[1:] if isinstance(reduced, tuple) else [reduced]


def can_be_copied(value: Any) -> bool:
    """A lock, an open file and a Python module cannot."""
    if isinstance(value, (list, tuple, dict, nn.Module, *_LEAVES)):
        return True
    return hasattr(type(value), "__deepcopy__") or _pickled_parts(value) is not None


def walk(root: Any, below: Children = children) -> Iterator[tuple[Path, Any]]:
    """Everything that `root` holds. What is shared is opened once."""
    opened: dict[int, Any] = {}  # holds them, so that no id is used again
    stack: list[tuple[Path, Any]] = [((), root)]
    while stack:
        path, value = stack.pop()
        yield path, value
        if not isinstance(value, _LEAVES) and id(value) not in opened:
            opened[id(value)] = value
            stack += reversed([((*path, key), child) for key, child in below(value)])


def outline(
    root: Any, of_tensor: Callable[[Tensor], Hashable], below: Children = children
) -> Outline:
    """Equal for two objects that hold the same, with each tensor as `of_tensor` sees it."""

    def token(value: Any) -> Any:
        if isinstance(value, Tensor):
            return of_tensor(value)
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, _VALUES):
            return type(value), repr(value)  # tells 1 from 1.0, and NaN equals NaN
        return value if isinstance(value, _UNIQUE) or type(value) is object else type(value)

    return [(path, token(value)) for path, value in walk(root, below)]


def tensors_in(root: Any) -> list[Tensor]:
    """Each once, in a fixed order."""
    return list({id(x): x for _, x in walk(root) if isinstance(x, Tensor)}.values())


def with_tensors(root: T, old: Sequence[Tensor], new: Sequence[Tensor]) -> T:
    """A deep copy, with each of `old` replaced."""
    return copy.deepcopy(root, {id(x): y for x, y in zip(old, new, strict=True)})


def filler(root: Any, slots: Sequence[Tensor]) -> Callable[[Sequence[Tensor]], Any]:
    """`with_tensors` for many calls. It builds the plain containers itself, which is quicker."""
    kind = type(root)
    if isinstance(root, Tensor):
        return operator.itemgetter(list(map(id, slots)).index(id(root)))
    if isinstance(root, _VALUES):
        return lambda _: root
    if kind in (list, tuple):
        items = [filler(each, slots) for each in root]
        return lambda tensors: kind([fill(tensors) for fill in items])
    if kind is dict:
        entries = [(key, filler(each, slots)) for key, each in root.items()]
        return lambda tensors: {key: fill(tensors) for key, fill in entries}
    return lambda tensors: with_tensors(root, slots, tensors)


@contextmanager
def without_collector() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
