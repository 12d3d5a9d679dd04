"""All that a trace may depend on. Every call computes it, so the usual arguments come first."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from torch_percept import _torch_internals as internals
from torch_percept._freeze.objects import outline

_EXACT = frozenset([int, bool, str, type(None)])  # equal only if they are the same
_Seen = dict[int, tuple[int, Tensor]]  # by id, with the position


def signature_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Hashable, list[Tensor]]:
    """With the call's tensors, in the order of `tensors_in`."""
    seen: _Seen = {}
    signature = (
        *kwargs,
        *[_token(each, seen) for each in (*args, *kwargs.values())],
        torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
        torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda"),
        torch.get_default_dtype(),
        torch.are_deterministic_algorithms_enabled(),
        internals.cuda_precisions(),
    )
    return signature, [x for _, x in seen.values()]


def dense_strides(x: Tensor) -> tuple[int, ...]:
    """In the same order as its own, so that a crop shares the signature of a whole image."""
    return torch.empty_like(x, device="meta").stride()


def _token(value: Any, seen: _Seen) -> Any:
    kind = type(value)
    if kind in _EXACT:
        return kind, value
    if isinstance(value, Tensor):
        if value.layout is not torch.strided or value.is_nested:
            raise TypeError("a frozen model takes dense tensors only")
        position, _ = seen.setdefault(id(value), (len(seen), value))
        strides = None if value.is_contiguous() else dense_strides(value)
        return position, value.shape, value.dtype, value.device, strides
    if kind is float:
        return kind, value.hex()  # tells the zeros apart, and NaN equals NaN
    if kind is tuple or kind is list:
        return kind, *[_token(each, seen) for each in value]
    if kind is dict:
        return kind, *[(key, _token(each, seen)) for key, each in value.items()]
    return tuple(outline(value, lambda x: _token(x, seen)))
