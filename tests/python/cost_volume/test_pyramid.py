import pytest
import torch

import torch_percept as tp
from support import assert_close, reference


def test_x_varies_slowest(device):
    f1, f2 = (
        torch.ones(1, 1, 1, 1, device=device),
        torch.arange(9.0, device=device).view(1, 1, 3, 3),
    )
    out = tp.FlowPyramid(f1, f2, 1, 1)(torch.ones(1, 2, 1, 1, device=device))
    assert out.flatten().tolist() == [0, 3, 6, 1, 4, 7, 2, 5, 8]


def test_stereo_reads_channel_0_alone(device):
    pyramid = tp.StereoPyramid(*torch.randn(2, 2, 8, 3, 20, device=device))
    x = (20 * torch.rand(2, 1, 3, 20, device=device)).requires_grad_()
    both = torch.cat([x.detach(), torch.full_like(x, torch.nan)], 1).requires_grad_()
    assert torch.equal(pyramid(x), pyramid(both))
    (pyramid(x).sum() + pyramid(both).sum()).backward()
    assert torch.equal(both.grad, torch.cat([x.grad, torch.zeros_like(x)], 1))


@pytest.mark.parametrize(
    ("pyramid", "definition"),
    [(tp.FlowPyramid, reference.flow_pyramid), (tp.StereoPyramid, reference.stereo_pyramid)],
)
def test_gradients_of_several_lookups_add_up(device, pyramid, definition):
    maps = torch.randn(2, 1, 8, 9, 12, device=device, requires_grad=True)
    coords = 9 * torch.rand(3, 1, 2, 9, 12, device=device)
    look_up = pyramid(*maps, 3, 1)
    actual = sum(look_up(c).square().sum() for c in coords)
    expected = sum(definition(*maps.double(), c.double(), 3, 1).square().sum() for c in coords)
    assert_close(*(torch.autograd.grad(loss, maps)[0] for loss in (actual, expected)))


def test_later_changes_to_the_features_do_not_reach_it():
    maps = [torch.randn(1, 8, 4, 6).contiguous(memory_format=torch.channels_last) for _ in range(2)]
    pyramid, coords = tp.FlowPyramid(*maps), torch.rand(1, 2, 4, 6)
    before = pyramid(coords)
    for features in maps:
        features.zero_()
    assert torch.equal(pyramid(coords), before)


def test_autocast_keeps_the_fraction_of_a_large_coordinate(device):
    f1, f2 = torch.ones(1, 1, 1, 1, device=device), torch.zeros(1, 1, 1, 2002, device=device)
    f2[..., 2001] = 1
    coords = torch.tensor([2000.25, 0], device=device).view(1, 2, 1, 1)
    with torch.autocast(device, torch.bfloat16):
        for pyramid in (tp.FlowPyramid, tp.StereoPyramid):
            assert pyramid(f1, f2, 1, 0)(coords).item() == 0.25


@pytest.mark.parametrize("pyramid", [tp.FlowPyramid, tp.StereoPyramid])
def test_keeps_the_type_that_it_was_built_in(device, pyramid):
    maps = torch.randn(2, 1, 8, 9, 12, device=device, requires_grad=True)
    look_up, coords = pyramid(*maps), 9 * torch.rand(1, 2, 9, 12, device=device)
    saved = set()
    hooks = torch.autograd.graph.saved_tensors_hooks(
        lambda x: (saved.add(x.data_ptr()), x)[1], lambda x: x
    )
    with torch.autocast(device, torch.bfloat16), hooks:
        outs = [look_up(coords) for _ in range(3)]
    assert torch.equal(outs[0], look_up(coords))
    assert len(saved) <= 6  # f1, four levels and the coordinates, once each


@pytest.mark.cuda
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("channels", "dtype"), [(256, torch.float16), (200, torch.bfloat16)])
def test_deep_features_around_a_moving_object(channels, dtype, layout):
    maps = torch.randn(2, 1, channels, 37, 75, device="cuda", dtype=dtype)
    y, x = torch.meshgrid(torch.arange(37.0), torch.arange(75.0), indexing="ij")
    coords = (torch.stack([x, y]) + torch.randn(1, 2, 37, 75)).cuda()
    coords[..., 3:13, 5:27] += torch.tensor([41.0, 23.0], device="cuda").view(2, 1, 1)
    actual = tp.FlowPyramid(*maps)(coords, memory_format=layout)
    assert_close(actual, reference.flow_pyramid(*maps.double(), coords.double()))


@pytest.mark.cuda
def test_4k_needs_less_than_a_gigabyte():
    maps, coords = torch.randn(2, 1, 256, 270, 480).cuda(), torch.zeros(1, 2, 270, 480).cuda()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    tp.FlowPyramid(*maps)(coords)
    assert torch.cuda.max_memory_allocated() - before < 10**9


MAP, COORDS = torch.ones(1, 6, 4, 5), torch.ones(1, 2, 4, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tp.FlowPyramid(MAP, MAP, 0), "FlowPyramid: levels must be from 1 to 16, got 0"),
        (lambda: tp.FlowPyramid(MAP, MAP, 4, -1), "radius must be from 0 to 1024, got -1"),
        (lambda: tp.FlowPyramid(MAP, MAP[:, 1:]), r"f2 must have the channel count of f1 \(6\)"),
        (lambda: tp.StereoPyramid(MAP, MAP[:, :, 1:]), r"f2 must have the height of f1 \(4\)"),
        (lambda: tp.FlowPyramid(MAP, MAP)(COORDS[:, :1]), r"coords must be \[B, 2, H, W\]"),
        (lambda: tp.StereoPyramid(MAP, MAP)(COORDS[..., 1:]), "coords must have the width of f1"),
        (lambda: torch.ops.percept.pyramid_lookup(MAP, [], COORDS), "number of levels must be"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
