"""The standard forms of the lidar stages whose sizes are fixed."""

import math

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
) -> Tensor:
    slots = torch.arange(voxels.shape[1], device=voxels.device)[:, None]
    is_padding = slots >= counts.long()[:, None, None]
    xyz = voxels[:, :, :3].masked_fill(is_padding, 0)
    mean = xyz.sum(1, keepdim=True) / (~is_padding).to(xyz).sum(1, keepdim=True).clamp(min=1)
    cells = coords.to(xyz.dtype)
    centre = [(cells[:, -1 - i] + 0.5) * voxel_size[i] + point_range[i] for i in range(3)]
    features = torch.cat([voxels, xyz - mean, xyz - torch.stack(centre, 1)[:, None]], 2)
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


def _angle(sine: Tensor, cosine: Tensor) -> Tensor:
    """ONNX has no atan2, and the exporters' own are wrong on an axis."""
    angle = (sine / cosine).masked_fill(sine == 0, 0).atan()
    half_turn = torch.where(sine < 0, angle - math.pi, angle + math.pi)
    return torch.where(cosine < 0, half_turn, angle)


def decode_centers(
    heatmap: Tensor,
    offset: Tensor,
    height: Tensor,
    dims: Tensor,
    rotation: Tensor,
    cell_size: list[float],
    origin: list[float],
    top_k: int,
    velocity: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    logits, width = heatmap.flatten(1), heatmap.shape[3]
    best = logits.float().masked_fill(logits.isnan(), -math.inf).topk(top_k)[1]
    labels = best // (heatmap.shape[2] * width)
    cells = best - labels * (heatmap.shape[2] * width)

    def chosen(head: Tensor) -> Tensor:
        index = cells[:, None].expand(-1, head.shape[1], -1)
        return head.flatten(2).gather(2, index).to(heatmap.dtype)

    offset, rotation, rows = chosen(offset), chosen(rotation), cells // width
    x = (offset[:, 0] + (cells - rows * width).to(offset)) * cell_size[0] + origin[0]
    y = (offset[:, 1] + rows.to(offset)) * cell_size[-1] + origin[-1]
    yaw = _angle(rotation[:, :1], rotation[:, 1:])
    fields = [x[:, None], y[:, None], chosen(height), chosen(dims).exp(), yaw]
    boxes = torch.cat(fields if velocity is None else [*fields, chosen(velocity)], 1)
    return boxes.transpose(1, 2), logits.gather(1, best).sigmoid(), labels
