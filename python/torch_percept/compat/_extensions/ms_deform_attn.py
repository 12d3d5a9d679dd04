"""Stands in for Deformable DETR's `MultiScaleDeformableAttention`, and `groundingdino._C`.

The levels lie one after another, as in every model, so `level_start_index` is not read.
`im2col_step` only divides the original's work.
"""

from torch import Tensor

from torch_percept._loader import ops
from torch_percept.compat._types import without_autocast

__all__ = ["ms_deform_attn_backward", "ms_deform_attn_forward"]


def ms_deform_attn_forward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_loc: Tensor,
    attn_weight: Tensor,
    im2col_step: int,
) -> Tensor:
    with without_autocast(value):
        return ops.deformable_attention(value, spatial_shapes, sampling_loc, attn_weight)


def ms_deform_attn_backward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_loc: Tensor,
    attn_weight: Tensor,
    grad_output: Tensor,
    im2col_step: int,
) -> list[Tensor]:
    """The gradients of `value`, `sampling_loc` and `attn_weight`."""
    inputs = value, spatial_shapes, sampling_loc, attn_weight
    return ops._deformable_attention_backward(
        grad_output, *inputs, points=None, softmax=False, sides=[], wanted=[True, True, True]
    )
