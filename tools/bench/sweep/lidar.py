"""Draws of the lidar stages. Those whose node pads its result are timed through Python alone."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.lidar import plain
from bench.lidar.plain import MAX_POINTS, MAX_VOXELS, POINT_RANGE, VOXEL_SIZE
from bench.lidar.stages import detections, nms_on_the_host, sweeps
from bench.sweep.draw import Call, Draw

_GRID = {"voxel_size": VOXEL_SIZE, "point_range": POINT_RANGE}
_LIMITS = {"max_points": MAX_POINTS, "max_voxels": MAX_VOXELS}


def _cloud(draw: Draw, work_per_point: int = 16) -> Tensor:
    return sweeps(min(max(draw.work // work_per_point, 100), 1_000_000))[0]


def merge_sweeps(draw: Draw) -> Call:
    def merged(clouds: Sequence[Tensor], poses: Tensor, lags: Tensor) -> Tensor:
        parts = [
            [cloud[:, :3] @ pose[:, :3].T + pose[:, 3], cloud[:, 3:], lag.expand(len(cloud), 1)]
            for cloud, pose, lag in zip(clouds, poses, lags, strict=True)
        ]
        return torch.cat([torch.cat(columns, 1) for columns in parts])

    count = draw.choice([1, 2, 5, 10])
    clouds = [_cloud(draw, 16 * count) for _ in range(count)]
    poses = torch.eye(3, 4) + F.pad(torch.randn(count, 3, 1), (3, 0))
    return Call({"clouds": clouds, "poses": poses, "lags": torch.rand(count)}, {}, [merged])


def point_cells(draw: Draw) -> Call:
    def cells(points: Tensor) -> Tensor:
        found, inside = plain.point_cells(points)
        return found.flip(1).where(inside[:, None], -1)

    return Call({"points": _cloud(draw)}, _GRID, [cells])


def voxelize(draw: Draw) -> Call:
    return Call({"points": _cloud(draw, 64)}, _GRID | _LIMITS, [plain.voxelize], has_node=False)


def reduce_voxels(draw: Draw) -> Call:
    channels, reduce = draw.channels(3, 128), draw.choice(["max", "mean", "sum"])
    cells, inside = plain.point_cells(_cloud(draw, 4 * (channels + 8)))
    coords = cells[inside].flip(1).int()

    def reduced(features: Tensor, coords: Tensor) -> Tensor:
        keys, voxel = (coords[:, 1] * plain.SIDE + coords[:, 2]).unique(return_inverse=True)
        out, index = features.new_zeros(len(keys), channels), voxel[:, None].expand_as(features)
        if reduce == "sum":
            return out.index_add_(0, voxel, features)
        return out.scatter_reduce_(
            0, index, features, reduce.replace("max", "amax"), include_self=False
        )

    # None of a channel equals another or 0, since PyTorch shares a maximum's gradient among ties.
    features = (
        (1 + torch.randperm(len(coords))[:, None]) * torch.randn(channels) / max(len(coords), 1)
    )
    tensors = {"features": features, "coords": coords}
    return Call(tensors, {"reduce": reduce}, [reduced], ["features"], has_node=False)


def pillar_features(draw: Draw) -> Call:
    pillars = tp.voxelize(_cloud(draw, 256), VOXEL_SIZE, POINT_RANGE, MAX_POINTS, MAX_VOXELS)
    tensors = dict(zip(("voxels", "coords", "counts"), pillars, strict=True))
    return Call(tensors, _GRID, [plain.pillar_features])


def scatter_pillars(draw: Draw) -> Call:
    channels = draw.channels(16, 128)
    side = max(8, round((draw.work / channels) ** 0.5))
    cells = torch.randperm(side**2)[: side**2 // draw.choice([4, 8, 32])]
    coords = F.pad(torch.stack([cells // side, cells % side], 1), (2, 0)).int()
    return Call(
        {"features": torch.randn(len(cells), channels, dtype=draw.dtype), "coords": coords},
        {"batch_size": 1, "grid_size": (side, side)},
        [partial(plain.scatter, side=side)],
        ["features"],
        has_node=False,
    )


def decode_centers(draw: Draw) -> Call:
    classes, top_k = draw.choice([1, 2, 3, 10]), draw.choice([50, 100, 500])
    side = min(max(32, round((draw.work / 16) ** 0.5)), 512)
    heads = torch.randn(1, 8, side, side)
    count = classes * side**2
    heatmap = (torch.randperm(count) / count * 8 - 6).view(1, classes, side, side)  # without ties
    names = ("offset", "height", "dims", "rotation")
    return Call(
        {"heatmap": heatmap, **dict(zip(names, heads.split([2, 1, 3, 2], 1), strict=True))},
        {"cell_size": (1.0, 1.0), "origin": (0.0, 0.0), "top_k": top_k},
        [lambda heatmap, *_: plain.decode(heatmap, heads, top_k)],
    )


def _detections(draw: Draw) -> Sequence[Tensor]:
    return detections(32 * min(max(1, round(draw.work**0.5 / 64)), 128))


def points_in_boxes(draw: Draw) -> Call:
    def first_around(points: Tensor, boxes: Tensor) -> Tensor:
        dx, dy, dz = (points[:, :, None] - boxes[:, None, :, :3]).unbind(3)
        length, width, height, yaw = boxes[:, None, :, 3:].unbind(3)
        along, across = dx * yaw.cos() + dy * yaw.sin(), dy * yaw.cos() - dx * yaw.sin()
        inside = (along.abs() < length / 2) & (across.abs() < width / 2) & (dz.abs() < height / 2)
        is_in_any, first = inside.max(2)
        return first.where(is_in_any, -1)

    count = draw.choice([1, 8, 32, 128])
    spread, least = torch.tensor([[60, 60, 1, 2, 1, 1, 6.3], [-30, -30, -1, 3, 1.5, 1.5, 0]])
    points = _cloud(draw, 8 * count)[None, :, :3].contiguous()
    tensors = {"points": points, "boxes": torch.rand(1, count, 7) * spread + least}
    return Call(tensors, {}, [first_around])


def nms_bev(draw: Draw) -> Call:
    boxes, scores = _detections(draw)
    tensors = {"boxes": boxes, "scores": scores}
    return Call(tensors, {"iou_threshold": 0.5}, [nms_on_the_host], has_node=False)


def nms_circle(draw: Draw) -> Call:
    boxes, scores = _detections(draw)
    return Call(
        # On a lattice, so that no distance is within rounding of the radius.
        {"centers": (boxes[:, :2] * 8).round() / 8, "scores": scores},
        {"radius": 0.9},
        [lambda centers, scores: plain.greedy(torch.cdist(centers, centers) < 0.9, scores)],
        has_node=False,
    )


DRAWS = {
    f.__name__: f
    for f in (
        *(merge_sweeps, point_cells, voxelize, reduce_voxels, pillar_features, scatter_pillars),
        *(decode_centers, points_in_boxes, nms_bev, nms_circle),
    )
}
