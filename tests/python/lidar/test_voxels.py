"""From points to a canvas."""

from functools import cache

import numpy as np
import pytest
import torch

import torch_percept as tp
from support import TOLERANCE, assert_close
from support import lidar_reference as reference

PILLARS = (0.2, 0.2, 8), (-51.2, -51.2, -5, 51.2, 51.2, 3)
VOXELS = (0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1)


def cloud(count, features=4, spread=6.0):
    return torch.randn(count, features) * torch.tensor([spread, spread, 1, *[1] * (features - 3)])


def on_cell_borders():
    """Where a division and a product with the reciprocal disagree."""
    x = torch.arange(-260, 260) * 0.2
    x = torch.cat([x, x.nextafter(x + 1), x.nextafter(x - 1), torch.tensor([-51.2, 51.2, -0.0])])
    z = torch.tensor([-5.0, 3, 0, 2.9999998]).repeat(len(x))[: len(x)]
    return torch.stack([x, x.flip(0), z], 1)


def with_bad_values():
    points = cloud(4000, spread=1)
    bad = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e38, -1e20])
    return torch.where(torch.rand_like(points) < 0.1, bad[torch.randint(5, points.shape)], points)


CLOUDS = {
    "pillars": (lambda: cloud(50_000, 5), *PILLARS, 20, 40_000),
    "too many voxels": (lambda: cloud(50_000, spread=2), *PILLARS, 5, 700),
    "sparse grid": (lambda: cloud(20_000, 3, 0.3), *VOXELS, 2, 2000),
    "vast grid": (
        lambda: cloud(999, 9).repeat(3, 1),
        (1e-3,) * 3,
        (-500,) * 3 + (500,) * 3,
        2,
        5000,
    ),
    "one pillar": (lambda: torch.rand(10_000, 4) / 10 + 0.01, *PILLARS, 3000, 1),
    "one point": (lambda: torch.zeros(1, 40), *PILLARS, 1, 3),
    "none in range": (lambda: cloud(500) + 1000, *PILLARS, 4, 10),
    "empty": (lambda: cloud(0), *PILLARS, 4, 10),
    "borders": (on_cell_borders, *PILLARS, 4, 2000),
    "not finite": (with_bad_values, *PILLARS, 8, 2000),
    "range is no multiple": (
        lambda: cloud(3000, spread=1),
        (0.7, 0.3, 1),
        (-1, -1, -1, 1, 1, 1.4),
        9,
        99,
    ),
    "two million": (lambda: cloud(2_000_000, spread=20), *PILLARS, 10, 60_000),
}


@cache
def case(name):
    make, *settings = CLOUDS[name]
    points = make()
    return points, settings, reference.voxelize(points, *settings)


def assert_identical(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        assert a.dtype == b.dtype
        assert torch.equal(a.cpu().view(torch.int32), b.view(torch.int32))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.long] if name == "two million" else [])
        for name in CLOUDS
    ],
)
def test_voxels_are_those_of_a_sequential_loop(backend, name):
    points, settings, expected = case(name)
    assert_identical(tp.voxelize(points.to(backend), *settings), expected)
    padded, found = tp.voxelize(points.to(backend), *settings, padded=True), len(expected[0])
    assert [len(x) for x in padded] == [settings[-1]] * 3
    assert_identical([x[:found] for x in padded], expected)
    assert all((x[found:] == value).all() for x, value in zip(padded, (0, -1, 0), strict=True))


def test_memory_follows_the_points(device):
    voxels, *_ = tp.voxelize(cloud(100).to(device), *VOXELS, 5, 2**31 - 1)
    assert voxels.untyped_storage().nbytes() == voxels.nbytes


def test_the_grid_may_be_given_as_arrays():
    points, (size, limits, *counts), expected = case("too many voxels")
    assert_identical(tp.voxelize(points, np.float32(size), torch.tensor(limits), *counts), expected)


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize(("features", "max_points"), [(3, 1), (5, 20), (40, 70)])
def test_pillar_features(backend, dtype, features, max_points):
    voxels, coords, counts = tp.voxelize(
        cloud(3000, features, 0.3), *PILLARS, max_points, 150, padded=True
    )
    voxels = voxels.to(dtype).masked_fill(voxels == 0, torch.nan)  # the padding is not read
    expected = reference.pillar_features(voxels, coords, counts, *PILLARS)
    actual = tp.pillar_features(*(x.to(backend) for x in (voxels, coords, counts)), *PILLARS)
    assert actual.dtype == dtype
    assert_close(actual, expected)
    from_the_mean = slice(features, features + 3)
    on_the_cpu = tp.pillar_features(voxels, coords, counts, *PILLARS)
    assert torch.equal(actual.cpu()[..., from_the_mean], on_the_cpu[..., from_the_mean])
    assert not actual.cpu()[expected == 0].any()


def test_pillar_features_far_from_the_origin(device):
    grid = (0.5, 0.5, 4), (40_000, 0, 0, 40_002, 2, 4)
    pillars = tp.voxelize(torch.rand(300, 3) * 2 + torch.tensor([40_000, 0, 0]), *grid, 32, 16)
    actual = tp.pillar_features(*(x.to(device) for x in pillars), *grid)
    assert_close(actual[..., 3:], reference.pillar_features(*pillars, *grid)[..., 3:])


def test_pillar_features_clamps_counts_and_takes_a_batch_column(device):
    voxels, coords = torch.rand(2, 3, 4, device=device), torch.randint(9, (2, 4), device=device)
    wild, tame = (torch.tensor(counts, device=device) for counts in ([-5, 2**32], [0, 3]))
    expected = tp.pillar_features(voxels, coords[:, 1:], tame, *PILLARS)
    assert torch.equal(tp.pillar_features(voxels, coords, wild, *PILLARS), expected)


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize(
    ("channels", "grid"), [(64, (48, 56)), (3, (7, 5)), (21, (1, 2051)), (8, (1, 1))]
)
def test_scatter_and_its_gradient(backend, dtype, channels, grid):
    coords = torch.stack([torch.randint(-1, size + 1, (300,)) for size in (2, 1, *grid)], 1)
    coords[::7] = coords[3]
    coords[5, 3] += 2**32
    features = torch.randn(300, channels, dtype=dtype, requires_grad=True)
    expected = reference.scatter_pillars(features, coords, 2, grid)
    actual = tp.scatter_pillars(features.to(backend), coords.to(backend), 2, grid).cpu()
    assert torch.equal(actual, expected)
    for grad in (torch.randn_like(actual), torch.ones((), dtype=dtype).expand_as(actual)):
        grads = (
            torch.autograd.grad(x, features, grad, retain_graph=True)[0] for x in (actual, expected)
        )
        assert torch.equal(*grads)


@pytest.mark.parametrize("grid", [(256, 256), (255, 257)])
def test_scatter_onto_a_canvas_larger_than_the_cache(backend, grid):
    features, coords = (
        torch.randn(200, 70),
        torch.randint(255, (200, 4)) * torch.tensor([0, 0, 1, 1]),
    )
    actual = tp.scatter_pillars(features.to(backend), coords.to(backend), 1, grid)
    assert torch.equal(actual.cpu(), reference.scatter_pillars(features, coords, 1, grid))


def test_scatter_trains_under_torch_compile(device):
    features = torch.randn(9, 4, device=device, dtype=torch.float64, requires_grad=True)
    coords = torch.randint(3, (9, 4), device=device)
    assert torch.autograd.gradcheck(lambda x: tp.scatter_pillars(x, coords, 2, (3, 4)), features)
    torch.library.opcheck(torch.ops.percept.scatter_pillars, (features, coords, 2, (3, 4)))


POINTS, CELLS = torch.rand(6, 4), torch.zeros(6, 4, dtype=torch.int32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: tp.voxelize(POINTS.double(), *PILLARS, 1, 1),
            "points must be float32, got Double",
        ),
        (lambda: tp.voxelize(POINTS[:, :2], *PILLARS, 1, 1), "at least x, y and z"),
        (lambda: tp.voxelize(POINTS, (1, 1), PILLARS[1], 1, 1), "voxel_size must be 3 numbers"),
        (lambda: tp.voxelize(POINTS, (1, 0, 1), PILLARS[1], 1, 1), "voxel_size must be positive"),
        (
            lambda: tp.voxelize(POINTS, (1, 1, 1), (0, 0, 0, 1, -1, 1), 1, 1),
            "cells along y, got -1",
        ),
        (lambda: tp.voxelize(POINTS, (1e-9, 1, 1), PILLARS[1], 1, 1), "1048576 cells along x"),
        (lambda: tp.voxelize(POINTS, (1, 1, 1), (0, 0, torch.nan, 1, 1, 1), 1, 1), "along z"),
        (lambda: tp.voxelize(POINTS, *PILLARS, 0, 1), "max_points must be from 1"),
        (lambda: tp.voxelize(POINTS, *PILLARS, 1, -1), "max_voxels must be from 1"),
        (
            lambda: tp.pillar_features(POINTS[None], CELLS, CELLS[0], *PILLARS),
            "coords must have the length",
        ),
        (lambda: tp.scatter_pillars(POINTS, CELLS[:, 1:], 1, (2, 2)), "the columns b, z, y and x"),
        (lambda: tp.scatter_pillars(POINTS, POINTS, 1, (2, 2)), "coords must be int8.*got Float"),
        (lambda: tp.scatter_pillars(POINTS, CELLS, -1, (2, 2)), "batch_size must be from 0"),
        (lambda: tp.scatter_pillars(POINTS, CELLS, 1, (2, 2**40)), "grid_size must be from 0"),
    ],
)
def test_names_what_is_wrong(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
