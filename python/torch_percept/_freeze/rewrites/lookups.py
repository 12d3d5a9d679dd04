"""Replaces `grid_sample` of windows by our lookups, with all levels of a pyramid in one call.

A volume of dot products becomes `lookup_correlation` of its two maps, and is never made. Any other
volume with one row for each pixel becomes `lookup_volume`.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch

from torch_percept._freeze.constants import ancestors
from torch_percept._freeze.graph import Graph, NearMiss
from torch_percept._freeze.node import (
    Node,
    aten,
    dtype,
    is_call,
    is_variable,
    name_of,
    numel,
    shape,
)
from torch_percept._freeze.rewrites.arrangement import RESHAPE
from torch_percept._freeze.rewrites.casts import CAST
from torch_percept._freeze.rewrites.volumes import Volume, volume_of
from torch_percept._freeze.rewrites.windows import Window, Windows, centres
from torch_percept._loader import ops

_MOST_LEVELS = 16
_MOST_MOVED = 64  # nodes, to have a level in time for the first


class Sample(NamedTuple):
    node: Node
    volume: Volume | None
    window: Window
    sources: list[Node]
    pixels: tuple[int, ...]  # B, H and W
    is_row: bool
    stride: int  # of its level


def replace(graph: Graph) -> None:
    windows = Windows(graph)
    of_products: dict[Node, list[tuple[Node, Volume]]] = defaultdict(list)
    samples = []
    for node in graph.calls(aten.grid_sampler_2d.default):
        x = node.args[0]
        if not (numel(node) and is_variable(x) and math.prod(shape(node)[2:]) > 2):
            continue
        if shape(x)[1] == 1 and (volume := volume_of(x)) is not None:
            of_products[volume.products].append((node, volume))
        elif shape(x)[2] == 1:
            samples += _all_or_none(graph, windows, [(node, None)])
        elif shape(x)[1] == 1 and shape(x)[0] > math.prod(shape(node)[2:]):  # a plane for a pixel
            graph.leave(node, "lookup", "its volume is not just the dot products of two maps")
    for uses in of_products.values():
        samples += _all_or_none(graph, windows, uses)

    # A replacement may replace a later sample's source, so all are built first.
    replacements = []
    for pyramid in _pyramids(sorted(samples, key=lambda sample: sample.node)):
        replacements += _look_up(graph, pyramid)
    graph.replace_all(replacements)
    graph.sweep()


def _all_or_none(graph: Graph, windows: Windows, uses: list[Any]) -> list[Sample]:
    """While one user needs the volume, reading it is as fast as a lookup."""
    samples = []
    try:
        for node, volume in uses:
            samples.append(_sample(windows, node, volume))
        path = {each for _, volume in uses if volume for each in volume.path}
        readers = {node for node, _ in uses if node.args[1] not in path}
        for user in (user for each in path for user in each.users):
            if user.op == "output":
                raise NearMiss("the volume is returned")
            if user not in path and user not in readers:
                raise NearMiss(f"the volume has another user, `{name_of(user)}`")
    except NearMiss as miss:
        graph.leave(node, "lookup", miss)
        return []
    return samples


def _sample(windows: Windows, node: Node, volume: Volume | None) -> Sample:
    if volume is not None and volume.obstacle is not None:
        raise NearMiss(volume.obstacle)
    count, _, height, width = shape(node.args[0])
    pairs, each = (1, count) if volume is None else volume.counts
    guess = _pixels(node)
    is_row = volume is None or volume.size[0] == 1
    if is_row:
        pixels = guess if guess and (volume is None or guess[2] == each) else (1, pairs, each)
    else:
        pixels = guess if guess and guess[0] == pairs else (pairs, 1, each)
    window, sources = windows.of(node, pixels[0])
    if is_row and (height != 1 or window.radius[0] or window.terms[1] or window.base[:, 1].any()):
        raise NearMiss("its taps leave their row")
    return Sample(node, volume, window, sources, pixels, is_row, _stride(window, pixels[2], width))


def _pixels(node: Node) -> tuple[int, ...] | None:
    """How the model itself unflattens them."""
    for user in node.users:
        if is_call(user, CAST) and (found := _pixels(user)):
            return found
        sizes = shape(user)[:3] if is_call(user, RESHAPE) else ()
        if len(sizes) == 3 and math.prod(sizes) == shape(node)[0]:
            return sizes
    return None


def _stride(window: Window, pixels: int, points: int) -> int:
    """Any is right. With that of its level, a sample has the centres of the other levels."""
    for term in window.terms[0]:
        if math.frexp(abs(term.slope))[0] == 0.5 and 2**-_MOST_LEVELS < abs(term.slope) <= 1:
            return round(1 / abs(term.slope))
    return 1 << (pixels // (points + 1)).bit_length()


def _pyramids(samples: list[Sample]) -> list[list[Sample]]:
    """Those that differ in their level alone."""
    pyramids: list[list[Sample]] = []
    latest: dict[Hashable, list[Sample]] = {}
    for sample in samples:
        pyramid = latest.get(key := _query(sample))
        if pyramid is None or not _extends(pyramid, sample):
            pyramid = latest[key] = []
            pyramids.append(pyramid)
        pyramid.append(sample)
    return pyramids


def _query(sample: Sample) -> Hashable:
    node, volume, window, sources, pixels, is_row, stride = sample
    terms = tuple(
        (axis, sources[term.source], term.is_planar, term.channel, f"{term.slope * stride:.9g}")
        for axis, terms in enumerate(window.terms)
        for term in terms
    )
    left = volume and (volume.query, volume.is_transposed, volume.scale)
    return left, terms, window.radius, window.order, pixels, is_row, shape(node)[1], dtype(node)


def _extends(pyramid: list[Sample], sample: Sample) -> bool:
    first, volume = pyramid[0], sample.volume
    level = sample.node.args[0] if volume is None else volume.map
    return (
        len(pyramid) < _MOST_LEVELS
        and sample.stride == first.stride << len(pyramid)
        and (first.window.base * first.stride).equal(sample.window.base * sample.stride)
        and _can_precede(level, first.node)
    )


def _can_precede(level: Node, sample: Node) -> bool:
    """A model may pool a level only after it has sampled the one before."""
    later = ancestors([level], lambda node: node < sample)
    return len(later) <= _MOST_MOVED and not any(is_call(x, sample.target) for x in later)


def _look_up(graph: Graph, pyramid: list[Sample]) -> list[tuple[Node, Node]]:
    first = pyramid[0]
    with graph.before(first.node, keep=True):
        axes = 1 if first.is_row else 2
        like = first.node if first.volume is None else first.volume.products
        coords = centres(graph, first.window, first.sources, first.pixels, axes, like)
        out = (_of_maps if first.volume else _of_stored)(graph, pyramid, coords)
        each, results = shape(out)[1] // len(pyramid), []
        for i, sample in enumerate(pyramid):
            part = graph.permute(graph.slice(out, 1, i * each, (i + 1) * each), [0, 2, 3, 1])
            part = graph.cast(graph.reshape(part, shape(sample.node)), dtype(sample.node))
            results.append((sample.node, part))
    return results


def _of_stored(graph: Graph, pyramid: list[Sample], coords: Node) -> Node:
    volumes = []
    for sample in pyramid:
        x = sample.node.args[0]
        _, groups, _, depth = shape(x)
        rows = graph.reshape(x, [*sample.pixels, groups, depth])
        volumes.append(graph.permute(rows, [0, 3, 4, 1, 2]))
    graph.note(f"lookup_volume, in the place of {len(pyramid)} grid_sample")
    return graph.call(ops.lookup_volume.default, volumes, coords, pyramid[0].window.radius[1])


def _of_maps(graph: Graph, pyramid: list[Sample], coords: Node) -> Node:
    first = pyramid[0]
    assert first.volume is not None
    batch, height, _ = first.pixels

    def image(x: Node, rows: int) -> Node:
        """From [E, C, P]."""
        if not first.is_row:
            return graph.reshape(x, [*shape(x)[:2], rows, shape(x)[2] // rows])
        return graph.permute(graph.reshape(x, [batch, height, *shape(x)[1:]]), [0, 2, 1, 3])

    maps = []
    for volume in (sample.volume for sample in pyramid if sample.volume):
        level = image(volume.operands(graph)[1], volume.size[0])
        for each in volume.resamplers:
            level = _resampled(graph, each, level, first.is_row)
        maps.append(level)
    query = image(first.volume.operands(graph)[0], height)
    scale, settings = first.volume.scale, {"order": first.window.order}
    if first.is_row:  # that form divides by this root
        scale, settings = scale * math.sqrt(shape(query)[1]), {"form": "stereo"}
        if dtype(query) != torch.float64:  # so that the model's rounded root gives 1
            scale = float(f"{scale:.7g}")
    graph.note(
        f"lookup_correlation, in the place of an all-pairs volume and {len(pyramid)} grid_sample"
    )
    radius = list(first.window.radius)
    return graph.call(
        ops.lookup_correlation.default, query, maps, coords, radius, scale=scale, **settings
    )


def _resampled(graph: Graph, resampler: Node, level: Node, is_row: bool) -> Node:
    if not is_row:
        return graph.call(resampler.target, level, *resampler.args[1:])
    batch, channels, height, width = shape(level)  # each row is a map of its own
    rows = graph.reshape(graph.permute(level, [0, 2, 1, 3]), [batch * height, channels, 1, width])
    rows = graph.call(resampler.target, rows, *resampler.args[1:])
    return graph.permute(graph.reshape(rows, [batch, height, channels, -1]), [0, 2, 1, 3])
