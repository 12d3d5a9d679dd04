"""Sweeps, batches, pillar layouts and the ways to decode, against loops that follow the manual."""

import itertools
import math

import pytest
import torch

import torch_percept as tp
from support import assert_close, lidar_reference

GRID = (0.5, 0.25, 4.0), (-2.0, -1.0, -2.0, 2.0, 1.0, 2.0)


@pytest.mark.parametrize("sweeps", [1, 3, 35])
def test_sweeps_are_moved_and_get_their_lag(backend, sweeps):
    clouds = [torch.randn(300 * ((i + 1) % 3), 8)[:, ::2] for i in range(sweeps)]
    poses, lags = torch.randn(sweeps, 4, 4), torch.arange(sweeps) / 10
    poses[:, 3] = torch.tensor([1e-7, 0, 0, 1])  # as an inversion may leave it
    rows = []
    for cloud, pose, lag in zip(clouds, poses.double(), lags, strict=True):
        xyz = (cloud[:, :3].double() @ pose[:3, :3].T + pose[:3, 3]).float()
        xyz[(cloud[:, :2].abs() < 0.5).all(1) & (lag != 0)] = math.nan
        rows.append(torch.cat([xyz, cloud[:, 3:], lag.expand(len(cloud), 1)], 1))
    moved = [x.to(backend) for x in clouds], poses.to(backend), lags.to(backend)
    merged = tp.merge_sweeps(*moved, ego_radius=0.5).cpu()
    torch.testing.assert_close(merged, torch.cat(rows), equal_nan=True, rtol=2e-7, atol=0)


@pytest.mark.parametrize("axis", range(3))
def test_a_transposed_pose_is_refused_or_gives_nan(device, axis):
    clouds, poses = [torch.ones(2, 3, device=device)] * 20, torch.eye(4).repeat(20, 1, 1)
    poses[17, 3, axis] = -0.5
    arguments = clouds, poses.to(device), torch.zeros(20, device=device)
    if device == "cpu":
        with pytest.raises(RuntimeError, match=r"last row of pose 17 .* transposed"):
            tp.merge_sweeps(*arguments)
    else:
        expected = torch.ones(20, 2, 3)
        expected[17] = math.nan
        merged = tp.merge_sweeps(*arguments)[:, :3].cpu()
        torch.testing.assert_close(merged, expected.view(40, 3), equal_nan=True)


def test_half_a_cell_of_the_range_is_a_cell(device):
    points = torch.tensor([[0.25, 2.25, 4.25]], device=device)
    assert tp.point_cells(points, (1, 1, 1), (0, 0, 0, 0.5, 2.5, 4.5)).tolist() == [[4, 2, 0]]


def test_each_point_has_the_cell_of_its_voxel(backend):
    points = 1.5 * torch.randn(3000, 4).mul(4).round().div(4)  # many on a cell's edge
    points[:3, 0] = torch.tensor([math.nan, math.inf, -1e30])
    cells = ((points[:, :3] - torch.tensor(GRID[1][:3])) / torch.tensor(GRID[0])).floor()
    is_inside = ((cells >= 0) & (cells < torch.tensor([8, 8, 1]))).all(1, keepdim=True)
    expected = torch.where(is_inside, cells.flip(1), -1).int()
    assert torch.equal(tp.point_cells(points.to(backend), *GRID).cpu(), expected)


@pytest.mark.parametrize("padded", [False, True])
def test_a_batch_is_its_clouds_one_after_another(device, padded):
    clouds = [torch.randn(n, 4, device=device) for n in (200, 0, 9)]
    voxels, coords, counts = tp.voxelize(clouds, *GRID, 3, 20, padded=padded)
    for item, cloud in enumerate(clouds):
        own = coords[:, 0] == item
        alone = tp.voxelize(cloud, *GRID, 3, 20, padded=padded)
        assert all(map(torch.equal, (voxels[own], coords[own, 1:], counts[own]), alone))


@pytest.mark.parametrize("reduce", ["mean", "max", "sum"])
def test_dynamic_voxels_and_their_gradients(device, reduce):
    features = torch.randint(4, (200, 3)).double().requires_grad_()  # with ties
    coords = torch.randint(-1, 3, (200, 4), dtype=torch.int32)
    cells = sorted({tuple(row) for row in coords.tolist() if min(row) >= 0})
    owners = [cells.index(tuple(row)) if min(row) >= 0 else -1 for row in coords.tolist()]
    function = {"mean": torch.mean, "sum": torch.sum, "max": lambda x, dim: x.max(dim)[0]}[reduce]
    expected = torch.stack(
        [function(features[torch.tensor(owners) == i], 0) for i in range(len(cells))]
    )

    reduced, found, of_points = tp.reduce_voxels(features.to(device), coords.to(device), reduce)
    assert (found.tolist(), of_points.tolist()) == (list(map(list, cells)), owners)
    assert_close(reduced, expected)
    grad = torch.randn_like(expected)
    assert_close(*(torch.autograd.grad(x.cpu(), features, grad)[0] for x in (reduced, expected)))


@pytest.mark.parametrize("reduce", ["mean", "max", "sum"])
@pytest.mark.parametrize("padded", [False, True])
def test_dynamic_voxels_have_second_derivatives(device, reduce, padded):
    features = torch.randn(9, 2, dtype=torch.float64, device=device, requires_grad=True)
    coords = torch.randint(-1, 2, (9, 2), device=device).index_fill(
        0, torch.tensor([0, 5], device=device), 1
    )
    assert torch.autograd.gradgradcheck(
        lambda x: tp.reduce_voxels(x, coords, reduce, padded=padded)[0].square(), features
    )


@pytest.mark.parametrize(
    ("real", "whole"), [(torch.float16, torch.uint8), (torch.bfloat16, torch.int16)]
)
def test_dynamic_voxels_of_narrow_types(device, real, whole):
    features = torch.randn(99, 3, device=device).to(real)
    coords = 85 * torch.randint(4, (99, 2), device=device)
    reduced, cells, voxels = tp.reduce_voxels(features, coords.to(whole), "mean")
    expected = tp.reduce_voxels(features.float(), coords, "mean")
    assert (reduced.dtype, cells.dtype) == (real, whole)
    assert all(
        map(torch.equal, (reduced, cells.long(), voxels), (expected[0].to(real), *expected[1:]))
    )


def test_dynamic_voxels_keep_their_digits_far_from_the_origin(device):
    x = torch.linspace(206_494.025, 206_494.975, 400, device=device)[:, None]
    coords = torch.zeros(400, 3, dtype=torch.int32, device=device)
    assert tp.reduce_voxels(x, coords, "mean")[0].item() == 206_494.5
    assert tp.reduce_voxels(x, coords, "sum")[0].item() == 400 * 206_494.5


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_voxels_maximum_has_its_gradient_at_the_first_largest_or_nan(device, dtype):
    inf, nan = math.inf, math.nan
    channels = [[-3, -1, -2], [-1, -0.0, 0], [-1, 0, -0.0], [inf, -nan, nan], [-inf] * 3]
    features = torch.tensor(channels, dtype=dtype, device=device, requires_grad=True)
    coords = torch.zeros(3, 1, dtype=torch.int32, device=device)
    (grad,) = torch.autograd.grad(tp.reduce_voxels(features.T, coords)[0].sum(), features)
    assert grad.tolist() == [[0, 1, 0]] * 4 + [[1, 0, 0]]


def test_the_results_of_dynamic_voxels_may_be_changed_in_place(device):
    features = torch.ones(3, 1, device=device, requires_grad=True)
    coords = torch.tensor([[4], [-1], [4]], device=device)
    reduced, _, voxels = tp.reduce_voxels(features, coords, "mean")
    voxels.clamp_(min=0)
    reduced.relu_().sum().backward()
    assert features.grad.tolist() == [[0.5], [0], [0.5]]


def test_dynamic_voxels_may_be_none_or_hold_a_nan():
    features = torch.tensor([[1.0], [math.nan], [2.0]])
    assert tp.reduce_voxels(features, torch.full((3, 3), -1))[0].shape == (0, 1)
    assert tp.reduce_voxels(features, torch.zeros(3, 3, dtype=torch.int32))[0].isnan().all()


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("relative", [False, True])
def test_pillar_layouts(backend, axes, relative):
    pillars = tp.voxelize(torch.randn(300, 5), *GRID, 4, 50)
    expected = lidar_reference.pillar_features(*pillars, *GRID)[:, :, : 8 + axes]
    if relative:
        expected[:, :, :axes] = expected[:, :, 8:]
    pillars = [x.to(backend) for x in pillars]
    assert_close(tp.pillar_features(*pillars, *GRID, center_axes=axes, relative=relative), expected)


def decoded(heads, sizes, yaw, one_class, scores, ends, norms):
    """Of one image, with cells of (0.5, 0.25) from (-1, 2)."""
    rows = []
    for y, x in itertools.product(*map(range, heads[0].shape[2:])):
        logits, offset, z, dims, turn, speed = (head[0, :, y, x].tolist() for head in heads)
        place = [(x + offset[0]) / 2 - 1, (y + offset[1]) / 4 + 2]
        if sizes == "wlh":
            dims = [dims[i] for i in (1, 0, 2, 4, 3, 5)]
        sin, cos, sin_log, cos_log = [turn[i] for i in (1, 0, 3, 2)] if yaw == "cos_sin" else turn
        angle = -math.atan2(sin, cos) - math.pi / 2 if yaw == "autoware" else math.atan2(sin, cos)
        spread = (cos**2 * math.exp(sin_log) + sin**2 * math.exp(cos_log)) / (sin**2 + cos**2) ** 2
        box = [*place, z[0], *map(math.exp, dims[:3]), angle, *speed[:2]]
        box += [math.exp(offset[2]) / 2, math.exp(offset[3]) / 4, *map(math.exp, z[1:] + dims[3:])]
        box += [spread, *map(math.exp, speed[2:])]
        ring = sum(math.hypot(*place) >= end for end in ends)
        for label, logit in enumerate(logits):
            score = 1 / (1 + math.exp(-logit))
            if (
                (not one_class or logit == max(logits))
                and (not ends or ring < len(ends))
                and (not scores or score >= scores[3 * ring + label])
                and (not norms or math.hypot(sin, cos) >= norms[label])
            ):
                rows.append((score, label, box))
    return sorted(rows, reverse=True)


@pytest.mark.parametrize(
    ("sizes", "yaw", "one_class", "scores", "ends", "norms"),
    [
        ("lwh", "cos_sin", False, [], [], []),
        ("wlh", "sin_cos", True, [], [], []),
        ("lwh", "sin_cos", False, [0.9, 0, 1], [], []),
        ("lwh", "cos_sin", False, [], [], [2.0, 0, 9]),
        ("wlh", "autoware", True, [0.5, 0.6, 0.7, 0.8, 0.3, 0.1], [3.0, 4.0], [0.3, 1.0, 0]),
    ],
)
def test_decoding(backend, sizes, yaw, one_class, scores, ends, norms):
    heads = torch.randn(2, 23, 9, 11).split([3, 4, 2, 6, 4, 4], 1)
    *others, velocity = (head.to(backend) for head in heads)
    results = tp.decode_centers(
        *others,
        cell_size=(0.5, 0.25),
        origin=(-1, 2),
        top_k=120,
        velocity=velocity,
        sizes=sizes,
        yaw=yaw,
        variance=True,
        one_class=one_class,
        score_thresholds=scores,
        distance_bins=ends,
        yaw_norm_thresholds=norms,
    )
    for item, (boxes, found_scores, labels) in enumerate(zip(*results, strict=True)):
        rows = decoded([head[item:] for head in heads], sizes, yaw, one_class, scores, ends, norms)
        rows = (rows + [(0.0, -1, [0.0] * 18)] * 120)[:120]
        assert labels.tolist() == [row[1] for row in rows]
        torch.testing.assert_close(found_scores.cpu(), torch.tensor([row[0] for row in rows]))
        torch.testing.assert_close(boxes.cpu(), torch.tensor([row[2] for row in rows]))


def test_spare_rows_are_never_kept(backend):
    heads = torch.full((1, 10, 8, 8), -5.0, device=backend)
    heads[0, 1, 3, 4] = 5
    results = tp.decode_centers(
        *heads.split([2, 2, 1, 3, 2], 1),
        cell_size=1,
        origin=0,
        top_k=50,
        score_thresholds=[0.5] * 2,
    )
    boxes, scores, labels = (x[0] for x in results)
    groups = torch.tensor([0, 0], device=backend)[labels]  # which takes -1 for the last class
    for given in (labels, groups, None):
        assert tp.nms_bev(boxes[:, lidar_reference.BEV], scores, 0.2, given).tolist() == [0]
    assert tp.nms_circle(boxes[:, :2], scores, 1, labels, padded=True).tolist() == [0] + [-1] * 49


def decode(**options):
    heads = torch.zeros(1, 10, 2, 2).split([2, 2, 1, 3, 2], 1)
    return tp.decode_centers(*heads, cell_size=1, origin=0, top_k=1, **options)


CLOUD, POSE, LAG = torch.zeros(5, 4), torch.eye(4)[None], torch.zeros(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decode(sizes="hwl"), "sizes must be 'lwh' or 'wlh'"),
        (lambda: decode(yaw="degrees"), "yaw must be"),
        (lambda: decode(variance=True), "offset must have values and their variances"),
        (lambda: decode(score_thresholds=[0.5]), "score_thresholds must have 2 values"),
        (lambda: decode(score_thresholds=[0.5, 2]), "from 0 to 1, got 2"),
        (lambda: decode(distance_bins=[9]), "distance_bins need score_thresholds"),
        (lambda: decode(distance_bins=[9, 8]), "positive and ascend"),
        (lambda: decode(distance_bins=range(1, 10)), "distance_bins must be from 0 to 8"),
        (lambda: decode(yaw_norm_thresholds=[1, math.nan]), "at least 0"),
        (lambda: tp.merge_sweeps([], POSE, LAG), "number of clouds"),
        (lambda: tp.merge_sweeps([CLOUD, CLOUD], POSE, LAG), "poses must have one entry for each"),
        (lambda: tp.merge_sweeps([CLOUD, CLOUD[:, :3]], POSE, LAG), "number of features"),
        (lambda: tp.merge_sweeps([CLOUD], POSE[:, :3, :3], LAG), r"\[sweeps, 3 or 4, 4\]"),
        (lambda: tp.point_cells(CLOUD.double(), *GRID), "points must be float32"),
        (lambda: tp.voxelize([], *GRID, 1, 1), "at least one cloud"),
        (lambda: tp.reduce_voxels(CLOUD, CLOUD), "coords must be int8"),
        (lambda: tp.reduce_voxels(CLOUD, CLOUD[:, :0].int()), "number of columns of coords"),
        (lambda: tp.reduce_voxels(CLOUD, CLOUD.byte(), padded=True), "coords must be signed"),
        (lambda: tp.voxelize([CLOUD, CLOUD[:, :3]], *GRID, 1, 1), "number of features"),
        (lambda: tp.reduce_voxels(CLOUD, CLOUD.int(), "min"), "reduce must be"),
        (
            lambda: tp.pillar_features(*tp.voxelize(CLOUD, *GRID, 1, 1), *GRID, center_axes=1),
            "2 to 3",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
