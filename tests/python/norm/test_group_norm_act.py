import itertools
import random

import pytest
import torch
import torch.nn.functional as F

import torch_percept as tp
from support import LAYOUTS, TOLERANCE, assert_close, at_thread_counts, needs_torchscript, reference

both_layouts = pytest.mark.parametrize(
    "arrange", [torch.clone, LAYOUTS["channels_last"]], ids=["contiguous", "channels_last"]
)


def results(function, tensors, grad, groups, **options):
    """The result, and the gradients of x, the weight, the bias and the residual."""
    x, weight, bias, residual = leaves = [each.detach().requires_grad_() for each in tensors]
    out = function(x, groups, weight, bias, residual=residual, **options)
    return [out, *torch.autograd.grad(out, leaves, grad)]


def check(x, groups, **options):
    weight, bias = torch.randn(2, x.shape[1]).to(x)
    tensors, grad = [x, weight, bias, torch.randn_like(x)], torch.randn_like(x)
    actual = results(tp.group_norm_act, tensors, grad, groups, **options)
    exact = [each.cpu().double() for each in (*tensors, grad)]
    expected = results(reference.group_norm_act, exact[:4], exact[4], groups, **options)
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)
    assert actual[0].stride() == actual[1].stride() == x.stride()


@both_layouts
@pytest.mark.parametrize(
    ("shape", "groups"),
    [
        ((9, 40), 2),
        ((700, 200), 1),  # several bands of images
        ((37, 1000, 2, 2), 25),  # several slabs
        ((3, 40, 16), 40),
        ((2, 17, 7, 7), 1),
        ((2, 24, 4, 5, 6), 3),
        ((1, 8, 130, 136), 4),  # several shares
        ((2, 1096, 3, 8), 8),  # several blocks of columns
    ],
    ids=str,
)
def test_values_and_all_four_gradients(backend, shape, groups, arrange):
    """The table of cases has neither other ranks nor the sums per channel."""
    draw = random.Random(f"{shape}{arrange is torch.clone}")
    for dtype in TOLERANCE:
        first, last = draw.choices(list(reference.ACTIVATIONS), k=2)
        x = arrange(torch.randn(shape).to(backend, dtype))
        check(x, groups, activation=first, residual_activation=last, negative_slope=0.3)


def test_it_is_pytorchs_group_norm_and_instance_norm(device):
    x, (weight, bias) = torch.randn(2, 6, 5, 7, device=device), torch.randn(2, 6, device=device)
    assert_close(tp.group_norm_act(x, 3, weight, bias, 0.1), F.group_norm(x, 3, weight, bias, 0.1))
    assert_close(tp.group_norm_act(x, 6), F.instance_norm(x))


@both_layouts
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("groups", [2, 16])
@pytest.mark.parametrize("plane", [(64, 72), (7, 7)], ids=str)
def test_a_mean_of_a_thousand_deviations(backend, arrange, dtype, groups, plane):
    x = arrange((1000 + torch.randn(2, 16, *plane)).to(backend, dtype))
    check(x, groups, activation="silu")


@both_layouts
@pytest.mark.parametrize(("side", "groups"), [(200, 8), (20, 1)])
def test_a_first_element_far_from_the_others(backend, arrange, side, groups):
    x = torch.randn(1, 8, side, side, device=backend)
    x[:, :groups, 0, 0] = 1e4
    check(arrange(x), groups)


@both_layouts
def test_a_constant_group_gives_its_bias(backend, arrange):
    x, bias = torch.full((2, 8, 33, 8), 123.456, device=backend), torch.randn(8, device=backend)
    assert torch.equal(tp.group_norm_act(arrange(x), 4, bias=bias), bias.view(8, 1, 1).expand_as(x))


@both_layouts
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_what_is_not_finite_spoils_its_group_alone(backend, arrange, poison):
    x = torch.randn(2, 12, 5, 8, device=backend)
    x[1, 4, 2, 3] = poison
    spoiled = tp.group_norm_act(arrange(x), 4, activation="relu").isnan()
    assert spoiled[1, 3:6].all()
    assert spoiled.sum() == 3 * 5 * 8


@both_layouts
@pytest.mark.parametrize("shape", [(3, 8, 96, 100), (400, 8, 7, 7), (3000, 8, 1, 3)], ids=str)
def test_bits_depend_on_neither_the_threads_nor_the_batch(backend, arrange, shape):
    x, residual, grad = map(arrange, torch.randn(3, *shape, device=backend))
    weight, bias = torch.randn(2, 8, device=backend)

    def work():
        return results(tp.group_norm_act, [x, weight, bias, residual], grad, 4, activation="relu")

    first, *others = at_thread_counts(work)
    assert all(all(map(torch.equal, first, other)) for other in others)
    alone = tp.group_norm_act(x[-1:], 4, weight, bias, residual=residual[-1:], activation="relu")
    assert torch.equal(alone, first[0][-1:])


@both_layouts
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_moments_that_are_measured_apart_give_the_same_bits(backend, arrange, dtype):
    """Stored programs have these two operators."""
    x = arrange(3 + torch.randn(3, 24, 5, 7).to(backend, dtype))
    moments = torch.ops.percept._group_moments(x, 3)
    rest = None, None, 1e-5, "none", 0.01, None, "none"
    assert torch.equal(
        torch.ops.percept._group_norm_act(x, moments, *rest), tp.group_norm_act(x, 3)
    )


@pytest.mark.parametrize("given", list(itertools.product([False, True], repeat=3)), ids=str)
@pytest.mark.parametrize("last", ["none", "silu"])
def test_each_optional_argument_and_its_gradient_alone(device, given, last):
    x, residual = torch.randn(2, 3, 4, 5, dtype=torch.float64, device=device)
    weight, bias = torch.randn(2, 4, dtype=torch.float64, device=device)
    optional = {"weight": weight, "bias": bias, "residual": residual}
    inputs = {"x": x, **dict(itertools.compress(optional.items(), given))}
    for name, value in inputs.items():

        def run(leaf, name=name):
            options = {"groups": 2, "activation": "silu", "residual_activation": last}
            return tp.group_norm_act(**inputs | {name: leaf}, **options)

        leaf = value.clone().requires_grad_()
        assert torch.autograd.gradcheck(run, leaf, fast_mode=True)
        assert torch.autograd.gradgradcheck(run, leaf, fast_mode=True)


@pytest.mark.parametrize(
    ("first", "last"), [("silu", "silu"), ("relu", "none"), ("none", "leaky_relu")]
)
@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 6)], ids=str)
def test_gradgradcheck_of_every_argument(first, last, shape):
    def norm(x, weight, bias, residual):
        options = {"activation": first, "residual_activation": last}
        return tp.group_norm_act(x, 2, weight, bias, residual=residual, **options)

    shapes = [shape, shape[1], shape[1], shape]
    leaves = [torch.randn(each, dtype=torch.float64, requires_grad=True) for each in shapes]
    assert torch.autograd.gradgradcheck(norm, leaves)


def test_float32_weights_beside_half_features(device):
    x = torch.randn(2, 8, 6, 8, device=device).half()
    weight, bias = (torch.randn(8, device=device, requires_grad=True) for _ in range(2))
    out = tp.group_norm_act(x, 2, weight, bias)
    (grad,) = torch.autograd.grad(out, weight, torch.ones_like(out))
    assert (out.dtype, grad.dtype) == (torch.float16, torch.float32)
    assert_close(grad, reference.group_norm_act(x.double(), 2).sum((0, 2, 3)))


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0), (2, 0, 3)], ids=str)
def test_empty_tensors_give_zero_sums(device, shape):
    x, weight = torch.ones(shape, device=device), torch.ones(shape[1], device=device)
    out, _, of_weight, of_bias, _ = results(tp.group_norm_act, [x, weight, weight, x], x, 2)
    assert out.shape == shape
    assert of_weight.tolist() == of_bias.tolist() == [0] * shape[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": 4}, "groups must be positive and divide the 6 channels of x, got 4"),
        ({"groups": 0}, "groups must be positive .* got 0"),
        ({"groups": -2}, "groups must be positive .* got -2"),
        ({"x": None}, "x must be .* an undefined tensor"),
        ({"x": torch.ones(6)}, "2 to 5 dimensions"),
        ({"x": torch.ones(2, 6, 3).int()}, "x must be .*float"),
        ({"weight": torch.ones(3)}, "weight .* one value for each channel"),
        ({"bias": torch.ones(6, 1)}, r"bias must be \[C\]"),
        ({"residual": torch.ones(2, 6, 1)}, "residual"),
        ({"eps": -1.0}, "eps must be finite and at least 0"),
        ({"activation": "gelu"}, ": activation must be .* got 'gelu'"),
        ({"residual_activation": "gelu"}, "residual_activation must be .* got 'gelu'"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(RuntimeError, match=message):
        tp.group_norm_act(**{"x": torch.ones(2, 6, 3), "groups": 2} | changes)


@pytest.mark.parametrize(
    ("theirs", "groups"),
    [(torch.nn.GroupNorm(2, 6), 2), (torch.nn.InstanceNorm1d(6, affine=True), 6)],
)
def test_the_module_loads_pytorchs_state(theirs, groups):
    for values in theirs.parameters():
        torch.nn.init.normal_(values)
    ours = tp.nn.GroupNormAct(groups, 6, activation="silu", residual_activation="relu")
    ours.load_state_dict(theirs.state_dict())
    x, residual = torch.randn(2, 3, 6, 5)
    assert_close(ours(x, residual), F.relu(F.silu(theirs(x)) + residual))
    assert "residual_activation='relu'" in repr(ours)


@needs_torchscript
@pytest.mark.parametrize("affine", [False, True])
def test_the_module_scripts(affine):
    module, x = tp.nn.GroupNormAct(2, 6, affine=affine, activation="relu"), torch.randn(3, 6, 5)
    assert torch.equal(torch.jit.script(module)(x), module(x))


@pytest.mark.parametrize(
    "changes", [{"num_groups": 4}, {"num_groups": 0}, {"residual_activation": ""}]
)
def test_the_module_refuses_bad_settings(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        tp.nn.GroupNormAct(**{"num_groups": 2, "num_channels": 6} | changes)
