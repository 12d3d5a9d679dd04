"""What is particular to sample_patches, warp and splat."""

import math

import pytest
import torch
import torch.nn.functional as F

import torch_percept as tp
from support import assert_close, at_thread_counts, needs_torchscript, warp_cases, warp_reference
from support.case import offsets
from support.compilers import reloaded

PADDINGS = ["zeros", "border"]
MODES = [None, "add", "clip", "zero"]


@pytest.fixture(params=[False, True], ids=["any-order", "deterministic"])
def deterministic(request):
    torch.use_deterministic_algorithms(request.param)
    yield request.param
    torch.use_deterministic_algorithms(False)


def pixels(height, width):
    return torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"))


def with_gradients(function, inputs, grad=None):
    leaves = [x.detach().requires_grad_() for x in inputs]
    out = function(*leaves)
    return out, *torch.autograd.grad(out, leaves, torch.ones_like(out) if grad is None else grad)


@pytest.mark.parametrize("padding", PADDINGS)
def test_warp_is_grid_sample(device, padding):
    """The sizes make the grid exact, so that whole and clamped positions agree too."""
    image = torch.randn(2, 3, 9, 17, dtype=torch.float64, device=device)
    flow = (12 * torch.randn(2, 2, 7, 11, dtype=torch.float64, device=device)).round() / 4
    grad = torch.randn_like(tp.warp(image, flow))

    def theirs(image, flow):
        grid = (flow + pixels(7, 11).to(flow)).movedim(1, 3) / flow.new_tensor([8, 4]) - 1
        return F.grid_sample(image, grid, padding_mode=padding, align_corners=True)

    actual = with_gradients(lambda *x: tp.warp(*x, padding=padding), (image, flow), grad)
    for pair in zip(actual, with_gradients(theirs, (image, flow), grad), strict=True):
        assert_close(*pair)


def test_the_order_of_taps(device):
    image = torch.arange(20.0, device=device).view(1, 1, 4, 5)
    centre = image.new_tensor([[[2, 1]]])
    assert tp.sample_patches(image, centre, 1).flatten().tolist() == [1, 2, 3, 6, 7, 8, 11, 12, 13]
    by_column = tp.sample_patches(image, centre, 1, order="xy")
    assert by_column.flatten().tolist() == [1, 6, 11, 2, 7, 12, 3, 8, 13]
    assert tp.sample_patches(image, centre, (0, 1)).flatten().tolist() == [6, 7, 8]


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("odd", [math.nan, math.inf, -math.inf, 3e9, -1e30])
def test_reading_at_a_position_that_is_nowhere(backend, padding, odd):
    image, flow = torch.randn(1, 3, 5, 6, device=backend), torch.zeros(1, 2, 5, 6, device=backend)
    flow[0, 0, 2, 3] = odd
    out, of_image, of_flow = with_gradients(lambda *x: tp.warp(*x, padding=padding), (image, flow))
    expected, reads = image.clone(), torch.ones_like(image)
    expected[..., 2, 3], reads[..., 2, 3] = math.nan if math.isnan(odd) else 0, 0
    if padding == "border" and not math.isnan(odd):
        expected[..., 2, 3] = image[..., 2, -(odd > 0)]
        reads[..., 2, -(odd > 0)] += 1
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(of_image, reads)
    assert of_flow[0, 0, 2, 3].isnan() if math.isnan(odd) else of_flow[0, 0, 2, 3] == 0
    patch = tp.sample_patches(image, image.new_tensor([[[odd, 2]]]), (0, 1), padding=padding)
    torch.testing.assert_close(patch[0, 0], expected[..., 2, 3].expand(3, 3), equal_nan=True)


@pytest.mark.parametrize("normalize", MODES)
@pytest.mark.parametrize("odd", [math.nan, math.inf, -1e30])
def test_a_position_that_is_nowhere_splats_nothing(backend, normalize, odd):
    image, flow = torch.randn(1, 3, 5, 6, device=backend), torch.rand(1, 2, 5, 6, device=backend)
    weight = torch.rand(1, 1, 5, 6, device=backend) + 1

    def results():
        return with_gradients(lambda *x: tp.splat(*x, normalize=normalize), (image, flow, weight))

    flow[0, 1, 2, 3] = 100
    expected = results()
    flow[0, 1, 2, 3], image[..., 2, 3], weight[..., 2, 3] = odd, math.nan, math.inf
    assert all(map(torch.equal, results(), expected))


@pytest.mark.parametrize("normalize", MODES)
def test_a_flow_that_converges(backend, deterministic, normalize):
    """Hundreds of pixels land in each of a few cells."""
    image, weight = torch.randn(2, 20, 40, 50), torch.rand(2, 1, 40, 50) + 0.5
    flow = 7.25 + (24 * torch.rand(2, 2, 40, 50)).floor() / 8 + 1 / 16 - pixels(40, 50)
    inputs, grad = [x.to(backend) for x in (image, flow, weight)], torch.randn_like(image)

    def results():
        return with_gradients(
            lambda *x: tp.splat(*x, normalize=normalize), inputs, grad.to(backend)
        )

    expected = with_gradients(
        lambda *x: warp_reference.splat(*x, normalize),
        [x.double() for x in (image, flow, weight)],
        grad.double(),
    )
    for pair in zip(first := results(), expected, strict=True):
        assert_close(*pair)
    if deterministic or backend == "cpu":
        assert all(all(map(torch.equal, again, first)) for again in at_thread_counts(results))


def test_sums_repeat_however_a_large_image_is_cut(backend):
    image, flow = torch.randn(1, 3, 150, 300), 20 * torch.randn(1, 2, 150, 300)
    torch.use_deterministic_algorithms(backend == "cuda")
    try:
        first, *others = at_thread_counts(lambda: tp.splat(image.to(backend), flow.to(backend)))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(other, first) for other in others)
    other = torch.randn_like(image).double()
    assert_close((first.cpu() * other).sum(), (image * tp.warp(other, flow)).sum(), torch.float16)


def test_sums_beyond_float16_are_normalised_first(device):
    image = torch.full((1, 1, 20, 20), 1000.0, dtype=torch.float16, device=device)
    weight = torch.full_like(image, 1e6, dtype=torch.float32)
    out = tp.splat(image, -pixels(20, 20)[None].to(weight), weight, normalize="zero")
    assert out.flatten().tolist() == [1000] + [0] * 399


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("features", [torch.float32, torch.float64])
def test_positions_and_weights_of_any_type(device, dtype, features):
    """Far along a row, where adding the pixel's index in their type would round them away."""
    image = torch.randn(1, 2, 2, 700).to(features)
    flow, weight = torch.randn(1, 2, 2, 700).to(dtype), torch.rand(1, 1, 2, 700).to(dtype)
    for name, inputs in (("warp", (image, flow)), ("splat", (image, flow, weight))):
        actual = with_gradients(getattr(tp, name), [x.to(device) for x in inputs])
        expected = with_gradients(getattr(warp_reference, name), [x.double() for x in inputs])
        assert [x.dtype for x in actual[1:]] == [x.dtype for x in inputs]
        for a, e in zip(actual, expected, strict=True):
            assert_close(a, e, features if a.dtype == torch.float64 else None)


def test_autocast_narrows_nothing(device):
    image, flow = torch.randn(2, 1, 2, 5, 6, device=device)
    flow = flow.clamp(-0.4, 0.4)

    def results():
        return (
            tp.warp(image, flow),
            tp.splat(image, flow),
            tp.sample_patches(image, flow[..., 0].mT),
        )

    with torch.autocast(device, torch.bfloat16):
        actual = results()
    assert all(map(torch.equal, actual, results()))


@pytest.mark.parametrize("function", [tp.warp, tp.splat])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_memory_format_is_kept(device, function, layout):
    image = torch.randn(2, 8, 5, 6, device=device).contiguous(memory_format=layout)
    out, of_image, _ = with_gradients(function, (image, torch.randn(2, 2, 5, 6, device=device)))
    assert out.stride() == of_image.stride() == image.stride()


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("shape", [(2, 0, 3, 4), (2, 3, 0, 4), (2, 3, 4, 0)], ids=str)
def test_nothing_to_read_gives_zeros(device, padding, shape):
    image, flow = torch.ones(shape, device=device), torch.ones(2, 2, 3, 4, device=device)
    results = [
        *with_gradients(lambda *x: tp.warp(*x, padding=padding), (image, flow)),
        *with_gradients(
            lambda *x: tp.sample_patches(*x, 1, padding=padding), (image, flow[..., 0].mT)
        ),
        *with_gradients(tp.sample_patches, (flow, flow[:, :, 0, :0].mT)),
        *with_gradients(tp.splat, (image, image.new_ones(2, 2, *shape[2:]))),
    ]
    assert not any(x.any() for x in results)


@pytest.mark.parametrize("normalize", MODES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("first", [0, -2])
def test_second_derivatives_of_a_splat(device, normalize, weighted, first):
    """Of the input's or the weight's gradient, by every argument. Some pixels are empty."""
    case = warp_cases.splat("", offsets(1.5), 2, (5, 6), weighted, normalize=normalize, eps=0.4)
    inputs = case.inputs(device, torch.float64)

    def through(function):
        leaves = case.differentiable(inputs)
        loss = function(*leaves).sin().sum()
        (slope,) = torch.autograd.grad(loss, leaves[first], create_graph=True)
        return torch.autograd.grad(slope.square().sum(), leaves)

    for pair in zip(through(case), through(case.reference), strict=True):
        assert_close(*pair, torch.float32)


@pytest.mark.parametrize("case", warp_cases.TYPICAL, ids=lambda case: case.name)
def test_positions_get_a_mixed_derivative_and_refuse_their_own(case):
    inputs = case.inputs("cpu", torch.float64, batch=1)

    def through(function, index):
        leaves = case.differentiable(inputs)
        loss = function(*leaves).square().sum()
        (first,) = torch.autograd.grad(loss, leaves[index], create_graph=True)
        return torch.autograd.grad(first.square().sum(), leaves[-1])[0]

    assert_close(through(case, 0), through(case.reference, 0))
    with pytest.raises(NotImplementedError, match=r"gradient of the (flow|coords) has no deriv"):
        through(case, -1)


class EveryFunction(torch.nn.Module):
    def forward(self, image, flow, weight):
        return [
            tp.sample_patches(image, flow[:, :, 0].transpose(1, 2)),
            tp.sample_patches(image, flow[:, :, 0].transpose(1, 2), (1, 2), order="xy"),
            tp.warp(image, flow, padding="border"),
            tp.splat(image, flow),
            tp.splat(image, flow, weight, normalize="clip", eps=0.5),
        ]


@needs_torchscript
def test_script_save_and_load():
    inputs = torch.randn(1, 6, 4, 5).split([3, 2, 1], 1)
    scripted = reloaded(torch.jit.script(EveryFunction()), torch.jit)
    assert all(map(torch.equal, scripted(*inputs), EveryFunction()(*inputs)))


def vast(*shape):
    return torch.zeros(()).expand(shape)


IMAGE, FLOW, COORDS = vast(2, 3, 4, 5), vast(2, 2, 4, 5), vast(2, 7, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tp.warp(IMAGE[0], FLOW), r"warp: input must be \[B, C, H, W\], got shape"),
        (lambda: tp.warp(IMAGE.int(), FLOW), "input must be float32, .* got Int"),
        (lambda: tp.warp(IMAGE, None), "flow must be .* got an undefined tensor"),
        (lambda: tp.warp(IMAGE, IMAGE), r"flow must be \[B, 2, H, W\], got shape \[2, 3, 4, 5\]"),
        (lambda: tp.warp(IMAGE, FLOW.long()), "flow must be float32, .* got Long"),
        (lambda: tp.warp(IMAGE, FLOW[:1]), r"flow must have the batch size of input \(2\)"),
        (lambda: tp.warp(IMAGE, FLOW, padding="wrap"), "padding must be .* got 'wrap'"),
        (lambda: tp.warp(IMAGE, vast(2, 2, 2**16, 2**16)), "flow must have at most .* pixels"),
        (lambda: tp.warp(vast(2, 1, 1, 2**29), FLOW), "the width of input must be at most"),
        (lambda: tp.sample_patches(IMAGE, FLOW), r"coords must be \[B, N, 2\], got shape"),
        (lambda: tp.sample_patches(IMAGE, COORDS.mT), r"coords must be \[B, N, 2\], got shape"),
        (lambda: tp.sample_patches(IMAGE, COORDS, -1), "radius must be from 0 to 1024, got -1"),
        (lambda: tp.sample_patches(IMAGE, COORDS, (0, 1025)), "radius must be .* got 1025"),
        (lambda: tp.sample_patches(IMAGE, COORDS, order="x"), "order must be .* got 'x'"),
        (lambda: tp.sample_patches(IMAGE, vast(2, 2**27, 2), 1), "134217728 patches of 9"),
        (lambda: tp.splat(IMAGE, FLOW[:, :, 1:]), r"flow must have the height of input \(4\)"),
        (lambda: tp.splat(IMAGE, FLOW, FLOW), r"weight must be \[B, 1, H, W\], got shape"),
        (lambda: tp.splat(IMAGE, FLOW, vast(2, 1, 4, 6)), "weight must have the width of input"),
        (lambda: tp.splat(IMAGE, FLOW, normalize="soft"), "normalize must be .* got 'soft'"),
        (lambda: tp.splat(IMAGE, FLOW, eps=-1.0), "eps must be finite and not negative, got -1"),
        (lambda: tp.splat(IMAGE, FLOW, eps=math.nan), "eps must be finite"),
        (
            lambda: tp.splat(vast(2**9, 2**22, 2**15, 2**15), vast(2**9, 2, 2**15, 2**15)),
            "overflow",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_a_few_patches_of_a_vast_image_copy_nothing(device):
    image = torch.arange(64.0, device=device).view(1, 64, 1, 1).expand(1, 64, 2**15, 2**16)
    patches = tp.sample_patches(image, image.new_tensor([[[60_000.5, 30_000.5]]]), 1)
    assert torch.equal(patches[0, 0], image[:, :, 0, 0].expand(9, 64))
