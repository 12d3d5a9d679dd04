"""A forward and backward pass of torchvision's RAFT under autocast, after `tp.accelerate`."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torchvision.models.optical_flow import raft_large

import torch_percept as tp
from bench.case import COMPILED, EAGER, OURS, Job, Race


def _race(device: str = "cuda", shape: tuple[int, ...] = (6, 3, 368, 768)) -> Race:
    model, images = raft_large().to(device), 2 * torch.rand(2, *shape, device=device) - 1

    def step(form: Callable[..., Any]) -> None:
        with torch.autocast(device):
            flows = form(*images)
        torch.stack([flow.abs().mean() for flow in flows]).sum().backward()

    forms: dict[str, Callable[..., Any]] = {
        OURS: tp.accelerate(deepcopy(model)),
        COMPILED: torch.compile(deepcopy(model)),
        EAGER: model,
    }
    return Race(shape, {name: partial(step, form) for name, form in forms.items()})


CASES = [Job("raft_large, training", "cuda", "autocast", _race)]
