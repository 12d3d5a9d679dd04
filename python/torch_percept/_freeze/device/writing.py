"""Launches that write to parts of one new tensor. That is how a concatenation costs nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from torch_percept._freeze.device import chains, steps
from torch_percept._freeze.device.chains import Expression
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node
from torch_percept._loader import ops

# Takes the tensors to write to, and then its arguments.
Kernel = Callable[..., None]


class Buffer:
    """A *place* is a meta tensor with the sizes, strides and offset of a part of it."""

    def __init__(self, graph: Graph, like: Tensor) -> None:
        self._graph, self._like = graph, like
        self._node: Node | None = None  # the tensor, after the launches so far
        self._readers: list[Node] = []  # of what it held before
        self._chains: list[tuple[Tensor, Expression]] = []

    def take_over(self, tensor: Node, readers: list[Node]) -> None:
        """It is that tensor, whose parts stay unless they are written to, after these launches."""
        self._node, self._readers = tensor, readers

    def write(self, kernel: Kernel, places: Sequence[Tensor], *args: Any) -> None:
        launch = _launcher(kernel, self._like, places)
        self._node = self._graph.launch(self._like, launch, self._node, self._readers, *args)

    def compute(self, place: Tensor, expression: Expression) -> None:
        self._chains.append((place, expression))

    def finish(self, spent: Sequence[Node] = ()) -> Node:
        """If one chain fills it all, that may overwrite one of its tensors that are `spent`."""
        if self._node is None and len(self._chains) == 1:
            self._node = next(filter(self._fits, spent), None)
        for start in range(0, len(self._chains), steps.MAX_CHAINS):
            places, expressions = zip(*self._chains[start : start + steps.MAX_CHAINS], strict=True)
            inputs = list(dict.fromkeys(x for each in expressions for x in chains.tensors_of(each)))
            program = steps.encode([chains.chain_of(each, inputs) or [] for each in expressions])
            self.write(_pointwise(*program), places, inputs)
        assert self._node is not None
        return self._node

    def _fits(self, node: Node) -> bool:
        place, expression = self._chains[0]
        same = {_view(x) for x in (node.meta["val"], place, self._like)}
        return (
            len(same) == 1
            and node.meta["val"].dtype == self._like.dtype
            and node in chains.tensors_of(expression)
        )


def _view(x: Tensor) -> tuple[Any, ...]:
    return tuple(x.shape), x.stride(), x.storage_offset()


def _pointwise(codes: list[int], constants: list[float]) -> Kernel:
    def pointwise(outs: list[Tensor], inputs: list[Tensor]) -> None:
        ops._pointwise.default(outs, inputs, codes, constants)

    return pointwise


def _launcher(kernel: Kernel, like: Tensor, places: Sequence[Tensor]) -> Callable[..., Tensor]:
    whole, parts = _view(like), [_view(place) for place in places]
    dtype, device = like.dtype, like.device

    def launch(buffer: Tensor | None, _after: object, *args: Any) -> Tensor:
        if buffer is None:
            buffer = torch.empty_strided(*whole[:2], dtype=dtype, device=device)
        kernel([buffer if part == whole else buffer.as_strided(*part) for part in parts], *args)
        return buffer

    launch.__name__ = kernel.__name__
    return launch
