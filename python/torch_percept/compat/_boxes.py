"""Between the box conventions of other libraries and ours."""

import math

import torch
from torch import Tensor
from torch.nn import functional

import torch_percept as tp
from torch_percept._export.decomposing import is_onnx_export


def check_columns(boxes: Tensor, count: int) -> None:
    if boxes.dim() != 2 or boxes.size(1) != count:
        raise ValueError(f"boxes must be [N, {count}], got shape {list(boxes.shape)}")


def from_above(boxes: Tensor) -> Tensor:
    """[N, 7] as [N, 5]."""
    check_columns(boxes, 7)
    return torch.cat([boxes[:, :2], boxes[:, 3:5], boxes[:, 6:]], 1)


def unturned(boxes: Tensor) -> Tensor:
    """[N, 4] or [N, 5] as [N, 5] with the yaw 0."""
    return functional.pad(boxes[:, :4], (0, 1))


def from_corners(boxes: Tensor, offset: int = 0) -> Tensor:
    """(x1, y1, x2, y2, ...) as (x, y, length, width, ...), in float64 so as not to round."""
    exact = boxes.double()
    low, high = exact[:, :2], exact[:, 2:4] + offset
    return torch.cat([(low + high) / 2, high - low, exact[:, 4:]], 1)


def aligned_iou(a: Tensor, b: Tensor) -> Tensor:
    """[N] from two lists [N, 5], as boxes of one height."""
    solids = (
        torch.cat(
            [x[:, :2], torch.ones_like(x[:, :1]), x[:, 2:4], torch.ones_like(x[:, :1]), x[:, 4:]], 1
        )
        for x in (a, b)
    )
    return tp.box_iou_3d(*solids, aligned=True)[:, 0]


def common_area(a: Tensor, b: Tensor, aligned: bool = False) -> Tensor:
    """In float64, of boxes [N, 5] and [M, 5]: [N, M], or [N] of each row's pair."""
    a, b = a.detach().double(), b.detach().double()
    iou = aligned_iou(a, b) if aligned else tp.box_iou_bev(a, b)
    first, second = a[:, 2] * a[:, 3], b[:, 2] * b[:, 3]
    both = (first if aligned else first[:, None]) + second
    return torch.where(iou > 0, both * iou / (1 + iou), 0)  # a box may not be finite


def among_the_best(boxes: Tensor, scores: Tensor, threshold: float, count: int | None) -> Tensor:
    """`nms_bev` of the `count` best, among which a NaN score counts as −∞ too."""
    if count is None:
        return tp.nms_bev(boxes, scores, threshold)
    keys = scores.masked_fill(scores.isnan(), -math.inf)
    if is_onnx_export():  # neither exporter knows `stable`, and ONNX's sort always is
        order = keys.argsort(descending=True)
    else:
        order = keys.argsort(descending=True, stable=True)
    if torch.compiler.is_compiling():  # a slice would tie the graph to one side of `count`
        best = order[torch.arange(torch.sym_min(order.size(0), count), device=order.device)]
    else:
        best = order[:count]
    return best[tp.nms_bev(boxes[best], scores[best], threshold)]
