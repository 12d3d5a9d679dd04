import copy
import functools
import pickle

import pytest
import torch
from torch import nn

import torch_percept as tp
from support import needs_torchscript
from support.models import calls_of, gradient_of, our_norms_in, randomized, with_twin
from support.routes import either_exporter, either_form, run_onnx, to_onnx
from support.saved_models import Accelerated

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
            assert actual.stride() == expected.stride()
        with torch.autocast(device, torch.float16 if device == "cuda" else torch.bfloat16):
            actual, expected = (model(*images, 3)[-1] for model in (ours, theirs))
    assert actual.dtype == expected.dtype
    assert relative_error(actual, exact[-1]) < 1.5 * relative_error(expected, exact[-1])
    assert not {"grid_sampler_2d", "im2col"} & set(calls_of(ours, *images, 1))
    assert our_norms_in(ours, *images, 1) >= 15


@both_sizes
def test_raft_trains_alike(device, build, monkeypatch):
    """In float32, rounding flips a few ReLUs, and each flip is a step in the gradients."""
    make_grid = optical_flow.raft.make_coords_grid
    twins, images = with_twin(randomized(build()).to(device).double()), pair(device, torch.float64)
    for model in reversed(twins):
        sum(flow.square().mean() for flow in model(*images, 2)).backward()
        # For the original alone, which cannot run in float64 without it.
        monkeypatch.setattr(
            optical_flow.raft, "make_coords_grid", lambda *a: make_grid(*a).double()
        )
    for theirs, ours in zip(*(model.children() for model in twins), strict=True):
        if list(theirs.parameters()):  # the original scales its volume by a float32 root
            assert relative_error(gradient_of(ours), gradient_of(theirs)) < 1e-6


def test_parameters_keep_their_strides(device):
    """A fused optimizer pairs a parameter's elements with those of its state by their addresses."""
    theirs, images = optical_flow.raft_small().to(device), pair(device)

    def step(model, state=None):
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        if state:
            optimizer.load_state_dict(copy.deepcopy(state))
        before = nn.utils.parameters_to_vector(model.parameters()).detach()
        model.zero_grad()
        model(*images, 1)[0].square().mean().backward()
        optimizer.step()
        return nn.utils.parameters_to_vector(model.parameters()) - before, optimizer.state_dict()

    _, state = step(theirs)
    ours = tp.accelerate(optical_flow.raft_small().to(device))
    ours.load_state_dict(theirs.state_dict())
    assert relative_error(step(ours, state)[0], step(theirs, state)[0]) < 0.1
    assert all(p.is_contiguous() and p.grad.is_contiguous() for p in ours.parameters())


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


@pytest.mark.parametrize("is_early", [False, True], ids=["after", "before"])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        *((kind, "forward") for kind in (nn.Conv2d, nn.ReLU, nn.BatchNorm2d, nn.Sequential)),
        *(
            (getattr(optical_flow.raft, kind), "forward")
            for kind in ("ResidualBlock", "ConvGRU", "MotionEncoder", "MaskPredictor")
        ),
        (nn.Conv2d, "_conv_forward"),
        (nn.functional, "conv2d"),
        (optical_flow.raft.CorrBlock, "index_pyramid"),
        (optical_flow.raft, "upsample_flow"),
        (optical_flow.raft, "grid_sample"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_patch_counts(monkeypatch, owner, name, is_early):
    theirs, stock = randomized(Accelerated().raft).eval(), getattr(owner, name)
    ours, images = copy.deepcopy(theirs), torch.rand(2, 1, 3, 32, 40)
    if not is_early:
        tp.accelerate(ours)
    # It also needs the layout that the plain model would give it.
    patch = functools.wraps(stock)(lambda *a, **k: (y := stock(*a, **k)).view(-1).view_as(y) + 1)
    monkeypatch.setattr(owner, name, patch)
    tp.accelerate(ours)
    assert relative_error(ours(*images, 2)[-1], theirs(*images, 2)[-1]) < 1e-4


def test_a_patch_of_rafts_own_forward_counts(monkeypatch, large):
    ours = tp.accelerate(copy.deepcopy(large))
    monkeypatch.setattr(optical_flow.RAFT, "forward", lambda *_: "patched")
    assert ours(*pair()) == "patched"


class LastFlow(nn.Module):
    def __init__(self, raft):
        super().__init__()
        self.raft = raft

    def forward(self, first, second):
        return self.raft(first, second, 2)[-1]


@either_exporter
@either_form
@pytest.mark.long
def test_raft_exports_with_an_open_batch(dynamo, kernels):
    theirs, ours = with_twin(LastFlow(randomized(Accelerated().raft)).eval())
    example, images = torch.rand(2, 2, 3, 32, 40), torch.rand(2, 3, 3, 48, 64)
    model = to_onnx(ours, example, dynamo=dynamo, kernels=kernels, varying=[(0, 2, 3)] * 2)
    assert "Softmax" not in {node.op_type for node in model.graph.node} or not kernels
    for batch in (images, images[:, :1]):
        assert relative_error(run_onnx(model, batch)[0], theirs(*batch)) < 1e-4


def test_a_part_of_the_users_keeps_the_layout(large, device):
    theirs = copy.deepcopy(large).to(device)
    theirs.feature_encoder.register_forward_hook(lambda _, __, out: out.view(-1).view(out.shape))
    ours, images = tp.accelerate(copy.deepcopy(theirs)), pair(device)
    with torch.no_grad():
        assert relative_error(ours(*images, 1)[0], theirs(*images, 1)[0]) < 1e-4


def test_raft_reports_and_refuses():
    lines = []
    model = tp.accelerate(
        nn.ModuleDict({"flow": optical_flow.raft_small()}), report=lines.append
    ).flow
    assert "flow: our lookup and upsampling, without the all-pairs volume" in lines
    assert "flow.feature_encoder.convnormrelu.1: our instance norm" in lines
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
        converted = convert(ours)
        assert relative_error(converted(*images, 1)[0], theirs(*images, 1)[0]) < 1e-4


def test_a_compiled_raft_keeps_our_kernels():
    graphs = []
    model = tp.accelerate(Accelerated().raft.eval())
    model.compile(fullgraph=True, backend=lambda graph, _: graphs.append(graph.code) or graph)
    model(*torch.rand(2, 1, 3, 32, 40), 1)
    for name in ("pyramid_lookup", "convex_upsample", "group_norm_act"):
        assert f"percept.{name}" in graphs[0]


def test_its_parts_may_be_compiled():
    theirs, ours = with_twin(randomized(Accelerated().raft).eval())
    ours.update_block = torch.compile(ours.update_block, fullgraph=True, backend="eager")
    ours.mask_predictor.compile(fullgraph=True, backend="eager")
    images = torch.rand(2, 1, 3, 32, 40)
    assert relative_error(ours(*images, 2)[-1], theirs(*images, 2)[-1]) < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_frozen_batch_norm(device, dtype, layout):
    norm = pytest.importorskip("torchvision.ops").FrozenBatchNorm2d(6, eps=0.3)
    for values in norm.buffers():
        values.uniform_(0.5, 2)
    theirs, ours = with_twin(norm.to(device))
    x = (4 * torch.randn(2, 6, 5, 7)).to(device, dtype, memory_format=layout)
    torch.testing.assert_close(ours(x), theirs(x), check_stride=True)
    assert ("rsqrt" in calls_of(ours, x)) == (dtype == torch.int32)
    if dtype == torch.float32:
        x.requires_grad_()
        torch.testing.assert_close(
            *(torch.autograd.grad(m(x).square().sum(), x) for m in (ours, theirs))
        )
