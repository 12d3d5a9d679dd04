"""Finds convex upsampling: the sum over each pixel's 3x3 neighbours, with learned weights."""

import math

from torch_percept._freeze.graph import Graph, NearMiss, rule
from torch_percept._freeze.node import Node, arguments, aten, dtype, is_call, numel, shape
from torch_percept._freeze.rewrites.arrangement import Axis, Origin, by_dimension, origin
from torch_percept._freeze.rewrites.casts import unwidened
from torch_percept._freeze.rewrites.movement import inverse
from torch_percept._loader import ops

_TAPS = 9
_LARGEST_EXACT = 16  # beyond this factor, rounding may make `nearest` read the pixel before
# What a dimension of the products runs over, in the order of the operator's weights.
_IMAGE, _CHANNEL, _TAP, _FINE, _PIXEL = range(5)


@rule(aten.sum.dim_IntList)
def convex(graph: Graph, node: Node) -> Node | None:
    products = unwidened(node.args[0])
    if not is_call(products, aten.mul.Tensor) or len(products.all_input_nodes) != 2:
        return None
    if not numel(products) or not all(dtype(x).is_floating_point for x in (node, *products.args)):
        return None
    for weights, values in (products.args, products.args[::-1]):
        found = origin(values, scaled=True)
        new = None
        try:
            if is_call(found.source, aten.im2col.default):
                new = _from_coarse(graph, node, products, weights, values, found)
            elif is_call(found.source, aten.upsample_nearest2d.default):
                new = _from_fine(graph, node, weights, values, found)
        except NearMiss as miss:
            graph.leave(node, "upsampling", miss)
        if new is not None:
            graph.note("convex_upsample, in the place of unfold, product and sum")
            return graph.cast(graph.reshape(new, shape(node)), dtype(node))
    return None


def _from_coarse(
    graph: Graph, total: Node, products: Node, weights: Node, values: Node, found: Origin
) -> Node | None:
    """RAFT's: the neighbours are broadcast over the fine pixels."""
    sizes, coarse = shape(products), _unfolded(found.source)
    if coarse is None or not len(shape(values)) == len(shape(weights)) == len(sizes):
        return None
    batch, channels, height, width = shape(coarse)
    if (dims := by_dimension(found.axes, shape(values))) is None or any(len(d) > 1 for d in dims):
        return None
    kinds = [_kind(dim, shape(coarse)) for dim in dims]
    if None in kinds:
        return None
    order = sorted(
        range(len(sizes)), key=lambda i: (kinds[i], -dims[i][0].stride if dims[i] else i)
    )
    taps = [i for i in order if kinds[i] == _TAP]
    fine = math.prod(sizes[i] for i in order if kinds[i] == _FINE)
    factor = math.isqrt(fine)
    expected = tuple(
        1 if kind == _CHANNEL else size for kind, size in zip(kinds, sizes, strict=True)
    )
    if _summed(total) != sorted(taps):
        raise NearMiss("the sum is not over the nine neighbours")
    if shape(weights) != expected:
        raise NearMiss("its weights are not one set for each pixel and all channels")
    if factor**2 != fine:
        raise NearMiss("its factors along x and y differ")

    weights, has_softmax = _before_softmax(weights, taps)
    weights = graph.reshape(graph.permute(weights, order), [batch, _TAPS * fine, height, width])
    out = _upsampled(graph, coarse, weights, found.scale, has_softmax, total)
    out = graph.reshape(out, [batch, channels, height, factor, width, factor])
    out = graph.permute(out, [0, 1, 3, 5, 2, 4])
    out = graph.reshape(out, [1 if i in taps else sizes[i] for i in order])
    return graph.permute(out, inverse(order))


def _kind(dim: list[Axis], coarse: tuple[int, ...]) -> int | None:
    """By its place in the unfolded tensor. One that is broadcast has none."""
    if not dim:
        return _FINE
    (size, stride), pixels = dim[0], coarse[2] * coarse[3]
    bounds = {
        _PIXEL: (1, pixels),
        _TAP: (pixels, _TAPS * pixels),
        _CHANNEL: (_TAPS * pixels, _TAPS * pixels * coarse[1]),
        _IMAGE: (_TAPS * pixels * coarse[1], _TAPS * math.prod(coarse)),
    }
    return next((k for k, (low, high) in bounds.items() if low <= stride <= high // size), None)


def _from_fine(
    graph: Graph, total: Node, weights: Node, values: Node, found: Origin
) -> Node | None:
    """IGEV's: the neighbours of one channel are enlarged to the weights' size."""
    resized = found.source
    inner = origin(resized.args[0], scaled=True)
    if not (found.keeps_order and inner.keeps_order and is_call(inner.source, aten.im2col.default)):
        return None
    if (coarse := _unfolded(inner.source)) is None:
        return None
    batch, channels, height, width = shape(coarse)
    factor = shape(resized)[2] // height
    sizes = batch, _TAPS, factor * height, factor * width
    is_whole = factor <= _LARGEST_EXACT and all(x in (None, factor) for x in resized.args[2:])
    if channels != 1 or not is_whole or shape(resized.args[0])[2:] != (height, width):
        return None
    if not shape(resized) == shape(values) == shape(weights) == sizes or _summed(total) != [1]:
        return None
    weights, has_softmax = _before_softmax(weights, [1])
    return _upsampled(graph, coarse, weights, found.scale * inner.scale, has_softmax, total)


def _unfolded(unfold: Node) -> Node | None:
    given = arguments(unfold)
    settings = given.kernel_size, given.dilation, given.padding, given.stride
    if list(map(set, settings)) != [{3}, {1}, {1}, {1}]:
        raise NearMiss("its neighbours are not 3x3 with a padding of 1")
    return given.self if len(shape(given.self)) == 4 else None


def _summed(total: Node) -> list[int]:
    sizes = shape(total.args[0])
    return sorted(dim % len(sizes) for dim in arguments(total).dim or () if sizes[dim] > 1)


def _before_softmax(weights: Node, taps: list[int]) -> tuple[Node, bool]:
    weights = unwidened(weights)
    if is_call(weights, aten.softmax.int) and [weights.args[1]] == taps:
        return unwidened(weights.args[0]), True
    return weights, False


def _upsampled(
    graph: Graph, coarse: Node, weights: Node, scale: float, has_softmax: bool, total: Node
) -> Node:
    if (found := origin(coarse, scaled=True)).keeps_order:
        coarse, scale = graph.reshape(found.source, shape(coarse)), scale * found.scale
    coarse = graph.cast(coarse, dtype(total))
    return graph.call(
        ops.convex_upsample.default, coarse, weights, scale=scale, softmax=has_softmax
    )
