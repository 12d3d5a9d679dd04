"""Cost volumes for optical flow and stereo."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor

from torch_percept._loader import ops
from torch_percept._scripting import scripts_as_operator

IntOrPair = int | Sequence[int]


@scripts_as_operator
def sample_cost_volume(
    f1: Tensor,
    f2: Tensor,
    offset: Tensor,
    radius: IntOrPair = 4,
    *,
    dilation: int = 1,
    mode: str = "bilinear",
    scale: float = 1.0,
) -> Tensor:
    """Dot products of each pixel of `f1` with a window of `f2` around the pixel plus its offset.

    Args:
        f1: [B, C, H, W].
        f2: [B, C, H2, W2]. Reads outside it are 0.
        offset: [B, 2, H, W], as (x, y) in pixels; floating or integer.
        radius: An int or (ry, rx).
        dilation: The distance between taps.
        mode: "bilinear", or "nearest", which rounds each offset to floor(offset + 0.5).
        scale: Multiplies each sum before it is rounded to the result's type.

    Returns:
        [B, 2 ry + 1, 2 rx + 1, H, W], of the type of `f1`.
    """
    return cast(
        Tensor,
        ops.sample_cost_volume(f1, f2, offset, radius, dilation=dilation, mode=mode, scale=scale),
    )
