"""Finds deformable attention: a weighted sum of what `grid_sample` reads in each level."""

import math
from typing import Any

import torch

from torch_percept._freeze.graph import Graph, NearMiss, rule
from torch_percept._freeze.node import (
    Node,
    arguments,
    aten,
    dtype,
    is_call,
    numel,
    only_user,
    shape,
)
from torch_percept._freeze.rewrites.arrangement import origin
from torch_percept._freeze.rewrites.casts import unwidened
from torch_percept._freeze.rewrites.movement import CAT, is_slice
from torch_percept._loader import ops

_MOST_LEVELS, _MOST_POINTS = 16, 4096


@rule(aten.sum.dim_IntList)
def attention(graph: Graph, node: Node) -> Node | None:
    products = unwidened(node.args[0])
    if not is_call(products, aten.mul.Tensor) or len(products.all_input_nodes) != 2:
        return None
    for taps, weights in (products.args, products.args[::-1]):
        if shape(taps) == shape(products) and (samples := _samples(taps)):
            try:
                _check(node, samples, weights)
            except NearMiss as miss:
                graph.note(f"deformable attention left, because {miss}")
                return None
            graph.note(f"deformable_attention, in the place of {len(samples)} grid_sample")
            return _attended(graph, node, samples, weights)
    return None


def _samples(taps: Node) -> list[Node]:
    """Each [N, D, Q, K], if these taps are [N, D, Q, ...] with the levels' points side by side."""
    if len(shape(taps)) < 4 or not numel(taps):
        return []
    rows, whole = shape(taps)[:3], _unmoved(taps)
    is_by_level = is_call(whole, CAT) and math.prod(shape(whole)[: whole.args[1]]) == math.prod(
        rows
    )
    samples = list(map(_unmoved, whole.args[0])) if is_by_level else [whole]
    fit = all(is_call(x, aten.grid_sampler_2d.default) and shape(x)[:3] == rows for x in samples)
    return samples if fit else []


def _unmoved(node: Node) -> Any:
    found = origin(unwidened(node))
    return found.source if found.keeps_order else node


def _check(total: Node, samples: list[Node], weights: Node) -> None:
    sizes = shape(total.args[0])
    summed = {dim % len(sizes) for dim in arguments(total).dim or ()}
    if summed != set(range(3, len(sizes))):
        raise NearMiss("the sum is not over the points")
    if shape(weights) != (sizes[0], 1, *sizes[2:]) or not dtype(weights).is_floating_point:
        raise NearMiss("its weights are not one for each point and all channels")
    if len(samples) > _MOST_LEVELS or math.prod(sizes[3:]) > _MOST_POINTS:
        raise NearMiss("it has too many levels or points")
    for sample in samples:
        if tuple(sample.args[2:]) != (0, 0, False):
            raise NearMiss("it is not bilinear, with zeros outside and without aligned corners")
        if not only_user(sample) or not dtype(total).is_floating_point:
            raise NearMiss("its samples have another user")


def _attended(graph: Graph, total: Node, samples: list[Node], weights: Node) -> Node:
    maps, channels, queries, _ = shape(samples[0])
    first = shape(origin(unwidened(samples[0].args[0])).source)[0]
    batch = first if maps % first == 0 else maps  # any is right, and the model's own copies nothing
    heads, points = maps // batch, [shape(x)[3] for x in samples]

    def by_head(x: Node, sizes: list[int], order: list[int]) -> Node:
        return graph.permute(graph.reshape(unwidened(x), [batch, heads, *sizes]), order)

    levels = [x.args[0] for x in samples]
    value = _joined(graph, [by_head(x, [channels, -1], [0, 3, 1, 2]) for x in levels], 1)
    grid = _joined(
        graph, [by_head(x.args[1], [queries, -1, 2], [0, 2, 1, 3, 4]) for x in samples], 3
    )
    grid = graph.cast(grid, torch.promote_types(dtype(total), torch.float32))
    locations = graph.call(aten.mul.Tensor, graph.call(aten.add.Tensor, grid, 1), 0.5)

    weights = by_head(weights, [queries, -1], [0, 2, 1, 3])
    source = _unmoved(weights)
    has_softmax = is_call(source, aten.softmax.int) and source.args[1] == len(shape(source)) - 1
    if has_softmax := has_softmax and shape(source)[-1] == sum(points):
        weights = graph.reshape(unwidened(source.args[0]), shape(weights))

    sides = [side for x in levels for side in shape(x)[2:]]
    out = graph.call(
        ops.deformable_attention.default,
        *(graph.cast(value, dtype(total)), None, locations, weights),
        points=points,
        softmax=has_softmax,
        sides=sides,
    )
    return graph.reshape(graph.permute(out, [0, 2, 1]), shape(total))


def _joined(graph: Graph, parts: list[Node], dim: int) -> Node:
    """Their concatenation, which is free where the model has cut them from one tensor."""
    first, *others = sources = list(map(_unmoved, parts))
    outer, inner = shape(parts[0])[:dim], shape(parts[0])[dim + 1 :]
    are_cuts = is_slice(first) and all(is_slice(x) and x.args[:2] == first.args[:2] for x in others)
    if are_cuts and math.prod(shape(first)[: first.args[1]]) == math.prod(outer):
        return graph.reshape(graph.cat(sources, first.args[1]), [*outer, -1, *inner])
    wide = max(map(dtype, parts), key=lambda each: each.itemsize)
    return graph.cat([graph.cast(x, wide) for x in parts], dim)
