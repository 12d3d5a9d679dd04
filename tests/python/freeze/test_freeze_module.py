"""A frozen model is called, moved, copied and stored like the module that it was made from."""

import copy
import dataclasses
import gc
import io
import pickle
import pickletools
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations
from torch.testing import assert_close

import torch_percept as tp
from support import LAYOUTS, needs_torchscript, on_a_busy_stream
from support.models import randomized
from torch_percept._freeze.frozen import MOST_SIGNATURES


@pytest.fixture(autouse=True)
def _without_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


class Calls(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)
        self.eval()

    def forward(self, *args, **kwargs):
        return self.function(*self.parts, *args, **kwargs)


def network(device="cpu"):
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1)
    return randomized(nn.Sequential(*layers)).eval().to(device)


def images(device="cpu", height=6, count=2):
    return torch.randn(count, 3, height, 7, device=device)


def agree(actual, expected):
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.fixture
def traces(monkeypatch):
    """Gets an entry for each trace."""
    from torch_percept._freeze import program

    made, trace = [], program.trace
    monkeypatch.setattr(program, "trace", lambda *args: made.append(None) or trace(*args))
    return made


def test_a_signature_is_traced_once(device, traces):
    model = Calls(lambda x, k=1, **named: x * k + len(named))
    fast, x = tp.freeze(model), torch.arange(1, 4, device=device)
    calls = [(x,), (x[:2],), (x.double(),), (x, 2), (x, 2.0), (x, True), (x, 0.0), (x, -0.0)]
    for args in calls * 2:
        assert_close(1 / fast(*args), 1 / model(*args))
    assert len(traces) == len(calls) == MOST_SIGNATURES


def test_the_signature_used_longest_ago_goes(device, traces):
    model = network(device)
    fast = tp.freeze(model)
    for height in [*range(1, MOST_SIGNATURES + 1), 1, MOST_SIGNATURES + 1, 1]:
        agree(fast(x := images(device, height)), model(x))
    assert len(traces) == MOST_SIGNATURES + 1
    agree(fast(x := images(device, 2)), model(x))
    assert len(traces) == MOST_SIGNATURES + 2


def test_keywords_in_any_order_and_the_same_tensor_twice(device):
    model = Calls(lambda a, b: a - 2 * b + (a is b))
    fast, (x, y) = tp.freeze(model), torch.randn(2, 3, device=device)
    for kwargs in ({"a": x, "b": x}, {"a": x, "b": y}, {"b": x, "a": y}, {"a": y, "b": y}):
        assert_close(fast(**kwargs), model(**kwargs))


Pair = namedtuple("Pair", "first second")


@dataclasses.dataclass
class Record:
    x: torch.Tensor
    scale: float = 1.0


@dataclasses.dataclass
class Output(OrderedDict):
    """Both at once, like the results of transformers."""

    y: torch.Tensor = None

    def __post_init__(self):
        self["y"] = self.y


def test_structures_in_arguments_and_results(device):
    def function(batch, record, pair):
        y = batch["x"][0] + record.x * record.scale - pair.second
        return {"all": [Record(y, 2.0), Pair(y + 1, None), Output(y + 2)], "size": y.shape, "n": 3}

    fast = tp.freeze(Calls(function))
    for scale in (1.0, 1.0, 3.0):
        a, b, c = torch.randn(3, 2, device=device)
        result = fast({"x": [a], "name": "a"}, Record(b, scale), pair=Pair(None, c))
        (record, pair, output), y = result["all"], a + b * scale - c
        assert_close([record.x, pair.first, output.y], [y, y + 1, y + 2])
        assert (record.scale, pair.second, result["size"], result["n"]) == (2.0, None, (2,), 3)
        assert output["y"] is output.y
        assert type(result["size"]) is torch.Size
        result["all"].clear()


def test_a_numpy_argument_counts_by_its_content(device):
    fast = tp.freeze(Calls(lambda x, array: x + torch.from_numpy(array).to(x.device)))
    x, array = torch.zeros(2, device=device), np.zeros(2, np.float32)
    for value in (1, 2, 1):
        array[:] = value
        assert fast(x, array).tolist() == [value] * 2


def test_results_belong_to_the_caller(device):
    def function(linear, x):
        y = linear(x)
        return y, y, y[1:], y.T, y.clone(), x, x[0], linear.bias, torch.ones(2, device=x.device)

    model = Calls(function, nn.Linear(3, 3)).to(device)
    fast, inputs = tp.freeze(model), torch.randn(3, 2, 3, device=device)
    expected = [model(x) for x in inputs.clone()]
    first, second = fast(inputs[0]), fast(inputs[1])
    agree([first, second], expected[:2])
    assert first[0] is first[1]
    for i in range(1, len(first)):
        first[i].fill_(9)
        agree(first[i + 1 :], expected[0][i + 1 :])
    agree([fast(x) for x in inputs], expected)


def test_an_input_is_written_in_place(device):
    def function(x, y):
        x[:, 0] += y[:, 1]
        return x.mul_(2) + y

    fast = tp.freeze(Calls(function))
    for _ in range(2):
        x, y = torch.randn(2, 3, device=device), torch.randn(2, 3, device=device)
        twin = x.clone()
        assert_close([fast(x, y), x], [function(twin, y), twin])
    with pytest.raises(ValueError, match="shares memory"):
        fast(x, x[:])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(device, layout):
    model = network(device)
    fast = tp.freeze(model)
    for x in (LAYOUTS[layout](images(device)), LAYOUTS[layout](images(device, 8))[:, :, 1:-1]):
        actual, expected = fast(x), model(x)
        agree(actual, expected)
        assert actual.stride() == expected.stride()


def test_an_empty_batch(device):
    assert tp.freeze(network(device))(images(device, count=0)).shape == (0, 2, 6, 7)


def test_every_gradient_mode(device, traces):
    model = network(device)
    with torch.inference_mode():
        fast = tp.freeze(model)
        agree(fast(x := images(device)), model(x))
    result = fast(x := images(device).requires_grad_())
    agree(result, model(x))
    assert not result.requires_grad
    assert not result.is_inference()
    assert torch.is_grad_enabled()
    assert len(traces) == 1


def test_autocast_outside_and_inside(device):
    def function(linear, x):
        with torch.autocast(device, enabled=False):
            wide = linear(x)
        with torch.autocast(device, torch.float16):
            narrow = linear(x)
        return linear(x), wide, narrow

    model = Calls(function, nn.Linear(4, 4)).to(device).requires_grad_(False)
    fast, x = tp.freeze(model), torch.randn(3, 4, device=device)
    for is_on in (False, True, False, True):
        with torch.autocast(device, torch.bfloat16, enabled=is_on):
            assert_close(fast(x), model(x))
            assert torch.is_autocast_enabled(device) == is_on


class Closes(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.scale, self.offset = nn.Linear(3, 3), 2, torch.ones(())
        self.step = lambda x: self.linear(x) * self.scale + self.offset

    def forward(self, x):
        return self.step(x)


def test_later_changes_are_not_seen(device):
    model, x = Closes().eval().to(device), torch.randn(2, 3, device=device)
    fast, expected = tp.freeze(model), model(x)
    assert_close(fast(x), expected)
    model.linear.weight.data.zero_()
    model.offset.zero_()
    model.scale = 5
    assert_close([fast(x), fast(x[:1])], [expected, expected[:1]])


def test_it_is_moved_and_converted_without_the_model(device, traces):
    model, x = network(), images()
    fast, expected = tp.freeze(model), model(x)
    agree(fast(x), expected)
    agree(fast.train().float().cpu()(x), expected)
    assert not fast.training
    assert len(traces) == 1
    agree(nn.Sequential(fast).to(device).double()(x.to(device).double()).cpu(), expected.double())
    assert_close(fast.half()(x.to(device).half()).cpu(), expected.half(), rtol=0.02, atol=0.02)
    assert torch.equal(model(x), expected)


def saved_and_loaded(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "twin_of", [copy.deepcopy, saved_and_loaded, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_it_is_copied(device, twin_of):
    model, x = network(device), images(device)
    fast = tp.freeze(model, report=lambda line: None)
    agree(fast(x), model(x))
    twin = twin_of(fast)
    fast.double()
    agree(twin(x), model(x))


def test_its_pickle_holds_a_public_name_and_the_model():
    fast = tp.freeze(nn.Identity().eval())
    fast(torch.ones(1))
    ours = [x for _, x, _ in pickletools.genops(pickle.dumps(fast, 2)) if "percept" in str(x)]
    assert ours == ["torch_percept Frozen"]
    stored = b"ctorch_percept\nFrozen\n(" + pickle.dumps(nn.ReLU().eval(), 0)[:-1] + b"tR."
    assert pickle.loads(stored)(-torch.ones(())) == 0


def test_its_state_dict_is_the_models(device):
    model, other, x = network(device), network(device), images(device)
    parent = nn.Sequential(tp.freeze(model))
    assert_close(parent.state_dict(), nn.Sequential(model).state_dict())
    parent.state_dict()["0.0.weight"].zero_()
    agree(parent(x), model(x))
    parent.load_state_dict(nn.Sequential(other).state_dict())
    agree(parent(x), other(x))
    with pytest.raises(RuntimeError, match=r'(?s)Missing.*"0\.0\.weight".*Unexpected.*"0\.extra"'):
        parent.load_state_dict({"0.extra": x})


def test_inside_a_model_that_is_trained(device):
    model, head, x = network(device), nn.Conv2d(2, 1, 1).to(device), images(device)
    parent = nn.Sequential(tp.freeze(model), head).train()
    gradients = [torch.autograd.grad(y.sum(), head.weight) for y in (parent(x), head(model(x)))]
    agree(*gradients)


@pytest.mark.parametrize("speed_up", [tp.freeze, lambda x: torch.compile(x, backend="eager")])
def test_inside_a_frozen_or_compiled_model(device, speed_up):
    model = network(device)
    inner = tp.freeze(model)
    inner.register_forward_hook(lambda _, args, y: y + 1)
    parent = speed_up(nn.Sequential(nn.Tanh(), inner, nn.Tanh()).eval())
    for x in (images(device), images(device)):
        agree(parent(x), (model(x.tanh()) + 1).tanh())


class Doubles(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * 2


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)


def padding(x):
    return torch.arange(5, device=x.device) >= 3 + (x[:, :1, 0] > 0)


# Each takes [2, 5, 8].
PARTS = {
    "compiled": lambda: torch.compile(nn.Linear(8, 3), backend="eager"),
    "scripted": lambda: torch.jit.script(nn.Sequential(nn.Linear(8, 3), nn.ReLU(True)).eval()),
    "weight_norm": lambda: nn.utils.weight_norm(nn.Conv1d(5, 3, 3)),
    "parametrised": lambda: parametrizations.weight_norm(nn.Linear(8, 3)),
    "spectral_norm": lambda: parametrizations.spectral_norm(nn.Linear(8, 3)),
    "function": lambda: Calls(Doubles.apply),
    "inference_mode": lambda: Calls(torch.inference_mode()(lambda x: (x + 1)[0].mul_(2))),
    "lstm": lambda: nn.LSTM(8, 4, 2, bidirectional=True),
    "rnn": lambda: nn.RNN(8, 4, nonlinearity="relu"),
    "gru": lambda: nn.GRU(8, 4, batch_first=True),
    "cell": lambda: Calls(lambda cell, x: cell(x[0]), nn.GRUCell(8, 4)),
    "attention": lambda: Calls(lambda m, x: m(x, x, x), nn.MultiheadAttention(8, 2, 0.1)),
    "encoder": encoder,
    "padded_encoder": lambda: Calls(
        lambda m, x: m(x, src_key_padding_mask=padding(x))[:, :3], encoder()
    ),
    "instance_norm": lambda: nn.InstanceNorm1d(5, affine=True, track_running_stats=True),
    "accelerated": lambda: Calls(
        lambda m, x: m(x[None]),
        tp.accelerate(nn.Sequential(nn.InstanceNorm2d(2), nn.ReLU(), nn.BatchNorm2d(2)).eval()),
    ),
}


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*nested tensors")
@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[needs_torchscript] * (x == "scripted")) for x in PARTS]
)
def test_parts_of_every_kind(device, name):
    model = nn.Sequential(PARTS[name]()).eval().to(device)
    fast = tp.freeze(model)
    for x in torch.randn(2, 2, 5, 8, device=device):
        with torch.no_grad():
            agree(fast(x), model(x))


@pytest.mark.parametrize("batch", [1, 3])
def test_an_lstm_that_onednn_does_not_run(device, batch):
    model = nn.LSTM(8, 6, 2, bidirectional=True).to(device, torch.float64).eval()
    x = torch.randn(5, batch, 8, dtype=torch.float64, device=device)
    agree(tp.freeze(model)(x), model(x))


def boxes(x):
    return F.pad(x.view(-1, 4).abs() + 0.1, (0, 1))


# Each takes two of [1, 4, 8, 8].
OPERATORS = {
    "pyramid": lambda a, b: tp.FlowPyramid(a, b, 2, 1)(a[:, :2] + 3),
    "stereo_pyramid": lambda a, b: tp.StereoPyramid(a, b, 2, 1)(a[:, :1] + 3),
    "correlation": lambda a, b: tp.correlation(a, b, 1, 3),
    "cost_volume": lambda a, b: tp.groupwise_cost_volume(a, b, 3, 2),
    "warp": lambda a, b: tp.warp(a, b[:, :2]),
    "upsample": lambda a, b: tp.convex_upsample(a[:, :2], b.repeat(1, 9, 1, 1)),
    "voxelize": lambda a, b: tp.voxelize(
        a.view(-1, 4), (1, 1, 4), (-2, -2, -2, 2, 2, 2), 3, 20, padded=True
    ),
    "nms": lambda a, b: tp.nms_bev(boxes(a), b[0, 0].flatten(), 0.3, padded=True),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_our_operators(device, name):
    fast = tp.freeze(Calls(OPERATORS[name]))
    for a, b in torch.randn(2, 2, 1, 4, 8, 8, device=device):
        agree(fast(a, b), OPERATORS[name](a, b))


def test_a_drop_in(device):
    from torch_percept.compat.spatial_correlation_sampler import SpatialCorrelationSampler

    model = SpatialCorrelationSampler(patch_size=3).eval()
    a, b = images(device), images(device)
    agree(tp.freeze(model)(a, b), model(a, b))


def test_threads_and_streams_at_once(device):
    model = network(device)
    fast, inputs = tp.freeze(model), [images(device, 6 + i % 2) for i in range(4)]
    expected = [model(x) for x in inputs]
    if device == "cuda":
        fast(inputs[0]), fast(inputs[1])  # a capture and another thread's wait exclude each other
        torch.cuda.synchronize()

    def work(x):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            return [fast(x) for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, inputs))
    if device == "cuda":
        torch.cuda.synchronize()
    agree(results, [[y] * 20 for y in expected])


@pytest.mark.cuda
def test_it_runs_on_the_callers_stream():
    model, x = network("cuda"), images("cuda")
    fast = tp.freeze(model)
    fast(images("cuda"))
    agree(on_a_busy_stream(lambda late: fast(*late), [x]), model(x))


def reserved():
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


@pytest.mark.cuda
def test_signatures_share_their_memory_and_give_it_back():
    size = 1 << 28  # bytes, of the value between the two operators
    model = Calls(lambda x: x.expand(size // 4 // 4096, -1).cumsum(0).amax(0))
    x = torch.rand(4096, device="cuda")
    tp.freeze(model)(x[:8])
    before, fast = reserved(), tp.freeze(model)
    fast(x)
    for_one = reserved() - before
    assert for_one >= size
    for count in range(4095, 4095 - MOST_SIGNATURES - 2, -1):
        assert_close(fast(x[:count]), model(x[:count]), rtol=1e-3, atol=0)
    assert reserved() - before < for_one + size // 2
    del fast
    assert reserved() - before < size // 4


@pytest.mark.cuda
def test_inside_the_callers_own_graph():
    model, x = network("cuda"), images("cuda")
    fast, graph, stream = tp.freeze(model), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    model(x), fast(x)
    with torch.cuda.graph(graph, stream=stream):
        y = fast(x)
    fast.double()  # its programs go, but the graph reads their weights
    litter = [torch.full((128,), torch.nan, device="cuda") for _ in range(1000)]
    x.copy_(images("cuda"))
    graph.replay()
    agree(y, model(x))
    del litter


@pytest.mark.cuda
def test_it_outlives_the_workspaces_that_pytorch_frees():
    """torch.compile frees them to record a graph. A product this large uses its workspace."""
    model = nn.Linear(256, 576).cuda().half().eval()
    x = torch.randn(32400, 256, device="cuda", dtype=torch.float16)
    fast, other = tp.freeze(model), tp.freeze(model)
    expected = fast(x)
    other(x)
    del other
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    bystanders = [torch.ones(8 << 20, device="cuda") for _ in range(4)]
    assert torch.equal(fast(x), expected)
    assert all(each.min() == 1 == each.max() for each in bystanders)


@pytest.mark.cuda
def test_an_operator_that_waits_for_the_gpu():
    lines = []
    fast = tp.freeze(Calls(lambda x: torch.linalg.inv(x + 1) * 2), report=lines.append)
    for x in torch.rand(2, 3, 3, device="cuda") + 4 * torch.eye(3, device="cuda"):
        agree(fast(x), torch.linalg.inv(x + 1) * 2)
    assert any("not captured" in line for line in lines)


@pytest.mark.cuda
@pytest.mark.parametrize("sizes", [(), (3,)])
def test_inputs_on_the_cpu_and_the_gpu(sizes):
    model = Calls(lambda x, scale: x * (scale.to(x.device) if scale.dim() else scale))
    fast = tp.freeze(model)
    for _ in range(2):
        x, scale = torch.randn(3, device="cuda"), torch.randn(sizes)
        assert_close(fast(x, scale), model(x, scale))
