"""Stands in for RAFT-Stereo's `corr_sampler`."""

from torch import Tensor

from torch_percept.compat._extensions._gradients import gradients
from torch_percept.compat.raft_stereo import CorrSampler

__all__ = ["backward", "forward"]


def forward(volume: Tensor, coords: Tensor, radius: int) -> list[Tensor]:
    return [CorrSampler.apply(volume, coords, radius)]


def backward(volume: Tensor, coords: Tensor, corr_grad: Tensor, radius: int) -> list[Tensor]:
    """The gradient of `volume`."""
    return list(gradients(lambda x: CorrSampler.apply(x, coords, radius), corr_grad, volume))
