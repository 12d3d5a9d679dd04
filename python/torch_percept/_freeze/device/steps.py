"""Chains of elementwise steps, as the operator `_pointwise` takes them.

A chain works on one accumulator, and begins with `load`. Tests hold the names and limits here to
those of kernels_common/layers/pointwise.h.
"""

from collections.abc import Sequence
from typing import NamedTuple

MAX_CHAINS = 8  # in a call
MAX_INPUTS = 6  # distinct ones, in a chain
MAX_STEPS = 32  # in a chain, besides its store
MAX_SAVED = 3
MAX_DIMS = 6

# `subtract` is accumulator - operand, and `subtract_from` the reverse; division is alike. The
# operand of `leaky_relu` is its slope.
BINARY = (
    "add",
    "subtract",
    "subtract_from",
    "multiply",
    "divide",
    "divide_into",
    "minimum",
    "maximum",
    "leaky_relu",
)
UNARY = (
    "negate",
    "abs",
    "relu",
    "sigmoid",
    "tanh",
    "silu",
    "gelu",
    "gelu_tanh",
    "exp",
    "log",
    "sqrt",
)
_CODES = {name: code for code, name in enumerate(("store", "load", "save", *BINARY, *UNARY))}

# An operand is its index times the number of kinds, plus its kind.
_NONE, _INPUT, _SAVED, _CONSTANT = _KINDS = range(4)


class Input(NamedTuple):
    """One of the call's `inputs`."""

    index: int  # type: ignore[assignment]  # hides tuple.index


class Saved(NamedTuple):
    """A value that `save` has put aside earlier in the chain."""

    slot: int


class Step(NamedTuple):
    name: str
    operand: Input | Saved | float | None = None


def encode(chains: Sequence[Sequence[Step]]) -> tuple[list[int], list[float]]:
    """The arguments `steps` and `constants`. Each chain is given its `store`."""
    steps: list[int] = []
    constants: list[float] = []
    for chain in chains:
        for name, operand in (*chain, Step("store")):
            if operand is None:
                kind, index = _NONE, 0
            elif isinstance(operand, Input):
                kind, index = _INPUT, operand.index
            elif isinstance(operand, Saved):
                kind, index = _SAVED, operand.slot
            else:
                kind, index = _CONSTANT, len(constants)
                constants.append(float(operand))
            steps += _CODES[name], index * len(_KINDS) + kind
    return steps, constants
