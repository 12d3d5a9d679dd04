"""On the CPU, a short graph runs tuned or untuned, whichever was faster in the first call."""

import pytest
import torch
from torch import nn

import torch_percept as tp
from support import assert_close
from torch_percept._freeze.device import trial

UNTUNED = "model: not tuned for the CPU, because it ran faster without"


@pytest.fixture(autouse=True)
def _always_tuned():
    """In place of conftest's."""


class Shallow(nn.Module):
    """It writes to its input, and returns that, a constant, and one tensor twice."""

    def __init__(self, depth=2):
        super().__init__()
        self.layers = nn.Sequential(
            *(each for _ in range(depth) for each in (nn.Conv2d(16, 16, 3, padding=1), nn.ReLU()))
        )
        self.eval()

    def forward(self, x):
        y = self.layers(x.add_(1))
        return y, y.transpose(2, 3), x[0], self.layers[0].bias * 2


@pytest.mark.parametrize("winner", [0, 1], ids=["tuned", "untuned"])
@torch.no_grad()
def test_either_form_is_the_model(monkeypatch, winner):
    fastest, model, lines = trial.fastest, Shallow(), []
    monkeypatch.setattr(trial, "fastest", lambda forms, x: fastest(forms, x) and forms[winner])
    fast = tp.freeze(model, report=lines.append)
    for x in torch.randn(2, 1, 16, 6, 5):
        ours, theirs = x.clone(), x.clone()
        for actual, expected in zip(fast(ours), model(theirs), strict=True):
            assert_close(actual, expected)
            assert actual.stride() == expected.stride()
            actual.zero_()
        assert torch.equal(ours, x + 1)
    assert (UNTUNED in lines) == bool(winner)


@pytest.mark.parametrize(
    ("costs", "winner", "calls"),
    [
        ([[1e-4] * 16, [1e-2] + [5e-5] * 15], 1, 32),
        ([[1, 1], [2, 2]], 0, 4),
    ],
    ids=["a slow first call does not count", "a slow model runs twice"],
)
def test_the_least_time_wins(monkeypatch, costs, winner, calls):
    spent = []
    monkeypatch.setattr(trial, "perf_counter", lambda: sum(spent))
    forms = [lambda _, each=each: spent.append(next(each)) for each in map(iter, costs)]
    assert trial.fastest(forms, []) is forms[winner]
    assert len(spent) == calls


@pytest.mark.parametrize(
    "reason", ["long", "deterministic", pytest.param("cuda", marks=pytest.mark.cuda)]
)
def test_nothing_is_timed(monkeypatch, reason):
    monkeypatch.delattr(trial, "fastest")
    monkeypatch.setattr(
        torch, "are_deterministic_algorithms_enabled", lambda: reason == "deterministic"
    )
    device = "cuda" if reason == "cuda" else "cpu"
    model = Shallow(trial.MOST_NODES // 2 if reason == "long" else 2).to(device)
    x = torch.randn(1, 16, 6, 5, device=device)
    assert torch.equal(tp.freeze(model)(x.clone())[2], x[0] + 1)
