"""Every operator under torch.compile, torch.export and TorchScript."""

import numpy as np
import pytest
import torch

import torch_percept as tp
from support import assert_close, needs_torchscript
from support.cases import TYPICAL, every_operator
from support.compilers import Wrapper, opcheck_calls, reloaded
from torch_percept.compat.spatial_correlation_sampler import spatial_correlation_sample


def as_module(case):
    return Wrapper(lambda inputs: case(*inputs))


@every_operator
def test_opcheck(case, device):
    opcheck_calls(lambda: case(*case.differentiable(case.inputs(device))))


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
    compiled = torch.compile(as_module(case), fullgraph=True, dynamic=True)
    check(case.inputs(device, batch=3, grow=5))
    with torch.compiler.set_stance("fail_on_recompile"):
        check(case.inputs(device, batch=5, grow=13))


@pytest.mark.parametrize("dynamic", [None, True])
def test_compiles_with_settings_that_change(dynamic):
    def volumes(f1, f2, offset, size):
        return tp.correlation(f1, f2, patch_size=size), tp.sample_cost_volume(f1, f2, offset, size)

    inputs = TYPICAL[0].inputs("cpu")
    torch.compiler.reset()
    compiled = torch.compile(volumes, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for size in (2, 3, (1, 4)):
        assert all(map(torch.equal, compiled(*inputs, size), volumes(*inputs, size)))
    assert all(map(torch.equal, volumes(*inputs, np.int64(2)), volumes(*inputs, 2)))


@every_operator
def test_exports_with_dynamic_sizes(case, device):
    first, second = case.inputs(device), case.inputs(device, batch=3, grow=7)
    sizes = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(as_module(case), (first,), dynamic_shapes=([sizes] * len(first),))
    assert torch.equal(reloaded(program, torch.export).module()(second), case(*second))


@every_operator
@needs_torchscript
def test_traces(case, device):
    first, second = case.inputs(device), case.inputs(device, batch=3, grow=7)
    traced = reloaded(torch.jit.trace(as_module(case), (first,)), torch.jit)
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
