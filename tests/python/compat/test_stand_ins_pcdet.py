"""The stand-ins for OpenPCDet's extensions and for spconv, called as OpenPCDet calls them."""

import math

import numpy as np
import pytest
import shapely
import torch

from support import lidar_reference
from support.lidar_reference import BEV, random_solids


@pytest.fixture
def iou3d(installed):
    return installed("pcdet.ops.iou3d_nms.iou3d_nms_cuda")


@pytest.fixture
def roiaware(installed):
    return installed("pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda")


def outlines(boxes):
    return lidar_reference.polygons(boxes[:, BEV].double().numpy())


def areas(a, b):
    return torch.from_numpy(shapely.area(shapely.intersection(outlines(a)[:, None], outlines(b))))


def ious(a, b):
    return lidar_reference.box_iou(a[:, BEV], b[:, BEV])


@pytest.mark.parametrize(
    ("name", "reference", "is_paired"),
    [
        ("boxes_iou_bev_cpu", ious, False),
        ("boxes_iou_bev_gpu", ious, False),
        ("boxes_overlap_bev_gpu", areas, False),
        ("boxes_aligned_iou_bev_cpu", ious, True),
        ("boxes_aligned_overlap_bev_gpu", areas, True),
        ("paired_boxes_overlap_bev_gpu", areas, True),
    ],
)
def test_overlaps(iou3d, device, name, reference, is_paired):
    a, b = random_solids(60), random_solids(60 if is_paired else 25)
    expected = reference(a, b).diagonal()[:, None] if is_paired else reference(a, b)
    out = torch.full(expected.shape, math.nan, device=device)
    assert getattr(iou3d, name)(a.to(device).requires_grad_(), b.to(device), out) == 1
    assert not out.requires_grad
    torch.testing.assert_close(out.cpu(), expected.float(), rtol=1e-6, atol=1e-6)
    # The augmentation pastes an object only where its overlaps are exactly 0.
    assert torch.equal(out.cpu() == 0, expected == 0)


def test_boxes_that_fill_a_batch_up_overlap_nothing(iou3d, device):
    boxes = torch.tensor([[0, 0, 0, 2, 3, 1, 0], [0] * 7, [math.nan] * 7], device=device)
    out = torch.ones(3, 3, device=device)
    iou3d.boxes_overlap_bev_gpu(boxes, boxes, out)
    assert out.tolist() == [[6, 0, 0], [0, 0, 0], [0, 0, 0]]


def test_a_scene_without_boxes(iou3d, roiaware, device):
    boxes, points = random_solids(3).to(device), torch.rand(5, 3, device=device)
    assert iou3d.boxes_iou_bev_cpu(boxes, boxes[:0], boxes.new_zeros(3, 0)) == 1
    assert iou3d.nms_gpu(boxes[:0], torch.LongTensor(0), 0.1) == 0
    assert roiaware.points_in_boxes_cpu(boxes[:0], points, points.new_zeros(0, 5).int()) == 1
    mask = torch.ones(3, 5, dtype=torch.int32, device=device)
    roiaware.points_in_boxes_cpu(boxes, points + 99, mask)
    assert not mask.any()


def test_a_result_of_the_wrong_size_is_refused(iou3d):
    with pytest.raises(RuntimeError, match=r"shape '\[4, 4\]' is invalid"):
        iou3d.boxes_aligned_overlap_bev_gpu(random_solids(4), random_solids(4), torch.zeros(4, 4))


@pytest.mark.parametrize(("name", "turn"), [("nms_gpu", 1), ("nms_normal_gpu", 0)])
def test_suppression_writes_the_kept_rows_on_the_cpu(iou3d, device, name, turn):
    boxes = random_solids(150)
    seen = boxes * torch.tensor([1, 1, 1, 1, 1, 1, turn])
    expected = lidar_reference.greedy(ious(seen, seen) > 0.2, -torch.arange(150))
    keep = torch.full((150,), -7)
    assert getattr(iou3d, name)(boxes.to(device), keep, 0.2) == len(expected)
    assert keep.tolist() == expected + [-7] * (150 - len(expected))


def holds(boxes, points, margin):
    """[boxes, points]"""
    wide = boxes.double() + 2 * margin * torch.tensor([0, 0, 0, 1, 1, 0, 0])
    x, y, z = points.double().T
    is_over = torch.from_numpy(shapely.contains_xy(outlines(wide)[:, None], x.numpy(), y.numpy()))
    return is_over & ((z - wide[:, 2:3]).abs() <= wide[:, 5:6] / 2)


def test_every_box_of_a_point(roiaware, device):
    boxes, points = random_solids(12), torch.rand(3000, 3) * torch.tensor([9, 9, 4])
    mask = torch.full((12, 3000), 7, dtype=torch.int32, device=device)
    assert roiaware.points_in_boxes_cpu(boxes.to(device), points.to(device), mask) == 1
    assert torch.equal(mask.cpu(), holds(boxes, points, 1e-2).int())
    assert mask.sum(0).max() > 1


def test_the_first_box_of_a_point(roiaware, device):
    boxes, points = random_solids(24).view(2, 12, 7), torch.rand(2, 500, 3) * 8
    found = torch.full((2, 500), -5, dtype=torch.int32, device=device)
    assert roiaware.points_in_boxes_gpu(boxes.to(device), points.to(device), found) == 1
    inside = torch.stack([holds(*item, 1e-5) for item in zip(boxes, points, strict=True)])
    assert found.tolist() == torch.where(inside.any(1), inside.int().argmax(1), -5).tolist()


def test_each_function_has_its_own_margin_at_the_sides(roiaware):
    box = torch.tensor([[0.0, 0, 0, 4, 2, 2, 0]])
    rows = [[2, 0, 1], [0, 1.009, 0], [2.009, 0, 0], [2.011, 0, 0], [0, 0, 1.005]]
    points, out = torch.tensor(rows), torch.full((1, 5), -1, dtype=torch.int32)
    roiaware.points_in_boxes_gpu(box[None], points[None], out)
    assert out.tolist() == [[0, -1, -1, -1, -1]]
    roiaware.points_in_boxes_cpu(box, points, out)
    assert out.tolist() == [[1, 1, 1, 0, 0]]


GRID = [0.5, 0.25, 4], np.float32([0, -1, -2, 4, 1, 2])


@pytest.fixture
def generator(installed):
    return installed("spconv.utils").Point2VoxelCPU3d(
        vsize_xyz=GRID[0],
        coors_range_xyz=GRID[1],
        num_point_features=4,
        max_num_points_per_voxel=3,
        max_num_voxels=40,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_voxel_generator(installed, generator, dtype):
    points = torch.randint(-20, 70, (900, 4)) / 16  # which both types put into the same cells
    cloud = installed("cumm.tensorview").from_numpy(points.numpy().astype(dtype))
    expected = lidar_reference.voxelize(points, *GRID, 3, 40)
    assert generator.grid_size == [1, 8, 8]
    for result, wanted in zip(generator.point_to_voxel(cloud), expected, strict=True):
        np.testing.assert_array_equal(result.numpy(), wanted.numpy(), strict=True)
        assert np.shares_memory(result.numpy_view(), result.numpy_view())
        assert not np.shares_memory(result.numpy(), result.numpy_view())


def test_float64_points_find_their_cells_before_they_are_rounded(installed, generator):
    cloud = installed("cumm.tensorview").from_numpy(
        np.array([[1 - 1e-12, 0, 0, 2], [0.5, 0, 0, 4]])
    )
    voxels, indices, _ = generator.point_to_voxel_empty_mean(cloud)
    assert indices.numpy().tolist() == [[0, 4, 1]]
    assert voxels.numpy().tolist() == [[[1, 0, 0, 2], [0.5, 0, 0, 4], [0.75, 0, 0, 3]]]


def test_the_voxel_generator_counts_the_features(installed, generator):
    with pytest.raises(ValueError, match=r"points must be \[N, 4\], got shape \[2, 5\]"):
        generator.point_to_voxel(installed("cumm.tensorview").from_numpy(np.zeros((2, 5))))


def test_the_projects_tell_which_spconv_it_is(installed):
    spconv = installed("spconv")
    assert float(spconv.__version__[2:]) >= 2.2
    spconv.constants.SPCONV_USE_DIRECT_TABLE = False
    assert not hasattr(spconv.utils, "VoxelGeneratorV2")
    assert not hasattr(spconv.utils, "VoxelGenerator")
    assert not hasattr(spconv.pytorch, "SparseConv4d")
    assert spconv.pytorch.utils.PointToVoxel(*GRID, 4, 2, 3).grid_size == [1, 8, 8]


def test_a_sparse_model_fails_when_it_is_built(installed):
    spconv = installed("spconv.pytorch")

    class Block(spconv.SparseModule):
        pass

    # OpenPCDet asks this of every layer when it loads a checkpoint.
    assert not isinstance(torch.nn.ReLU(), spconv.conv.SparseConvolution)
    with pytest.raises(NotImplementedError, match=r"spconv\.pytorch\.SparseModule"):
        Block()
    with pytest.raises(NotImplementedError, match=r"spconv\.pytorch\.SubMConv3d"):
        spconv.SubMConv3d(4, 16, 3, indice_key="subm1")


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("bev_pool.bev_pool_ext", "bev_pool_forward"),
        ("ingroup_inds.ingroup_inds_cuda", "forward"),
        ("pointnet2.pointnet2_batch.pointnet2_batch_cuda", "farthest_point_sampling_wrapper"),
        ("pointnet2.pointnet2_stack.pointnet2_stack_cuda", "ball_query_wrapper"),
        ("roiaware_pool3d.roiaware_pool3d_cuda", "forward"),
        ("roipoint_pool3d.roipoint_pool3d_cuda", "forward"),
    ],
)
def test_pooling_and_point_sets_fail_by_name(installed, module, name):
    function = getattr(installed(f"pcdet.ops.{module}"), name)
    with pytest.raises(NotImplementedError, match=f"{module}.{name}"):
        function()
