"""grid_sample at positions in pixels, which most plain formulations are made of."""

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.case import prepared_once

Pair = tuple[int, int]  # (y, x)


@prepared_once
def _normalised(
    span: Pair, first: Pair, size: Pair, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """A lattice [*span, 2] in a map of `size`, from -1 to 1, and a pixel's width and height."""
    y, x = (torch.arange(f, f + n, device=device) for f, n in zip(first, span, strict=True))
    pixel = 2 / torch.tensor(size[::-1], dtype=dtype, device=device)
    return (torch.stack(torch.meshgrid(x, y, indexing="xy"), 2).to(dtype) + 0.5) * pixel - 1, pixel


def flow_grid(flow: Tensor, image: Tensor) -> Tensor:
    """[B, H, W, 2]: each pixel moved by `flow` [B, 2, H, W]."""
    base, pixel = _normalised(flow.shape[2:], (0, 0), image.shape[-2:], flow.dtype, flow.device)
    return torch.addcmul(base, flow.permute(0, 2, 3, 1), pixel)


def window_grid(centres: Tensor, radius: Pair, image: Tensor, stride: float = 1) -> Tensor:
    """[..., K y, K x, 2]: the taps around `centres` [..., 2] over `stride`."""
    span, first = (2 * radius[0] + 1, 2 * radius[1] + 1), (-radius[0], -radius[1])
    taps, pixel = _normalised(span, first, image.shape[-2:], centres.dtype, centres.device)
    return torch.addcmul(taps, centres[..., None, None, :], pixel, value=1 / stride)


def sample(image: Tensor, grid: Tensor, padding: str = "zeros") -> Tensor:
    """In the grid's type, as under autocast: half precision cannot tell the pixels apart."""
    if image.dtype == grid.dtype:
        return F.grid_sample(image, grid, padding_mode=padding, align_corners=False)
    return sample(image.to(grid.dtype), grid, padding).to(image.dtype)
