"""Guards the tensors that the model's code holds while it is traced."""

import gc
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

from torch_percept import _torch_internals as internals
from torch_percept._freeze.constants import evaluate
from torch_percept._freeze.errors import Line, current_line, refusal
from torch_percept._freeze.node import Node, aten, is_constant
from torch_percept._freeze.snapshot import Snapshot
from torch_percept._freeze.trace.equivalents import EQUIVALENTS
from torch_percept._freeze.trace.recording import Recorder

# These read a tensor's memory without an operator.
_READERS = (Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__)
_PRINTERS = (Tensor.__repr__, Tensor.__format__)
_GATHERERS = (torch.tensor, torch.as_tensor)  # of each tensor in a list
_REFUSED = {
    **dict.fromkeys(_PRINTERS, "it prints a tensor that depends on the inputs"),
    Tensor.data_ptr: "it hands a tensor's memory to code that is not a PyTorch operator",
    Tensor.data.__set__: "it assigns to a tensor's `data`",  # type: ignore[attr-defined]
}


class StandIns(TorchFunctionMode):
    """Gives each real tensor a stand-in, so that the trace can neither change nor keep one."""

    def __init__(self, recorder: Recorder, snapshot: Snapshot) -> None:
        self.recorder = recorder
        self._stale: dict[int, Tensor] = {}
        self._snapshot = snapshot
        self._of_real: dict[int, tuple[Tensor, Tensor, Node]] = {}
        self._live: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._lent: list[tuple[Tensor, Tensor, Line]] = []
        self._left: list[tuple[weakref.ref[Tensor], Node]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if internals.is_transformed():
            raise self.recorder.refuse("it uses torch.func or forward-mode gradients")
        args, kwargs = _map_tensors(self._checked, args), _map_tensors(self._checked, kwargs or {})
        if func in _READERS or (func in _PRINTERS and is_constant(self.node_of(args[0]))):
            return self._read(func, args, kwargs)
        if func in _REFUSED:
            raise self.recorder.refuse(_REFUSED[func])
        if func in _GATHERERS and args and _holds_tensors(args[0]):
            result = self._gathered(func, args, kwargs)
        else:
            result = EQUIVALENTS.get(func, func)(*args, **kwargs)
        map_aggregate(result, self.watch)
        return result

    def watch(self, x: Any) -> Any:
        if isinstance(x, Tensor) and id(x) not in self._live and internals.is_functional(x):
            internals.forbid_pointer(x)
            self._live[id(x)] = x
        return x

    def node_of(self, x: Tensor) -> Node:
        return self.recorder.node_of(internals.from_functional(self._stand_in(x)))

    def written(self) -> Iterator[Tensor]:
        """The real tensors whose stand-ins have been written to."""
        for real, stand_in, first in list(self._of_real.values()):
            if not self.recorder.is_traced(real) and self.node_of(stand_in) is not first:
                yield real

    @contextmanager
    def next_call(self) -> Iterator[None]:
        """Within it, what earlier calls have computed from their inputs must not be read."""
        live = list(self._live.values())
        self._stale = {id(x): x for x in live if not is_constant(self.node_of(x))}
        self.recorder.first_new = None
        try:
            yield
        finally:
            self._stale = {}

    def is_stale(self, x: Tensor) -> bool:
        return id(x) in self._stale

    def forget(self) -> None:
        self._of_real.clear()

    def end_trace(self) -> None:
        self.forget()
        self._left = [(weakref.ref(x), self.node_of(x)) for x in list(self._live.values())]

    def refuse_kept(self) -> None:
        """Later calls would not renew it."""
        for _, node in self._survivors():
            if not is_constant(node):
                reason = "a tensor that depends on the inputs is kept outside the model"
                raise refusal(reason, node.meta["line"])

    def make_real(self, inputs: Sequence[Tensor]) -> None:
        """Gives values to the stand-ins that outlive the trace, such as those in a global cache."""
        left = self._survivors()
        with internals.untraced():
            known = dict(zip(self.recorder.graph.inputs, inputs, strict=False))
            values = evaluate([node for _, node in left], known)
            for (x, _), value in zip(left, values, strict=True):
                internals.become(x, value.detach().clone())

    def refuse_written_arrays(self) -> None:
        """The model has been given a copy, so its tensor would not follow."""
        with internals.untraced():
            for lent, value, line in self._lent:
                if not torch.allclose(lent, value, rtol=0, atol=0, equal_nan=True):
                    raise refusal("it writes to a tensor through an array", line)

    def _read(self, reader: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        value = self._value_of(args[0])
        with internals.untraced():
            self._lent.append((lent := value.clone(), value, current_line()))
            return reader(lent, *args[1:], **kwargs)

    def _gathered(self, gatherer: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        values = _map_tensors(self._value_of, args)
        with internals.untraced():
            real = gatherer(*values, **kwargs)
        return internals.to_functional(self._fake(real))

    def _value_of(self, x: Tensor) -> Tensor:
        return self.recorder.value_of(internals.from_functional(x), "a Python value")

    def _survivors(self) -> list[tuple[Tensor, Node]]:
        if any(ref() is not None for ref, _ in self._left):
            gc.collect()
        return [(x, node) for ref, node in self._left if (x := ref()) is not None]

    def _checked(self, x: Tensor) -> Tensor:
        if x.is_meta:
            return x
        if id(x) in self._stale:
            raise self.recorder.refuse("it uses a tensor that it has kept from the call before")
        return self.watch(self._stand_in(x))  # `from_numpy`, for one, makes it unseen

    def _stand_in(self, x: Tensor) -> Tensor:
        if internals.is_functional(x):
            return x
        if id(x) not in self._of_real:
            fake = x if self.recorder.is_traced(x) else self._fake(x)
            stand_in = self.watch(internals.to_functional(fake))
            self._of_real[id(x)] = x, stand_in, self.recorder.node_of(fake)
        return self._of_real[id(x)][1]

    def _fake(self, real: Tensor) -> Tensor:
        with internals.untraced():
            own = self._snapshot.own(real)
        with internals.without_function_modes():
            return aten.alias.default(own)


def _holds_tensors(data: Any) -> bool:
    is_list = isinstance(data, list | tuple)
    return is_list and any(isinstance(x, Tensor) or _holds_tensors(x) for x in data)


def _map_tensors(change: Any, value: Any) -> Any:
    """Unlike FX's and pytree's, this leaves what holds no tensor as it is, such as a Size."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([_map_tensors(change, each) for each in value])
    if type(value) is dict:
        return {name: _map_tensors(change, each) for name, each in value.items()}
    return value
