"""The part of a convolution that is the same in every update."""

import pytest
import torch
from torch import nn

from support.freeze_models import Formula, compare


def updates(conv, state, context, more):
    for _ in range(3):
        state = conv(torch.cat([context, state, more], 1)).tanh()
    return state


def inputs(*sizes, channels=(4, 6, 2)):
    return [torch.randn(2, count, *sizes) for count in channels]


@pytest.mark.parametrize(
    ("conv", "sizes", "autocast"),
    [
        (lambda: nn.Conv2d(12, 4, 3, padding=1), (5, 7), False),
        (lambda: nn.Conv2d(12, 4, 3, padding=1), (5, 7), True),
        (lambda: nn.Conv1d(12, 4, 3, padding=2, dilation=2, bias=False), (7,), False),
        (lambda: nn.Conv3d(12, 4, 1), (2, 3, 4), False),
    ],
)
def test_the_context_is_convolved_once(conv, sizes, autocast, device):
    outcome = compare(Formula(updates, conv()), *inputs(*sizes), device=device, autocast=autocast)
    assert "8 of a convolution's 12 input channels computed once (3 times)" in outcome.report
    assert outcome.operators["convolution"] == 4


def moving(conv, state, context, more):
    state = conv(torch.cat([context, state, more], 1)).tanh()
    return conv(torch.cat([more, context, state], 1))


@pytest.mark.parametrize(
    ("function", "conv", "channels"),
    [
        (updates, lambda: nn.Conv2d(12, 4, 1, groups=2), (4, 6, 2)),
        (updates, lambda: nn.ConvTranspose2d(12, 4, 1), (4, 6, 2)),
        (updates, lambda: nn.Conv2d(6, 4, 1), (4, 1, 1)),
        (moving, lambda: nn.Conv2d(20, 4, 1), (4, 8, 8)),
    ],
)
def test_near_misses(function, conv, channels, device):
    outcome = compare(Formula(function, conv()), *inputs(5, 7, channels=channels), device=device)
    assert "computed once" not in outcome.report
