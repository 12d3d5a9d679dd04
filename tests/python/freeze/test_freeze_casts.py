"""Casts that cancel, casts that must stay, and operators that run in half precision."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support.freeze_models import Formula, compare, randomized


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x.float().half(),
        lambda x: x.double().mT.reshape(4, -1)[1:].float().half(),
        lambda x: torch.cat([x.float(), x.flip(0)]).half(),
        lambda x: F.avg_pool2d(x.float().relu(), 2).half(),
        lambda x: x.float().softmax(-1).half(),
    ],
)
def test_no_cast_is_left(model, device):
    assert "to" not in compare(model, torch.randn(2, 4, 4, 6).half(), device=device).operators


@pytest.mark.parametrize("norm", [lambda: nn.GroupNorm(2, 4), lambda: nn.LayerNorm(6)])
def test_norms_in_half(norm, device):
    model = randomized(Formula(lambda norm, x: norm(x.float()).relu().half(), norm()))
    outcome = compare(model, torch.randn(2, 4, 4, 6).half(), device=device)
    assert "computed in float16" in outcome.report
    assert "to" not in outcome.operators


def also_wide(x):
    return (y := x.half().float().softmax(-1)).half(), y


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x.half().float(),
        lambda x: x.bfloat16().half(),
        lambda x: x.int().float(),
        lambda x: x.bool().float(),
        lambda x: x.to(torch.float8_e5m2).mT.float(),
        lambda x: (x.half().float() * 1e4).square().log1p().half(),
        also_wide,
    ],
)
def test_casts_that_change_values_stay(model, device):
    outcome = compare(model, torch.randn(4, 6) * 3, device=device)
    assert outcome.operators["to"] >= 2
    assert "computed in" not in outcome.report


def test_pooled_sums_that_half_precision_cannot_hold(device):
    def model(x):
        sums = F.avg_pool2d(x.float(), 2, divisor_override=1)
        return F.avg_pool2d(sums, 2, divisor_override=64).half()

    outcome = compare(model, torch.full((1, 1, 4, 4), 3e4).half(), device=device)
    assert "computed in" not in outcome.report
