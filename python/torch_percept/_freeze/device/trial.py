"""Finds by timing whether a short graph gains from being tuned for the CPU.

Few layers may not repay the changes of layout at the two ends, and on a small map oneDNN's call
costs more than PyTorch's whole convolution.
"""

import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TypeVar

import torch
from torch import Tensor

from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import is_variable

MOST_NODES = 100
_LEAST_ROUNDS, _MOST_ROUNDS = 2, 16  # the first warms up
_SECONDS = 0.1

Form = TypeVar("Form", bound=Callable[[Sequence[Tensor]], object])


def is_needed(graph: Graph, inputs: Sequence[Tensor]) -> bool:
    if torch.are_deterministic_algorithms_enabled() or not inputs:
        return False
    nodes = [x for x in graph.fx.nodes if x.op == "call_function" and is_variable(x)]
    values = [*inputs, *(x.meta["val"] for x in nodes)]
    return len(nodes) <= MOST_NODES and all(x.is_cpu for x in values if isinstance(x, Tensor))


def fastest(forms: Sequence[Form], inputs: Sequence[Tensor]) -> Form:
    least, end = [math.inf] * len(forms), perf_counter() + _SECONDS
    for done in range(_MOST_ROUNDS):
        if done >= _LEAST_ROUNDS and perf_counter() > end:
            break
        for i, form in enumerate(forms):
            start = perf_counter()
            form(inputs)
            least[i] = min(least[i], perf_counter() - start)
    return forms[least.index(min(least))]
