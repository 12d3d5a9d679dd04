import copy
import pickle

import pytest
import torch
from torch import nn

import torch_percept as tp
from support import assert_close, needs_torchscript
from support.models import calls_of, gradient_of, randomized, with_twin

models = pytest.importorskip("torchvision.models")
optical_flow = models.optical_flow

both_sizes = pytest.mark.parametrize("build", [optical_flow.raft_large, optical_flow.raft_small])


@pytest.fixture(autouse=True)
def _without_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def relative_error(actual, expected):
    return (actual - expected).norm() / expected.norm()


def pair(device="cpu", dtype=torch.float32):
    scene = nn.functional.interpolate(torch.randn(1, 3, 20, 20), (132, 140), mode="bicubic")
    return scene[..., 4:, 4:].to(device, dtype), scene[..., :-4, :-4].to(device, dtype)


def test_resnet_50(device):
    theirs, ours = with_twin(randomized(models.resnet50()).to(device).eval())
    x = torch.randn(2, 3, 32, 32, device=device)
    with torch.no_grad():
        assert_close(ours(x), theirs(x))
    calls = calls_of(ours, x)
    assert (calls.fused, calls.loose) == (53, [])


@both_sizes
def test_raft_gives_the_same_flows(device, build):
    theirs, ours = with_twin(randomized(build()).to(device).eval())
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert all(map(torch.equal, ours.state_dict().values(), theirs.state_dict().values()))
    images = pair(device)
    with torch.inference_mode():
        exact = theirs(*images, 3)
        for actual, expected in zip(ours(*images, 3), exact, strict=True):
            assert relative_error(actual, expected) < 1e-4
        with torch.autocast(device, torch.float16 if device == "cuda" else torch.bfloat16):
            actual, expected = (model(*images, 3)[-1] for model in (ours, theirs))
    assert actual.dtype == expected.dtype
    assert relative_error(actual, exact[-1]) < 1.5 * relative_error(expected, exact[-1])
    assert not {"grid_sampler_2d", "im2col"} & set(calls_of(ours, *images, 1).names)


@both_sizes
def test_raft_trains_alike(device, build, monkeypatch):
    """In float32, rounding flips a few ReLUs, and each flip is a step in the gradients."""
    make_grid = optical_flow.raft.make_coords_grid
    monkeypatch.setattr(optical_flow.raft, "make_coords_grid", lambda *a: make_grid(*a).double())
    twins, images = with_twin(randomized(build()).to(device).double()), pair(device, torch.float64)
    for model in twins:
        sum(flow.square().mean() for flow in model(*images, 2)).backward()
    for theirs, ours in zip(*(model.children() for model in twins), strict=True):
        if list(theirs.parameters()):  # the original scales its volume by a float32 root
            assert relative_error(gradient_of(ours), gradient_of(theirs)) < 1e-6


@pytest.mark.cuda
@pytest.mark.parametrize("batch", [1, 2])
def test_raft_trains_under_autocast(batch):
    """Its gradients are as near to those in float32 as the original's are."""
    theirs, ours = with_twin(optical_flow.raft_large().cuda())
    images = [torch.cat(each) for each in zip(*(pair("cuda") for _ in range(batch)), strict=True)]

    def gradient(model, half):
        model.zero_grad()
        with torch.autocast("cuda", enabled=half):
            flows = model(*images, 2)
        (256 * sum(flow.square().mean() for flow in flows)).backward()
        return gradient_of(model)

    exact = gradient(theirs, False)
    errors = [relative_error(gradient(model, True), exact) for model in (ours, theirs)]
    assert errors[0] < 2 * errors[1]


def _hook(name):
    return lambda model: model.get_submodule(name).register_forward_hook(lambda _, __, out: out / 2)


def _own_block(model):
    class Halved(optical_flow.raft.CorrBlock):
        def index_pyramid(self, centroids_coords):
            return super().index_pyramid(centroids_coords) / 2

    model.corr_block = Halved()


@pytest.fixture(scope="module")
def large():
    return optical_flow.raft_large().eval()


@pytest.mark.parametrize(
    "change",
    [
        _hook("update_block.recurrent_block.convgru2.convr"),
        _hook("mask_predictor.conv"),
        lambda model: model.update_block.register_forward_pre_hook(lambda _, x: (x[0] / 2, *x[1:])),
        lambda model: setattr(model.update_block.flow_head, "relu", nn.Tanh()),
        _own_block,
    ],
)
def test_a_changed_raft_stays_changed(large, change):
    twins = with_twin(copy.deepcopy(large))
    for model in twins:
        change(model)
    images = pair()
    with torch.no_grad():
        expected, actual = (model(*images, 2)[-1] for model in twins)
    assert relative_error(actual, expected) < 1e-4


def test_a_part_of_the_users_keeps_the_layout(large, device):
    theirs = copy.deepcopy(large).to(device)
    theirs.feature_encoder.register_forward_hook(lambda _, __, out: out.view(-1).view(out.shape))
    ours, images = tp.accelerate(copy.deepcopy(theirs)), pair(device)
    with torch.no_grad():
        assert relative_error(ours(*images, 1)[0], theirs(*images, 1)[0]) < 1e-4


def test_raft_reports_and_refuses_as_before():
    lines = []
    model = tp.accelerate(
        nn.ModuleDict({"flow": optical_flow.raft_small()}), report=lines.append
    ).flow
    assert "flow: corr_block without the all-pairs volume" in lines
    assert (
        "flow.feature_encoder.layer1.0: fused convnormrelu3.1, convnormrelu3.2, addition, relu"
        in lines
    )
    with pytest.raises(ValueError, match="divisible by 8"):
        model(*torch.zeros(2, 1, 3, 130, 128))
    assert model.to("meta")(*pair("meta"), 1)[0].shape == (1, 2, 128, 136)


@pytest.mark.parametrize(
    "convert",
    [
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: torch.compile(model, fullgraph=True, backend="eager"),
        lambda model: torch.export.export(model, (*pair(), 1)).module(),
        pytest.param(lambda model: torch.jit.script(model), marks=needs_torchscript),
    ],
    ids=["pickle", "compile", "export", "script"],
)
def test_raft_goes_on(convert):
    theirs, ours = with_twin(optical_flow.raft_small().eval())
    images = pair()
    with torch.no_grad():
        assert relative_error(convert(ours)(*images, 1)[0], theirs(*images, 1)[0]) < 1e-4
