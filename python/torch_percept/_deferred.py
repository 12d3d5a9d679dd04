"""One backward pass for several lookups in a pyramid.

Alone, each lookup clears, fills and adds up whole gradients of the features, for nearly the same
windows. Here it takes a *slot*: two placeholders, which are results of one node that stands for the
features. It returns its incoming gradient and its coordinates as their gradients. So autograd
itself brings that node the lookups which take part in a backward pass, and nothing is kept between
passes. The node makes them the centres of one call.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from torch_percept._loader import ops
from torch_percept._recording import is_recorded
from torch_percept._torch_internals import is_transformed

# Of a node, which holds so many incoming gradients twice. The CUDA kernel merges as many.
_SLOTS = 12

# Of a stereo pyramid's f1. With less, clearing and adding up gradients is the smaller part.
_LEAST_CHANNELS, _LEAST_ELEMENTS = 128, 2**20


class _Features(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, slot: tuple[Tensor, Tensor], radius: int, *maps: Tensor) -> Any:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*maps)
        ctx.radius, ctx.stereo = radius, slot[1].size(1) == 1
        return tuple(placeholder.detach() for placeholder in slot * _SLOTS)

    @staticmethod
    def backward(ctx: Any, *handed: Tensor | None) -> Any:
        f1, *levels = ctx.saved_tensors
        grads, coords = ([x for x in handed[first::2] if x is not None] for first in (0, 1))
        if not grads:
            return (None,) * len(ctx.needs_input_grad)
        of_f1, of_levels = ctx.needs_input_grad[2:4]
        batch, _, height, _ = f1.shape
        if ctx.stereo:  # is flow in images of one row, at y = 0
            coords = [F.pad(x, (0, 0, 0, 0, 0, 1)) for x in coords]
            (f1,), levels, grads, coords = map(_rows_as_images, ([f1], levels, grads, coords))
        found = ops._lookup_correlation_backward(
            _as_centres(grads, len(levels)),
            f1,
            levels,
            torch.stack(coords, 1),
            radius=[0 if ctx.stereo else ctx.radius, ctx.radius],
            query_index=None,
            map_index=None,
            strides=None,
            groups=1,
            padding="zeros",
            order="xy",
            scale=1 / math.sqrt(max(f1.size(1), 1)),
            wanted=[of_f1, of_levels, False],
        )
        if ctx.stereo:
            found = [x.squeeze(2).unflatten(0, (batch, height)).transpose(1, 2) for x in found]
        return None, None, *[None] * (not of_f1), *found, *[None] * (len(levels) * (not of_levels))


def _rows_as_images(maps: list[Tensor]) -> list[Tensor]:
    return [x.transpose(1, 2).flatten(0, 1).unsqueeze(2) for x in maps]


def _as_centres(grads: list[Tensor], levels: int) -> Tensor:
    """From T times [B, L taps, H, W] to [B, L T taps, H, W]."""
    if len(grads) == 1:
        return grads[0]
    batch, channels, height, width = grads[0].shape
    by_level = [grad.reshape(batch, levels, channels // levels, height * width) for grad in grads]
    return torch.cat(by_level, 2).view(batch, len(grads) * channels, height, width)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _grad: Tensor, place: Tensor, coords: Tensor, look_up: Any) -> Tensor:
        ctx.set_materialize_grads(False)
        taps = look_up(coords)
        ctx.save_for_backward(coords if place.size(1) == 2 else coords[:, :1])
        return taps

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        return grad, None if grad is None else ctx.saved_tensors[0], None, None


def _is_plain_autograd() -> bool:
    return torch.is_grad_enabled() and not (
        torch.compiler.is_compiling() or is_recorded() or is_transformed()
    )


def _pays_in_stereo(f1: Tensor) -> bool:
    return f1.is_cpu and f1.size(1) >= _LEAST_CHANNELS and f1.numel() >= _LEAST_ELEMENTS


class DeferredLookups:
    def __init__(self, f1: Tensor, levels: list[Tensor], radius: int, stereo: bool) -> None:
        self._f1, self._levels, self._radius, self._stereo = f1, levels, radius, stereo
        batch, _, height, width = f1.shape
        axes = 1 if stereo else 2
        taps = len(levels) * (2 * radius + 1) ** axes
        real = torch.promote_types(f1.dtype, torch.float32)
        self._placeholders = (
            f1.new_empty_strided((batch, taps, height, width), (0,) * 4),
            f1.new_empty_strided((batch, axes, height, width), (0,) * 4, dtype=real),
        )
        self._free_slots: list[tuple[Tensor, Tensor]] = []

    @staticmethod
    def of(
        f1: Tensor, levels: list[Tensor], radius: int, stereo: bool = False
    ) -> "DeferredLookups | None":
        trains = _is_plain_autograd() and (f1.requires_grad or levels[0].requires_grad)
        pays = trains and (not stereo or _pays_in_stereo(f1))
        return DeferredLookups(f1, levels, radius, stereo) if pays else None

    def serves(self, coords: Tensor) -> bool:
        return (
            _is_plain_autograd()
            and isinstance(coords, Tensor)
            and not coords.requires_grad
            and coords.dtype == self._placeholders[1].dtype
        )

    def __call__(self, coords: Tensor, memory_format: Any = None) -> Tensor:
        def look_up(coords: Tensor) -> Tensor:
            return ops.pyramid_lookup(
                self._f1,
                self._levels,
                coords,
                self._radius,
                self._stereo,
                memory_format=memory_format,
            )

        return _Lookup.apply(*self._take_slot(), coords, look_up)  # type: ignore[no-untyped-call]

    def _take_slot(self) -> tuple[Tensor, Tensor]:
        """Each is given out once, to any number of threads."""
        try:
            return self._free_slots.pop()
        except IndexError:
            # A checkpoint counts what is saved, and its second run need not come by here.
            with saved_tensors_hooks(Tensor.detach, lambda x: x):
                made = _Features.apply(self._placeholders, self._radius, self._f1, *self._levels)  # type: ignore[no-untyped-call]
        first, *others = zip(made[::2], made[1::2], strict=True)
        self._free_slots.extend(reversed(others))
        return first

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is None, for slots mean nothing outside their graph."""
        return type(None), ()
