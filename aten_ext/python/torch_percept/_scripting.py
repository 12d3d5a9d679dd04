"""Lets TorchScript call the package's functions, where torch still has it."""

from collections.abc import Callable
from typing import TypeVar

import torch

Function = TypeVar("Function", bound=Callable[..., object])


def scripts_as_operator(function: Function) -> Function:
    """Makes a scripted call of `function` a call of the operator of the same name.

    TorchScript cannot compile keyword-only defaults or "an int or a pair", but a schema has both.
    """
    if hasattr(torch.jit, "script"):
        torch.jit._builtins._register_builtin(function, f"percept::{function.__name__}")
    return function
