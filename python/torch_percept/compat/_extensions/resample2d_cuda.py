"""Stands in for FlowNet2's `resample2d_cuda`, which writes into the caller's tensors."""

from torch import Tensor

from torch_percept.compat._extensions._gradients import gradients
from torch_percept.compat.flownet2 import Resample2d

__all__ = ["backward", "forward"]


def forward(
    input1: Tensor, input2: Tensor, output: Tensor, kernel_size: int, bilinear: bool
) -> int:
    output.copy_(Resample2d(kernel_size, bilinear)(input1.detach(), input2.detach()))
    return 1


def backward(
    input1: Tensor,
    input2: Tensor,
    grad_output: Tensor,
    grad_input1: Tensor,
    grad_input2: Tensor,
    kernel_size: int,
    bilinear: bool,
) -> int:
    """Adds to `grad_input1`. The gradients are the bilinear ones in either mode."""
    image, flow = gradients(Resample2d(kernel_size), grad_output, input1, input2)
    grad_input1.add_(image)
    grad_input2.copy_(flow)
    return 1
