"""Turns one call of a model into a graph, or refuses it.

PyTorch's tracer runs the model on fake tensors, so that nothing large is ever made. `recording`
follows it into our graph, `stand_ins` guards the tensors that the model's code holds, and `state`
proves that the next call would do the same.
"""

import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from torch_percept import _torch_internals as internals
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.objects import Call, tensors_in, without_collector
from torch_percept._freeze.signature import dense_strides
from torch_percept._freeze.snapshot import Snapshot
from torch_percept._freeze.trace.extensions import refusing_extensions
from torch_percept._freeze.trace.recording import Recorder
from torch_percept._freeze.trace.stand_ins import StandIns
from torch_percept._freeze.trace.state import Outcome, Results, Trial

__all__ = ["Results", "trace"]

_LOCK = threading.RLock()  # the tracer patches nn.Module for all threads


def trace(graph: Graph, snapshot: Snapshot, call: Call) -> Results:
    tensors = tensors_in(call)
    recorder = Recorder(graph)
    stand_ins = StandIns(recorder, snapshot)
    with _LOCK, without_collector():  # it would go through the growing graph again and again
        trial = Trial(stand_ins, snapshot, call)
        try:
            with refusing_extensions():
                outcome = _recorded(trial, recorder, tensors)
            stand_ins.refuse_kept()
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # or their tensors would seem to be kept
            trial.undo()
            raise
        finally:
            stand_ins.make_real(tensors)
    graph.finish(outcome.nodes, recorder.checks)
    return outcome.results


def _recorded(trial: Trial, recorder: Recorder, tensors: list[Tensor]) -> Outcome:
    outcomes = []

    def record(*inputs: Tensor) -> None:
        recorder.start(inputs)
        with recorder, internals.functionalized():
            outcomes.append(trial.outcome(inputs))

    strides = list(map(dense_strides, tensors))
    with _operator_by_operator(), internals.as_if_compiling(), internals.fake_mode():
        fakes = [
            torch.empty_strided(x.shape, each, dtype=x.dtype, device=x.device)
            for x, each in zip(tensors, strides, strict=True)
        ]
        make_fx(record)(*fakes)
    return outcomes[0]


@contextmanager
def _operator_by_operator() -> Iterator[None]:
    """A compiled or scripted part would run fused kernels, which no trace sees."""
    with torch.compiler.set_stance("force_eager"), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        yield
