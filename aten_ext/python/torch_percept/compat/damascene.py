"""Replaces Damascene's Python module. The detector is `torch_percept.gpb`."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import torch_percept as tp

__all__ = ["damascene"]


def _sigmoid(strength: torch.Tensor) -> torch.Tensor:
    scaled = (1.2 * strength).clamp(0, 1)
    return (((10.7998 * scaled - 2.6433).sigmoid() - 0.0667) / 0.9333).clamp(0, 1)


def damascene(
    image: NDArray[Any], device_num: int = 0
) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.float32]]:
    """Borders [H, W], textons [H, W] and orientations [8, W, H] of an RGB image [H, W, 3].

    The image is uint8, or floating in [0, 1]. Without a GPU, the CPU is used.
    """
    image = np.asarray(image)
    if image.ndim != 3 or image.shape[2] != 3:
        raise ValueError(f"image must be [H, W, 3], got shape {image.shape}")
    if image.dtype != np.uint8 and image.dtype.kind != "f":
        raise ValueError(f"image must be uint8 or floating, got {image.dtype}")
    device = "cpu"
    if tp.cuda_available():
        if not 0 <= device_num < torch.cuda.device_count():
            last = torch.cuda.device_count() - 1
            raise ValueError(f"device_num must be from 0 to {last}, got {device_num}")
        device = f"cuda:{device_num}"
    # A copy, since torch takes neither negative strides nor read-only memory.
    planes = np.array(
        image.transpose(2, 0, 1), np.uint8 if image.dtype == np.uint8 else np.float32, order="C"
    )
    found = tp.gpb(torch.from_numpy(planes).to(device), sigmoid=False)
    oriented = found.oriented[[(3 - k) % 8 for k in range(8)]].mT.contiguous()
    return (
        _sigmoid(found.thin).cpu().numpy(),
        found.textons.cpu().numpy(),
        _sigmoid(oriented).cpu().numpy(),
    )
