"""Replaces the correlation blocks of RAFT, and its `alt_cuda_corr` extension."""

from torch import Tensor

from torch_percept import FlowPyramid

__all__ = ["AlternateCorrBlock", "CorrBlock"]


class CorrBlock:
    """`FlowPyramid` with a float32 result."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels = num_levels
        self.radius = radius
        self._pyramid = FlowPyramid(fmap1, fmap2, num_levels, radius)

    def __call__(self, coords: Tensor) -> Tensor:
        return self._pyramid(coords).float()


AlternateCorrBlock = CorrBlock
