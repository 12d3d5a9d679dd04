"""What `FlopCounterMode` counts: a multiplication and an addition for each channel of each result.

Each gradient costs as much again. As for PyTorch's own operators, copies, interpolation and norms
count nothing.
"""

from math import prod
from typing import Any

from torch import Size
from torch.utils.flop_counter import register_flop_formula

from torch_percept._loader import ops


def _products(f1: Size, volume: Size) -> int:
    """A correlation takes its products at every pixel, whatever its kernel and stride."""
    return 2 * prod(f1[1:]) * prod(volume[:-2])


def _forward(f1: Size, *_: Any, out_shape: Size, **__: Any) -> int:
    return _products(f1, out_shape)


def _backward(grad: Size, f1: Size, *others: Any, out_shape: Any) -> int:
    wanted = others[-1]
    return _products(f1, grad) * sum(wanted)


def _groupwise(*arguments: Any, out_shape: Size) -> int:
    return _forward(*arguments, out_shape=out_shape) // out_shape[1]


def _groupwise_backward(grad: Size, *others: Any, out_shape: Any) -> int:
    return _backward(grad, *others, out_shape=out_shape) // grad[1]


def _general(query: Size, *others: Any, out_shape: Size, groups: int = 1, **_: Any) -> int:
    return 2 * query[1] // groups * prod(out_shape)


def _general_backward(grad: Size, query: Size, *others: Any, out_shape: Any) -> int:
    groups, *_, wanted = others[-5:]
    return _general(query, out_shape=grad, groups=groups) * sum(wanted)


for _name in ("_correlation", "_shifted_products", "_lookup"):
    register_flop_formula(getattr(ops, _name))(_forward)
    register_flop_formula(getattr(ops, f"{_name}_backward"))(_backward)
register_flop_formula(ops.groupwise_cost_volume)(_groupwise)
register_flop_formula(ops._groupwise_cost_volume_backward)(_groupwise_backward)
register_flop_formula(ops.lookup_correlation)(_general)
register_flop_formula(ops._lookup_correlation_backward)(_general_backward)
