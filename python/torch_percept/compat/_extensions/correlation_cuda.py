"""Stands in for FlowNet2's `correlation_cuda`.

The caller's tensors are resized and written. `rbot1` and `rbot2`, the original's scratch space, are
left alone. The settings are the six of `flownet2.Correlation`, in its order.
"""

from torch import Tensor

from torch_percept.compat._extensions._gradients import gradients
from torch_percept.compat.flownet2 import CorrelationFunction

__all__ = ["backward", "forward"]


def forward(
    input1: Tensor, input2: Tensor, rbot1: Tensor, rbot2: Tensor, output: Tensor, *settings: int
) -> int:
    volume = CorrelationFunction.apply(input1.detach(), input2.detach(), *settings)
    output.resize_(volume.shape).copy_(volume)
    return 1


def backward(
    input1: Tensor,
    input2: Tensor,
    rbot1: Tensor,
    rbot2: Tensor,
    grad_output: Tensor,
    grad_input1: Tensor,
    grad_input2: Tensor,
    *settings: int,
) -> int:
    grads = gradients(
        lambda f1, f2: CorrelationFunction.apply(f1, f2, *settings), grad_output, input1, input2
    )
    for out, grad in zip((grad_input1, grad_input2), grads, strict=True):
        out.resize_(grad.shape).copy_(grad)
    return 1
