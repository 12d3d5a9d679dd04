"""Optical flow."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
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
)

_FLO_TAG = b"PIEH"
_FLO_HEADER = struct.Struct("<4sii")  # the tag, the width and the height
_FLO_UNKNOWN = 1e10
_KITTI_STEPS = 64  # in a pixel
_KITTI_ZERO = 2**15


def read_flow(path: PathLike) -> Tensor:
    """Reads Middlebury's .flo, KITTI's PNG, Scene Flow's PFM or .npy, whatever the file's name.

    Returns:
        float32 [2, H, W], in pixels, as (x, y). Both are NaN where the flow is unknown.
    """
    with reading(path) as source:
        return _arrays.channels_first(with_unknown_as(np.nan, _read(source)))


def write_flow(path: PathLike, flow: Tensor) -> None:
    """Writes a flow's values. For a picture of them, see `flow_to_image`.

    Args:
        path: Its extension picks the format: .flo, .png (KITTI's), .pfm, or .npy of [H, W, 2].
        flow: [2, H, W], in pixels, as (x, y). What is not finite is stored as unknown.
    """
    extension = extension_of(path, (".flo", ".png", ".pfm", ".npy"))
    field = with_unknown_as(np.nan, _arrays.as_floats("flow", flow, [(2,)]))
    if extension == ".npy":
        _arrays.write_npy(path, field)
    elif extension == ".pfm":
        _arrays.write_pfm(path, np.pad(field, [(0, 0), (0, 0), (0, 1)]))
    else:
        with atomic_write(path) as file:
            file.write(_as_flo(field) if extension == ".flo" else _as_kitti(field))


def _read(path: Path) -> NDArray[Any]:
    start = first_bytes(path, _FLO_HEADER.size)
    if start.startswith(_FLO_TAG):
        if len(start) < _FLO_HEADER.size:
            raise Refusal("truncated .flo header")
        _, width, height = _FLO_HEADER.unpack(start)
        return _arrays.read_body(path, _FLO_HEADER.size, "<f4", (height, width, 2))
    if start.startswith(_arrays.NPY_TAG):
        return _arrays.read_npy(path, 2)
    if start.startswith(_arrays.PFM_TAGS):
        field = _arrays.read_pfm(path)
        if field.shape[2] == 1:
            raise Refusal("a PFM file of one channel, such as a disparity map; a flow has three")
        return field[..., :2]
    if start.startswith(b"\x89PNG"):
        return _from_kitti(decode(path).colour)
    if start.startswith(_FLO_TAG[::-1]):
        raise Refusal("a big-endian .flo file; the format is little-endian")
    raise Refusal("not a flow; expected .flo, KITTI's PNG, PFM or .npy")


def _from_kitti(samples: NDArray[Any]) -> NDArray[Any]:
    if samples.dtype != np.uint16 or samples.shape[2] != 3:
        kind = f"{8 * samples.itemsize}-bit {'colour' if samples.shape[2] == 3 else 'grey'}"
        raise Refusal(f"a picture in {kind}; KITTI's flow is a 16-bit colour PNG")
    if samples[..., 0].max() <= 1 < samples[..., 2].max():
        raise Refusal("its channels are reversed, as OpenCV orders them; KITTI's are u, v, valid")
    flow = (samples[..., :2].astype(np.float32) - _KITTI_ZERO) / _KITTI_STEPS
    return np.where(samples[..., 2:] > 0, flow, np.nan)


def _as_flo(field: Field) -> bytes:
    height, width, _ = field.shape
    body = with_unknown_as(_FLO_UNKNOWN, field).astype("<f4").tobytes()
    return _FLO_HEADER.pack(_FLO_TAG, width, height) + body


def _as_kitti(field: Field) -> bytes:
    is_known = ~np.isnan(field[..., :1])
    stored = np.where(is_known, np.rint(field * _KITTI_STEPS) + _KITTI_ZERO, 0)
    if stored.min() < 0 or stored.max() >= 2**16:
        raise Refusal(
            f"KITTI's PNG holds less than {_KITTI_ZERO // _KITTI_STEPS} pixels each way, "
            f"and the flow reaches {np.nanmax(np.abs(field)):g}; use .flo or .npy"
        )
    return deep_png(np.dstack([stored, is_known]).astype(np.uint16))
