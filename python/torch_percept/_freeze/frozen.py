"""The module that `freeze` returns, with a program for each signature."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, fx, nn

from torch_percept import _recording
from torch_percept import _torch_internals as internals
from torch_percept._freeze.objects import Call, outline
from torch_percept._freeze.snapshot import Snapshot

if TYPE_CHECKING:
    from torch_percept._freeze.program import Program

MOST_SIGNATURES = 8


class Frozen(internals.Convertible):
    """Is called as the model was. See `freeze`."""

    def __init__(self, model: nn.Module, report: Callable[[str], object] | None = None) -> None:
        super().__init__()
        self.training = False
        self._report = report
        self._lock = threading.RLock()
        self._snapshot = Snapshot(model)
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if _recording.is_recorded():
            raise RuntimeError("a frozen model cannot be exported; export its graph(*args)")
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self._run)(Call(args, kwargs))
        return self._run(Call(args, kwargs))

    def graph(self, *args: Any, **kwargs: Any) -> fx.GraphModule:
        """The rewritten model for this signature, before any step that is for one device.

        It takes the tensors among the arguments, and returns those of the result, in their order.
        """
        from torch_percept._freeze.program import portable

        with self._lock:
            return portable(self._snapshot, Call(args, kwargs), self._report)

    def _run(self, call: Call) -> Any:
        signature, tensors = _signature(call)
        if any(map(internals.is_functional, tensors)):  # a larger model is being frozen
            return self._snapshot.model(*call.args, **call.kwargs)
        with self._lock:
            if (program := self._programs.get(signature)) is None:
                program = self._add(signature, call)
            self._programs.move_to_end(signature)
        return program(tensors)

    def _add(self, signature: Hashable, call: Call) -> "Program":
        from torch_percept._freeze.program import (
            Program,  # PyTorch's tracer takes a second to import
        )

        program = Program(self._snapshot, call, list(self._programs.values()), self._report)
        self._programs[signature] = program
        if len(self._programs) > MOST_SIGNATURES:
            self._programs.popitem(last=False)
        return program

    def train(self, mode: bool = True) -> "Frozen":
        """It stays as it is, also inside a model that is trained."""
        return self

    def convert(self, change: Callable[[nn.Module], object]) -> None:
        with self._lock:
            model = Snapshot(self._snapshot.model).model  # a call in flight keeps the old one
            change(model)
            self._snapshot = Snapshot(model)
            self._programs.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self._snapshot.model,)


def _signature(call: Call) -> tuple[Hashable, Sequence[Tensor]]:
    """All that a trace may depend on, and the call's tensors."""
    tensors: dict[int, Tensor] = {}

    def of_tensor(x: Tensor) -> Hashable:
        if x.layout != torch.strided or x.is_nested:
            raise TypeError("a frozen model takes dense tensors only")
        tensors.setdefault(id(x), x)
        strides = None if x.is_contiguous() else torch.empty_like(x, device="meta").stride()
        return list(tensors).index(id(x)), x.shape, x.dtype, x.device, strides

    settings = (
        *(torch.is_autocast_enabled(x) and torch.get_autocast_dtype(x) for x in ("cpu", "cuda")),
        torch.get_default_dtype(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cuda.matmul.fp32_precision,
        torch.backends.cudnn.conv.fp32_precision,  # type: ignore[attr-defined]
    )
    return (*outline(call, of_tensor), settings), list(tensors.values())
