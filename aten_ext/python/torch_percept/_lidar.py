"""The stages around a CenterPoint network. Only `scatter_pillars` has a gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from torch_percept._export import tracing
from torch_percept._loader import ops
from torch_percept._pairs import pair
from torch_percept._scripting import scripts_as


def _listed(values: Sequence[float] | Tensor) -> Sequence[float]:
    return values.tolist() if isinstance(values, Tensor) else values


@scripts_as("voxelize")
def voxelize(
    points: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int,
    max_voxels: int,
    *,
    padded: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Groups points by cell. Voxels are numbered by first appearance and keep their first points.

    Args:
        points: [N, F] in float32, beginning with x, y and z.
        voxel_size: (x, y, z).
        point_range: The low (x, y, z), and then the high.
        padded: Gives `max_voxels` rows, and does not wait for the GPU.

    Returns:
        Voxels [V, max_points, F], int32 coords [V, 3] as (z, y, x), and int32 counts [V].
    """
    grid = _listed(voxel_size), _listed(point_range)
    return ops.voxelize(points, *grid, max_points, max_voxels, padded=padded)


@scripts_as("pillar_features")
def pillar_features(
    voxels: Tensor,
    coords: Tensor,
    counts: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
) -> Tensor:
    """[V, max_points, F + 6]: each point, its xyz less the pillar's mean, and less its centre."""
    return ops.pillar_features(voxels, coords, counts, _listed(voxel_size), _listed(point_range))


@scripts_as("scatter_pillars")
def scatter_pillars(
    features: Tensor, coords: Tensor, batch_size: int, grid_size: Sequence[int]
) -> Tensor:
    """[B, C, ny, nx] from `features` [V, C] at `coords` [V, 4], which are (b, z, y, x).

    Rows outside the grid (ny, nx) are skipped, and the last of a cell's rows wins.
    """
    if not torch.compiler.is_compiling() and tracing.is_active():  # torch.ops would fix the sizes
        return tracing.call(ops.scatter_pillars.default, features, coords, batch_size, grid_size)
    return ops.scatter_pillars(features, coords, batch_size, grid_size)


@scripts_as("decode_centers")
def decode_centers(
    heatmap: Tensor,
    offset: Tensor,
    height: Tensor,
    dims: Tensor,
    rotation: Tensor,
    *,
    cell_size: float | Sequence[float],
    origin: float | Sequence[float],
    top_k: int = 500,
    velocity: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The best classes and cells of head outputs [B, ·, H, W]. The two pairs are (x, y).

    Returns:
        Boxes [B, top_k, 7] as (x, y, z, the three sides, yaw), followed by the velocity if there
        is one; scores [B, top_k], best first; and int64 labels [B, top_k].
    """
    heads = (heatmap, offset, height, dims, rotation)
    size, corner = pair(cell_size), pair(origin)
    return ops.decode_centers(*heads, cell_size=size, origin=corner, top_k=top_k, velocity=velocity)


@scripts_as("box_iou_bev")
def box_iou_bev(a: Tensor, b: Tensor) -> Tensor:
    """[N, M] from boxes [N, 5] and [M, 5], which are (x, y, length, width, yaw)."""
    return ops.box_iou_bev(a, b)


@scripts_as("nms_bev")
def nms_bev(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    *,
    padded: bool = False,
) -> Tensor:
    """The indices of the boxes [N, 5] that no better kept one of their label overlaps, best first.

    With `padded`, −1 fills them up to N, and the call does not wait for the GPU.
    """
    return ops.nms_bev(boxes, scores, iou_threshold, labels, padded=padded)


@scripts_as("nms_circle")
def nms_circle(
    centers: Tensor,
    scores: Tensor,
    radius: float,
    labels: Tensor | None = None,
    *,
    padded: bool = False,
) -> Tensor:
    """Like `nms_bev`, for `centers` [N, 2] that suppress those nearer than `radius`."""
    return ops.nms_circle(centers, scores, radius, labels, padded=padded)


def _register_fake(name: str) -> None:
    """Only Python can tell the compilers of a number of rows that depends on the data."""

    def fake(*arguments: Any, padded: bool = False) -> Any:
        results = getattr(ops, f"_meta_{name}")(*arguments, padded=padded)
        if padded:
            return results
        rows = torch.library.get_ctx().new_dynamic_size()
        return tree_map(lambda like: like.new_empty((rows, *like.shape[1:])), results)

    torch.library.register_fake(f"percept::{name}", fake)


_register_fake("voxelize")
_register_fake("nms_bev")
_register_fake("nms_circle")
