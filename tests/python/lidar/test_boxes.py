"""Overlaps beside Shapely's, and suppression beside a plain loop."""

import math
from functools import cache

import pytest
import torch

import torch_percept as tp
from support import lidar_reference as reference

COUNT = 300


def boxes(count=COUNT, spread=2.0):
    centres, sizes = torch.randn(count, 2) * spread, torch.rand(count, 2) * 5 + 0.1
    return torch.cat([centres, sizes, torch.randn(count, 1) * 4], 1)


def moved(a, along=0.0, across=0.0, turn=0.0):
    """By shares of the boxes' own sides."""
    shift = torch.complex(along * a[:, 2], across * a[:, 3]) * torch.polar(
        torch.ones(len(a)), a[:, 4]
    )
    return a + torch.stack(
        [shift.real, shift.imag, 0 * a[:, 0], 0 * a[:, 0], turn + 0 * a[:, 0]], 1
    )


def times(a, *factors):
    return a * torch.tensor(factors)


def tiny_angles():
    return torch.logspace(-8, -1, COUNT)


PAIRS = {
    "random": lambda a: (a, boxes()),
    "identical": lambda a: (a, a),
    "half a turn": lambda a: (a, moved(a, turn=math.pi)),
    "a quarter turn": lambda a: (a, moved(a, turn=math.pi / 2)[:, [0, 1, 3, 2, 4]]),
    "sides touch": lambda a: (a, moved(a, across=1)),
    "corners touch": lambda a: (a, moved(a, 1, -1)),
    "sides in line": lambda a: (a, moved(a, 0.3)),
    "nested": lambda a: (a, times(moved(a, 0.1), 1, 1, 0.5, 0.25, 1)),
    "nearly parallel": lambda a: (a, moved(a, 0.1, 1e-6, tiny_angles())),
    "needles": lambda a: (
        b := times(a, 1, 1, 100, 1e-4, 1),
        moved(b, 0.1, 0.1, tiny_angles() / 100),
    ),
    "tiny": lambda a: [times(x, 1e-20, 1e-20, 1e-20, 1e-20, 1) for x in (a, boxes())],
    "huge": lambda a: [times(x, 1e30, 1e30, 1e30, 1e30, 1) for x in (a, boxes())],
    "tiny in large": lambda a: (a, times(a, 1, 1, 1e-3, 1e-3, 2)),
    "far away": lambda a: [x + torch.tensor([4e6, -5e5, 0, 0, 0]) for x in (a, boxes())],
    "on a grid": lambda a: [times(x, 1, 1, 1, 1, 0).ceil() for x in (a, boxes())],
    "many turns": lambda a: (times(a, 1, 1, 1, 1, 1e6), boxes()),
}


@pytest.mark.parametrize("name", PAIRS)
def test_iou_agrees_with_shapely(backend, name):
    a, b = PAIRS[name](boxes())
    iou = tp.box_iou_bev(a.to(backend), b.to(backend)).cpu()
    assert ((iou >= 0) & (iou <= 1)).all()
    torch.testing.assert_close(
        iou.diagonal().double(), reference.paired_iou(a, b), atol=1e-6, rtol=0
    )
    torch.testing.assert_close(
        tp.box_iou_bev(b.to(backend), a.to(backend)).T.cpu(), iou, atol=1e-7, rtol=0
    )


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float32, 1e-7), (torch.float64, 1e-10), (torch.float16, 5e-4), (torch.bfloat16, 4e-3)],
)
def test_every_pair_in_every_type(backend, dtype, tolerance):
    a, b = boxes(37, 4).to(dtype), boxes(131, 4).to(dtype)
    iou = tp.box_iou_bev(a.to(backend), b.to(backend))
    assert iou.dtype == dtype
    torch.testing.assert_close(iou.cpu().double(), reference.box_iou(a, b), atol=tolerance, rtol=0)


@pytest.mark.parametrize("side", [1e-3, 2e-7, 1e-20])
def test_a_tiny_box_in_a_large_one_has_all_its_digits(backend, side):
    large = boxes(40, 0).double().to(backend)
    tiny = large * large.new_tensor([1, 1, side, side, 2])
    for pair in ((tiny, large), (large, tiny)):
        assert (tp.box_iou_bev(*pair).diagonal() / side**2 - 1).abs().max() < 1e-12


@pytest.mark.parametrize("scale", [1, 1e-2, 1e-5])
def test_boxes_that_touch_have_exactly_no_overlap(backend, scale):
    a = boxes(spread=0).double()
    b = a * a.new_tensor([1, 1, scale, scale, 1])
    b[:, 0], b[:, 1] = torch.stack([-a[:, 4].sin(), a[:, 4].cos()]) * (a[:, 3] + b[:, 3]) / 2
    for pair in ((a, b), (b, a)):
        assert not tp.box_iou_bev(*(x.to(backend) for x in pair)).diagonal().any()


def test_a_box_overlaps_itself_exactly(backend):
    a = torch.cat([torch.tensor([[0, 0, 180.64223, 136.36337, 0.95596486]]), boxes(spread=1e4)]).to(
        backend
    )
    assert (tp.box_iou_bev(a, a).diagonal() == 1).all()


@pytest.mark.parametrize("column", range(5))
@pytest.mark.parametrize("value", [0, -1, torch.nan, torch.inf])
def test_a_box_without_area_overlaps_nothing(backend, column, value):
    a = torch.tensor([[0.0, 0, 4, 4, 0]] * 3, device=backend)
    a[:2, column] = value
    has_area = column not in (2, 3) and math.isfinite(value)
    assert (tp.box_iou_bev(a, a)[0] > 0).tolist() == [has_area] * 3
    assert tp.box_iou_bev(a, a).isfinite().all()
    assert tp.nms_bev(a, torch.ones(3, device=backend), 0).tolist() == (
        [0] if has_area else [0, 1, 2]
    )


@cache
def clustered(count):
    centres = boxes(count // 12 + 1, count**0.5 * 2)
    scene = centres[torch.randint(len(centres), (count,))] + torch.randn(count, 5) * 0.3
    scene[:, 2:4].clamp_(min=0.1)
    scores = torch.randint(count // 3 + 1, (count,)).float()  # with ties
    return (
        scene,
        scores,
        torch.randint(-1, 3, (count,)) * 2**53 + 1,
        reference.box_iou(scene, scene).float(),
    )


@pytest.mark.parametrize("count", [1, 33, 1100, pytest.param(4300, marks=pytest.mark.long)])
@pytest.mark.parametrize("labelled", [False, True])
def test_nms_is_greedy(backend, count, labelled):
    scene, scores, labels, iou = clustered(count)
    labels = labels if labelled else None
    given = {"labels": labels.to(backend)} if labelled else {}
    for threshold in (0, 0.45, 1):
        kept = tp.nms_bev(scene.to(backend), scores.to(backend), threshold, **given)
        assert kept.dtype == torch.int64
        assert kept.tolist() == reference.greedy(iou > threshold, scores, labels)
    centres = scene[:, :2].double()
    near = torch.cdist(centres, centres, compute_mode="donot_use_mm_for_euclid_dist") < 0.4
    expected = reference.greedy(near, scores, labels)
    arguments = scene.to(backend)[:, :2], scores.to(backend), 0.4
    assert tp.nms_circle(*arguments, **given).tolist() == expected
    assert tp.nms_circle(*arguments, **given, padded=True).tolist() == expected + [-1] * (
        count - len(expected)
    )


@pytest.mark.parametrize(
    "stray", [[1e30, -1e30, 1, 1, 0], [0, 0, 1e4, 1e4, 1], [math.nan, 0, 1, 1, 0]]
)
def test_one_stray_box_changes_no_other_result(device, stray):
    scene, scores, _, iou = clustered(4300)
    boxes, last = (
        torch.cat([scene, torch.tensor([stray])]),
        torch.cat([scores, scores.min()[None] - 1]),
    )
    kept = tp.nms_bev(boxes.to(device), last.to(device), 0.45).tolist()
    assert kept == [*reference.greedy(iou > 0.45, scores), 4300]


@pytest.mark.parametrize("name", PAIRS)
def test_suppression_turns_at_the_last_bit_of_the_iou(device, name):
    scores = torch.tensor([2.0, 1.0], device=device)
    for pair in torch.stack(PAIRS[name](boxes()), 1)[::30].to(device):
        iou = tp.box_iou_bev(pair[:1], pair[1:])[0, 0]
        for threshold in (iou, iou.nextafter(0 * iou), 0.99 * iou, (1.01 * iou).clamp(max=1)):
            assert len(tp.nms_bev(pair, scores, threshold.item())) == (1 if iou > threshold else 2)


@pytest.mark.parametrize("place", [0, 1e3, 4e6, 1e12])
def test_circles_turn_at_the_radius_in_float64(device, place):
    centres = torch.tensor([[0, 0], [3, 4]], dtype=torch.float64, device=device) / 4 + place
    scores = torch.ones(2, device=device)
    for radius in (1, 1.25 - 1e-12, 1.25, 1.25 + 1e-12, 2):
        assert len(tp.nms_circle(centres, scores, radius)) == (1 if radius > 1.25 else 2)


def test_a_suppressed_box_suppresses_nothing(backend):
    chain = torch.tensor([0.0, 0, 1.5, 1, 0]).repeat(9001, 1)
    chain[:, 0] = torch.arange(9001)
    kept = tp.nms_bev(chain.to(backend), -chain[:, 0].to(backend), 0.1)
    assert kept.tolist() == list(range(0, 9001, 2))


def test_the_comparisons_are_strict(backend):
    a = torch.tensor([[0.0, 0, 3, 1, 0], [1, 0, 3, 1, 0], [0, 1, 3, 1, 0]], device=backend)
    scores = torch.tensor([3.0, 2, 1], device=backend)
    assert tp.nms_bev(a, scores, 0.5).tolist() == [0, 1, 2]
    assert tp.nms_bev(a, scores, 0).tolist() == [0, 2]
    assert tp.nms_circle(a[:, :2], scores, 1).tolist() == [0, 1, 2]
    assert tp.nms_circle(a[:, :2], scores, torch.inf).tolist() == [0]


def test_only_a_row_of_nothing_but_zeros_is_spare_without_a_label(backend):
    rows = torch.cat([torch.eye(6), torch.zeros(1, 6)]).to(backend)
    assert tp.nms_bev(rows[:, :5], rows[:, 5], 0.5).tolist() == [5, 0, 1, 2, 3, 4]


def test_nan_scores_come_last_and_zeros_tie(device):
    scores = torch.tensor([torch.nan, -0.0, 0.0, torch.inf, -0.0, -1], device=device)
    assert tp.nms_circle(torch.zeros(6, 2, device=device), scores, 0).tolist() == [3, 1, 2, 4, 5, 0]


BOXES, SCORES = torch.rand(4, 5), torch.rand(4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: tp.box_iou_bev(BOXES, torch.rand(2, 7)),
            r"b must have the columns x, y, length.*\[2, 7\]",
        ),
        (lambda: tp.box_iou_bev(BOXES, BOXES.double()), "b must have the dtype of a"),
        (lambda: tp.nms_bev(BOXES, SCORES[1:], 0.5), "scores must have the length of boxes"),
        (lambda: tp.nms_bev(BOXES, SCORES, 50), "iou_threshold must be from 0 to 1, got 50"),
        (lambda: tp.nms_bev(BOXES, SCORES, 0.5, SCORES), "labels must be int8"),
        (
            lambda: tp.nms_bev(BOXES[0].expand(2**24 + 1, 5), SCORES, 0.5),
            "boxes must be at most 16777216",
        ),
        (
            lambda: tp.nms_circle(BOXES[:, :2].to("meta"), SCORES, 1, padded=True),
            r"scores must be on the device of centers \(meta\), got cpu",
        ),
        (
            lambda: tp.nms_bev(BOXES, SCORES.to("meta"), 0.5, padded=True),
            r"scores must be on the device of boxes \(cpu\), got meta",
        ),
        (lambda: tp.nms_circle(BOXES, SCORES, 1), "centers must have the columns x and y"),
        (lambda: tp.nms_circle(BOXES[:, :2], SCORES, torch.nan), "radius must be at least 0"),
    ],
)
def test_names_what_is_wrong(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
