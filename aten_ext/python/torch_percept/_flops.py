"""What `FlopCounterMode` counts: a multiplication and an addition for each channel of each result.

Each gradient costs as much again. As for PyTorch's own operators, copies, interpolation and norms
count nothing.
"""

from math import prod
from typing import Any

from torch import Size
from torch.utils.flop_counter import register_flop_formula

from torch_percept._loader import ops


def _forward(f1: Size, *_: Any, out_shape: Size) -> int:
    return 2 * f1[1] * prod(out_shape)


def _backward(grad: Size, f1: Size, *others: Any, out_shape: Any) -> int:
    wanted = others[-1]
    return 2 * f1[1] * prod(grad) * sum(wanted)


register_flop_formula([ops._shifted_products, ops._lookup])(_forward)
register_flop_formula([ops._shifted_products_backward, ops._lookup_backward])(_backward)
