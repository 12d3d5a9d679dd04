"""The voxel grids of the originals."""

from array import array
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

import torch_percept as tp

_DIGITS = 2**20  # float32 holds an index in two parts


def _in_float32(values: Iterable[float]) -> list[float]:
    """Not by a tensor, whose values an export could not read."""
    return array("f", values).tolist()


def extent(voxel_size: Sequence[float], point_range: Sequence[float]) -> list[float]:
    """The range in cells along (x, y, z), in float32 and not yet rounded."""
    size, limits = _in_float32(voxel_size), _in_float32(point_range)
    if len(size) != 3 or len(limits) != 6 or min(size) <= 0:
        raise ValueError(
            f"a grid needs three positive sizes and six limits, got {voxel_size} and {point_range}"
        )
    lengths = _in_float32(limits[axis + 3] - limits[axis] for axis in range(3))
    return _in_float32(length / step for length, step in zip(lengths, size, strict=True))


def cells_along(voxel_size: Sequence[float], point_range: Sequence[float]) -> list[int]:
    """(x, y, z). A half is rounded up, as in `voxelize`."""
    return [int(cells + 0.5) for cells in extent(voxel_size, point_range)]


def fill_with_means(voxels: Tensor, counts: Tensor) -> Tensor:
    """Each empty place gets the mean of its voxel's points."""
    sizes, places = counts[:, None, None], torch.arange(voxels.size(1), device=voxels.device)
    means = (voxels.double().sum(1, True) / sizes).to(voxels.dtype)
    return torch.where(places[:, None] < sizes, voxels, means)


def in_cells(
    points: Tensor, voxel_size: Sequence[float], point_range: Sequence[float]
) -> tuple[Tensor, list[float], list[float]]:
    """The cells of float64 points as float32 points, and the grid of unit voxels that they lie in.

    As in mmcv, the grid is rounded to float32 and the division is in float64.
    """
    tp.point_cells(points[:0].float(), voxel_size, point_range)  # for its checks
    low, size = (points.new_tensor(_in_float32(x[:3])) for x in (point_range, voxel_size))
    cells = ((points[:, :3] - low) / size).floor().float()
    return cells, [1, 1, 1], [0, 0, 0, *cells_along(voxel_size, point_range)]


def voxelize_float64(
    points: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int,
    max_voxels: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """The kernel groups each point's cell and number, by which its values are then fetched."""
    cells, unit, limits = in_cells(points, voxel_size, point_range)
    numbers = torch.arange(1, points.size(0) + 1, device=points.device)  # 0 is an empty place
    numbered = torch.cat(
        [cells, torch.stack([numbers // _DIGITS, numbers % _DIGITS], 1).float()], 1
    )
    voxels, coords, counts = tp.voxelize(numbered, unit, limits, max_points, max_voxels)
    members = voxels[:, :, 3].long() * _DIGITS + voxels[:, :, 4].long()
    return functional.pad(points, (0, 0, 1, 0))[members], coords, counts
