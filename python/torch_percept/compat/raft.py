"""Replaces RAFT's `corr.py`, and so its `alt_cuda_corr` extension.

TorchScript compiles the two blocks. It knows no inheritance, so each stands alone.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_percept._deferred import DeferredLookups
from torch_percept._export.sizes import with_held_channels
from torch_percept._pyramid import FlowPyramid
from torch_percept.compat._all_pairs import over_the_image

__all__ = ["AltCudaCorr", "AlternateCorrBlock", "CorrBlock"]


class CorrBlock:
    """`FlowPyramid` with a float32 result."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._pyramid = FlowPyramid(fmap1, fmap2, num_levels, radius)

    def __call__(self, coords: Tensor) -> Tensor:
        return self._pyramid(coords).float()

    @staticmethod
    def corr(fmap1: Tensor, fmap2: Tensor) -> Tensor:
        """The all-pairs volume [B, H, W, 1, H2, W2]."""
        return over_the_image(fmap1, fmap2)

    @property
    def corr_pyramid(self) -> list[Tensor]:
        """Each level's volume [B * H * W, 1, H2, W2], made anew."""
        f1, levels = self._pyramid._f1, self._pyramid._levels
        return [over_the_image(f1, level).flatten(0, 2) for level in levels]


class AlternateCorrBlock:
    """The same, but autocast does not narrow the features."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._f1, self._levels = torch.ops.percept.build_pyramid(
            fmap1, fmap2, num_levels, radius, narrow=False
        )
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            self._deferred = DeferredLookups.of(self._f1, self._levels, radius)

    def __call__(self, coords: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            deferred = self._deferred
            if deferred is not None and deferred.serves(coords):
                return deferred(coords).float()
        return torch.ops.percept.pyramid_lookup(self._f1, self._levels, coords, self.radius).float()

    @property
    def pyramid(self) -> list[tuple[Tensor, Tensor]]:
        """Both maps after 0 to `num_levels` poolings, made anew."""
        maps = [(self._f1, self._levels[0])]
        for _ in range(self.num_levels):
            maps.append((F.avg_pool2d(maps[-1][0], 2), F.avg_pool2d(maps[-1][1], 2)))
        return maps


class AltCudaCorr:
    @staticmethod
    def apply(fmap1: Tensor, fmap2_i: Tensor, coords: Tensor, r: int) -> tuple[Tensor]:
        """Unscaled products [B, N, (2 r + 1)², H, W] of maps [B, H, W, C] at [B, N, H, W, 2]."""
        f1, level = fmap1.permute(0, 3, 1, 2), fmap2_i.permute(0, 3, 1, 2)
        f1, channels = with_held_channels(f1)
        volumes = [
            torch.ops.percept.pyramid_lookup(f1, [level], each.permute(0, 3, 1, 2), r)
            for each in coords.unbind(1)
        ]
        return (torch.stack(volumes, 1) * math.sqrt(channels),)
