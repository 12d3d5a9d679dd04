"""Stands in for `spconv.utils`: the generator of voxels that data loaders run on the CPU."""

from collections.abc import Sequence

import torch

import torch_percept as tp
from torch_percept.compat._extensions.tensorview import Tensor
from torch_percept.compat._voxel_grid import cells_along, fill_with_means, voxelize_float64

__all__ = ["Point2VoxelCPU3d"]

ABSENT = ("VoxelGenerator", "VoxelGeneratorV2")  # spconv 1's, which OpenPCDet tries first


class Point2VoxelCPU3d:
    """Takes the tensors of cumm or of its stand-in. Empty places are always cleared."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        self._grid = [float(x) for x in vsize_xyz], [float(x) for x in coors_range_xyz]
        self._features = num_point_features
        self._limits = max_num_points_per_voxel, max_num_voxels
        self.grid_size = cells_along(*self._grid)[::-1]

    def point_to_voxel(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        return self._generate(points, empty_mean=False)

    def point_to_voxel_empty_mean(
        self, points: Tensor, clear_voxels: bool = True
    ) -> tuple[Tensor, ...]:
        return self._generate(points, empty_mean=True)

    def _generate(self, points: Tensor, empty_mean: bool) -> tuple[Tensor, ...]:
        cloud = torch.from_numpy(points.numpy())
        if cloud.shape[1:] != (self._features,):
            raise ValueError(f"points must be [N, {self._features}], got shape {list(cloud.shape)}")
        # Float64 points find their cells in float64, and are then stored in float32.
        voxelize = voxelize_float64 if cloud.dtype == torch.float64 else tp.voxelize
        voxels, indices, counts = voxelize(cloud, *self._grid, *self._limits)
        if empty_mean:
            voxels = fill_with_means(voxels, counts)
        return tuple(Tensor(x.numpy()) for x in (voxels.float(), indices, counts))
