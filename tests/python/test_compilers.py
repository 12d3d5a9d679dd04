"""Every operator under torch.compile, torch.export and TorchScript."""

import io

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

import torch_percept as tp
from support import assert_close, needs_torchscript
from support.cases import TYPICAL, every_operator
from torch_percept.compat.spatial_correlation_sampler import spatial_correlation_sample


class Wrapper(torch.nn.Module):
    def __init__(self, case):
        super().__init__()
        self.case = case

    def forward(self, inputs):
        return self.case(*inputs)


def reloaded(model, module):
    file = io.BytesIO()
    module.save(model, file)
    file.seek(0)
    return module.load(file)


class RecordedCalls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if getattr(function, "_qualified_op_name", "").startswith("percept::"):
            self.calls.append((function.default, args, kwargs))
        return function(*args, **(kwargs or {}))


@every_operator
def test_opcheck(case, device):
    with RecordedCalls() as recorded:
        case(*case.inputs(device))
    assert recorded.calls
    for operator, args, kwargs in recorded.calls:
        leaves = tree_map_only(torch.Tensor, lambda x: x.requires_grad_(), args)
        assert set(torch.library.opcheck(operator, leaves, kwargs).values()) == {"SUCCESS"}


@every_operator
def test_compiles_once_for_all_sizes(case, device):
    def check(inputs):
        leaves = case.differentiable(inputs)
        out = compiled(leaves)
        assert_close(out, case.reference(*inputs))
        grad = torch.randn_like(out)
        actual = torch.autograd.grad(out, leaves, grad)
        for pair in zip(actual, case.reference_gradients(inputs, grad), strict=True):
            assert_close(*pair)

    torch.compiler.reset()
    compiled = torch.compile(Wrapper(case), fullgraph=True, dynamic=True)
    check(case.inputs(device, batch=3, grow=5))
    with torch.compiler.set_stance("fail_on_recompile"):
        check(case.inputs(device, batch=5, grow=13))


@every_operator
def test_exports_with_dynamic_sizes(case, device):
    first, second = case.inputs(device), case.inputs(device, batch=3, grow=7)
    sizes = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(Wrapper(case), (first,), dynamic_shapes=([sizes] * len(first),))
    assert torch.equal(reloaded(program, torch.export).module()(second), case(*second))


@every_operator
@needs_torchscript
def test_traces(case, device):
    first, second = case.inputs(device), case.inputs(device, batch=3, grow=7)
    traced = reloaded(torch.jit.trace(Wrapper(case), (first,)), torch.jit)
    assert torch.equal(traced(second), case(*second))


class EveryFunction(torch.nn.Module):
    def forward(self, f1, f2, position):
        return [
            tp.sample_cost_volume(f1, f2, position),
            tp.sample_cost_volume(f1, f2, position, 2, mode="nearest"),
            tp.sample_cost_volume(f1, f2, position, (1, 2), dilation=2, scale=0.5),
            tp.correlation(f1, f2, patch_size=(3, 5), scale=0.5),
            tp.groupwise_cost_volume(f1, f2, 5, groups=2),
            tp.concat_cost_volume(f1, f2, 5),
            spatial_correlation_sample(f1, f2, patch_size=3),
            tp.FlowPyramid(f1, f2, 2, 1)(position),
            tp.StereoPyramid(f1, f2)(position),
        ]


@needs_torchscript
def test_script_save_and_load(device):
    inputs = TYPICAL[0].inputs(device)
    scripted = reloaded(torch.jit.script(EveryFunction()), torch.jit)
    for actual, expected in zip(scripted(*inputs), EveryFunction()(*inputs), strict=True):
        assert torch.equal(actual, expected)
