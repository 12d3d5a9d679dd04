"""Runs pooling and interpolation by tables of taps, which PyTorch's own operator fills in."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_percept._freeze.device.chains import is_served
from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import Node, by_name, device, shape
from torch_percept._freeze.rewrites.volumes import RESAMPLERS
from torch_percept._loader import ops

_MOST_TAPS = 8
_LONGEST_SIDE = 4096  # a table is read from a matrix of two sides
# The settings that are pairs, each with the value that leaves a side of 1 alone.
_NEUTRAL = {"kernel_size": 1, "stride": 1, "padding": 0, "output_size": 1}


def resample(outs: Sequence[Tensor], x: Tensor, *tables: Tensor) -> None:
    ops._resample(x, *tables, outs[0])


@rule(*RESAMPLERS)
def by_tables(graph: Graph, node: Node) -> Node | None:
    settings = by_name(node.target, node.args, node.kwargs)
    x = settings.pop("self")
    if not is_served(node) or len(shape(x)) != 4 or settings.get("divisor_override") is not None:
        return None
    if max(*shape(x)[2:], *shape(node)[2:]) > _LONGEST_SIDE:
        return None
    axes = [_taps(node.target, _of_axis(settings, axis), shape(x)[2 + axis]) for axis in (0, 1)]
    if any(points.shape[1] > _MOST_TAPS for points, _ in axes):
        return None
    tables = [graph.constant(each) for axis in axes for each in axis]
    tables = [graph.call(_on, table, device(node)) for table in tables]
    return graph.launch(node.meta["val"], resample, x, *tables)


def _on(table: Tensor, where: torch.device) -> Tensor:
    return table.to(where)


def _of_axis(settings: dict[str, Any], axis: int) -> tuple[tuple[str, Any], ...]:
    """For a map of one column, whose rows are that axis."""
    changed = dict(settings)
    for name, neutral in _NEUTRAL.items():
        if pair := settings.get(name):
            changed[name] = pair[-axis], neutral
        elif name in settings:
            changed[name] = ()
    if "scales_h" in settings:
        changed |= {"scales_h": settings["scales_w" if axis else "scales_h"], "scales_w": None}
    return tuple(changed.items())


@functools.lru_cache(maxsize=64)
def _taps(op: Any, settings: tuple[tuple[str, Any], ...], side: int) -> tuple[Tensor, Tensor]:
    """For each place of the result, the points that it reads, or -1, and their weights."""
    impulses = torch.eye(side, dtype=torch.float32, device="cpu").view(1, side, side, 1)
    matrix = op(impulses, **dict(settings))[0, :, :, 0].T
    count = int(matrix.count_nonzero(1).max())
    points = (matrix == 0).sort(dim=1, stable=True).indices[:, :count]
    weights = matrix.gather(1, points)
    return points.where(weights != 0, -1).int().contiguous(), weights.contiguous()
