"""Stands in for RAFT's `alt_cuda_corr`."""

import torch
from torch import Tensor

from torch_percept.compat._extensions._gradients import gradients
from torch_percept.compat.raft import AltCudaCorr

__all__ = ["backward", "forward"]


def forward(fmap1: Tensor, fmap2: Tensor, coords: Tensor, radius: int) -> list[Tensor]:
    """Unlike the original's, the result has gradients. Most models never call `backward`."""
    return list(AltCudaCorr.apply(fmap1, fmap2, coords, radius))


def backward(
    fmap1: Tensor, fmap2: Tensor, coords: Tensor, corr_grad: Tensor, radius: int
) -> list[Tensor]:
    """The gradients of the two maps, and zeros for `coords`."""
    places = coords.detach()
    maps = gradients(lambda f1, f2: forward(f1, f2, places, radius)[0], corr_grad, fmap1, fmap2)
    return [*maps, torch.zeros_like(coords)]
