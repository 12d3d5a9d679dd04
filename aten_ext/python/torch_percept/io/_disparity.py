"""Disparity maps."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torch_percept.io import _arrays
from torch_percept.io._arrays import Field, with_unknown_as
from torch_percept.io._codecs import decode, deep_png
from torch_percept.io._files import (
    PathLike,
    Refusal,
    atomic_write,
    extension_of,
    first_bytes,
    reading,
    writing,
)
from torch_percept.io._images import write_image

_KITTI_SCALE = 256


def read_disparity(path: PathLike, *, scale: float | None = None) -> Tensor:
    """Reads PFM, .npy, KITTI's 16-bit PNG, Middlebury's 8-bit images, or an image of floats.

    Args:
        path: Recognised by its contents.
        scale: The stored value of one pixel of disparity. An 8-bit image does not record it, so it
            must be given. Otherwise it is 256 for a 16-bit image, and 1.

    Returns:
        float32 [H, W], in pixels, and NaN where the disparity is unknown.
    """
    _check_scale(scale)
    with reading(path) as source:
        field, usual_scale = _read(source)
        if field.shape[2] > 1 and not np.array_equal(field[..., :2], field[..., 1:], True):
            raise Refusal("its channels differ, as in a coloured picture or a flow; expected one")
        scale = scale or usual_scale
        if scale is None:
            raise Refusal("an 8-bit disparity map needs its scale, the grey levels in one pixel")
        return _arrays.channels_first(with_unknown_as(np.nan, field[..., :1]))[0] / scale


def write_disparity(path: PathLike, disparity: Tensor, *, scale: float | None = None) -> None:
    """Writes a map's values. For a picture of them, see `disparity_to_image`.

    Args:
        path: Its extension picks the format: .pfm, .npy or .png (KITTI's).
        disparity: [H, W] or [1, H, W], in pixels. What is not finite is stored as unknown.
        scale: Writes Middlebury's 8-bit .png or .pgm instead, with so many grey levels a pixel.
    """
    _check_scale(scale)
    extension = extension_of(path, (".png", ".pgm") if scale else (".pfm", ".npy", ".png"))
    field = with_unknown_as(np.nan, _arrays.as_floats("disparity", disparity, [(), (1,)]))
    if scale:
        with writing(path):
            levels = _quantised(field, scale, np.uint8)
        write_image(path, torch.from_numpy(levels[..., 0]))
    elif extension == ".png":
        with atomic_write(path) as file:
            file.write(deep_png(_quantised(field, _KITTI_SCALE, np.uint16)))
    elif extension == ".pfm":
        _arrays.write_pfm(path, with_unknown_as(np.inf, field))
    else:
        _arrays.write_npy(path, field[..., 0])


def _check_scale(scale: float | None) -> None:
    if scale is not None and not 0 < scale < math.inf:
        raise ValueError(f"scale must be positive, but is {scale}")


def _read(path: Path) -> tuple[NDArray[Any], float | None]:
    """The stored values, and the scale that such a file usually has."""
    start = first_bytes(path, len(_arrays.NPY_TAG))
    if start == _arrays.NPY_TAG:
        return _arrays.read_npy(path, 1), 1
    if start.startswith(_arrays.PFM_TAGS):
        return _arrays.read_pfm(path), 1
    if start.startswith(b"PIEH"):
        raise Refusal("a .flo file of optical flow, not a disparity map")
    samples = decode(path).colour
    if samples.dtype not in (np.uint8, np.uint16):
        return samples, 1
    known = np.where(samples > 0, samples, np.float32(np.nan))
    return known, _KITTI_SCALE if samples.dtype == np.uint16 else None


def _quantised(field: Field, scale: float, dtype: type[np.unsignedinteger[Any]]) -> NDArray[Any]:
    levels, top = np.rint(np.nan_to_num(field) * scale), np.iinfo(dtype).max
    if levels.min() < 0 or levels.max() > top:
        raise Refusal(
            f"this format holds disparities from 0 to {top / scale:g}, and the map has "
            f"{np.nanmin(field):g} to {np.nanmax(field):g}; use .pfm or .npy"
        )
    # 0 means unknown, so a known value is at least 1, as in KITTI's devkit.
    return np.where(np.isnan(field), 0, levels.clip(min=1)).astype(dtype)
