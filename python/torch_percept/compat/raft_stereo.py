"""Replaces RAFT-Stereo's `corr.py`, and so its `corr_sampler` extension.

TorchScript compiles `CorrBlock1D`. It knows no inheritance, so each block stands alone.
"""

import math

import torch
from torch import Tensor

from torch_percept._export.sizes import with_held_channels
from torch_percept._pyramid import StereoPyramid
from torch_percept.compat._all_pairs import along_the_row

__all__ = [
    "AlternateCorrBlock",
    "CorrBlock1D",
    "CorrBlockFast1D",
    "CorrSampler",
    "PytorchAlternateCorrBlock1D",
]


def _volumes(pyramid: StereoPyramid) -> list[Tensor]:
    return [along_the_row(pyramid._f1, level) for level in pyramid._levels]


class CorrBlock1D:
    """`StereoPyramid` with a float32 result."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._pyramid = StereoPyramid(fmap1, fmap2, num_levels, radius)

    def __call__(self, coords: Tensor) -> Tensor:
        return self._pyramid(coords).float()

    @staticmethod
    def corr(fmap1: Tensor, fmap2: Tensor) -> Tensor:
        """The all-pairs volume of each row, [B, H, W, 1, W2]."""
        return along_the_row(fmap1, fmap2)

    @property
    def corr_pyramid(self) -> list[Tensor]:
        """Each level's volume [B * H * W, 1, 1, W2], made anew."""
        return [volume.flatten(0, 2).unsqueeze(1) for volume in _volumes(self._pyramid)]


class CorrBlockFast1D:
    """`StereoPyramid`, whose result has the features' type."""

    corr = staticmethod(along_the_row)

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._pyramid = StereoPyramid(fmap1, fmap2, num_levels, radius)

    def __call__(self, coords: Tensor) -> Tensor:
        return self._pyramid(coords)

    @property
    def corr_pyramid(self) -> list[Tensor]:
        """Each level's volume [B, H, W, 1, W2], made anew."""
        return _volumes(self._pyramid)


class PytorchAlternateCorrBlock1D:
    """Like `CorrBlock1D`, but it reads the y of `coords`, and autocast narrows nothing."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self.corr_pyramid: list[Tensor] = []
        self.fmap1 = fmap1
        self.fmap2 = fmap2
        self._f1, self._levels = torch.ops.percept.build_pyramid(
            fmap1, fmap2, num_levels, radius, True, narrow=False
        )

    def __call__(self, coords: Tensor) -> Tensor:
        coords = coords.to(torch.promote_types(coords.dtype, torch.float32))
        rows, columns = (torch.arange(size, device=coords.device) for size in coords.shape[2:])
        f1, channels = with_held_channels(self._f1)
        down, scale = coords[:, 1] - rows[:, None], 1 / math.sqrt(channels)
        volumes = []
        for index, level in enumerate(self._levels):
            offset = torch.stack([coords[:, 0] / 2**index - columns, down], 1)
            volumes.append(
                torch.ops.percept.sample_cost_volume(
                    f1, level, offset, [0, self.radius], scale=scale, narrow=False
                )
            )
        return torch.cat(volumes, 1).flatten(1, 2).float()

    def corr(self, fmap1: Tensor, fmap2: Tensor, coords: Tensor) -> Tensor:
        """The scaled products [B, H, W, K] at the positions [B, H, W, K, 2]."""
        places = coords.permute(3, 0, 4, 1, 2)
        taps = [torch.ops.percept.pyramid_lookup(fmap1, [fmap2], place, 0) for place in places]
        return torch.cat(taps, 1).permute(0, 2, 3, 1)


class AlternateCorrBlock:
    """RAFT-Stereo imports this, but its own cannot be constructed either."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        raise NotImplementedError(
            "RAFT-Stereo has no 'alt_cuda' block. CorrBlock1D ('reg') stores no large volume here"
        )


class CorrSampler:
    @staticmethod
    def apply(volume: Tensor, coords: Tensor, radius: int) -> Tensor:
        """[B, 2 radius + 1, H, W] from a volume [B, H, W, W2], around channel 0 of `coords`."""
        costs = volume.permute(0, 3, 1, 2).unsqueeze(1)
        return torch.ops.percept.lookup_volume([costs], coords[:, :1].detach(), radius)
