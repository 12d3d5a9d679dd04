"""Replaces the correlation block of VGGT's track head."""

from typing import Any

from torch import Tensor

from torch_percept.compat._layers import layer_of
from torch_percept.compat._tracks import look_up_tracks
from torch_percept.compat._types import narrowed
from torch_percept.compat._windows import pyramid

__all__ = ["CorrBlock"]


def __getattr__(name: str) -> Any:
    return layer_of("vggt.heads.track_modules.blocks", ["EfficientUpdateFormer"], name)


class CorrBlock:
    """The lookup in frames [B, S, C, H, W]."""

    def __init__(
        self,
        fmaps: Tensor,
        num_levels: int = 4,
        radius: int = 4,
        multiple_track_feats: bool = False,
        padding_mode: str = "zeros",
    ) -> None:
        self.fmaps_pyramid = pyramid(narrowed(fmaps), num_levels)
        _, self.S, self.C, self.H, self.W = fmaps.shape
        self.num_levels = num_levels
        self.radius = radius
        self.multiple_track_feats = multiple_track_feats
        self.padding_mode = padding_mode

    def corr_sample(self, targets: Tensor, coords: Tensor) -> Tensor:
        """[B, S, N, levels * (2 radius + 1)²] for features [B, S, N, C] at [B, S, N, 2].

        The x of a tap varies slowest, and `coords` gets no gradient.
        """
        return look_up_tracks(
            self.fmaps_pyramid,
            targets.to(self.fmaps_pyramid[0].dtype),
            coords.detach(),
            self.radius,
            self.padding_mode,
            target_per_level=self.multiple_track_feats,
        ).contiguous()
