"""What earlier releases saved still opens, and gives what it gave them."""

from pathlib import Path

import pytest
import torch

from support import needs_torchscript
from support.saved_models import Volumes

SAVED = Path(__file__).with_name("saved")


def each(pattern):
    files = sorted(SAVED.glob(f"*/{pattern}"))
    assert files
    return pytest.mark.parametrize("file", files, ids=lambda file: str(file.relative_to(SAVED)))


def assert_gives_what_it_gave(model, file):
    inputs, expected = torch.load(file.with_name("calls.pt"))[file.name]
    # The eigenvectors repeat only to the solver's tolerance on another processor.
    bound = 2e-2 if file.stem == "stages" else 1e-4
    torch.testing.assert_close(list(model(inputs)), list(expected), rtol=bound, atol=bound)


@each("state.pt")
def test_a_state_dict(file):
    model = Volumes()
    model.load_state_dict(torch.load(file))
    assert_gives_what_it_gave(model, file)


@needs_torchscript
@each("script.pt")
def test_a_scripted_model(file):
    assert_gives_what_it_gave(torch.jit.load(file), file)


@each("*.pt2")
def test_an_exported_program(file):
    assert_gives_what_it_gave(torch.export.load(file).module(), file)
