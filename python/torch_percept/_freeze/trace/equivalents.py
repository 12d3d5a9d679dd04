"""Functions that cannot be traced as PyTorch has written them, each with one that can."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def _instance_norm(x: Tensor, use_input_stats: bool, **named: Any) -> Tensor:
    """PyTorch's writes the running statistics back, unchanged."""
    return (F.instance_norm if use_input_stats else F.batch_norm)(x, **named)


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """PyTorch's reads the indices to check them, which `scatter` does too."""
    if num_classes < 0:
        return F.one_hot(tensor)
    return tensor.new_zeros(*tensor.shape, num_classes).scatter(-1, tensor.unsqueeze(-1), 1)


EQUIVALENTS: dict[Any, Callable[..., Tensor]] = {
    F.instance_norm: _instance_norm,
    F.one_hot: _one_hot,
    Tensor.data.__get__: torch.detach,  # type: ignore[attr-defined] # writes to it are followed
    Tensor.__deepcopy__: lambda x, memo: x.clone(),
}
