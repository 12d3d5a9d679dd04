"""RAFT's lookups, without an all-pairs volume.

TorchScript compiles these classes. It knows no inheritance, so each stands alone.
"""

import torch
from torch import Tensor

from torch_percept import _stored_rows
from torch_percept._deferred import DeferredLookups
from torch_percept._export.sizes import held
from torch_percept._scripting import MemoryFormat


class FlowPyramid:
    """Built once per image pair, and called with positions at each iteration.

    Args:
        f1: [B, C, H, W].
        f2: [B, C, H2, W2]. Level l is `f2` after l 2x2 mean poolings.
    """

    def __init__(self, f1: Tensor, f2: Tensor, levels: int = 4, radius: int = 4) -> None:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            f1, (levels, radius) = held(f1, "levels or radius", (levels, radius))
        self._f1, self._levels = torch.ops.percept.build_pyramid(f1, f2, levels, radius, False)
        self._radius = radius
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            self._deferred = DeferredLookups.of(self._f1, self._levels, radius)

    def __call__(self, coords: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
        """From [B, 2, H, W] positions (x, y) in `f2` to [B, levels * K * K, H, W].

        K is 2 * radius + 1. Within a level, the x of a tap varies slowest.
        """
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            deferred = self._deferred
            if deferred is not None and deferred.serves(coords):
                return deferred(coords, memory_format)
        return torch.ops.percept.pyramid_lookup(
            self._f1, self._levels, coords, self._radius, False, memory_format=memory_format
        )


class StereoPyramid:
    """Like `FlowPyramid`, but pools and looks along the width only.

    Args:
        f1: [B, C, H, W].
        f2: [B, C, H, W2].
    """

    def __init__(self, f1: Tensor, f2: Tensor, levels: int = 4, radius: int = 4) -> None:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            f1, (levels, radius) = held(f1, "levels or radius", (levels, radius))
        self._f1, self._levels = torch.ops.percept.build_pyramid(f1, f2, levels, radius, True)
        self._radius = radius
        self._rows = _stored_rows.store(self._f1, self._levels)
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            self._deferred = DeferredLookups.of(self._f1, self._levels, radius, stereo=True)

    def __call__(self, coords: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
        """From [B, 1 or 2, H, W], whose channel 0 is x in `f2`, to [B, levels * K, H, W]."""
        if _stored_rows.can_read(self._rows, coords, memory_format):
            return _stored_rows.read(self._rows, coords, self._radius, memory_format)
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            deferred = self._deferred
            if deferred is not None and deferred.serves(coords):
                return deferred(coords, memory_format)
        return torch.ops.percept.pyramid_lookup(
            self._f1, self._levels, coords, self._radius, True, memory_format=memory_format
        )
