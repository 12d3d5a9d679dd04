"""Every use of a private name of PyTorch, with the reason why no public one serves.

A new version of PyTorch may break any of these. test_torch_internals.py tests each.
"""

import copy
import ctypes
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensorMode,
)

# The mode in which torch.export decomposes a program. A rule for a mode must name its class.
from torch._subclasses.functional_tensor import FunctionalTensorMode as FunctionalTensorMode
from torch.nn.modules import module as modules

# PyTorch's manual uses these, but they have no public module.
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves as tree_leaves
from torch.utils._pytree import tree_map as tree_map
from torch.utils._pytree import tree_map_only as tree_map_only

Function = TypeVar("Function", bound=Callable[..., object])

# The instance norms inherit their `forward` from a private class.
INSTANCE_NORM_FORWARD = "torch.nn.modules.instancenorm._InstanceNorm.forward"
# The methods that the forwards of convolutions and norms go through. A patch may replace one.
FORWARD_HELPERS = ("_conv_forward", "_apply_instance_norm", "_check_input_dim")

# A trace holds these in the place of `to`, `reshape`, `softmax` and `batch_norm`.
TO_COPY = torch.ops.aten._to_copy
UNSAFE_VIEW = torch.ops.aten._unsafe_view
SOFTMAX = torch.ops.aten._softmax
BATCH_NORMS = (
    torch.ops.aten._native_batch_norm_legit.no_stats,
    torch.ops.aten._native_batch_norm_legit_no_training.default,
)
_FUNCTIONALIZE = torch.DispatchKey.Functionalize


def schema_of(op: Any) -> Any:
    """An operator shows its name in public, but not its arguments."""
    return op._schema


def operator_names() -> list[str]:
    """Of every registered overload. `torch.ops` lists only those that have been asked for."""
    return torch._C._dispatch_get_all_op_names()


def assert_on_device(holds: Tensor, message: str) -> None:
    """Every public check makes the host wait for the value."""
    torch._assert_async(holds, message)


def is_exporting() -> bool:
    """In torch 2.11, which has the flag, the public function is true under torch.compile too."""
    return getattr(torch.compiler, "_is_exporting_flag", torch.compiler.is_exporting())


def is_transformed() -> bool:
    """By torch.func or forward-mode autograd. Neither says so in public."""
    return (
        torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    )


def assume_constant_result(function: Function) -> Function:
    """torch.compiler's function of this name imports Dynamo, which takes seconds."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def has_hooks(module: nn.Module) -> bool:
    """Its own or global ones. Hooks can be added in public, but not listed."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or modules._global_forward_hooks
        or modules._global_forward_pre_hooks
        or modules._global_backward_hooks
        or modules._global_backward_pre_hooks
    )


def compiled_original(module: nn.Module) -> Any:
    """What torch.compile has wrapped, or None. The wrapper's class is private too."""
    return module._modules.get("_orig_mod")


def state_for_twin(module: nn.Module) -> dict[str, Any]:
    """Its attributes, with a table of children that TorchScript may overwrite. A copy shares it."""
    return module.__dict__ | {"_modules": module._modules.copy()}


def unbatched_rank(instance_norm: Any) -> int:
    """Its `forward` asks this, and a subclass may answer differently."""
    return instance_norm._get_no_batch_dim()


def script_as_operator(function: Callable[..., object], operator: str) -> None:
    """TorchScript has no public way to call an operator in the place of a function."""
    torch.jit._builtins._register_builtin(function, operator)


def tracer_kernel(op: Any) -> Any:
    """The one that records a call. torch.DispatchKey does not name the tracer's key."""
    return torch.library.get_kernel(op, torch._C._dispatch_key_parse("Tracer"))


@contextmanager
def tracer_paused() -> Iterator[None]:
    """torch.jit.trace has no public pause."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


@contextmanager
def tracer_scope(name: str) -> Iterator[None]:
    """Names the nodes that are traced within. In public, only a module's call does."""
    state = torch._C._get_tracing_state()
    state.push_scope(name)
    try:
        yield
    finally:
        state.pop_scope()


def onnx_opset() -> int:
    """Of the running export with `dynamo=False`, which shows it only after the trace."""
    from torch.onnx._internal.torchscript_exporter._globals import GLOBALS

    return GLOBALS.export_onnx_opset_version


def fake_mode() -> Any:
    """Tensors with no memory that still name a device, which decides autocast and many kernels."""
    return FakeTensorMode(allow_non_fake_inputs=True)


def is_data_dependent(error: Exception) -> bool:
    """Whether a fake tensor was asked for its values, or for a size that follows from them."""
    return isinstance(error, DataDependentOutputException | DynamicOutputShapeException)


@contextmanager
def functionalized() -> Iterator[None]:
    """In-place operators become pure ones. torch.func's form refuses every autograd.Function."""
    torch._enable_functionalization(reapply_views=True)
    try:
        yield
    finally:
        torch._disable_functionalization()


def is_marked_as_view(x: Tensor) -> bool:
    """By autograd, even under `no_grad`. It refuses to mark a tensor twice."""
    return x._is_view()


def is_functionalizing() -> bool:
    return torch._C._dispatch_tls_is_dispatch_key_included(_FUNCTIONALIZE)


def is_functional(x: Tensor) -> bool:
    return torch._is_functional_tensor(x)


def to_functional(x: Tensor) -> Tensor:
    return torch._to_functional_tensor(x)


def from_functional(x: Tensor) -> Tensor:
    """Its present value, with what was written through any view of it."""
    torch._functionalize_sync(x)
    return torch._from_functional_tensor(x)


def forbid_pointer(x: Tensor) -> None:
    """A compiled extension then raises, where it would read through a null pointer."""
    torch._C._set_throw_on_mutable_data_ptr(x)


def become(x: Tensor, other: Tensor) -> None:
    """For all who hold `x`. torch.utils.swap_tensors refuses a tensor that has views."""
    torch._C._swap_tensor_impl(x, other)


def without_function_modes() -> AbstractContextManager[object]:
    return torch._C.DisableTorchFunction()


@contextmanager
def untraced() -> Iterator[None]:
    """Operators run as they are called, even within a trace or under autocast."""
    with (
        without_function_modes(),
        _disable_current_modes(),
        torch._C._ExcludeDispatchKeyGuard(torch.DispatchKeySet(_FUNCTIONALIZE)),
        torch._C._DisableAutocast(),
    ):
        yield


class PlainInference:
    """No gradients, autocast or `__torch_function__`. The public forms take ten times as long."""

    def __enter__(self) -> None:
        self._had_grad = torch.is_grad_enabled()
        self._guards = torch._C.DisableTorchFunction(), torch._C._DisableAutocast()
        self._guards[0].__enter__()
        self._guards[1].__enter__()
        torch._C._set_grad_enabled(False)

    def __exit__(self, *error: Any) -> None:
        torch._C._set_grad_enabled(self._had_grad)
        self._guards[1].__exit__(*error)
        self._guards[0].__exit__(*error)


def cuda_precisions() -> tuple[str, str]:
    """Of float32 products and convolutions. Their public attributes take microseconds."""
    precision = torch._C._get_fp32_precision_getter
    return precision("cuda", "matmul"), precision("cuda", "conv")


def takes_tensors(library: str) -> bool:
    """Whether this loaded extension module links what turns Python's tensors into C++'s."""
    return hasattr(ctypes.CDLL(library), "THPVariableClass")


def script_attributes(module: Any) -> list[tuple[str, Any]]:
    """The numbers, strings and lists of a scripted module and its parts. Only C++ lists them."""
    found = torch._C._jit_debug_module_iterators(module._c)["named_attributes_r"]  # type: ignore[attr-defined]
    return [(name, x) for name, x in found if isinstance(x, int | float | str | list)]


@contextmanager
def as_if_compiling() -> Iterator[None]:
    """Libraries ask `torch.compiler.is_compiling()` before they look at a tensor's values."""
    if (session := getattr(torch.compiler, "_compile_session_context", None)) is not None:
        with session():  # torch 2.11 has only the flag, which later became one for each thread
            yield
        return
    before, torch.compiler._is_compiling_flag = torch.compiler._is_compiling_flag, True
    try:
        yield
    finally:
        torch.compiler._is_compiling_flag = before


def copy_on_write(x: Tensor) -> Tensor:
    """A clone that takes no memory until either is written to."""
    return torch._lazy_clone(x)


def linear_relu(bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """relu(addmm), in cuBLAS's epilogue."""
    return torch._addmm_activation(bias, x, weight)


def onednn_serves(dtype: torch.dtype) -> bool:
    """On this CPU."""
    if not (torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled):
        return False
    if dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_fp16_supported()


def onednn_convolution(
    weight: Tensor, bias: Tensor | None, sizes: list[int], *settings: Any
) -> Callable[[Tensor], Tensor]:
    """For inputs of these sizes, with this padding, stride, dilation and groups.

    PyTorch's own reorders the weights at each call, which on a small map takes as long as the rest.
    """
    packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *settings, sizes)
    op = torch.ops.mkldnn._convolution_pointwise.default

    def convolve(x: Tensor) -> Tensor:
        return op(x, packed, bias, *settings, "none", [], "")  # its ReLU would drop NaN

    return convolve


class Wrapper(nn.Module):
    """Passes `to`, `half`, `state_dict` and the like on to a module that is not its child.

    Those of a parent reach only private methods.
    """

    def wrapped(self) -> nn.Module:
        """Only to be read."""
        raise NotImplementedError

    def change_wrapped(self, change: Callable[[nn.Module], object]) -> None:
        raise NotImplementedError

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Wrapper":
        if any(fn(x) is not x for x in (*self.wrapped().parameters(), *self.wrapped().buffers())):
            self.change_wrapped(lambda module: module._apply(fn))
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update(copy.deepcopy(self.wrapped().state_dict(prefix=prefix)))

    def _load_from_state_dict(self, state: Any, prefix: str, *args: Any) -> None:
        *_, missing, unexpected, _ = args
        own = {key.removeprefix(prefix): x for key, x in state.items() if key.startswith(prefix)}

        def load(module: nn.Module) -> None:
            keys = module.load_state_dict(own, strict=False)
            missing.extend(prefix + key for key in keys.missing_keys)
            unexpected.extend(prefix + key for key in keys.unexpected_keys)

        self.change_wrapped(load)
