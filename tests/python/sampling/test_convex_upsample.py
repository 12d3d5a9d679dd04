"""What convex_upsample does beyond the rules for every operator."""

import itertools

import pytest
import torch

import torch_percept as tp
from support import TOLERANCE, assert_close, needs_torchscript, sampling_reference
from support.compilers import Wrapper, reloaded
from support.sampling_cases import upsample

FLOW = torch.zeros(1, 2, 3, 4)


def as_in_raft(flow, mask):
    batch, channels, height, width = flow.shape
    blends = mask.view(batch, 1, 9, 8, 8, height, width).softmax(2)
    neighbours = torch.nn.functional.unfold(8 * flow, 3, padding=1)
    out = (blends * neighbours.view(batch, channels, 9, 1, 1, height, width)).sum(2)
    return out.permute(0, 1, 4, 2, 5, 3).reshape(batch, channels, 8 * height, 8 * width)


def test_is_the_sum_over_unfolded_neighbours(device):
    flow, mask = upsample("", factor=8).inputs(device)
    assert_close(tp.convex_upsample(flow, mask, scale=8), as_in_raft(flow.double(), mask.double()))


@pytest.mark.parametrize(("dtype", "weight_type"), list(itertools.product(TOLERANCE, repeat=2)))
def test_any_pair_of_types(device, dtype, weight_type):
    case = upsample("")
    flow, weights = case.inputs(device)
    inputs = [flow.to(dtype), weights.to(weight_type)]
    with torch.autocast(device):
        out = case(*inputs)
    assert out.dtype == dtype
    assert_close(out, case.reference(*inputs))
    grad = torch.randn_like(out)
    grads = case.gradients(inputs, grad)
    assert [g.dtype for g in grads] == [dtype, weight_type]
    for pair in zip(grads, case.reference_gradients(inputs, grad), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("fine", [False, True])
@pytest.mark.parametrize("factor", [2, 4, 8])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_channels_last_weights_change_nothing_but_their_gradient_s_layout(
    backend, fine, factor, dtype
):
    case = upsample("", size=(3, 35), factor=factor, fine=fine)
    flow, weights = case.inputs(backend, dtype)
    last = weights.contiguous(memory_format=torch.channels_last)
    out = case(flow, last)
    assert torch.equal(out, case(flow, weights))
    grad = torch.randn_like(out)
    grads = case.gradients([flow, last], grad)
    assert grads[1].stride() == last.stride()
    assert all(map(torch.equal, grads, case.gradients([flow, weights], grad)))


def test_the_softmax_takes_huge_and_masked_weights(backend):
    case = upsample("")
    flow, weights = case.inputs(backend)
    weights = 30 * weights + 1e4
    weights[:, :32] = -torch.inf
    out = case(flow, weights)
    assert_close(out, case.reference(flow, weights))
    grads = case.gradients([flow, weights], out), case.reference_gradients([flow, weights], out)
    for pair in zip(*grads, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("poisoned", [0, 1])
def test_a_nan_reaches_only_what_reads_it(backend, poisoned):
    case = upsample("")
    inputs = case.inputs(backend)
    inputs[poisoned][1, 1, 2, 20] = torch.nan
    assert torch.equal(case(*inputs).isnan().cpu(), case.reference(*inputs).isnan())


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize("fine", [False, True])
@pytest.mark.parametrize("wanted", [(True, True), (True, False), (False, True)], ids=str)
def test_gradgradcheck(softmax, fine, wanted):
    case = upsample("", size=(2, 3), factor=2, fine=fine, softmax=softmax, scale=2.0)
    inputs = case.inputs("cpu", torch.float64, batch=1)
    leaves = [x.requires_grad_(flag) for x, flag in zip(inputs, wanted, strict=True)]
    assert torch.autograd.gradgradcheck(case, leaves, fast_mode=True)


def test_second_derivatives_beside_half_weights(device):
    def penalty_gradients(function, inputs):
        leaves = case.differentiable(inputs)
        firsts = torch.autograd.grad(function(*leaves).square().sum(), leaves, create_graph=True)
        return torch.autograd.grad(sum(g.float().square().sum() for g in firsts), leaves)

    case = upsample("")
    flow, weights = case.inputs(device)
    inputs = [flow, weights.half()]
    expected = penalty_gradients(case.reference, [x.double() for x in inputs])
    for pair in zip(penalty_gradients(case, inputs), expected, strict=True):
        assert_close(*pair, torch.float16)


def fine_inputs(height, width):
    return upsample("", size=(height, width), fine=True).inputs("cpu")


def test_fine_weights_export_with_dynamic_sizes():
    module = Wrapper(lambda inputs: tp.convex_upsample(*inputs))
    sizes = dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(module, (fine_inputs(5, 7),), dynamic_shapes=([sizes] * 2,))
    other = fine_inputs(11, 6)
    assert torch.equal(reloaded(program, torch.export).module()(other), module(other))


def test_fine_weights_compile_once_for_all_sizes():
    torch.compiler.reset()
    compiled = torch.compile(tp.convex_upsample, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(*fine_inputs(5, 7))
    other = fine_inputs(11, 6)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(*other), sampling_reference.convex_upsample(*other))


@needs_torchscript
def test_scripts():
    def call(flow, weights):
        return tp.convex_upsample(flow, weights, scale=4.0, softmax=False)

    inputs = fine_inputs(3, 5)
    assert torch.equal(reloaded(torch.jit.script(call), torch.jit)(*inputs), call(*inputs))


@pytest.mark.parametrize(
    ("flow", "weights", "out"),
    [
        ((1, 0, 2, 3), (1, 36, 2, 3), (1, 0, 4, 6)),
        ((1, 2, 0, 3), (1, 9, 0, 12), (1, 2, 0, 12)),
        ((1, 2, 2, 0), (1, 81, 2, 0), (1, 2, 6, 0)),
    ],
)
def test_empty_images(device, flow, weights, out):
    leaves = [torch.ones(shape, device=device, requires_grad=True) for shape in (flow, weights)]
    result = tp.convex_upsample(*leaves)
    assert result.shape == out
    assert not any(grad.any() for grad in torch.autograd.grad(result.sum(), leaves))


@pytest.mark.parametrize("fine", [False, True])
def test_the_largest_factor(fine):
    def by(factor):
        shape = (1, 9, factor, factor) if fine else (1, 9 * factor**2, 1, 1)
        return tp.convex_upsample(torch.full((1, 1, 1, 1), 9.0), torch.zeros(()).expand(shape))

    assert_close(by(1024), torch.ones(1, 1, 1024, 1024))
    with pytest.raises(RuntimeError, match="with f from 1 to 1024"):
        by(1025)


@pytest.mark.parametrize(
    ("flow", "weights", "message"),
    [
        (FLOW[0], torch.zeros(1, 9, 3, 4), r"input must be \[B, C, H, W\]"),
        (FLOW.int(), torch.zeros(1, 9, 3, 4), "input must be float32"),
        (FLOW, None, "weights must be .* got an undefined tensor"),
        (FLOW, torch.zeros(1, 9, 3, 4).long(), "weights must be float32"),
        (FLOW, torch.zeros(2, 9, 3, 4), "weights must have the batch size of input"),
        *(
            (FLOW, torch.zeros(1, *shape), r"weights must be \[B, 9 f\^2, H, W\] or \[B, 9, f H")
            for shape in [
                (9, 3),
                (0, 3, 4),
                (18, 3, 4),
                (36, 6, 8),
                (9, 6, 4),
                (9, 7, 8),
                (9, 0, 0),
            ]
        ),
    ],
)
def test_bad_arguments(flow, weights, message):
    with pytest.raises(RuntimeError, match=f"convex_upsample: {message}"):
        tp.convex_upsample(flow, weights)
