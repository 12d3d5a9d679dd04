"""Each documented limit: the value itself is taken, and the next one is refused by name."""

import pytest
import torch

import torch_percept as tp
from support import assert_close

GRID = (1, 1, 1), (0, 0, 0, 1, 1, 1)


def meta(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def maps(channels=2, height=4, width=4):
    return meta(1, channels, height, width), meta(1, channels, height, width)


def integers(*shape):
    return meta(*shape, dtype=torch.int32)


def correlation(name):
    return lambda n: tp.correlation(*maps(1, 5000, 5000), **{name: (1, n)})


def pillars(count=1, points=1):
    return tp.pillar_features(meta(count, points, 3), integers(count, 3), integers(count), *GRID)


def canvas(rows=1, channels=1, batch=1, side=1):
    return tp.scatter_pillars(meta(rows, channels), integers(rows, 4), batch, (1, side))


def decoded(top_k):
    heads = [meta(1, channels, 300, 300) for channels in (1, 2, 1, 3, 2)]
    return tp.decode_centers(*heads, cell_size=1, origin=0, top_k=top_k)


def attended(pixels=1, channels=1, levels=1, points=1, side=None):
    sizes = [(1, side)] if side else integers(levels, 2)
    inputs = meta(1, 1, 1, levels, points, 2), meta(1, 1, 1, levels, points)
    return tp.deformable_attention(meta(1, side or pixels, 1, channels), sizes, *inputs)


LIMITS = [
    ("height of f1", 2**28, lambda n: tp.correlation(*maps(height=n))),
    ("width of f1", 2**28, lambda n: tp.correlation(*maps(width=n))),
    ("f1 .* pixels", 2**16, lambda n: tp.correlation(*maps(1, 2**15, n))),
    ("channel count of f1", 2**24, lambda n: tp.correlation(*maps(n))),
    ("radius", 1024, lambda n: tp.sample_cost_volume(*maps(), maps()[0], n)),
    ("dilation", 2**16, lambda n: tp.sample_cost_volume(*maps(), maps()[0], dilation=n)),
    ("levels", 16, lambda n: tp.FlowPyramid(*maps(), levels=n)),
    ("radius", 1024, lambda n: tp.StereoPyramid(*maps(), radius=n)),
    *((name, 4096, correlation(name)) for name in ("patch_size", "kernel_size")),
    *(
        (name, 2**16, correlation(name))
        for name in ("dilation", "dilation_patch", "stride", "padding")
    ),
    ("disparities", 4096, lambda n: tp.groupwise_cost_volume(*maps(), n)),
    ("disparities", 4096, lambda n: tp.concat_cost_volume(*maps(), n)),
    ("pixels of value", 2**30, lambda n: attended(pixels=n)),
    ("channels of value", 2**24, lambda n: attended(channels=n)),
    ("levels in sizes", 16, lambda n: attended(levels=n)),
    ("points of all levels", 1024, lambda n: attended(levels=4, points=n)),
    ("each of sizes", 2**22, lambda n: attended(side=n)),
    ("image .* pixels", 2**14, lambda n: tp.gpb(meta(3, 2**14, n))),
    ("textons", 256, lambda n: tp.gpb(meta(3, 4, 4), textons=n)),
    ("eigenvectors", 128, lambda n: tp.gpb(meta(3, 4, 4), eigenvectors=n)),
    ("count", 128, lambda n: tp.ncut_eigenvectors(meta(40, 4, 4), n)),
    ("max_iterations", 2**20, lambda n: tp.ncut_eigenvectors(meta(40, 4, 4), max_iterations=n)),
    ("bins", 256, lambda n: tp.half_disc_gradients(integers(4, 4), n, 1)),
    ("radius", 32, lambda n: tp.half_disc_gradients(integers(4, 4), 2, n)),
    ("sigma", 10, lambda n: tp.half_disc_gradients(integers(4, 4), 2, 1, n)),
    ("radius", 32, lambda n: tp.parabola_smooth(meta(8, 4, 4), n)),
    ("clusters", 2**16, lambda n: tp.kmeans(meta(4, 2), n)),
    ("features of points", 2**14, lambda n: tp.kmeans(meta(4, n), 2)),
    ("iterations", 2**20, lambda n: tp.kmeans(meta(4, 2), 2, iterations=n)),
    ("length of voxels", 2**30, lambda n: pillars(count=n)),
    ("points of voxels", 2**20, lambda n: pillars(points=n)),
    ("length of coords", 2**30, lambda n: canvas(rows=n)),
    ("channels of features", 2**24, lambda n: canvas(channels=n)),
    ("batch_size", 2**31 - 1, lambda n: canvas(batch=n)),
    ("grid_size", 2**20, lambda n: canvas(side=n)),
    ("top_k", 2**16, decoded),
    ("length of a", 2**24, lambda n: tp.box_iou_bev(meta(n, 5), meta(1, 5))),
]


@pytest.mark.parametrize(("name", "limit", "call"), LIMITS, ids=[row[0] for row in LIMITS])
def test_limit(name, limit, call):
    call(limit)
    with pytest.raises(RuntimeError, match=name):
        call(limit + 1)


@pytest.mark.parametrize(
    ("name", "shape", "max_points", "max_voxels"),
    [
        ("length of points", (2**30 + 1, 3), 1, 1),
        ("features of points", (1, 1025), 1, 1),
        ("max_points", (1, 3), 2**20 + 1, 1),
        ("max_voxels", (1, 3), 1, 2**31),
    ],
)
def test_voxelize_refuses(name, shape, max_points, max_voxels):
    with pytest.raises(RuntimeError, match=name):
        tp.voxelize(torch.zeros(()).expand(shape), *GRID, max_points, max_voxels)


def test_the_widest_windows_hold_the_plain_products_at_their_centres(backend):
    f1, f2 = torch.randn(2, 1, 5, 2, 3, device=backend)
    offset, expected = torch.zeros(1, 2, 2, 3, device=backend), (f1 * f2).sum(1)
    sampled = tp.sample_cost_volume(f1, f2, offset, (1, 1024), dilation=2**16)
    shifted = tp.correlation(f1, f2, patch_size=(3, 4096), dilation_patch=2**16)
    for volume, centre in ((sampled, 1024), (shifted, 2047)):
        assert_close(volume[:, 1, centre], expected)
        assert volume.count_nonzero() == expected.numel()
