"""The lidar stages in plain PyTorch."""

import torch
from torch import Tensor

SIDE, VOXEL_SIZE, POINT_RANGE = 512, (0.2, 0.2, 8.0), (-51.2, -51.2, -5.0, 51.2, 51.2, 3.0)
MAX_POINTS, MAX_VOXELS = 20, 40_000


def voxelize(points: Tensor) -> Tensor:
    """With `unique` and scatters, in the same order as ours."""
    low, step = (torch.tensor(x[:3], device=points.device) for x in (POINT_RANGE, VOXEL_SIZE))
    x, y, z = ((points[:, :3].float() - low) / step).floor().long().T
    inside = (x >= 0) & (x < SIDE) & (y >= 0) & (y < SIDE) & (z == 0)
    points, keys = points[inside], (y * SIDE + x)[inside]
    _, cell, sizes = keys.unique(return_inverse=True, return_counts=True)
    order, starts = cell.argsort(stable=True), sizes.cumsum(0) - sizes
    voxel = order[starts].argsort().argsort()[cell[order]]
    place = torch.arange(len(order), device=points.device) - starts[cell[order]]
    kept = (voxel < MAX_VOXELS) & (place < MAX_POINTS)
    voxels = points.new_zeros(min(len(sizes), MAX_VOXELS), MAX_POINTS, points.shape[1])
    voxels[voxel[kept], place[kept]] = points[order[kept]]
    return voxels


def pillar_features(voxels: Tensor, coords: Tensor, counts: Tensor) -> Tensor:
    low, step = (voxels.new_tensor(x[:3]) for x in (POINT_RANGE, VOXEL_SIZE))
    xyz, counts = voxels[..., :3], counts[:, None, None]
    centres = low + (coords.flip(1)[:, None] + 0.5) * step
    joined = torch.cat([voxels, xyz - xyz.sum(1, keepdim=True) / counts, xyz - centres], 2)
    return joined * (torch.arange(MAX_POINTS, device=voxels.device)[:, None] < counts)


def scatter(features: Tensor, coords: Tensor) -> Tensor:
    canvas = features.new_zeros(features.shape[1], SIDE * SIDE)
    canvas[:, (coords[:, 2] * SIDE + coords[:, 3]).long()] = features.T
    return canvas.view(1, -1, SIDE, SIDE)


def decode(heatmap: Tensor, heads: Tensor) -> Tensor:
    side = heatmap.shape[-1]
    cells = heatmap.flatten().topk(500).indices % side**2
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
