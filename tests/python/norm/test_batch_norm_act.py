import itertools
import random
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F

import torch_percept as tp
from support import LAYOUTS, TOLERANCE, assert_close, needs_torchscript, reference


def channel_values(channels, device="cpu", dtype=torch.float32):
    """The mean, variance, weight and bias."""
    mean, var, weight, bias = torch.randn(4, channels)
    return [values.to(device, dtype) for values in (mean, var.abs() + 0.1, weight, bias)]


def exact(*tensors):
    return [x.detach().cpu().double() for x in tensors]


@pytest.mark.parametrize("shape", [(9, 5), (3, 40, 6), (2, 17, 7, 7), (2, 3, 4, 5, 6)], ids=str)
@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "unaligned"])
def test_values_and_all_four_gradients(backend, shape, activation, layout):
    """The table of cases has every type, but neither other ranks nor the sums per channel."""
    dtype = random.Random(f"{shape}{activation}{layout}").choice(list(TOLERANCE))
    arrange = LAYOUTS.get(layout, lambda x: x)
    x, residual, grad = map(arrange, torch.randn(3, *shape).to(backend, dtype))
    mean, var, *affine = channel_values(shape[1], backend, dtype)

    def run(function, x, residual, weight, bias, mean, var, grad):
        leaves = [t.detach().requires_grad_() for t in (x, residual, weight, bias)]
        out = function(leaves[0], mean, var, *leaves[2:], residual=leaves[1], activation=activation)
        return [out, *torch.autograd.grad(out, leaves, grad)]

    inputs = (x, residual, *affine, mean, var, grad)
    actual = run(tp.batch_norm_act, *inputs)
    assert actual[0].stride() == x.stride()
    for pair in zip(actual, run(reference.batch_norm_act, *exact(*inputs)), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("given", list(itertools.product([False, True], repeat=3)), ids=str)
@pytest.mark.parametrize("activation", ["none", "silu"])
def test_each_optional_argument_and_its_gradient_alone(device, given, activation):
    x, residual = torch.randn(2, 3, 4, 5, dtype=torch.float64, device=device)
    mean, var, weight, bias = channel_values(4, device, torch.float64)
    optional = {"weight": weight, "bias": bias, "residual": residual}
    inputs = {"x": x, **dict(itertools.compress(optional.items(), given))}
    for name, value in inputs.items():

        def run(leaf, name=name):
            arguments = inputs | {name: leaf, "running_mean": mean, "running_var": var}
            return tp.batch_norm_act(**arguments, activation=activation)

        assert torch.autograd.gradcheck(run, value.clone().requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_agrees_with_pytorch_and_so_with_cudnn(device, memory_format, dtype):
    x = torch.randn(4, 256, 14, 14).to(device, dtype, memory_format=memory_format)
    values = channel_values(256, device)
    out = tp.batch_norm_act(x, *values)
    assert out.is_contiguous(memory_format=memory_format)
    assert_close(out, F.batch_norm(x, *values))
    if device == "cuda":
        assert_close(out, torch.cudnn_batch_norm(x, *values[2:], *values[:2], False, 0, 1e-5)[0])


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_keeps_any_order_of_dimensions(device, order):
    x = torch.randn(3, 4, 5, 6, device=device).permute(order)
    values = channel_values(x.shape[1], device)
    residual = torch.randn(x.shape, device=device)
    out = tp.batch_norm_act(x, *values, residual=residual)
    assert out.stride() == x.stride()
    assert_close(out, reference.batch_norm_act(*exact(x, *values), residual=exact(residual)[0]))


def test_a_mean_far_from_zero_costs_no_digits(backend):
    x = 10_000 + torch.randn(2, 8, 50, device=backend)
    values = channel_values(8, backend)
    values[0] += 10_000
    assert_close(tp.batch_norm_act(x, *values), reference.batch_norm_act(*exact(x, *values)))


def test_long_sums_stay_accurate(backend):
    for shape in [(1, 2, 1_000_000), (1_000_000, 2)]:
        x = torch.rand(shape, device=backend)
        weight, bias = torch.ones(2, 2, device=backend, requires_grad=True)
        out = tp.batch_norm_act(x, 0 * bias.detach(), bias.detach(), weight, bias, 0)
        sums = torch.autograd.grad(out, [weight, bias], x)
        rows = x.double().transpose(0, 1).flatten(1)
        assert_close(sums[0], rows.square().sum(1))
        assert_close(sums[1], rows.sum(1))


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_extremes_come_out_as_in_pytorch(backend, activation):
    x = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 1e30, -1e30, 100, -100]).repeat(1, 1, 5)
    values = [torch.zeros(1), torch.ones(1)]
    out = tp.batch_norm_act(*(t.to(backend) for t in (x, *values)), eps=0, activation=activation)
    expected = reference.batch_norm_act(x, *values, eps=0, activation=activation)
    torch.testing.assert_close(out.cpu(), expected, equal_nan=True)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 3, 0), (2, 0, 4)], ids=str)
def test_empty_tensors_give_zero_sums(device, shape):
    mean, var, weight, bias = channel_values(shape[1], device)
    out = tp.batch_norm_act(torch.ones(shape, device=device), mean, var, weight.requires_grad_())
    out.sum().backward()
    assert out.shape == shape
    assert torch.equal(weight.grad, torch.zeros_like(bias))


def test_autocast_takes_the_wider_of_x_and_the_residual(device):
    x, residual = torch.randn(2, 2, 4, 9, device=device)
    values, half = channel_values(4, device), x.bfloat16()
    with torch.autocast(device, torch.bfloat16):
        assert tp.batch_norm_act(x, *values).dtype == torch.float32
        assert tp.batch_norm_act(half, *values).dtype == torch.bfloat16
        mixed = tp.batch_norm_act(half, *values, residual=residual)
        out = tp.batch_norm_act(half, *values, residual=residual, out=torch.empty_like(x))
    assert torch.equal(out, mixed)
    assert torch.equal(mixed, tp.batch_norm_act(half.float(), *values, residual=residual))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.ones(3)}, r"x must be \[N, C, ...\] with 2 to 5 dimensions, got shape \[3\]"),
        ({"x": torch.ones(2, 3, dtype=torch.int32)}, "x must be float32, .* got Int"),
        ({"running_mean": torch.ones(4)}, r"running_mean must have one value .* \(3\), got .*4"),
        ({"bias": torch.ones(3, 1)}, r"bias must be \[C\]"),
        ({"weight": torch.ones(3, dtype=torch.int64)}, "weight must be float32"),
        ({"running_var": torch.ones(3, requires_grad=True)}, "the statistics are frozen"),
        ({"residual": torch.ones(1, 3)}, "residual must have the shape of x"),
        ({"residual": torch.ones(2, 3).half()}, "residual must have the dtype of x"),
        ({"activation": "gelu"}, "activation must be .* got 'gelu'"),
        ({"eps": -1.0}, "eps must be finite and at least 0, got -1"),
        ({"negative_slope": torch.nan}, "negative_slope must be finite"),
        ({"out": torch.ones(3, 3)}, "out must have the shape of x"),
        ({"out": torch.ones(1, 3).expand(2, 3)}, "out must not repeat an element"),
        ({"out": torch.ones(5).unfold(0, 3, 2)}, "out must not repeat an element"),
        ({"out": torch.ones(2, 3, requires_grad=True)}, "out= has no gradient"),
    ],
)
def test_names_what_is_wrong(change, message):
    good = {"x": torch.ones(2, 3), "running_mean": torch.ones(3), "running_var": torch.ones(3)}
    with pytest.raises(RuntimeError, match=message):
        tp.batch_norm_act(**(good | change))


class TestOut:
    @pytest.mark.parametrize("target", ["x", "residual", *LAYOUTS])
    def test_takes_the_result(self, backend, target):
        x, residual = torch.randn(2, 3, 20, 7, 7, device=backend)
        values = channel_values(20, backend)
        expected = tp.batch_norm_act(x, *values, residual=residual, activation="relu")
        out = (
            LAYOUTS[target](0 * x) if target in LAYOUTS else {"x": x, "residual": residual}[target]
        )
        assert tp.batch_norm_act(x, *values, residual=residual, activation="relu", out=out) is out
        assert torch.equal(out, expected)

    @pytest.mark.parametrize("start", range(6))
    def test_channel_slices_may_be_the_same_or_apart(self, device, start):
        whole, values = torch.randn(2, 8, 5, device=device), channel_values(3, device)
        x, out = whole[:, :3], whole[:, start : start + 3]
        expected = whole.clone()
        if start in (1, 2):
            with pytest.raises(RuntimeError, match="out partly overlaps x"):
                tp.batch_norm_act(x, *values, out=out)
        else:
            expected[:, start : start + 3] = tp.batch_norm_act(x, *values)
            tp.batch_norm_act(x, *values, out=out)
        assert torch.equal(whole, expected)

    def test_refuses_other_overlaps(self):
        flat, values = torch.rand(17), channel_values(4)
        x = flat[:16].view(4, 4)
        for out in (flat[1:].view(4, 4), x.T):
            with pytest.raises(RuntimeError, match="out partly overlaps x"):
                tp.batch_norm_act(x, *values, out=out)
        with pytest.raises(RuntimeError, match="out partly overlaps running_var"):
            tp.batch_norm_act(x, values[0], x[1], out=x)

    def test_refuses_exactly_the_views_that_share_memory(self):
        draw, values = random.Random(0), channel_values(3)
        whole, places = torch.zeros(400), torch.arange(400)

        def view():
            inner = draw.randint(1, 5)
            middle = 2 * inner + draw.randint(1, 9)
            strides = [2 * middle + 2 * inner + draw.randint(1, 20), middle, inner]
            return (3, 3, 3), draw.sample(strides, 3), draw.randint(0, 40)

        outcomes = set()
        for _ in range(500):
            first, second = view(), view()
            a, b = places.as_strided(*first), places.as_strided(*second)
            shares = bool(torch.isin(a, b).any()) and not torch.equal(a, b)
            outcomes.add(shares)
            with pytest.raises(RuntimeError, match="partly overlaps") if shares else nullcontext():
                tp.batch_norm_act(whole.as_strided(*first), *values, out=whole.as_strided(*second))
        assert outcomes == {False, True}

    def test_lazily_negated_views(self):
        x, out = torch.randn(2, 4, 3, dtype=torch.complex64).conj().imag
        values = channel_values(3)
        tp.batch_norm_act(x, *values, out=out)
        assert torch.equal(out, tp.batch_norm_act(x.resolve_neg(), *values))

    def test_autograd_notices_the_write(self):
        saved = torch.randn(2, 3, requires_grad=True).exp()
        with torch.no_grad():
            tp.batch_norm_act(saved, *channel_values(3), out=saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            saved.sum().backward()

    def test_leaves_a_lazy_clone_alone(self):
        x = torch.randn(2, 3)
        before, clone = x.clone(), torch._lazy_clone(x)
        tp.batch_norm_act(x, *channel_values(3), out=x)
        assert torch.equal(clone, before)

    @pytest.mark.parametrize(
        "how", ["compile", "export", pytest.param("script", marks=needs_torchscript), "overload"]
    )
    def test_under_the_compilers(self, device, how):
        class InPlace(torch.nn.Module):
            def forward(self, x, mean, var):
                return tp.batch_norm_act(x, mean, var, activation="relu", out=x) + 1

        def by_overload(x, mean, var):
            return torch.ops.percept.batch_norm_act(x, mean, var, activation="relu", out=x) + 1

        x, values = torch.randn(2, 3, 9, device=device), channel_values(3, device)[:2]
        expected = tp.batch_norm_act(x, *values, activation="relu")
        model = {
            "compile": lambda: torch.compile(InPlace(), fullgraph=True, dynamic=True),
            "export": lambda: torch.export.export(InPlace(), (x.clone(), *values)).module(),
            "script": lambda: torch.jit.script(InPlace()),
            "overload": lambda: torch.compile(by_overload, fullgraph=True),
        }[how]()
        assert torch.equal(model(x, *values), expected + 1)
        assert torch.equal(x, expected)

    def test_opcheck(self, device):
        x, out = torch.randn(2, 2, 3, 9, device=device)
        arguments = (x, *channel_values(3, device), 1e-5, None, "relu", 0.01, out.clone())
        results = torch.library.opcheck(torch.ops.percept._batch_norm_act_into.default, arguments)
        assert set(results.values()) == {"SUCCESS"}
