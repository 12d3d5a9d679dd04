"""Changing to a frozen model in the middle of a run, once that pays."""

import time

import torch
from torch import Tensor, nn

import torch_percept as tp

from .errors import report

# Freezing costs some seconds. It saves most of the time on a GPU, and a small part on a CPU.
_WORTHWHILE_SECONDS = {"cuda": 20, "cpu": 60}
_TIMED_CALLS = 2  # of a size, before any decision: the first one includes warming up


class FreezingModel:
    """Calls `model`, and freezes it for a size if the calls that are to come would take long."""

    def __init__(self, model: nn.Module, calls: int) -> None:
        self._model, self._calls_to_go = model, calls
        self._frozen: nn.Module | None = None
        self._frozen_sizes: set[torch.Size] = set()
        self._can_freeze = True
        self._timed: dict[torch.Size, tuple[int, float]] = {}  # calls, and the quickest's seconds

    def __call__(self, image: Tensor, *others: object) -> Tensor:
        is_worthwhile = self._seconds_to_go(image.shape) > _WORTHWHILE_SECONDS[image.device.type]
        self._calls_to_go -= 1
        if self._can_freeze and (is_worthwhile or image.shape in self._frozen_sizes):
            try:
                self._frozen = self._frozen or tp.freeze(self._model)
                self._frozen_sizes.add(image.shape)
                return self._frozen(image, *others)
            except tp.FreezeError as error:
                self._can_freeze = False
                report(f"warning: going on without freezing the model: {error}")
        return self._time(image, *others)

    def _seconds_to_go(self, size: torch.Size) -> float:
        calls, seconds = self._timed.get(size, (0, 0))
        if calls < _TIMED_CALLS:
            return 0
        # Among several sizes, one is expected to come as often again as it has come.
        return seconds * (
            self._calls_to_go if len(self._timed) == 1 else min(self._calls_to_go, calls)
        )

    def _time(self, image: Tensor, *others: object) -> Tensor:
        start = time.perf_counter()
        result = self._model(image, *others)
        if image.is_cuda:
            torch.cuda.synchronize(image.device)
        seconds = time.perf_counter() - start
        calls, quickest = self._timed.get(image.shape, (0, seconds))
        self._timed[image.shape] = calls + 1, min(quickest, seconds)
        return result
