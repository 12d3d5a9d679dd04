"""The standard forms of the pillar stages."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_percept._export import basics


def pillar_features(
    voxels: Tensor,
    coords: Tensor,
    counts: Tensor,
    voxel_size: list[float],
    point_range: list[float],
    center_axes: int,
    relative: bool,
) -> Tensor:
    slots = torch.arange(voxels.shape[1], device=voxels.device)[:, None]
    is_padding = slots >= counts.long()[:, None, None]
    xyz = voxels[:, :, :3].masked_fill(is_padding, 0)
    mean = xyz.sum(1, keepdim=True) / (~is_padding).to(xyz).sum(1, keepdim=True).clamp(min=1)
    cells = coords.to(xyz.dtype)
    centre = [(cells[:, -1 - i] + 0.5) * voxel_size[i] + point_range[i] for i in range(center_axes)]
    offsets = xyz[:, :, :center_axes] - torch.stack(centre, 1)[:, None]
    own = [offsets, voxels[:, :, center_axes:]] if relative else [voxels]
    features = torch.cat([*own, xyz - mean, offsets], 2)
    return features.masked_fill(is_padding, 0)


def scatter_pillars(
    features: Tensor, coords: Tensor, batch_size: int, grid_size: list[int]
) -> Tensor:
    """Each cell finds its last row, and gathers it. Row 0 and cell 0 stand for none."""
    (ny, nx), device = grid_size, features.device
    item, y, x = (coords[:, column].long() for column in (0, 2, 3))
    is_inside = basics.inside(item, batch_size) & basics.inside(y, ny) & basics.inside(x, nx)
    cells = ((item * ny + y) * nx + x + 1).masked_fill(~is_inside, 0)
    rows = torch.arange(1, features.shape[0] + 1, device=device)
    owners = rows.new_zeros(batch_size * ny * nx + 1).scatter_reduce(0, cells, rows, "amax")
    canvas = F.pad(features, [0, 0, 1, 0]).index_select(0, owners[1:])
    return canvas.reshape(batch_size, ny, nx, features.shape[1]).permute(0, 3, 1, 2)
