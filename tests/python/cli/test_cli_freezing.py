"""When `torch-percept flow` freezes its model. The clock is a stand-in."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models.optical_flow import raft_small

import torch_percept as tp
from torch_percept import io
from torch_percept._cli import freezing, main


@pytest.fixture
def schedule(monkeypatch):
    """Runs images of these widths, and gives a letter for each call: eager, or frozen."""

    def run(widths, seconds, failure=None):
        letters = []

        def eager(image):
            letters.append("e")
            return image

        def frozen(image):
            if failure:
                raise failure
            letters.append("F")
            return image

        def clock():  # the first call warms up
            return len(letters) * seconds + 1000 * bool(letters)

        monkeypatch.setattr(freezing, "time", SimpleNamespace(perf_counter=clock))
        monkeypatch.setattr(tp, "freeze", lambda _: frozen)
        model = freezing.FreezingModel(eager, len(widths))
        assert [len(model(torch.empty(width))) for width in widths] == widths
        return "".join(letters)

    return run


@pytest.mark.parametrize(
    ("widths", "seconds", "expected"),
    [
        (2 * [1], 1000, "ee"),
        (50 * [1], 1, 50 * "e"),
        (200 * [1], 1, "ee" + 198 * "F"),
        (list(range(200)), 10, 200 * "e"),
        ([i // 5 for i in range(200)], 10, "eeFFF" + 195 * "e"),
        (5 * [1] + 40 * [2] + [1], 10, "eeFFF" + 7 * "e" + 34 * "F"),
    ],
    ids=["a pair", "short", "long", "all sizes differ", "many short runs", "a second long run"],
)
def test_it_freezes_where_that_pays(schedule, widths, seconds, expected):
    assert schedule(widths, seconds) == expected


def test_what_cannot_be_frozen_goes_on(schedule, capfd):
    assert schedule(200 * [1], 1, tp.FreezeError("it draws lots")) == 200 * "e"
    assert capfd.readouterr().err == (
        "torch-percept: warning: going on without freezing the model: it draws lots\n"
    )


def test_frozen_flows_are_the_same(tmp_path, monkeypatch, capfd, device):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    torch.save(raft_small().state_dict(), "small.pth")
    scene = np.random.default_rng(0).integers(0, 256, (100, 140, 3), dtype=np.uint8)
    Path("frames").mkdir()
    for index in range(5):
        Image.fromarray(scene[:, 2 * index :][:, :130]).save(f"frames/{index}.png")
    command = f"flow frames --weights small.pth --updates 2 --format flo --device {device} -o"
    frozen, freeze = [], tp.freeze
    monkeypatch.setattr(tp, "freeze", lambda model: frozen.append(model) or freeze(model))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for folder, seconds in (("eager", float("inf")), ("frozen", 0)):
            monkeypatch.setitem(freezing._WORTHWHILE_SECONDS, device, seconds)
            assert main([*command.split(), folder]) == 0
    assert (len(frozen), capfd.readouterr().err) == (1, "")
    for name in (f"{index}.flow.flo" for index in range(4)):
        flows = io.read_flow(f"frozen/{name}"), io.read_flow(f"eager/{name}")
        torch.testing.assert_close(*flows, rtol=0, atol=1e-3)
