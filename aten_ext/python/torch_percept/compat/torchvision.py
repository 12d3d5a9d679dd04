"""Replaces the correlation block of torchvision's RAFT: `model.corr_block = CorrBlock()`."""

import torch
from torch import Tensor, nn

__all__ = ["CorrBlock"]


class CorrBlock(nn.Module):
    """`FlowPyramid` behind the two methods that the model calls. It adds no state-dict keys."""

    def __init__(self, *, num_levels: int = 4, radius: int = 4) -> None:
        super().__init__()
        self.num_levels = num_levels
        self.radius = radius
        self.out_channels = num_levels * (2 * radius + 1) ** 2
        # fmap1, then the levels. TorchScript takes the list's type from the placeholder.
        self._maps = [torch.empty(0)]

    def build_pyramid(self, fmap1: Tensor, fmap2: Tensor) -> None:
        f1, levels = torch.ops.percept.build_pyramid(fmap1, fmap2, self.num_levels, self.radius)
        self._maps = [f1] + levels  # noqa: RUF005 (TorchScript cannot unpack a list)

    def index_pyramid(self, centroids_coords: Tensor) -> Tensor:
        if len(self._maps) == 1:
            raise RuntimeError("index_pyramid needs build_pyramid to be called first")
        return torch.ops.percept.pyramid_lookup(
            self._maps[0], self._maps[1:], centroids_coords, self.radius
        )
