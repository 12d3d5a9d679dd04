"""Ways of running a function that make a contender of it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor

import torch_percept as tp
from bench.case import COMPILED, EAGER, Contender, plain
from torch_percept._freeze.device.capture import timing_convolutions

ONE_THREAD = "ours, one thread"


@cache
def compile_once(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    torch._functorch.config.donated_buffer = False  # the backward pass is run repeatedly
    return torch.compile(function, fullgraph=True, dynamic=False)


def compiled(function: Callable[..., Tensor]) -> Contender:
    return lambda *inputs: plain(compile_once(function))(*inputs)


def in_pytorch(function: Callable[..., Tensor]) -> dict[str, Contender]:
    return {EAGER: plain(function), COMPILED: compiled(function)}


def forward_only(
    contender: Contender, setting: Callable[[], AbstractContextManager[None]] = nullcontext
) -> Contender:
    """It sits out the backward rows. The setting holds during each call."""

    def prepare(*inputs: Tensor) -> Callable[[], Tensor]:
        if inputs[0].requires_grad:
            raise NotImplementedError("forward only")
        work = contender(*inputs)

        def run() -> Tensor:
            with setting():
                return work()

        return run

    return prepare


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def on_tier(capability: str, contender: Contender) -> Contender:
    return forward_only(contender, lambda: tp.use_cpu_capability(capability))


def with_timed_convolutions(contender: Contender) -> Contender:
    return forward_only(contender, timing_convolutions)


def on_one_thread(contender: Contender) -> Contender:
    return forward_only(contender, _one_thread)
