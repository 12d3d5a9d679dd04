import pytest

from torch_percept._freeze.device import trial


@pytest.fixture(autouse=True)
def _always_tuned(monkeypatch):
    """The tests' models are short, so timing would often leave the tuned graph untested."""
    monkeypatch.setattr(trial, "MOST_NODES", -1)
