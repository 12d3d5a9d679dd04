"""What lookup_volume does beyond the rules for every operator."""

import pytest
import torch
import torch.nn.functional as F

import torch_percept as tp
from support import assert_close, needs_torchscript, sampling_reference
from support.compilers import reloaded
from support.sampling_cases import volume

VOLUME, POSITION = torch.zeros(1, 2, 5, 3, 4), torch.zeros(1, 1, 3, 4)

# The dimensions of [B, G, D, H, W], from the outermost in memory to the innermost.
ORDERS = {"W": (0, 1, 2, 3, 4), "D": (0, 3, 4, 1, 2), "G": (0, 2, 3, 4, 1)}
every_order = pytest.mark.parametrize("innermost", ORDERS)


def pyramid(device, innermost="W", dtype=torch.float32):
    volumes = [torch.randn(2, 3, depth, 4, 37).to(device, dtype) for depth in (20, 10)]
    order = ORDERS[innermost]
    stored = [x.permute(order).contiguous().movedim(tuple(range(5)), order) for x in volumes]
    return [x.requires_grad_() for x in stored], (30 * torch.rand(2, 1, 4, 37) - 5).to(device)


def test_is_grid_sample_along_the_depth(device):
    (first, _), position = pyramid(device, dtype=torch.float64)
    rows = first.permute(0, 3, 4, 1, 2).reshape(-1, 3, 1, 20)
    x = (position.double().view(-1, 1, 1) + torch.arange(-4, 5, device=device)) * 2 / 19 - 1
    taps = F.grid_sample(rows, torch.stack([x, 0 * x], 3), align_corners=True)
    assert_close(tp.lookup_volume([first], position), taps.view(2, 4, 37, -1).movedim(3, 1))


@every_order
def test_gradients_come_in_the_layout_of_the_volumes(backend, innermost):
    volumes, position = pyramid(backend, innermost)
    out = tp.lookup_volume(volumes, position)
    exact = [x.detach().cpu().double().requires_grad_() for x in volumes]
    expected = sampling_reference.lookup_volume(exact, position.cpu().double())
    assert_close(out, expected)
    grads = torch.autograd.grad(out, volumes, out)
    assert [g.stride() for g in grads] == [x.stride() for x in volumes]
    for pair in zip(grads, torch.autograd.grad(expected, exact, expected), strict=True):
        assert_close(*pair)


@every_order
@pytest.mark.parametrize("place", [torch.nan, torch.inf, -torch.inf, 3e38, -(2.0**31), 2.0**32])
def test_a_position_that_is_nowhere(backend, innermost, place):
    def results(position):
        out = tp.lookup_volume(volumes, position.requires_grad_())
        return out, *torch.autograd.grad(out, [position, *volumes], torch.ones_like(out))

    volumes, position = pyramid(backend, innermost)
    position[1, 0, 2, 9] = -100
    expected = [x.detach() for x in results(position.clone())]
    assert not any(x[1, ..., 2, 9].any() for x in expected)
    position[1, 0, 2, 9] = place
    for x in expected[:2]:
        x[1, :, 2, 9] = torch.nan if place != place else 0
    torch.testing.assert_close(results(position), expected, rtol=0, atol=0, equal_nan=True)


@every_order
def test_a_nan_reaches_only_the_taps_that_read_it(backend, innermost):
    volumes, position = pyramid(backend, innermost)
    volumes = [x.detach() for x in volumes]
    for x in volumes:
        x[:, 1, 0] = x[:, 1, -1] = torch.nan
    expected = sampling_reference.lookup_volume([x.cpu() for x in volumes], position.cpu())
    assert torch.equal(tp.lookup_volume(volumes, position).isnan().cpu(), expected.isnan())


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float16, torch.float64], ids=str)
def test_positions_of_any_type(device, dtype):
    volumes, position = pyramid(device)
    given = position.abs().to(dtype).requires_grad_(dtype.is_floating_point)
    wide = given.detach().float().requires_grad_()
    out, expected = (tp.lookup_volume(volumes, x) for x in (given, wide))
    assert torch.equal(out, expected)
    if given.requires_grad:
        (slopes,) = torch.autograd.grad(out.sum(), given)
        assert torch.equal(slopes, torch.autograd.grad(expected.sum(), wide)[0].to(dtype))


def test_a_far_position_keeps_its_fraction_under_any_stride(device):
    deep, position = torch.randn(1, 1, 20_000, 1, 8), 50_000 + 99 * torch.rand(1, 1, 1, 8)
    expected = sampling_reference.lookup_volume([deep.double()], position.double(), strides=[3])
    assert_close(tp.lookup_volume([deep.to(device)], position.to(device), strides=[3]), expected)


def test_autocast_widens_mixed_volumes_and_narrows_nothing(device):
    (first, second), position = pyramid(device)
    with torch.autocast(device):
        out = tp.lookup_volume([first.half(), second], position)
    assert torch.equal(out, tp.lookup_volume([first.half().float(), second], position))


def test_positions_get_a_mixed_derivative_and_refuse_their_own():
    case = volume("", radius=1)
    inputs = case.inputs("cpu", torch.float64, batch=1)

    def through(function, index):
        leaves = case.differentiable(inputs)
        loss = function(*leaves).square().sum()
        (first,) = torch.autograd.grad(loss, leaves[index], create_graph=True)
        return torch.autograd.grad(first.square().sum(), leaves[2])[0]

    assert_close(through(case, 1), through(case.reference, 1))
    with pytest.raises(NotImplementedError, match="the gradient of the position has no derivative"):
        through(case, 2)


@needs_torchscript
def test_scripts():
    def call(volume, position):
        given = tp.lookup_volume([volume, volume], position, 1, strides=[1.0, 3.0])
        return torch.cat([given, tp.lookup_volume([volume], position)], 1)

    (first, _), position = pyramid("cpu")
    scripted = reloaded(torch.jit.script(call), torch.jit)
    assert torch.equal(scripted(first, position), call(first, position))


def test_no_groups_give_the_position_a_zero_gradient(device):
    position = POSITION.to(device, copy=True).requires_grad_()
    tp.lookup_volume([VOLUME[:, :0].to(device)], position).sum().backward()
    assert torch.equal(position.grad.cpu(), POSITION)


@pytest.mark.parametrize(
    ("name", "limit", "call"),
    [
        ("radius", 1024, lambda x, at, n: tp.lookup_volume([x], at, n)),
        ("the number of volumes", 16, lambda x, at, n: tp.lookup_volume([x] * n, at)),
        ("depth", 2**28, lambda x, at, n: tp.lookup_volume([x.expand(1, 2, n, 3, 4)], at)),
    ],
)
def test_limits(device, name, limit, call):
    ones, position = torch.ones(1, 2, 1, 3, 4, device=device), POSITION.to(device)
    assert call(ones, position, limit).max() == 1
    with pytest.raises(RuntimeError, match=f"{name} .*{limit}, got"):
        call(ones, position, limit + 1)


@pytest.mark.parametrize(
    ("volumes", "position", "options", "message"),
    [
        ([], POSITION, {}, "the number of volumes must be from 1 to 16, got 0"),
        ([VOLUME[0]], POSITION, {}, r"each volume must be \[B, G, D, H, W\]"),
        ([VOLUME.int()], POSITION, {}, "each volume must be float32"),
        ([VOLUME, VOLUME.half()], POSITION, {}, "each volume must have the dtype of the first"),
        ([VOLUME, VOLUME[:, :1]], POSITION, {}, "each volume must have the group count"),
        ([VOLUME, VOLUME[..., :2]], POSITION, {}, "each volume must have the width"),
        ([VOLUME], None, {}, "position must be .* got an undefined tensor"),
        ([VOLUME], POSITION.bool(), {}, "position must be floating"),
        ([VOLUME], POSITION.expand(1, 2, 3, 4), {}, r"position must have shape \[1, 1, 3, 4\]"),
        ([VOLUME], POSITION, {"radius": -1}, "radius must be from 0"),
        ([VOLUME], POSITION, {"strides": []}, "strides must be None or have one value"),
        ([VOLUME], POSITION, {"strides": [1, 2]}, "strides must have one value for each"),
        ([VOLUME], POSITION, {"strides": [0]}, "each stride must be from"),
        ([VOLUME], POSITION, {"strides": [torch.nan]}, "each stride must be from"),
    ],
)
def test_bad_arguments(volumes, position, options, message):
    with pytest.raises(RuntimeError, match=f"lookup_volume: {message}"):
        tp.lookup_volume(volumes, position, **options)
