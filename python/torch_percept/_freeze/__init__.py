"""Makes a model fast for inference, from what it really does.

For each signature, `trace` records a call as a `graph`, `rewrites` finds our operators in it and
removes the work around them, and `device` chooses kernels and layouts, and captures the result.
"""

from collections.abc import Callable

from torch import nn

from torch_percept._freeze.errors import FreezeError
from torch_percept._freeze.frozen import Frozen

__all__ = ["FreezeError", "Frozen", "freeze"]


def freeze(model: nn.Module, *, report: Callable[[str], object] | None = None) -> Frozen:
    """A faster module for inference, which holds a snapshot of `model`.

    Its first call with each signature takes seconds, and raises `FreezeError` if the model's
    control flow or sizes depend on data, if it draws random numbers, or if it keeps state.

    Args:
        model: In evaluation mode. It is not changed, and later changes to it are not seen.
        report: Is called with a line for each rewrite, and for each near miss with its reason;
            `print`, for one.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    for path, module in model.named_modules(prefix="model"):
        if getattr(module, "training", False):  # torch.jit.freeze removes it
            raise ValueError(f"{path} is in training mode; call model.eval() first")
    return Frozen(model, report)
