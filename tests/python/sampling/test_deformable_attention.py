"""deformable_attention against grid_sample, beyond the rules for every operator."""

import random

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import torch_percept as tp
from support import TOLERANCE, assert_close, needs_torchscript, sampling_reference
from support.compilers import opcheck_calls, reloaded
from support.routes import assert_agree, run_onnx, to_onnx

SIZES = [(7, 9), (4, 5), (1, 2)]


def inputs(device="cpu", sizes=SIZES, axes=(3, 2), batch=2, queries=11, groups=2, channels=8):
    shape = batch, queries, groups, *axes
    value = torch.randn(batch, sum(h * w for h, w in sizes), groups, channels)
    return [x.to(device) for x in (value, 0.5 + 0.35 * torch.randn(*shape, 2), torch.randn(shape))]


def with_gradients(function, tensors, sizes, grad, **options):
    leaves = [x.detach().requires_grad_() for x in tensors]
    out = function(leaves[0], sizes, *leaves[1:], **options)
    return out, *torch.autograd.grad(out, leaves, grad.to(out))


def assert_matches(tensors, sizes=SIZES, function=tp.deformable_attention, **options):
    value, locations, _ = tensors
    grad = torch.randn(*locations.shape[:3], value.shape[3]).flatten(2).to(value)
    exact = [x.cpu().double() for x in tensors]
    expected = with_gradients(
        sampling_reference.deformable_attention, exact, sizes, grad, **options
    )
    actual = with_gradients(function, tensors, sizes, grad, **options)
    assert [x.dtype for x in actual] == [x.dtype for x in (value, *tensors)]
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("seed", range(24))
def test_random_calls(backend, seed):
    draw = random.Random(seed)
    sizes = [(draw.randint(1, 20), draw.randint(1, 30)) for _ in range(draw.randint(1, 5))]
    points = [draw.randint(1, 7) for _ in sizes] if seed % 2 else None
    axes = (sum(points),) if points else (len(sizes), draw.randint(2, 8))
    counts = [draw.randint(1, most) for most in (3, 50, 9)]
    value, *others = inputs(backend, sizes, axes, *counts, draw.choice([1, 6, 8, 16, 32, 48, 71]))
    dtype = draw.choice(list(TOLERANCE))
    types = [dtype, torch.promote_types(dtype, torch.float32)]
    tensors = [value.to(dtype), *(x.to(draw.choice(types)) for x in others)]
    given = torch.tensor(sizes, device=backend) if seed % 3 == 0 else sizes
    assert_matches(tensors, given, points=points, softmax=seed % 4 < 2)


def test_sizes_in_any_form(device):
    value, *others = inputs(device)
    expected, tensor = tp.deformable_attention(value, SIZES, *others), torch.tensor(SIZES)
    strided = tensor.to(device).T.contiguous().T
    for sizes in (tensor, tensor.int().to(device), strided, tensor.numpy(), list(tensor)):
        assert torch.equal(tp.deformable_attention(value, sizes, *others), expected)


def test_slices_of_one_projection(backend):
    value = torch.randn(2, 85, 3, 2, 8, device=backend)[:, :, 1]
    both = torch.rand(2, 11, 2, 18, device=backend)
    assert_matches(
        [value, both[..., :12].unflatten(3, (3, 2, 2)), both[..., 12:].unflatten(3, (3, 2))]
    )
    both = torch.rand(2, 11, 1, 3, 2, 3, device=backend).expand(-1, -1, 2, -1, -1, -1)
    assert_matches([value, both[..., :2], both[..., 2]], softmax=True)


def test_autocast_keeps_the_locations(device):
    value, *others = inputs(device)
    with torch.autocast(device, torch.bfloat16):
        out = tp.deformable_attention(value.bfloat16(), SIZES, *others)
    assert torch.equal(out, tp.deformable_attention(value.bfloat16(), SIZES, *others))


@pytest.mark.parametrize("empty", ["queries", "groups", "channels"])
def test_empty_axes(device, empty):
    tensors = inputs(device, **{empty: 0})
    grad = torch.ones(*tensors[1].shape[:3], tensors[0].shape[3]).flatten(2)
    results = with_gradients(tp.deformable_attention, tensors, SIZES, grad)
    assert [x.shape for x in results] == [x.shape for x in (grad, *tensors)]
    assert not any(x.any() for x in results)


@pytest.mark.parametrize("softmax", [False, True])
def test_second_derivatives(softmax):
    tensors = inputs(axes=(4,), batch=1, queries=2, channels=2)
    value, locations, weights = (x.double().requires_grad_() for x in tensors)

    def gradients(value, locations, weights):
        out = tp.deformable_attention(
            value, torch.tensor(SIZES), locations, weights, points=(1, 2, 1), softmax=softmax
        )
        return torch.autograd.grad(out.square().sum(), (value, weights), create_graph=True)

    assert torch.autograd.gradcheck(gradients, (value, locations, weights), fast_mode=True)


def test_vmap_over_the_sizes(device):
    value, *others = inputs(device)
    sizes = torch.tensor([SIZES, [(9, 7), (2, 10), (2, 1)]], device=device)
    mapped = torch.vmap(lambda each: tp.deformable_attention(value, each, *others))(sizes)
    for out, each in zip(mapped, sizes, strict=True):
        assert torch.equal(out, tp.deformable_attention(value, each, *others))


@pytest.mark.parametrize("as_tensor", [False, True])
def test_one_compilation_serves_all_sizes(device, as_tensor):
    compiled = torch.compile(
        lambda *x, softmax: tp.deformable_attention(*x, softmax=softmax),
        backend="aot_eager",
        fullgraph=True,
        dynamic=True,
    )
    torch.compiler.reset()
    for stance, sizes, queries in [
        ("default", [(17, 19), (10, 12), (5, 6)], 11),
        ("fail_on_recompile", [(9, 4), (7, 7), (2, 3)], 30),
    ]:
        with torch.compiler.set_stance(stance):
            given = torch.tensor(sizes) if as_tensor else sizes
            assert_matches(inputs(device, sizes, queries=queries), given, compiled, softmax=True)


def test_opcheck_with_a_tensor_of_sizes(device):
    value, *others = (x.requires_grad_() for x in inputs(device, axes=(6,)))
    sizes = torch.tensor(SIZES, device=device)
    opcheck_calls(lambda: tp.deformable_attention(value, sizes, *others, points=[1, 2, 3]))


@needs_torchscript
def test_a_script(device):
    def attend(value, locations, weights):
        sizes = torch.tensor([[7, 9], [4, 5], [1, 2]])
        return tp.deformable_attention(value, sizes, locations, weights, points=[1, 2, 3])

    tensors = inputs(device, axes=(6,))
    assert torch.equal(reloaded(torch.jit.script(attend), torch.jit)(*tensors), attend(*tensors))


def test_flops():
    value, locations, weights = inputs()
    with FlopCounterMode(display=False) as counter:
        out = tp.deformable_attention(value.requires_grad_(), SIZES, locations, weights)
        assert counter.get_total_flops() == 2 * 8 * weights.numel()
        out.sum().backward()
    assert counter.get_total_flops() == 2 * 2 * 8 * weights.numel()


@needs_torchscript
def test_the_standard_form_at_the_edges():
    tensors = inputs(sizes=[(7, 9), (0, 3), (4, 5)])
    tensors.insert(1, torch.tensor([(7, 9), (0, 3), (4, 5)], dtype=torch.int32))
    model = to_onnx(tp.deformable_attention, tensors, dynamo=False)
    tensors[2][0, :5, 0, 0, 0, 1] = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 1])
    (out,), expected = run_onnx(model, tensors), tp.deformable_attention(*tensors)
    assert torch.equal(out.isnan(), expected.isnan())
    assert expected.isnan().sum() == 8
    assert_agree([out.nan_to_num()], [expected.nan_to_num()])
    tensors[1][2, 0] = 400
    assert run_onnx(model, tensors)[0].isnan().all()


@pytest.mark.cuda
def test_a_cuda_graph_follows_its_sizes():
    value, *others = inputs("cuda")
    sizes, graph = torch.tensor(SIZES, device="cuda"), torch.cuda.CUDAGraph()
    tp.deformable_attention(value, sizes, *others)
    with torch.cuda.graph(graph):
        out = tp.deformable_attention(value, sizes, *others)
    sizes.copy_(sizes.flip(1))
    graph.replay()
    assert torch.equal(out, tp.deformable_attention(value, sizes, *others))
    sizes[0, 0] = 2**40
    graph.replay()
    assert out.isnan().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": torch.zeros(2, 85, 16)}, r"value must be \[B, S, G, D\]"),
        ({"value": torch.zeros(2, 85, 2, 8, dtype=torch.int32)}, "value must be float32"),
        ({"value": torch.zeros(2, 85, 4, 4)}, r"locations must have the number of groups .*\(4\)"),
        ({"value": torch.zeros(1, 85, 2, 8)}, "locations must have the batch size"),
        ({"value": torch.zeros(2, 86, 2, 8)}, r"as many pixels as value \(86\), got 85"),
        ({"sizes": torch.tensor([(7, 9), (4, 5), (1, 3)])}, r"\(85\), got 86 in \[\[7, 9\], "),
        ({"sizes": torch.tensor([(-7, -9), (4, 5), (1, 2)])}, "each of sizes must be from 0"),
        ({"sizes": torch.tensor(SIZES).float()}, "sizes must be int32 or int64, got Float"),
        ({"sizes": torch.tensor(SIZES).flatten()}, r"sizes must be \[L, 2\]"),
        ({"sizes": torch.tensor(SIZES).T}, "sizes must have a height and a width"),
        ({"sizes": [7, 9]}, r"sizes must be pairs \(H, W\)"),
        ({"sizes": [(7, 9, 1)]}, r"sizes must be pairs \(H, W\)"),
        ({"sizes": []}, "levels in sizes must be from 1 to 16, got 0"),
        ({"sizes": [(5, 17)]}, r"locations must have as many levels as sizes \(1\)"),
        ({"locations": torch.zeros(2, 11, 2, 6, 2)}, "unless points is given"),
        ({"locations": torch.zeros(2, 11, 2, 3, 2, 3)}, "an x and a y for each point"),
        ({"weights": torch.zeros(2, 11, 2, 6)}, r"weights must have shape \[2, 11, 2, 3, 2\]"),
        ({"points": (2, 2, 2)}, "as points is given"),
        ({"points": ()}, "points must be None or have a count for each level"),
    ],
)
def test_bad_arguments(change, message):
    arguments = dict(zip(("value", "locations", "weights"), inputs(), strict=True), sizes=SIZES)
    with pytest.raises(RuntimeError, match=message):
        tp.deformable_attention(**arguments | change)


@pytest.mark.parametrize(
    ("points", "message"),
    [((3, 3), "a count for each level"), ((1, 2, 2), r"add up to \(5\)"), ((7, -1, 0), "got -1")],
)
def test_bad_points(points, message):
    value, *others = inputs(axes=(6,))
    with pytest.raises(RuntimeError, match=message):
        tp.deformable_attention(value, SIZES, *others, points=points)
