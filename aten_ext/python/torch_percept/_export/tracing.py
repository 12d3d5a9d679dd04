"""Lowers operators while the TorchScript exporter, `dynamo=False`, traces a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from torch_percept._export import nodes
from torch_percept._export.decomposing import is_onnx_export
from torch_percept._export.lowering import lower

_SUFFIXES = {int: "i", float: "f", str: "s"}


class _Exporter:
    allows_counted_sizes = True

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        state = torch._C._get_tracing_state()
        torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
        try:
            with torch.no_grad():
                yield
        finally:
            torch._C._set_tracing_state(state)  # type: ignore[attr-defined]

    def emit(
        self, name: str, inputs: list[Tensor], attributes: nodes.Attributes, like: list[Tensor]
    ) -> list[Tensor]:
        typed = {
            f"{key}_{_SUFFIXES[type(value[0] if isinstance(value, list) else value)]}": value
            for key, value in attributes.items()
        }

        class Node(torch.autograd.Function):
            @staticmethod
            def forward(_: Any, *__: Tensor) -> Any:
                copies = tuple(x.clone() for x in like)
                return copies if len(like) > 1 else copies[0]  # an unused tuple ends the export

            @staticmethod
            def symbolic(graph: Any, *values: Any) -> Any:
                made = graph.op(f"{nodes.DOMAIN}::{name}", *values, outputs=len(like), **typed)
                for value, x in zip(made if len(like) > 1 else [made], like, strict=True):
                    kind = torch._C.TensorType.get().with_dtype(x.dtype)
                    value.setType(kind.with_sizes([None] * x.dim()))
                return made

        return tree_leaves(Node.apply(*inputs))  # type: ignore[no-untyped-call]


def is_active() -> bool:
    if torch.compiler.is_compiling():
        return False
    return torch._C._get_tracing_state() is not None and is_onnx_export()


def call(op: Any, *args: Any, **kwargs: Any) -> Any:
    return lower(_Exporter(), op, args, kwargs)


def register(library: torch.library.Library, op: Any, is_composite: bool) -> None:
    record = torch.library.get_kernel(op, torch._C._dispatch_key_parse("Tracer"))

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_onnx_export():
            return record.call_boxed(keys, *args, **kwargs)
        return op.decompose(*args, **kwargs) if is_composite else call(op, *args, **kwargs)

    library.impl(op, kernel, "Tracer", with_keyset=True)
