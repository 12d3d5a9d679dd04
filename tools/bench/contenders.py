"""Ways of running a function that make a contender of it."""

from collections.abc import Callable

import torch
from torch import Tensor

import torch_percept as tp
from bench.case import Contender, plain


def compiled(function: Callable[..., Tensor]) -> Contender:
    def prepare(*inputs: Tensor) -> Callable[[], Tensor]:
        torch.compiler.reset()  # or the cases together would reach the limit on recompilation
        return plain(torch.compile(function, fullgraph=True, dynamic=False))(*inputs)

    return prepare


def on_tier(capability: str, function: Callable[..., Tensor]) -> Contender:
    def run(*inputs: Tensor) -> Tensor:
        with tp.use_cpu_capability(capability):
            return function(*inputs)

    return plain(run)


def on_one_thread(function: Callable[..., Tensor]) -> Contender:
    def run(*inputs: Tensor) -> Tensor:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return function(*inputs)
        finally:
            torch.set_num_threads(threads)

    return plain(run)
