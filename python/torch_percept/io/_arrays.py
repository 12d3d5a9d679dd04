"""The files that are plain arrays: PFM, .flo, .npy, .npz and HDF5."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torch_percept.io._extras import require
from torch_percept.io._files import PathLike, Refusal, atomic_write, cause, check_size, first_bytes

Field = NDArray[np.float32]  # [H, W, C]

PFM_TAGS = (b"Pf", b"PF")
FLO_TAG = b"PIEH"
NETPBM_GAP = rb"(?:\s|#[^\n]*\n)+"
UNKNOWN_ABOVE = 1e9  # Middlebury's threshold

_FLO_UNKNOWN = 1e10
_FLO_HEADER = struct.Struct("<4sii")  # the tag, the width and the height
_NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PFM_HEADER = re.compile(rb"P([Ff])%b(\d+)%b(\d+)%b(%b)[ \t\r]*\n" % (*3 * [NETPBM_GAP], _NUMBER))


def as_planes(name: str, tensor: Tensor, leading: Sequence[tuple[int, ...]]) -> Tensor:
    """A caller's tensor, with any of the `leading` sizes before H and W, as float32 [C, H, W]."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, but is {type(tensor).__name__}")
    if tensor.dim() < 2 or tensor.shape[:-2] not in leading or tensor.numel() == 0:
        shapes = " or ".join(f"[{', '.join([*map(str, sizes), 'H', 'W'])}]" for sizes in leading)
        raise ValueError(f"{name} must be {shapes} and not empty, but is {list(tensor.shape)}")
    return tensor.detach().float().reshape(-1, *tensor.shape[-2:])


def as_floats(name: str, tensor: Tensor, leading: Sequence[tuple[int, ...]]) -> Field:
    return as_planes(name, tensor, leading).cpu().permute(1, 2, 0).numpy()


def channels_first(samples: NDArray[Any]) -> Tensor:
    return torch.from_numpy(samples.transpose(2, 0, 1).copy())


def with_unknown_as(mark: float, field: NDArray[Any]) -> Field:
    """A copy with `mark` throughout each pixel that has a NaN, infinite or huge component."""
    with np.errstate(over="ignore", invalid="ignore"):
        field = field.astype(np.float32)
        field[~(np.abs(field) <= UNKNOWN_ABOVE).all(axis=2)] = mark
    return field


def read_pfm(path: Path) -> Field:
    """As Middlebury and Scene Flow read it. Image libraries multiply by the header's scale."""
    header = _PFM_HEADER.match(first_bytes(path, 1024))
    if header is None or float(header[4]) == 0:
        raise Refusal("truncated or damaged PFM header")
    shape = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
    return _read_body(path, header.end(), "<f4" if float(header[4]) < 0 else ">f4", shape)[::-1]


def write_pfm(path: PathLike, field: Field) -> None:
    height, width, channels = field.shape
    with atomic_write(path) as file:
        # A negative scale means little-endian, and rows run bottom-up.
        file.write(f"{'PF' if channels == 3 else 'Pf'}\n{width} {height}\n-1.0\n".encode())
        file.write(field[::-1].astype("<f4").tobytes())


def read_flo(path: Path) -> Field:
    header = first_bytes(path, _FLO_HEADER.size)
    if not header.startswith(FLO_TAG):
        raise Refusal("a big-endian .flo file; the format is little-endian")
    if len(header) < _FLO_HEADER.size:
        raise Refusal("truncated .flo header")
    _, width, height = _FLO_HEADER.unpack(header)
    return _read_body(path, _FLO_HEADER.size, "<f4", (height, width, 2))


def write_flo(path: PathLike, field: Field) -> None:
    height, width, _ = field.shape
    with atomic_write(path) as file:
        file.write(_FLO_HEADER.pack(FLO_TAG, width, height))
        file.write(with_unknown_as(_FLO_UNKNOWN, field).astype("<f4").tobytes())


def read_npy(path: Path, channels: int) -> NDArray[Any]:
    with _parsing():  # mapped, it allocates nothing
        return _as_field(np.load(path, mmap_mode="r", allow_pickle=False), channels)


def write_npy(path: PathLike, array: NDArray[np.float32]) -> None:
    with atomic_write(path) as file:
        np.save(file, np.ascontiguousarray(array))


def read_npz(path: Path) -> NDArray[Any]:
    """VIPER's flow, whose components are the arrays u and v."""
    with _parsing(), np.load(path, allow_pickle=False) as arrays:
        return np.dstack([_as_field(_member(arrays, name), 1) for name in "uv"])


def read_hdf5(path: Path, name: str, channels: int) -> NDArray[Any]:
    h5py = require("h5py", "io")
    with _parsing(), h5py.File(path, "r") as arrays:
        return _as_field(_member(arrays, name), channels)


def _read_body(path: Path, offset: int, dtype: str, shape: tuple[int, int, int]) -> Field:
    """The float32 samples that a header promises. Only a line's end may follow them."""
    height, width, _ = shape
    check_size(width, height)
    needed, found = 4 * math.prod(shape), path.stat().st_size - offset
    with path.open("rb") as file:
        file.seek(offset + needed)
        if found < needed or file.read(3) not in (b"", b"\n", b"\r\n"):
            raise Refusal(
                f"{'truncated' if found < needed else 'damaged'}: "
                f"{width}x{height} pixels take {needed} bytes, and it has {found}"
            )
    return np.fromfile(path, dtype, math.prod(shape), offset=offset).reshape(shape)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # the parsers share no exception type
        raise Refusal(f"truncated, damaged or not plain numbers ({cause(error)})") from error


def _member(arrays: Any, name: str) -> Any:
    if name not in arrays:
        raise Refusal(f"has no array '{name}', but {list(arrays)}")
    return arrays[name]


def _as_field(array: Any, channels: int) -> NDArray[Any]:
    """[H, W, channels], from an array that may have its channels first, and a batch of one."""
    if array.dtype.kind not in "fiu":
        raise Refusal(f"holds {array.dtype}, not real numbers")
    shape = array.shape[1:] if array.ndim == 4 and len(array) == 1 else array.shape
    shape = (*shape, 1) if len(shape) == 2 and channels == 1 else shape
    if len(shape) != 3 or channels not in (shape[0], shape[2]):
        wanted = "[H, W]" if channels == 1 else f"[H, W, {channels}] or [{channels}, H, W]"
        raise Refusal(f"holds an array of shape {list(array.shape)}; expected {wanted}")
    axes = (0, 1, 2) if shape[2] == channels else (1, 2, 0)
    check_size(shape[axes[1]], shape[axes[0]])
    return np.asarray(array).reshape(shape).transpose(axes)
