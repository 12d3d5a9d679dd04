"""Convolutions with few outputs, with few inputs, or depthwise, which waste a dense kernel."""

from collections.abc import Sequence

import torch
from torch import Tensor

FEW = 8  # channels
MOST_WEIGHT_BYTES = 56_000  # for few outputs: they share 99 KB with a tile's products


def suits(
    input: Tensor, weight: Tensor, stride: Sequence[int], padding: Sequence[int], groups: int
) -> bool:
    """Whether `_thin_convolution` serves this conv2d, which has no dilation, and beats PyTorch's.

    The rules come from timing both with a bias and a ReLU, on an H100 and an EPYC with AVX-512.
    """
    if input.dim() != 4 or input.numel() == 0 or weight.dtype != input.dtype:
        return False
    inputs, (outputs, _, height, width) = input.shape[1], weight.shape
    if max(height, width, *padding) > 7 or max(stride) > 4 or max(inputs, outputs) > 2048:
        return False
    if max(input.shape[2:]) > 1 << 24 or input.shape[1:].numel() >= 1 << 31:
        return False
    is_half = input.dtype in (torch.float16, torch.bfloat16)
    is_single = input.dtype == torch.float32
    has_few_outputs = groups == 1 and outputs <= FEW and inputs % 8 == 0 and max(stride) == 1
    if input.device.type == "cpu":
        return is_single and has_few_outputs and outputs <= 4 and inputs >= 32 * outputs
    if not input.is_cuda or not (is_half or is_single):
        return False

    if groups > 1:
        is_tiled = height == width in (3, 5, 7) and stride[0] == stride[-1] <= (2 if is_half else 1)
        return groups == inputs == outputs and inputs % 8 == 0 and is_tiled
    if torch.cuda.get_device_capability(input.device) < (8, 0):
        return False
    if inputs <= FEW:
        return is_half and outputs % 8 == 0
    fits = weight.numel() * weight.element_size() <= MOST_WEIGHT_BYTES and (
        is_half or inputs <= 256
    )
    is_deep = inputs >= max(32, outputs * 8, outputs * height * width)
    return has_few_outputs and max(height, width) <= 5 and fits and is_deep


def pack(weight: Tensor, groups: int) -> Tensor:
    """The weight in its own shape, with the strides that spare each call a copy."""
    if groups == 1 and weight.shape[1] > FEW:
        return weight.permute(2, 3, 0, 1).contiguous().permute(2, 3, 0, 1)
    return weight.permute(2, 3, 1, 0).contiguous().permute(3, 2, 0, 1)
