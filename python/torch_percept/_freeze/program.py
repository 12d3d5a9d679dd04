"""What runs one signature of a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, fx

from torch_percept import _torch_internals as internals
from torch_percept._freeze import device, rewrites
from torch_percept._freeze.device import trial
from torch_percept._freeze.device.capture import Replay, capture
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.objects import Call, Sealed, filler, tensors_in
from torch_percept._freeze.report import Report
from torch_percept._freeze.rewrites.spelling.strides import with_strides
from torch_percept._freeze.signature import dense_strides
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
    if report is not None:
        for line in graph.report.lines():
            report(line)


def portable(snapshot: Snapshot, call: Call, report: Reporter) -> fx.GraphModule:
    with _rewritten(snapshot, call, report) as (graph, results):
        count = len(results.slots)
        module = graph.module(returns=lambda x: x[0] if count == 1 else tuple(x[:count]))
        for name, constant in list(module.named_buffers(remove_duplicate=False)):
            setattr(module, name, constant.clone())  # the caller may write to them
        return module.eval()


class _Launches:
    """A graph that runs node by node."""

    def __init__(self, graph: Graph, strides: Sequence[tuple[int, ...]]) -> None:
        self._module, self._strides = graph.module(), strides
        self._constants = set(map(_memory, self._module.buffers()))
        vars(self._module).update(self._module.named_buffers())  # a buffer's lookup is slow

    def __call__(self, inputs: Sequence[Tensor]) -> tuple[list[Tensor], Sequence[Tensor]]:
        """The model's outputs, and all the graph's results.

        A result is copied only if it is no tensor of its own with the model's strides.
        """
        results = self._module.forward(*_dense(inputs))
        outputs, taken = [], set(map(_memory, inputs))
        for x, strides in zip(results, self._strides, strict=False):
            storage = x.untyped_storage()
            memory = storage.data_ptr()
            is_own = storage.nbytes() == x.nbytes and not (
                memory in taken or memory in self._constants
            )
            outputs.append(x if is_own and x.stride() == strides else _copy(x, strides))
            taken.add(memory)
        return outputs, results


class Program(Sealed):
    def __init__(
        self, snapshot: Snapshot, call: Call, others: Sequence["Program"], report: Reporter
    ) -> None:
        """It shares its memory with `others`."""
        inputs = tensors_in(call)
        replays = [each._replay for each in others if each._replay is not None]
        with _rewritten(snapshot, call, report) as (graph, results):
            self._strides = [slot.stride() for slot in results.slots]
            untuned = _Launches(graph, self._strides) if trial.is_needed(graph, inputs) else None
            tuned = device.lower(graph, results.slots)
            self._launches = _Launches(tuned, self._strides)
            self._replay: Replay | None = capture(tuned, _dense(inputs), replays)
            if untuned is not None:
                with internals.PlainInference():
                    self._launches = trial.fastest([self._launches, untuned], inputs)
            if self._launches is untuned:
                graph.report.add("not tuned for the CPU, because it ran faster without")
        self._written = results.written
        self._fill = filler(results.template, results.slots)
        self.is_in_callers_graph = False

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        for i in self._written:
            _check_unshared(inputs[i], inputs)
        with internals.PlainInference():
            if self._replay is not None:
                if not torch.cuda.is_current_stream_capturing():
                    return self._replayed(self._replay, inputs)
                self.is_in_callers_graph = True
            outputs, results = self._launches(inputs)
            self._write_back(inputs, results)
        return self._fill(outputs)

    def _replayed(self, replay: Replay, inputs: Sequence[Tensor]) -> Any:
        with replay.run(inputs) as results:
            outputs = list(map(_copy, results, self._strides))
            self._write_back(inputs, results)
        return self._fill(outputs)

    def _write_back(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        if self._written:
            values = [x.clone() for x in results[len(self._strides) :]]  # one may view an input
            for i, value in zip(self._written, values, strict=True):
                inputs[i].copy_(value)


def _dense(inputs: Sequence[Tensor]) -> list[Tensor]:
    """As they were traced."""
    return [x if x.is_contiguous() else with_strides(x, dense_strides(x)) for x in inputs]


def _check_unshared(written: Tensor, inputs: Sequence[Tensor]) -> None:
    if written.numel() and sum(_memory(x) == _memory(written) for x in inputs) > 1:
        raise ValueError("the model writes to an input that shares memory with another")


def _copy(x: Tensor, strides: Sequence[int]) -> Tensor:
    return x.new_empty_strided(x.shape, strides).copy_(x)


def _memory(x: Tensor) -> int:
    return x.untyped_storage().data_ptr()
