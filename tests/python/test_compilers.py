"""Every operator under torch.compile, torch.export and TorchScript."""

import io

import pytest
import torch

import torch_percept as tp
from support import assert_close
from support.cases import TYPICAL

every_operator = pytest.mark.parametrize("case", TYPICAL, ids=lambda case: case.name)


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


@every_operator
def test_opcheck(case, device):
    operator = getattr(torch.ops.percept, case.operator).default
    report = torch.library.opcheck(operator, case.inputs(device), case.options)
    assert set(report.values()) == {"SUCCESS"}


@every_operator
def test_compiles_once_for_all_sizes(case, device):
    torch.compiler.reset()
    compiled = torch.compile(Wrapper(case), fullgraph=True, dynamic=True)
    first, second = case.inputs(device, batch=3, grow=5), case.inputs(device, batch=5, grow=9)
    assert_close(compiled(first), case.reference(*first))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(second), case.reference(*second))


@every_operator
def test_exports_with_dynamic_sizes(case, device):
    first, second = case.inputs(device), case.inputs(device, batch=3, grow=7)
    sizes = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(Wrapper(case), (first,), dynamic_shapes=([sizes] * len(first),))
    assert torch.equal(reloaded(program, torch.export).module()(second), case(*second))


@every_operator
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
        ]


def test_script_save_and_load(device):
    inputs = TYPICAL[0].inputs(device)
    scripted = reloaded(torch.jit.script(EveryFunction()), torch.jit)
    for actual, expected in zip(scripted(*inputs), EveryFunction()(*inputs), strict=True):
        assert torch.equal(actual, expected)
