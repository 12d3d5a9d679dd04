"""The models, with random weights. Each is a list of stages, since not all have a standard form."""

from dataclasses import dataclass

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

import torch_percept as tp
from torch_percept.compat.torchvision import CorrBlock

_GRID = (0.4, 0.4, 8.0), (-51.2, -51.2, -5.0, 51.2, 51.2, 3.0)
_CELLS = 256
_HEADS = (3, 2, 1, 3, 2)  # the channels of the heat map, the offset, height, sizes and rotation


@dataclass
class Model:
    inputs: tuple[Tensor, ...]
    stages: list[nn.Module]  # each takes the results of the one before


class Chain(nn.Module):
    def __init__(self, stages: list[nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        for stage in self.stages:
            values = stage(*values)
        return values


class _LastFlow(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor]:
        return (self.network(first, second)[-1],)


def raft(height: int, width: int, *, is_stock: bool = False) -> Model:
    torch.manual_seed(0)
    network = torchvision.models.optical_flow.raft_small().eval()
    if not is_stock:
        network.corr_block = CorrBlock(radius=network.corr_block.radius)
    images = tuple(torch.rand(1, 3, height, width) for _ in range(2))
    return Model(images, [_LastFlow(network).eval()])


class Voxels(nn.Module):
    def forward(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return tp.voxelize(points, *_GRID, max_points=20, max_voxels=20_000, padded=True)


class _Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pillars = nn.Linear(10, 32)
        layers: list[nn.Module] = []
        for stride in (2, 1, 1, 1):
            layers += [nn.Conv2d(32, 32, 3, stride, 1), nn.BatchNorm2d(32), nn.ReLU()]
        self.network = nn.Sequential(*layers, nn.Conv2d(32, sum(_HEADS), 1))

    def forward(self, voxels: Tensor, coords: Tensor, counts: Tensor) -> tuple[Tensor, ...]:
        features = self.pillars(tp.pillar_features(voxels, coords, counts, *_GRID)).relu().max(1)[0]
        canvas = tp.scatter_pillars(features, functional.pad(coords, (1, 0)), 1, (_CELLS, _CELLS))
        heads = self.network(canvas).split(list(_HEADS), 1)
        return tp.decode_centers(*heads, cell_size=0.8, origin=-51.2, top_k=100)


class Suppression(nn.Module):
    def forward(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        from_above = torch.cat([boxes[0, :, :2], boxes[0, :, 3:5], boxes[0, :, 6:]], 1)
        return boxes, scores, tp.nms_bev(from_above, scores[0], 0.2, labels[0], padded=True)


def centerpoint() -> Model:
    torch.manual_seed(0)
    points = torch.randn(100_000, 4) * torch.tensor([15, 15, 1, 1])
    return Model((points,), [Voxels(), _Detector().eval(), Suppression()])
