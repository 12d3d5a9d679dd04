"""Makes a draw, checks its values, and gives the work to time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor

import percept_runtimes
import torch_percept as tp
from bench.sweep import cost_volume, depth, lidar, norm, sampling
from bench.sweep.draw import Call, Draw, Tensors
from bench.timing import Work

DRAWS: Mapping[str, Callable[[Draw], Call]] = {
    **cost_volume.DRAWS,
    **sampling.DRAWS,
    **norm.DRAWS,
    **depth.DRAWS,
    **lidar.DRAWS,
}

# Wider than the stated accuracy, which is not for results of a few values that may cancel.
_TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


class WrongResultError(Exception):
    pass


@dataclass(frozen=True)
class Race:
    ours: Mapping[str, Work]  # by route
    plain: Sequence[Work]


def tvm_library() -> Any:
    """The thinnest way from Python to `percept::ops`, or None if it is not installed."""
    try:
        import tvm_ffi

        return tvm_ffi.load_module(percept_runtimes.tvm_library())
    except (ImportError, FileNotFoundError):
        return None


def _listed(values: Iterable[Any]) -> list[Any]:
    return [*chain.from_iterable(v if isinstance(v, list) else [v] for v in values)]


def _mapped(function: Callable[[Tensor], Any], tensors: Tensors) -> dict[str, Any]:
    def apply(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(function, value)]
        return None if value is None else function(value)

    return {name: apply(value) for name, value in tensors.items()}


def _text(value: Any) -> str:
    if isinstance(value, list):
        return _text(value[0]) + f" and {len(value) - 1} more" * (len(value) > 1)
    layout = ""
    if not value.is_contiguous():
        layout = " axes " + "".join(map(str, value.dim_order()))
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}".replace(" ", "") + layout


def _first(results: Any) -> Tensor:
    return results[0] if isinstance(results, tuple) else results


class Trial:
    def __init__(self, operator: str, number: int, device: str, most_work: int) -> None:
        with torch.device(device):
            self._call = DRAWS[operator](Draw(operator, number, most_work))
        self._operator = operator
        self._ours = self._call.ours or partial(getattr(tp, operator), **self._call.settings)
        types = [x.dtype for x in _listed(self._call.tensors.values()) if x is not None]
        self._tolerance = max(_TOLERANCE.get(dtype, 0) for dtype in types)

    def __str__(self) -> str:
        call = self._call
        tensors = [
            f"{name}{'*' * (name in call.gradients)} {_text(value)}"
            for name, value in call.tensors.items()
            if value is not None
        ]
        return ", ".join(tensors + [f"{k}={v}" for k, v in {**call.settings, **call.notes}.items()])

    def races(self, library: Any) -> dict[str, Race]:
        """By pass. `library` is from `tvm_library`."""
        call, tensors = self._call, self._call.tensors
        exact = self._leaves(_mapped(lambda x: x.double() if x.is_floating_point() else x, tensors))
        expected, results = call.plain[0](*exact.values()), self._ours(**tensors)
        self._check("the result", _first(results), expected)
        ours: dict[str, Work] = {"python": partial(self._ours, **tensors)}
        # That library's results are contiguous, which for another layout is more work.
        if library is not None and call.has_node and _first(results).is_contiguous():
            ours["ops"] = self._through_ops(library, results, expected)
        plain = [partial(form, *tensors.values()) for form in call.plain]
        for form in call.plain[1:]:
            self._check("another plain result", form(*exact.values()), expected)
        races = {"forward": Race(ours, plain)}
        if call.gradients:
            races["backward"] = self._backward(exact, expected)
        return races

    def _check(self, what: str, actual: Tensor, expected: Tensor) -> None:
        expected = expected.detach().double()
        error = float((actual.detach().reshape(expected.shape) - expected).norm())
        if not error <= self._tolerance * (size := float(expected.norm())) + 1e-6:
            raise WrongResultError(f"{what} is off by {error:.1e} in {size:.1e}")

    def _leaves(self, tensors: Tensors) -> dict[str, Any]:
        wanted = {name: tensors[name] for name in self._call.gradients}
        return {**tensors, **_mapped(lambda x: x.detach().requires_grad_(), wanted)}

    def _through_ops(self, library: Any, results: Any, expected: Tensor) -> Work:
        import tvm_ffi

        results = results if isinstance(results, tuple) else [results]
        outs = [x.new_zeros(x.shape) for x in results]
        tensors = [*_mapped(tvm_ffi.from_dlpack, self._call.tensors).values()]
        if self._operator == "lookup_correlation":
            tensors += [None, None]  # the indices
        inputs = _listed(sorted(tensors, key=lambda value: isinstance(value, list)))
        settings = map(tvm_ffi.convert, chain.from_iterable(self._call.settings.items()))
        function = getattr(library, self._operator)
        work = partial(function, *inputs, *settings, "out", *map(tvm_ffi.from_dlpack, outs))
        work()
        self._check("the result without PyTorch", outs[0], expected)
        return work

    def _backward(self, exact: Tensors, expected: Tensor) -> Race:
        leaves = self._leaves(self._call.tensors)
        out = _first(self._ours(**leaves))
        # Rounding may flip a ReLU, which is a step in the gradient.
        grad = torch.randn_like(out).mul_(out.sign() == expected.reshape(out.shape).sign())

        def gradients(result: Tensor, of: Tensors) -> Callable[[], Sequence[Tensor]]:
            inputs = _listed(of[name] for name in self._call.gradients)
            incoming = grad.to(result.dtype).reshape(result.shape)
            return partial(torch.autograd.grad, result, inputs, incoming, retain_graph=True)

        ours = gradients(out, leaves)
        for index, pair in enumerate(zip(ours(), gradients(expected, exact)(), strict=True)):
            self._check(f"gradient {index}", *pair)
        plain = [gradients(form(*leaves.values()), leaves) for form in self._call.plain]
        return Race({"python": ours}, plain)
