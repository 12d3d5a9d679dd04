"""disparity_to_depth and disparity_to_points, against the projections that they invert."""

from math import inf, nan

import pytest
import torch

import torch_percept as tp
from torch_percept._export import depth as standard


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_points_project_onto_both_images(backend, dtype):
    disparity = (80 * torch.rand(2, 21, 37)).to(backend, dtype)
    points = tp.disparity_to_points(disparity, (700, 650), 0.3, (17.5, 9), disparity_offset=4)
    depth = tp.disparity_to_depth(disparity, 700, 0.3, disparity_offset=4)
    assert points.dtype == torch.promote_types(dtype, torch.float32)
    assert depth.equal(points[..., 2])
    x, y, z = points.cpu().double().unbind(3)
    columns, rows = torch.arange(37.0), torch.arange(21.0)[:, None]
    errors = (
        700 * x / z + 17.5 - columns,
        650 * y / z + 9 - rows,
        700 * (x - 0.3) / z + 21.5 - (columns - disparity.cpu().double()),
    )
    assert max(e.abs().max() for e in errors) < (1e-12 if dtype == torch.float64 else 2e-5)


def test_what_has_no_depth(backend):
    disparity = torch.tensor([[[6, 2, 1, nan, inf, -inf]]], device=backend)
    depth = torch.tensor([[[25, inf, inf, nan, nan, nan]]])
    points = torch.tensor([[[[-0.25, -0.5, 25], *[[nan] * 3] * 5]]])
    for form in (tp, standard):
        found = (
            form.disparity_to_depth(disparity, 100, 1, disparity_offset=-2).cpu(),
            form.disparity_to_points(disparity, [100, 100], 1, [1, 2], disparity_offset=-2).cpu(),
        )
        torch.testing.assert_close(found, (depth, points), equal_nan=True)


def test_an_offset_that_nearly_cancels_keeps_its_precision(backend):
    disparity = 131.111 + torch.logspace(-4, 0, 50).view(1, 1, -1)
    depth = tp.disparity_to_depth(disparity.to(backend), 700, 0.3, disparity_offset=-131.111)
    exact = 700 * 0.3 / (disparity.double() - 131.111)
    torch.testing.assert_close(depth.cpu().double(), exact, rtol=3e-7, atol=0)


def test_vmap(device):
    def points(disparity):
        return tp.disparity_to_points(disparity, 50, 2, (1, 1))

    maps = torch.rand(3, 2, 4, 5, device=device) + 1
    assert torch.vmap(points)(maps).equal(torch.stack([points(x) for x in maps]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"disparity": torch.ones(2, 2)}, r"disparity must be \[B, H, W\]"),
        ({"disparity": torch.ones(1, 2, 2, dtype=torch.int16)}, "disparity must be float32"),
        ({"focal_length": (1, 0)}, "focal_length must be positive and finite, got 0"),
        ({"baseline": -0.5}, "baseline must be positive and finite, got -0.5"),
        ({"principal_point": (1, 2, 3)}, "principal_point must be 2 numbers"),
        ({"principal_point": (1, nan)}, "principal_point must be finite"),
        ({"disparity_offset": inf}, "disparity_offset must be finite"),
    ],
)
def test_bad_arguments(change, message):
    rig = {"focal_length": 1, "baseline": 1, "principal_point": (0, 0)}
    with pytest.raises(RuntimeError, match=f"disparity_to_points: {message}"):
        tp.disparity_to_points(**{"disparity": torch.ones(1, 2, 2), **rig, **change})
