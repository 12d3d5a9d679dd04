"""All-pairs and stored volumes with their `grid_sample`, in many spellings, and near misses."""

import pytest
import torch
import torch.nn.functional as F

from support.freeze_models import (
    FlowLookup,
    Sampler,
    TinyMatcher,
    compare,
    randomized,
    read_rows,
    row_products,
    rows_of,
)


def maps_and_centres(batch=2, axes=2, size=(7, 9), dtype=torch.float32):
    """Many of the windows leave the maps."""
    first, second = torch.randn(2, batch, 6, *size, dtype=dtype)
    return first, second, torch.rand(batch, axes, *size, dtype=dtype) * 17 - 4


def assert_found(outcome, operator="lookup_correlation", count=1):
    assert outcome.operators[operator] == count
    assert not outcome.operators.keys() & {"grid_sampler_2d", "bmm", "mm"}
    assert f"{operator}, in the place of" in outcome.report


def assert_left(outcome, reason):
    assert not outcome.operators.keys() & {"lookup_correlation", "lookup_volume"}
    assert f"lookup left, because {reason}" in outcome.report


FLOW = {
    "matmul": FlowLookup(),
    "bmm, rows first": FlowLookup("bmm", order="yx", sampler=Sampler(joining="stack")),
    "einsum, pooled features": FlowLookup("einsum", "pooled", sampler=Sampler(joining="together")),
    "interpolated features": FlowLookup(pyramid="interpolated", sampler=Sampler(False)),
    "transposed": FlowLookup("transposed", sampler=Sampler(False, "together")),
    "oblong window": FlowLookup(radius=(1, 3)),
    "scaled volume": FlowLookup(on_volume=lambda x: x * -3),
    "shifted taps": FlowLookup(levels=1, on_taps=lambda x: 0.3 - x.neg()),
    "stretched centres": FlowLookup(levels=1, step=2, on_taps=lambda x: x * 0.5),
    "swapped axes": FlowLookup(on_taps=lambda x: x.flip(-1)),
}


@pytest.mark.parametrize("name", FLOW)
def test_flow(name, device):
    assert_found(compare(FLOW[name], *maps_and_centres(), device=device))


def test_one_pair_without_a_batch(device):
    assert_found(compare(FlowLookup("mm"), *maps_and_centres(1), device=device))


def test_maps_of_two_sizes(device):
    first, _, coords = maps_and_centres()
    assert_found(compare(FlowLookup(), first, torch.randn(2, 6, 10, 5), coords, device=device))


def test_both_directions_of_one_volume(device):
    def both(first, second, coords):
        pairs, lookup = first.flatten(2).mT @ second.flatten(2), FlowLookup()
        return [lookup.read([x.reshape(-1, 1, 7, 9)], coords) for x in (pairs, pairs.mT)]

    assert_found(compare(both, *maps_and_centres(), device=device), count=2)


def test_levels_whose_centres_differ_get_a_call_each(device):
    lookup = FlowLookup(on_taps=lambda x: x + 0.25)
    assert_found(compare(lookup, *maps_and_centres(), device=device), count=2)


FLOW_MISSES = {
    "`clamp` changes each tap": FlowLookup(on_taps=lambda x: x.clamp(0, 6)),
    "`clamp` changes the volume": FlowLookup(on_volume=lambda x: x.clamp(-1, 1)),
    "`add` changes the volume": FlowLookup(on_volume=lambda x: x + 1),
    "`max_pool2d` changes the volume": FlowLookup(on_volume=lambda x: F.max_pool2d(x, 3, 1, 1)),
    "its volume is not just the dot products": FlowLookup(on_volume=lambda x: x * x.sigmoid()),
    "the volume's planes are not whole maps": FlowLookup(on_volume=lambda x: x.mT),
    "its padding is not zeros": FlowLookup(sampler=Sampler(padding="border")),
    "its taps are not bilinear": FlowLookup(sampler=Sampler(mode="nearest")),
    "its taps are not a window": FlowLookup(step=2),
    "its centres are not in the order": FlowLookup(on_taps=lambda x: x.flip(0)),
}


@pytest.mark.parametrize("reason", FLOW_MISSES)
def test_flow_near_misses(reason, device):
    assert_left(compare(FLOW_MISSES[reason], *maps_and_centres(), device=device), reason)


@pytest.mark.parametrize(
    ("use", "reason"),
    [(torch.sum, "the volume has another user, `sum`"), (torch.clone, "the volume is returned")],
)
def test_a_volume_that_is_needed_anyway(use, reason, device):
    def model(first, second, coords):
        volumes = FlowLookup().volumes(first, second)
        return FlowLookup().read(volumes, coords), use(volumes[1])

    first, second, coords = maps_and_centres()
    assert_left(compare(model, first.abs(), second.abs(), coords, device=device), reason)


def test_one_pixel(device):
    coords = torch.tensor([1.3, 4.6]).view(1, 2, 1, 1)
    inputs = torch.randn(1, 6, 1, 1), torch.randn(1, 6, 7, 9), coords
    assert_left(compare(FlowLookup(), *inputs, device=device), "it has one pixel")


def stereo(product="einsum", **settings):
    return lambda left, right, x: read_rows(row_products(left, right, product), x, **settings)


@pytest.mark.parametrize(
    "model",
    [stereo(), stereo("transposed"), stereo("bmm", sampler=Sampler(False, "stack"), levels=3)],
)
def test_stereo(model, device):
    assert_found(compare(model, *maps_and_centres(axes=1), device=device))


def test_stereo_between_rows(device):
    model = stereo(sampler=Sampler(False), y=0.5)
    outcome = compare(model, *maps_and_centres(axes=1), device=device)
    assert_left(outcome, "its taps leave their row")


@pytest.mark.parametrize(("model", "axes"), [(FlowLookup(), 2), (stereo(), 1)])
def test_float64(model, axes, device):
    assert_found(compare(model, *maps_and_centres(axes=axes, dtype=torch.float64), device=device))


@pytest.mark.parametrize("groups", [1, 3])
def test_a_stored_volume(groups, device):
    inputs = torch.randn(2, groups, 11, 7, 9), maps_and_centres(axes=1)[2]
    outcome = compare(lambda volume, x: read_rows(rows_of(volume), x), *inputs, device=device)
    assert_found(outcome, "lookup_volume")


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("axes", [1, 2])
def test_a_whole_network(axes, autocast, device):
    images = torch.randn(2, 2, 3, 14, 18)
    outcome = compare(randomized(TinyMatcher(axes)), *images, device=device, autocast=autocast)
    assert_found(outcome, count=2)
    assert outcome.operators["convex_upsample"] == 1
