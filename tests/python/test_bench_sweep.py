"""The draws of the benchmark's sweep run, and agree with their plain formulations."""

import pytest

from bench.sweep.trial import DRAWS, Trial, WrongResultError, tvm_library

SMALL = 1 << 13


@pytest.mark.parametrize("operator", DRAWS)
def test_draws_agree(operator, device):
    library = tvm_library()
    for number in range(4):
        races = Trial(operator, number, device, SMALL).races(library)
        for race in races.values():
            assert race.plain
            for work in [*race.ours.values(), *race.plain]:
                work()


def test_a_number_decides_its_draw():
    first, again, other = (str(Trial("warp", number, "cpu", SMALL)) for number in (1, 1, 2))
    assert first == again != other


def test_a_wrong_result_is_noticed(monkeypatch):
    monkeypatch.setattr("torch_percept.warp", lambda input, flow, padding: input)
    with pytest.raises(WrongResultError, match="the result is off"):
        Trial("warp", 1, "cpu", SMALL).races(None)
