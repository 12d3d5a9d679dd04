"""Stands in for OpenPCDet's `roiaware_pool3d_cuda`: points in boxes, but not the pooling."""

import torch
from torch import Tensor

import torch_percept as tp

__all__ = ["points_in_boxes_cpu", "points_in_boxes_gpu"]

# How far beyond its four sides a box reaches in each of the original's functions, in metres.
_CPU_MARGIN, _GPU_MARGIN = 1e-2, 1e-5


def _widened(boxes: Tensor, margin: float) -> Tensor:
    wide = boxes.detach().to(torch.float64, copy=True)
    wide[..., 3:5] += 2 * margin
    return wide


def points_in_boxes_gpu(boxes: Tensor, pts: Tensor, box_idx_of_points: Tensor) -> int:
    """Writes each point's first box into [B, P]. A point in none keeps the caller's value."""
    found = tp.points_in_boxes(pts, _widened(boxes, _GPU_MARGIN)).view_as(box_idx_of_points)
    box_idx_of_points.copy_(torch.where(found < 0, box_idx_of_points, found))
    return 1


def points_in_boxes_cpu(boxes: Tensor, pts: Tensor, pts_indices: Tensor) -> int:
    """Fills [N, P] with 1 where a box holds a point, and 0 elsewhere."""
    wide = _widened(boxes, _CPU_MARGIN)
    # Most of a scan is in no box. The rest is tried with each box as a batch item.
    held = (tp.points_in_boxes(pts[None], wide[None])[0] >= 0).nonzero()[:, 0]
    found = tp.points_in_boxes(pts[held].expand(len(boxes), -1, -1), wide[:, None])
    pts_indices.view(len(boxes), len(pts)).zero_()[:, held] = found + 1
    return 1
