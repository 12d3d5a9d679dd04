"""Proves that a call keeps nothing which would change the next one.

The model is called twice. It may fill a cache, or store what it overwrites before it reads it. But
the second call must give the same results and leave the same state as the first, and so will
every later one.
"""

import contextlib
import inspect
import itertools
import random
import sys
from collections.abc import Callable, Hashable, Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torch_percept import _torch_internals as internals
from torch_percept._freeze.errors import (
    FreezeError,
    Line,
    current_line,
    is_library,
    line_of,
    refusal,
)
from torch_percept._freeze.node import Node
from torch_percept._freeze.objects import Call, Outline, Path, outline, tensors_in, with_tensors
from torch_percept._freeze.snapshot import Snapshot
from torch_percept._freeze.trace.stand_ins import StandIns
from torch_percept._freeze.trace.variables import restorer, with_variables

_FREEZE = "torch_percept._freeze."


class Results(NamedTuple):
    """The graph's results are one for each of `slots`, and then one for each of `written`."""

    template: Any  # what the model returns, with a slot for each tensor
    slots: list[Tensor]  # meta tensors, with the strides that the model gives
    written: list[int]  # the inputs that the model writes to


class Outcome(NamedTuple):
    results: Results
    nodes: list[Node]
    structure: Outline

    def repeats(self, other: "Outcome") -> bool:
        is_alike = self.structure == other.structure and self.nodes == other.nodes
        return is_alike and self.results.written == other.results.written


class Trial:
    def __init__(self, stand_ins: StandIns, snapshot: Snapshot, call: Call) -> None:
        self._stand_ins = stand_ins
        self._snapshot = snapshot
        self._call = call
        self._model = snapshot.scratch()
        self._inputs: Sequence[Tensor] = ()
        self.undo = restorer(snapshot.model)  # what the calls do outside their own copy

    def outcome(self, inputs: Sequence[Tensor]) -> Outcome:
        """Of any call with these fake tensors."""
        self._inputs = inputs
        try:
            return self._repeated_outcome()
        finally:
            del self._model  # so that only what is kept outside it outlives the trace
            self._stand_ins.end_trace()

    def _repeated_outcome(self) -> Outcome:
        at_start, draws = self._state(), _draws()
        first = self._run()
        self._refuse_effects(draws)
        after_first = self._state()

        with self._stand_ins.next_call():
            second = self._run()
        self._refuse_effects(draws)
        changed = _first_difference(after_first, self._state())
        if changed is not None:
            raise self._keeps_state(changed)
        if not second.repeats(first):
            raise self._does_not_repeat(_first_difference(at_start, after_first))
        return first

    def _run(self) -> Outcome:
        stand_ins, node_of = self._stand_ins, self._stand_ins.node_of
        inputs = [stand_ins.watch(internals.to_functional(x)) for x in self._inputs]
        call = with_tensors(self._call, tensors_in(self._call), inputs)
        arguments, input_nodes = outline(call, id), list(map(node_of, inputs))
        with stand_ins, stand_ins.recorder.raising_refusals():
            result = self._model(*call.args, **call.kwargs)
        if outline(call, id) != arguments:
            raise refusal("it changes an argument that is not a tensor", self._start())
        if [x.shape for x in inputs] != [x.shape for x in self._inputs]:
            raise refusal("it changes the shape of an input", self._start())

        tensors = tensors_in(result)
        for x in filter(stand_ins.is_stale, tensors):
            raise refusal("it returns a tensor of the call before", node_of(x).meta["line"])
        slots = list(map(_slot_for, tensors))
        written = [i for i, x in enumerate(inputs) if node_of(x) is not input_nodes[i]]
        return Outcome(
            Results(with_tensors(result, tensors, slots), slots, written),
            [node_of(x) for x in (*tensors, *(inputs[i] for i in written))],
            outline(result, node_of),
        )

    def _state(self, path: Path = ()) -> Outline:
        """Of the model and of the variables that its code names, or of one of them."""

        def of_tensor(x: Tensor) -> Hashable:
            return self._stand_ins.node_of(x) if internals.is_functional(x) else id(x)

        value: Any = self._model
        for key in path:
            value = dict(with_variables(value)).get(key)
        return outline(value, of_tensor, with_variables)

    def _refuse_effects(self, draws: Hashable) -> None:
        self._stand_ins.refuse_written_arrays()
        if _draws() != draws:
            raise refusal("it draws random numbers", self._line_that_changes(_draws))
        if (real := next(self._stand_ins.written(), None)) is not None:
            line = self._line_that_changes(lambda: self._stand_ins.node_of(real))
            raise refusal("it writes to a tensor that outlives the call", line)

    def _keeps_state(self, path: Path) -> FreezeError:
        names = [key for key in path if isinstance(key, str) and not key.startswith("_")]
        line = self._line_that_changes(lambda: self._state(path))
        where = f", in `{names[-1]}`" if names else ""
        return refusal(f"it keeps state between calls{where}", line)

    def _does_not_repeat(self, first_change: Path | None) -> FreezeError:
        if first_change is not None:
            return self._keeps_state(first_change)
        line = self._stand_ins.recorder.first_new or self._start()
        return refusal("a second call does not repeat the first", line)

    def _line_that_changes(self, look: Callable[[], Any]) -> Line:
        """Calls the model again from its first state, and looks after each of its lines."""
        self.undo()
        self._model = self._snapshot.scratch()
        self._stand_ins.forget()
        before, line, culprit = None, self._start(), None

        def on_event(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal before, line, culprit
            if culprit or not _is_models(frame):
                return None
            with internals.without_function_modes():
                before = look() if before is None else before
                if event != "call":
                    culprit = line if look() != before else None
                    line = line_of(frame) if event == "line" else current_line(frame.f_back)
            return on_event

        debugger = sys.gettrace()
        sys.settrace(on_event)
        try:
            with contextlib.suppress(FreezeError):
                self._run()
                self._run()
        finally:
            sys.settrace(debugger)
        return culprit or self._start()

    def _start(self) -> Line:
        """Of the model's `forward`, or where it is called if that is not Python's."""
        forward = inspect.unwrap(inspect.getattr_static(type(self._model), "forward"))
        code = getattr(forward, "__code__", None)
        if code is None or is_library(code):
            return current_line()
        return Line(code.co_filename, code.co_firstlineno)


def _is_models(frame: FrameType) -> bool:
    """Not what the trace itself calls, for it cannot be looked at in the middle of an operator."""
    if is_library(frame.f_code):
        return False
    caller = frame.f_back
    while caller is not None and not caller.f_globals.get("__name__", "").startswith(_FREEZE):
        caller = caller.f_back
    return caller is not None and caller.f_code.co_name == "_run"  # a trial's or a frozen part's


def _slot_for(x: Tensor) -> Tensor:
    with internals.untraced():
        return torch.empty_like(torch.empty_strided(x.shape, x.stride(), device="meta"))


def _draws() -> Hashable:
    """The state of Python's and of NumPy's global generator."""
    return random.getstate(), tuple(outline(np.random.get_state(), id))


def _first_difference(a: Outline, b: Outline) -> Path | None:
    for one, other in itertools.zip_longest(a, b):
        if one != other:
            return max((each[0] for each in (other, one) if each is not None), key=len)
    return None
