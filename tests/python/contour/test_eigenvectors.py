"""The eigensolver beside SciPy's."""

from functools import cache

import numpy as np
import pytest
import torch
from skimage import data

import torch_percept as tp
from support import gpb_reference as reference


@cache
def photograph():
    """The affinity of a real crop, and its eigenpairs."""
    image = torch.from_numpy(data.astronaut()[40:136, 150:278]).permute(2, 0, 1)
    mpb = tp.gpb(image, spectral=False, sigmoid=False).oriented
    affinity = tp.intervening_contour((1.2 * tp.oriented_nms(mpb)).clamp(max=1))
    return affinity, *reference.ncut_eigenvectors(affinity.double().numpy(), 40)


def assert_solves(affinity, values, vectors, exact_values, tolerance=1e-3):
    laplacian, mass = reference.laplacian_and_mass(affinity.double().numpy())
    u = vectors.flatten(1).T.double().cpu().numpy()
    np.testing.assert_allclose(values.cpu(), exact_values, rtol=tolerance)
    np.testing.assert_allclose((u * (laplacian @ u)).sum(0), exact_values, rtol=tolerance)
    np.testing.assert_allclose(u.T @ mass @ u, np.eye(len(values)), atol=1e-4)
    assert abs(mass.diagonal() @ u).max() < 1e-4 * np.sqrt(mass.sum())


@pytest.mark.parametrize("count", [1, 16, 40])
def test_agrees_with_eigsh(backend, count):
    affinity, exact_values, _ = photograph()
    assert_solves(
        affinity, *tp.ncut_eigenvectors(affinity.to(backend), count), exact_values[:count]
    )


def test_a_finer_tolerance_gives_the_same_vectors_as_eigsh(backend):
    affinity, exact_values, exact = photograph()
    values, vectors = tp.ncut_eigenvectors(affinity.to(backend), tolerance=1e-4)
    assert_solves(affinity, values, vectors, exact_values[:16], 2e-5)
    for u, v in zip(vectors.cpu().numpy(), exact, strict=False):
        assert min(np.linalg.norm(u - v), np.linalg.norm(u + v)) < 2e-3 * np.linalg.norm(v)


def boxes(size=(60, 70), rows=12, columns=14):
    strength = torch.zeros(size)
    strength[::rows], strength[:, ::columns] = 1, 1
    return strength


AWKWARD = {
    "uniform": lambda: torch.zeros(40, 40),  # repeated eigenvalues
    "boxes": boxes,  # more tiny ones than the block holds
    "small boxes": lambda: boxes((36, 36), 7, 7),  # the start is far off
    "noise": lambda: torch.rand(45, 50),
    "row": lambda: torch.zeros(1, 900),
    "columns": lambda: torch.rand(700, 2) / 4,
    "small": lambda: torch.rand(15, 14) / 4,  # the coarse graph has too few nodes for a start
    "dense": lambda: torch.rand(9, 11),  # no coarse graph
}


@cache
def awkward(name):
    affinity = tp.intervening_contour(AWKWARD[name]())
    return affinity, reference.ncut_eigenvectors(affinity.double().numpy(), 30)[0][:16]


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs(backend, name):
    affinity, exact = awkward(name)
    assert_solves(affinity, *tp.ncut_eigenvectors(affinity.to(backend)), exact)


def test_many_nearly_separate_pieces_however_they_round(device):
    """With more tiny eigenvalues than the block holds, rounding decides the solver's path."""
    affinity = tp.intervening_contour(boxes((48, 48), 7, 7))
    exact = reference.ncut_eigenvectors(affinity.double().numpy(), 30)[0][:16]
    for _ in range(12):
        rounded = affinity * (1 - 1e-7 * torch.rand_like(affinity))
        np.testing.assert_allclose(tp.ncut_eigenvectors(rounded.to(device))[0].cpu(), exact, 1e-3)


def test_too_few_pixels_leave_zeros(device):
    values, vectors = tp.ncut_eigenvectors(tp.intervening_contour(torch.zeros(2, 2, device=device)))
    assert (values > 0).tolist() == vectors.flatten(1).any(1).tolist() == [True] * 3 + [False] * 13


@pytest.mark.parametrize("share", [0, 0.01])
def test_a_graph_in_pieces_has_zero_eigenvalues(device, share):
    affinity = (torch.rand(40, 50, 60) < share).float().to(device)
    values, vectors = tp.ncut_eigenvectors(affinity)
    assert values.max() < 1e-5
    assert vectors.isfinite().all()


def test_says_when_it_has_not_converged(device):
    with pytest.raises(
        RuntimeError, match=r"did not converge: after 1 iterations the error is 0\."
    ):
        tp.ncut_eigenvectors(photograph()[0].to(device), max_iterations=1)
