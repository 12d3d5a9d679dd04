"""Ways of running a function that make a contender of it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor

import torch_percept as tp
from bench.case import Contender, plain


def compiled(function: Callable[..., Tensor]) -> Contender:
    def prepare(*inputs: Tensor) -> Callable[[], Tensor]:
        torch.compiler.reset()  # or the cases together would reach the limit on recompilation
        torch._functorch.config.donated_buffer = False  # the backward pass is run repeatedly
        return plain(torch.compile(function, fullgraph=True, dynamic=False))(*inputs)

    return prepare


def _inside(
    setting: Callable[[], AbstractContextManager[None]], function: Callable[..., Tensor]
) -> Contender:
    """The setting holds during the forward pass alone."""

    def run(*inputs: Tensor) -> Tensor:
        if inputs[0].requires_grad:
            raise NotImplementedError("forward only")
        with setting():
            return function(*inputs)

    return plain(run)


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def on_tier(capability: str, function: Callable[..., Tensor]) -> Contender:
    return _inside(lambda: tp.use_cpu_capability(capability), function)


def on_one_thread(function: Callable[..., Tensor]) -> Contender:
    return _inside(_one_thread, function)
