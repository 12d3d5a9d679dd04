"""What accelerate makes of a forward method: the same values, with what is provable fused."""

import importlib.util
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_percept as tp
from support import assert_close
from support.models import calls_of, randomized, with_twin

HEADER = """
import contextlib
import torch
import torch.nn.functional as F
from torch import nn

class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.other = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1, bias=False)
        self.bn, self.gn, self.inst = nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.InstanceNorm2d(4)
        self.relu, self.leaky, self.same = nn.ReLU(True), nn.LeakyReLU(0.3), nn.Identity()
        self.block = nn.Sequential(nn.Conv2d(4, 4, 1), nn.InstanceNorm2d(4, affine=True), nn.SiLU())
        self.kept, self.calls = torch.zeros(()), 0

    def forward(self, x):
        return x.flip(0)

    def helper(self, x):
        return self.relu(self.bn(x))

class Model(Base):
    def forward(self, x, scale=2, *, shift=1):
"""


@pytest.fixture
def model_of(tmp_path):
    def load(body):
        path = tmp_path / f"model{len(list(tmp_path.iterdir()))}.py"
        lines = "".join(f"        {line}\n" for line in body.split(";"))
        path.write_text(HEADER + lines, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return randomized(module.Model()).double().eval()

    return load


def outcome(model, x):
    """The result, and all that the call may have changed."""
    x = x.clone()
    with torch.no_grad():
        return model(x), x, model.kept, torch.tensor(float(model.calls))


def input_gradient(model, x):
    leaf = x.clone().requires_grad_()
    return torch.autograd.grad(model(leaf.clone()).sin().sum(), leaf)[0]


def assert_same(theirs, ours, x):
    for actual, expected in zip(outcome(ours, x), outcome(theirs, x), strict=True):
        torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("body", "loose"),
    [
        ("return self.relu(self.bn(self.conv(x)))", ""),
        ("y = self.gn(x);y = F.leaky_relu(y, 0.2, inplace=True);return y", ""),
        ("y = self.inst(x);z = torch.relu(y);return z * scale + shift", "add"),
        ("return F.silu(x + self.bn(x))", ""),
        ("y = self.block(x);x = self.same(x);return self.relu(x + y)", ""),
        ("y = self.bn(self.conv(x));if self.other:; x = self.other(x);y += x;return F.relu(y)", ""),
        ("for _ in range(3):; x = self.gn(x); x = self.relu(x);return x", ""),
        ("self.calls += 1;if x.sum() != 0:; return self.helper(x);return x", ""),
        ("return self.relu(self.bn(super().forward(x)))", ""),
        # What one kernel cannot do.
        ("return self.relu(self.relu(self.bn(x)) + x)", "add relu"),
        ("return F.leaky_relu(self.leaky(self.gn(x)) + x)", "leaky_relu"),
        ("return self.relu(self.bn(x) + x[:1])", "add relu"),
        ("return self.relu(self.bn(x) + x.float())", "add relu"),
        ("return self.relu(self.bn(x) + 1)", "add relu"),
        # Values with another user.
        ("y = self.bn(x);z = self.leaky(y);return y * z", "leaky_relu"),
        ("y = self.bn(x);z = self.relu(y);return y * z", "relu"),
        ("y = self.kept = self.bn(x);y = self.relu(y);return y", "relu"),
        ("y = self.bn(self.conv(x));self.kept = y;y += x;return y", "add"),
        ("y = self.bn(x);peek = lambda: y;z = self.leaky(y);return z * peek()", "leaky_relu"),
        (
            "y = self.bn(x);z = self.leaky(y);return z * locals()['y']",
            "native_batch_norm leaky_relu",
        ),
        ("y = self.bn(self.conv(x));return y + y", "add"),
        ("x += self.bn(x);return x", "add"),
        ("y = self.same(x);y += self.gn(x);return y", "add"),
        # What runs between a norm and its addition.
        ("y = self.bn(x);x = self.relu(x);return y + x", "relu add"),
        ("return self.bn(x) + self.relu(x)", "relu add"),
        ("y = self.bn(self.conv(x));self.bn.bias.mul_(2);return y + x", "add"),
        (
            "for _ in range(2):; y = self.bn(self.conv(x)); if scale:;  break; y = y + x;return y",
            "",
        ),
        (
            "with contextlib.suppress(TypeError):; x = self.gn(x); x = self.calls(x);return x",
            "native_group_norm",
        ),
    ],
)
def test_the_same_outcome_with_only_these_left(model_of, body, loose):
    theirs, ours = with_twin(model_of(body))
    x = torch.randn(2, 4, 3, 5, dtype=torch.float64)
    assert_same(theirs, ours, x)
    assert calls_of(ours, x).loose == loose.split()


@pytest.mark.parametrize("seed", range(60))
def test_drawn_programs(model_of, seed):
    draw = random.Random(seed)
    steps = ["conv", "other", "bn", "gn", "inst", "relu", "relu", "leaky", "same", "block"]

    def value(depth):
        if depth == 0 or draw.random() < 0.2:
            return draw.choice("xyz")
        if draw.random() < 0.25:
            return f"({value(depth - 1)} + {value(depth - 1)})"
        return f"self.{draw.choice(steps)}({value(depth - 1)})"

    def statement():
        target = draw.choice(["x =", "y =", "y =", "z =", "y +=", "z +=", "self.kept ="])
        opening = draw.choice(["", "", "", "if scale:; ", "for _ in range(2):; "])
        return f"{opening}{target} {value(draw.randint(1, 3))}"

    body = ["y = x * 2", "z = x.flip(3)", *(statement() for _ in range(7)), f"return {value(3)}"]
    theirs, ours = with_twin(model_of(";".join(body)).train(draw.random() < 0.2))
    x = torch.randn(2, 4, 3, 5, dtype=torch.float64)
    assert_same(theirs, ours, x)
    try:
        expected = input_gradient(theirs, x)
    except RuntimeError:  # it overwrites what its own gradient needs
        return
    torch.testing.assert_close(input_gradient(ours, x), expected, rtol=1e-7, atol=1e-7)


def test_a_residual_may_be_overwritten_before_the_backward_pass(model_of):
    twins = with_twin(model_of("z = x * 2;y = self.relu(self.bn(x) + z);z += 1;return y * z"))
    x = torch.randn(2, 4, 3, 5, dtype=torch.float64)
    assert_close(*(input_gradient(model, x) for model in twins))


def test_a_class_that_must_be_the_last_in_line_is_left(model_of):
    theirs, ours = with_twin(model_of("return self.bn(super(type(self), self).forward(x))"))
    assert_same(theirs, ours, torch.randn(2, 4, 3, 5, dtype=torch.float64))


def test_arguments_and_line_numbers_stay(model_of):
    ours = tp.accelerate(model_of("y = self.relu(self.bn(x));return y * scale + shift"))
    x = torch.randn(2, 4, 3, 5, dtype=torch.float64)
    assert_close(ours(x, 3, shift=0), (ours(x) - 1) * 1.5)
    with pytest.raises(TypeError) as caught:
        ours(x, None)
    assert any("return y * scale + shift" in str(entry.statement) for entry in caught.traceback[1:])


def test_a_file_that_has_changed_since_is_not_believed(model_of, tmp_path):
    model, x = model_of("return self.relu(self.bn(x))"), torch.randn(2, 4, 3, 5).double()
    (path,) = tmp_path.glob("*.py")
    path.write_text(path.read_text().replace("self.relu(self", "self.leaky(self"))
    assert_close(tp.accelerate(model)(x), F.relu(model.bn(x)))
    assert calls_of(model, x).fused == 0


def test_code_without_source_is_left_and_its_children_are_not():
    scope = {}
    exec(f"{HEADER}        return self.relu(self.bn(self.block(x)))", scope)
    ours = tp.accelerate(scope["Model"]().eval())
    assert calls_of(ours, torch.randn(2, 4, 3, 5)).loose == ["native_batch_norm", "relu"]


def test_a_class_that_registers_its_subclasses_is_left():
    class Registered(nn.Sequential):
        def __init_subclass__(cls):
            raise AssertionError

    assert type(tp.accelerate(Registered(nn.GroupNorm(2, 4), nn.ReLU()))) is Registered
