"""The benchmark times only what is right, and its tables say where we lose."""

from dataclasses import replace

import pytest
import torch

from bench.case import COMPILED, COPY, EAGER, OURS, Case, Job, Race, Row, plain
from bench.results import Run, load, save
from bench.runner import run
from bench.targets import faster
from bench.timing import Ceilings
from manual import tables

CEILINGS = Ceilings("a CPU", 1e9, {"float32": 1e9})
PRODUCT = Case(
    "product", "cpu", lambda: torch.randn(2, 8).unbind(), plain(torch.mul), torch.mul, flops=8
)


def failing(*_):
    raise ImportError("not installed\nand more")


def row(case, seconds):
    return Row(case, "cpu", "float32", "forward", [8], seconds=seconds)


def test_a_wrong_operator_ends_the_run():
    with pytest.raises(SystemExit, match="product is wrong"):
        list(run(replace(PRODUCT, ours=plain(torch.add)), CEILINGS))


def test_a_wrong_or_failing_peer_is_left_out_with_the_reason():
    peers = {EAGER: plain(torch.mul), "wrong": plain(torch.add), "missing": failing}
    forward, backward = run(replace(PRODUCT, peers=peers, backward=True), CEILINGS)
    for each in (forward, backward):
        assert each.seconds.keys() == {OURS, EAGER}
        assert each.absent["wrong"].startswith("relative error")
        assert each.absent["missing"] == "ImportError: not installed"


def test_a_job_has_each_error_and_survives_a_refusal():
    x = torch.ones(4)
    race = Race([4], {OURS: failing, EAGER: lambda: {"flow": [1.5 * x]}}, lambda: x)
    (result,) = run(Job("model", "cpu", "float32", lambda: race), CEILINGS)
    assert result.errors == {EAGER: 0.5}
    assert result.seconds.keys() == {EAGER}
    assert result.absent.keys() == {OURS}
    assert result.gain() is None


def test_the_gain_is_over_the_best_alternative():
    seconds = {OURS: 2, "ours, one thread": 1, COPY: 1, EAGER: 20, "eager, per tap": 8, COMPILED: 6}
    assert row("a", seconds).gain() == 3
    assert row("a", seconds).gain(EAGER) == 4


def test_results_are_read_as_they_were_saved(tmp_path):
    saved = Run(CEILINGS, [row("3×3", {OURS: 0.5, EAGER: 2.0})], {"torch_version": "2.11"})
    saved.rows[0].judge([faster(5)], [])
    save(tmp_path / "run.json", {"cpu": saved})
    assert load(tmp_path / "run.json", "cpu") == saved
    assert [verdict.met for verdict in saved.rows[0].verdicts] == [False]


def test_the_table_of_losses_has_the_worst_of_each_kind():
    gains = {"warp": 2, "warp, small": 0.5, "warp, large": 1, "splat": 1.05, "sample": 1.2}
    rows = [row(case, {OURS: 1, EAGER: gain}) for case, gain in gains.items()]
    _, *lines = tables.losses({"CPU": Run(CEILINGS, rows)})
    assert [(line[0], *line[-2:]) for line in lines] == [
        ("warp, small", "0.50× (a loss)", "2 of 3"),
        ("splat", "1.05× (a tie)", "1 of 1"),
    ]
