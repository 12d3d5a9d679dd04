"""Speeds up a whole model in place.

No module is moved or removed. One that we know becomes an instance of a subclass (`classes`) with a
faster `forward` (`norms`, `frozen_norms`, `raft`, `deformable`). That asks at every call whether it
still computes what the original would (`stock`), and calls the original if not.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from torch_percept._accelerate import classes, norms, raft, reasons

Model = TypeVar("Model", bound=nn.Module)


def accelerate(
    model: Model, *, channels_last: bool = False, report: Callable[[str], object] | None = None
) -> Model:
    """Gives our kernels to RAFT, deformable attention, and instance, group and frozen norms.

    The RAFT is torchvision's, and the attention that of the models of transformers.

    The parameters keep their keys, values and strides, and training works.

    Args:
        channels_last: Makes the 2D convolutions' weights channels-last, and lets the norms keep
            that layout where PyTorch's would not. The model's code must accept it; `view` may not.
        report: Is called with a line for each change, and for each kind of norm or RAFT that is
            left, with the reason; `print`, for one.

    Returns:
        `model`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    lines = ["model: channels-last"] if channels_last and _make_channels_last(model) else []
    left = defaultdict(list)
    for path, module in model.named_modules():
        if reason := reasons.for_leaving(module):
            left[type(module).__name__, reason].append(path or "model")
        elif change := classes.speed_up(module):
            lines.append(f"{path or 'model'}: {change}")
    for module in model.modules():
        if (channels_last and module is model) or raft.is_raft(module):
            norms.let_keep_layout(module)

    for (kind, reason), (first, *others) in left.items():
        more = f" and {len(others)} more" if others else ""
        lines.append(f"{first}{more}: {kind} left, because {reason}")
    if not any(map(classes.is_faster, model.modules())):
        lines.append("model: no module changed")
    if report is not None:
        for line in lines:
            report(line)
    return model


def _make_channels_last(model: nn.Module) -> bool:
    """Returns whether that changed anything."""
    changed = False
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            weight = dict(module.named_parameters(recurse=False)).get("weight")
            if type(weight) is nn.Parameter:  # and neither lazy nor computed from others
                changed |= not weight.is_contiguous(memory_format=torch.channels_last)
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return changed
