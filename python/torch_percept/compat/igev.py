"""Replaces IGEV-Stereo's `core/geometry.py`, and the volumes and upsampling of its submodule.

It also replaces the `geometry.py` of IGEV++, and of its real-time model.
"""

import math
import sys
from typing import Any

import torch
from torch import Tensor

import torch_percept as tp
from torch_percept._export.sizes import with_held_channels
from torch_percept.compat._layers import layer_of
from torch_percept.compat._shapes import in_groups, reshaped
from torch_percept.compat._types import (
    at_least_float32,
    copy_of,
    for_a_weighted_sum,
    without_autocast,
)

_ORIGINAL = "core.submodule"
_REPLACED = (
    "Combined_Geo_Encoding_Volume",
    "Geo_Encoding_Volume",
    "build_concat_volume",
    "build_gwc_volume",
    "context_upsample",
)
_LAYERS = (
    "BasicConv",
    "BasicConv_IN",
    "Conv2x",
    "Conv2x_IN",
    "FeatureAtt",
    "disparity_regression",
)


def __getattr__(name: str) -> Any:
    if name == "__all__":  # the model imports *, after its extractor has loaded the original
        return [*_REPLACED, *(_LAYERS if _ORIGINAL in sys.modules else ())]
    return layer_of(_ORIGINAL, _LAYERS, name)


def _kept(volume: Tensor) -> Tensor:
    """A copy with D innermost, in which the taps of a pixel are neighbours."""
    return copy_of(volume.movedim(2, 4), volume.dtype).movedim(4, 2)


class Geo_Encoding_Volume:
    """The real-time model's lookups in a volume [B, G, D, H, W] and in its halves along D."""

    def __init__(self, geo_volume: Tensor, num_levels: int = 2, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._volumes = [_kept(geo_volume)]
        for _ in range(num_levels - 1):
            fine = self._volumes[-1]
            self._volumes.append(torch.lerp(fine[:, :, :-1:2], fine[:, :, 1::2], 0.5))

    def __call__(self, disp: Tensor) -> Tensor:
        """Float32 [B, levels * G * K, H, W] at `disp` [B, 1, H, W]."""
        return tp.lookup_volume(self._volumes, disp, self.radius).float()


class Combined_Geo_Encoding_Volume:
    """Lookups in volumes [B, G, D, H, W] and in the row correlation of two maps [B, C, H, W].

    IGEV-Stereo's arguments are `init_fmap1, init_fmap2, geo_volume, num_levels=2, radius=4`.
    IGEV++'s are `geo_volume0, geo_volume1, geo_volume2, init_fmap1, init_fmap2, radius=4,
    num_levels=2`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        begins_with_a_volume = args[0].dim() == 5 if args else "geo_volume0" in kwargs
        (self._of_three_ranges if begins_with_a_volume else self._of_one_range)(*args, **kwargs)

    def _of_one_range(
        self,
        init_fmap1: Tensor,
        init_fmap2: Tensor,
        geo_volume: Tensor,
        num_levels: int = 2,
        radius: int = 4,
    ) -> None:
        self.num_levels = num_levels
        self.radius = radius
        # A pyramid divides its products by this root, and IGEV does not.
        left, channels = with_held_channels(init_fmap1)
        left = left * math.sqrt(channels)
        self._matches = tp.StereoPyramid(left, init_fmap2, num_levels, radius)
        self._geometry = Geo_Encoding_Volume(geo_volume, num_levels, radius)
        self._wider: dict[int, Tensor] = {}  # by the pixels between two of their disparities

    def _of_three_ranges(
        self,
        geo_volume0: Tensor,
        geo_volume1: Tensor,
        geo_volume2: Tensor,
        init_fmap1: Tensor,
        init_fmap2: Tensor,
        radius: int = 4,
        num_levels: int = 2,
    ) -> None:
        self._of_one_range(init_fmap1, init_fmap2, geo_volume0, num_levels, radius)
        self._wider = {2: _kept(geo_volume1), 4: _kept(geo_volume2)}

    def __call__(self, disp: Tensor, coords: Tensor) -> Any:
        """Float32 taps at `disp` [B, 1, H, W]. `coords` [B, H, W, 1] holds each pixel's x.

        IGEV-Stereo gets [B, levels * (G + 1) * K, H, W]. A level has the volume's G * K taps around
        d, and then the correlation's K around x - d. IGEV++ gets four tensors: the taps of its
        volumes around d, d / 2 and d / 4, and those of the correlation.
        """
        geometry = self._geometry(disp)
        matches = self._matches(reshaped(coords, disp.shape) - at_least_float32(disp)).float()
        if self._wider:
            wider = [
                tp.lookup_volume([volume], disp, self.radius, strides=[stride]).float()
                for stride, volume in self._wider.items()
            ]
            return geometry, *wider, matches
        by_level = [in_groups(part, self.num_levels) for part in (geometry, matches)]
        return torch.cat(by_level, 2).flatten(1, 2)

    @staticmethod
    def corr(fmap1: Tensor, fmap2: Tensor) -> Tensor:
        """The all-pairs volume of each row, [B, H, W, 1, W2]."""
        return torch.einsum("bcyx,bcyu->byxu", fmap1, fmap2).unsqueeze(3).contiguous()


def build_gwc_volume(
    refimg_fea: Tensor, targetimg_fea: Tensor, maxdisp: int, num_groups: int
) -> Tensor:
    """`groupwise_cost_volume`, which autocast does not narrow here."""
    with without_autocast(refimg_fea):
        return tp.groupwise_cost_volume(refimg_fea, targetimg_fea, maxdisp, num_groups)


def build_concat_volume(refimg_fea: Tensor, targetimg_fea: Tensor, maxdisp: int) -> Tensor:
    """`concat_cost_volume` with the left half kept, and not narrowed."""
    with without_autocast(refimg_fea):
        return tp.concat_cost_volume(refimg_fea, targetimg_fea, maxdisp, mask_left=False)


def context_upsample(disp_low: Tensor, up_weights: Tensor) -> Tensor:
    """From [B, 1, H, W] to [B, 4 H, 4 W], with weights [B, 9, 4 H, 4 W] after their softmax."""
    coarse = for_a_weighted_sum(disp_low, up_weights)
    return tp.convex_upsample(coarse, up_weights, softmax=False).squeeze(1)
