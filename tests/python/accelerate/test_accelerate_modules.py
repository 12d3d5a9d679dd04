"""An accelerated model goes wherever its original could."""

import copy
import functools
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook
from torch.nn.utils import prune

import torch_percept as tp
from support import assert_close, needs_torchscript
from support.compilers import reloaded
from support.models import gradient_of, our_norms_in, randomized, with_twin

pytestmark = pytest.mark.usefixtures("norms_of_any_size")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(8, 8, 1), nn.InstanceNorm2d(8), nn.ReLU(True))
        self.conv, self.bn, self.relu = nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.ReLU(True)
        self.last = nn.GroupNorm(2, 8)

    def forward(self, x):
        y = self.bn(self.conv(self.first(x)))
        y += x
        return self.last(self.relu(y))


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
    assert lines[:2] == ["first.1: our instance norm", "last: our group norm"]
    assert isinstance(model.last, nn.GroupNorm)
    assert (list(model.modules()), repr(model)) == (modules, text)
    assert list(model.state_dict()) == list(state)
    assert all(value is state[key] for key, value in model.state_dict(keep_vars=True).items())
    assert our_norms_in(model, x) == 2
    assert our_norms_in(Block().eval(), x) == 0


def test_it_says_what_it_left_and_why(x):
    class BatchNormAct2d(nn.BatchNorm2d):
        def forward(self, x):
            return super().forward(x).relu()

    class FrozenBatchNorm2d(nn.Identity):
        pass

    class Doubled(nn.GroupNorm):
        def forward(self, x):
            return 2 * super().forward(x)

    class Registered(nn.GroupNorm):
        def __init_subclass__(cls):
            pytest.fail("it was derived from")

    model = nn.Sequential(
        *(BatchNormAct2d(8) for _ in range(3)),
        FrozenBatchNorm2d(),
        Doubled(2, 8),
        Registered(2, 8),
        nn.InstanceNorm2d(8, track_running_stats=True),
        nn.LayerNorm(6),
    )
    lines = []
    theirs, ours = with_twin(randomized(model).eval(), report=lines.append)
    assert torch.equal(ours(x), theirs(x))
    assert [line.split(";")[0] for line in lines] == [
        "0 and 2 more: BatchNormAct2d left, because a batch norm alone gains nothing",
        "3: FrozenBatchNorm2d left, because a batch norm alone gains nothing",
        "4: Doubled left, because it has a forward of its own",
        "5: Registered left, because its class cannot be derived from",
        "6: InstanceNorm2d left, because it keeps running statistics",
        "7: LayerNorm left, because we have no kernel for it",
        "model: no module changed",
    ]


def test_a_second_call_changes_nothing(twins, x):
    theirs, ours = twins
    kinds, lines = list(map(type, ours.modules())), []
    tp.accelerate(ours, report=lines.append)
    assert list(map(type, ours.modules())) == kinds
    assert all(" left, " in line for line in lines)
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
    assert our_norms_in(twins[1], x.to(device).double()) == 2


def test_later_changes_to_the_layers_count(twins, x):
    for model in twins:
        model.relu, model.last.eps = nn.GELU(), 0.5
        model.first.append(nn.Tanh())
        model.conv.bias.data += 1
    with torch.no_grad():
        assert_close(twins[1](x), twins[0](x))


@pytest.mark.parametrize("name", ["", "first.1", "last"])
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
    with ours.last.register_full_backward_hook(lambda layer, *_: seen.append(layer)):
        ours(x).sum().backward()
    assert seen == [ours.last]
    with register_module_forward_hook(lambda layer, *_: seen.append(layer)):
        ours(x)
    assert set(seen) == set(ours.modules())


@pytest.mark.parametrize("is_early", [False, True], ids=["after", "before"])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        *((kind, "forward") for kind in (Block, nn.BatchNorm2d, nn.Conv2d, nn.GroupNorm)),
        (nn.InstanceNorm2d, "forward"),
        (nn.InstanceNorm2d.__base__, "_apply_instance_norm"),
        (nn.functional, "group_norm"),
        (nn.functional, "instance_norm"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_patch_counts(monkeypatch, x, owner, name, is_early):
    """As test-time adaptation makes them, before or after the model is accelerated."""
    theirs, stock = randomized(Block()).eval(), getattr(owner, name)
    ours, unpatched = copy.deepcopy(theirs), theirs(x)
    if not is_early:
        tp.accelerate(ours)
    patch = functools.wraps(stock)(lambda *args: stock(*args).square() - 1)
    monkeypatch.setattr(owner, name, patch)
    tp.accelerate(ours)
    assert (theirs(x) - unpatched).abs().max() > 0.1
    assert_close(ours(x), theirs(x))


def test_a_subclass_that_inherits_its_forward_is_known(x):
    class OneGroup(nn.GroupNorm):
        def __init__(self, channels):
            super().__init__(1, channels)

    theirs, ours = with_twin(randomized(OneGroup(8)))
    assert_close(ours(x), theirs(x))
    assert our_norms_in(ours, x) == 1


def test_weights_may_be_pruned_or_parametrized_later(twins, x):
    for model in twins:
        prune.l1_unstructured(model.last, "weight", 0.5)
        nn.utils.parametrize.register_parametrization(model.last, "bias", nn.Tanh())
    assert_close(twins[1](x), twins[0](x))
    assert our_norms_in(twins[1], x) == 2


@pytest.mark.parametrize("norm", [nn.InstanceNorm2d(8), nn.GroupNorm(2, 8)], ids=repr)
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


@pytest.mark.parametrize("rank", [1, 3])
def test_other_ranks(rank):
    x = torch.randn(2, 4, *[5] * rank)
    instance_norm = getattr(nn, f"InstanceNorm{rank}d")(4, affine=True)
    theirs, ours = with_twin(randomized(nn.Sequential(instance_norm, nn.GroupNorm(2, 4))))
    assert_close(ours(x), theirs(x))
    assert our_norms_in(ours, x) == 2


def test_small_group_norms_are_left_to_pytorch(monkeypatch, twins, x):
    monkeypatch.undo()
    assert our_norms_in(twins[1], x) == 1  # the instance norm
    assert our_norms_in(twins[1], torch.randn(2, 8, 128, 128)) == 2


def test_channels_last_on_request(x):
    theirs, ours = with_twin(randomized(Block()).eval(), channels_last=True)
    x = x.to(memory_format=torch.channels_last)
    assert ours(x).is_contiguous(memory_format=torch.channels_last)
    assert_close(ours(x), theirs(x))
    assert our_norms_in(ours, x) == 2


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
    nn.init.zeros_(ours.last.weight)
    assert_close(twin(x), theirs(x))
    assert our_norms_in(twin, x) == 2


def test_a_replica_uses_its_own_state(twins, x):
    """As DataParallel makes them."""
    theirs, ours = twins
    replica = ours._replicate_for_data_parallel()
    replica._modules["last"] = ours.last._replicate_for_data_parallel()
    replica.last.weight, replica.last.bias = ours.last.weight * 2, ours.last.bias * 1
    theirs.last.weight.data *= 2
    assert_close(replica(x), theirs(x))
    assert our_norms_in(replica, x) == 2


def test_function_transforms(twins, x):
    def transformed(model):
        state = {name: 2 * value for name, value in model.named_parameters()}
        loss = torch.func.grad(lambda x: torch.func.functional_call(model, state, x).square().sum())
        return torch.vmap(loss)(x[:, None]), torch.func.jvp(model, (x,), (x.flip(0),))[1]

    for pair in zip(*map(transformed, twins), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("channels_last", [False, True])
def test_compiles_whole(x, channels_last):
    """The compiler's own norms are as good as ours, except in that layout."""
    theirs, ours = with_twin(randomized(Block()).eval(), channels_last=channels_last)
    torch.compiler.reset()
    graphs = []

    def recorder(graph, _):
        graphs.append(graph.code)
        return graph

    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend=recorder)
    for model in (compiled, theirs):
        model(x).square().sum().backward()
    assert_close(gradient_of(ours), gradient_of(theirs))
    assert ("percept.group_norm_act" in graphs[0]) == channels_last


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_has_pytorchs_operators(twins, x, strict):
    program = torch.export.export(twins[1], (x,), strict=strict)
    assert "percept" not in program.graph_module.code
    assert_close(program.module()(x), twins[0](x))


def test_fx_sees_the_layers(twins, x):
    graph = torch.fx.symbolic_trace(twins[1])
    assert "self.last(" in graph.code
    assert_close(graph(x), twins[0](x))


@needs_torchscript
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_scripts_and_traces(twins, x):
    theirs, ours = twins
    for compiled in (torch.jit.trace(ours, x), torch.jit.script(ours)):
        assert_close(reloaded(compiled, torch.jit)(x), theirs(x))
    assert our_norms_in(tp.accelerate(ours), x) == 2
