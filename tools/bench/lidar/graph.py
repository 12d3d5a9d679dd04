"""The stages around a lidar detector's network as CUDA graphs, each alone and all together."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import torch_percept as tp
from bench.case import OURS, Job, Race
from bench.lidar import plain, stages
from bench.targets import microseconds
from bench.timing import Work

# As in tools/examples/autoware_centerpoint.
GRID, SIDE, CLASSES = ((0.32, 0.32, 10), (-76.8, -76.8, -4, 76.8, 76.8, 6)), 480, 5


def _heads() -> list[Tensor]:
    """A low background, and 100 objects that each raise the cells around them."""
    peaks = torch.zeros(CLASSES * SIDE * SIDE)
    peaks[torch.randint(len(peaks), (100,))] = 8
    around = functional.max_pool2d(peaks.view(1, CLASSES, SIDE, SIDE), 3, 1, 1)
    others = (torch.randn(1, channels, SIDE, SIDE) for channels in (2, 1, 3, 2, 2))
    return [around + torch.randn_like(around) - 7, *others]


def autoware() -> dict[str, Work]:
    """Each stage, on what the one before gave last."""
    clouds = [half[:, :3].contiguous() for half in stages.sweeps()[0].chunk(2)]
    poses, lags = torch.eye(4).repeat(2, 1, 1), torch.tensor([0, 0.1])
    vectors, (heatmap, *heads, velocity) = torch.randn(40_000, 32), _heads()
    last: dict[str, Tensor] = {}

    def stage(call: Callable[[], Tensor | tuple[Tensor, ...]], *names: str) -> Work:
        def work() -> None:
            results = call()
            last.update(zip(names, results if isinstance(results, tuple) else [results]))  # noqa: B905

        return work

    decode = partial(
        tp.decode_centers,
        heatmap,
        *heads,
        velocity=velocity,
        cell_size=0.32,
        origin=-76.8,
        top_k=1000,
        sizes="wlh",
        yaw="autoware",
        one_class=True,
        score_thresholds=[0.35] * 2 * CLASSES,
        distance_bins=[50, 200],
        yaw_norm_thresholds=[0.3] * CLASSES,
    )
    return {
        "merge_sweeps": stage(lambda: tp.merge_sweeps(clouds, poses, lags), "points"),
        "voxelize": stage(
            lambda: tp.voxelize(last["points"], *GRID, 32, len(vectors), padded=True),
            "voxels",
            "coords",
            "counts",
        ),
        "pillar_features": lambda: tp.pillar_features(
            last["voxels"], last["coords"], last["counts"], *GRID, center_axes=2
        ),
        "scatter_pillars": lambda: tp.scatter_pillars(
            vectors, functional.pad(last["coords"], (1, 0)), 1, (SIDE, SIDE)
        ),
        "decode_centers": stage(decode, "boxes", "scores"),
        "nms_circle": lambda: tp.nms_circle(
            last["boxes"][0, :, :2], last["scores"][0], 0.5, padded=True
        ),
    }


def as_a_graph(*works: Work) -> Work:
    def run() -> None:
        for work in works:
            work()

    graph = torch.cuda.CUDAGraph()
    run()
    with torch.cuda.graph(graph):
        run()

    def replay(_holders_of_the_inputs: object = works) -> None:
        graph.replay()

    replay()
    return replay


def _all_stages() -> Race:
    with torch.device("cuda"):
        works = autoware()
    graphs = {f"{OURS}, {name}": as_a_graph(work) for name, work in works.items()}
    return Race((300_000, 3), {OURS: as_a_graph(*works.values()), **graphs})


def _padded_pillars() -> Race:
    points, limits = stages.sweeps()[0].cuda(), (plain.MAX_POINTS, plain.MAX_VOXELS)
    work = partial(tp.voxelize, points, *stages.GRID, *limits, padded=True)
    return Race(points.shape, {OURS: as_a_graph(work)})


CASES = [
    Job(
        f"lidar, {name}",
        "cuda",
        "float32",
        race,
        [microseconds(float32=limit)],
        by_wall_clock=False,
    )
    for name, race, limit in (
        ("voxelize as a graph", _padded_pillars, 40),
        ("Autoware's stages as a graph", _all_stages, 250),
    )
]
