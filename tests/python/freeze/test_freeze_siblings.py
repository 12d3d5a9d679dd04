"""Convolutions of one input, made one."""

import pytest
import torch
from torch import nn

from support.freeze_models import Formula, GatedUnit, compare


def gates(*convs_and_input):
    *convs, x = convs_and_input
    return [conv(x).sigmoid() for conv in convs]


@pytest.mark.parametrize("autocast", [False, True])
def test_a_recurrent_units_gates(autocast, device):
    outcome = compare(
        GatedUnit(4, 4), *torch.randn(2, 2, 4, 5, 7), device=device, autocast=autocast
    )
    assert outcome.operators["convolution"] == 2


def test_three_widths_with_and_without_a_bias(device):
    convs = nn.Conv1d(4, 3, 3, 2), nn.Conv1d(4, 1, 3, 2, bias=False), nn.Conv1d(4, 5, 3, 2)
    outcome = compare(Formula(gates, *convs), torch.randn(2, 4, 9), device=device)
    assert "3 convolutions of one input made one" in outcome.report
    assert outcome.operators["convolution"] == 1


@pytest.mark.parametrize(
    "convs",
    [
        lambda: (nn.Conv2d(4, 4, 3), nn.Conv2d(4, 4, 3, padding=1)),
        lambda: (nn.Conv2d(4, 4, (1, 3)), nn.Conv2d(4, 4, (3, 1))),
        lambda: (nn.Conv2d(4, 4, 3, groups=2), nn.Conv2d(4, 4, 3, groups=2)),
        lambda: (nn.ConvTranspose2d(4, 4, 3), nn.ConvTranspose2d(4, 4, 3)),
        lambda: (nn.Conv2d(4, 4, 3), nn.Sequential(nn.Conv2d(4, 4, 3), nn.ReLU())),
    ],
)
def test_near_misses(convs, device):
    outcome = compare(Formula(gates, *convs()), torch.randn(2, 4, 5, 7), device=device)
    assert outcome.operators["convolution"] == 2
