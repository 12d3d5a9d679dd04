"""Turns one call of a model into a graph, or refuses it.

PyTorch's tracer runs the model on fake tensors, so that nothing large is ever made. `recording`
follows it into our graph, `stand_ins` guards the tensors that the model's code holds, and `state`
proves that the next call would do the same.
"""

import threading
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from torch_percept import _torch_internals as internals
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.objects import Call, tensors_in, with_tensors
from torch_percept._freeze.snapshot import Snapshot
from torch_percept._freeze.trace.recording import Recorder
from torch_percept._freeze.trace.stand_ins import StandIns
from torch_percept._freeze.trace.state import repeatable_call

_LOCK = threading.RLock()  # the tracer patches nn.Module for all threads


class Results(NamedTuple):
    """The graph's results are one for each of `slots`, and then one for each of `written`."""

    template: Any  # what the model returns, with a slot for each tensor
    slots: list[Tensor]  # meta tensors, with the strides that the model gives
    written: list[int]  # the inputs that the model writes to

    def filled(self, tensors: Sequence[Tensor]) -> Any:
        return with_tensors(self.template, self.slots, tensors)


def trace(graph: Graph, snapshot: Snapshot, call: Call) -> Results:
    tensors = tensors_in(call)
    likes = [torch.empty_like(x, device="meta") for x in tensors]
    with internals.fake_mode() as mode:
        fakes = [
            torch.empty_strided(x.shape, like.stride(), dtype=x.dtype, device=x.device)
            for x, like in zip(tensors, likes, strict=True)
        ]
    recorder = Recorder(graph)
    stand_ins = StandIns(recorder, snapshot)
    outcome = []

    def record(*inputs: Tensor) -> None:
        recorder.start(inputs)
        with recorder, internals.functionalized():
            outcome.append(repeatable_call(stand_ins, snapshot, call, inputs))

    try:
        with _LOCK, torch.compiler.set_stance("force_eager"), internals.as_if_compiling(), mode:
            make_fx(record)(*fakes)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or their tensors would seem to be kept
        raise
    finally:
        kept = stand_ins.make_real(tensors)
    if kept is not None:
        raise kept
    (template, slots, written, nodes), *_ = outcome
    graph.finish(nodes, recorder.checks)
    return Results(template, slots, written)
