"""How each stage's time grows with ten times the points or boxes, on scenes of one density."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

import torch_percept as tp
from bench.case import OURS, Job, Race
from bench.targets import near
from bench.timing import Work

GRID = (0.2, 0.2, 8), (-51.2, -51.2, -5, 51.2, 51.2, 3)
MOST_GROWTH, A_TENTH = 12, "ours, a tenth as many"
SCENES = 8  # in turns, or the CPU's branch predictor would learn a small one

Scene = Callable[[int], Sequence[Tensor]]


def cloud(count: int) -> Sequence[Tensor]:
    cars = torch.cat(
        [torch.randn(100, 3) * torch.tensor([20, 20, 1]), 1 + 3 * torch.rand(100, 4)], 1
    )
    return (
        torch.randn(count, 5) * torch.tensor([20, 20, 1, 1, 1]),
        cars,
        torch.eye(4)[None],
        torch.zeros(1),
    )


def detections(count: int) -> Sequence[Tensor]:
    """32 around each car."""
    spread = 1.6 * count**0.5
    cars = torch.rand(count // 32, 5) * torch.tensor([spread, spread, 0, 0, 6]) + torch.tensor(
        [0, 0, 4.5, 1.9, 0]
    )
    noise = torch.randn(count, 5) * torch.tensor([0.3, 0.3, 0.1, 0.1, 0.1])
    return cars[torch.randint(len(cars), (count,))] + noise, torch.rand(count)


def with_stray(*box: float) -> Scene:
    """The best of the detections is this box."""

    def scene(count: int) -> Sequence[Tensor]:
        boxes, scores = detections(count)
        boxes[scores.argmax()] = torch.tensor(box)
        return boxes, scores

    return scene


def _nms_bev(x: Sequence[Tensor]) -> Tensor:
    return tp.nms_bev(x[0], x[1], 0.2, padded=True)


def _nms_circle(x: Sequence[Tensor]) -> Tensor:
    return tp.nms_circle(x[0][:, :2], x[1], 1, padded=True)


FAR, HUGE = with_stray(1e7, -1e7, 4.5, 1.9, 0), with_stray(0, 0, 1e4, 1e4, 0)

STAGES: dict[str, tuple[Scene, int, Callable[[Sequence[Tensor]], object]]] = {
    "merge_sweeps": (cloud, 300_000, lambda x: tp.merge_sweeps([x[0]], x[2], x[3])),
    "point_cells": (cloud, 300_000, lambda x: tp.point_cells(x[0], *GRID)),
    "voxelize": (cloud, 300_000, lambda x: tp.voxelize(x[0], *GRID, 20, 40_000, padded=True)),
    "points_in_boxes": (cloud, 300_000, lambda x: tp.points_in_boxes(x[0][None], x[1][None])),
    "nms_bev": (detections, 4096, _nms_bev),
    "nms_bev with a far box": (FAR, 4096, _nms_bev),
    "nms_bev with a huge box": (HUGE, 4096, _nms_bev),
    "nms_circle": (detections, 4096, _nms_circle),
    "nms_circle with a far box": (FAR, 4096, _nms_circle),
}


def _race(name: str, device: str) -> Race:
    scene, count, stage = STAGES[name]

    def work(size: int) -> Work:
        scenes = [[x.to(device) for x in scene(size)] for _ in range(SCENES)]
        return partial(next, map(stage, itertools.cycle(scenes)))

    return Race([10 * count], {OURS: work(10 * count), A_TENTH: work(count)})


CASES = [
    Job(
        f"lidar, scaling of {name}",
        device,
        "float32",
        partial(_race, name, device),
        [near(MOST_GROWTH, A_TENTH)],
        by_wall_clock=False,
    )
    for device in ("cpu", "cuda")
    for name in STAGES
]
