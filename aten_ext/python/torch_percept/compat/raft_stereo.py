"""Replaces the correlation block of RAFT-Stereo."""

from torch import Tensor

from torch_percept import StereoPyramid

__all__ = ["CorrBlock1D"]


class CorrBlock1D:
    """`StereoPyramid` with a float32 result."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._pyramid = StereoPyramid(fmap1, fmap2, num_levels, radius)

    def __call__(self, coords: Tensor) -> Tensor:
        return self._pyramid(coords).float()
