"""Pictures of flow and disparity."""

import math

import numpy as np
from torch import Tensor

from torch_percept.io._arrays import (
    UNKNOWN_ABOVE,
    as_floats,
    as_planes,
    channels_first,
    with_unknown_as,
)

# Far to near. Brightness rises all the way, so depth order survives in grey and colour blindness.
_RAMP = np.array(
    [(10, 10, 50), (50, 50, 160), (150, 60, 170), (235, 95, 95), (255, 175, 50), (255, 250, 190)]
)
# The ramp ends here and not at the maximum, so that a few stray matches cannot darken the map.
_NEAREST_PERCENTILE = 99.5

# Middlebury's wheel: red, yellow, green, cyan, blue, magenta and red, and the step of each.
_HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
_HUE_STEPS = np.array([0, 15, 21, 25, 36, 49, 55])
_WHEEL = np.stack([np.interp(range(_HUE_STEPS[-1] + 1), _HUE_STEPS, part) for part in _HUES.T])
_BEYOND_THE_WHEEL = 0.75  # the brightness of a flow that is too long


def disparity_to_image(disparity: Tensor, *, low: float = 0, high: float | None = None) -> Tensor:
    """Colours a map from dark blue to pale yellow, and black where it is unknown.

    Args:
        disparity: [H, W] or [1, H, W].
        low: The disparity that is dark blue.
        high: The one that is pale yellow; by default, the 99.5th percentile.

    Returns:
        uint8 [3, H, W], on the CPU.
    """
    values = with_unknown_as(np.nan, as_floats("disparity", disparity, [(), (1,)]))
    if high is None:
        known = values[~np.isnan(values)]
        high = max(float(np.percentile(known, _NEAREST_PERCENTILE)) if known.size else low, low + 1)
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"low must be below high, but they are {low} and {high}")
    stops = np.linspace(low, high, len(_RAMP))
    colours = np.dstack([np.interp(values, stops, ramp) for ramp in _RAMP.T])
    return channels_first(np.nan_to_num(colours).round().astype(np.uint8))


def flow_to_image(flow: Tensor, *, max_flow: float | None = None) -> Tensor:
    """Colours a flow by Middlebury's wheel: hue is direction, white is rest and black unknown.

    Args:
        flow: [2, H, W], as (x, y).
        max_flow: The length that has full saturation; by default, the longest. Longer is darker.

    Returns:
        uint8 [3, H, W], on the CPU.
    """
    if max_flow is not None and not 0 < max_flow < math.inf:
        raise ValueError(f"max_flow must be positive, but is {max_flow}")
    # On the flow's device: on the CPU, this takes longer than a GPU takes to estimate a flow.
    planes = as_planes("flow", flow, [(2,)])
    is_known = planes.abs().amax(0) <= UNKNOWN_ABOVE
    x, y = planes.where(is_known, 0)
    length = x.hypot(y)
    length /= max_flow or float(length.max()) or 1
    step = ((-y).atan2(-x) / math.pi + 1) / 2 * (_WHEEL.shape[1] - 2)
    wheel, below = planes.new_tensor(_WHEEL), step.long()
    hue = wheel[:, below].lerp_(wheel[:, below + 1], step - below)
    colours = (1 - length * (1 - hue)).where(length <= 1, _BEYOND_THE_WHEEL * hue)
    return (255 * is_known * colours).byte().cpu()
