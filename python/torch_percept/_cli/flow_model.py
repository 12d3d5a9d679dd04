"""Flow between two images of any size, and where it cannot be trusted."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

import torch_percept as tp

from .images import to_grey

_MULTIPLE = 8  # between the images and RAFT's features
_SMALLEST = 128  # below this, the coarsest level of its pyramid would hold next to nothing

# The forward-backward check as in UnFlow, on squared lengths.
_RELATIVE_SLACK = 0.01
_ABSOLUTE_SLACK = 0.5


class LastFlow(nn.Module):
    """RAFT without the flows of its earlier updates, which a frozen model then does not make."""

    def __init__(self, raft: nn.Module) -> None:
        super().__init__()
        self.raft = raft

    def forward(self, first: Tensor, second: Tensor, updates: int) -> Tensor:
        return self.raft(first, second, updates)[-1]


@torch.inference_mode()
def estimate(model: Callable[..., Tensor], first: Tensor, second: Tensor, updates: int) -> Tensor:
    """The flow [2, H, W] from `first` to `second`, which are [1 or 3, H, W] in [0, 1]."""
    _, height, width = first.shape
    (top, bottom), (left, right) = _margins(height), _margins(width)
    if len(first) != len(second):  # or colour would be matched against grey
        first, second = to_grey(first), to_grey(second)
    pair = [
        functional.pad(2 * image.expand(1, 3, -1, -1) - 1, (left, right, top, bottom), "replicate")
        for image in (first, second)
    ]
    return model(*pair, updates)[0, :, top : top + height, left : left + width]


def occluded(forward: Tensor, backward: Tensor) -> Tensor:
    """[H, W]: the pixels that leave the picture, or that the backward flow does not bring back."""
    back = tp.warp(backward[None], forward[None], padding="border")[0]
    slack = _RELATIVE_SLACK * (forward.square() + back.square()).sum(0) + _ABSOLUTE_SLACK
    _, height, width = forward.shape
    x = forward[0] + torch.arange(width, device=forward.device)
    y = forward[1] + torch.arange(height, device=forward.device)[:, None]
    leaves = (x < -0.5) | (x > width - 0.5) | (y < -0.5) | (y > height - 0.5)
    return leaves | ((forward + back).square().sum(0) > slack)


def _margins(size: int) -> tuple[int, int]:
    extra = max(-size % _MULTIPLE, _SMALLEST - size)
    return extra // 2, extra - extra // 2
