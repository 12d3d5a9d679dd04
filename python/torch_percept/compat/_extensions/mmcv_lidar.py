"""The functions of `mmcv._ext` for points and rotated boxes."""

from collections.abc import Callable

import torch
from torch import Tensor

import torch_percept as tp
from torch_percept.compat import _mmcv_lidar as drop_ins
from torch_percept.compat._boxes import common_area, from_above
from torch_percept.compat._extensions._gradients import gradients
from torch_percept.compat._missing import refuse


def _grid(voxel_size: Tensor, coors_range: Tensor, dims: int) -> tuple[list[float], list[float]]:
    if dims != 3:
        refuse(f"mmcv._ext's voxels with NDim={dims}")
    return voxel_size.tolist(), coors_range.tolist()


def hard_voxelize_forward(
    points: Tensor,
    voxel_size: Tensor,
    coors_range: Tensor,
    voxels: Tensor,
    coors: Tensor,
    num_points_per_voxel: Tensor,
    voxel_num: Tensor,
    max_points: int,
    max_voxels: int,
    NDim: int,
    deterministic: bool,
) -> None:
    grid = _grid(voxel_size, coors_range, NDim)
    results = drop_ins.voxelization(points, *grid, max_points, max_voxels)
    for out, result in zip((voxels, coors, num_points_per_voxel), results, strict=True):
        out[: len(result)] = result
    voxel_num.fill_(len(results[0]))


def dynamic_voxelize_forward(
    points: Tensor, voxel_size: Tensor, coors_range: Tensor, coors: Tensor, NDim: int
) -> None:
    cells = drop_ins.voxelization(points, *_grid(voxel_size, coors_range, NDim), -1, -1)
    assert isinstance(cells, Tensor)
    coors.copy_(cells)


def dynamic_point_to_voxel_forward(feats: Tensor, coors: Tensor, reduce_type: str) -> list[Tensor]:
    """The voxels' features and coordinates, each point's voxel, and each voxel's count."""
    reduced, cells, owners = tp.reduce_voxels(feats.detach(), coors, reduce_type)
    counts = owners.new_zeros(len(cells) + 1).index_add_(0, owners + 1, torch.ones_like(owners))
    return [reduced, cells, owners.int(), counts[1:].int()]


def dynamic_point_to_voxel_backward(
    grad_feats: Tensor,
    grad_reduced_feats: Tensor,
    feats: Tensor,
    reduced_feats: Tensor,
    coors_idx: Tensor,
    reduce_count: Tensor,
    reduce_type: str,
) -> None:
    def reduce(x: Tensor) -> Tensor:
        return drop_ins.dynamic_scatter(x, coors_idx[:, None], reduce_type)[0]

    grad_feats.copy_(gradients(reduce, grad_reduced_feats, feats)[0])


def box_iou_rotated(
    boxes1: Tensor, boxes2: Tensor, ious: Tensor, mode_flag: int, aligned: bool
) -> None:
    mode = ("iou", "iof")[mode_flag]
    ious.copy_(drop_ins.box_iou_rotated(boxes1, boxes2, mode, aligned).view_as(ious))


def iou3d_boxes_overlap_bev_forward(boxes_a: Tensor, boxes_b: Tensor, ans_iou: Tensor) -> None:
    """Despite the name, these are areas."""
    ans_iou.copy_(common_area(from_above(boxes_a), from_above(boxes_b)))


def _suppress(
    nms: Callable[..., Tensor], boxes: Tensor, keep: Tensor, count: Tensor, threshold: float
) -> None:
    """The boxes come best first, which equal scores preserve."""
    kept = nms(boxes, boxes.new_ones(len(boxes)), threshold)
    keep[: len(kept)] = kept
    count.fill_(len(kept))


def iou3d_nms3d_forward(
    boxes: Tensor, keep: Tensor, num_out: Tensor, nms_overlap_thresh: float
) -> None:
    _suppress(drop_ins.nms3d, boxes, keep, num_out, nms_overlap_thresh)


def iou3d_nms3d_normal_forward(
    boxes: Tensor, keep: Tensor, num_out: Tensor, nms_overlap_thresh: float
) -> None:
    _suppress(drop_ins.nms3d_normal, boxes, keep, num_out, nms_overlap_thresh)


def nms_rotated(
    dets: Tensor,
    scores: Tensor,
    order: Tensor,
    dets_sorted: Tensor,
    labels: Tensor,
    iou_threshold: float,
    multi_label: int,
) -> Tensor:
    """As in the original, the labels have no effect."""
    _, kept = drop_ins.nms_rotated(dets[:, :5], scores, iou_threshold)
    return order if kept is None else kept


def points_in_boxes_part_forward(
    boxes_tensor: Tensor, pts_tensor: Tensor, box_idx_of_points_tensor: Tensor
) -> None:
    box_idx_of_points_tensor.copy_(drop_ins.points_in_boxes_part(pts_tensor, boxes_tensor))


def points_in_boxes_all_forward(
    boxes_tensor: Tensor, pts_tensor: Tensor, box_idx_of_points_tensor: Tensor
) -> None:
    box_idx_of_points_tensor.copy_(drop_ins.points_in_boxes_all(pts_tensor, boxes_tensor))


def points_in_boxes_cpu_forward(
    boxes_tensor: Tensor, pts_tensor: Tensor, pts_indices_tensor: Tensor
) -> None:
    """Of one cloud, with a row for each box."""
    found = drop_ins.points_in_boxes_all(pts_tensor[None], boxes_tensor[None])
    pts_indices_tensor.copy_(found[0].T)
