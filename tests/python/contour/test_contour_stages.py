"""Each stage of gPb beside its definition."""

from functools import cache

import numpy as np
import pytest
import torch

import torch_percept as tp
from support import assert_close
from support import gpb_reference as reference

ops = torch.ops.percept

# Across the borders of every kernel's tiles, and smaller than every margin.
every_size = pytest.mark.parametrize("size", [(37, 135), (1, 1), (1, 19), (23, 1), (2, 3)], ids=str)


def check(actual, expected):
    assert actual.dtype == torch.float32
    assert_close(actual, torch.from_numpy(expected))


def test_colour_bins(device):
    rgb = torch.cat(
        [torch.rand(3, 40, 50), torch.rand(3, 40, 50) / 8, torch.rand(3, 40, 8).round()], 2
    )
    exact = reference.lab_bins(rgb.double().numpy())
    clear = (abs(exact - exact.round()) > 1e-3) | (exact == 0)  # float32 may round the others over
    assert clear.mean() > 0.99
    assert (ops._lab_bins(rgb.to(device)).cpu().numpy() == exact.astype(int))[clear].all()


@pytest.mark.parametrize("size", [(37, 135), (1, 19), (2, 3)], ids=str)
def test_texton_responses(backend, size):
    rgb = torch.rand(3, *size)
    check(ops._texton_responses(rgb.to(backend)), reference.texton_responses(rgb.double().numpy()))


def test_spectral_gradients(backend):
    vectors, values = torch.rand(4, 21, 131), torch.tensor([0, 1e-4, 3e-3, 0.5])
    expected = reference.spectral_gradients(vectors.double().numpy(), values.double().numpy())
    check(ops._spectral_gradients(vectors.to(backend), values.to(backend)), expected)


@cache
def half_disc_case(size, bins, radius, sigma):
    # A ramp, so that each tile sees other bins, with labels beyond both ends.
    ramp = torch.linspace(-1, bins, size[1]) if size[1] > 20 else bins / 2
    labels = (ramp + torch.randn(size) * 2).round().long()
    return labels, reference.half_disc_gradients(labels.numpy(), bins, radius, sigma)


@every_size
@pytest.mark.parametrize(
    ("bins", "radius", "sigma"),
    [
        (25, 3, 2.5),
        (25, 20, 1.25),
        (64, 10, 0.0),
        (256, 1, 0.0),
        (70, 5, 10.0),
        (2, 32, 0.1),
        (64, 32, 0.0),
    ],
)
def test_half_disc_gradients(backend, size, bins, radius, sigma):
    labels, expected = half_disc_case(size, bins, radius, sigma)
    actual = tp.half_disc_gradients(labels.to(backend), bins, radius, sigma)
    np.testing.assert_allclose(actual.cpu(), expected, rtol=1e-5, atol=1e-6)


def test_a_step_has_the_largest_gradient_along_it(backend):
    labels = (torch.arange(70, device=backend) >= 35).expand(9, 70).to(torch.uint8)
    gradients = tp.half_disc_gradients(labels, 2, 32)
    assert gradients[0, 4, 35].item() == pytest.approx(8)
    assert gradients[4, 4, 35].item() == pytest.approx(0, abs=1e-6)


def test_a_wide_label_is_not_wrapped_into_a_bin(device):
    labels = torch.randint(3, (8, 9), device=device)
    wide, outside = (labels.masked_fill(labels == 2, value) for value in (2**32 + 1, -1))
    assert torch.equal(tp.half_disc_gradients(wide, 2, 3), tp.half_disc_gradients(outside, 2, 3))


@cache
def parabola_case(size, radius):
    cues = torch.rand(8, *size)
    return cues, reference.parabola_smooth(cues.double().numpy(), radius)


@pytest.mark.parametrize(
    ("size", "radius"),
    [((35, 131), 3), ((25, 23), 10), ((43, 14), 20), ((9, 12), 32), ((7, 7), 1)]
    + [(size, 5) for size in [(1, 1), (1, 19), (23, 1), (2, 3)]],
    ids=str,
)
def test_parabola_smooth(backend, size, radius):
    cues, expected = parabola_case(size, radius)
    actual = tp.parabola_smooth(torch.stack([cues, -2 * cues]).to(backend), radius)
    check(actual, np.stack([expected, -2 * expected]))


@pytest.mark.parametrize("size", [(19, 260), (1, 1), (1, 19), (23, 1), (3, 3)], ids=str)
def test_oriented_nms(backend, size):
    oriented = torch.randn(8, *size) - 1
    expected = reference.oriented_nms(oriented.double().numpy())
    assert np.array_equal(tp.oriented_nms(oriented.to(backend)).cpu(), expected)


def test_oriented_nms_is_strict_and_takes_the_first_orientation(backend):
    oriented = torch.zeros(8, 3, 9, device=backend)
    oriented[:, :, [2, 5, 6]] = 1
    assert tp.oriented_nms(oriented).tolist() == [[0, 0, 1, 0, 0, 0, 0, 0, 0]] * 3


@every_size
def test_intervening_contour(backend, size):
    strength = torch.rand(size) * (torch.rand(size) < 0.15)
    expected = reference.intervening_contour(strength.double().numpy())
    np.testing.assert_allclose(tp.intervening_contour(strength.to(backend)).cpu(), expected, 1e-5)


@pytest.mark.parametrize("width", [3, 6, 20])
def test_no_link_crosses_a_nan(backend, width):
    strength = torch.zeros(3, width, device=backend)
    strength[1, 1] = torch.nan
    affinity = tp.intervening_contour(strength)
    assert affinity.isfinite().all()
    assert affinity[0, 1, 1] == 0


@every_size
@pytest.mark.parametrize("share", [0.3, 0.9, 1])
def test_skeletonize(backend, size, share):
    mask = torch.rand(size) < share
    assert np.array_equal(
        tp.skeletonize(mask.to(backend)).cpu(), reference.skeletonize(mask.numpy())
    )


def test_skeletonize_thick_shapes(backend):
    """Their edges recede through many tiles, which come to rest at different times."""
    y, x = torch.meshgrid(torch.arange(170), torch.arange(230), indexing="ij")
    mask = ((y - 80) ** 2 + (x - 70) ** 2 < 75**2) | ((x > 130) & (y > x // 3))
    expected = reference.skeletonize(mask.numpy())
    assert np.array_equal(tp.skeletonize(mask.to(backend)).cpu(), expected)


@pytest.mark.parametrize(
    ("count", "features", "clusters"), [(2001, 34, 64), (77, 1, 3), (600, 5, 19)]
)
def test_kmeans_takes_lloyds_steps(backend, count, features, clusters):
    points = torch.randn(count, features)
    _, centres = tp.kmeans(points.to(backend), clusters, iterations=0)
    exact, centres = points.double(), centres.cpu().double()
    assert (exact[:, None] == centres).all(2).sum(0).tolist() == [1] * clusters
    assert len(centres.unique(dim=0)) == clusters
    for _ in range(4):
        labels = torch.cdist(exact, centres).argmin(1)
        centres = torch.stack([exact[labels == c].mean(0) for c in range(clusters)])
    actual = tp.kmeans(points.to(backend), clusters, iterations=4)
    assert_close(actual[1], centres)
    assert torch.equal(actual[0].cpu(), torch.cdist(exact, centres).argmin(1).int())


def test_kmeans_labels_the_points_outside_its_sample(device):
    points = torch.randn(5000, 3, device=device)
    labels, centres = tp.kmeans(points, 8, sample=0.05, seed=3)
    assert torch.equal(labels, torch.cdist(points.double(), centres.double()).argmin(1).int())
    assert not torch.equal(centres, tp.kmeans(points, 8, sample=0.05, seed=4)[1])
    assert not torch.equal(centres, tp.kmeans(points, 8, seed=3)[1])


def test_kmeans_with_more_clusters_than_points(backend):
    points = torch.tensor([[1.0], [5], [1]], device=backend)
    labels, centres = tp.kmeans(points, 64)
    assert centres.isfinite().all()
    assert torch.equal(centres[labels], points)
