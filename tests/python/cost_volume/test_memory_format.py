"""Results in the layout that is asked for, and gradients in that of their inputs."""

from dataclasses import replace

import pytest
import torch

import torch_percept as tp
from support import assert_close, needs_torchscript
from support.cases import CASES, TYPICAL

STEREO_VOLUMES = ("groupwise", "concat")
FAMILIES = ("sample", "flow", "stereo", "lookup", "correlation", *STEREO_VOLUMES)


def over(cases):
    chosen = [case for case in cases if case.name.startswith(FAMILIES)]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def asking_for(memory_format, case):
    return replace(case, options={**case.options, "memory_format": memory_format})


def channels_last(case):
    return torch.channels_last_3d if case.name.startswith(STEREO_VOLUMES) else torch.channels_last


def is_channels_last(volume, case=None):
    if case and case.name.startswith(STEREO_VOLUMES):
        return volume.is_contiguous(memory_format=torch.channels_last_3d)
    return volume.movedim((-2, -1), (1, 2)).is_contiguous()


@over(CASES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_the_values_are_the_same(case, backend, dtype):
    inputs = case.inputs(backend, dtype)
    out = asking_for(channels_last(case), case)(*inputs)
    assert is_channels_last(out, case)
    if case.name.startswith("correlation") and out.is_cuda:  # the layout may decide the kernel
        assert_close(out, case.reference(*inputs), dtype)
    else:
        assert torch.equal(out, case(*inputs))


@over(TYPICAL)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_gradients_have_the_layout_of_their_inputs(case, backend, layout, dtype):
    inputs = [x.contiguous(memory_format=layout) for x in case.inputs(backend, dtype)]
    asking = asking_for(channels_last(case), case)
    grad = torch.randn_like(asking(*inputs))
    actual = asking.gradients(inputs, grad)
    assert all(g.is_contiguous(memory_format=layout) for g in actual[: case.features])
    for gradient, expected in zip(actual, case.reference_gradients(inputs, grad), strict=True):
        assert_close(gradient, expected, dtype)


@pytest.mark.parametrize(
    "case",
    [c for c in TYPICAL if c.name.startswith(("corr", *STEREO_VOLUMES))],
    ids=lambda case: case.name,
)
@pytest.mark.parametrize("which", [0, 1])
def test_the_two_maps_may_differ_in_layout(case, device, which):
    inputs = case.inputs(device)
    inputs[which] = inputs[which].contiguous(memory_format=torch.channels_last)
    grad = torch.randn_like(out := case(*inputs))
    assert_close(out, case.reference(*inputs))
    expected = case.reference_gradients(inputs, grad)
    for x, gradient, exact in zip(inputs, case.gradients(inputs, grad), expected, strict=True):
        assert gradient.stride() == x.stride()
        assert_close(gradient, exact)


@over(TYPICAL)
def test_tracing_sees_the_same_strides(case):
    asking, inputs = asking_for(channels_last(case), case), case.inputs("cpu")
    compiled = torch.compile(asking.__call__, backend="aot_eager", fullgraph=True, dynamic=True)
    torch.compiler.reset()
    assert compiled(*inputs).stride() == asking(*case.inputs("meta")).stride()
    assert is_channels_last(compiled(*inputs), case)


@over(TYPICAL)
def test_other_formats_are_refused(case):
    with pytest.raises(RuntimeError, match=r"memory_format must be .* got Preserve"):
        asking_for(torch.preserve_format, case)(*case.inputs("cpu"))


@needs_torchscript
def test_in_a_script():
    def look_up(f1, f2, coords):
        return tp.FlowPyramid(f1, f2)(coords, memory_format=torch.channels_last)

    assert is_channels_last(torch.jit.script(look_up)(*torch.rand(3, 1, 2, 8, 8)))
