"""What `FlopCounterMode` counts: a multiplication and an addition for each channel of each result.

Each gradient costs as much again. As for PyTorch's own operators, copies, interpolation and norms
count nothing.
"""

import logging
from collections.abc import Sequence
from math import gcd, prod
from typing import Any

from torch import Size

from torch_percept._loader import ops


def _is_not_about_triton(record: logging.LogRecord) -> bool:
    return "triton" not in record.getMessage()


# Importing the counter logs that Triton is missing, though our caller asked for neither.
_LOG = logging.getLogger("torch.utils.flop_counter")
_LOG.addFilter(_is_not_about_triton)
from torch.utils.flop_counter import register_flop_formula  # noqa: E402

_LOG.removeFilter(_is_not_about_triton)


def _correlation(
    f1: Size,
    f2: Size,
    kernel_size: Sequence[int] = (1,),
    patch_size: Sequence[int] = (1,),
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    *_: Any,
    **__: Any,
) -> int:
    """It takes its products once at each pixel of the grid that its kernel's taps fall on."""
    count = 2 * f1[0] * f1[1]
    for axis, size in zip((0, -1), f1[2:], strict=True):
        spacing = gcd(stride[axis], padding[axis], dilation[axis] if kernel_size[axis] > 1 else 0)
        count *= patch_size[axis] * ((size + spacing - 1) // spacing)
    return count


def _correlation_backward(grad: Size, *others: Any, out_shape: Any) -> int:
    return _correlation(*others) * sum(others[-1])


def _groupwise(left: Size, *_: Any, out_shape: Size, **__: Any) -> int:
    return 2 * prod(left) * out_shape[2]


def _groupwise_backward(grad: Size, left: Size, *others: Any, out_shape: Any) -> int:
    return _groupwise(left, out_shape=grad) * sum(others[-1])


def _lookup(query: Size, *others: Any, out_shape: Size, groups: int = 1, **_: Any) -> int:
    return 2 * query[1] // groups * prod(out_shape)


def _row_products(f1: Size, f2: Size, levels: int, out_shape: Any) -> int:
    return 2 * prod(f1) * f2[3]


def _lookup_backward(grad: Size, query: Size, *others: Any, **_: Any) -> int:
    groups, wanted = others[-5], others[-1]
    return _lookup(query, out_shape=grad, groups=groups) * sum(wanted)


def _deformable(value: Size, sizes: Any, locations: Size, *_: Any, **__: Any) -> int:
    """The product of each point's sample with its weight."""
    return 2 * value[3] * prod(locations[:-1])


def _deformable_backward(grad: Size, *others: Any, out_shape: Any) -> int:
    return _deformable(*others) * sum(others[-1])


register_flop_formula(ops.deformable_attention)(_deformable)
register_flop_formula(ops._deformable_attention_backward)(_deformable_backward)
register_flop_formula(ops.correlation)(_correlation)
register_flop_formula(ops._correlation_gradients)(_correlation_backward)
register_flop_formula(ops.groupwise_cost_volume)(_groupwise)
register_flop_formula(ops._groupwise_cost_volume_backward)(_groupwise_backward)
register_flop_formula(ops.lookup_correlation)(_lookup)
register_flop_formula(ops._row_products)(_row_products)
register_flop_formula(ops._lookup_correlation_backward)(_lookup_backward)
