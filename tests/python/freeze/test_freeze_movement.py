"""Chains of reshapes, permutations, slices and concatenations."""

import random

import pytest
import torch

from support import IS_LONG
from support.freeze_models import compare


def numbered(*sizes):
    return torch.arange(torch.Size(sizes).numel(), dtype=torch.float64).view(sizes)


@pytest.mark.parametrize(
    ("model", "operators"),
    [
        (lambda x: x.flatten(1).t().contiguous().view(3, 4, 2).permute(2, 0, 1), {}),
        (lambda x: x.mT.unsqueeze(1).transpose(0, 2).squeeze(1), {"permute": 1}),
        (lambda x: torch.cat(x.split([1, 2, 1], -1), 2), {}),
        (lambda x: torch.cat([x.cos(), x.sin()], 1).mT[..., 3:].mT, {"sin": 1}),
        (lambda x: x[:, 1:][:, -1:], {"slice": 1}),
        (lambda x: torch.cat([torch.cat([x, x.sin()]), x]), {"cat": 1, "sin": 1}),
        (lambda x: x.sin() + x.clone().sin(), {"sin": 1, "add": 1}),
        (lambda x: (x.sin(), x.cos())[1], {"cos": 1}),
    ],
)
def test_what_is_left(model, operators, device):
    assert compare(model, numbered(2, 3, 4), device=device).operators == operators


def moved(x, draw):
    dim = draw.randrange(-x.dim(), x.dim())
    size = x.shape[dim]
    cut = draw.randrange(size)
    match draw.randrange(8):
        case 0 | 1:
            return x.permute(draw.sample(range(x.dim()), x.dim()))
        case 2 | 3:
            sizes, rest = [], x.numel()
            for _ in range(draw.randrange(4)):
                sizes.append(draw.choice([n for n in range(1, 7) if rest % n == 0]))
                rest //= sizes[-1]
            return x.reshape(*sizes, rest)
        case 4:
            return x.narrow(dim, cut // 2, size - cut // 2)
        case 5:
            return x[:: draw.choice([1, 2])].float().double()
        case 6:
            return torch.cat([*x.tensor_split([cut], dim), -x][:: draw.choice([1, -1])], dim)
    out = x.clone()
    out.select(dim, cut).add_(1)
    return out


@pytest.mark.parametrize("seed", range(100 if IS_LONG else 4))
def test_random_chains(seed, device):
    def model(x):
        draw, results = random.Random(seed), []
        for _ in range(10):
            results.append(x)
            for _ in range(6):
                results[-1] = moved(results[-1], draw)
        return results

    compare(model, numbered(2, 3, 1, 4, 6), device=device)


def test_a_concatenation_that_doubles_is_not_flattened_for_ever(device):
    def model(x):
        for _ in range(12):
            x = torch.cat([x, x])
        return x

    assert compare(model, numbered(2), device=device).operators["cat"] > 1
