"""The functions of `mmcv._ext` for images. Those that we have no operator for are torchvision's."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from torch_percept.compat._extensions import ms_deform_attn
from torch_percept.compat._extensions._gradients import gradients
from torch_percept.compat._missing import refuse
from torch_percept.compat.spatial_correlation_sampler import spatial_correlation_sample

_AVERAGE = 1  # of RoI align's modes


def ms_deform_attn_forward(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    levels = value, value_spatial_shapes, value_level_start_index
    return ms_deform_attn.ms_deform_attn_forward(
        *levels, sampling_locations, attention_weights, im2col_step
    )


def ms_deform_attn_backward(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    grad_output: Tensor,
    grad_value: Tensor,
    grad_sampling_loc: Tensor,
    grad_attn_weight: Tensor,
    im2col_step: int,
) -> None:
    levels = value, value_spatial_shapes, value_level_start_index
    results = ms_deform_attn.ms_deform_attn_backward(
        *levels, sampling_locations, attention_weights, grad_output, im2col_step
    )
    for out, result in zip((grad_value, grad_sampling_loc, grad_attn_weight), results, strict=True):
        out.copy_(result)


def _correlation(sizes: dict[str, int], input1: Tensor, input2: Tensor) -> Tensor:
    names = "k", "patch", "d", "pad", "dilation", "dilation_patch"
    pairs = [(sizes[f"{name}H"], sizes[f"{name}W"]) for name in names]
    return spatial_correlation_sample(input1, input2, *pairs)


def correlation_forward(input1: Tensor, input2: Tensor, output: Tensor, **sizes: int) -> None:
    output.copy_(_correlation(sizes, input1, input2))


def correlation_backward(
    grad_output: Tensor,
    input1: Tensor,
    input2: Tensor,
    grad_input1: Tensor,
    grad_input2: Tensor,
    **sizes: int,
) -> None:
    first, second = gradients(partial(_correlation, sizes), grad_output, input1, input2)
    grad_input1.copy_(first)
    grad_input2.copy_(second)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    from torchvision import ops

    corners = torch.cat([boxes[:, :2], boxes[:, 2:4] + offset], 1)
    return ops.nms(corners, scores.to(corners.dtype), iou_threshold)


def _roi_align(
    input: Tensor,
    rois: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> Tensor:
    from torchvision import ops

    if pool_mode != _AVERAGE:
        refuse("mmcv._ext.roi_align_forward with pool_mode='max'")
    size = aligned_height, aligned_width
    return ops.roi_align(input, rois.detach(), size, spatial_scale, sampling_ratio, aligned)


def roi_align_forward(
    input: Tensor, rois: Tensor, output: Tensor, argmax_y: Tensor, argmax_x: Tensor, **settings: Any
) -> None:
    output.copy_(_roi_align(input, rois, **settings))


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    **settings: Any,
) -> None:
    """It is linear, so any input of that shape gives the gradient."""
    align = partial(_roi_align, rois=rois, **settings)
    grad_input.copy_(gradients(align, grad_output, grad_input)[0])


def _focal_loss(
    input: Tensor, target: Tensor, weight: Tensor, gamma: float, alpha: float
) -> Tensor:
    """Pillar detectors train with it on a GPU. A target beyond the classes is the background."""
    from torchvision import ops

    classes = torch.arange(input.shape[1], device=input.device)
    loss = ops.sigmoid_focal_loss(input, (target[:, None] == classes).to(input.dtype), alpha, gamma)
    return loss * weight[target, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(input, target, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    """Each loss's derivative, which mmcv then multiplies by the incoming gradient."""
    loss = partial(_focal_loss, target=target, weight=weight, gamma=gamma, alpha=alpha)
    grad_input.copy_(gradients(loss, torch.ones_like(input), input)[0])
