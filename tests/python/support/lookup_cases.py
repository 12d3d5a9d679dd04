"""The rows of lookup_correlation in the table of cases, and its definition."""

import torch

import torch_percept as tp
from support import reference
from support.case import Case, coordinates


def _within(place, size, padding):
    if padding != "border" or size == 0:
        return place
    return torch.where(place >= size - 1, size - 1, place.clamp(min=0))  # no slope at the last


def definition(
    query,
    maps,
    coords,
    radius=0,
    *,
    query_index=None,
    map_index=None,
    strides=None,
    groups=1,
    padding="zeros",
    order="yx",
    scale=1.0,
):
    def chosen(images, index):
        if index is None:
            return images[: len(coords)]
        index = index.long().cpu()
        index = torch.where((index >= 0) & (index < len(images)), index, len(images))
        return torch.cat([images, images.new_zeros(1, *images.shape[1:])])[index]

    ry, rx = reference.pair(radius)
    taps = [(i, j) for i in range(-ry, ry + 1) for j in range(-rx, rx + 1)]
    taps.sort(key=lambda tap: tap if order == "yx" else tap[::-1])
    down, right = torch.tensor(taps).T[..., None, None]
    levels = []
    for level, features in enumerate(maps):
        centres = coords / (strides[level] if strides else 2**level)
        x, y = (centres if coords.dim() == 5 else centres[:, None])[:, :, None].unbind(3)
        y = _within(y + down, features.shape[2], padding).flatten(1, 3)
        x = _within(x + right, features.shape[3], padding).flatten(1, 3)
        sampled = reference.interpolate(chosen(features, map_index), y, x)
        products = (
            sampled.unflatten(2, (-1, query.shape[2])) * chosen(query, query_index)[:, :, None]
        )
        levels.append(products.unflatten(1, (groups, -1)).sum(2).flatten(1, 2))
    return scale * torch.cat(levels, 1)


def _on_flat_inputs(function):
    """The table's inputs all have four dimensions."""

    def call(query, *others, **options):
        *maps, coords = others
        if coords is not None and coords.shape[1] != 2:
            coords = coords.reshape(coords.shape[0], coords.shape[1] // 2, 2, *coords.shape[2:])
        return function(query, maps, coords, **options)

    return call


def case(name, channels=16, size=(13, 21), maps=((13, 21),), centres=1, spread=1.5, **options):
    def position(*shape):
        return torch.cat([coordinates(spread)(*shape) for _ in range(centres)], 1)

    shapes = [(channels, *each) for each in (size, *maps)]
    function, exact = map(_on_flat_inputs, (tp.lookup_correlation, definition))
    return Case(f"lookup-{name}", function, shapes, options, position, exact)


TYPICAL = [
    case("typical", size=(6, 24), maps=[(9, 20)], centres=2, radius=(1, 2), padding="border"),
    case("sweep", size=(6, 24), maps=[(9, 20)], centres=3, groups=4, scale=0.25),
]
OTHERS = [
    case("defaults"),
    case("levels", maps=[(13, 21), (6, 10), (0, 5)], radius=1, order="xy"),
    case("strides", maps=[(13, 21), (4, 7)], radius=(0, 1), strides=(0.75, 3)),
    case("sweep-strides", maps=[(13, 21), (4, 7)], groups=8, strides=(1, 3), padding="border"),
    case("grouped-windows", channels=24, centres=2, radius=1, groups=3, order="xy"),
    case("groups-of-one", channels=4, centres=3, groups=4, padding="border"),
    case("windows-in-groups-of-one", channels=3, radius=1, groups=3, order="xy"),
    case("few-points", size=(1, 3), maps=[(40, 50), (20, 25)], channels=12, radius=1, groups=2),
    case("oddly-grouped-windows", channels=6, radius=(1, 0), groups=2),
    case("points", size=(1, 150), maps=[(9, 150), (4, 75)], spread=4, radius=2, padding="border"),
    case("patches", size=(3, 3), maps=[(5, 6)], centres=20, radius=1),
]
