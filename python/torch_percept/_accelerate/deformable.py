"""Deformable attention in the models of transformers, which itself is never imported.

They hold it in three ways: as a module, as a function that a `forward` calls by its global name,
and as a function in an attribute.
"""

import functools
import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from torch_percept._accelerate import stock
from torch_percept._sampling import deformable_attention

CHANGE = "our deformable attention"

_MODELS = r"transformers\.models\.\w+\.modeling_\w+\."
_MODULE = re.compile(_MODELS + r"MultiScaleDeformableAttention\.forward")
_FUNCTION = re.compile(_MODELS + r"multi_scale_deformable_attention(_v2)?")
_ATTRIBUTE = "ms_deformable_attn_core"
_PARAMETERS = (
    *("self", "value", "value_spatial_shapes", "value_spatial_shapes_list", "level_start_index"),
    *("sampling_locations", "attention_weights", "im2col_step"),
)


@functools.cache
def faster_forward(original: FunctionType) -> Callable[..., Any] | None:
    origin, code = stock.origin_of(original), original.__code__
    if _MODULE.fullmatch(origin) and code.co_varnames[: code.co_argcount] == _PARAMETERS:
        return _of_module(original)
    if re.match(_MODELS, origin):
        for name in code.co_names:
            if _FUNCTION.fullmatch(stock.origin_of(original.__globals__.get(name))):
                return _of_caller(original, name)
    return None


def swap_attribute(module: nn.Module) -> bool:
    """Returns whether it had that function."""
    original: Any = vars(module).get(_ATTRIBUTE)
    if is_known := bool(_FUNCTION.fullmatch(stock.origin_of(original))):
        setattr(module, _ATTRIBUTE, functools.partial(attend, original))
    return is_known


def has_our_attribute(module: nn.Module) -> bool:
    return getattr(vars(module).get(_ATTRIBUTE), "func", None) is attend


def attend(
    original: Callable[..., Tensor],
    value: Tensor,
    sizes: Any,
    locations: Tensor,
    weights: Tensor,
    *points_and_method: Any,
) -> Tensor:
    """Pickles name this function, by this path."""
    points, method = (*points_and_method, "default")[:2] if points_and_method else (None, "default")
    if method != "default" or not _serves(value):
        return original(value, sizes, locations, weights, *points_and_method)
    return _attended(value, sizes, locations, weights, points)


def _of_module(original: FunctionType) -> Callable[..., Tensor]:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        now = self._percept_original.forward
        if now is not original or kwargs or len(args) != 7 or not _serves(args[0]):
            return now(self, *args, **kwargs)
        value, _, sizes, _, locations, weights, _ = args
        return _attended(value, sizes, locations, weights, None)

    return forward


def _of_caller(original: FunctionType, name: str) -> Callable[..., Any]:
    """Runs the same code, in which that one name means our function."""
    names = original.__globals__
    read = {each: names[each] for each in original.__code__.co_names if each in names}
    ours = {
        "__builtins__": names["__builtins__"],
        **read,
        name: functools.partial(attend, names[name]),
    }
    twin = FunctionType(original.__code__, ours, None, original.__defaults__, original.__closure__)
    twin.__kwdefaults__ = original.__kwdefaults__

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        now = self._percept_original.forward
        is_stock = now is original and all(names[each] is was for each, was in read.items())
        return (twin if is_stock else now)(self, *args, **kwargs)

    return forward


def _serves(value: Tensor) -> bool:
    return (value.is_cpu or value.is_cuda) and stock.is_functional("grid_sample")


def _attended(value: Tensor, sizes: Any, locations: Tensor, weights: Tensor, points: Any) -> Tensor:
    out = deformable_attention(value, sizes, locations, weights, points=points)
    dtype = functools.reduce(torch.promote_types, (value.dtype, locations.dtype, weights.dtype))
    if torch.is_autocast_enabled(value.device.type):  # under which the original sums in float32
        dtype = torch.promote_types(dtype, torch.float32)
    return out.to(dtype)
