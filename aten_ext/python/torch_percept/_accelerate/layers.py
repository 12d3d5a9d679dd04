"""What is known about a layer. Only exact types count, and only while nothing intercepts a call."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.modules import module as _module

Activation = tuple[str, float]  # its name in the fused norms, and its negative slope

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
INSTANCE_NORMS = (nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d)

# The numbers of dimensions that each takes, with a batch.
NORM_RANKS: dict[type, tuple[int, ...]] = {
    nn.BatchNorm1d: (2, 3),
    nn.BatchNorm2d: (4,),
    nn.BatchNorm3d: (5,),
    nn.SyncBatchNorm: (2, 3, 4, 5),
    nn.InstanceNorm1d: (3,),
    nn.InstanceNorm2d: (4,),
    nn.InstanceNorm3d: (5,),
    nn.GroupNorm: (2, 3, 4, 5),
}

ACTIVATION_FUNCTIONS = (F.relu, torch.relu, torch.relu_, F.leaky_relu, F.silu)


class Applied:
    """An activation function with its constant arguments, as a layer."""

    def __init__(self, function: Any, *args: Any, **kwargs: Any) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def __call__(self, x: Any) -> Any:
        return self.function(x, *self.args, **self.kwargs)


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or _module._global_forward_hooks
        or _module._global_forward_pre_hooks
        or _module._global_backward_hooks
        or _module._global_backward_pre_hooks
    )


def is_plain(module: nn.Module) -> bool:
    """Whether calling it does just what the `forward` of its class does."""
    return (
        not has_hooks(module)
        and "forward" not in module.__dict__
        and module._compiled_call_impl is None
    )


def is_sequence(kind: type) -> bool:
    """Whether it calls its layers in turn. A faster class has the answer of its original."""
    original: Any = getattr(kind, "_percept_original", kind)
    return (
        issubclass(kind, nn.Sequential)
        and (original is kind or "_percept_original" in kind.__dict__)
        and original.forward is nn.Sequential.forward
        and original.__call__ is nn.Sequential.__call__
    )


def flattened(steps: Sequence[Any]) -> list[Any]:
    """With each `Sequential` opened, and each `Identity` left out."""
    flat = []
    for step in steps:
        if isinstance(step, nn.Sequential) and is_sequence(type(step)) and is_plain(step):
            flat += flattened(list(step))
        elif type(step) is not nn.Identity or not is_plain(step):
            flat.append(step)
    return flat


def activation_of(step: Any) -> Activation | None:
    kind = type(step)
    if kind is nn.ReLU or kind is nn.SiLU:
        return ("relu" if kind is nn.ReLU else "silu", 0.0) if is_plain(step) else None
    if kind is nn.LeakyReLU:
        return ("leaky_relu", step.negative_slope) if is_plain(step) else None
    function = step.function if kind is Applied else step
    if function is F.leaky_relu:
        args, kwargs = (step.args, step.kwargs) if kind is Applied else ((), {})
        return "leaky_relu", args[0] if args else kwargs.get("negative_slope", 0.01)
    if function is F.relu or function is torch.relu or function is torch.relu_:
        return "relu", 0.0
    return ("silu", 0.0) if function is F.silu else None


def is_fusable_norm(step: Any) -> bool:
    """In some mode: a batch norm must be in evaluation mode too."""
    kind = type(step)
    if kind not in NORM_RANKS or not is_plain(step):
        return False
    return kind is nn.GroupNorm or (step.running_mean is not None) == (kind in BATCH_NORMS)


def keeps_layout(norm: nn.Module) -> bool:
    return "_percept_keeps_layout" in norm.__dict__


def let_keep_layout(norm: nn.Module) -> None:
    norm.__dict__["_percept_keeps_layout"] = True


def is_recorded() -> bool:
    """Whether a graph is being made for use elsewhere, or the call is being transformed."""
    if torch.compiler.is_compiling():
        # In torch 2.11, which has the flag, is_exporting() is true under torch.compile too.
        return getattr(torch.compiler, "_is_exporting_flag", torch.compiler.is_exporting())
    return (
        torch._C._get_tracing_state() is not None
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )
