"""The stages around CenterPoint, at the sizes of nuScenes."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import torch_percept as tp
from bench.case import EAGER, ZEROS, Case, plain
from bench.contenders import in_pytorch
from bench.lidar import plain as eager
from bench.lidar.plain import MAX_POINTS, MAX_VOXELS, POINT_RANGE, SIDE, VOXEL_SIZE
from bench.targets import faster, microseconds, near

GRID = VOXEL_SIZE, POINT_RANGE
FLOAT32 = [torch.float32]


def sweeps(count: int = 300_000) -> Sequence[Tensor]:
    """Points in no order, thinning out with distance. 300,000 fill more than 40,000 pillars."""
    xy = torch.polar(2 + torch.empty(count).exponential_(1 / 12), 2 * math.pi * torch.rand(count))
    return [torch.column_stack([xy.real, xy.imag, torch.randn(count) - 1, torch.rand(count, 2)])]


def _pillars() -> Sequence[Tensor]:
    return tp.voxelize(sweeps()[0], *GRID, MAX_POINTS, MAX_VOXELS)


def _pillar_vectors() -> Sequence[Tensor]:
    return torch.randn(MAX_VOXELS, 64), torch.nn.functional.pad(_pillars()[1], (1, 0))


def detections(count: int = 4096) -> Sequence[Tensor]:
    """32 boxes around each car."""
    cars = torch.rand(count // 32, 5) * torch.tensor([100, 100, 1, 0.4, 6.3]) + torch.tensor(
        [-50, -50, 4, 1.7, 0]
    )
    noise = torch.randn(count, 5) * torch.tensor([0.4, 0.4, 0.2, 0.1, 0.15])
    return cars.repeat(32, 1) + noise, torch.rand(count)


def _spconv(points: Tensor) -> Callable[[], Tensor]:
    from spconv.pytorch.utils import PointToVoxel

    sizes = points.shape[1], MAX_VOXELS, MAX_POINTS
    generator = PointToVoxel(list(VOXEL_SIZE), list(POINT_RANGE), *sizes, device=points.device)
    return lambda: generator(points)[0]


def _voxelize(points: Tensor, padded: bool = False) -> Tensor:
    return tp.voxelize(points, *GRID, MAX_POINTS, MAX_VOXELS, padded=padded)[0]


def _decode(heatmap: Tensor, heads: Tensor) -> Tensor:
    offset, height, dims, rotation = (heads[:, a:b] for a, b in [(0, 2), (2, 3), (3, 6), (6, 8)])
    return tp.decode_centers(heatmap, offset, height, dims, rotation, cell_size=1, origin=0)[0]


def nms_on_the_host(boxes: Tensor, scores: Tensor) -> Tensor:
    return eager.greedy(tp.box_iou_bev(boxes, boxes) > 0.5, scores)


def _cases(device: str) -> list[Case]:
    on_gpu = device == "cuda"
    return [
        Case(
            "lidar, voxelize",
            device,
            sweeps,
            plain(_voxelize),
            eager.voxelize,
            flops=0,
            peers={
                EAGER: plain(eager.voxelize),
                "spconv": _spconv,
                "ours, padded": plain(lambda x: _voxelize(x, True)),
            },
            targets=[microseconds(float32=150)]
            if on_gpu
            else [faster(1, "spconv"), faster(5, EAGER)],
            dtypes=FLOAT32,
            by_wall_clock=True,
        ),
        Case(
            "lidar, pillar features",
            device,
            _pillars,
            plain(lambda voxels, coords, counts: tp.pillar_features(voxels, coords, counts, *GRID)),
            eager.pillar_features,
            flops=0,
            peers=in_pytorch(eager.pillar_features),
            features=1,
            dtypes=FLOAT32,
        ),
        Case(
            "lidar, scatter",
            device,
            _pillar_vectors,
            plain(lambda features, coords: tp.scatter_pillars(features, coords, 1, (SIDE, SIDE))),
            eager.scatter,
            flops=0,
            peers=in_pytorch(eager.scatter),
            targets=[near(1.5, ZEROS)],
            features=1,
            beside=ZEROS,
        ),
        Case(
            "lidar, decode",
            device,
            lambda: (torch.randn(1, 10, 180, 180), torch.randn(1, 8, 180, 180)),
            plain(_decode),
            eager.decode,
            flops=0,
            peers=in_pytorch(eager.decode),
            dtypes=FLOAT32,
        ),
        Case(
            "lidar, rotated NMS",
            device,
            detections,
            plain(lambda boxes, scores: tp.nms_bev(boxes, scores, 0.5)),
            nms_on_the_host,
            flops=0,
            peers={"our IoU matrix and a host loop": plain(nms_on_the_host)},
            targets=[microseconds(float32=400 if on_gpu else 10_000)],
            dtypes=FLOAT32,
            by_wall_clock=True,
        ),
    ]


CASES = [*_cases("cpu"), *_cases("cuda")]
