"""The module that `freeze` returns, with a program for each signature."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, fx, nn

from torch_percept import _recording
from torch_percept import _torch_internals as internals
from torch_percept._freeze.objects import Call
from torch_percept._freeze.signature import signature_of
from torch_percept._freeze.snapshot import Snapshot

if TYPE_CHECKING:
    from torch_percept._freeze.program import Program

MOST_SIGNATURES = 8


class Frozen(internals.Wrapper):
    """Is called as the model was. See `freeze`."""

    __module__ = "torch_percept"  # a pickle holds this name and the model, and nothing else

    def __init__(self, model: nn.Module, report: Callable[[str], object] | None = None) -> None:
        super().__init__()
        self.training = False
        self._report = report
        self._snapshot = Snapshot(model)
        self._lock = threading.RLock()
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()  # the last used is last
        self._pinned: list[Program] = []

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if _recording.is_recorded():
            raise RuntimeError("a frozen model cannot be exported; export its graph(*args)")
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self._run)(args, kwargs)
        return self._run(args, kwargs)

    def graph(self, *args: Any, **kwargs: Any) -> fx.GraphModule:
        """The rewritten model for this signature, before any step that is for one device.

        It takes the tensors among the arguments, and returns those of the result, in their order.
        """
        from torch_percept._freeze.program import portable

        with self._lock:
            return portable(self._snapshot, Call(args, kwargs), self._report)

    def train(self, mode: bool = True) -> "Frozen":
        """It stays as it is, also inside a model that is trained."""
        return self

    def wrapped(self) -> nn.Module:
        return self._snapshot.model

    def change_wrapped(self, change: Callable[[nn.Module], object]) -> None:
        with self._lock:
            self._snapshot = self._snapshot.changed(change)
            self._keep_last(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self._snapshot.model,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Frozen":
        """With the same snapshot and its hooks, but with no programs."""
        twin = memo[id(self)] = Frozen.__new__(Frozen)
        fresh = {"_lock": threading.RLock(), "_programs": OrderedDict(), "_pinned": []}
        fresh["_report"] = self._report
        rest = {name: value for name, value in vars(self).items() if name not in fresh}
        vars(twin).update(copy.deepcopy(rest, memo) | fresh)
        return twin

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if internals.is_functionalizing():
            return self._inlined()(*args, **kwargs)
        signature, tensors = signature_of(args, kwargs)
        with self._lock:
            if (program := self._programs.get(signature)) is None:
                program = self._add(signature, Call(args, kwargs))
            self._programs.move_to_end(signature)
        return program(tensors)

    def _inlined(self) -> Callable[..., Tensor]:
        """For the trace of a larger model, which finds any state of this one here."""
        if "_scratch" not in vars(self):
            vars(self)["_scratch"] = self._snapshot.scratch()
        return vars(self)["_scratch"]

    def _add(self, signature: Hashable, call: Call) -> "Program":
        # PyTorch's tracer takes a second to import.
        from torch_percept._freeze.program import Program

        others = [*self._programs.values(), *self._pinned]
        program = self._programs[signature] = Program(self._snapshot, call, others, self._report)
        self._keep_last(MOST_SIGNATURES)
        return program

    def _keep_last(self, count: int) -> None:
        vars(self).pop("_scratch", None)
        while len(self._programs) > count:
            _, program = self._programs.popitem(last=False)
            if program.is_in_callers_graph:  # which reads its constants at every replay
                self._pinned.append(program)
