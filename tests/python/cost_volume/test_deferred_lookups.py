"""Several lookups in a pyramid share one backward pass, under all of autograd's rules."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import torch_percept as tp
from support import assert_close, reference
from torch_percept._torch_internals import TorchDispatchMode
from torch_percept.compat import raft, torchvision


def grid(height, width, device):
    y, x = torch.meshgrid(torch.arange(height * 1.0), torch.arange(width * 1.0), indexing="ij")
    return torch.stack([x, y]).to(device)


def inputs(device, count=3, dtype=torch.float32):
    maps = torch.randn(2, 2, 8, 6, 9, device=device, dtype=dtype, requires_grad=True)
    return maps, grid(6, 9, device) + torch.randn(count, 2, 2, 6, 9, device=device)


def plain(f1, f2, levels=2, radius=1):
    return lambda coords: reference.flow_pyramid(
        f1.double(), f2.double(), coords.double(), levels, radius
    )


def ours(f1, f2, levels=2, radius=1):
    return tp.FlowPyramid(f1, f2, levels, radius)


def loss_of(look_up, coords):
    return sum((i + 1) * look_up(each).square().sum() for i, each in enumerate(coords))


def agree(gradient_with):
    for actual, expected in zip(gradient_with(ours), gradient_with(plain), strict=True):
        assert_close(actual, expected)


class BackwardCalls(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += op is torch.ops.percept._lookup_correlation_backward.default
        return op(*args, **kwargs or {})


def of_torchvision(f1, f2, levels=2, radius=1):
    block = torchvision.CorrBlock(num_levels=levels, radius=radius)
    block.build_pyramid(f1, f2)
    return block.index_pyramid


@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize("trained", [(0, 1), (0,), (1,)])
def test_a_large_stereo_pyramid_takes_one_call_on_the_cpu(axes, trained):
    maps = [torch.randn(2, 256, 64, width) for width in (32, 37)]
    leaves = [maps[i].requires_grad_() for i in trained]
    coords = 50 * torch.rand(3, 2, axes, 64, 32) - 6
    loss = loss_of(tp.StereoPyramid(*maps, 3, 2), coords)
    with BackwardCalls() as seen:
        actual = torch.autograd.grad(loss, leaves)
    assert seen.count == 1
    expected = loss_of(
        lambda x: reference.stereo_pyramid(maps[0].double(), maps[1].double(), x.double(), 3, 2),
        coords,
    )
    for pair in zip(actual, torch.autograd.grad(expected, leaves), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("build", [ours, raft.CorrBlock, raft.AlternateCorrBlock, of_torchvision])
@pytest.mark.parametrize(("count", "calls"), [(1, 1), (12, 1), (13, 2)])
def test_twelve_lookups_take_one_call(device, build, count, calls):
    maps, coords = inputs(device, count)
    loss = loss_of(build(*maps, 2, 1), coords)
    with BackwardCalls() as seen:
        (actual,) = torch.autograd.grad(loss, maps)
    assert seen.count == calls
    assert_close(actual, torch.autograd.grad(loss_of(plain(*maps), coords), maps)[0])


def test_passes_through_some_lookups_to_some_inputs(device):
    maps, coords = inputs(device)

    def gradients(build):
        f1, f2 = maps
        a, b, c = (each.square().sum() for each in map(build(f1, f2), coords))
        passes = [(a + c, f1), (b, f2), (a + b + c, maps), (a + b + c, maps)]
        return [torch.autograd.grad(*each, retain_graph=True)[0] for each in passes]

    agree(gradients)


@pytest.mark.parametrize("side", [0, 1])
def test_one_map_alone_trains(device, side):
    maps, coords = inputs(device)
    maps = list(maps.detach())
    maps[side].requires_grad_()
    agree(lambda build: torch.autograd.grad(loss_of(build(*maps), coords), maps[side]))


def test_a_failed_pass_leaves_nothing_behind(device):
    maps, coords = inputs(device)
    look_up = ours(*maps)
    first, second, third = map(look_up, coords)
    second.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (second.sum() + third.sum()).backward(retain_graph=True)
    expected = plain(*maps)(coords[0])
    assert_close(*(torch.autograd.grad(out.sum(), maps)[0] for out in (first, expected)))


def test_some_coordinates_train(device):
    maps, (*others, moving) = inputs(device)
    moving.requires_grad_()
    agree(lambda b: torch.autograd.grad(loss_of(b(*maps), [*others, moving]), [maps, moving]))


def test_a_change_of_the_coordinates_in_place_is_refused():
    maps, coords = inputs("cpu")
    out = ours(*maps)(coords[0])
    coords += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.parametrize(("whole", "reentrant"), [(False, False), (True, False), (True, True)])
def test_checkpoints(device, whole, reentrant):
    maps, coords = inputs(device, 14)
    if whole:
        loss = checkpoint(lambda x: loss_of(ours(*x), coords), maps, use_reentrant=reentrant)
    else:
        pyramid = ours(*maps)
        loss = loss_of(lambda x: checkpoint(pyramid, x, use_reentrant=False), coords)
    loss.backward()
    assert_close(maps.grad, torch.autograd.grad(loss_of(plain(*maps), coords), maps)[0])


def test_second_derivative(device):
    maps, coords = inputs(device, 2)
    maps, coords = maps[:, :1, :2, :4, :4].double(), coords[:, :1, :, :4, :4].double()
    assert torch.autograd.gradgradcheck(
        lambda x: loss_of(ours(*x), coords), maps, fast_mode=True, nondet_tol=1e-9
    )


def test_batched_gradients_and_torch_func(device):
    maps, coords = inputs(device)
    weights = torch.randn(4, 3, 2, 18, 6, 9, device=device)

    def volumes(maps, build=ours):
        return torch.stack(list(map(build(*maps), coords)))

    exact = volumes(maps, plain)
    each = [torch.autograd.grad(exact, maps, x.double(), retain_graph=True)[0] for x in weights]
    batched = torch.autograd.grad(volumes(maps), maps, weights, is_grads_batched=True)
    mapped = torch.vmap(torch.func.vjp(volumes, maps)[1])(weights)
    for (actual,) in (batched, mapped):
        assert_close(actual, torch.stack(each))
    agree(
        lambda build: torch.autograd.grad(
            loss_of(torch.vmap(ours(*maps)), [coords])
            if build is ours
            else volumes(maps, plain).square().sum(),
            maps,
        )
    )


def test_compiled_lookups_beside_eager_ones(device):
    maps, coords = inputs(device)
    step = torch.compile(lambda look_up, x: look_up(x), backend="aot_eager", fullgraph=True)
    pyramid = ours(*maps)
    loss = loss_of(pyramid, coords) + loss_of(lambda x: step(pyramid, x), coords)
    expected = 2 * loss_of(plain(*maps), coords)
    assert_close(*(torch.autograd.grad(x, maps)[0] for x in (loss, expected)))


def test_threads_share_a_pyramid(device):
    maps, coords = inputs(device, 40)
    with ThreadPoolExecutor(4) as pool:
        outs = list(pool.map(ours(*maps), coords))
    expected = map(plain(*maps), coords)
    losses = (sum(out.square().sum() for out in each) for each in (outs, expected))
    assert_close(*(torch.autograd.grad(loss, maps)[0] for loss in losses))


def test_the_graph_lets_go_of_the_features_after_its_pass():
    maps, coords = inputs("cpu")
    pyramid = ours(*maps)
    loss, features = loss_of(pyramid, coords), weakref.ref(pyramid._f1.untyped_storage())
    del pyramid
    loss.backward()
    gc.collect(0)
    assert features() is None


def test_a_block_that_has_trained_is_pickled_without_its_slots():
    maps, coords = inputs("cpu")
    block = torchvision.CorrBlock(num_levels=2, radius=1)
    block.build_pyramid(*maps)
    out = block.index_pyramid(coords[0])
    assert b"DeferredLookups" not in pickle.dumps(block)
    assert torch.equal(pickle.loads(pickle.dumps(block)).index_pyramid(coords[0]), out)
    assert torch.equal(copy.copy(block).index_pyramid(coords[0]), out)


def gradient_of_all_pairs(maps, coords, grads, levels, radius):
    """RAFT's own form, which on large maps is much faster than the reference."""
    maps = maps.detach().double().requires_grad_()
    count, batch, _, height, width = coords.shape
    volume = torch.einsum("bcyx,bcij->byxij", *maps).flatten(0, 2)[:, None] / maps.shape[2] ** 0.5
    centres = coords.double().permute(1, 3, 4, 0, 2).reshape(-1, count, 1, 2)
    taps = grid(2 * radius + 1, 2 * radius + 1, maps.device).permute(2, 1, 0).flatten(0, 1) - radius
    found = []
    for level in range(levels):
        places = (2 * (centres / 2**level + taps) + 1) / centres.new_tensor(volume.shape[:1:-1]) - 1
        sampled = F.grid_sample(volume, places, align_corners=False)
        found.append(sampled.view(batch, height, width, count, -1).permute(3, 0, 4, 1, 2))
        volume = F.avg_pool2d(volume, 2)
    return torch.autograd.grad(torch.cat(found, 2), maps, grads.double())[0]


def test_the_two_references_agree():
    maps, coords = inputs("cpu")
    outs = torch.stack(list(map(plain(*maps), coords)))
    grads = torch.randn_like(outs)
    (expected,) = torch.autograd.grad(outs, maps, grads)
    assert_close(expected, gradient_of_all_pairs(maps, coords, grads, 2, 1))


def positions(kind, count, batch, height, width):
    """A GPU adds up the weights of the first kinds, and of the last takes each lookup alone."""
    coords = grid(height, width, "cuda") + torch.randn(count, batch, 2, height, width).cuda()
    if kind == "drifting":
        coords += 6 * torch.randn(count, batch, 2, 1, 1).cuda()
    if kind == "wild":
        coords[1], coords[2, :, :, ::3] = torch.nan, torch.inf
        coords[0, :, :, :, ::5] = -1e9
    if kind == "apart":
        coords[::2] = torch.tensor([width - 1.0, height - 1.0]).view(2, 1, 1).cuda() - coords[::2]
        coords[1] = width * torch.rand_like(coords[1])
    return coords


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["near", "drifting", "wild", "apart"])
@pytest.mark.parametrize(
    ("dtype", "channels", "count", "radius", "deterministic"),
    [
        (torch.float16, 256, 12, 4, False),
        (torch.bfloat16, 40, 12, 3, False),
        (torch.float32, 24, 5, 6, False),
        (torch.float16, 264, 3, 2, True),
        (torch.float32, 8, 12, 1, True),
    ],
)
def test_lookups_that_fill_a_gpu(kind, dtype, channels, count, radius, deterministic):
    maps = torch.randn(2, 3, channels, 61, 75, device="cuda", dtype=dtype, requires_grad=True)
    coords = positions(kind, count, 3, 61, 75)
    grads = torch.randn(count, 3, 3 * (2 * radius + 1) ** 2, 61, 75, device="cuda", dtype=dtype)
    outs = list(map(ours(*maps, 3, radius), coords))
    torch.use_deterministic_algorithms(deterministic)
    try:
        actual, again = (torch.autograd.grad(outs, maps, list(grads), True)[0] for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert not deterministic or torch.equal(actual, again)
    outside = coords.nan_to_num(-99, -99).clamp(min=-99)
    assert_close(actual, gradient_of_all_pairs(maps, outside, grads, 3, radius))


@pytest.mark.cuda
def test_weights_whose_sum_is_beyond_float16():
    maps = (torch.randn(2, 2, 16, 61, 75, device="cuda").half() / 1000).requires_grad_()
    coords, pyramid = grid(61, 75, "cuda").expand(2, -1, -1, -1), ours(*maps)
    outs = [pyramid(coords) for _ in range(12)]
    (actual,) = torch.autograd.grad(outs, maps, [torch.full_like(outs[0], 30_000)] * 12)
    exact = maps.detach().double().requires_grad_()
    assert_close(actual, 360_000 * torch.autograd.grad(plain(*exact)(coords).sum(), exact)[0])
