"""Lets TorchScript call the package's functions."""

from collections.abc import Callable
from typing import TypeVar

from torch.jit._builtins import _register_builtin

Function = TypeVar("Function", bound=Callable[..., object])


def scripts_as_operator(function: Function) -> Function:
    """Makes a scripted call of `function` a call of the operator of the same name.

    TorchScript cannot compile keyword-only defaults or "an int or a pair", but a schema has both.
    """
    _register_builtin(function, f"percept::{function.__name__}")
    return function
