"""The drop-ins for CoTracker and VGGT."""

import pytest
import torch

from support.drop_ins import assert_same_function, places, pooled, products, read, x_slowest
from torch_percept.compat import cotracker, vggt

LEVELS = 3


def tracks(fmaps, targets, coords, padding):
    """[B, S, N, taps]. Each level has its own part of `targets`, if there are as many channels."""
    channels, volumes = fmaps.shape[2], []
    query, centres = (x.flatten(0, 1).mT[:, :, None] for x in (targets, coords))
    for level in range(LEVELS):
        image = pooled(fmaps.flatten(0, 1), level)
        # Every tap reads an axis of one pixel.
        free = torch.tensor([image.shape[3] > 1, image.shape[2] > 1])
        offsets = torch.tensor(x_slowest(2)) * free
        part = query.split(channels, 1)[level] if query.shape[1] > channels else query
        volumes.append(
            products(part, image, centres / 2**level * free.view(2, 1, 1), offsets, padding)
        )
    return torch.cat(volumes, 1)[:, :, 0].mT.unflatten(0, coords.shape[:2]) / channels**0.5


def by_track(volume):
    return volume.transpose(1, 2).flatten(0, 1)


def inputs(size=(9, 13), multiple=False):
    targets = torch.randn(2, 3, 7, 6 * LEVELS if multiple else 6)
    return [torch.randn(2, 3, 6, *size), targets, places(2, 3, 7, 2)]


settings = pytest.mark.parametrize(
    ("size", "multiple", "padding"),
    [
        ((9, 13), False, "zeros"),
        ((9, 13), False, "border"),
        ((9, 13), True, "zeros"),
        ((7, 13), False, "zeros"),
        ((9, 5), False, "border"),
    ],
)


@settings
def test_cotrackers_block(device, size, multiple, padding):
    def drop_in(fmaps, targets, coords):
        block = cotracker.CorrBlock(fmaps, LEVELS, 2, multiple, padding)
        block.corr(torch.ones_like(targets))
        block.corr(targets)
        return block.sample(coords)

    assert_same_function(
        drop_in, lambda *x: by_track(tracks(*x, padding)), inputs(size, multiple), device
    )


def test_the_efficient_block_ignores_its_padding(device):
    assert_same_function(
        lambda maps, x, at: cotracker.EfficientCorrBlock(maps, LEVELS, 2, "zeros").sample(at, x),
        lambda *x: by_track(tracks(*x, "border")),
        inputs(),
        device,
    )


@settings
def test_vggts_block(device, size, multiple, padding):
    assert_same_function(
        lambda maps, x, at: vggt.CorrBlock(maps, LEVELS, 2, multiple, padding).corr_sample(x, at),
        lambda maps, x, at: tracks(maps, x, at.detach(), padding),
        inputs(size, multiple),
        device,
    )


@pytest.mark.parametrize(("align_corners", "padding"), [(True, "border"), (False, "zeros")])
def test_the_sampler(device, align_corners, padding):
    def definition(image, coords):
        x, y = (coords if align_corners else coords - 0.5).unbind(3)
        return read(image, y, x, padding)

    assert_same_function(
        lambda *x: cotracker.bilinear_sampler(*x, align_corners, padding),
        definition,
        [torch.randn(2, 5, 9, 13), places(2, 3, 4, 2)],
        device,
    )


def test_the_sampler_on_one_frame(device):
    assert_same_function(
        cotracker.bilinear_sampler,
        lambda video, at: read(video[:, :, 0], at[:, 0, ..., 2], at[:, 0, ..., 1], "border")[
            :, :, None
        ],
        [torch.randn(2, 5, 1, 9, 13), places(2, 1, 3, 3, 3)],
        device,
    )


def test_the_volume_of_two_windows(device):
    def definition(fmaps, coords, support):
        x, y = coords.flatten(0, 1)[:, None].unbind(3)
        taps = [read(fmaps.flatten(0, 1), y + dy, x + dx, "border") for dx, dy in x_slowest(1)]
        windows = torch.stack(taps).view(3, 3, 2, 4, 6, 5)
        return torch.einsum("xybscn,bnijc->bsnxyij", windows, support)

    tensors = [torch.randn(2, 4, 6, 9, 13), places(2, 4, 5, 2), torch.randn(2, 5, 3, 3, 6)]
    assert_same_function(cotracker.correlation_volume, definition, tensors, device)
