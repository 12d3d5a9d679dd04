"""The offset fields that lookups are timed on."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pixel_grid(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """[1, 2, H, W] of (x, y)."""
    x, y = (torch.arange(n, device=device, dtype=torch.float32) for n in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))[None]


def smooth(batch: int, height: int, width: int) -> Tensor:
    """Gaussian noise of sigma = 4 pixels on a grid 16 times coarser, upsampled bilinearly."""
    coarse = 4 * torch.randn(batch, 2, -(-height // 16), -(-width // 16))
    return F.interpolate(coarse, (height, width), mode="bilinear")


def scattered(batch: int, height: int, width: int) -> Tensor:
    """Each pixel looks somewhere else, uniformly over the image."""
    extent = torch.tensor([width - 1, height - 1]).view(1, 2, 1, 1)
    return torch.rand(batch, 2, height, width) * extent - pixel_grid(height, width)
