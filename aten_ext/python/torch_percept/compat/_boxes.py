"""Between the box conventions of other libraries and ours."""

import torch
from torch import Tensor

import torch_percept as tp


def from_above(boxes: Tensor) -> Tensor:
    """[N, 7] as [N, 5]."""
    if boxes.dim() != 2 or boxes.size(1) != 7:
        raise ValueError(f"boxes must be [N, 7], got shape {list(boxes.shape)}")
    return torch.cat([boxes[:, :2], boxes[:, 3:5], boxes[:, 6:]], 1)


def aligned_iou(a: Tensor, b: Tensor) -> Tensor:
    """[N] from two lists [N, 5], as boxes of one height."""
    solids = (
        torch.cat(
            [x[:, :2], torch.ones_like(x[:, :1]), x[:, 2:4], torch.ones_like(x[:, :1]), x[:, 4:]], 1
        )
        for x in (a, b)
    )
    return tp.box_iou_3d(*solids, aligned=True)[:, 0]


def among_the_best(boxes: Tensor, scores: Tensor, threshold: float, count: int | None) -> Tensor:
    """`nms_bev` of the `count` best."""
    if count is None or count >= len(scores):
        return tp.nms_bev(boxes, scores, threshold)
    best = scores.argsort(descending=True, stable=True)[:count]
    return best[tp.nms_bev(boxes[best], scores[best], threshold)]
