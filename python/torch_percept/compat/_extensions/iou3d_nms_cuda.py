"""Stands in for OpenPCDet's `iou3d_nms_cuda`. Boxes are [N, 7], and results go into a tensor."""

from collections.abc import Callable

from torch import Tensor

from torch_percept.compat import iou3d_nms_utils
from torch_percept.compat._boxes import aligned_iou, common_area, from_above

__all__ = [
    "boxes_aligned_iou_bev_cpu",
    "boxes_aligned_overlap_bev_gpu",
    "boxes_iou_bev_cpu",
    "boxes_iou_bev_gpu",
    "boxes_overlap_bev_gpu",
    "nms_gpu",
    "nms_normal_gpu",
    "paired_boxes_overlap_bev_gpu",
]


def _fill(out: Tensor, values: Tensor) -> int:
    out.copy_(values.view_as(out))
    return 1


def boxes_iou_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, ans_iou: Tensor) -> int:
    return _fill(ans_iou, iou3d_nms_utils.boxes_iou_bev(boxes_a, boxes_b))


def boxes_aligned_iou_bev_cpu(boxes_a: Tensor, boxes_b: Tensor, ans_iou: Tensor) -> int:
    return _fill(ans_iou, aligned_iou(from_above(boxes_a.detach()), from_above(boxes_b.detach())))


def boxes_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, ans_overlap: Tensor) -> int:
    return _fill(ans_overlap, common_area(from_above(boxes_a), from_above(boxes_b)))


def boxes_aligned_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, ans_overlap: Tensor) -> int:
    return _fill(ans_overlap, common_area(from_above(boxes_a), from_above(boxes_b), aligned=True))


boxes_iou_bev_cpu = boxes_iou_bev_gpu
paired_boxes_overlap_bev_gpu = boxes_aligned_overlap_bev_gpu


def _suppress(
    nms: Callable[..., tuple[Tensor, None]], boxes: Tensor, keep: Tensor, threshold: float
) -> int:
    """The boxes come best first, which equal scores preserve. `keep` is on the CPU."""
    kept, _ = nms(boxes, boxes.new_ones(len(boxes)), threshold)
    keep[: len(kept)] = kept
    return len(kept)


def nms_gpu(boxes: Tensor, keep: Tensor, nms_overlap_thresh: float) -> int:
    return _suppress(iou3d_nms_utils.nms_gpu, boxes, keep, nms_overlap_thresh)


def nms_normal_gpu(boxes: Tensor, keep: Tensor, nms_overlap_thresh: float) -> int:
    return _suppress(iou3d_nms_utils.nms_normal_gpu, boxes, keep, nms_overlap_thresh)
