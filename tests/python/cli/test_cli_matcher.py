"""The stereo matcher, on scenes whose disparities are known by construction."""

import itertools
import math

import pytest
import torch

from torch_percept._cli import matcher, semiglobal

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
HEIGHT, WIDTH = 48, 120


def texture(shift=0.0, seed=0):
    """A sum of random waves, which can be shifted left by any fraction of a pixel exactly."""
    generator = torch.Generator().manual_seed(seed)
    fx, fy, phase = torch.rand(3, 200, 1, 1, generator=generator) * 2 - 1
    y, x = torch.arange(HEIGHT)[:, None], torch.arange(WIDTH) + shift
    return 0.5 + torch.sin(1.5 * (fx * x + fy * y) + math.pi * phase).sum(0, keepdim=True) / 100


def square_before_wall():
    """A square at disparity 14 that hides 10 columns of a wall at disparity 4."""
    left, right = texture(), texture(4)
    left[:, 12:36, 60:90] = texture(seed=1)[:, 12:36, 60:90]
    right[:, 12:36, 46:76] = texture(seed=1)[:, 12:36, 60:90]
    return left, right


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("shift", "max_disparity"), [(0, 8), (5, 16), (7, 7), (16, 16), (3, 119)])
def test_whole_shift_is_found_at_every_pixel(device, shift, max_disparity):
    found = matcher.match(texture().to(device), texture(shift).to(device), max_disparity)
    assert (found.shape, found.dtype, found.device.type) == ((HEIGHT, WIDTH), torch.float32, device)
    assert (found - shift).abs().max() <= 0.5
    assert found.min() >= 0
    assert found.max() <= max_disparity


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shift", [5.25, 5.5, 5.75])
def test_fractional_shift_is_found_to_a_tenth_of_a_pixel(device, shift):
    found = matcher.match(texture().to(device), texture(shift).to(device), 16)
    assert (found - shift).abs().mean() < 0.1


@pytest.mark.parametrize("device", DEVICES)
def test_occluded_pixels_take_the_background(device):
    left, right = square_before_wall()
    found = matcher.match(left.to(device), right.to(device), 24)
    assert (found[15:33, 63:87] - 14).abs().max() <= 0.5
    assert (found[15:33, 50:58] - 4).abs().max() <= 1  # the left-right check's own tolerance


def test_exposure_does_not_matter():
    left, right = square_before_wall()
    expected = matcher.match(left, right, 24)
    torch.testing.assert_close(
        matcher.match(left, right / 64 + 1 / 64, 24), expected, atol=1e-3, rtol=0
    )


def test_strips_join_without_a_seam(monkeypatch):
    shifts = [3, 9, 6]
    left = torch.cat([texture(seed=shift) for shift in shifts], dim=1)
    right = torch.cat([texture(shift, seed=shift) for shift in shifts], dim=1)
    whole = matcher.match(left, right, 16)
    monkeypatch.setattr(matcher, "_STRIP_ENTRIES", 0)
    monkeypatch.setattr(matcher, "_MIN_STRIP_ROWS", 30)
    rows = []
    torch.testing.assert_close(matcher.match(left, right, 16, rows.append), whole)
    assert rows == [29, 29, 29, 29, 28]


@pytest.mark.parametrize("brightness", [0.0, 0.3, 1.0])
def test_constant_images_have_no_disparity(brightness):
    image = torch.full((3, 9, 20), brightness)
    assert torch.equal(matcher.match(image, image, 8), torch.zeros(9, 20))


@pytest.mark.parametrize("device", DEVICES)
def test_aggregation_follows_the_recurrence(device):
    generator = torch.Generator().manual_seed(0)
    cost, guide = (
        6 * torch.rand(5, 3, 4, generator=generator),
        torch.rand(3, 4, generator=generator),
    )
    depth, height, width = cost.shape

    def path(y, x, dy, dx):
        if not (0 <= y - dy < height and 0 <= x - dx < width):
            return cost[:, y, x]
        before = path(y - dy, x - dx, dy, dx)
        jump = max(8 / (1 + 10 * abs(guide[y, x] - guide[y - dy, x - dx]).item()), 1)
        steps = (torch.arange(depth)[:, None] - torch.arange(depth)).abs()
        penalties = torch.where(steps > 1, jump, steps)
        return cost[:, y, x] + (before + penalties).amin(dim=1) - before.min()

    expected = torch.empty_like(cost)
    for y, x in itertools.product(range(height), range(width)):
        expected[:, y, x] = sum(path(y, x, *way) for way in [(0, 1), (0, -1), (1, 0), (-1, 0)])
    found = semiglobal.aggregate(cost.to(device), guide.to(device))
    torch.testing.assert_close(found.cpu(), expected)


@pytest.mark.parametrize(("width", "expected"), [(1, 16), (741, 96), (4000, 512), (50000, 2048)])
def test_default_search_range(width, expected):
    assert matcher.default_max_disparity(width) == expected
