"""Draws of triangulation."""

import torch
from torch import Tensor

from bench.case import prepared_once
from bench.sweep.draw import Call, Draw

FOCAL_LENGTH, BASELINE, CENTRE = 720.0, 0.54, (31.5, 20.25)


def _disparity(draw: Draw) -> dict[str, Tensor]:
    return {"disparity": (1 + 100 * torch.rand(draw.images(2))).to(draw.dtype)}


def _depth(disparity: Tensor) -> Tensor:
    wide = disparity if disparity.itemsize > 2 else disparity.float()
    return torch.div(_product(wide.dtype), wide)  # a number over a tensor takes two passes


@prepared_once
def _product(dtype: torch.dtype) -> Tensor:
    return torch.tensor(FOCAL_LENGTH * BASELINE, dtype=dtype, device="cpu")


@prepared_once
def _rays(height: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    x, y = (
        (torch.arange(size, dtype=dtype, device=device) - centre) / FOCAL_LENGTH
        for size, centre in zip((width, height), CENTRE, strict=True)
    )
    return torch.stack(torch.broadcast_tensors(x, y[:, None], x.new_ones(1)), 2)


def _points(disparity: Tensor) -> Tensor:
    depth = _depth(disparity)
    return depth[..., None] * _rays(*depth.shape[1:], depth.dtype, depth.device)


def disparity_to_depth(draw: Draw) -> Call:
    return Call(_disparity(draw), {"focal_length": FOCAL_LENGTH, "baseline": BASELINE}, [_depth])


def disparity_to_points(draw: Draw) -> Call:
    camera = {"focal_length": (FOCAL_LENGTH,) * 2, "baseline": BASELINE, "principal_point": CENTRE}
    return Call(_disparity(draw), camera, [_points])


DRAWS = {f.__name__: f for f in (disparity_to_depth, disparity_to_points)}
