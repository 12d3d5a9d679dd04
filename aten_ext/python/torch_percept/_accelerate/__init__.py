"""Speeds up a whole model in place.

No module is moved or removed. One that gains something becomes an instance of a subclass
(`classes`) whose methods are its own, rewritten (`rewrite`) so that each run of layers goes through
`chains`. That decides at every call, from the layers as they then are, what may be fused.
"""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from torch_percept._accelerate import classes, layers, raft
from torch_percept._accelerate.sites import fusions_in

Model = TypeVar("Model", bound=nn.Module)


def accelerate(
    model: Model, *, channels_last: bool = False, report: Callable[[str], object] | None = None
) -> Model:
    """Fuses the model's norms, additions and activations, in place, where that is equivalent.

    In torchvision's RAFT it also replaces the correlation block and the upsampling, lightens the
    updates, and makes the layout channels-last. The `state_dict` keeps its keys and values.

    Args:
        channels_last: Makes the 2D convolutions channels-last, and lets the norms keep that layout
            where PyTorch's would not. The model's own code must accept it, as `view` may not.
        report: Is called with a line for each change; `print`, for one.

    Returns:
        `model`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    changes = [("", "channels-last")] if channels_last and _make_channels_last(model) else []
    for path, module in list(model.named_modules()):
        changes += [(path, change) for change in _accelerate_one(module)]
    if report is not None:
        for path, change in changes:
            report(f"{path or 'model'}: {change}")
    return model


def _accelerate_one(module: nn.Module) -> list[str]:
    changes = [] if classes.is_faster(type(module)) else _changes_to(module)
    if not changes or not classes.speed_up(module):
        return []
    if raft.is_raft(module):
        changes += raft.swap_block(module)
        if raft.accepts_any_layout(module) and _make_channels_last(module):
            changes.append("channels-last")
    return changes


def _changes_to(module: nn.Module) -> list[str]:
    if change := raft.change_to(module):
        return [change]
    steps = layers.flattened(list(module.children()))
    if not any(type(step) in layers.NORM_RANKS for step in steps):
        return []  # without reading its source
    return fusions_in(module, classes.sites_of(module))


def _make_channels_last(model: nn.Module) -> bool:
    """Returns whether that changed anything."""
    changed = False
    for module in model.modules():
        if type(module) in layers.NORM_RANKS:
            changed |= not layers.keeps_layout(module)
            layers.let_keep_layout(module)
        elif isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            weight = module._parameters.get("weight")
            if type(weight) is nn.Parameter:  # and neither lazy nor computed from others
                changed |= not weight.is_contiguous(memory_format=torch.channels_last)
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return changed
