"""Instance and group norms, where our kernel is faster and gives PyTorch's type and strides."""

from typing import Any

import torch
from torch import Tensor, nn

from torch_percept._accelerate import stock
from torch_percept._norm import group_norm_act
from torch_percept._torch_internals import unbatched_rank

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_KEEPS_LAYOUT = "_percept_keeps_layout"

# Below this, a call of PyTorch's group norm on the CPU is faster.
_LEAST_ELEMENTS = 1 << 18


def forward(self: Any, input: Tensor) -> Tensor:
    if not _serves(self, input):
        return self._percept_original.forward(self, input)
    return _normalized(self, input)


def let_keep_layout(model: nn.Module) -> None:
    """Its norms give a channels-last input a channels-last result, where PyTorch's may not."""
    for module in model.modules():
        if type(module).forward is forward:
            setattr(module, _KEEPS_LAYOUT, True)


def _normalized(norm: Any, x: Tensor) -> Tensor:
    if not isinstance(norm, nn.GroupNorm):
        return group_norm_act(x, norm.num_features, norm.weight, norm.bias, norm.eps)
    if x.is_cuda and torch.is_autocast_enabled("cuda"):
        x = x.to(torch.promote_types(x.dtype, torch.float32))  # as PyTorch's is
    return group_norm_act(x, norm.num_groups, norm.weight, norm.bias, norm.eps)


def _serves(norm: Any, x: Any) -> bool:
    is_dense = type(x) is Tensor and x.layout == torch.strided and not x.is_nested
    if not is_dense or x.dtype not in _FLOATS or stock.is_recorded() or not _accepts(norm, x):
        return False
    keeps_layout = _KEEPS_LAYOUT in norm.__dict__
    if torch.compiler.is_compiling():  # its own fuse with their neighbours, but are slow in NHWC
        return keeps_layout
    if x.is_contiguous():
        return _is_faster(norm, x)
    return keeps_layout and x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last)


def _accepts(norm: Any, x: Tensor) -> bool:
    """Whether PyTorch's own code would normalise x by its statistics. Errors are left to it."""
    if isinstance(norm, nn.GroupNorm):
        origin, function, channels = stock.GROUP_NORM, "group_norm", norm.num_channels
        has_rank = 2 < x.dim() <= 5
    else:
        origin, function, channels = stock.INSTANCE_NORM, "instance_norm", norm.num_features
        has_rank = x.dim() == unbatched_rank(norm) + 1 and norm.running_mean is None
    return (
        has_rank
        and (x.is_cpu or x.is_cuda)
        and x.shape[1] == channels
        and x.numel() > x.shape[0] * channels
        and stock.forward_of(norm) == origin
        and stock.is_functional(function)
    )


def _is_faster(norm: Any, x: Tensor) -> bool:
    return x.is_cuda or not isinstance(norm, nn.GroupNorm) or x.numel() >= _LEAST_ELEMENTS
