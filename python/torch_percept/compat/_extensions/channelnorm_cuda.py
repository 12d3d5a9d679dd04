"""Stands in for FlowNet2's `channelnorm_cuda`, which writes into the caller's tensors."""

from torch import Tensor

from torch_percept.compat._extensions._gradients import gradients
from torch_percept.compat.flownet2 import ChannelNorm

__all__ = ["backward", "forward"]


def forward(input1: Tensor, output: Tensor, norm_deg: int) -> int:
    output.copy_(ChannelNorm(norm_deg)(input1.detach()))
    return 1


def backward(
    input1: Tensor, output: Tensor, grad_output: Tensor, grad_input1: Tensor, norm_deg: int
) -> int:
    grad_input1.copy_(gradients(ChannelNorm(norm_deg), grad_output, input1)[0])
    return 1
