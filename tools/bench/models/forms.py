"""A model for inference in each of its forms: frozen, accelerated, compiled and eager."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

import torch_percept as tp
from bench.case import ACCELERATED, COMPILED, EAGER, OURS, Job, Race, Row, Verdict
from bench.targets import microseconds
from torch_percept._freeze.device.capture import timing_convolutions
from torch_percept._freeze.objects import tensors_in, with_tensors


class Model(NamedTuple):
    module: nn.Module
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = {}
    has_own_autocast: bool = False


def _compile(module: nn.Module) -> Callable[..., Any]:
    """With the compiler's best settings: frozen weights, CUDA graphs and cuDNN's timing."""
    on_gpu = next(module.parameters()).is_cuda
    # As an option of `torch.compile`, it would come too late for the tracer.
    torch._inductor.config.freezing = True
    compiled: Any = torch.compile(deepcopy(module), mode="reduce-overhead" if on_gpu else None)
    return timing_convolutions()(compiled.forward) if on_gpu else compiled


_FORMS: dict[str, Callable[[nn.Module], Callable[..., Any]]] = {
    OURS: tp.freeze,
    ACCELERATED: lambda module: tp.accelerate(deepcopy(module)),
    COMPILED: _compile,
    EAGER: lambda module: module,
}


def _race(build: Callable[[], Model], device: str, forms: Sequence[str]) -> Race:
    model = build()
    module, arguments = model.module.to(device).eval(), (model.args, model.kwargs)
    inputs = tensors_in(arguments)
    args, kwargs = with_tensors(arguments, inputs, [x.to(device) for x in inputs])

    @torch.no_grad()
    def call(function: Callable[..., Any], narrows: bool) -> Any:
        with torch.autocast(device, enabled=narrows):
            return function(*args, **kwargs)

    untouched = deepcopy(module)  # a model may cache what it made under autocast
    narrows = device == "cuda" and not model.has_own_autocast
    works = {name: partial(call, _FORMS[name](module), narrows) for name in forms}
    return Race(inputs[0].shape, works, reference=partial(call, untouched, False))


def _as_exact_as_eager(row: Row, _: Sequence[Row]) -> Verdict | None:
    if not {OURS, EAGER} <= row.errors.keys():
        return None
    limit = 2 * row.errors[EAGER] + (1e-2 if row.device == "cuda" else 1e-4)
    error = row.errors[OURS]
    return Verdict(f"an error of at most {limit:.0e}", f"{error:.0e}", error <= limit)


def job(
    name: str,
    build: Callable[[], Model],
    device: str = "cuda",
    milliseconds: float | None = None,
    peers: Sequence[str] = (COMPILED, EAGER),
) -> Job:
    """On a GPU the model runs under float16 autocast. `milliseconds` is a target for an H100."""
    limits = [microseconds(autocast=1e3 * milliseconds)] if milliseconds else []
    dtype = "autocast" if device == "cuda" else "float32"
    race = partial(_race, build, device, [OURS, *peers])
    return Job(name, device, dtype, race, [_as_exact_as_eager, *limits])
