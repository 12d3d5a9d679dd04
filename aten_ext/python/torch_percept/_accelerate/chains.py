"""Runs layers in turn, fusing what it can. Rewritten methods call `run`, `start` and `add`.

A norm is not computed when it is reached. It stays pending, and takes in the activations and the
addition that follow it, until something else needs its value.
"""

from typing import Any

import torch
from torch import Tensor, nn

from torch_percept._accelerate import layers
from torch_percept._accelerate.layers import Activation, Applied  # noqa: F401 (for those methods)
from torch_percept._loader import ops

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Fusion:
    """What a norm has taken in: `before` and `after` are the activations around the addition."""

    def __init__(self, norm: Any) -> None:
        self.norm = norm
        self.is_batch_norm = type(norm) in layers.BATCH_NORMS
        self.before: Activation | None = None
        self.adds = False
        self.after: Activation | None = None

    def can_add(self) -> bool:
        return not self.adds and not (self.is_batch_norm and self.before is not None)

    def take_activation(self, step: Any) -> bool:
        activation = layers.activation_of(step)
        if activation is None or (self.after if self.adds else self.before) is not None:
            return False
        if not self.adds:
            self.before = activation
        elif self.before is None or self.before[1] == activation[1]:  # they have one slope
            self.after = activation
        else:
            return False
        return True


class Pending(Fusion):
    def __init__(self, norm: Any, x: Tensor, is_private: bool, shift: Tensor | None) -> None:
        """`shift` is a bias that x still lacks. Nothing else can reach an x that `is_private`."""
        super().__init__(norm)
        self.x, self.is_private, self.shift = x, is_private, shift
        self.residual: Tensor | None = None

    def take_activation(self, step: Any) -> bool:
        # Its gradient would need the residual, which the model is free to overwrite.
        return not (self.adds and torch.is_grad_enabled()) and Fusion.take_activation(self, step)

    def take_residual(self, other: Any) -> bool:
        x = self.x
        if not (
            _is_dense(other)
            and (other.shape, other.dtype, other.device) == (x.shape, x.dtype, x.device)
            and other.stride() == x.stride()
        ):
            return False
        self.residual, self.adds = other, True
        return True

    def compute(self) -> Tensor:
        norm, x, shift = self.norm, self.x, self.shift
        if self.is_batch_norm:
            name, slope = self.before or self.after or ("none", 0.0)
            mean = norm.running_mean if shift is None else norm.running_mean - shift
            values = (mean, norm.running_var, norm.weight, norm.bias, norm.eps)
            if self.is_private and x.is_cpu and not torch.is_grad_enabled():
                # Fresh pages would cost more than the pass.
                ops._batch_norm_act_into.default(x, *values, self.residual, name, slope, x)
                return x
            return ops.batch_norm_act.default(
                x, *values, residual=self.residual, activation=name, negative_slope=slope
            )
        bias = norm.bias
        if shift is not None and _needs_gradient(shift):  # it is 0, but a trainer expects one
            bias = shift * 0 if bias is None else bias + shift * 0
        return ops.group_norm_act.default(
            x,
            norm.num_groups if type(norm) is nn.GroupNorm else norm.num_features,
            norm.weight,
            bias,
            norm.eps,
            activation=self.before[0] if self.before else "none",
            negative_slope=(self.before or self.after or ("none", 0.0))[1],
            residual=self.residual,
            residual_activation=self.after[0] if self.after else "none",
        )


def run(x: Any, *steps: Any) -> Any:
    """The last step of ... of the first step of x."""
    return _value_of(_advanced(x, steps))


def start(x: Any, is_next: bool, *steps: Any) -> Any:
    """The same, for `add` alone. Unless that `is_next`, other layers run first and may change x."""
    x = _advanced(x, steps)
    can_wait = isinstance(x, Pending) and not x.adds and (is_next or x.is_private)
    return x if can_wait else _value_of(x)


def add(left: Any, right: Any, in_place: bool) -> Any:
    """left + right or left += right, for `run` or `start` alone."""
    is_ours = not in_place or isinstance(left, Pending)
    if is_ours and isinstance(right, Pending) and right.can_add():
        left = _value_of(left)
        if right.take_residual(left):
            return right
    elif isinstance(left, Pending) and left.can_add():
        right = _value_of(right)
        if left.take_residual(right):
            return left
    left, right = _value_of(left), _value_of(right)
    if not in_place:
        return left + right
    left += right
    return left


def _value_of(x: Any) -> Any:
    return x.compute() if isinstance(x, Pending) else x


def _advanced(x: Any, given: tuple[Any, ...]) -> Any:
    steps, done = layers.flattened(given), 0
    while done < len(steps):
        step = steps[done]
        done += 1
        if isinstance(x, Pending):
            if x.take_activation(step):
                continue
            x = x.compute()
        if _is_ready(step, x):
            x = _normalized(step, x, False, None)
        elif _is_convolution(step) and done < len(steps) and _is_ready(steps[done], x):
            x = _convolved_and_normalized(step, steps[done], x)
            done += 1
        else:
            x = step(x)
    return x


def _is_dense(x: Any) -> bool:
    return (
        type(x) is Tensor
        and x.dtype in _FLOATS
        and (x.is_cuda or x.is_cpu)
        and x.layout == torch.strided
        and not x.is_nested
    )


def _needs_gradient(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def _is_convolution(step: Any) -> bool:
    return type(step) in layers.CONVOLUTIONS and layers.is_plain(step)


def _is_ready(step: Any, x: Any) -> bool:
    """Whether it is a norm that can be fused now."""
    if not layers.is_fusable_norm(step) or not _is_dense(x) or layers.is_recorded():
        return False
    # The compiler fuses a batch norm itself, and with more of its neighbours.
    return type(step) not in layers.BATCH_NORMS or not (
        step.training or torch.compiler.is_compiling()
    )


def _convolved_and_normalized(conv: Any, norm: Any, x: Tensor) -> Any:
    """A bias is a pass of its own on a GPU. An instance norm cancels it, and a mean absorbs it."""
    bias, kind = conv.bias, type(norm)
    is_absorbed = bias is not None and (
        kind in layers.INSTANCE_NORMS or (kind in layers.BATCH_NORMS and not _needs_gradient(bias))
    )
    if not is_absorbed or x.dim() != len(conv.kernel_size) + 2:
        return _normalized(norm, conv(x), True, None)
    return _normalized(norm, conv._conv_forward(x, conv.weight, None), True, bias)


def _normalized(norm: Any, x: Tensor, is_private: bool, shift: Tensor | None) -> Any:
    if not _is_same_as_pytorch(norm, x):
        return norm(x if shift is None else x.add_(shift.view(-1, *[1] * (x.dim() - 2))))
    if type(norm) is nn.GroupNorm and x.is_cuda and torch.is_autocast_enabled("cuda"):
        x = x.to(torch.promote_types(x.dtype, torch.float32))  # as PyTorch's is
    return Pending(norm, x, is_private, shift)


def _is_same_as_pytorch(norm: Any, x: Tensor) -> bool:
    """Whether PyTorch would accept x, and give its result the strides of x."""
    kind = type(norm)
    channels = norm.num_channels if kind is nn.GroupNorm else norm.num_features
    if not _is_dense(x) or x.dim() not in layers.NORM_RANKS[kind] or x.shape[1] != channels:
        return False
    if kind not in layers.BATCH_NORMS and x.numel() <= x.shape[0] * channels:
        return False
    if x.is_contiguous():
        return True
    stays = kind in layers.BATCH_NORMS or layers.keeps_layout(norm)
    return stays and x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last)
