"""PyTorch's private names are used in one Python and one C++ file, and still mean what they did."""

import ast
import io
import re
from pathlib import Path

import numpy.random
import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from support import needs_torchscript
from torch_percept import _torch_internals as internals

ROOT = Path(__file__).parents[2]
OF_PYTHON_ITSELF = {"_asdict", "_fields", "_getframe", "_replace"}
PRIVATE_IN_CPP = re.compile(
    r"(?:c10|at|torch|autograd)::(?:impl|detail|functorch)\b|(?:\.|->|at::)_[a-z]\w*\(|unsafe[A-Z]"
    r"|CppNode|#include <(?:ATen|c10|torch)/(?:\S*/)?(?:impl/|detail/|functorch/|_)"
)


def is_private(name):
    return isinstance(name, str) and re.fullmatch(r"_[a-zA-Z]\w*", name)


def names_defined(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def names_taken(tree):
    """From PyTorch's modules, and from any object but our own operators."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr" | "hasattr" | "setattr"), [owner, ast.Constant(name), *_]
            ):
                if not re.fullmatch(r"(torch\.)?ops(\.percept)?", ast.unparse(owner)):
                    yield name
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    yield from parts if parts[0] == "torch" else []


def test_no_other_python_file_uses_a_private_name():
    users = {}
    for path in (ROOT / "python").rglob("*.py"):
        users[path] = ast.parse(path.read_text(encoding="utf-8"))
    ours = OF_PYTHON_ITSELF.union(*map(names_defined, users.values()))
    found = {
        (path.name, name)
        for path, tree in users.items()
        for name in names_taken(tree)
        if is_private(name) and name not in ours and not name.startswith("_percept_")
    }
    allowed = {each for each in found if each[0] == "_torch_internals.py"}
    assert found == allowed
    assert {"_schema", "_pytree", "_is_exporting_flag"} <= {name for _, name in allowed}


def test_no_other_cpp_file_uses_a_private_name():
    users = {
        path.name
        for path in (ROOT / "aten_ext").rglob("*")
        if path.suffix in (".h", ".cpp") and PRIVATE_IN_CPP.search(path.read_text(encoding="utf-8"))
    }
    assert users == {"torch_internals.h", "torch_internals.cpp"}


def test_trees():
    tree = {"a": [torch.ones(()), 2], "b": (3,)}
    assert internals.tree_leaves(internals.tree_map(int, tree)) == [1, 2, 3]
    assert internals.tree_map_only(int, str, tree)["b"] == ("3",)


def test_operators_are_listed_and_have_schemas():
    assert {"percept::voxelize", "percept::batch_norm_act.out"} <= set(internals.operator_names())
    schema = internals.schema_of(torch.ops.aten.add.Tensor)
    assert [each.name for each in schema.arguments] == ["self", "other", "alpha"]


def test_an_assertion_on_the_device():
    internals.assert_on_device(torch.tensor(True), "unseen")
    with pytest.raises(RuntimeError, match="seen"):
        internals.assert_on_device(torch.tensor(False), "seen")


class AddsIfExporting(nn.Module):
    def forward(self, x):
        return x + internals.is_exporting()


def test_an_export_is_told_from_a_compilation():
    x = torch.zeros(())
    assert torch.compile(AddsIfExporting(), backend="eager", fullgraph=True)(x) == 0
    assert torch.export.export(AddsIfExporting(), (x,)).module()(x) == 1


def test_decomposing_runs_in_the_functional_mode():
    library, modes = torch.library.Library("internals_test", "DEF"), []
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: x * 2, "CompositeExplicitAutograd")

    def rule(mode, *call):
        modes.append(mode)
        return mode.__torch_dispatch__(*call)

    class Twice(nn.Module):
        def forward(self, x):
            return torch.ops.internals_test.twice(x)

    torch.library.register_torch_dispatch(
        "internals_test::twice", internals.FunctionalTensorMode, rule, lib=library
    )
    program = torch.export.export(Twice(), (torch.ones(2),))
    modes.clear()
    program.run_decompositions({})
    assert modes


def test_transforms_are_noticed():
    assert not internals.is_transformed()
    assert torch.vmap(lambda x: x + internals.is_transformed())(torch.zeros(1)) == 1
    with forward_ad.dual_level():
        assert internals.is_transformed()


def test_dynamo_runs_a_constant_function_once():
    calls = []

    @internals.assume_constant_result
    def count():
        calls.append(None)
        return len(calls)

    compiled = torch.compile(lambda x: x + count(), backend="eager", fullgraph=True)
    assert [compiled(torch.zeros(())) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_hooks_are_seen(kind, is_global, monkeypatch):
    monkeypatch.setattr(nn.modules.module, "_global_is_full_backward_hook", None)  # it would stay
    module = nn.ReLU()
    owner, prefix = (nn.modules.module, "register_module") if is_global else (module, "register")
    with getattr(owner, f"{prefix}_{kind}_hook")(lambda *_: None):
        assert internals.has_hooks(module)
    assert not internals.has_hooks(module)


def test_a_compiled_module_is_unwrapped():
    module = nn.ReLU()
    assert internals.compiled_original(torch.compile(module, backend="eager")) is module
    assert internals.compiled_original(module) is None


def test_a_twin_has_children_of_its_own():
    model, twin = nn.Sequential(nn.ReLU()), nn.Sequential()
    twin.__dict__.update(internals.state_for_twin(model))
    assert twin[0] is model[0]
    twin[0] = nn.Tanh()
    assert isinstance(model[0], nn.ReLU)


def test_the_parts_of_norms_and_convolutions():
    forward = nn.InstanceNorm2d.forward
    assert f"{forward.__module__}.{forward.__qualname__}" == internals.INSTANCE_NORM_FORWARD
    called = {*forward.__code__.co_names, *nn.Conv2d.forward.__code__.co_names}
    assert set(internals.FORWARD_HELPERS) <= called
    assert internals.unbatched_rank(nn.InstanceNorm2d(1)) == 3


def stands_for_neg(x):
    raise AssertionError("a script calls the operator")


@needs_torchscript
def test_a_script_calls_the_operator():
    def caller(x):
        return stands_for_neg(x)

    internals.script_as_operator(stands_for_neg, "aten::neg")
    assert torch.jit.script(caller)(torch.ones(())) == -1


@needs_torchscript
def test_the_tracer_pauses_and_names():
    def function(x):
        with internals.tracer_paused():
            assert not torch.jit.is_tracing()
        with internals.tracer_scope("here"):
            y = x.neg()
        return y.exp()

    graph = torch.jit.trace(function, torch.ones(1), check_trace=False).graph
    scopes = {node.kind(): node.scopeName() for node in graph.nodes()}
    assert scopes == {"aten::neg": "here", "aten::exp": ""}


@needs_torchscript
def test_the_tracer_has_a_kernel():
    assert "TraceType" in repr(internals.tracer_kernel(torch.ops.aten.neg.default))


@needs_torchscript
def test_the_opset_is_known_during_the_trace():
    seen = []

    class Model(nn.Module):
        def forward(self, x):
            seen.append(internals.onnx_opset())
            return -x

    torch.onnx.export(Model(), (torch.ones(1),), io.BytesIO(), dynamo=False, opset_version=13)
    assert seen == [13]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_onednn_convolution(dtype):
    if not internals.onednn_serves(dtype):
        pytest.skip("oneDNN lacks this type on this CPU")
    x = torch.randint(4, (2, 6, 9, 8)).to(dtype, memory_format=torch.channels_last)
    weight, bias = torch.randint(-2, 3, (4, 3, 3, 2)).to(dtype), torch.arange(4).to(dtype)
    out = internals.onednn_convolution(weight, bias, list(x.shape), [1, 0], [2, 1], [1, 2], 2)(x)
    assert torch.equal(out, torch.conv2d(x, weight, bias, [2, 1], [1, 0], [1, 2], 2))
    assert out.is_contiguous(memory_format=torch.channels_last)


def test_a_trace_holds_the_private_operators():
    def function(x):
        statistics = torch.zeros(3), torch.ones(3)
        y = nn.functional.batch_norm(x.T.reshape(2, 3).double().float().softmax(0), *statistics)
        return torch.native_batch_norm(y, None, None, None, None, True, 0.1, 1e-5)

    held = {x.target for x in make_fx(function)(torch.ones(2, 3)).graph.nodes}
    assert {internals.TO_COPY.default, internals.UNSAFE_VIEW.default} <= held
    assert internals.SOFTMAX.default in held
    for op in internals.BATCH_NORMS:
        assert {"input", "weight", "eps"} <= {x.name for x in internals.schema_of(op).arguments}


def test_fake_tensors_have_no_values():
    real = torch.ones(2)
    with internals.fake_mode():
        x = torch.empty(2**40) + real[0]
        for function in (x.nonzero, x[0].item, lambda: x.view(3)):
            with pytest.raises(RuntimeError) as error:
                function()
            assert internals.is_data_dependent(error.value) == (function.__name__ != "<lambda>")
        with internals.untraced(), torch.no_grad():
            assert (real + 1).tolist() == [2, 2]


def test_a_functional_tensor_leaves_its_source_alone():
    source = torch.zeros(2)
    with internals.functionalized():
        assert internals.is_functionalizing()
        x = internals.to_functional(source)
        x[1:].add_(1)
        assert internals.is_functional(x)
        value = internals.from_functional(x)
        with internals.untraced():
            assert not internals.is_functional(torch.ones(1))
    assert not internals.is_functionalizing()
    assert (source.tolist(), value.tolist()) == ([0, 0], [0, 1])


def test_a_pointer_is_forbidden():
    internals.forbid_pointer(x := torch.ones(2))
    with pytest.raises(RuntimeError, match="data pointer"):
        x.data_ptr()


def test_a_tensor_with_views_becomes_another():
    x = torch.zeros(2)
    view = x[1:]
    assert internals.is_marked_as_view(view)
    assert not internals.is_marked_as_view(x)
    internals.become(x, torch.ones(3))
    assert (x.tolist(), view.tolist()) == ([1, 1, 1], [0])


@pytest.mark.parametrize("guard", [internals.untraced, internals.PlainInference])
def test_autocast_and_function_modes_are_set_aside(guard):
    x = torch.ones(2, 2, requires_grad=True)
    with torch.autocast("cpu"), torch.device("meta"):
        with guard():
            y = x @ torch.ones(2, 2)
        assert (y.dtype, y.requires_grad) == (torch.float32, guard is internals.untraced)
        assert (x @ x).dtype == torch.bfloat16
        assert torch.is_grad_enabled()
        assert torch.ones(1).is_meta
        with internals.without_function_modes():
            assert not torch.ones(1).is_meta


def test_as_if_compiling():
    with internals.as_if_compiling():
        assert torch.compiler.is_compiling()
        assert not internals.is_exporting()
    assert not torch.compiler.is_compiling()


def test_a_copy_on_write():
    x = torch.zeros(2)
    twin = internals.copy_on_write(x)
    x += 1
    assert twin.tolist() == [0, 0]


def test_a_product_with_its_activation():
    bias, x, weight = torch.randn(3), torch.randn(4, 2), torch.randn(2, 3)
    torch.testing.assert_close(internals.linear_relu(bias, x, weight), (x @ weight + bias).relu())


def test_the_precisions_are_the_public_ones():
    matmul, conv = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    for allow_tf32 in (False, True):
        with torch.backends.cudnn.flags(allow_tf32=allow_tf32):
            assert internals.cuda_precisions() == (matmul.fp32_precision, conv.fp32_precision)


@needs_torchscript
def test_the_attributes_of_a_script():
    model = nn.Sequential(nn.ReLU())
    model[0].count = 3
    assert ("0.count", 3) in internals.script_attributes(torch.jit.script(model))


def test_a_parent_reaches_a_wrapped_module():
    inner = nn.Linear(1, 1, bias=False)

    class Wrapper(internals.Wrapper):
        def wrapped(self):
            return inner

        def change_wrapped(self, change):
            change(inner)

    parent = nn.Sequential(Wrapper()).double()
    parent.load_state_dict({"0.weight": torch.full((1, 1), 3.0)})
    assert (inner.weight.dtype, parent.state_dict()) == (torch.float64, {"0.weight": 3})


def test_takes_tensors():
    assert internals.takes_tensors(torch._C.__file__)
    assert not internals.takes_tensors(numpy.random.mtrand.__file__)
