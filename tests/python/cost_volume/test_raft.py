"""torchvision's RAFT with its correlation block swapped for ours, on a real image pair."""

import copy

import pytest
import torch

from support import needs_torchscript
from torch_percept.compat.torchvision import CorrBlock

optical_flow = pytest.importorskip("torchvision.models.optical_flow")
data = pytest.importorskip("skimage.data")

UPDATES = 2


def relative_error(actual, expected):
    return (actual - expected).norm() / expected.norm()


def flow_and_gradients(model, images, forward=None):
    model.zero_grad()
    flows = (model if forward is None else forward)(*images, num_flow_updates=UPDATES)
    sum(flow.square().mean() for flow in flows).backward()
    parts = (model.feature_encoder, model.context_encoder, model.update_block)
    grads = [torch.cat([p.grad.flatten() for p in part.parameters()]) for part in parts]
    return [flows[-1].detach(), *grads]


def models_and_images(device, dtype, build, radius):
    theirs = build().to(device, dtype).eval()
    ours = copy.deepcopy(theirs)
    ours.corr_block = CorrBlock(radius=radius)
    crops = [torch.from_numpy(image[150:278, 300:460]) for image in data.stereo_motorcycle()[:2]]
    images = [(crop.permute(2, 0, 1)[None].to(device, dtype) / 127.5 - 1) for crop in crops]
    return theirs, ours, images


@pytest.fixture
def _in_float64(monkeypatch):
    """In float32, rounding flips a few ReLUs, and each flip is a step in the gradients."""
    make_grid = optical_flow.raft.make_coords_grid
    monkeypatch.setattr(optical_flow.raft, "make_coords_grid", lambda *a: make_grid(*a).double())


both_sizes = pytest.mark.parametrize(
    ("build", "radius"), [(optical_flow.raft_large, 4), (optical_flow.raft_small, 3)]
)


@both_sizes
def test_same_flow(device, build, radius):
    theirs, ours, images = models_and_images(device, torch.float32, build, radius)
    assert ours.corr_block.out_channels == theirs.corr_block.out_channels
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=False):  # cuDNN would use TF32
        assert relative_error(ours(*images, UPDATES)[-1], theirs(*images, UPDATES)[-1]) < 1e-5


@both_sizes
@pytest.mark.usefixtures("_in_float64")
def test_same_weight_gradients(device, build, radius):
    theirs, ours, images = models_and_images(device, torch.float64, build, radius)
    actual, expected = flow_and_gradients(ours, images), flow_and_gradients(theirs, images)
    assert max(map(relative_error, actual, expected)) < 1e-6


@pytest.mark.usefixtures("_in_float64")
def test_same_under_torch_compile(device):
    theirs, ours, images = models_and_images(device, torch.float64, optical_flow.raft_small, 3)
    torch.compiler.reset()
    # On a CPU, Inductor takes minutes over the model's own layers. test_compilers.py gives it ours.
    backend = "inductor" if device == "cuda" else "aot_eager"
    actual = flow_and_gradients(ours, images, torch.compile(ours, fullgraph=True, backend=backend))
    assert max(map(relative_error, actual, flow_and_gradients(theirs, images))) < 1e-6


@needs_torchscript
def test_scripts():
    _, ours, images = models_and_images("cpu", torch.float32, optical_flow.raft_small, 3)
    with torch.no_grad():
        actual = torch.jit.script(ours)(*images, UPDATES)[-1]
        assert relative_error(actual, ours(*images, UPDATES)[-1]) < 1e-5


def test_indexing_before_building_says_so():
    with pytest.raises(RuntimeError, match="build_pyramid"):
        CorrBlock().index_pyramid(torch.zeros(1, 2, 4, 4))
