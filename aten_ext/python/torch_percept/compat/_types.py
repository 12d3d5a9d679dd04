"""The types that the originals' own operations would give."""

import torch
from torch import Tensor


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def narrowed(x: Tensor) -> Tensor:
    """As autocast would pass it to a matrix product."""
    if torch.is_autocast_enabled(x.device.type) and x.dtype != torch.float64:
        return x.to(torch.get_autocast_dtype(x.device.type))
    return x


def for_a_weighted_sum(x: Tensor, weights: Tensor) -> Tensor:
    """`x` in the type of `(x * weights).sum()`, which autocast widens."""
    x = x.to(torch.promote_types(x.dtype, weights.dtype))
    return at_least_float32(x) if torch.is_autocast_enabled(x.device.type) else x


def without_autocast(x: Tensor) -> torch.autocast:
    return torch.autocast(x.device.type, enabled=False)
