"""_pointwise against the same steps in plain PyTorch, in float64."""

import math
import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from torch_percept._freeze.device import steps as limits
from torch_percept._freeze.device.steps import BINARY, UNARY, Input, Saved, Step, encode
from torch_percept._loader import ops

TYPES = [torch.float32, torch.float16, torch.bfloat16]
FUNCTIONS = {
    "load": lambda x, y: y,
    "add": torch.add,
    "subtract": torch.sub,
    "subtract_from": lambda x, y: y - x,
    "multiply": torch.mul,
    "divide": torch.div,
    "divide_into": lambda x, y: y / x,
    "minimum": torch.minimum,
    "maximum": torch.maximum,
    "leaky_relu": lambda x, y: torch.where(x > 0, x, x * y),
    "negate": torch.neg,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    **{
        name: getattr(torch, name)
        for name in ["abs", "relu", "sigmoid", "tanh", "exp", "log", "sqrt"]
    },
}
UNBOUNDED = ("divide", "divide_into", "exp", "log", "sqrt")  # in how they magnify errors
COPY = [Step("load", Input(0))]


def run(outs, inputs, *chains):
    ops._pointwise(outs, inputs, *encode(chains))


def evaluate(chain, inputs):
    """The result, and a bound on the terms that went into it, by which its errors scale."""
    value = bound = None
    saved = {}
    for name, operand in chain:
        if name == "save":
            saved[operand.slot] = value, bound
        elif operand is None:
            value, bound = FUNCTIONS[name](value), bound + 1
        else:
            if isinstance(operand, Saved):
                other, its_bound = saved[operand.slot]
            else:
                other = (
                    inputs[operand.index] if isinstance(operand, Input) else torch.tensor(operand)
                )
                other = other.cpu().double()
                its_bound = other.abs()
            value = FUNCTIONS[name](value, other)
            if name == "load":
                bound = its_bound
            elif name in ("multiply", "leaky_relu"):
                bound = bound * (its_bound + 1)
            else:
                bound = bound + its_bound
    return value, bound


def check(outs, inputs, *chains):
    expected = [evaluate(chain, inputs) for chain in chains]
    run(outs, inputs, *chains)
    for out, (value, bound), chain in zip(outs, expected, chains, strict=True):
        error = (out.cpu().double() - value).abs()
        step_error = 4e-7 if out.dtype == torch.float32 else 5e-4
        allowed = torch.finfo(out.dtype).eps * (value.abs() + 1e-4) + step_error * bound
        assert (error <= allowed).all(), (chain, out.shape, out.stride(), out.dtype)


def strewn(rng, shape, device, order=None):
    """A random view of that shape, and the tensor that it is a part of."""
    order = order or rng.sample(range(len(shape)), len(shape))
    cuts = [(0, 1, 0)] * len(shape)
    if shape and rng.random() < 0.6:
        cuts[-1] = rng.choice([(8, 1, -shape[order[-1]] % 8), (0, 1, 8), (1, 1, 2), (0, 2, 0)])
        cuts[0] = rng.choice([cuts[0], (1, 1, 0)])
    sizes = [
        before + shape[dim] * step + after
        for dim, (before, step, after) in zip(order, cuts, strict=True)
    ]
    whole = torch.randn(sizes).to(device, rng.choice(TYPES))
    part = whole[
        tuple(slice(a, a + shape[dim] * n, n) for dim, (a, n, _) in zip(order, cuts, strict=True))
    ]
    return part.permute([order.index(dim) for dim in range(len(shape))]), whole


def random_chain(rng, inputs):
    tame = [name for name in (*BINARY, *UNARY) if name not in UNBOUNDED]
    chain, operands = [], [*inputs, *inputs, rng.uniform(-1, 1)]
    for name in ["load", *rng.choices([*tame, "load", "save", "save"], k=rng.randrange(10))]:
        if name == "save":
            operands.append(Saved(rng.randrange(limits.MAX_SAVED)))
        operand = operands[-1] if name == "save" else rng.choice(operands)
        chain.append(Step(name, None if name in UNARY else operand))
    return chain


def test_random_chains_in_random_layouts(backend):
    for seed in range(150):
        rng = random.Random(seed)
        outs, wholes, inputs, chains = [], [], [], []
        for _ in range(rng.choice([1, 1, 2, 3, limits.MAX_CHAINS])):
            shape = [rng.choice([1, 2, 3]) for _ in range(rng.randint(0, limits.MAX_DIMS))]
            for dim in rng.sample(range(len(shape)), min(2, len(shape))):
                shape[dim] = rng.choice([1, 2, 5, 8, 16, 30, 48, 67])
            order = rng.sample(range(len(shape)), len(shape))
            out, whole = strewn(rng, shape, backend, order)
            first = len(inputs)
            for _ in range(rng.randint(0, limits.MAX_INPUTS)):
                kind = rng.choice(["alike", "alike", "turned", "broadcast", "in place"])
                sizes = [rng.choice([1, size]) for size in shape[rng.randint(0, len(shape)) :]]
                like = {"alike": (shape, backend, order), "turned": (shape, backend)}
                made = strewn(rng, *like.get(kind, (sizes, backend)))[0]
                inputs.append(out if kind == "in place" else made)
            chains.append(random_chain(rng, [Input(i) for i in range(first, len(inputs))]))
            outs.append(out), wholes.append(whole)
        before = [whole.clone() for whole in wholes]
        check(outs, inputs, *chains)
        for out, whole, old in zip(outs, wholes, before, strict=True):
            old.as_strided(out.shape, out.stride(), out.storage_offset()).copy_(out)
            assert torch.equal(whole, old), f"seed {seed} wrote beside its out"


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", [*BINARY, *UNARY])
def test_each_step_over_the_whole_range(name, dtype, backend):
    special = torch.tensor([0, 1e-40, 1e-30, 1e-6, 88.5, 100, 1e30, 3e38, math.inf, math.nan])
    x = torch.cat([special, -special, torch.linspace(-12, 12, 4001), torch.logspace(-5, 2, 200)])
    if name in BINARY:
        x = x[torch.cat([torch.arange(20), torch.arange(20, len(x), 200)])]
    elif name == "gelu":
        x = x[x != -math.inf]  # PyTorch's is NaN, and ours the limit
    y = x[:, None]
    chain = [*COPY, Step(name, Input(1) if name in BINARY else None)]
    expected = evaluate(chain, [x, y])[0].to(dtype)
    out = torch.empty_like(expected, device=backend)
    run([out], [x.to(backend), y.to(backend)], chain)
    # As in PyTorch, the tails that fall towards 0 are good to an absolute error.
    has_tail = name in ("gelu", "gelu_tanh", "silu", "sigmoid")
    atol = 2e-7 if has_tail else torch.finfo(dtype).smallest_normal * 1e-3
    rtol = {torch.float32: 6e-7, torch.float16: 1.5e-3, torch.bfloat16: 8e-3}[dtype]
    torch.testing.assert_close(out.cpu(), expected, rtol=rtol, atol=atol, equal_nan=True)


def channels_last(*shape, device, dtype=torch.float16):
    return torch.randn(shape).to(device, dtype, memory_format=torch.channels_last)


def test_a_recurrent_unit_in_place(backend):
    zr, q, hx = (channels_last(2, c, 23, 37, device=backend) for c in (64, 32, 96))
    h, bias = hx[:, :32], torch.randn(32, 1, 1, device=backend)
    gate = [Step("load", Input(0)), Step("add", Input(3)), Step("sigmoid"), Step("save", Saved(0))]
    kept = [Step("subtract_from", 1.0), Step("multiply", Input(2)), Step("save", Saved(2))]
    new = [Step("load", Input(1)), Step("tanh"), Step("multiply", Saved(0)), Step("add", Saved(2))]
    check([h], [zr[:, :32], q, h, bias], gate + kept + new)


def test_cat_of_slices_that_end_within_a_vector(backend):
    out = channels_last(1, 256, 11, 29, device=backend)
    wide = channels_last(1, 256, 11, 29, device=backend)
    parts = [wide[:, 128:], wide[:, :126], torch.randn(1, 2, 11, 29, device=backend)]
    run(out.split([128, 126, 2], 1), parts, *([Step("load", Input(i))] for i in range(3)))
    assert torch.equal(out, torch.cat(parts, 1).half())


@pytest.mark.parametrize("channels", [2, 3, 24, 130])
@pytest.mark.parametrize("to_planes", [False, True])
def test_changes_of_layout(channels, to_planes, backend):
    planes = torch.randn(2, channels, 40, 52, device=backend)
    pixels = channels_last(*planes.shape, device=backend)
    source, target = (pixels, planes) if to_planes else (planes, pixels)
    run([target], [source], COPY)
    assert torch.equal(target, source.to(target.dtype))
    check([target], [source], [*COPY, Step("multiply", 0.5)])


def test_the_limits_can_be_reached(backend):
    inputs = list(torch.randn(limits.MAX_INPUTS, *[2] * limits.MAX_DIMS, device=backend))
    inputs = [x.transpose(0, i) for i, x in enumerate(inputs)]
    chain = COPY + [Step("save", Saved(slot)) for slot in range(limits.MAX_SAVED)]
    while len(chain) < limits.MAX_STEPS:
        chain.append(Step("add", Input(len(chain) % limits.MAX_INPUTS)))
    outs = [torch.empty_like(inputs[0]) for _ in range(limits.MAX_CHAINS)]
    check(outs, inputs, *[chain] * limits.MAX_CHAINS)


def test_an_empty_out_leaves_the_other_chains(device):
    outs = [torch.empty(0, 3, device=device), torch.empty(3, device=device)]
    run(outs, [torch.ones(3, device=device)], COPY, [Step("load", 2.0)])
    assert outs[1].tolist() == [2, 2, 2]


def test_meta_tensors_are_checked_and_left():
    x = torch.empty(4, device="meta")
    run([x], [x], COPY)
    with pytest.raises(RuntimeError, match="float32, got Long"):
        run([x], [x.long()], COPY)


X, OUT = torch.zeros(2, 8), torch.zeros(2, 8)
MANY = limits.MAX_INPUTS + 1
REFUSED = [
    ("outs must be float16, bfloat16 or float32, got Double", [OUT.double()], [X], [COPY]),
    ("inputs must be float16, bfloat16 or float32, got Bool", [OUT], [X.bool()], [COPY]),
    ("at most 6 dimensions", [torch.zeros([1] * (limits.MAX_DIMS + 1))], [X], [COPY]),
    ("does not broadcast", [OUT], [X[:, :3]], [COPY]),
    ("does not broadcast", [OUT[0]], [X], [COPY]),
    ("must not repeat an element", [OUT[:1].expand(2, 8)], [X], [COPY]),
    ("partly overlaps an input", [OUT[:, 1:]], [OUT[:, :-1]], [COPY]),
    ("partly overlaps an input", [OUT], [OUT[0]], [COPY]),
    ("overlaps another out", [OUT, OUT], [X], [COPY] * 2),
    ("an input of another chain", [OUT, X], [X], [COPY] * 2),
    ("number of outs", list(torch.zeros(limits.MAX_CHAINS + 1, 2, 8)), [X], [COPY]),
    ("a chain that ends with store", [OUT], [X], []),
    ("steps go on", [OUT], [X], [COPY] * 2),
    ("must begin with load", [OUT], [X], [[Step("relu")]]),
    ("needs an operand", [OUT], [X], [[*COPY, Step("add")]]),
    ("takes no operand", [OUT], [X], [[*COPY, Step("relu", 1.0)]]),
    ("save needs a slot", [OUT], [X], [[*COPY, Step("save", Input(0))]]),
    ("a slot must", [OUT], [X], [[*COPY, Step("save", Saved(limits.MAX_SAVED))]]),
    ("read before it is saved", [OUT], [X], [[*COPY, Step("add", Saved(1))]]),
    ("an input's index", [OUT], [X], [[Step("load", Input(1))]]),
    ("at most 32 steps", [OUT], [X], [COPY * (limits.MAX_STEPS + 1)]),
    ("at most 6 inputs", [OUT], [X] * MANY, [[Step("load", Input(i)) for i in range(MANY)]]),
    ("meta", [OUT], [X.to("meta")], [COPY]),
]


@pytest.mark.parametrize(("message", "outs", "inputs", "chains"), REFUSED)
def test_bad_calls_are_refused(message, outs, inputs, chains):
    with pytest.raises(RuntimeError, match=f"_pointwise: .*{message}"):
        run(outs, inputs, *chains)


def test_python_names_every_step_of_the_library():
    steps, _ = encode([[*COPY, Step(UNARY[-1])]])
    steps[2] += 1
    with pytest.raises(RuntimeError, match="a step's code"):
        ops._pointwise([OUT], [X], steps, [])


@pytest.mark.cuda
def test_offsets_past_32_bits_are_refused_on_cuda():
    out = torch.empty(2**31 + 1, dtype=torch.float16, device="cuda")[:: 2**31]
    with pytest.raises(RuntimeError, match=r"_pointwise: .*2\^31"):
        run([out], [], [Step("load", 1.0)])


@pytest.mark.cuda
def test_a_large_cat_whose_chains_take_turns_on_cuda():
    parts = [channels_last(1, c, 271, 233, device="cuda") for c in (128, 126, 2)]
    out = channels_last(1, 256, 271, 233, device="cuda")
    run(out.split([128, 126, 2], 1), parts, *([Step("load", Input(i))] for i in range(3)))
    assert torch.equal(out, torch.cat(parts, 1))
