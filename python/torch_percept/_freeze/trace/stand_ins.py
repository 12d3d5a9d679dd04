"""Guards the tensors that the model's code holds while it is traced."""

import gc
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

from torch_percept import _torch_internals as internals
from torch_percept._freeze.constants import evaluate, is_constant
from torch_percept._freeze.errors import FreezeError, refusal
from torch_percept._freeze.graph import aten
from torch_percept._freeze.snapshot import Snapshot
from torch_percept._freeze.trace.recording import Recorder

# These read a tensor's memory without an operator.
_READERS = (Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__)
_PRINTERS = (Tensor.__repr__, Tensor.__format__)


class StandIns(TorchFunctionMode):
    """Gives each real tensor a stand-in, so that the trace can neither change nor keep one."""

    def __init__(self, recorder: Recorder, snapshot: Snapshot) -> None:
        self.recorder = recorder
        self.stale: set[int] = set()  # what an earlier call has computed from its inputs
        self._snapshot = snapshot
        self._of_real: dict[int, tuple[Tensor, Tensor, Node]] = {}
        self._live: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._left: list[tuple[weakref.ref[Tensor], Node]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = _map_tensors(self._checked, args), _map_tensors(self._checked, kwargs or {})
        if func in _READERS or (func in _PRINTERS and is_constant(self.node_of(args[0]))):
            value = self.recorder.value_of(internals.from_functional(args[0]), "a Python value")
            with internals.untraced():
                return func(value.clone(), *args[1:], **kwargs)
        if func in _PRINTERS:
            raise refusal("it prints a tensor that depends on the inputs")
        if func is Tensor.data_ptr:
            raise refusal("it hands a tensor's memory to code that is not a PyTorch operator")
        if func is F.instance_norm and not kwargs["use_input_stats"]:
            # That writes the running statistics back, unchanged.
            del kwargs["use_input_stats"]
            func = F.batch_norm
        result = func(*args, **kwargs)
        map_aggregate(result, self.watch)
        return result

    def watch(self, x: Any) -> Any:
        if isinstance(x, Tensor) and internals.is_functional(x):
            internals.forbid_pointer(x)
            self._live[id(x)] = x
        return x

    def node_of(self, x: Tensor) -> Node:
        return self.recorder.node_of(internals.from_functional(self._stand_in(x)))

    def written(self) -> Iterator[Tensor]:
        """The real tensors whose stand-ins have been written to."""
        for real, stand_in, first in list(self._of_real.values()):
            if self.node_of(stand_in) is not first:
                yield real

    def end_call(self) -> list[Tensor]:
        """Marks what is left of it as stale. Hold the result, for the marks are ids."""
        left = [x for x in list(self._live.values()) if not is_constant(self.node_of(x))]
        self.stale = set(map(id, left))
        return left

    def forget(self) -> None:
        self._of_real.clear()

    def end_trace(self) -> None:
        self.forget()
        self._left = [(weakref.ref(x), self.node_of(x)) for x in list(self._live.values())]

    def make_real(self, inputs: Sequence[Tensor]) -> FreezeError | None:
        """Gives values to the stand-ins that outlive the trace, such as those in a global cache.

        Returns a refusal if one of them depends on the inputs, since later calls would not renew it.
        """
        if any(ref() is not None for ref, _ in self._left):
            gc.collect()
        left = [(x, node) for ref, node in self._left if (x := ref()) is not None]
        with internals.untraced():
            known = dict(zip(self.recorder.graph.inputs, inputs, strict=False))
            values = evaluate([node for _, node in left], known)
            for (x, _), value in zip(left, values, strict=True):
                internals.become(x, value.detach().clone())
        for _, node in left:
            if not is_constant(node):
                reason = "a tensor that depends on the inputs is kept outside the model"
                return refusal(reason, node.meta["line"])
        return None

    def _checked(self, x: Tensor) -> Tensor:
        if id(x) in self.stale:
            raise refusal("it uses a tensor that it has kept from the call before")
        return self._stand_in(x)

    def _stand_in(self, x: Tensor) -> Tensor:
        if internals.is_functional(x):
            return x
        if id(x) not in self._of_real:
            with internals.untraced():
                own = self._snapshot.own(x)
            fake = aten.alias.default(own)
            stand_in = self.watch(internals.to_functional(fake))
            self._of_real[id(x)] = x, stand_in, self.recorder.node_of(fake)
        return self._of_real[id(x)][1]


def _map_tensors(change: Any, value: Any) -> Any:
    """Unlike FX's and pytree's, this leaves what holds no tensor as it is, such as a Size."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([_map_tensors(change, each) for each in value])
    if type(value) is dict:
        return {name: _map_tensors(change, each) for name, each in value.items()}
    return value
