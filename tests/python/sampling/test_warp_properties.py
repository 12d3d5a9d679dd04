"""sample_patches, warp and splat on drawn shapes, strides, types and parameters."""

import torch

import torch_percept as tp
from support import assert_close, warp_cases
from support.case import offsets
from test_properties import _guarded, check, draw, maps, pytestmark  # noqa: F401

# ruff: noqa: F811


def test_sample_patches(draw, backend):
    case = warp_cases.patches(
        "",
        **maps(draw),
        spread=draw.choice([0.3, 2, 15]),
        step=draw.choice([3, 5, 20]),
        radius=draw.pair(0, 3),
        padding=draw.choice(["zeros", "border"]),
        order=draw.choice(["yx", "xy"]),
    )
    check(case, draw, backend)


def test_warp(draw, backend):
    case = warp_cases.warp(
        "",
        **maps(draw),
        flow_size=draw.choice([None, (draw.size(20), draw.size(40))]),
        spread=draw.choice([0.3, 2, 15]),
        padding=draw.choice(["zeros", "border"]),
    )
    check(case, draw, backend)


def test_splat(draw, backend):
    normalize = draw.choice([None, None, "add", "clip", "zero"])
    rough = offsets(draw.choice([0.3, 2, 15]))
    case = warp_cases.splat(
        "",
        warp_cases.jitter(0.45) if normalize == "zero" else rough,
        **maps(draw),
        weighted=draw.random() < 0.5,
        normalize=normalize,
        eps=draw.choice([0.3, 1.1]),
    )
    check(case, draw, backend)


def test_splat_is_the_adjoint_of_warp(draw, backend):
    shape = draw.randint(1, 3), draw.size(9), draw.size(90), draw.size(600)
    a, b = torch.rand(2, *shape, dtype=torch.float64, device=backend)
    flow = offsets(draw.choice([0.3, 30]))(shape[0], *shape[2:]).to(backend)
    assert_close((tp.splat(a, flow) * b).sum(), (a * tp.warp(b, flow)).sum())
