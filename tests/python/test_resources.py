"""Memory: none is leaked, running out is survived, and the largest sizes are right or refused."""

import ctypes
import gc

import pytest
import torch

import torch_percept as tp
from support import run_python
from support.cases import TYPICAL
from support.plain_cases import PLAIN


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def bytes_in_use():
    gc.collect()
    info = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    info.restype = MallocInfo
    counts = info().counts
    on_gpu = torch.cuda.memory_allocated() if torch.cuda.is_initialized() else 0
    return counts[4] + counts[7] + on_gpu  # mapped, and on the heap


def calls_of_every_operator(device):
    def with_gradients(case, inputs):
        grad = torch.randn_like(case(*inputs))
        return lambda: case.gradients(inputs, grad)

    def refused():
        with pytest.raises(RuntimeError):
            tp.correlation(torch.ones(1, device=device), torch.ones(1))

    plain = [(case.function, case.inputs(device, 2)) for case in PLAIN]
    return [
        *(with_gradients(case, case.inputs(device, batch=1)) for case in TYPICAL),
        *(lambda function=function, inputs=inputs: function(inputs) for function, inputs in plain),
        refused,
    ]


def test_ten_thousand_calls_leak_nothing(device):
    calls = calls_of_every_operator(device)

    def run(count):
        for index in range(count):
            calls[index % len(calls)]()
        return bytes_in_use()

    warm = run(2000)
    # One tensor's header from one operator would be about 80 KB.
    assert run(10_000) - warm < 32_000


def test_works_after_running_out_of_memory():
    """Under a limit that rises until the call fits, so that each allocation in turn fails."""
    result = run_python("""
import re, resource, torch, torch_percept as tp
torch.set_num_threads(1)
maps, image = torch.rand(2, 1, 64, 200, 200), torch.rand(3, 200, 300)
points, leaf = torch.rand(900_000, 4), maps[1].clone().requires_grad_()
volume = tp.FlowPyramid(maps[0], leaf)(maps[0, :, :2] * 200).sum()
for call in (
    lambda: tp.sample_cost_volume(*maps, maps[0, :, :2]),
    lambda: torch.autograd.grad(volume, leaf, retain_graph=True)[0],
    lambda: tp.gpb(image).oriented,
    lambda: tp.voxelize(points, (1e-3,) * 3, (0, 0, 0, 1, 1, 1), 4, 900_000)[0],
):
    expected, failures = call(), 0
    while True:
        used = int(re.findall(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[0]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + ((failures + 1) << 22), -1))
        try:
            actual = call()
            break
        except (RuntimeError, MemoryError):
            failures += 1
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))
    print(failures > 0 and torch.equal(actual, expected))
""", MALLOC_MMAP_THRESHOLD_="65536")  # fmt: skip
    assert result.stdout.split() == ["True"] * 4, result.stderr


@pytest.mark.cuda
def test_works_after_running_out_of_gpu_memory():
    image, total = torch.rand(3, 400, 500, device="cuda"), torch.cuda.mem_get_info()[1]
    expected = tp.gpb(image).thin
    try:
        for megabytes in (10, 40, 100):
            torch.cuda.empty_cache()
            torch.cuda.set_per_process_memory_fraction(
                (torch.cuda.memory_reserved() + (megabytes << 20)) / total
            )
            with pytest.raises(torch.OutOfMemoryError):
                tp.gpb(image.repeat(1, 2, 2))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.equal(tp.gpb(image).thin, expected)


def vast(*shape):
    return torch.zeros(()).expand(shape)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tp.correlation(*vast(2, 2**29, 1, 2**15, 2**15), patch_size=4096),
        lambda: tp.concat_cost_volume(*vast(2, 2**7, 2**24, 2**15, 2**15), 4096),
        lambda: tp.sample_cost_volume(*vast(3, 2**29, 2, 2**15, 2**15), 1024),
        lambda: tp.batch_norm_act(vast(2**60, 4), *vast(2, 4)),
        lambda: tp.voxelize(
            vast(1, 1024), (1,) * 3, (0, 0, 0, 1, 1, 1), 2**20, 2**31 - 1, padded=True
        ),
        lambda: tp.scatter_pillars(vast(1, 64), vast(1, 4).int(), 2**31 - 1, (2**20, 2**20)),
        lambda: tp.kmeans(vast(2**61, 2), 2),
        lambda: tp.parabola_smooth(vast(2**58, 8, 1, 2), 1),
    ],
)
def test_a_result_beyond_the_address_space_is_refused(call):
    with pytest.raises(RuntimeError, match=r"overflow|allocate memory"):
        call()


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tp.parabola_smooth(x, 2), (8, 3, 5)),
        (
            lambda x: tp.decode_centers(
                *x.split([2, 2, 1, 3, 2], 1), cell_size=1, origin=0, top_k=4
            )[0],
            (10, 3, 5),
        ),
    ],
    ids=["parabola_smooth", "decode_centers"],
)
def test_batch_beyond_65535(function, shape):
    items = torch.rand(66_000, *shape, device="cuda")
    assert torch.equal(function(items), torch.cat([function(part) for part in items.split(30_000)]))


@pytest.mark.cuda
def test_scatter_into_a_batch_beyond_65535():
    features = torch.rand(66_000, 8, device="cuda")
    coords = torch.tensor([0, 0, 1, 2], device="cuda").repeat(66_000, 1)
    coords[:, 0] = torch.arange(66_000)
    expected = features.new_zeros(66_000, 8, 2, 4)
    expected[:, :, 1, 2] = features
    assert torch.equal(tp.scatter_pillars(features, coords, 66_000, (2, 4)), expected)


@pytest.fixture
def _large_gpu():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 70 << 30:
        pytest.skip("needs 70 GB on the GPU")


@pytest.mark.cuda
@pytest.mark.usefixtures("_large_gpu")
def test_contours_past_2_to_the_31_elements():
    strength = torch.rand(7400, 7400, device="cuda")
    affinity = tp.intervening_contour(strength)
    assert affinity.numel() > 2**31
    assert torch.equal(
        affinity[:, -20:, -20:], tp.intervening_contour(strength[-30:, -30:])[:, 10:, 10:]
    )
    smooth = tp.parabola_smooth(affinity.view(5, 8, 7400, 7400), 3)
    assert torch.equal(smooth[-1], tp.parabola_smooth(affinity[-8:], 3))


@pytest.mark.cuda
@pytest.mark.usefixtures("_large_gpu")
def test_lidar_past_2_to_the_31_elements():
    points, grid = torch.rand(500_000, 4, device="cuda"), ((1e-3, 1e-3, 1), (0, 0, 0, 1, 1, 1))
    narrow, wide = (tp.voxelize(points, *grid, size, 300_000) for size in (20, 2000))
    assert wide[0].numel() > 2**31
    assert torch.equal(wide[0][:, :20], narrow[0])
    assert torch.equal(tp.pillar_features(*wide, *grid)[:, :20], tp.pillar_features(*narrow, *grid))
    features, coords = (
        torch.rand(300_000, 2200, device="cuda"),
        torch.nn.functional.pad(narrow[1], (1, 0)),
    )
    canvas = tp.scatter_pillars(features, coords, 1, (1000, 1000))
    assert torch.equal(canvas[0, -1, coords[:, 2], coords[:, 3]], features[:, -1])
    boxes = torch.rand(47_000, 5, device="cuda") * torch.tensor([99, 99, 4, 4, 3], device="cuda")
    assert torch.equal(tp.box_iou_bev(boxes, boxes)[-9:], tp.box_iou_bev(boxes[-9:], boxes))
