"""Convex upsampling in RAFT's and IGEV's manner, and near misses."""

import pytest
import torch
import torch.nn.functional as F

from support.freeze_models import FlowLookup, compare, upsample_from_coarse, upsample_from_fine


def assert_found(outcome):
    assert outcome.operators["convex_upsample"] == 1
    assert not outcome.operators.keys() & {"im2col", "softmax", "sum"}


@pytest.mark.parametrize(
    ("sizes", "factor", "dtype"),
    [
        ((2, 2, 3, 5), 8, torch.float32),
        ((1, 1, 1, 4), 3, torch.float32),
        ((2, 3, 1, 1), 1, torch.float32),
        ((1, 2, 3, 3), 2, torch.float64),
        ((1, 2, 2, 3), 32, torch.float32),
    ],
)
def test_from_coarse(sizes, factor, dtype, device):
    flow = torch.randn(sizes, dtype=dtype)
    mask = torch.randn(sizes[0], 9 * factor**2, *sizes[2:], dtype=dtype)
    assert_found(compare(lambda *x: upsample_from_coarse(*x, factor), flow, mask, device=device))


def test_weights_in_half(device):
    inputs = torch.randn(2, 2, 3, 5), torch.randn(2, 36, 3, 5).half()
    outcome = compare(lambda x, y: upsample_from_coarse(x, y.float(), 2), *inputs, device=device)
    assert_found(outcome)


def test_with_the_neighbours_last(device):
    def model(flow, mask):
        around = F.unfold(flow, 3, padding=1).view(2, 2, 9, 1, 15).movedim(2, -1)
        return (around * mask.softmax(-1)).sum(-1, keepdim=True)

    inputs = torch.randn(2, 2, 3, 5), torch.randn(2, 1, 4, 15, 9)
    assert_found(compare(model, *inputs, device=device))


@pytest.mark.parametrize("weigh", [lambda x: x.softmax(1), torch.sigmoid])
def test_from_fine(weigh, device):
    inputs = torch.randn(2, 1, 3, 5), torch.randn(2, 9, 12, 20)
    assert_found(compare(lambda x, y: upsample_from_fine(x, weigh(y), 4), *inputs, device=device))


def weighted_sum(flow, weights, dim=2, **settings):
    around = F.unfold(flow, 3, **{"padding": 1} | settings).view(2, 2, 9, 1, 3, 5)
    return (weights * around).sum(dim)


def test_a_softmax_over_something_else_stays(device):
    inputs = torch.randn(2, 2, 3, 5), torch.randn(2, 1, 9, 4, 3, 5)
    outcome = compare(lambda x, y: weighted_sum(x, y.softmax(3)), *inputs, device=device)
    assert outcome.operators["convex_upsample"] == outcome.operators["softmax"] == 1


@pytest.mark.parametrize(
    ("weights", "settings", "reason"),
    [
        ((2, 1, 9, 4), {"padding": 2, "dilation": 2}, "its neighbours are not 3x3"),
        ((2, 1, 9, 4), {"dim": (2, 3)}, "the sum is not over the nine neighbours"),
        ((2, 2, 9, 4), {}, "its weights are not one set for each pixel"),
        ((1, 1, 9, 4), {}, "its weights are not one set for each pixel"),
        ((2, 1, 9, 2), {}, "its factors along x and y differ"),
    ],
)
def test_near_misses(weights, settings, reason, device):
    inputs = torch.randn(2, 2, 3, 5), torch.randn(*weights, 3, 5)
    outcome = compare(lambda x, y: weighted_sum(x, y, **settings), *inputs, device=device)
    assert "convex_upsample" not in outcome.operators
    assert f"upsampling left, because {reason}" in outcome.report
    assert "times" not in outcome.report


def test_boolean_weights(device):
    inputs = torch.randn(2, 2, 3, 5), torch.randn(2, 1, 9, 4, 3, 5) > 0
    assert "convex_upsample" not in compare(weighted_sum, *inputs, device=device).operators


def test_as_the_centres_of_a_lookup(device):
    def model(first, second, coords, mask):
        return FlowLookup()(first, second, upsample_from_coarse(coords, mask, 2))

    inputs = *torch.randn(2, 1, 4, 6, 8), torch.rand(1, 2, 3, 4) * 4, torch.randn(1, 36, 3, 4)
    outcome = compare(model, *inputs, device=device)
    assert_found(outcome)
    assert outcome.operators["lookup_correlation"] == 1
