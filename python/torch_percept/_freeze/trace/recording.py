"""Stands between the model's pure operators and PyTorch's tracer, and follows it into our graph."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot

from torch_percept import _torch_internals as internals
from torch_percept._freeze.constants import key_of
from torch_percept._freeze.errors import FreezeError, Line, current_line, refusal
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, aten, by_name, is_constant, map_arg
from torch_percept._freeze.rewrites.spelling import spelled

_DEVICE = torch.ops.prim.device.default
_LITERALS = (aten.lift_fresh.default, aten.lift_fresh_copy.default)


class Recorder(internals.TorchDispatchMode):
    def __init__(self, graph: Graph) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = graph
        self.checks: list[Node] = []
        self.first_new: Line | None = None  # of a call that was not a repetition
        self._refusal: FreezeError | None = None
        self._calls: dict[Hashable, tuple[Any, Any]] = {}
        self._nodes: dict[Node, Node] = {}  # ours, by the tracer's

    def start(self, inputs: Sequence[Tensor]) -> None:
        mode: Any = get_proxy_mode()
        self._tracer = mode.tracer
        for x in inputs:
            self._last = self._traced(x)
            with internals.untraced():
                self._nodes[self._last] = self.graph.input(x)

    def refuse(self, reason: str) -> FreezeError:
        self._refusal = self._refusal or refusal(reason)
        return self._refusal

    @contextmanager
    def raising_refusals(self) -> Iterator[None]:
        """Also one that the model's code has caught, or that TorchScript has wrapped."""
        try:
            yield
        finally:
            error, self._refusal = self._refusal, None
            if error is not None:
                raise error from None

    def is_traced(self, x: Tensor) -> bool:
        return self._traced(x) is not None

    def node_of(self, x: Tensor) -> Node:
        """Of a fake tensor, or of a real one."""
        if (traced := self._traced(x)) is not None:
            return self._nodes[traced]
        with internals.untraced():
            return self.graph.constant(x)

    def value_of(self, x: Tensor, use: str) -> Tensor:
        if not is_constant(node := self.node_of(x)):
            raise self.refuse(f"{use} depends on the values of the inputs")
        with internals.untraced():
            return self.graph.value(node)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with internals.without_function_modes():  # TorchScript leaves them on
            return op(*args) if op is _DEVICE else self._once(op, args, kwargs or {})

    def _once(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """The operators are pure, so a repeated call need not be traced again."""
        if op in _LITERALS:  # it may share the memory of a NumPy array
            with internals.untraced():
                args = (args[0].clone(),)
        key = op, key_of((args, kwargs), self.node_of if op in _LITERALS else id)
        if key not in self._calls or _is_spent(self._calls[key][0]):
            line = current_line()
            self._calls[key] = self._result(op, args, kwargs), (args, kwargs)  # keeps their ids
            self.first_new = self.first_new or line
            self._follow(line)
        return self._calls[key][0]

    def _result(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if (effect := _effect_of(op, args, kwargs)) is not None:
            raise self.refuse(effect)
        if op is aten.cudnn_grid_sampler.default:  # for fakes, PyTorch runs that on real zeros
            op, args = aten.grid_sampler_2d.default, (*args, 0, 0, True)
        if torch.Tag.data_dependent_output not in op.tags:
            if op is aten.index.Tensor:
                args = args[0], [each for index in args[1] for each in self._positions(index)]
            try:
                return op(*args, **kwargs)
            except RuntimeError as error:
                if not internals.is_data_dependent(error):
                    raise
        use = f"a number, branch or size (from {op})"
        args, kwargs = internals.tree_map_only(
            Tensor, lambda x: self.value_of(x, use), (args, kwargs)
        )
        with internals.untraced():
            result = op(*args, **kwargs)
        return internals.tree_map_only(Tensor, aten.alias.default, result)

    def _positions(self, index: Tensor | None) -> Sequence[Tensor | None]:
        """A constant mask selects a known number of elements."""
        if index is None or index.dtype not in (torch.bool, torch.uint8) or index.dim() == 0:
            return [index]
        mask = self.value_of(index, "the number of elements that a mask selects")
        with internals.untraced():
            return mask.nonzero(as_tuple=True)

    def _traced(self, x: Tensor) -> Any:
        slot = get_proxy_slot(x, self._tracer, None)
        return None if slot is None else slot.proxy.node

    def _follow(self, line: Line) -> None:
        """Adds what the tracer has recorded since the last time."""
        fresh = []
        for traced in reversed(self._tracer.graph.nodes):
            if traced is self._last:
                break
            fresh.append(traced)
        self._last = fresh[0] if fresh else self._last
        self.graph.line = line
        with internals.untraced():
            for traced in reversed(fresh):
                self._add(traced)

    def _add(self, traced: Node) -> None:
        if traced.op == "get_attr":
            self._nodes[traced] = self.graph.constant(getattr(self._tracer.root, traced.target))
            return
        is_check = hasattr(traced.target, "tags") and not internals.schema_of(traced.target).returns
        if "val" in traced.meta or is_check:  # the tracer leaves a node of a call that failed
            args, kwargs = map_arg((traced.args, traced.kwargs), self._nodes.__getitem__)
            node = self._nodes[traced] = spelled(self.graph, traced, args, kwargs, self._nodes)
            if is_check and is_constant(node):
                self.graph.value(node)
            elif is_check:
                self.checks.append(node)


def _is_spent(result: Any) -> bool:
    first = result[0] if isinstance(result, list | tuple) and result else result
    return isinstance(first, Tensor) and internals.is_marked_as_view(first)


def _effect_of(op: Any, args: Any, kwargs: dict[str, Any]) -> str | None:
    if internals.schema_of(op).is_mutable:  # from TorchScript, which takes no stand-ins
        return f"it writes to a tensor that outlives the call ({op})"
    is_seeded = torch.Tag.nondeterministic_seeded in op.tags
    if not is_seeded and "batch_norm" not in op.name():
        return None
    given = by_name(op, args, kwargs)
    switches = [given[name] for name in ("train", "training", "dropout_p") if name in given]
    if is_seeded and all(switch is None or switch for switch in switches):
        return f"it draws random numbers ({op})"
    if given.get("training") and given.get("running_mean") is not None:
        return "a batch norm updates its running statistics"
    return None
