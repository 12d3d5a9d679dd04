"""Boxes with a height, against Shapely."""

import math

import numpy as np
import pytest
import shapely
import torch

import torch_percept as tp
from support import lidar_reference
from support.lidar_reference import BEV, random_solids


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_iou(backend, dtype):
    a, b = random_solids(40).to(dtype), random_solids(50).to(dtype)
    expected = lidar_reference.box_iou_3d(a, b)
    assert (expected > 0).sum() > 100
    a, b = a.to(backend), b.to(backend)
    iou = tp.box_iou_3d(a, b)
    assert (iou.cpu() - expected).abs().max() < 1e-6
    assert torch.equal(tp.box_iou_3d(a, b[:40], aligned=True)[:, 0], iou.diagonal())
    assert (tp.box_iou_3d(a, a).diagonal() - 1).abs().max() < 1e-12


@pytest.mark.parametrize("column", range(7))
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_box_that_is_not_finite_holds_nothing(device, column, value):
    good = torch.tensor([[0.0, 0, 0, 2, 2, 2, 0]], device=device)
    bad = good.clone()
    bad[0, column] = value
    assert tp.box_iou_3d(torch.cat([bad, good]), bad).tolist() == [[0], [0]]
    assert tp.points_in_boxes(good[None], torch.cat([bad, good])[None]).item() == 1


@pytest.mark.parametrize("count", [0, 30])
def test_each_point_gets_its_first_box(backend, count):
    points, boxes = 8 * torch.rand(2, 900, 4), random_solids(2 * count).view(2, count, 7)
    expected = torch.full((2, 900), -1, dtype=torch.int32)
    for cloud, own, found in zip(points.double(), boxes.double(), expected, strict=True):
        outlines = lidar_reference.polygons(own[:, BEV].numpy())
        for index in reversed(range(count)):
            is_within = shapely.contains_xy(outlines[index], *np.asarray(cloud[:, :2]).T)
            is_level = (cloud[:, 2] - own[index, 2]).abs() <= own[index, 5] / 2
            found[torch.from_numpy(is_within) & is_level] = index
    assert torch.equal(tp.points_in_boxes(points.to(backend), boxes.to(backend)).cpu(), expected)


def test_bad_arguments():
    boxes = random_solids(3)
    with pytest.raises(RuntimeError, match="box_iou_3d: b must have the columns"):
        tp.box_iou_3d(boxes, boxes[:, :5])
    with pytest.raises(RuntimeError, match="b must have the length of a"):
        tp.box_iou_3d(boxes, boxes[:2], aligned=True)
    with pytest.raises(RuntimeError, match="points must have at least x, y and z"):
        tp.points_in_boxes(boxes[None, :, :2], boxes[None])
