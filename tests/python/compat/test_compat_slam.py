"""The drop-ins for DROID-SLAM and DPVO."""

import pytest
import torch

from support import assert_close
from support.drop_ins import (
    assert_same_function,
    pixels,
    places,
    pooled,
    products,
    read,
    x_slowest,
    y_slowest,
)
from torch_percept.compat import dpvo, droid_slam

II, JJ = torch.tensor([0, 2, 2, 1, 0]), torch.tensor([1, 1, 0, 2, 0])


def droid_lookup(fmap1, fmap2, coords):
    query, image = fmap1.flatten(0, 1), fmap2.flatten(0, 1)
    centres = coords.detach().flatten(0, 1).permute(0, 3, 1, 2)
    levels = [products(query, pooled(image, n), centres / 2**n, x_slowest(1)) for n in range(3)]
    return torch.cat(levels, 1).unflatten(0, coords.shape[:2]) / 16


def test_droids_block(device):
    inputs = [*torch.randn(2, 2, 3, 6, 9, 13), places(2, 3, 9, 13, 2)]
    assert_same_function(
        lambda a, b, at: droid_slam.CorrBlock(a, b, 3, 1)(at), droid_lookup, inputs, device
    )


def test_droids_edges_come_and_go(device):
    keep = torch.tensor([True, False, True, False, True, True])

    def drop_in(a, b, coords):
        block = droid_slam.CorrBlock(a, b, 3, 1)
        assert block.cat(droid_slam.CorrBlock(b, a, 3, 1))[keep.to(device)] is block
        return block(coords)

    def definition(a, b, coords):
        return droid_lookup(torch.cat([a, b], 1)[:, keep], torch.cat([b, a], 1)[:, keep], coords)

    inputs = [*torch.randn(2, 1, 3, 6, 9, 13), places(1, 4, 9, 13, 2)]
    assert_same_function(drop_in, definition, inputs, device)


def test_droids_block_may_lose_every_edge(device):
    maps = torch.randn(1, 2, 4, 8, 8, device=device)
    block = droid_slam.CorrBlock(maps, maps)[torch.zeros(2, dtype=torch.bool, device=device)]
    assert block(maps.new_zeros(1, 0, 8, 8, 2)).shape == (1, 0, 196, 8, 8)


@pytest.mark.parametrize("batch", [1, 2])
def test_droids_alternate_block(device, batch):
    assert_same_function(
        lambda maps, at: droid_slam.AltCorrBlock(maps, 3, 1)(at, II.to(device), JJ.to(device)),
        lambda maps, at: droid_lookup(maps[:, II], maps[:, JJ], at),
        [torch.randn(batch, 3, 6, 9, 13), places(batch, 5, 9, 13, 2)],
        device,
    )


def test_a_channels_last_buffer_is_not_copied():
    frames = torch.randn(1, 3, 8, 8, 4).movedim(-1, 2)
    assert droid_slam.AltCorrBlock(frames).pyramid[0].data_ptr() == frames.data_ptr()


def test_an_index_out_of_range_does_not_reach_the_next_in_the_batch(device):
    ones = torch.ones(2, 3, 4, 5, 5, device=device)
    ii, jj = torch.tensor([[3, 0, -1, 0, 2], [0, 3, 0, -1, 2]], device=device)
    out = dpvo.corr(ones, ones, ones.new_ones(2, 5, 2, 5, 5), ii, jj, 0)
    assert out.mean((2, 3, 4, 5)).tolist() == [[0, 0, 0, 0, 4]] * 2


def test_droids_volume():
    a, b = torch.randn(2, 1, 2, 5, 3, 4)
    expected = (a[..., None, None] * b[:, :, :, None, None]).sum(2) / 16
    assert_close(droid_slam.CorrBlock.corr(a, b), expected)


def convex(data, mask):
    image = data.permute(0, 3, 1, 2)
    x, y = pixels(image).unbind(1)
    around = torch.stack([read(image, y + dy, x + dx) for dx, dy in y_slowest(1, 1)])
    weights = mask.view(len(data), 9, 8, 8, *data.shape[1:3]).softmax(1)
    return torch.einsum("kbcyx,bkijyx->byixjc", around, weights).flatten(3, 4).flatten(1, 2)


def test_droids_upsampling(device):
    mask = torch.randn(1, 2, 576, 3, 5)
    assert_same_function(droid_slam.cvx_upsample, convex, [torch.randn(2, 3, 5, 3), mask], device)
    assert_same_function(
        droid_slam.upsample_disp,
        lambda disp, mask: convex(disp[0, ..., None], mask)[None, ..., 0],
        [torch.randn(1, 2, 3, 5), mask],
        device,
    )


@pytest.mark.parametrize(("batch", "dropout"), [(1, 1), (2, 1), (2, 0.5)])
def test_dpvos_correlation(device, batch, dropout):
    ii, jj = torch.randint(4, (30,)), torch.randint(3, (30,))
    inputs = [
        torch.randn(batch, 4, 8, 3, 3),
        torch.randn(batch, 3, 8, 9, 13),
        places(batch, 30, 2, 3, 3),
    ]
    torch.manual_seed(2)
    kept = (torch.rand(30, device=device) < dropout).cpu().view(-1, 1, 1, 1, 1)
    assert kept.any() and kept.all() == (dropout == 1)

    def drop_in(*tensors):
        torch.manual_seed(2)
        return dpvo.corr(*tensors, ii.to(device), jj.to(device), 2, dropout)

    def definition(patches, maps, coords):
        edges = (x.flatten(0, 1) for x in (patches[:, ii], maps[:, jj], coords.detach()))
        out = products(*edges, x_slowest(2)).view(batch, 30, 5, 5, 3, 3)
        return torch.where(kept, out, out.detach())

    assert_same_function(drop_in, definition, inputs, device)


@pytest.mark.parametrize(("mode", "side"), [("bilinear", 3), ("corners", 4)])
def test_dpvos_patches(device, mode, side):
    def drop_in(net, coords):
        patches = dpvo.patchify(net, coords, 1, mode)
        assert patches.is_contiguous()
        return patches

    def definition(net, coords):
        x, y = (coords if mode == "bilinear" else coords.detach().floor()).unbind(2)
        steps = torch.arange(side) - 1
        y, x = torch.broadcast_tensors(
            y[..., None, None] + steps[:, None], x[..., None, None] + steps
        )
        return torch.stack([read(net, y[:, n], x[:, n]) for n in range(7)], 1)

    assert_same_function(drop_in, definition, [torch.randn(2, 5, 9, 13), places(2, 7, 2)], device)
