"""The faster subclass of a module's class.

It has the original's name and no state, so copies, replicas and checkpoints are as before.
"""

import abc
import functools
import inspect
from typing import Any

from torch import nn

from torch_percept._accelerate import chains, layers, raft, rewrite
from torch_percept._accelerate.sites import Site


def is_faster(kind: type) -> bool:
    return "_percept_original" in kind.__dict__


def speed_up(module: Any) -> bool:
    """Returns whether it could."""
    faster = _faster_class(module.__class__)
    if (
        faster is None
        or "forward" in module.__dict__
        or nn.utils.parametrize.is_parametrized(module)
    ):
        return False
    module.__class__ = faster
    return True


def sites_of(module: Any) -> list[Site]:
    if layers.is_sequence(type(module)):
        return [Site([], [(name, None) for name in module._modules])]
    return [site for _, sites in _rewritten(module.__class__).values() for site in sites]


@functools.cache
def _rewritten(kind: type) -> dict[str, tuple[Any, list[Site]]]:
    """`forward`, and the methods that it may call."""
    methods, names = {}, ["forward"]
    for name in names:
        method = inspect.getattr_static(kind, name, None)
        if not inspect.isfunction(method) or (name != "forward" and hasattr(nn.Module, name)):
            continue
        names += [used for used in method.__code__.co_names if used not in names]
        if (found := rewrite.rewritten(method)) and found[1]:
            methods[name] = found
    return methods


@functools.cache
def _faster_class(kind: Any) -> Any:
    if not _is_safe_to_derive_from(kind):
        return None
    methods = {"forward": _in_turn} if layers.is_sequence(kind) else raft.methods_for(kind)
    methods = methods or {name: method for name, (method, _) in _rewritten(kind).items()}
    members = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__doc__": kind.__doc__,
        "__reduce_ex__": _reduce,
        "__prepare_scriptable__": _as_original,
        "_percept_original": kind,
    }
    return type(kind)(kind.__name__, (kind,), members | methods)


def _is_safe_to_derive_from(kind: type) -> bool:
    """Not if a subclass would be noticed, or the class has its own way to be saved or scripted."""
    special = {"__init_subclass__", "__reduce__", "__reduce_ex__", "__prepare_scriptable__"}
    bases = [base for base in kind.__mro__ if base.__module__ not in ("builtins", "typing")]
    return type(kind) in (type, abc.ABCMeta) and not any(
        name in special or (name != "__init__" and _may_forbid_subclasses(member))
        for base in bases
        for name, member in vars(base).items()
    )


def _may_forbid_subclasses(member: Any) -> bool:
    """In a subclass, super(type(self), self) would never end."""
    names = member.__code__.co_names if inspect.isfunction(member) else ()
    is_pytorchs = getattr(member, "__module__", None) == nn.Module.__module__
    return "super" in names and ("type" in names or "__class__" in names) and not is_pytorchs


def _in_turn(self: nn.Sequential, input: Any) -> Any:
    return chains.run(input, *self)


def blank(original: Any) -> Any:
    """Pickles name this function."""
    return object.__new__(_faster_class(original) or original)


def _reduce(self: Any, _: int) -> tuple[Any, ...]:
    return blank, (self._percept_original,), self.__getstate__()


def _as_original(self: Any) -> Any:
    """TorchScript compiles the original code, on the same parameters."""
    twin = object.__new__(self._percept_original)
    twin.__dict__.update(self.__dict__, _modules=self._modules.copy())
    return twin
