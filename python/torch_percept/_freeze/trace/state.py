"""Proves that a call keeps nothing which would change the next one.

The model is called twice. It may fill a cache, or store what it overwrites before it reads it. But
the second call must give the same results and leave the same state as the first, and so will
every later one.
"""

import inspect
import itertools
import random
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx import Node

from torch_percept import _torch_internals as internals
from torch_percept._freeze.errors import Line, is_library, line_of, refusal
from torch_percept._freeze.objects import Call, Path, children, outline, tensors_in, with_tensors
from torch_percept._freeze.snapshot import Snapshot
from torch_percept._freeze.trace.stand_ins import StandIns

_PLAIN = (int, float, str, list, dict, set, tuple, Tensor, random.Random, np.random.Generator)


class Outcome(NamedTuple):
    template: Any
    slots: list[Tensor]
    written: list[int]
    nodes: list[Node]


def repeatable_call(
    stand_ins: StandIns, snapshot: Snapshot, call: Call, inputs: Sequence[Tensor]
) -> Outcome:
    try:
        return _Trial(stand_ins, snapshot, call, inputs).outcome()
    finally:
        stand_ins.end_trace()


class _Trial:
    def __init__(
        self, stand_ins: StandIns, snapshot: Snapshot, call: Call, inputs: Sequence[Tensor]
    ) -> None:
        self._stand_ins, self._snapshot, self._call, self._inputs = (
            stand_ins,
            snapshot,
            call,
            inputs,
        )
        self._model = snapshot.scratch()

    def outcome(self) -> Outcome:
        draws, at_first = _draws(), self._state()
        first, of_first = self._run()
        if _draws() != draws:
            raise refusal("it draws random numbers", self._line_that_changes(_draws))
        for real in self._stand_ins.written():
            line = self._line_that_changes(lambda x=real: self._stand_ins.node_of(x))  # type: ignore[misc]
            raise refusal("it writes to a tensor that outlives the call", line)

        after_first, held = self._state(), self._stand_ins.end_call()
        news = self._stand_ins.recorder.news
        news.clear()
        _, of_second = self._run()
        del held
        self._stand_ins.stale.clear()
        changed = _first_difference(after_first, self._state())
        if changed is None and of_first == of_second:
            return first

        first_new = news[0] if news else None
        if changed is None and (changed := _first_difference(at_first, after_first)) is None:
            raise refusal("a second call does not repeat the first", first_new or self._start())
        name = ".".join(key for key in changed if isinstance(key, str) and key[:1] != "_")
        line = self._line_that_changes(lambda: self._state(changed))
        raise refusal(f"it keeps state between calls, in `{name}`", line)

    def _run(self) -> tuple[Outcome, Hashable]:
        """With what tells this outcome from another."""
        watch, node_of = self._stand_ins.watch, self._stand_ins.node_of
        inputs = [watch(internals.to_functional(x)) for x in self._inputs]
        call = with_tensors(self._call, tensors_in(self._call), inputs)
        given, first_nodes = outline(call, id), list(map(node_of, inputs))
        with self._stand_ins:
            result = self._model(*call.args, **call.kwargs)
        if outline(call, id) != given:
            raise refusal("it changes an argument that is not a tensor", self._start())

        tensors = tensors_in(result)
        for x in tensors:
            if id(x) in self._stand_ins.stale:
                raise refusal("it returns a tensor of the call before", node_of(x).meta["line"])
        written = [i for i, x in enumerate(inputs) if node_of(x) is not first_nodes[i]]
        nodes = [node_of(x) for x in (*tensors, *(inputs[i] for i in written))]
        with internals.untraced():
            likes = [torch.empty_strided(x.shape, x.stride(), device="meta") for x in tensors]
            slots = list(map(torch.empty_like, likes))
        outcome = Outcome(with_tensors(result, tensors, slots), slots, written, nodes)
        return outcome, (outline(result, node_of), written, nodes)

    def _state(self, path: Path = ()) -> list[tuple[Path, Hashable]]:
        """Of the model and of the variables that its code names, or of one of them."""

        def of_tensor(x: Tensor) -> Hashable:
            return self._stand_ins.node_of(x) if internals.is_functional(x) else id(x)

        value: Any = self._model
        for key in path:
            value = dict(_with_variables(value)).get(key)
        return outline(value, of_tensor, _with_variables)

    def _line_that_changes(self, look: Callable[[], Any]) -> Line:
        """Calls a fresh model again, and looks after each of its lines."""
        self._model = self._snapshot.scratch()
        self._stand_ins.forget()
        before, lines, found = look(), [self._start()], []

        def on_event(frame: types.FrameType, event: str, _: Any) -> Any:
            if found or is_library(frame.f_code):
                return None
            if event != "call":
                with internals.without_function_modes():
                    if look() != before:
                        found.append(lines[-1])
                lines.append(line_of(frame if event == "line" else frame.f_back or frame))
            return on_event

        debugger = sys.gettrace()
        sys.settrace(on_event)
        try:
            self._run()
            self._run()
        finally:
            sys.settrace(debugger)
        return found[0] if found else self._start()

    def _start(self) -> Line:
        code = inspect.unwrap(type(self._model).forward).__code__
        return Line(code.co_filename, code.co_firstlineno)


def _draws() -> Hashable:
    return random.getstate(), tuple(outline(np.random.get_state(), id))  # noqa: NPY002


def _first_difference(
    a: list[tuple[Path, Hashable]], b: list[tuple[Path, Hashable]]
) -> Path | None:
    for one, other in itertools.zip_longest(a, b):
        if one != other:
            return max((each[0] for each in (other, one) if each is not None), key=len)
    return None


def _with_variables(value: Any) -> Iterable[tuple[Hashable, Any]]:
    """Also opens the classes of modules, and the closures and globals of their functions."""
    if isinstance(value, nn.Module):
        return [*children(value), ("_class", type(value))]
    if isinstance(value, type) and value.__module__.partition(".")[0] not in ("torch", "builtins"):
        members = [*vars(value).items(), *enumerate(value.__bases__)]
        return [
            (name, x) for name, x in members if isinstance(x, (*_PLAIN, types.FunctionType, type))
        ]
    if isinstance(value, types.FunctionType) and not is_library(value.__code__):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        variables = [
            (name, getattr(cell, "cell_contents", None))
            for name, cell in cells
            if cell != types.CellType()
        ]
        variables += [(name, value.__globals__.get(name)) for name in value.__code__.co_names]
        return [
            (name, x)
            for name, x in variables
            if isinstance(x, _PLAIN)
            or (inspect.isfunction(x) and x.__globals__ is value.__globals__)
        ]
    return children(value)
