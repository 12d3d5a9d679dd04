"""The plain arrays in PFM and .npy files, which hold flow and disparity alike."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torch_percept.io._files import PathLike, Refusal, atomic_write, cause, check_size, first_bytes

Field = NDArray[np.float32]  # [H, W, C]

PFM_TAGS = (b"Pf", b"PF")
NPY_TAG = b"\x93NUMPY"

_UNKNOWN_ABOVE = 1e9  # Middlebury's threshold
_GAP = rb"(?:\s|#[^\n]*\n)+"
_NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PFM_HEADER = re.compile(rb"P([Ff])%b(\d+)%b(\d+)%b(%b)[ \t\r]*\n" % (_GAP, _GAP, _GAP, _NUMBER))


def as_floats(name: str, tensor: Tensor, leading: Sequence[tuple[int, ...]]) -> Field:
    """A caller's tensor, which may have any of the `leading` sizes before H and W."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, but is {type(tensor).__name__}")
    if tensor.dim() < 2 or tensor.shape[:-2] not in leading or tensor.numel() == 0:
        shapes = " or ".join(f"[{', '.join([*map(str, sizes), 'H', 'W'])}]" for sizes in leading)
        raise ValueError(f"{name} must be {shapes} and not empty, but is {list(tensor.shape)}")
    planes = tensor.detach().to("cpu", torch.float32).reshape(-1, *tensor.shape[-2:])
    return planes.permute(1, 2, 0).numpy()


def channels_first(samples: NDArray[Any]) -> Tensor:
    return torch.from_numpy(samples.transpose(2, 0, 1).copy())


def with_unknown_as(mark: float, field: NDArray[Any]) -> Field:
    """A copy with `mark` throughout each pixel that has a NaN, infinite or huge component."""
    with np.errstate(over="ignore", invalid="ignore"):
        field = field.astype(np.float32)
        field[~(np.abs(field) <= _UNKNOWN_ABOVE).all(axis=2)] = mark
    return field


def read_body(path: Path, offset: int, dtype: str, shape: tuple[int, int, int]) -> Field:
    """The float32 samples that a header promises, which must be the rest of the file."""
    height, width, _ = shape
    check_size(width, height)
    needed, found = 4 * math.prod(shape), path.stat().st_size - offset
    if found != needed:
        raise Refusal(
            f"{'truncated' if found < needed else 'damaged'}: "
            f"{width}x{height} pixels take {needed} bytes, and it has {found}"
        )
    return np.fromfile(path, dtype, offset=offset).reshape(shape)


def read_pfm(path: Path) -> Field:
    """As Middlebury and Scene Flow read it. Image libraries multiply by the header's scale."""
    header = _PFM_HEADER.match(first_bytes(path, 1024))
    if header is None or float(header[4]) == 0:
        raise Refusal("truncated or damaged PFM header")
    shape = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
    return read_body(path, header.end(), "<f4" if float(header[4]) < 0 else ">f4", shape)[::-1]


def write_pfm(path: PathLike, field: Field) -> None:
    height, width, channels = field.shape
    with atomic_write(path) as file:
        # A negative scale means little-endian, and rows run bottom-up.
        file.write(f"{'PF' if channels == 3 else 'Pf'}\n{width} {height}\n-1.0\n".encode())
        file.write(field[::-1].astype("<f4").tobytes())


def read_npy(path: Path, channels: int) -> NDArray[Any]:
    """[H, W, channels]. The file may have its channels first, and a batch of one."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)  # mapped, it allocates nothing
    except Exception as error:  # a header is parsed as Python, and fails in many ways
        raise Refusal(f"truncated, damaged or not plain numbers ({cause(error)})") from error
    if array.dtype.kind not in "fiu":
        raise Refusal(f"holds {array.dtype}, not real numbers")
    field = array[0] if array.ndim == 4 and len(array) == 1 else array
    field = field[..., None] if field.ndim == 2 and channels == 1 else field
    if field.ndim != 3 or channels not in (field.shape[0], field.shape[2]):
        wanted = "[H, W]" if channels == 1 else f"[H, W, {channels}] or [{channels}, H, W]"
        raise Refusal(f"holds an array of shape {list(array.shape)}; expected {wanted}")
    field = field if field.shape[2] == channels else field.transpose(1, 2, 0)
    check_size(field.shape[1], field.shape[0])
    return np.asarray(field)


def write_npy(path: PathLike, array: NDArray[np.float32]) -> None:
    with atomic_write(path) as file:
        np.save(file, np.ascontiguousarray(array))
