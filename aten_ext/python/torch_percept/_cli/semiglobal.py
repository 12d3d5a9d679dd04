"""Semi-global aggregation (Hirschmüller) of a cost volume along rows and columns."""

import torch
from torch import Tensor

# Penalties, in units of matching cost: 0 for identical patches and 1 for unrelated ones.
_SLANT_PENALTY = 1.0  # for neighbours one pixel of disparity apart
_JUMP_PENALTY = 8.0  # for any larger step
# Depth edges tend to lie on image edges: a brightness step of this size halves the jump penalty.
_EDGE_CONTRAST = 0.1


def aggregate(cost: Tensor, guide: Tensor) -> Tensor:
    """Sum, for each entry of `cost` [D, H, W], its cheapest paths from the four borders.

    `guide` [H, W] is the image at unit variance. Two more volumes are alive at the peak.
    """
    # Walking along rows in place would touch one float of every cache line.
    columns = cost.permute(2, 0, 1).contiguous()
    total = torch.zeros_like(columns)
    _sweep(columns, guide.T, total)
    del columns
    total = total.permute(1, 2, 0).contiguous()
    _sweep(cost.transpose(0, 1), guide, total.transpose(0, 1))
    return total


def _sweep(cost: Tensor, guide: Tensor, total: Tensor) -> None:
    """Add to `total` the path costs along the first axis of `cost` [N, D, M], from both ends."""
    edges = guide.diff(dim=0, prepend=guide[:1], append=guide[-1:]).abs()
    jump = (_JUMP_PENALTY / (1 + edges / _EDGE_CONTRAST)).clamp(min=_SLANT_PENALTY)
    # The two directions advance as one batch, since a GPU's time goes on launches here.
    jumps = torch.stack([jump[:-1], jump[1:].flip(0)], dim=1).unsqueeze(2)
    paths = cost.new_zeros(2, *cost.shape[1:])
    forward, backward = paths
    above, below = paths[:, 1:], paths[:, :-1]
    for step, penalty in enumerate(jumps):
        paths -= paths.amin(dim=1, keepdim=True)
        slanted = paths + _SLANT_PENALTY
        paths.clamp_(max=penalty)
        above.clamp_(max=slanted[:, :-1])
        below.clamp_(max=slanted[:, 1:])
        forward += cost[step]
        backward += cost[-1 - step]
        total[step].add_(forward)
        total[-1 - step].add_(backward)
