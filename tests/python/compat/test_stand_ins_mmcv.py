"""The stand-in for `mmcv._ext`, called as mmcv's Python calls it."""

import pytest
import shapely
import torch
import torch.nn.functional as F

from support import lidar_reference, reference, sampling_reference
from support.lidar_reference import BEV, random_solids

GRID = [0.5, 0.5, 2.0], [0.0, -2.0, -1.0, 4.0, 2.0, 1.0]


@pytest.fixture
def ext(installed):
    return installed("mmcv._ext")


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected.to(actual), rtol=1e-4, atol=1e-5)


def with_gradients(function, *inputs):
    """The result, a gradient of it, and those of the inputs."""
    leaves = [x.detach().cpu().double().requires_grad_() for x in inputs]
    out = function(*leaves)
    grad = torch.randn_like(out)
    return out.detach(), grad.to(inputs[0]), torch.autograd.grad(out, leaves, grad)


def cloud(device):
    return (torch.rand(300, 4) * torch.tensor([5, 5, 2, 1]) - torch.tensor([0.5, 2.5, 1, 0])).to(
        device
    )


def test_hard_voxels(ext, device):
    points, count = cloud(device), torch.zeros((), dtype=torch.long)
    outs = (
        points.new_zeros(90, 3, 4),
        *(points.new_zeros(x, dtype=torch.int) for x in [(90, 3), (90,)]),
    )
    settings = {"max_points": 3, "max_voxels": 90, "NDim": 3, "deterministic": True}
    ext.hard_voxelize_forward(points, *map(torch.tensor, GRID), *outs, count, **settings)
    for out, expected in zip(outs, lidar_reference.voxelize(points, *GRID, 3, 90), strict=True):
        assert torch.equal(out[:count].cpu(), torch.as_tensor(expected).to(out.dtype))


def test_dynamic_voxels(ext, device):
    points = cloud(device)
    cells = points.new_zeros(300, 3, dtype=torch.int)
    ext.dynamic_voxelize_forward(points, *map(torch.tensor, GRID), cells, NDim=3)
    expected = ((points[:, :3].cpu() - torch.tensor(GRID[1][:3])) / torch.tensor(GRID[0])).floor()
    is_inside = ((expected >= 0) & (expected < torch.tensor([8, 8, 1]))).all(1, keepdim=True)
    assert torch.equal(cells.cpu(), expected.flip(1).where(is_inside, -1).int())
    with pytest.raises(NotImplementedError, match="NDim=2"):
        ext.dynamic_voxelize_forward(points, *map(torch.tensor, GRID), cells, NDim=2)


@pytest.mark.parametrize("mode", ["max", "mean", "sum"])
def test_dynamic_scatter(ext, device, mode):
    feats, coors = torch.randn(80, 5, device=device), torch.randint(-1, 3, (80, 3), dtype=torch.int)
    cells = coors[(coors >= 0).all(1)].unique(dim=0)
    members = (cells[:, None] == coors).all(2)
    reduce = getattr(torch, mode.replace("max", "amax"))
    out, grad, grads = with_gradients(
        lambda x: torch.stack([reduce(x[i], 0) for i in members]), feats
    )

    reduced, found, owners, counts = ext.dynamic_point_to_voxel_forward(
        feats, coors.to(device), mode
    )
    assert_close(reduced, out)
    assert torch.equal(found.cpu(), cells)
    assert torch.equal(owners.cpu(), members.int().argmax(0).where(members.any(0), -1).int())
    assert torch.equal(counts.cpu(), members.sum(1).int())
    result = torch.ones_like(feats)
    ext.dynamic_point_to_voxel_backward(result, grad, feats, reduced, owners, counts, mode)
    assert_close(result, grads[0])


def test_overlaps(ext, device):
    a, b = random_solids(30), random_solids(20)
    outlines = [lidar_reference.polygons(x[:, BEV].double().numpy()) for x in (a, b)]
    areas = torch.from_numpy(shapely.area(shapely.intersection(outlines[0][:, None], outlines[1])))
    out = torch.zeros(30, 20, device=device)
    ext.iou3d_boxes_overlap_bev_forward(a.to(device), b.to(device), out)
    assert_close(out, areas)

    flat = a[:, BEV].to(device), b[:, BEV].to(device)
    for flag, expected in enumerate(
        [lidar_reference.box_iou(a[:, BEV], b[:, BEV]), areas / (a[:, 3:4] * a[:, 4:5])]
    ):
        ext.box_iou_rotated(*flat, out.view(-1), mode_flag=flag, aligned=False)
        assert_close(out, expected)
        ext.box_iou_rotated(flat[0][:20], flat[1], out[0], mode_flag=flag, aligned=True)
        assert_close(out[0], expected.diagonal())


def kept_of(boxes, scores):
    return list(lidar_reference.greedy(lidar_reference.box_iou(boxes, boxes) > 0.1, scores))


@pytest.mark.parametrize(
    ("name", "turn"), [("iou3d_nms3d_forward", 1), ("iou3d_nms3d_normal_forward", 0)]
)
def test_suppression_of_sorted_solids(ext, device, name, turn):
    boxes = random_solids(70)
    keep, count = (torch.zeros(x, dtype=torch.long, device=device) for x in [(70,), ()])
    getattr(ext, name)(boxes.to(device), keep, count, nms_overlap_thresh=0.1)
    expected = kept_of(boxes[:, BEV] * torch.tensor([1, 1, 1, 1, turn]), -torch.arange(70.0))
    assert keep[:count].tolist() == expected
    assert len(expected) < 70


def test_rotated_suppression(ext, device):
    boxes, scores, labels = random_solids(70)[:, BEV], torch.rand(70), torch.arange(70) % 2
    dets, order = torch.cat([boxes, labels[:, None]], 1), scores.argsort(descending=True)
    given = (x.to(device) for x in (dets, scores, order, dets[order], labels))
    assert ext.nms_rotated(*given, 0.1, True).tolist() == kept_of(boxes, scores)


@pytest.mark.parametrize("offset", [0, 1])
def test_upright_suppression(ext, device, offset):
    pytest.importorskip("torchvision")
    low, sizes, scores = 20 * torch.rand(70, 2), 1 + 4 * torch.rand(70, 2), torch.rand(70)
    corners = torch.cat([low, low + sizes - offset], 1).to(device)
    kept = ext.nms(corners, scores.to(device), iou_threshold=0.1, offset=offset)
    assert kept.tolist() == kept_of(F.pad(torch.cat([low + sizes / 2, sizes], 1), (0, 1)), scores)


def test_points_in_boxes_that_stand_on_their_z(ext, device):
    boxes = torch.tensor([[[0, 0, 0, 4, 2, 2, torch.pi / 2], [0, 1, 0, 1, 1, 1, 0]]], device=device)
    points = torch.tensor(
        [[[0, 1.2, 0.5], [0, 0, -0.5], [0, -1.5, 1.5], [1.5, 0, 1]]], device=device
    )
    first, each = (points.new_zeros(x, dtype=torch.int) for x in [(1, 4), (1, 4, 2)])
    ext.points_in_boxes_part_forward(boxes, points, first)
    ext.points_in_boxes_all_forward(boxes, points, each)
    assert first.tolist() == [[0, -1, 0, -1]]
    assert each.tolist() == [[[1, 1], [0, 0], [1, 0], [0, 0]]]
    rows = torch.zeros(2, 4, dtype=torch.int)
    ext.points_in_boxes_cpu_forward(boxes[0].cpu(), points[0].cpu(), rows)
    assert torch.equal(rows, each[0].T.cpu())


def test_correlation(ext, device):
    pairs = {
        "k": (3, 1),
        "patch": (3, 5),
        "d": (2, 1),
        "pad": (1, 0),
        "dilation": (1, 2),
        "dilation_patch": (2, 1),
    }
    sizes = {
        name + axis: size
        for name, pair in pairs.items()
        for axis, size in zip("HW", pair, strict=True)
    }
    maps = torch.randn(2, 2, 4, 9, 10, device=device)
    out, grad, grads = with_gradients(lambda *x: reference.correlation(*x, *pairs.values()), *maps)
    result, results = maps.new_zeros(out.shape), torch.zeros_like(maps)
    ext.correlation_forward(*maps, result, **sizes)
    ext.correlation_backward(grad, *maps, *results, **sizes)
    assert_close(result, out)
    assert_close(results, torch.stack(grads))


def test_deformable_attention(ext, device):
    sizes = [(6, 4), (3, 2)]
    value, *others = (
        torch.rand(x, device=device) for x in [(2, 30, 4, 8), (2, 9, 4, 2, 3, 2), (2, 9, 4, 2, 3)]
    )
    out, grad, grads = with_gradients(
        lambda x, *rest: sampling_reference.deformable_attention(x, sizes, *rest), value, *others
    )
    given = value, torch.tensor(sizes, device=device), torch.tensor([0, 24], device=device), *others
    assert_close(ext.ms_deform_attn_forward(*given, im2col_step=64), out)
    results = [torch.zeros_like(x) for x in (value, *others)]
    ext.ms_deform_attn_backward(*given, grad, *results, im2col_step=64)
    for result, expected in zip(results, grads, strict=True):
        assert_close(result, expected)


def test_roi_align(ext, device):
    """An aligned region of whole pixels, with two samples to a bin, is an average pooling."""
    pytest.importorskip("torchvision")
    maps, rois = (
        torch.randn(2, 3, 9, 9, device=device),
        torch.tensor([[1.0, 2, 4, 14, 12]], device=device),
    )
    out, grad, grads = with_gradients(lambda x: F.avg_pool2d(x[1:, :, 2:6, 1:7], 2), maps)
    settings = {
        "aligned_height": 2,
        "aligned_width": 3,
        "spatial_scale": 0.5,
        "sampling_ratio": 2,
        "aligned": True,
    }
    result, of_maps, none = maps.new_zeros(out.shape), torch.zeros_like(maps), maps.new_zeros(0)
    ext.roi_align_forward(maps, rois, result, none, none, pool_mode=1, **settings)
    ext.roi_align_backward(grad, rois, none, none, of_maps, pool_mode=1, **settings)
    assert_close(result, out)
    assert_close(of_maps, grads[0])
    with pytest.raises(NotImplementedError, match="pool_mode='max'"):
        ext.roi_align_forward(maps, rois, result, result, result, pool_mode=0, **settings)


@pytest.mark.parametrize("weight", [[], [0.5, 2.0, 3.0]])
def test_focal_loss(ext, device, weight):
    pytest.importorskip("torchvision")
    logits, weight = 3 * torch.randn(40, 3, device=device), torch.tensor(weight)
    target = torch.randint(3 if len(weight) else 4, (40,))  # 3 is the background

    def formula(x):
        p, is_true = x.sigmoid(), F.one_hot(target, 4)[:, :3].bool()
        loss = torch.where(is_true, -0.25 * (1 - p) ** 2 * p.log(), -0.75 * p**2 * (1 - p).log())
        return loss * weight[target, None] if len(weight) else loss

    out, grad, grads = with_gradients(formula, logits)
    given, (result, slopes) = (
        (logits, target.to(device), weight.to(device)),
        logits.new_zeros(2, 40, 3),
    )
    ext.sigmoid_focal_loss_forward(*given, result, gamma=2.0, alpha=0.25)
    ext.sigmoid_focal_loss_backward(*given, slopes, gamma=2.0, alpha=0.25)
    assert_close(result, out)
    assert_close(slopes * grad, grads[0])


def test_a_sparse_convolution_is_refused_by_name(ext):
    assert isinstance(ext.get_compiler_version(), str)
    with pytest.raises(NotImplementedError, match=r"mmcv\._ext\.get_indice_pairs_3d_forward"):
        ext.get_indice_pairs_3d_forward()
