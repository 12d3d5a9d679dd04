"""The faster subclass of a module's class.

It has the original's name and no state, so copies, replicas and checkpoints are as before.
"""

import abc
import functools
import inspect
from typing import Any

from torch import nn

from torch_percept._accelerate import deformable, frozen_norms, norms, raft, raft_update, stock
from torch_percept._accelerate.stock import TORCH, TORCHVISION, origin_of
from torch_percept._torch_internals import state_for_twin

# By the origin of the forward that each replaces.
_FORWARDS: dict[str, tuple[Any, str]] = {
    stock.GROUP_NORM: (norms.forward, "our group norm"),
    stock.INSTANCE_NORM: (norms.forward, "our instance norm"),
    stock.RAFT: (raft.forward, "our lookup and upsampling, without the all-pairs volume"),
    f"{TORCHVISION}.UpdateBlock.forward": (
        raft_update.update,
        "weights and context prepared once for all updates",
    ),
    f"{TORCHVISION}.MaskPredictor.forward": (
        raft_update.predict_mask,
        "weights prepared once for all updates",
    ),
}


def is_faster(module: nn.Module) -> bool:
    return hasattr(type(module), "_percept_original") or deformable.has_our_attribute(module)


def is_known(kind: Any) -> bool:
    return _replacement(kind.forward)[0] is not None


def speed_up(module: Any) -> str | None:
    """Returns what that changed, if anything."""
    kind = type(module)
    if deformable.swap_attribute(module):
        return deformable.CHANGE
    if (faster := _faster_class(kind)) is None:
        return None
    module.__class__ = faster
    return _replacement(kind.forward)[1]


def _replacement(original: Any) -> tuple[Any, str]:
    """Our forward, or None, and what the report says of it."""
    if not (origin := origin_of(original)):
        return None, ""
    if frozen_norms.is_known(original):
        return frozen_norms.forward, "our frozen batch norm"
    return _FORWARDS.get(origin) or (deformable.faster_forward(original), deformable.CHANGE)


def is_safe_to_derive_from(kind: type) -> bool:
    """Not if a subclass would be noticed, or the class has its own way to be saved or scripted."""
    special = {"__init_subclass__", "__reduce__", "__reduce_ex__", "__prepare_scriptable__"}
    known = ("builtins", "typing", TORCH)
    bases = [base for base in kind.__mro__ if not base.__module__.startswith(known)]
    return type(kind) in (type, abc.ABCMeta) and not any(
        name in special or (name != "__init__" and _may_forbid_subclasses(member))
        for base in bases
        for name, member in vars(base).items()
    )


def _may_forbid_subclasses(member: Any) -> bool:
    """In a subclass, super(type(self), self) would never end."""
    names = member.__code__.co_names if inspect.isfunction(member) else ()
    return "super" in names and ("type" in names or "__class__" in names)


def _faster_class(kind: Any) -> Any:
    forward, _ = _replacement(getattr(kind, "forward", None))
    return forward and _derived(kind, forward)


@functools.cache
def _derived(kind: Any, forward: Any) -> Any:
    if not is_safe_to_derive_from(kind):
        return None
    members = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__doc__": kind.__doc__,
        "__reduce_ex__": _reduce,
        "__prepare_scriptable__": _as_original,
        "forward": forward,
        "_percept_forward": forward,
        "_percept_original": kind,
    }
    return type(kind)(kind.__name__, (kind,), members)


def blank(original: Any) -> Any:
    """Pickles name this function, by this path. They may name a class that we do not know."""
    return object.__new__(_faster_class(original) or original)


def _reduce(self: Any, _: int) -> tuple[Any, ...]:
    return blank, (self._percept_original,), self.__getstate__()


def _as_original(self: Any) -> Any:
    """TorchScript compiles the original code, on the same parameters."""
    twin = object.__new__(self._percept_original)
    twin.__dict__.update(state_for_twin(self))
    return twin
