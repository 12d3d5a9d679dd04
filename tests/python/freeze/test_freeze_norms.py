"""Group and instance norms with their activations and additions."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support.freeze_models import Formula, compare, randomized

NORMS = {
    "group": lambda: nn.GroupNorm(2, 6),
    "instance": lambda: nn.InstanceNorm2d(6),
    "instance with weights": lambda: nn.InstanceNorm2d(6, affine=True),
}


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("batch", [1, 2])
def test_a_residual_block_is_one_call(norm, batch, device):
    model = randomized(Formula(lambda norm, x, y: (y + F.silu(norm(x))).relu_(), NORMS[norm]()))
    outcome = compare(model, *torch.randn(2, batch, 6, 5, 7), device=device)
    assert outcome.operators == {"group_norm_act": 1}


def shared(norm, x):
    return (y := norm(x)).relu(), y


@pytest.mark.parametrize(
    ("function", "others"),
    [
        (lambda norm, x: F.leaky_relu(norm(x), 0.3), set()),
        (lambda norm, x: F.leaky_relu(norm(x), -2) + x, set()),
        (lambda norm, x: F.leaky_relu(F.leaky_relu(norm(x), 0.3) + x, 0.1), {"leaky_relu"}),
        (lambda norm, x: F.silu(norm(x).relu()), {"silu"}),
        (lambda norm, x: (norm(x) + x).relu() + x, {"add"}),
        (lambda norm, x: torch.add(norm(x), x, alpha=2), {"add"}),
        (lambda norm, x: norm(x) + x[:1], {"add", "slice"}),
        (lambda norm, x: norm(x) + x.double(), {"add", "to"}),
        (lambda norm, x: (y := norm(x)) + y, {"add"}),
        (shared, {"relu"}),
    ],
)
def test_what_is_fused_and_what_stays(function, others, device):
    model = randomized(Formula(function, nn.GroupNorm(2, 6)))
    outcome = compare(model, torch.randn(2, 6, 5, 7), device=device, coarsest=torch.float32)
    assert outcome.operators.keys() == {"group_norm_act", *others}


@pytest.mark.parametrize(
    ("norm", "sizes"),
    [
        (lambda: nn.GroupNorm(2, 6, eps=0), (3, 6)),
        (lambda: nn.InstanceNorm1d(6, affine=True), (2, 6, 5)),
        (lambda: nn.InstanceNorm2d(6, affine=True), (6, 4, 5)),
        (lambda: nn.InstanceNorm3d(6), (2, 6, 3, 4, 5)),
    ],
)
def test_other_dimensions(norm, sizes, device):
    model = randomized(nn.Sequential(norm(), nn.ReLU())).double()
    outcome = compare(model, torch.randn(sizes).double(), device=device)
    assert outcome.operators["group_norm_act"] == 1


@pytest.mark.parametrize(
    ("norm", "sizes"),
    [
        (lambda: nn.BatchNorm2d(6, track_running_stats=False), (2, 6, 4, 5)),
        (lambda: nn.InstanceNorm2d(6, track_running_stats=True), (2, 6, 4, 5)),
        (lambda: nn.GroupNorm(2, 6), (2, 6, 2, 2, 2, 3)),
        (lambda: nn.GroupNorm(2, 6), (0, 6, 2)),
    ],
)
def test_norms_that_are_not_ours(norm, sizes, device):
    outcome = compare(randomized(nn.Sequential(norm())), torch.randn(sizes), device=device)
    assert "group_norm_act" not in outcome.operators


def test_weights_that_differ_between_the_images(device):
    model = Formula(lambda norm, x: norm(x.view(1, 6, 4, 5)).view_as(x), nn.GroupNorm(6, 6))
    outcome = compare(randomized(model), torch.randn(2, 3, 4, 5), device=device)
    assert outcome.operators["reshape"] == 2


@pytest.mark.parametrize("norm", ["group", "instance"])
def test_only_an_instance_norm_removes_a_bias(norm, device):
    model = randomized(nn.Sequential(nn.Conv2d(3, 6, 3), NORMS[norm]()))
    outcome = compare(model, torch.randn(2, 3, 7, 9), device=device)
    assert ("a bias dropped" in outcome.report) == (norm == "instance")


def test_a_bias_that_the_residual_needs(device):
    layers = nn.Conv2d(3, 6, 3), nn.GroupNorm(6, 6)
    model = randomized(Formula(lambda conv, norm, x: norm(y := conv(x)) + y, *layers))
    outcome = compare(model, torch.randn(2, 3, 7, 9), device=device)
    assert outcome.operators == {"convolution": 1, "group_norm_act": 1}
