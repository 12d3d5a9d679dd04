"""An accelerated model goes wherever its original could."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

import torch_percept as tp
from support import assert_close, needs_torchscript
from support.compilers import reloaded
from support.models import calls_of, gradient_of, randomized, with_twin


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(8, 8, 1), nn.InstanceNorm2d(8), nn.ReLU(True))
        self.conv, self.bn, self.relu = nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.ReLU(True)

    def forward(self, x):
        y = self.bn(self.conv(self.first(x)))
        y += x
        return self.relu(y)


@pytest.fixture
def twins():
    return with_twin(randomized(Block()).eval())


@pytest.fixture
def x():
    return torch.randn(2, 8, 5, 6)


def test_it_works_in_place_and_reports(x):
    model, lines = Block().eval(), []
    state, modules, text = model.state_dict(keep_vars=True), list(model.modules()), repr(model)
    assert tp.accelerate(model, report=lines.append) is model
    assert lines == ["model: fused bn, addition, relu", "first: fused 1, 2"]
    assert isinstance(model, Block)
    assert (list(model.modules()), repr(model)) == (modules, text)
    assert list(model.state_dict()) == list(state)
    assert all(value is state[key] for key, value in model.state_dict(keep_vars=True).items())
    assert calls_of(model, x).loose == []
    assert calls_of(Block().eval(), x).fused == 0


def test_a_second_call_changes_nothing(twins, x):
    theirs, ours = twins
    kind = type(ours)
    tp.accelerate(ours, report=pytest.fail)
    assert type(ours) is kind
    assert_close(ours(x), theirs(x))


def test_only_modules_are_taken():
    with pytest.raises(TypeError, match=r"must be a torch\.nn\.Module, got dict"):
        tp.accelerate({})


def test_modes_may_switch_and_every_parameter_learns(twins, device, x):
    for training in (True, False, True):
        outs = [model.to(device).double().train(training)(x.to(device).double()) for model in twins]
        for out in outs:
            out.square().sum().backward()
        assert_close(*outs)
        assert_close(*map(gradient_of, twins))
        assert_close(*(model.bn.running_var for model in twins))
    assert calls_of(twins[1], x.to(device).double()).fused == 1


def test_later_changes_to_the_layers_count(twins, x):
    for model in twins:
        model.relu, model.bn.eps = nn.GELU(), 0.5
        model.first.append(nn.Tanh())
        model.conv.bias.data += 1
    with torch.no_grad():
        assert_close(twins[1](x), twins[0](x))


@pytest.mark.parametrize(
    "name", ["", "first", "first.0", "first.1", "first.2", "conv", "bn", "relu"]
)
@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook", "instance forward"])
def test_what_intercepts_a_layer_still_does(twins, x, name, kind):
    for model in twins:
        layer = model.get_submodule(name)
        if kind == "forward_hook":
            layer.register_forward_hook(lambda _, __, out: out.square() - 1)
        elif kind == "forward_pre_hook":
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].square() - 1)
        else:
            layer.forward = lambda x, forward=layer.forward: forward(x).square() - 1
    with torch.no_grad():
        assert_close(twins[1](x), twins[0](x))


def test_backward_hooks_and_global_hooks_are_called(twins, x):
    ours, seen = twins[1], []
    with ours.conv.register_full_backward_hook(lambda layer, *_: seen.append(layer)):
        ours(x).sum().backward()
    assert seen == [ours.conv]
    with register_module_forward_hook(lambda layer, *_: seen.append(layer)):
        ours(x)
    assert set(seen) == set(ours.modules())


def test_subclasses_and_unusual_norms_are_left(x):
    class Doubled(nn.BatchNorm2d):
        def forward(self, x):
            return 2 * super().forward(x)

    class Backwards(nn.Sequential):
        def forward(self, x):
            return self[0](self[1](x))

    norms = [
        nn.BatchNorm2d(8, track_running_stats=False),
        nn.InstanceNorm2d(8, track_running_stats=True),
    ]
    model = nn.Sequential(Doubled(8), *norms, Backwards(nn.GroupNorm(2, 8), nn.ReLU()))
    theirs, ours = with_twin(randomized(model).eval(), report=pytest.fail)
    assert torch.equal(ours(x), theirs(x))


def test_shared_layers(x):
    norm, relu = nn.BatchNorm2d(8), nn.ReLU(True)
    inner = nn.Sequential(nn.Conv2d(8, 8, 1), norm)
    theirs, ours = with_twin(
        randomized(nn.Sequential(inner, relu, inner, norm, relu, inner)).eval()
    )
    with torch.no_grad():
        assert_close(ours(x), theirs(x))
        assert_close(ours[:2](x), theirs[:2](x))
    assert calls_of(ours, x).loose == []


@pytest.mark.parametrize(
    "norm", [nn.BatchNorm2d(8), nn.InstanceNorm2d(8), nn.GroupNorm(2, 8)], ids=repr
)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (3, 2, 1, 0)], ids=str)
@pytest.mark.parametrize("autocast", [False, True])
def test_types_and_strides_are_pytorchs(device, x, norm, order, autocast):
    x = x.permute(order).contiguous().permute([order.index(dim) for dim in range(4)]).to(device)
    for layers in ([norm], [nn.Conv2d(8, 8, 1), norm, nn.ReLU()]):
        twins = with_twin(nn.Sequential(*layers).to(device).eval())
        with torch.no_grad(), torch.autocast(device, torch.bfloat16, autocast):
            expected, actual = (model(x) for model in twins)
        assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
        assert_close(actual, expected, torch.bfloat16 if autocast else None)


def test_channels_last_on_request(x):
    theirs, ours = with_twin(randomized(Block()).eval(), channels_last=True)
    x = x.to(memory_format=torch.channels_last)
    assert ours(x).is_contiguous(memory_format=torch.channels_last)
    assert_close(ours(x), theirs(x))
    assert calls_of(ours, x).loose == []


def test_unbatched_images_and_errors_are_pytorchs(twins, x):
    theirs, ours = twins
    assert_close(ours.first(x[0]), theirs.first(x[0]))
    with pytest.raises(ValueError, match="more than 1 spatial element"):
        ours(x[:, :, :1, :1])
    with pytest.raises(ValueError, match="expected 4D input"):
        ours(x[0])


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "copied", [copy.deepcopy, saved_and_loaded, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_is_accelerated_and_has_its_own_state(twins, x, copied):
    theirs, ours = twins
    twin = copied(ours)
    nn.init.zeros_(ours.bn.weight)
    assert_close(twin(x), theirs(x))
    assert calls_of(twin, x).loose == []


def test_a_replica_uses_its_own_state(twins, x):
    """As DataParallel makes them."""
    theirs, ours = twins
    replica = ours._replicate_for_data_parallel()
    replica._modules["bn"] = ours.bn._replicate_for_data_parallel()
    replica.bn.weight, replica.bn.bias = ours.bn.weight * 2, ours.bn.bias * 1
    theirs.bn.weight.data *= 2
    assert_close(replica(x), theirs(x))
    assert calls_of(replica, x).loose == []


def test_function_transforms(twins, x):
    def transformed(model):
        state = {name: 2 * value for name, value in model.named_parameters()}
        loss = torch.func.grad(lambda x: torch.func.functional_call(model, state, x).square().sum())
        return torch.vmap(loss)(x[:, None]), torch.func.jvp(model, (x,), (x.flip(0),))[1]

    for pair in zip(*map(transformed, twins), strict=True):
        assert_close(*pair)


def test_compiles_whole(twins, x):
    theirs, ours = twins
    torch.compiler.reset()
    graphs = []

    def recorder(graph, _):
        graphs.append(graph.code)
        return graph

    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend=recorder)
    for model in (compiled, theirs):
        model(x).square().sum().backward()
    assert_close(gradient_of(ours), gradient_of(theirs))
    assert "percept.group_norm_act" in graphs[0]


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_has_pytorchs_operators(twins, x, strict):
    program = torch.export.export(twins[1], (x,), strict=strict)
    assert "percept" not in program.graph_module.code
    assert_close(program.module()(x), twins[0](x))


def test_fx_sees_the_layers(twins, x):
    assert torch.equal(torch.fx.symbolic_trace(twins[1])(x), twins[0](x))


@needs_torchscript
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_scripts_and_traces(twins, x):
    theirs, ours = twins
    for compiled in (torch.jit.script(ours), torch.jit.trace(ours, x)):
        assert_close(reloaded(compiled, torch.jit)(x), theirs(x))
    assert calls_of(ours, x).loose == []
