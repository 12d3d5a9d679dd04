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


def _step_by_step(network: Any) -> Callable[..., Any]:
    """cuDNN's recurrent networks take their weights' memory apart."""

    def run(input: Tensor, second: Any, *others: Any) -> Any:
        is_packed = isinstance(second, Tensor) and not second.is_floating_point()
        op, first = (network.data, others[0]) if is_packed else (network.input, second)
        out, *last = op.decompose(input, second, *others)
        # The decomposed LSTM gives its states a dimension too many.
        pairs = zip(last, [first] if isinstance(first, Tensor) else first, strict=True)
        return out, *(state.reshape(like.shape) for state, like in pairs)

    return run


EQUIVALENTS: dict[Any, Callable[..., Tensor]] = {
    **{
        getattr(torch, name): _step_by_step(getattr(torch.ops.aten, name))
        for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
    },
    F.instance_norm: _instance_norm,
    F.one_hot: _one_hot,
    Tensor.data.__get__: torch.detach,  # type: ignore[attr-defined] # writes to it are followed
    Tensor.__deepcopy__: lambda x, memo: x.clone(),
}
