import copy

import pytest
import torch
import torchvision

import torch_percept as tp
from support import assert_close, needs_torchscript


def trained(norm):
    for values in norm.state_dict().values():
        values.copy_(torch.rand(values.shape) + 1)
    return norm.eval()


@pytest.mark.parametrize(
    ("norm", "shape"),
    [
        (torch.nn.BatchNorm1d(5), (3, 5)),
        (torch.nn.BatchNorm2d(5, eps=0.1), (3, 5, 4, 4)),
        (torch.nn.BatchNorm3d(5, affine=False), (3, 5, 2, 3, 4)),
        (torch.nn.SyncBatchNorm(5), (3, 5, 4)),
        (torchvision.ops.FrozenBatchNorm2d(5), (3, 5, 4, 4)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_takes_the_place_of_a_norm(device, norm, shape):
    norm = trained(copy.deepcopy(norm)).to(device)
    x, residual = torch.randn(2, *shape, device=device)
    module = tp.nn.BatchNormAct.from_batch_norm(norm, "relu")
    assert_close(module(x, residual), (norm(x) + residual).relu())
    learning = [name for name, values in module.named_parameters() if values.requires_grad]
    assert learning == [name for name, _ in norm.named_parameters()]

    loaded = tp.nn.BatchNormAct(5, norm.eps, affine=norm.weight is not None, device=device)
    state = norm.state_dict()
    loaded.load_state_dict(state)
    assert state.keys() == norm.state_dict().keys()
    assert_close(loaded(x), norm(x))


def test_the_state_goes_back_and_is_its_own():
    norm = trained(torch.nn.BatchNorm2d(3))
    module, back = tp.nn.BatchNormAct.from_batch_norm(norm), torch.nn.BatchNorm2d(3)
    back.load_state_dict(module.state_dict())
    torch.testing.assert_close(back.state_dict(), norm.state_dict())
    trained(module)
    torch.testing.assert_close(back.state_dict(), norm.state_dict())


def test_training_leaves_the_statistics_alone():
    module = trained(tp.nn.BatchNormAct(3)).train()
    before = copy.deepcopy(module.state_dict())
    module(torch.ones(4, 3)).sum().backward()
    torch.testing.assert_close(module.state_dict(), before)
    assert module.bias.grad.tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    "norm",
    [
        torch.nn.BatchNorm2d(3, track_running_stats=False),
        torch.nn.LazyBatchNorm2d(),
        torch.nn.ReLU(),
    ],
)
def test_needs_running_statistics(norm):
    with pytest.raises(ValueError, match="must have running statistics"):
        tp.nn.BatchNormAct.from_batch_norm(norm)


class NormWithRelu(torch.nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).relu()


def test_a_subclass_keeps_its_activation_or_is_refused():
    norm, x = trained(NormWithRelu(3)), torch.randn(2, 3, 4, 4)
    assert_close(tp.nn.BatchNormAct.from_batch_norm(norm, "relu")(x), norm(x))
    for other in ("none", "silu"):
        with pytest.raises(ValueError, match="the forward of NormWithRelu is not"):
            tp.nn.BatchNormAct.from_batch_norm(norm, other)


class NormWithoutEps(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.register_buffer(name, torch.ones(channels))

    def forward(self, x):
        state = (self.running_mean, self.running_var, self.weight, self.bias)
        return torch.nn.functional.batch_norm(x, *state, eps=1e-3)


def test_a_norm_without_eps_asks_for_it():
    norm, x = trained(NormWithoutEps(3)), torch.randn(2, 3, 4, 4)
    with pytest.raises(ValueError, match="NormWithoutEps has no eps attribute; pass eps="):
        tp.nn.BatchNormAct.from_batch_norm(norm)
    assert_close(tp.nn.BatchNormAct.from_batch_norm(norm, eps=1e-3)(x), norm(x))


def test_a_meta_module_is_assigned_a_state_without_a_counter():
    module = tp.nn.BatchNormAct(4, device="meta")
    module.load_state_dict(torchvision.ops.FrozenBatchNorm2d(4).state_dict(), assign=True)
    assert not any(value.is_meta for value in module.state_dict().values())


def test_names_an_unknown_activation():
    with pytest.raises(ValueError, match="got 'ReLU'"):
        tp.nn.BatchNormAct(3, activation="ReLU")


@needs_torchscript
@pytest.mark.parametrize("affine", [False, True])
def test_scripts(affine):
    module = trained(tp.nn.BatchNormAct(3, affine=affine, activation="leaky_relu"))
    x, scripted = torch.randn(2, 3, 4), torch.jit.script(module)
    assert torch.equal(scripted(x), module(x))
    assert torch.equal(scripted(x, -x), module(x, -x))


class FusedBlock(torch.nn.Module):
    def __init__(self, block):
        super().__init__()
        fuse, down = tp.nn.BatchNormAct.from_batch_norm, block.downsample
        self.body = torch.nn.Sequential(block.conv1, fuse(block.bn1, "relu"), block.conv2)
        self.last = fuse(block.bn2, "relu")
        self.shortcut = torch.nn.Sequential(*([down[0], fuse(down[1])] if down else []))

    def forward(self, x):
        return self.last(self.body(x), self.shortcut(x))


def test_resnet_gives_the_same_logits(device):
    model = torchvision.models.resnet18().to(device, torch.float64)
    images = torch.randn(4, 3, 64, 64, dtype=torch.float64, device=device)
    with torch.no_grad():
        model(images)  # moves the statistics
        expected = model.eval()(images)
        model.bn1 = tp.nn.BatchNormAct.from_batch_norm(model.bn1, "relu")
        model.relu = torch.nn.Identity()
        for layer in (model.layer1, model.layer2, model.layer3, model.layer4):
            for index, block in enumerate(layer):
                layer[index] = FusedBlock(block)
        assert_close(model(images), expected)
