"""correlation and the two stereo volumes."""

import random

import pytest
import torch

import torch_percept as tp
from support import assert_close
from support.cases import correlation


def random_case(seed):
    rng = random.Random(seed)

    def two(low, high):
        return (rng.randint(low, high), rng.randint(low, high))

    return correlation(
        str(seed),
        channels=rng.choice([2, 16, 19]),
        size=(rng.randint(7, 14), rng.randint(7, 40)),
        kernel_size=two(1, 3),
        patch_size=tuple(rng.choices([1, 3, 5, 9], k=2)),
        stride=two(1, 3),
        padding=two(0, 2),
        dilation=two(1, 3),
        dilation_patch=two(1, 3),
    )


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_spatial_correlation_sampler(device, seed):
    """Odd patches only: for even ones, the peer's CPU and GPU disagree with each other."""
    peer = pytest.importorskip("spatial_correlation_sampler")
    case = random_case(seed)

    def theirs(*maps):
        return peer.spatial_correlation_sample(*maps, **case.options)

    inputs = case.inputs(device)
    exact = [x.cpu().double() for x in inputs]
    grad = torch.randn_like(out := case(*inputs))
    assert_close(out, theirs(*exact))
    for pair in zip(case.gradients(inputs, grad), case.gradients(exact, grad, theirs), strict=True):
        assert_close(*pair)


def test_an_even_patch_starts_at_shift_zero(backend):
    ones = torch.ones(1, 1, 1, 5, device=backend)
    out = tp.correlation(ones, ones.cumsum(3), patch_size=(1, 2), dilation_patch=2)
    assert out[0, 0, :, 0].tolist() == [[1, 2, 3, 4, 5], [3, 4, 5, 0, 0]]


@pytest.mark.parametrize("kernel_size", [1, 3])
def test_float16_is_scaled_before_it_is_rounded(backend, kernel_size):
    features = torch.full((1, 64, 3, 4), 100.0, dtype=torch.float16, device=backend)
    out = tp.correlation(features, features, kernel_size, scale=1 / 64 / kernel_size**2)
    assert (out == 10_000).all()


def test_a_float16_kernel_does_not_overflow_in_backward(backend):
    f1 = torch.ones(1, 16, 5, 8, dtype=torch.float16, device=backend, requires_grad=True)
    out = tp.correlation(f1, f1.detach(), 3, scale=1 / 16)
    (grad,) = torch.autograd.grad(out, f1, torch.full_like(out, 32_768))
    assert (grad[..., 2, 2:6] == 9 * 2048).all()


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_shifts_out_of_the_image_give_zero_even_for_nan(backend, stride, layout, dtype):
    case = correlation("", size=(18, 76), patch_size=9, stride=stride)
    ones = torch.ones(1, 16, 18, 76, dtype=dtype, device=backend).to(memory_format=layout)
    out = tp.correlation(ones * torch.nan, ones, **case.options, memory_format=layout)
    assert torch.equal(out.cpu() == 0, case.reference(ones, ones) == 0)


def test_a_stride_makes_no_volume_at_full_size(device):
    f1 = torch.randn(1, 16, 256, 256, dtype=torch.float16, device=device, requires_grad=True)
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        tp.correlation(f1, f1, patch_size=9, stride=2).backward(f1.new_ones(1, 9, 9, 128, 128))
    events = profile.profiler.kineto_results.events()
    largest = max(event.nbytes() for event in events if event.name() == "[memory]")
    assert 81 * 128 * 128 * 2 <= largest < 81 * 256 * 256 * 2


@pytest.mark.parametrize(("channels", "patch"), [(256, 1), (5000, 1), (16, 21), (16, 41)])
@pytest.mark.parametrize("wide", [False, True])  # tiny maps have a kernel of their own
def test_float32_stays_accurate_when_all_products_are_positive(device, channels, patch, wide):
    size = (patch, 200 if wide and channels > patch else patch + 3)
    case = correlation("", channels, size, patch_size=patch)
    inputs = [x.abs() for x in case.inputs(device, batch=1)]
    grad = torch.rand_like(out := case(*inputs))
    assert_close(out, case.reference(*inputs))
    for pair in zip(
        case.gradients(inputs, grad), case.reference_gradients(inputs, grad), strict=True
    ):
        assert_close(*pair)


@pytest.mark.parametrize("operator", [tp.groupwise_cost_volume, tp.concat_cost_volume])
@pytest.mark.parametrize("channels", [2, 16])
def test_nothing_counts_left_of_the_disparity(backend, operator, channels):
    outside = (torch.arange(12) < torch.arange(5)[:, None, None]).to(backend)
    nans = torch.full((1, channels, 2, 12), torch.nan, device=backend)
    out = operator(nans, nans, 5)
    assert torch.equal(out == 0, outside.expand_as(out))

    maps = [torch.ones_like(nans).requires_grad_() for _ in range(2)]
    grad = torch.zeros_like(out).masked_fill(outside, torch.nan)
    assert all((g == 0).all() for g in torch.autograd.grad(operator(*maps, 5), maps, grad))


MAP = torch.ones(1, 6, 4, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tp.correlation(MAP, MAP[..., 1:]), r"f2 must have the shape of f1 \(\[1, 6, 4, 5"),
        (lambda: tp.correlation(MAP, MAP.double()), "f2 must have the dtype of f1"),
        (lambda: tp.correlation(MAP[0], MAP[0]), r"f1 must be \[B, C, H, W\]"),
        (
            lambda: tp.correlation(MAP, MAP, patch_size=0),
            "patch_size must be from 1 to 4096, got 0",
        ),
        (lambda: tp.correlation(MAP, MAP, stride=2.0), "stride must be an int or a .*, got 2.0"),
        (lambda: tp.sample_cost_volume(MAP, MAP, MAP, 4.0), "radius must be an int or .*, got 4.0"),
        (lambda: tp.correlation(MAP, MAP, stride=(1, 0)), "stride must be from 1"),
        (lambda: tp.correlation(MAP, MAP, padding=-1), "padding must be from 0"),
        (lambda: tp.correlation(MAP, MAP, dilation_patch=0), "dilation_patch must be from 1"),
        (lambda: tp.correlation(MAP, MAP, 3, dilation=2), r"kernel_size \[3, 3\] .* must fit f1"),
        (lambda: tp.groupwise_cost_volume(MAP, MAP, 2, 4), "groups must divide the 6 channels"),
        (lambda: tp.groupwise_cost_volume(MAP, MAP, 2, 0), "groups must be from 1"),
        (lambda: tp.groupwise_cost_volume(MAP, MAP, 0), "disparities must be from 1 to 4096"),
        (lambda: tp.concat_cost_volume(MAP, MAP[:, 1:], 2), "right must have the shape of left"),
        (lambda: tp.concat_cost_volume(MAP.int(), MAP.int(), 2), "left must be float32"),
        (lambda: tp.concat_cost_volume(MAP, MAP, -3), "disparities must be from 1 to 4096, got -3"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
