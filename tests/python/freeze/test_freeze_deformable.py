"""Deformable attention from `grid_sample`, and near misses."""

import pytest
import torch
import torch.nn.functional as F

from support.freeze_models import compare

SIZES = [(5, 7), (3, 4), (1, 2)]


def attend(
    value, locations, logits, points=(2, 2, 2), join="stack", weigh=None, dim=-1, **settings
):
    """value [B, S, G, D], locations [B, Q, G, P, 2] and logits [B, Q, G, P]."""
    levels = value.split([h * w for h, w in SIZES], 1)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1).split(points, 2)
    samples = [
        F.grid_sample(
            level.permute(0, 2, 3, 1).flatten(0, 1).unflatten(2, size),
            grid,
            **{"align_corners": False} | settings,
        )
        for level, size, grid in zip(levels, SIZES, grids, strict=True)
    ]
    taps = torch.stack(samples, 3).flatten(3) if join == "stack" else torch.cat(samples, 3)
    weights = (weigh or (lambda x: x.softmax(-1)))(logits).transpose(1, 2).flatten(0, 1)[:, None]
    out = (weights * taps).sum(dim)
    return (out, samples[0]) if join == "kept" else out


def inputs(batch=2, heads=3, dtype=torch.float32):
    value, logits = torch.randn(batch, 49, heads, 8), torch.randn(batch, 11, heads, 6)
    return [x.to(dtype) for x in (value, 1.4 * torch.rand(batch, 11, heads, 6, 2) - 0.2, logits)]


@pytest.mark.parametrize(("batch", "heads"), [(2, 3), (1, 4), (3, 1)])
@pytest.mark.parametrize("form", [{}, {"join": "cat", "points": (1, 3, 2)}], ids=["stack", "cat"])
def test_it_is_found_without_copies(device, batch, heads, form):
    outcome = compare(lambda *x: attend(*x, **form), *inputs(batch, heads), device=device)
    assert outcome.operators["deformable_attention"] == 1
    assert not outcome.operators.keys() & {"grid_sampler_2d", "softmax", "cat"}


@pytest.mark.parametrize(
    "weigh",
    [torch.sigmoid, lambda x: x.softmax(2), lambda x: x.unflatten(3, (3, 2)).softmax(4).flatten(3)],
)
def test_other_weights_are_taken_as_they_are(device, weigh):
    outcome = compare(
        lambda *x: attend(*x, weigh=weigh), *inputs(dtype=torch.float64), device=device
    )
    assert outcome.operators["deformable_attention"] == 1


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ({"padding_mode": "border"}, "with zeros outside"),
        ({"mode": "nearest"}, "not bilinear"),
        ({"align_corners": True}, "without aligned corners"),
        ({"dim": 2}, "the sum is not over the points"),
        ({"join": "kept"}, "another user"),
    ],
)
def test_a_near_miss_is_left(device, form, reason):
    outcome = compare(lambda *x: attend(*x, **form), *inputs(), device=device)
    assert outcome.operators["grid_sampler_2d"] == 3
    assert reason in outcome.report
