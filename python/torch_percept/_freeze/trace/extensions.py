"""Stops a traced model before it enters a compiled extension.

The extension would read memory that a trace's tensors do not have. PyTorch then throws, and from
inside an OpenMP loop that ends the process.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.machinery import ExtensionFileLoader
from types import BuiltinFunctionType, ModuleType
from typing import Any

from torch_percept import _torch_internals as internals
from torch_percept._freeze.errors import refusal
from torch_percept._freeze.objects import tensors_in


def _extensions() -> Iterator[ModuleType]:
    for name, module in sys.modules.copy().items():
        # Not `getattr`, which would make a lazy module import.
        loader = vars(module).get("__loader__") if type(module) is ModuleType else None
        is_foreign = isinstance(loader, ExtensionFileLoader) and name.split(".")[0] != "torch"
        if is_foreign and internals.takes_tensors(vars(module)["__file__"]):
            yield module


def _guarded(
    name: str, function: Callable[..., Any], tracer: int, /, *args: Any, **kwargs: Any
) -> Any:
    if threading.get_ident() == tracer and tensors_in((args, kwargs)):
        raise refusal(
            f"it calls {name}, a compiled extension that is not a PyTorch operator; "
            "torch_percept.compat may have a drop-in for it"
        )
    return function(*args, **kwargs)


@contextmanager
def refusing_extensions() -> Iterator[None]:
    functions = [
        (module, name, value)
        for module in _extensions()
        for name, value in vars(module).items()
        if isinstance(value, BuiltinFunctionType)
    ]
    for module, name, function in functions:
        guard = partial(_guarded, f"{module.__name__}.{name}", function, threading.get_ident())
        setattr(module, name, guard)
    try:
        yield
    finally:
        for module, name, function in functions:
            setattr(module, name, function)
