"""The steps for one device: kernels, layouts, chains, concatenations and streams."""

import random
from collections import Counter
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_percept as tp
from support import IS_LONG
from torch_percept._freeze.device import capture, lowering, streams


@pytest.fixture(autouse=True)
def _without_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), torch.no_grad():
        yield


@pytest.fixture
def lowered(monkeypatch):
    """The graph of launches of each signature that is frozen."""
    graphs, lower = [], lowering.Lowering.lower
    monkeypatch.setattr(
        lowering.Lowering, "lower", lambda *args: graphs.append(lower(*args)) or graphs[-1]
    )
    return graphs


def launches_of(graph):
    return Counter(x.node.target.__name__.partition(".")[0] for x in streams.schedule(graph))


class Of(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        self.eval()

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def check(model, *inputs, tolerance=1e-5):
    """Twice, since a replay must read the new inputs and leave the first results alone."""
    fast = tp.freeze(model)
    calls = [inputs, [x.flip(-1) if x.dim() else x for x in inputs]]
    for given, actual in [(each, fast(*each)) for each in calls]:
        expected = model(*given)
        pairs = (
            [(actual, expected)]
            if torch.is_tensor(expected)
            else zip(actual, expected, strict=True)
        )
        for ours, theirs in pairs:
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            assert (ours - theirs).double().norm() <= tolerance * theirs.double().norm()


def half_of(device):
    """A type, and a few of its roundings."""
    return (torch.float16, 4e-3) if device == "cuda" else (torch.bfloat16, 3e-2)


ELEMENTWISE = {
    "alpha": lambda a, b: (
        torch.add(a, b, alpha=3) - torch.sub(a, b, alpha=-2) * torch.rsub(a, 2, alpha=3)
    ),
    "ratios": lambda a, b: 2 / (b * b + 1) - a / (b.abs() + 1) + (a * a + 1).rsqrt(),
    "curves": lambda a, b: (-a).exp() + (b**2 + 1).log().sqrt() + a.tanh() * b.sigmoid(),
    "gelu": lambda a, b: F.gelu(a) - F.gelu(b, approximate="tanh") + F.silu(a),
    "clamps": lambda a, b: a.clamp(-0.5, 0.25) + b.clamp(max=0) + F.relu6(9 * a) + a.clamp_min(1),
    "hard": lambda a, b: F.hardswish(3 * a) + F.hardsigmoid(3 * b) + F.leaky_relu(a, 0.3),
    "pairs": lambda a, b: torch.minimum(a, b) - torch.maximum(2 * a, b) + a.lerp(b, b.sigmoid()),
    "shared": lambda a, b: (1 - (z := (a + b).sigmoid())) * a + z * (a - b).tanh() * z,
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_operators_are_one_launch(device, lowered, name):
    a, b = torch.randn(2, 2, 9, 7, 7, device=device)
    check(Of(ELEMENTWISE[name]), a, b.mT)
    assert launches_of(lowered[0]) == {"pointwise": 1}
    check(Of(ELEMENTWISE[name]), a, b[0, :, :1])


@pytest.mark.parametrize(
    "function",
    [
        lambda *x: sum(a * b for a, b in pairwise(x)),
        lambda x, *_: [x := (x * x + 0.1).tanh() for _ in range(400)][-1],
        lambda *x: (
            (y := [each.exp() for each in x[:5]]) and sum(y) * (y[0] * y[1] * y[2] * y[3] * y[4])
        ),
    ],
    ids=["inputs", "steps", "saved"],
)
def test_a_chain_beyond_the_kernels_limits_is_cut(device, function):
    check(Of(function), *torch.randn(11, 4, 33, device=device))


def test_a_rounding_on_purpose_stays(device):
    x = torch.randn(999, device=device)
    model = Of(lambda x: (3 * x).half().float() - 3 * x)
    assert torch.equal(tp.freeze(model)(x), model(x))


def test_nan_is_kept(device):
    model = Of(
        lambda a, b, x: b(a(x).relu()).relu().clamp(0, 1), nn.Conv2d(16, 16, 3), nn.Conv2d(16, 9, 1)
    )
    x = torch.randn(1, 16, 9, 9, device=device)
    x[0, 3, 4, 4] = torch.nan
    for is_half in (False, True):
        with torch.autocast(device, half_of(device)[0], is_half):
            assert torch.equal(tp.freeze(model.to(device))(x).isnan(), model(x).isnan())


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.z, self.r, self.q = (nn.Conv2d(48, 16, 3, padding=1) for _ in range(3))
        self.motion = nn.Conv2d(16, 14, 3, padding=1)

    def forward(self, h, context, flow, steps):
        for _ in range(steps):
            x = torch.cat([context, self.motion(h).relu(), flow], 1)
            z, r = (gate(torch.cat([h, x], 1)).sigmoid() for gate in (self.z, self.r))
            h = (1 - z) * h + z * self.q(torch.cat([r * h, x], 1)).tanh()
        return h


def test_an_update_of_a_recurrent_unit_is_three_convolutions_and_three_chains(device, lowered):
    unit = Gated().to(device)
    inputs = [torch.randn(2, channels, 9, 11, device=device) for channels in (16, 16, 2)]
    for steps in (3, 4):
        check(Of(lambda unit, *x, steps=steps: unit(*x, steps), unit), *inputs)
    assert launches_of(lowered[1]) - launches_of(lowered[0]) == {"convolve": 3, "pointwise": 3}


def test_a_concatenation_is_not_overwritten_while_a_part_is_needed(device):
    def forward(a, b, c, x, y):
        first, same = x.tanh(), y.exp()
        one = a(torch.cat([first, same], 1))
        two = b(torch.cat([one.sigmoid(), same], 1))
        whole = torch.cat([two.sigmoid(), same], 1)
        return c(whole), a(torch.cat([two.tanh(), same], 1)) * first, whole

    layers = [nn.Conv2d(12, 8, 3, padding=1) for _ in range(3)]
    check(
        Of(forward, *layers).to(device), *torch.randn(2, 12, 6, 6, device=device).split([8, 4], 1)
    )


@pytest.mark.parametrize(
    "resample",
    [
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.avg_pool2d(x, 3, 2, 1),
        lambda x: F.avg_pool2d(x, (3, 5), (2, 3), (1, 2), ceil_mode=True, count_include_pad=False),
        lambda x: F.interpolate(x, (20, 31), mode="bilinear", align_corners=True),
        lambda x: F.interpolate(x, scale_factor=(0.7, 2.3), mode="bilinear"),
        lambda x: F.interpolate(x, scale_factor=(1.7, 0.6)),
    ],
)
def test_resampling_writes_into_a_concatenation(device, lowered, resample):
    check(
        Of(lambda x, y: torch.cat([resample(x), resample(y)], 1)),
        *torch.randn(2, 2, 5, 11, 14, device=device),
    )
    assert launches_of(lowered[0]) == {"resample": 2}


@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize(
    "after", [nn.Identity(), nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2)], ids=str
)
def test_every_kind_of_layer(device, after, is_half):
    layers = [
        nn.Conv2d(3, 32, 7, 2, 3),
        nn.Conv2d(32, 32, 5, padding=2, groups=32),
        nn.Conv2d(32, 21, 3, padding=2, dilation=2, bias=False),
        nn.Conv2d(21, 13, (1, 5), padding=(0, 2)),
        nn.Conv2d(13, 18, 1),
        nn.Conv2d(18, 18, 3, groups=3),
        nn.ConvTranspose2d(18, 64, 4, 2, 1),
        nn.Conv2d(64, 2, 3, padding=1),
        nn.Unflatten(1, (1, 2)),
        nn.Conv3d(1, 5, 3, padding=1),
        nn.Flatten(2),
        nn.Conv1d(5, 6, 3, 7),
        nn.AdaptiveAvgPool1d(10),
        nn.Linear(10, 7, bias=False),
        nn.Linear(7, 24),
    ]
    for layer in layers:
        if hasattr(layer, "weight"):
            nn.init.kaiming_normal_(layer.weight)
    model = nn.Sequential(*(x for layer in layers for x in (layer, after))).to(device).eval()
    dtype, tolerance = half_of(device)
    with torch.autocast(device, dtype, is_half):
        check(
            model,
            torch.randn(2, 3, 27, 30, device=device),
            tolerance=tolerance if is_half else 1e-5,
        )


@pytest.mark.cuda
def test_a_residual_block_is_its_convolutions(lowered):
    def block(a, b, x):
        return (b(a(x).relu()) + x).relu()

    model = Of(block, *(nn.Conv2d(32, 32, 3, padding=1) for _ in range(2))).cuda().half()
    x = torch.randn(2, 32, 20, 20).cuda().half().to(memory_format=torch.channels_last)
    check(model, x, tolerance=2e-3)
    assert launches_of(lowered[0]) == {"convolve": 2}


def test_many_lookups_along_rows_read_stored_products(device, lowered):
    def forward(left, right, x):
        pyramid = tp.StereoPyramid(left, right, 3, 2)
        return torch.cat([pyramid(x + 1.5 * i) for i in range(4)], 1)

    for width, expected in [(21, "lookup_volume"), (200, "lookup_correlation")]:
        maps = torch.randn(2, 2, 16, 3, width, device=device)
        check(Of(forward), *maps, 25 * torch.rand(2, 2, 3, width, device=device) - 4)
        assert launches_of(lowered[-1])[expected] == 4


def _random_network(seed):
    """Steps on a pool of [2, C, 6, 6] tensors. Any may be read again, or returned."""
    draw, layers, steps, channels = random.Random(seed), [], [], [8, 3]

    def conv(i):
        size, count = draw.choice([1, 3]), draw.choice([2, 8, 13, 16])
        layers.append(nn.Conv2d(channels[i], count, size, padding=size // 2))
        k = len(layers) - 1
        return lambda x, layers: layers[k](x[i]), count

    def unary(i):
        function = draw.choice(
            [
                *(torch.relu, torch.tanh, torch.sigmoid, F.silu, torch.sin, lambda x: 1 - x / 2),
                lambda x: x.mT,
                lambda x: x.flip(1),
                lambda x: x.float(),
                lambda x: x.permute(0, 2, 3, 1).reshape(x.shape),
                lambda x: x.flatten(2).tanh().unflatten(2, (6, 6)),
                lambda x: x * x.mean((2, 3), keepdim=True).sigmoid(),
                lambda x: x[:, :, :1].exp2().expand_as(x),
                lambda x: F.avg_pool2d(x, 3, 1, 1),
                lambda x: torch.cat([x[..., 2:].tanh(), x[..., :2]], 3),
            ]
        )
        return lambda x, _: function(x[i]), channels[i]

    def binary(i):
        j = draw.choice([j for j, count in enumerate(channels) if count == channels[i]])
        function = draw.choice([torch.add, torch.sub, lambda a, b: a.tanh() * b, torch.maximum])
        return lambda x, _: function(x[i], x[j]), channels[i]

    def cat(i):
        parts = [i, *draw.choices(range(min(len(channels), 4)), k=draw.randint(1, 2))]
        return lambda x, _: torch.cat([x[j] for j in parts], 1), sum(channels[j] for j in parts)

    def cut(i):
        start = draw.randrange(channels[i])
        return lambda x, _: x[i][:, start:], channels[i] - start

    for _ in range(40):
        latest = max(len(channels) - 1 - int(draw.expovariate(0.7)), 0)
        step, count = draw.choice([conv, conv, unary, unary, binary, binary, cat, cut])(latest)
        steps.append(step)
        channels.append(count)
    returned = [-1, *draw.sample(range(len(channels)), 4)]

    def forward(*layers_and_inputs):
        *layers, a, b = layers_and_inputs
        pool = [a, b]
        for step in steps:
            pool.append(step(pool, layers))
        return [pool[i] for i in returned]

    return Of(forward, *layers)


@pytest.mark.parametrize("seed", range(200 if IS_LONG else 24))
def test_random_networks(device, seed):
    model, (dtype, tolerance) = _random_network(seed).to(device), half_of(device)
    a, b = (
        torch.randn(2, 8, 6, 6, device=device),
        torch.randn(2, 6, 6, 3, device=device).movedim(3, 1),
    )
    with torch.autocast(device, dtype, seed % 3 == 0):
        check(model, a, b, tolerance=1e-5 if seed % 3 else tolerance)


def _branches(*layers_and_input):
    *layers, x = layers_and_input
    for left, right in zip(layers[::2], layers[1::2], strict=True):
        x = left(left(x).tanh()) + right(x.sin()).tanh()
    return x


def test_independent_launches_take_different_streams(lowered):
    check(Of(_branches, nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1)), torch.randn(1, 8, 4, 4))
    on = {x.node.target.__name__: x.stream for x in streams.schedule(lowered[0])}
    assert on["sin.default"] != streams.schedule(lowered[0])[0].stream


@pytest.mark.cuda
def test_parallel_branches_neither_race_nor_hold_their_memory():
    model = Of(_branches, *(nn.Conv2d(32, 32, 3, padding=1) for _ in range(60))).cuda()
    x = torch.randn(4, 32, 256, 256, device="cuda")
    expected, fast = model(x), tp.freeze(model)
    torch.cuda.empty_cache()
    before, first = torch.cuda.memory_reserved(), fast(x)
    assert torch.cuda.memory_reserved() - before < 24 * x.nbytes  # of 150 results
    torch.testing.assert_close(first, expected, rtol=1e-4, atol=1e-4)
    assert all(torch.equal(fast(x), first) for _ in range(5))


@pytest.mark.cuda
def test_an_error_during_the_capture_is_the_one_that_is_raised(monkeypatch):
    call = streams._call

    def failing(node, values):
        result = call(node, values)
        is_branch = torch.cuda.current_stream() != capture._gpu(x.device).streams[0]
        if torch.cuda.is_current_stream_capturing() and is_branch:
            raise torch.OutOfMemoryError
        return result

    model = Of(lambda a, b, x: (a(x), b(x + 1)), nn.Linear(64, 64), nn.Linear(64, 64)).cuda()
    fast, x = tp.freeze(model), torch.randn(8, 64, device="cuda")
    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(streams, "_call", failing)
        fast(x)
    torch.testing.assert_close(fast(x), model(x))
