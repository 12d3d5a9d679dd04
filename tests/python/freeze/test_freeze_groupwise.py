"""Loops that fill a group-wise cost volume, and near misses."""

import pytest
import torch
import torch.nn.functional as F

from support.freeze_models import compare, groupwise_loop


def stacked(left, right, reduce=torch.mean, shift=lambda d: d, pad=lambda d: (d, 0)):
    planes = []
    for d in range(3):
        products = right[..., d - shift(d) : 9 - shift(d)] * left[..., d:]
        planes.append(F.pad(reduce(products.unflatten(1, (3, -1)), 2), pad(d)))
    return torch.stack(planes, 2)


@pytest.mark.parametrize(
    "model",
    [groupwise_loop, stacked, lambda x, _: groupwise_loop(x, x), lambda x, y: stacked(y, x)],
)
@pytest.mark.parametrize("batch", [1, 2])
def test_found(model, batch, device):
    outcome = compare(model, *torch.randn(2, batch, 6, 5, 9), device=device)
    assert outcome.operators == {"groupwise_cost_volume": 1}


@pytest.mark.parametrize(
    "model",
    [
        lambda *x: groupwise_loop(*x, fill=1.0),
        lambda *x: stacked(*x, reduce=torch.amax),
        lambda *x: stacked(*x, shift=lambda d: 0),
        lambda *x: stacked(*x, pad=lambda d: (0, d)),
        lambda x, y: groupwise_loop(x, y[:, :1]),
    ],
)
def test_near_misses(model, device):
    outcome = compare(model, *torch.randn(2, 2, 6, 5, 9), device=device)
    assert "groupwise_cost_volume" not in outcome.operators
