"""Replaces `spconv.pytorch.utils.PointToVoxel`, for grids of three dimensions."""

from collections.abc import Sequence

import torch
from torch import Tensor

import torch_percept as tp
from torch_percept.compat._voxel_grid import cells_along

__all__ = ["PointToVoxel"]


class PointToVoxel:
    """On every device, voxels and their points are in the order of spconv's CPU code."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | None = None,
    ) -> None:
        size, limits = [float(x) for x in vsize_xyz], [float(x) for x in coors_range_xyz]
        if len(size) != 3 or len(limits) != 6:
            raise ValueError(f"the grid must have three dimensions, got {size} and {limits}")
        self._grid = size, limits
        self.ndim = 3
        self.device = torch.device("cpu:0") if device is None else device
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        # These are (z, y, x).
        self.vsize, self.coors_range = size[::-1], limits[2::-1] + limits[:2:-1]
        self.grid_size = cells_along(size, limits).tolist()[::-1]
        self.grid_stride = [self.grid_size[1] * self.grid_size[2], self.grid_size[2], 1]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Empty places are always cleared, or with `empty_mean` hold their voxel's mean."""
        limits = self.max_num_points_per_voxel, self.max_num_voxels
        voxels, indices, counts = tp.voxelize(pc.detach(), *self._grid, *limits)
        if empty_mean:
            sizes, places = counts[:, None, None], torch.arange(limits[0], device=pc.device)
            voxels = torch.where(places[:, None] < sizes, voxels, voxels.sum(1, True) / sizes)
        return voxels, indices, counts

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Also each point's voxel, or −1."""
        voxels, indices, counts = self(pc, clear_voxels, empty_mean)
        strides = torch.tensor(self.grid_stride, device=pc.device)
        wanted = (tp.point_cells(pc.detach(), *self._grid) * strides).sum(1)
        if len(indices) == 0:
            return voxels, indices, counts, torch.full_like(wanted, -1)
        keys, order = (indices * strides).sum(1).sort()
        places = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
        return voxels, indices, counts, torch.where(keys[places] == wanted, order[places], -1)
