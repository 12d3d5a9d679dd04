"""What a model can keep outside itself: class attributes, and the variables that its code names."""

import argparse
import contextlib
import functools
import itertools
import random
import sysconfig
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from torch_percept import _torch_internals as internals
from torch_percept._freeze.errors import is_library
from torch_percept._freeze.objects import children, walk

_NAMESPACES = (SimpleNamespace, argparse.Namespace)
_DATA = (
    *(type(None), int, float, str, list, dict, set, tuple, deque, Tensor, np.ndarray, np.generic),
    *(itertools.count, random.Random, np.random.Generator, np.random.RandomState, *_NAMESPACES),
)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class _Variable(NamedTuple):
    name: str
    value: Any
    assign: Callable[[Any], object]


def with_variables(value: Any) -> Iterable[tuple[Hashable, Any]]:
    """`children`, and also a module's class, and what a class or a function can assign to."""
    if isinstance(value, torch.jit.ScriptModule):
        return internals.script_attributes(value)
    if isinstance(value, nn.Module):
        return [*children(value), ("_class", type(value))]
    if isinstance(value, staticmethod | classmethod):
        return [("_function", value.__func__)]
    if isinstance(value, property):
        return [("_function", value.fget)]
    if isinstance(value, type | FunctionType):
        return [(each.name, each.value) for each in _variables(value)]
    return children(value)


def restorer(root: Any) -> Callable[[], None]:
    """A function that puts back what `root` can reach, as it is at present."""
    steps: list[Callable[[], object]] = []
    for value in {id(x): x for _, x in walk(root, with_variables)}.values():
        if isinstance(value, type | FunctionType):
            steps.append(functools.partial(_reassign, value, _variables(value)))
        elif isinstance(value, list | dict | set | deque):
            steps.append(functools.partial(_refill, value, _contents(value)))
        elif isinstance(value, _NAMESPACES):
            steps.append(functools.partial(_refill, vars(value), _contents(vars(value))))

    def restore() -> None:
        for step in steps:
            step()

    return restore


def _reassign(owner: type | FunctionType, saved: list[_Variable]) -> None:
    present = {each.name: each.value for each in _variables(owner)}
    for name, value, assign in saved:
        if name not in present or present[name] is not value:
            assign(value)


def _contents(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [each for entry in container.items() for each in entry]
    return list(container)


def _refill(container: Any, saved: list[Any]) -> None:
    if list(map(id, _contents(container))) == list(map(id, saved)):
        return
    container.clear()
    if isinstance(container, dict):
        container.update(dict(zip(saved[::2], saved[1::2], strict=True)))
    elif isinstance(container, set):
        container.update(saved)
    else:
        container.extend(saved)


def _variables(owner: type | FunctionType) -> list[_Variable]:
    if isinstance(owner, type):
        is_closed = str(owner.__module__).partition(".")[0] in ("torch", "builtins")
        found = [] if is_closed else _of_class(owner)
    else:
        found = _of_function(owner)
    return [each for each in found if _is_followed(each.value, owner)]


def _of_class(cls: type) -> Iterable[_Variable]:
    for name, value in vars(cls).items():
        if name == "__call__" or not name.startswith("__"):  # Python fills others on demand
            yield _Variable(name, value, functools.partial(setattr, cls, name))
    yield _Variable("_bases", cls.__bases__, lambda _: None)


def _of_function(function: FunctionType) -> Iterator[_Variable]:
    code = function.__code__
    if is_library(code):  # perhaps a decorator, such as torch.no_grad
        yield _Variable("_wrapped", vars(function).get("__wrapped__"), lambda _: None)
        return
    yield _Variable("_defaults", function.__defaults__, lambda _: None)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            assign = functools.partial(setattr, cell, "cell_contents")
            yield _Variable(name, cell.cell_contents, assign)

    names, scope = _names_in(code), function.__globals__
    imported = [name for name in names if _is_users(scope.get(name))]
    for prefix, each in [("", scope), *((f"{name}.", vars(scope[name])) for name in imported)]:
        for name in filter(each.__contains__, names):
            yield _Variable(prefix + name, each[name], functools.partial(each.__setitem__, name))


def _names_in(code: CodeType) -> list[str]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return list(dict.fromkeys(itertools.chain(code.co_names, *inner)))


def _is_users(value: Any) -> bool:
    """A Python module that is not installed."""
    file = vars(value).get("__file__") if isinstance(value, ModuleType) else None
    return bool(file) and not str(file).startswith(_INSTALLED)


def _is_followed(value: Any, owner: type | FunctionType) -> bool:
    """Data, and code from near by. A logger, for one, would lead to half of the process."""
    if isinstance(value, (*_DATA, staticmethod, classmethod, property)):
        return True
    if isinstance(value, FunctionType) and isinstance(owner, type):
        return True
    if isinstance(value, FunctionType) and not value.__code__.co_filename.startswith(_INSTALLED):
        return True
    source = value if isinstance(value, type | FunctionType) else type(value)
    return source.__module__ == owner.__module__
