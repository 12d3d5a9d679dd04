import random

import pytest
import torch
import torch.nn.functional as F

from support import assert_close
from torch_percept._freeze.device import thin

OPERATOR = torch.ops.percept._thin_convolution

TYPES = [torch.float16, torch.bfloat16, torch.float32]
ACTIVATIONS = {
    "none": lambda z: z,
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky_relu": F.leaky_relu,
    "silu": F.silu,
}
# The inputs, the outputs and the groups.
KINDS = {"few outputs": (64, 2, 1), "few inputs": (3, 40, 1), "depthwise": (40, 40, 40)}


def slice_of_nans(shape, like, margin):
    """A channels-last map, and the wider one in whose middle it is."""
    n, c, h, w = shape
    whole = like.new_full((n, h, w, c + 2 * margin), torch.nan).permute(0, 3, 1, 2)
    return whole[:, margin : margin + c], whole


def convolve(x, weight, bias, stride, padding, groups, activation="none", margin=0):
    """Our result, and PyTorch's in float64."""
    exact = [None if each is None else each.cpu().double() for each in (x, weight, bias)]
    expected = ACTIVATIONS[activation](F.conv2d(*exact, stride, padding, 1, groups))
    out, whole = slice_of_nans(expected.shape, x, margin)
    packed = thin.pack(weight, groups)
    OPERATOR(x, packed, bias, stride, padding, groups, activation, 0.01, out)
    assert whole.isnan().sum() - out.isnan().sum() == whole.numel() - out.numel()
    return out.cpu(), expected


def draw_channels(draw, kind):
    few, many = draw.randint(1, 8), 8 * draw.randint(2, 40) + draw.choice([0, 0, 0, 3])
    if kind == "depthwise":
        return many, many, many
    return (many, few, 1) if kind == "few outputs" else (few, many, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_random_shapes_and_slices(backend, kind):
    for seed in range(24):
        draw = random.Random(f"{kind}{seed}")
        torch.manual_seed(seed)
        inputs, outputs, groups = draw_channels(draw, kind)
        window, stride = [draw.choice([1, 3, 3, 5, 7])] * 2, [draw.choice([1, 1, 2])] * 2
        if seed % 8 == 7:
            window[1], stride[0] = draw.randint(1, 9), draw.randint(1, 4)
        padding = [draw.choice([side // 2, side // 2, 0, side]) for side in window]
        size = [draw.randint(side, most) for side, most in zip(window, (19, 41), strict=True)]
        x = torch.randn(draw.randint(1, 2), inputs, *size).to(backend, TYPES[seed % 3])
        if (margin := draw.choice([None, 0, 0, 8, 8, 3])) is not None:
            x = slice_of_nans(x.shape, x, margin)[0].copy_(x)
        weight = torch.randn(outputs, inputs // groups, *window).to(x)
        bias = draw.choice([None, torch.randn(outputs).to(x), torch.randn(outputs).to(backend)])
        options = draw.choice(list(ACTIVATIONS)), draw.choice([0, 8, 1])
        assert_close(*convolve(x, weight, bias, stride, padding, groups, *options))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("activation", ["none", "relu6"])
def test_nan_and_infinity_reach_only_their_windows(backend, kind, activation):
    inputs, outputs, groups = KINDS[kind]
    x = torch.randn(2, 20, 37, inputs).to(backend, torch.float16).permute(0, 3, 1, 2)
    x[0, 0, 0, 0] = x[1, -1, 8, 32] = torch.nan
    x[0, 1, 12, 15], x[1, 2, 19, 3] = torch.inf, -torch.inf
    weight = torch.randn(outputs, inputs // groups, 5, 5).to(x)
    out, expected = convolve(x, weight, None, (1, 1), (2, 2), groups, activation)
    assert 0 < expected.isnan().sum() < expected.numel() / 10
    assert torch.equal(out.isnan(), expected.isnan())
    assert torch.equal(out.isposinf(), expected.isposinf())
    assert_close(out.nan_to_num(0, 0, 0), expected.nan_to_num(0, 0, 0))


@pytest.mark.parametrize("kind", KINDS)
def test_sums_are_float32(device, kind):
    """In float16 the ones would vanish beside 2048."""
    inputs, outputs, groups = KINDS[kind]
    x = torch.ones(1, inputs, 3, 3, dtype=torch.float16, device=device)
    x[:, :, 0, 0], x[:, :, 2, 2] = 2048, -2048
    weight = x.new_ones(outputs, inputs // groups, 3, 3)
    out, _ = convolve(x, weight, None, (1, 1), (0, 0), groups)
    assert (out == 7 * inputs // groups).all()


def test_the_input_and_the_result_share_a_buffer(device):
    buffer = torch.randn(1, 9, 20, 40, device=device).half().permute(0, 3, 1, 2)
    x, out, weight = buffer[:, :32], buffer[:, 38:], torch.randn(2, 32, 3, 3).to(buffer)
    expected = F.leaky_relu(F.conv2d(x.cpu().double(), weight.cpu().double(), padding=1), 0.2)
    OPERATOR(x, weight, None, (1, 1), (1, 1), 1, "leaky_relu", 0.2, out)
    assert_close(out, expected)


def call(device="cpu", batch=1, **changes):
    arguments = {
        "input": torch.ones(batch, 16, 5, 6, device=device),
        "weight": torch.ones(2, 16, 3, 3, device=device),
        "bias": None,
        "stride": (1, 1),
        "padding": (1, 1),
        "groups": 1,
        "activation": "none",
        "negative_slope": 0.01,
        "out": torch.empty(batch, 5, 6, 2, device=device).permute(0, 3, 1, 2),
    }
    return OPERATOR(**arguments | changes)


def test_there_is_nothing_to_do_without_data(device):
    assert call(device, batch=0) is None
    assert call("meta") is None


SHARED = torch.ones(1, 5, 6, 16).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input": torch.ones(16, 5, 6)}, r"input must be \[N, C, H, W\]"),
        ({"input": torch.ones(1, 16, 5, 6).double()}, "float16, bfloat16 or float32"),
        ({"weight": torch.ones(2, 16, 3, 3).half()}, "weight"),
        ({"weight": torch.ones(9, 16, 3, 3)}, "at most 8 inputs or outputs"),
        ({"weight": torch.ones(2, 8, 3, 3), "groups": 2}, "must be depthwise"),
        ({"weight": torch.ones(2, 15, 3, 3)}, "the inputs of a group"),
        ({"weight": torch.ones(2, 16, 9, 9)}, "must fit"),
        ({"bias": torch.ones(3)}, "one value for each output"),
        ({"stride": (0, 1)}, "stride"),
        ({"padding": (1, -1)}, "padding"),
        ({"stride": (2, 2)}, "out must"),
        ({"activation": "gelu"}, "activation"),
        ({"out": torch.empty(1, 2, 5, 6)}, "channels-last"),
        ({"out": torch.empty(1, 2, 1, 1).expand(1, 2, 5, 6)}, "repeat"),
        ({"input": SHARED, "out": SHARED[:, :2]}, "out .* input"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call(**changes)


@pytest.mark.parametrize(
    ("weight", "stride", "groups", "devices"),
    [
        ((2, 256, 3, 3), 1, 1, ("cpu", "cuda")),
        ((64, 3, 7, 7), 2, 1, ("cuda",)),
        ((96, 1, 7, 7), 1, 96, ("cuda",)),
        ((64, 64, 3, 3), 1, 1, ()),
        ((2, 256, 3, 3), 2, 1, ()),
        ((192, 1, 3, 3), 1, 96, ()),
        ((8, 4, 3, 3), 1, 8, ()),
    ],
    ids=str,
)
def test_what_suits_is_served(device, weight, stride, groups, devices):
    if device == "cuda" and torch.cuda.get_device_capability() < (8, 0) and groups == 1:
        devices = ()
    weight = torch.randn(weight).to(device, torch.float16 if device == "cuda" else torch.float32)
    x = torch.randn(1, weight.shape[1] * groups, 9, 11).to(weight)
    geometry = (stride, stride), (1, 1), groups
    assert not thin.suits(x.double(), weight.double(), *geometry)
    assert thin.suits(x, weight, *geometry) == (device in devices)
    if device in devices:
        assert_close(*convolve(x, weight, None, *geometry))
