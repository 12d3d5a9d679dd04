"""The size of a voxel grid, which the originals show as an attribute."""

from collections.abc import Sequence

import torch
from torch import Tensor


def cells_along(voxel_size: Sequence[float], point_range: Sequence[float]) -> Tensor:
    """int64 (x, y, z), rounded in float32 as `voxelize` does."""
    low, high = torch.as_tensor(point_range, dtype=torch.float32).view(2, 3)
    return ((high - low) / torch.as_tensor(voxel_size, dtype=torch.float32)).round().long()
