"""From a file's samples to what a viewer sees, in [0, 1]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from torch_percept.io._codecs import Picture

Samples = NDArray[np.float32]

_SENSOR_WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_NO_DATA = (-999, -9999, -32767, -32768, -99999, -999999, -(2**31), 2**31 - 1, 2**32 - 1)
_HUGE = 1e30  # no measurement; other marks of missing data are near the limits of float32
_RARE = 1000  # at most one sample in so many can be a stray
_STRAY_DISTANCE = 4  # times the span of the others
_FAINT = 16  # data that span less than this part of their range are stretched
_BACKGROUNDS = np.linspace(0, 1, 5)


def visible(picture: Picture, background: float | None) -> Samples:
    if picture.alpha is None:
        return _to_unit_range(picture.colour, picture.colour)
    opaque = np.iinfo(picture.alpha.dtype).max if picture.alpha.dtype.kind in "iu" else 1
    alpha = np.nan_to_num(picture.alpha.astype(np.float32) / np.float32(opaque)).clip(0, 1)
    colour = _to_unit_range(picture.colour, picture.colour[alpha[..., 0] > 0])
    if alpha.min() == 1:
        return colour
    if not picture.is_premultiplied:
        colour *= alpha
    if background is None:
        background = _contrasting_grey(colour, alpha[..., 0])
    return (colour + np.float32(background) * (1 - alpha)).clip(0, 1)


def _to_unit_range(samples: NDArray[Any], shown: NDArray[Any]) -> Samples:
    """Scales `samples` to suit those that are `shown`."""
    if samples.dtype == np.uint8:
        return samples / np.float32(255)
    if samples.dtype == np.uint16:
        return (samples / np.float32(_sensor_white(shown))).clip(0, 1)
    real = np.promote_types(samples.dtype, np.float32)
    black, white = _range_of(shown.astype(real, copy=False).ravel())
    clipped = np.nan_to_num(samples.astype(real), nan=black).clip(black, white)
    return ((clipped - black) / (white - black)).astype(np.float32).clip(0, 1)


def _sensor_white(samples: NDArray[np.uint16]) -> int:
    """Cameras store 10, 12 or 14 bits in 16, and may mark dead pixels with the highest value."""
    is_marked = samples == _SENSOR_WHITES[-1]
    if np.count_nonzero(is_marked) > samples.size // _RARE + samples.shape[-1]:
        return _SENSOR_WHITES[-1]
    highest = samples.max(initial=0, where=~is_marked)
    return next(white for white in _SENSOR_WHITES if highest <= white)


def _range_of(samples: NDArray[Any]) -> tuple[float, float]:
    """Floats and wide or signed integers have no agreed black and white."""
    samples = samples[np.abs(samples) < _HUGE]  # nor NaN
    while samples.size and (marks := {samples.min(), samples.max()}.intersection(_NO_DATA)):
        samples = samples[samples != marks.pop()]
    if samples.size == 0:
        return 0, 1

    rare = samples.size // _RARE + 1
    if samples.size > 4 * rare:
        low, high = np.partition(samples, [rare, -1 - rare])[[rare, -1 - rare]]
        if reach := _STRAY_DISTANCE * (high - low):
            samples = samples[(samples >= low - reach) & (samples <= high + reach)]

    low, high = float(samples.min()), float(samples.max())
    black, white = min(low, 0), max(high, 1)
    return (low, high) if 0 < _FAINT * (high - low) < white - black else (black, white)


def _contrasting_grey(premultiplied: Samples, alpha: Samples) -> float:
    """The background against which the most of the outline shows."""
    solid = alpha > alpha.max() / 2
    around = np.pad(solid, 1, mode="edge")
    inner = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
    rim = solid & ~inner
    greys = premultiplied[rim].mean(axis=1) / alpha[rim]
    # By the logarithm, losing a part of the outline costs more than weakening all of it.
    scores = [np.log(np.abs(greys - level) + 0.02).sum() for level in _BACKGROUNDS]
    return float(_BACKGROUNDS[np.argmax(scores)])
