"""What runs one signature of a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, fx

from torch_percept import _torch_internals as internals
from torch_percept._freeze import device, rewrites
from torch_percept._freeze.device.capture import Replay, capture
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.objects import Call, tensors_in
from torch_percept._freeze.report import Report
from torch_percept._freeze.snapshot import Snapshot
from torch_percept._freeze.trace import Results, trace

Reporter = Callable[[str], object] | None


@contextmanager
def _rewritten(snapshot: Snapshot, call: Call, report: Reporter) -> Iterator[tuple[Graph, Results]]:
    """What is made here serves later calls too, so it is no inference tensor."""
    graph = Graph(snapshot.constants, Report(), rewrites.STANDING)
    with torch.inference_mode(False), torch.no_grad():
        results = trace(graph, snapshot, call)
        with internals.untraced():
            rewrites.rewrite(graph)
            yield graph, results
    for line in graph.report.lines() if report else ():
        report(line)  # type: ignore[misc]


def portable(snapshot: Snapshot, call: Call, report: Reporter) -> fx.GraphModule:
    with _rewritten(snapshot, call, report) as (graph, results):
        count = len(results.slots)
        return graph.module(returns=lambda x: x[0] if count == 1 else tuple(x[:count])).eval()


class Program:
    def __init__(
        self, snapshot: Snapshot, call: Call, others: Sequence["Program"], report: Reporter
    ) -> None:
        """It shares its memory with `others`."""
        with _rewritten(snapshot, call, report) as (graph, self._results):
            launches = device.lower(graph, self._results.slots)
            self._module = launches.module()
            self._constants = {_memory(x) for x in self._module.buffers()}
            neighbours = [each._replay for each in others if each._replay is not None]
            self._replay: Replay | None = capture(launches, tensors_in(call), neighbours)

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        slots, written = self._results.slots, self._results.written
        for i in written:
            if sum(_memory(x) == _memory(inputs[i]) for x in inputs) > 1:
                raise ValueError("the model writes to an input that shares memory with another")
        with torch.no_grad(), internals.untraced():
            if self._replay is None or torch.cuda.is_current_stream_capturing():
                outputs = self._run(inputs)
            else:
                with self._replay.run(inputs) as borrowed:
                    outputs = self._finish(inputs, borrowed, lambda _: False)
        return self._results.filled(outputs[: len(slots)])

    def _run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        taken = self._constants | set(map(_memory, inputs))

        def is_free(x: Tensor) -> bool:
            is_whole = x.untyped_storage().nbytes() == x.nbytes
            return is_whole and _memory(x) not in taken and not taken.add(_memory(x))  # type: ignore[func-returns-value]

        return self._finish(inputs, self._module.forward(*inputs), is_free)

    def _finish(
        self, inputs: Sequence[Tensor], results: Sequence[Tensor], is_free: Callable[[Tensor], bool]
    ) -> list[Tensor]:
        """Gives the caller tensors of its own, with the strides that the model's have."""
        slots, written = self._results.slots, self._results.written
        outputs = [
            x
            if x.stride() == slot.stride() and is_free(x)
            else x.new_empty_strided(x.shape, slot.stride()).copy_(x)
            for x, slot in zip(results, slots, strict=False)
        ]
        values = [x.clone() for x in results[len(slots) :]]  # each may be a view of another input
        for i, value in zip(written, values, strict=True):
            inputs[i].copy_(value)
        return outputs


def _memory(x: Tensor) -> int:
    return x.untyped_storage().data_ptr()
