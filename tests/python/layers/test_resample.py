"""_resample against two products with dense matrices, and against the layers that it stands for."""

import math
import random

import pytest
import torch
import torch.nn.functional as F

from torch_percept._loader import ops

TYPES = [torch.float32, torch.float16, torch.bfloat16]


def matrix(indices, weights, size):
    return ((indices[..., None] == torch.arange(size)) * weights[..., None].double()).sum(1)


def random_map(rng, shape, device, layout):
    """A channel slice of a wider map, and that map."""
    before, after = rng.choice([(0, 0), (8, 0), (0, -shape[1] % 8), (1, 2)])
    whole = torch.randn(shape[0], before + shape[1] + after, *shape[2:])
    whole = whole.to(device, rng.choice(TYPES), memory_format=layout)
    return whole[:, before : before + shape[1]], whole


def test_random_tables_in_random_layouts(backend):
    layouts = [torch.contiguous_format, torch.channels_last, torch.channels_last]
    for seed in range(200):
        rng = random.Random(seed)
        lead = rng.randint(1, 2), rng.choice([1, 2, 3, 8, 16, 21, 40])
        sizes, new_sizes = ([rng.randint(1, 37) for _ in "yx"] for _ in range(2))
        x, _ = random_map(rng, (*lead, *sizes), backend, rng.choice(layouts))
        out, whole = random_map(rng, (*lead, *new_sizes), backend, rng.choice(layouts))
        tables = []
        for size, new_size in zip(sizes, new_sizes, strict=True):
            shape = rng.choice([1, 2, 2, 3, 3, 5, 8]), new_size
            tables += torch.randint(-1, size + 1, shape).int().T, torch.randn(shape).T
        before = whole.clone()
        ops._resample(x, *(table.to(backend) for table in tables), out)

        rows, columns = matrix(*tables[:2], sizes[0]), matrix(*tables[2:], sizes[1])
        expected = rows @ x.cpu().double() @ columns.T
        torch.testing.assert_close(
            out.cpu().double(), expected, rtol=torch.finfo(out.dtype).eps, atol=2e-5
        )
        before.as_strided(out.shape, out.stride(), out.storage_offset()).copy_(out)
        assert torch.equal(whole, before), f"seed {seed} wrote beside its out"


def pooling_table(size, device):
    indices = 2 * torch.arange((size + 1) // 2)[:, None] + torch.arange(-1, 2)
    return indices.to(device, torch.int32), torch.full(indices.shape, 1 / 3, device=device)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_average_pooling_spreads_a_nan_as_pytorch_does(layout, backend):
    x = torch.randn(2, 16, 45, 70, device=backend).to(memory_format=layout)
    x[0, :, 0, 0] = x[1, :, 20, 21] = math.nan
    expected = F.avg_pool2d(x, 3, 2, 1)
    out = torch.empty_like(expected)
    ops._resample(x, *pooling_table(45, backend), *pooling_table(70, backend), out)
    torch.testing.assert_close(out, expected, equal_nan=True)


def bilinear_table(size, factor, device):
    places = (torch.arange(size * factor) + 0.5) / factor - 0.5
    indices = (places.floor()[:, None] + torch.arange(2)).clamp(0, size - 1)
    weights = torch.stack([1 - places % 1, places % 1], 1)
    return indices.to(device, torch.int32), weights.to(device)


@pytest.mark.parametrize(("channels", "factor"), [(3, 8), (128, 2)])
def test_bilinear_upsampling_of_a_large_map(channels, factor, backend):
    """It is large enough for a thread on CUDA to make several rows."""
    x = torch.randn(1, channels, 67, 81, device=backend).to(memory_format=torch.channels_last)
    expected = F.interpolate(x, scale_factor=factor, mode="bilinear")
    out = torch.empty_like(expected)
    tables = (*bilinear_table(67, factor, backend), *bilinear_table(81, factor, backend))
    ops._resample(x, *tables, out)
    torch.testing.assert_close(out, expected)


def test_many_taps_on_a_large_map(device):
    x = torch.randn(1, 2, 700, 700, device=device)
    indices = torch.arange(700, device=device)[:, None] + torch.arange(-2, 3, device=device)
    table, out = (indices.int(), torch.full(indices.shape, 0.2, device=device)), torch.empty_like(x)
    ops._resample(x, *table, *table, out)
    torch.testing.assert_close(out, F.avg_pool2d(x, 5, 1, 2))


def test_an_empty_input_gives_zeros(device):
    out, table = torch.ones(1, 2, 2, 2, device=device), pooling_table(4, device)
    ops._resample(torch.ones(1, 2, 0, 4, device=device), *table, *table, out)
    assert not out.any()


INDICES, WEIGHTS = pooling_table(4, "cpu")
GOOD = {
    "input": torch.zeros(1, 2, 4, 4),
    "rows": INDICES,
    "row_weights": WEIGHTS,
    "columns": INDICES,
    "column_weights": WEIGHTS,
    "out": torch.zeros(1, 2, 2, 2),
}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("input", GOOD["input"].double(), "float16, bfloat16 or float32, got Double"),
        ("input", GOOD["input"][0], r"\[N, C, H, W\]"),
        ("out", torch.zeros(1, 3, 2, 2), "number of channels"),
        ("out", torch.zeros(1, 2, 2, 1).expand(1, 2, 2, 2), "must not repeat an element"),
        ("out", GOOD["input"][..., :2, :2], "overlaps input"),
        ("rows", INDICES.long(), "rows must be int32"),
        ("rows", INDICES[:1], "each row of out"),
        ("columns", INDICES.repeat(1, 3), "number of taps"),
        ("column_weights", WEIGHTS.half(), "column_weights must be float32"),
        ("row_weights", WEIGHTS[:, :2], "row_weights"),
    ],
)
def test_bad_calls_are_refused(name, value, message):
    with pytest.raises(RuntimeError, match=f"_resample: .*{message}"):
        ops._resample(**GOOD | {name: value})


def test_meta_tensors_are_checked_and_left():
    arguments = {name: value.to("meta") for name, value in GOOD.items()}
    ops._resample(**arguments)
    with pytest.raises(RuntimeError, match="batch size"):
        ops._resample(**arguments | {"out": torch.zeros(2, 2, 2, 2, device="meta")})
