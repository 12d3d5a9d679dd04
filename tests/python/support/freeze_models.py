"""Small models for `freeze`, in the spellings that other people use, and how tests compare them."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

import torch_percept as tp

TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 5e-3, torch.bfloat16: 3e-2}


def half_of(device):
    return torch.float16 if device == "cuda" else torch.bfloat16


class Formula(nn.Module):
    """`function(*layers, *inputs)`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


@dataclass
class Outcome:
    operators: Counter
    report: str


def compare(model, *inputs, device, autocast=False, coarsest=None):
    """Asserts that the frozen model gives the eager one's results, and tells how it got them.

    `coarsest` is the type that the model rounds to, if that is not the type of its results.
    """
    coarsest = half_of(device) if autocast else coarsest
    model = (model if isinstance(model, nn.Module) else Formula(model)).to(device).eval()
    inputs, lines = [x.to(device) for x in inputs], []
    with _exact(), torch.no_grad(), torch.autocast(device, half_of(device), enabled=autocast):
        expected, actual = model(*inputs), tp.freeze(model)(*inputs)
        graph = tp.freeze(model, report=lines.append).graph(*inputs).graph
    for x, y in zip(_listed(actual), _listed(expected), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        tolerance = TOLERANCE.get(coarsest or y.real.dtype, 0)
        x, y = (each.cpu().to(torch.complex128) for each in (x, y))
        assert (x - y).norm() <= tolerance * y.norm()
    calls = (node.target.__name__ for node in graph.nodes if node.op == "call_function")
    return Outcome(Counter(name.partition(".")[0] for name in calls), "\n".join(lines))


@contextmanager
def _exact():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def _listed(result):
    return [result] if torch.is_tensor(result) else result


def randomized(model):
    """As they are made, norms do next to nothing, and a wrong rewrite of them would not show."""
    for name, x in model.state_dict().items():
        if x.dim() == 1 and name.endswith(("running_var", "weight")):
            x.uniform_(0.5, 2)
        elif x.dim() == 1:
            x.normal_()
    return model


class FrozenBatchNorm(nn.Module):
    """A batch norm that is written out, as detectors have it."""

    def __init__(self, channels):
        super().__init__()
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.register_buffer(name, torch.ones(channels))

    def forward(self, x):
        scale = (self.weight * (self.running_var + 1e-5).rsqrt()).view(1, -1, 1, 1)
        return x * scale + (self.bias.view_as(scale) - self.running_mean.view_as(scale) * scale)


class BatchNormAct(nn.BatchNorm2d):
    """A subclass with a forward of its own, in timm's manner."""

    def forward(self, x):
        x = F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)
        return F.silu(x, inplace=True)


def upsample_from_coarse(flow, mask, factor, padding=1):
    """In RAFT's manner."""
    batch, channels, height, width = flow.shape
    weights = mask.view(batch, 1, 9, factor, factor, height, width).softmax(2)
    around = F.unfold(factor * flow, 3, padding=padding)
    fine = (weights * around.view(batch, channels, 9, 1, 1, height, width)).sum(2)
    return fine.permute(0, 1, 4, 2, 5, 3).reshape(batch, channels, factor * height, -1)


def upsample_from_fine(disparity, weights, factor):
    """In IGEV's manner."""
    batch, _, height, width = disparity.shape
    around = F.unfold(disparity * factor, 3, padding=1).view(batch, 9, height, width)
    return (F.interpolate(around, scale_factor=factor) * weights).sum(1)


def unchanged(x):
    return x


@dataclass
class Sampler:
    """Reads [N, C, H, W] at positions in pixels. A side of one pixel is not normalised."""

    align_corners: bool = True
    joining: str = "cat"
    mode: str = "bilinear"
    padding: str = "zeros"

    def __call__(self, volume, taps):
        height, width = volume.shape[2:]
        if self.joining == "together":
            grid = self._normalised(taps, taps.new_tensor([width, height]))
        else:
            x, y = taps.unbind(-1)
            x, y = self._normalised(x, width), self._normalised(y, height) if height > 1 else y
            is_stack = self.joining == "stack"
            grid = (
                torch.stack([x, y], -1) if is_stack else torch.cat([x[..., None], y[..., None]], 3)
            )
        return F.grid_sample(volume, grid, self.mode, self.padding, self.align_corners)

    def _normalised(self, x, size):
        return 2 * x / (size - 1) - 1 if self.align_corners else (2 * x + 1) / size - 1


def _all_pairs(a, b, product):
    """[E, P, Q] of [E, C, P] and [E, C, Q]."""
    return {
        "matmul": lambda: a.mT @ b,
        "bmm": lambda: torch.bmm(a.permute(0, 2, 1), b),
        "einsum": lambda: torch.einsum("ecp,ecq->epq", a, b),
        "transposed": lambda: (b.mT @ a).mT,
        "mm": lambda: a[0].t() @ b[0],
    }[product]()


@dataclass
class FlowLookup:
    """Windows in a pyramid of all-pairs volumes."""

    product: str = "matmul"
    pyramid: str = "volume"
    order: str = "xy"
    levels: int = 2
    radius: tuple = (2, 2)
    step: float = 1
    sampler: Sampler = None
    on_volume: object = unchanged
    on_taps: object = unchanged

    def volumes(self, first, second):
        volumes = [self.on_volume(self._volume(first, second))]
        for _ in range(1, self.levels):
            if self.pyramid == "volume":
                volumes.append(F.avg_pool2d(volumes[-1], 2))
                continue
            if self.pyramid == "pooled":
                second = F.avg_pool2d(second, 2)
            else:
                second = F.interpolate(second, scale_factor=0.5, mode="bilinear")
            volumes.append(self._volume(first, second))
        return volumes

    def read(self, volumes, coords):
        batch, _, height, width = coords.shape
        y, x = (torch.arange(-r, r + 1).to(coords) * self.step for r in self.radius)
        offsets = torch.stack(
            torch.meshgrid(x, y, indexing="ij" if self.order == "xy" else "xy"), 2
        )
        centres = coords.permute(0, 2, 3, 1).reshape(-1, 1, 1, 2)
        windows = [
            (self.sampler or Sampler())(volume, self.on_taps(centres / 2**level + offsets))
            for level, volume in enumerate(volumes)
        ]
        return torch.cat([x.view(batch, height, width, -1) for x in windows], 3).permute(0, 3, 1, 2)

    def __call__(self, first, second, coords):
        return self.read(self.volumes(first, second), coords)

    def _volume(self, first, second):
        pairs = _all_pairs(first.flatten(2), second.flatten(2), self.product)
        return pairs.reshape(-1, 1, *second.shape[2:]) / first.shape[1] ** 0.5


def read_rows(rows, position, sampler=None, y=0.0, levels=2):
    """Windows in a pyramid of [B H W, G, 1, D]."""
    batch, _, height, width = position.shape
    windows = []
    for level in range(levels):
        x = position.reshape(-1, 1, 1) / 2**level + torch.linspace(-2, 2, 5).to(position)
        window = (sampler or Sampler())(rows, torch.stack([x, torch.full_like(x, y)], 3))
        windows.append(window.view(batch, height, width, -1))
        rows = F.avg_pool2d(rows, (1, 2))
    return torch.cat(windows, 3).permute(0, 3, 1, 2)


def row_products(left, right, product="einsum"):
    a, b = (x.transpose(1, 2).flatten(0, 1) for x in (left, right))
    return _all_pairs(a, b, product).reshape(-1, 1, 1, right.shape[3])


def rows_of(volume):
    """Of a stored [B, G, D, H, W]."""
    return volume.permute(0, 3, 4, 1, 2).reshape(-1, volume.shape[1], 1, volume.shape[2])


def groupwise_loop(left, right, disparities=4, groups=2, fill=0.0):
    batch, _, height, width = left.shape
    volume = left.new_full([batch, groups, disparities, height, width], fill)
    for d in range(disparities):
        products = left[..., d:] * right[..., : width - d]
        volume[:, :, d, :, d:] = products.unflatten(1, (groups, -1)).mean(2)
    return volume


class GatedUnit(nn.Module):
    def __init__(self, hidden, inputs):
        super().__init__()
        self.update, self.reset, self.new = (
            nn.Conv2d(hidden + inputs, hidden, 3, padding=1) for _ in range(3)
        )

    def forward(self, state, *inputs):
        both = torch.cat([state, *inputs], 1)
        update, reset = self.update(both).sigmoid(), self.reset(both).sigmoid()
        new = self.new(torch.cat([reset * state, *inputs], 1)).tanh()
        return (1 - update) * state + update * new


class TinyMatcher(nn.Module):
    """Features, a volume, recurrent updates and upsampling: for flow, or with one axis, stereo."""

    def __init__(self, axes):
        super().__init__()
        self.axes = axes
        self.features = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.InstanceNorm2d(8), nn.ReLU())
        self.context = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16))
        self.motion = nn.Conv2d(2 * 5**axes, 8, 1)
        self.unit = GatedUnit(8, 16)
        self.head, self.mask = nn.Conv2d(8, axes, 3, padding=1), nn.Conv2d(8, 36, 1)

    def forward(self, one, other):
        first, second = self.features(torch.cat([one, other])).float().chunk(2)
        state, context = self.context(one).chunk(2, 1)
        state, context = state.tanh(), context.relu()
        y, x = (torch.arange(size, device=one.device) for size in first.shape[2:])
        grid = torch.stack(torch.meshgrid(x, y, indexing="xy"))[: self.axes]
        start = coords = grid.float().repeat(len(one), 1, 1, 1)
        volumes = (FlowLookup().volumes if self.axes == 2 else row_products)(first, second)
        for _ in range(2):
            windows = (FlowLookup().read if self.axes == 2 else read_rows)(volumes, coords)
            state = self.unit(state, context, self.motion(windows).relu())
            coords = coords + self.head(state)
            fine = upsample_from_coarse(coords - start, 0.25 * self.mask(state), 2)
        return fine
