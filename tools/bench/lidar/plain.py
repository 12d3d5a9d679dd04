"""The lidar stages in plain PyTorch."""

import torch
from torch import Tensor

from bench.case import prepared_once

SIDE, VOXEL_SIZE, POINT_RANGE = 512, (0.2, 0.2, 8.0), (-51.2, -51.2, -5.0, 51.2, 51.2, 3.0)
MAX_POINTS, MAX_VOXELS = 20, 40_000


@prepared_once
def _grid(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    return tuple(torch.tensor(x[:3], dtype=dtype, device=device) for x in (POINT_RANGE, VOXEL_SIZE))


def point_cells(points: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's (x, y, z), and whether that is in the grid."""
    low, step = _grid(torch.float32, points.device)
    cells = ((points[:, :3].float() - low) / step).floor().long()
    return cells, (cells >= 0).all(1) & (cells < SIDE).all(1) & (cells[:, 2] == 0)


def voxelize(points: Tensor) -> Tensor:
    """With `unique` and scatters, in the same order as ours."""
    cells, inside = point_cells(points)
    points, keys = points[inside], (cells[:, 1] * SIDE + cells[:, 0])[inside]
    _, cell, sizes = keys.unique(return_inverse=True, return_counts=True)
    order, starts = cell.argsort(stable=True), sizes.cumsum(0) - sizes
    voxel = order[starts].argsort().argsort()[cell[order]]
    place = torch.arange(len(order), device=points.device) - starts[cell[order]]
    kept = (voxel < MAX_VOXELS) & (place < MAX_POINTS)
    voxels = points.new_zeros(min(len(sizes), MAX_VOXELS), MAX_POINTS, points.shape[1])
    voxels[voxel[kept], place[kept]] = points[order[kept]]
    return voxels


def pillar_features(voxels: Tensor, coords: Tensor, counts: Tensor) -> Tensor:
    low, step = _grid(voxels.dtype, voxels.device)
    xyz, counts = voxels[..., :3], counts[:, None, None]
    centres = low + (coords.flip(1)[:, None] + 0.5) * step
    joined = torch.cat([voxels, xyz - xyz.sum(1, keepdim=True) / counts, xyz - centres], 2)
    return joined * (torch.arange(MAX_POINTS, device=voxels.device)[:, None] < counts)


def scatter(features: Tensor, coords: Tensor, side: int = SIDE) -> Tensor:
    canvas = features.new_zeros(features.shape[1], side * side)
    canvas[:, (coords[:, 2] * side + coords[:, 3]).long()] = features.T
    return canvas.view(1, -1, side, side)


def decode(heatmap: Tensor, heads: Tensor, top_k: int = 500) -> Tensor:
    side = heatmap.shape[-1]
    cells = heatmap.flatten().topk(top_k).indices % side**2
    dx, dy, z, *sizes, sin, cos = heads[0].flatten(1)[:, cells]
    return torch.stack(
        [cells % side + dx, cells // side + dy, z, *map(torch.exp, sizes), sin.atan2(cos)], 1
    )[None]


def greedy(overlaps: Tensor, scores: Tensor) -> Tensor:
    """Walks a matrix of which box suppresses which on the host, as the usual extensions do."""
    suppresses, lost, kept = (
        overlaps.cpu().numpy(),
        torch.zeros(len(scores), dtype=torch.bool, device="cpu").numpy(),
        [],
    )
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not lost[index]:
            kept.append(index)
            lost |= suppresses[index]
    return scores.new_tensor(kept)
