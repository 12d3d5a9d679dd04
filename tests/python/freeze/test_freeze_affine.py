"""Batch norms, scales and shifts, folded into the layer before them."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support.freeze_models import BatchNormAct, Formula, FrozenBatchNorm, compare, randomized

LAYERS = {
    "dense": (lambda: [nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4)], (2, 4, 6, 6)),
    "no bias": (lambda: [nn.Conv2d(4, 4, 3, bias=False), nn.BatchNorm2d(4, affine=False)], None),
    "grouped": (lambda: [nn.Conv2d(4, 6, 3, groups=2), nn.BatchNorm2d(6)], None),
    "transposed": (lambda: [nn.ConvTranspose2d(4, 4, 4, 2), nn.BatchNorm2d(4)], None),
    "one channel": (lambda: [nn.Conv2d(4, 1, 1), nn.BatchNorm2d(1)], None),
    "frozen": (lambda: [nn.Conv2d(4, 4, 3), FrozenBatchNorm(4)], None),
    "subclass": (lambda: [nn.Conv2d(4, 4, 3), BatchNormAct(4)], None),
    "1-D": (lambda: [nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4)], (2, 4, 6)),
    "3-D": (lambda: [nn.Conv3d(4, 4, 3), nn.BatchNorm3d(4)], (2, 4, 6, 6, 6)),
    "linear": (lambda: [nn.Linear(4, 4), nn.BatchNorm1d(4)], (4, 4)),
}


@pytest.mark.parametrize(
    ("name", "autocast"), [*((name, False) for name in LAYERS), ("dense", True), ("subclass", True)]
)
def test_batch_norms(name, autocast, device):
    layers, sizes = LAYERS[name]
    model, x = randomized(nn.Sequential(*layers())), torch.randn(sizes or (2, 4, 6, 6))
    outcome = compare(model, x, device=device, autocast=autocast)
    assert outcome.operators.keys() <= {"convolution", "linear", "silu", "to"}
    assert "folded into the weights" in outcome.report


def ramp(x, *sizes):
    return torch.arange(1, 5, device=x.device).view(sizes)


def test_a_layer_scale_of_tokens(device):
    model = Formula(lambda linear, x: (linear(x) * ramp(x, 4) - 2) / 3, nn.Linear(5, 4)).double()
    outcome = compare(model, torch.randn(2, 4, 5).double(), device=device)
    assert outcome.operators == {"linear": 1}


@pytest.mark.parametrize(
    "after",
    [
        lambda y: y * ramp(y, 4),
        lambda y: y * ramp(y, 4, 1, 1, 1),
        lambda y: y * ramp(y, 1, 1, 4, 1, 1),
        lambda y: y * ramp(y, 4, 1, 1).double(),
        lambda y: y * 1j,
        lambda y: ramp(y, 4, 1, 1) - y,
        lambda y: torch.add(y, ramp(y, 4, 1, 1), alpha=3),
        lambda y: torch.div(y, 1e3, rounding_mode="floor"),
        lambda y: (y * 2, y),
        lambda y: y.relu() * -2,
    ],
)
def test_near_misses(after, device):
    model = Formula(lambda conv, x: after(conv(x)), nn.Conv2d(3, 4, 3))
    outcome = compare(model, torch.randn(1, 3, 6, 6), device=device, coarsest=torch.float32)
    assert "folded" not in outcome.report


def test_a_grouped_transposed_convolution(device):
    model = randomized(nn.Sequential(nn.ConvTranspose2d(4, 4, 3, groups=2), nn.BatchNorm2d(4)))
    assert "folded" not in compare(model, torch.randn(2, 4, 5, 5), device=device).report


def test_weights_that_are_inputs(device):
    inputs = torch.randn(2, 3, 5, 5), torch.randn(4, 3, 3, 3)
    assert "folded" not in compare(lambda x, w: F.conv2d(x, w) * 2, *inputs, device=device).report


def test_a_scale_that_half_precision_would_lose(device):
    model = Formula(lambda linear, x: linear(x) * 2**-20, nn.Linear(16, 4)).half()
    outcome = compare(model, torch.randn(3, 16).half() * 4000, device=device)
    assert "left, because the weights' type cannot hold it" in outcome.report


def test_no_outputs(device):
    model = Formula(lambda linear, x: linear(x).view(1, 0, 4) * 2, nn.Linear(3, 4))
    assert "folded" not in compare(model, torch.randn(0, 3), device=device).report
