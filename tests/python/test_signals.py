"""Signals are handled during a long operator."""

import signal
import time

import pytest
import torch

import torch_percept as tp


@pytest.fixture
def every_few_milliseconds():
    """Has a signal's handler called, with the number of calls so far."""
    calls = []

    def start(handler):
        signal.signal(signal.SIGALRM, lambda *_: (calls.append(None), handler(len(calls))))
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.01)

    before = signal.getsignal(signal.SIGALRM)
    yield start
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def interrupt_at_the_third(calls):
    """Python alone would run the handler once, after the operator."""
    if calls == 3:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    "endless",
    [
        lambda: tp.nms_circle(torch.rand(3_000_000, 2), torch.zeros(3_000_000), 0),
        lambda: tp.kmeans(torch.rand(10_000, 8), 64, iterations=2**20),
        lambda: tp.sample_cost_volume(
            *torch.ones(2, 1, 2**16, 1, 1).expand(-1, -1, -1, 32, 32), torch.zeros(1, 2, 32, 32), 32
        ),
    ],
    ids=["many loops", "many kernels", "one loop"],
)
def test_a_handler_that_raises_ends_the_call(every_few_milliseconds, endless):
    every_few_milliseconds(interrupt_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        endless()
    assert tp.correlation(*torch.ones(2, 1, 3, 1, 1)).item() == 3


def test_a_handler_that_returns_disturbs_nothing(every_few_milliseconds):
    maps = torch.randn(2, 1, 16, 64, 64)
    expected, end = tp.correlation(*maps, patch_size=21), time.monotonic() + 0.5
    leaf, recorded = torch.ones(1, 1, 1, 1, requires_grad=True), []
    every_few_milliseconds(lambda _: recorded.append(tp.correlation(leaf, leaf).requires_grad))
    while time.monotonic() < end:
        assert torch.equal(tp.correlation(*maps, patch_size=21), expected)
    assert set(recorded) == {True}
