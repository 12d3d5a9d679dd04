"""What a fixed graph cannot repeat is refused at its line, and what only looks like it is not."""

import copy
import functools
import itertools
import random
import re
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_percept as tp
from support import needs_torchscript
from torch_percept.compat import spatial_correlation_sampler

CALLS, IS_FIRST, LAST = 0, True, None
TABLE, SETTINGS, TOTAL = {}, SimpleNamespace(calls=0), torch.zeros(())
TICKS = itertools.count()


class Model(nn.Module):
    """With `body(self, x)` as its forward, and something of each kind to keep state in."""

    shared = 0

    def __init__(self, body):
        super().__init__()
        self.body, self.linear, self.norm = body, nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.register_buffer("steps", torch.tensor([2, 1, 3]))
        self.register_buffer("mean", torch.zeros(4))
        self.calls, self.last, self.history, self.table = 0, None, [], {}
        self.is_first, self.generator = True, np.random.default_rng(0)
        self.eval()

    def forward(self, x):
        return self.body(self, x)


def collector():
    cases = []
    return cases, lambda reason=None: lambda body: cases.append((body, reason)) or body


REFUSED, refused = collector()
ACCEPTED, accepted = collector()
DATA, DRAWS, STATE = "depends on the values", "draws random", "keeps state"
WRITES, KEPT = "writes to a tensor", "call before"


@refused(DATA)
def branch(self, x):
    y = self.linear(x)
    return y if y.sum() > 0 else -y  # here


@refused(DATA)
def loop(self, x):
    while x.norm() > 1:  # here
        x = x / 2
    return x


@refused(DATA)
def mask(self, x):
    return x[x > 0]  # here


@refused(DATA)
def size(self, x):
    return x[: x.argmax()]  # here


@refused(DATA)
def distinct(self, x):
    return x.unique()  # here


@refused(DATA)
def as_list(self, x):
    return x * x.tolist()[0][0]  # here


@refused(DATA)
def as_array(self, x):
    return torch.from_numpy(x.cpu().numpy() + 1)  # here


@refused(DATA)
def gathered(self, x):
    return torch.tensor([x.min(), x.max()])  # here


@refused(DATA)
def comparison(self, x):
    return x * torch.equal(x, x.abs())  # here


@refused(DATA)
def caught(self, x):
    try:
        return x * x.max().item()  # here
    except Exception:
        return x


@refused(DATA)
def unpadded(self, x):
    return tp.nms_bev(F.pad(x.abs(), (0, 1)), x[:, 0], 0.5)  # here


@refused(DRAWS)
def noise(self, x):
    return x + torch.randn_like(x)  # here


@refused(DRAWS)
def noise_in_place(self, x):
    return x + torch.empty_like(x).uniform_()  # here


@refused(DRAWS)
def dropout(self, x):
    return F.dropout(x, 0.5, training=True)  # here


@refused(DRAWS)
def python_draw(self, x):
    y = x + 1
    return y if random.random() < 2 else x  # here


@refused(DRAWS)
def numpy_draw(self, x):
    scale = np.random.rand()  # here
    return x * scale


@refused(STATE)
def own_generator(self, x):
    is_rare = self.generator.random() < 1e-9  # here
    return x + is_rare


@refused("does not repeat")
def clock(self, x):
    y = x + 1
    return y * time.perf_counter()  # here


@refused(f"{STATE} between calls, in `calls`")
def late_counter(self, x):
    self.calls += 1  # here
    return x + (self.calls > 100)


@refused(STATE)
def first_call_flag(self, x):
    if self.is_first:
        self.is_first = False  # here
        return x * 0
    return x


@refused(STATE)
def history(self, x):
    self.history.append(x)  # here
    return x + 1


@refused(KEPT)
def warm_start(self, x):
    self.last = x + 1 if self.last is None else x + self.last  # here
    return x


@refused(KEPT)
def first_frame(self, x):
    if self.last is None:
        self.last = x + 1  # here
    return self.last


@refused(WRITES)
def buffer_in_place(self, x):
    self.mean[:2] += x[0, :2]  # here
    return x - self.mean


@refused(WRITES)
def through_data(self, x):
    self.linear.weight.data.mul_(0.5)  # here
    return self.linear(x)


@refused("through an array")
def through_numpy(self, x):
    y = torch.zeros(4)
    y.numpy()[0] = 1  # here
    return x + y.to(x.device)


@refused("torch.func")
def mapped(self, x):
    return torch.vmap(self.linear)(x)  # here


@refused("`data`")
def assigned_data(self, x):
    self.mean.data = self.mean + 1  # here
    return x + self.mean


@refused(STATE)
def buffer_replaced(self, x):
    self.mean = self.mean + 1  # here
    return x


@refused("running statistics")
def statistics(self, x):
    return F.batch_norm(x, self.norm.running_mean, self.norm.running_var, training=True)  # here


@refused(STATE)
def class_attribute(self, x):
    type(self).shared += 1  # here
    return x


@refused(STATE)
def global_counter(self, x):
    global CALLS
    CALLS += 1  # here
    return x


@refused(STATE)
def global_flag(self, x):
    global IS_FIRST
    y = x * IS_FIRST
    IS_FIRST = False  # here
    return y


@refused(STATE)
def global_object(self, x):
    SETTINGS.calls += 1  # here
    return x


@refused(STATE)
def global_iterator(self, x):
    return x + (next(TICKS) > 10**6)  # here


@refused(WRITES)
def global_tensor(self, x):
    TOTAL.add_(1)  # here
    return x


@refused("kept outside")
def global_result(self, x):
    global LAST
    LAST = x + 1  # here
    return x


def with_closure():
    calls = 0

    def closure(self, x):
        nonlocal calls
        calls += 1  # here
        return x

    return closure


refused(STATE)(with_closure())


def marked_line(error):
    """The source line that it names, after checking that the file really has it there."""
    file, number, code = re.search(r"at (.*):(\d+)\n +(.*)", str(error.value)).groups()
    with open(file, encoding="utf-8") as lines:
        assert list(lines)[int(number) - 1].strip() == code
    return code


@pytest.mark.parametrize(("body", "reason"), REFUSED, ids=[x.__name__ for x, _ in REFUSED])
def test_a_refusal_names_its_line_and_harms_nothing(device, body, reason):
    model = Model(body).to(device)
    weights, fast = copy.deepcopy(model.state_dict()), tp.freeze(model)
    for _ in range(2):
        with pytest.raises(tp.FreezeError, match=reason) as error:
            fast(torch.randn(3, 4, device=device))
        assert marked_line(error).endswith("# here")
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert (model.calls, model.last, model.history, model.is_first) == (0, None, [], True)
    assert (CALLS, IS_FIRST, LAST, SETTINGS.calls, TOTAL, Model.shared) == (0, True, None, 0, 0, 0)
    assert not torch.compiler.is_compiling()


@accepted()
def loop_of_a_buffer(self, x):
    for _ in range(self.steps[0]):
        x = self.linear(x)
    return x * self.steps.max().item()


@accepted()
def branch_on_weights(self, x):
    weight = self.linear.weight
    return x + 1 if torch.allclose(weight, weight.T) or weight.isnan().any() else x - 1


@accepted()
def sizes_from_a_buffer(self, x):
    return x.repeat(1, 2)[:, :6].split(self.steps.tolist(), 1)


@accepted()
def weights_as_an_array(self, x):
    return x * float(np.linalg.norm(self.linear.weight.detach().cpu().numpy()))


@accepted()
def constant_masks(self, x):
    is_odd = torch.arange(4, device=x.device) % 2 == 1
    return x[:, is_odd], x[:, (self.linear.bias > 0).nonzero()[:, 0]], self.steps.unique() + x[0, 0]


@accepted()
def sizes_as_tensors(self, x):
    sizes = torch.tensor(x.shape, device=x.device)
    return x.view(sizes.prod()), x.repeat_interleave(self.steps, 0)


@accepted()
def from_numpy(self, x):
    ramp = torch.from_numpy(np.arange(4, dtype=np.float32))
    ramp[1:] *= 2
    return x + ramp.to(x.device)


@accepted()
def deep_copy(self, x):
    return copy.deepcopy([x])[0].add_(1), x


@accepted()
def gathered_constants(self, x):
    return x[:, :2] + torch.tensor([self.steps[0], self.steps[1] + 1], device=x.device).mul_(2)


@accepted()
def one_hot(self, x):
    return F.one_hot(x.argmax(1), 5)


@accepted()
def masked_write(self, x):
    y = x.clone()
    y[y < 0] = 0
    return y


@accepted()
def dropout_off(self, x):
    y = F.dropout(x, 0.5, training=False)[None, None]
    return F.scaled_dot_product_attention(y, y, y), F.rrelu(x)


@accepted()
def attribute_cache(self, x):
    if self.last is None:
        self.last = torch.arange(4.0, device=x.device) * self.linear.bias
    return x + self.last


@accepted()
def global_cache(self, x):
    if x.device not in TABLE:
        TABLE[x.device] = torch.arange(4.0, device=x.device)
    return x + TABLE[x.device]


@functools.cache
def ramp(device):
    return torch.linspace(0, 1, 4, device=device)


@accepted()
def function_cache(self, x):
    return x + ramp(x.device)


@functools.cache
def tables():
    return torch.from_numpy(np.ones(4, np.float32)), torch.Tensor([1, 2, 3, 4])


@accepted()
def cached_arrays(self, x):
    a, b = tables()
    return x * a.to(x.device) + b.to(x.device)


@accepted()
def scratch_attributes(self, x):
    self.last, self.history = self.linear(x), []
    self.history.append(self.last * 2)
    self.table["size"] = x.shape
    return self.history[0] + self.last


@accepted()
def write_through_data(self, x):
    y = x + 1
    y.data.mul_(2)
    return y


@accepted()
def writes_through_views(self, x):
    y = x * 2
    rows = [y[0], y[1], y[0]]
    y += 1
    rows[0].mul_(3)
    return y, *rows


@pytest.mark.parametrize("body", [x for x, _ in ACCEPTED], ids=lambda x: x.__name__)
def test_what_only_looks_like_it_is_frozen(device, body):
    model = Model(body).to(device)
    fast = tp.freeze(model)
    inputs = torch.randn(2, 3, 4, device=device)
    actual = [fast(x) for x in inputs]
    assert (model.last, model.history, model.table) == (None, [], {})
    torch.testing.assert_close(actual, [model(x) for x in inputs])  # with the caches that it left


def test_a_hook_that_collects_is_refused_and_one_that_changes_is_kept(device):
    model, x, seen = nn.Linear(4, 4).eval().to(device), torch.randn(3, 4, device=device), {}
    model.register_forward_pre_hook(lambda _, args: args[0] + 1)
    model.register_forward_hook(lambda _, args, y: y * 2)
    torch.testing.assert_close(tp.freeze(model)(x), model(x))
    model.register_forward_hook(lambda _, args, y: seen.update(y=y))
    with pytest.raises(tp.FreezeError, match="kept outside"):
        tp.freeze(model)(x)
    assert not seen


def test_a_compiled_extension_is_refused_and_its_drop_in_is_frozen(device):
    """On the CPU it reads its tensors in an OpenMP loop, where an exception ends the process."""
    peer = pytest.importorskip("spatial_correlation_sampler")
    x = torch.randn(2, 4, 5, 6, device=device)
    original, ours = (
        Model(lambda _, x, module=module: module.spatial_correlation_sample(x, -x, patch_size=3))
        for module in (peer, spatial_correlation_sampler)
    )
    with pytest.raises(tp.FreezeError, match=r"sampler_backend\.forward, a compiled"):
        tp.freeze(original)(x)
    torch.testing.assert_close(tp.freeze(ours)(x), original(x))


def test_a_changed_argument_is_refused():
    class Appends(nn.Module):
        def forward(self, frames):
            frames.append(frames[0] + 1)

    frames = [torch.ones(2)]
    with pytest.raises(tp.FreezeError, match="changes an argument") as error:
        tp.freeze(Appends().eval())(frames)
    assert marked_line(error) == "def forward(self, frames):"
    assert len(frames) == 1


def test_state_is_found_in_a_frozen_part():
    with pytest.raises(tp.FreezeError, match=STATE) as error:
        tp.freeze(nn.Sequential(tp.freeze(Model(late_counter))).eval())(torch.ones(3, 4))
    assert marked_line(error).endswith("# here")


class Counts(nn.Module):
    def __init__(self, in_tensor: bool):
        super().__init__()
        self.calls, self.in_tensor = 0, in_tensor
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        if self.in_tensor:
            self.total.add_(1)
        else:
            self.calls += 1
        return x + 1


@needs_torchscript
@pytest.mark.parametrize("in_tensor", [False, True])
def test_state_is_found_in_a_scripted_part(in_tensor):
    model = torch.jit.script(Counts(in_tensor).eval())
    with pytest.raises(tp.FreezeError, match=WRITES if in_tensor else STATE):
        tp.freeze(model)(torch.ones(2))
    assert (model.calls, model.total) == (0, 0)


def test_the_models_own_errors_pass_through(device):
    def checks(self, x):
        if x.dim() != 2:
            raise KeyError("two axes")
        return self.linear(x)

    model = Model(checks).to(device)
    fast = tp.freeze(model)
    with pytest.raises(KeyError, match="two axes"):
        fast(torch.ones(4, device=device))
    with pytest.raises(RuntimeError) as error:
        fast(torch.ones(3, 5, device=device))
    assert not isinstance(error.value, tp.FreezeError)
    x = torch.randn(3, 4, device=device)
    torch.testing.assert_close(fast(x), model(x))


def test_an_operator_still_checks_its_values():
    fast = tp.freeze(Model(lambda self, x: torch.linalg.cholesky(x)))
    torch.testing.assert_close(fast(4 * torch.eye(2)), 2 * torch.eye(2))
    with pytest.raises(torch.linalg.LinAlgError):
        fast(-torch.eye(2))


def test_bad_models_and_arguments():
    model = Model(lambda self, x: x)
    model.lock, model.library = threading.Lock(), torch  # neither can be copied
    with pytest.raises(TypeError, match="dense"):
        tp.freeze(model)(torch.eye(2).to_sparse())
    assert tp.freeze(model)(torch.ones(())) == 1
    model.norm.train()
    with pytest.raises(ValueError, match=r"model\.norm is in training mode"):
        tp.freeze(model)
    with pytest.raises(TypeError, match="Module"):
        tp.freeze(torch.relu)
