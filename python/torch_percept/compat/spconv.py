"""Replaces `spconv.pytorch.utils`, for grids of three dimensions."""

from collections.abc import Sequence

import torch
from torch import Tensor

import torch_percept as tp
from torch_percept.compat._voxel_grid import cells_along, fill_with_means

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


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
        self._grid = size, limits
        self.ndim = 3
        self.device = torch.device("cpu:0") if device is None else device
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        # These are (z, y, x).
        self.vsize, self.coors_range = size[::-1], limits[2::-1] + limits[:2:-1]
        self.grid_size = cells_along(size, limits)[::-1]
        self.grid_stride = [self.grid_size[1] * self.grid_size[2], self.grid_size[2], 1]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Empty places are always cleared, or with `empty_mean` hold their voxel's mean."""
        limits = self.max_num_points_per_voxel, self.max_num_voxels
        voxels, indices, counts = tp.voxelize(pc.detach(), *self._grid, *limits)
        return fill_with_means(voxels, counts) if empty_mean else voxels, indices, counts

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Also each point's voxel, or −1."""
        voxels, indices, counts = self(pc, clear_voxels, empty_mean)
        strides = torch.tensor(self.grid_stride, device=pc.device)
        wanted = (tp.point_cells(pc.detach(), *self._grid) * strides).sum(1)
        beyond = self.grid_size[0] * self.grid_stride[0]  # a last key, at which any search ends
        keys, order = torch.cat([(indices * strides).sum(1), wanted.new_full((1,), beyond)]).sort()
        places = torch.searchsorted(keys, wanted)
        return voxels, indices, counts, torch.where(keys[places] == wanted, order[places], -1)


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Each point's row of the voxels' features, or `invalid_value` where its voxel is −1."""
    invalid = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    rows = pc_voxel_id.to(seg_res_features.device) + 1
    return torch.cat([invalid, seg_res_features]).index_select(0, rows)
