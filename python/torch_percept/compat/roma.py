"""Replaces the `local_correlation.py` of RoMa and RoMa v2, and so their `local_corr` extension."""

import math

import torch
from torch import Tensor

from torch_percept._export.sizes import surely, with_held_channels
from torch_percept._loader import ops
from torch_percept.compat._types import at_least_float32
from torch_percept.compat._windows import pixels, taps

__all__ = ["local_correlation"]


def _times(points: Tensor, x: float, y: float) -> Tensor:
    return torch.stack([points[:, 0] * x, points[:, 1] * y], 1)


def local_correlation(
    feature0: Tensor,
    feature1: Tensor,
    local_radius: int,
    warp: Tensor | None = None,
    scale_factor: Tensor | None = None,
    padding_mode: str = "zeros",
    sample_mode: str = "bilinear",
    *,
    use_custom_corr: bool = False,
    flow: Tensor | None = None,
) -> Tensor:
    """Scaled products [B, (2 radius + 1)², H, W], with y slowest. Only `feature0` gets a gradient.

    Args:
        warp: [B, 2, H, W], from -1 at one edge of `feature1` to 1 at the other. By default each
            pixel's own place. Earlier versions call it `flow`.
        scale_factor: Only RoMa v2 passes it, and its `warp` is [B, H, W, 2]. As there, the value
            has no effect.
        use_custom_corr: Makes the result float32, as the extension's is.
    """
    if sample_mode not in ("bilinear", "nearest"):
        raise ValueError(f"sample_mode must be 'bilinear' or 'nearest', got {sample_mode!r}")
    (height, width), radius = feature1.shape[2:], local_radius
    is_alike = surely(feature0.size(2) == height) and surely(feature0.size(3) == width)
    step = (1, 1) if is_alike else (width / feature0.size(3), height / feature0.size(2))
    warp = flow if warp is None else warp
    if warp is None:
        centres = _times(pixels(feature0) + 0.5, *step) - 0.5
    else:
        warp = warp if scale_factor is None else warp.permute(0, 3, 1, 2)
        centres = _times(at_least_float32(warp.detach()) + 1, width / 2, height / 2) - 0.5
    if not is_alike:  # the taps are a pixel of feature0 apart
        centres, radius = centres[:, None] + _times(taps(radius, radius, centres), *step), 0
    feature0, channels = with_held_channels(feature0)
    volume = ops.lookup_correlation(
        feature0,
        [feature1.detach()],
        centres.round() if sample_mode == "nearest" else centres,
        [radius, radius],
        padding=padding_mode,
        scale=1 / math.sqrt(channels),
        narrow=False,
    )
    return volume.to(torch.float32 if use_custom_corr else feature0.dtype)
