"""Finds out whether a sampling grid is a window of taps, one pixel apart, around each centre.

The grid is first shown to be an affine function of a few small tensors, by the operators that make
it. An affine function is then known by its values: at zero, and at one random point. So this holds
for every input, however the model spells it.
"""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_percept._freeze.constants import ancestors, compute, evaluate, key_of
from torch_percept._freeze.graph import Graph, NearMiss
from torch_percept._freeze.node import (
    Node,
    arguments,
    aten,
    device,
    dtype,
    is_call,
    is_constant,
    is_variable,
    name_of,
    numel,
    shape,
)
from torch_percept._freeze.rewrites.arrangement import PERMUTE, RESHAPE
from torch_percept._freeze.rewrites.casts import CAST
from torch_percept._freeze.rewrites.movement import CAT, EXPAND, SLICE

_LINEAR = (
    *(RESHAPE, PERMUTE, EXPAND, SLICE, CAT, CAST, aten.repeat.default, aten.flip.default),
    *(aten.add.Tensor, aten.sub.Tensor, aten.rsub.Scalar, aten.neg.default),
)
_NOISE = 1e-9  # of a probe in float64, in pixels
_STEPS = 256  # centres that close to a multiple of its inverse are taken to be on it


class Term(NamedTuple):
    """One coordinate's share of a source: a channel of [B, c, P], or of [B, P, c]."""

    source: int
    is_planar: bool
    channel: int
    slope: float


class Window(NamedTuple):
    radius: tuple[int, int]
    order: str
    terms: tuple[tuple[Term, ...], ...]  # of x and of y
    base: Tensor  # [N, 2], in float64: the centres where all sources are 0


class Windows:
    """Every update samples alike, so each form is probed once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[Hashable, Window | NearMiss] = {}

    def of(self, sample: Node, batch: int) -> tuple[Window, list[Node]]:
        """With its sources."""
        given = arguments(sample)
        if given.interpolation_mode != 0:
            raise NearMiss("its taps are not bilinear")
        if given.padding_mode != 0:
            raise NearMiss("its padding is not zeros")
        if shape(sample)[0] == 1:  # any one value is a multiple of any other
            raise NearMiss("it has one pixel")
        inner, sources = _affine_part(given.grid)
        places = {node: i for i, node in enumerate([*sources, *inner])}
        form = [(x.target, key_of((x.args, x.kwargs), lambda x: places.get(x, x))) for x in inner]
        sizes = [shape(x) for x in (given.input, *sources)]
        key = *form, *sizes, given.align_corners, batch, places.get(given.grid, given.grid)
        if key not in self._known:
            try:
                self._known[key] = _probe(self._graph, sample, sources, batch)
            except NearMiss as miss:
                self._known[key] = NearMiss(*miss.args)  # without the frames and their tensors
        if isinstance(known := self._known[key], NearMiss):
            raise NearMiss(*known.args)
        return known, sources


def _is_affine(node: Node) -> bool:
    inputs = node.all_input_nodes
    if is_call(node, aten.mul.Tensor):
        holds = sum(map(is_variable, node.args)) <= 1
    elif is_call(node, aten.div.Tensor):
        holds = not is_variable(node.args[1])
    else:
        holds = is_call(node, *_LINEAR)
    is_real = holds and dtype(node).is_floating_point
    return is_real and all(is_constant(x) or dtype(x).is_floating_point for x in inputs)


def _affine_part(grid: Node) -> tuple[list[Node], list[Node]]:
    """The variables that make the grid, and their sources.

    It goes on past the centres while they have one source, so that all levels find the same.
    """
    largest = 2 * shape(grid)[0]

    def is_source(node: Node) -> bool:
        if numel(node) > largest:
            if node.op == "placeholder":
                raise NearMiss("each tap is an input of its own")
            if not _is_affine(node):
                raise NearMiss(f"`{name_of(node)}` changes each tap on its own")
            return False
        inputs = list(filter(is_variable, node.all_input_nodes))
        return not (_is_affine(node) and len(inputs) == 1 and numel(inputs[0]) <= largest)

    inner = ancestors([grid], lambda node: is_constant(node) or is_source(node))
    inputs = itertools.chain([grid], *(node.all_input_nodes for node in inner))
    return inner, [x for x in dict.fromkeys(inputs) if is_variable(x) and x not in inner]


def _probe(graph: Graph, sample: Node, sources: list[Node], batch: int) -> Window:
    given = arguments(sample)
    sizes = torch.tensor(shape(given.input)[:1:-1], dtype=torch.float64, device=device(sample))
    eps = torch.finfo(torch.promote_types(dtype(sample), torch.float32)).eps
    tolerance = 4 * eps * max(16, *shape(given.input)[2:])  # as the model rounds its own grid
    known = {x: torch.zeros(shape(x), dtype=torch.float64, device=device(x)) for x in sources}
    exact = set(ancestors([given.grid], lambda x: x in known or not _is_affine(x)))
    leaves = {x for node in exact for x in node.all_input_nodes} | {given.grid}
    known |= {x: graph.value(x).double() for x in leaves - exact - set(sources)}

    def taps(values: dict[Node, Tensor]) -> Tensor:
        grid = evaluate([given.grid], known | values, _in_float64)[0].flatten(1, 2) + 1
        return grid.mul_((sizes - 1) / 2) if given.align_corners else grid.mul_(sizes / 2).sub_(0.5)

    at_zero = taps({})
    base = at_zero.mean(1)
    radius, order = _lattice(at_zero - base[:, None], tolerance)
    terms: tuple[list[Term], ...] = [], []
    generator = torch.Generator().manual_seed(0)
    for i, source in enumerate(sources):
        point = torch.rand(shape(source), generator=generator, dtype=torch.float64, device="cpu")
        moves = taps({source: point.to(device(source))}).sub_(at_zero)
        if not (moves - moves[:, :1]).abs_().max() <= _NOISE:
            raise NearMiss("its taps do not move together")
        for of_axis, move in zip(terms, moves[:, 0].unbind(1), strict=True):
            if move.abs().max() > _NOISE:
                of_axis.append(_term(i, point.to(move), move, batch))
    return Window(radius, order, tuple(map(tuple, terms)), _snapped(base, tolerance))


def _in_float64(node: Node, values: Mapping[Node, Any]) -> Any:
    return values[node.args[0]] if node.target is CAST else compute(node, values)


def _lattice(offsets: Tensor, tolerance: float) -> tuple[tuple[int, int], str]:
    """The radius and the order of taps that are that far from their centres."""
    reach = offsets[0].amax(0).nan_to_num(0, 0, 0).round().long().tolist()
    if (2 * reach[0] + 1) * (2 * reach[1] + 1) == offsets.shape[1]:
        x, y = (torch.arange(-r, r + 1).to(offsets) for r in reach)
        orders = {"yx": torch.cartesian_prod(y, x).flip(1), "xy": torch.cartesian_prod(x, y)}
        for order, expected in orders.items():
            if (offsets - expected).abs_().max() <= tolerance:
                return (reach[1], reach[0]), order
    raise NearMiss("its taps are not a window with steps of one pixel")


def _term(index: int, point: Tensor, move: Tensor, batch: int) -> Term:
    """The channel of a source, with those values, that has moved the centres so."""
    channels, rest = divmod(point.numel(), len(move))
    for is_planar, channel in itertools.product((True, False), range(0 if rest else channels)):
        planes = (
            point.view(batch, channels, -1) if is_planar else point.view(batch, -1, channels).mT
        )
        values = planes[:, channel].flatten()
        slope = float(move @ values / (values @ values))
        if (move - slope * values).abs().max() <= _NOISE:
            return Term(index, is_planar, channel, float(f"{slope:.11g}"))
    raise NearMiss("its centres are not in the order of the pixels")


def _snapped(base: Tensor, tolerance: float) -> Tensor:
    """So that the levels agree on their centres bit for bit."""
    nearest = (base * _STEPS).round() / _STEPS + 0.0
    return nearest if (base - nearest).abs().max() <= tolerance else base


def centres(
    graph: Graph,
    window: Window,
    sources: list[Node],
    pixels: tuple[int, ...],
    axes: int,
    like: Node,
) -> Node:
    """[B, axes, H, W]."""
    real = torch.promote_types(dtype(like), torch.float32)
    batch, height, width = pixels
    base = window.base[:, :axes].to(real).view(*pixels, axes).permute(0, 3, 1, 2)
    total = (
        graph.constant(base.contiguous()) if base.any() or not any(window.terms[:axes]) else None
    )

    def plane(term: Term | None) -> Node:
        if term is None:
            return graph.cast(graph.full([batch, 1, height, width], 0, like), real)
        x = sources[term.source]
        if term.is_planar:
            x = graph.reshape(x, [batch, -1, height, width])
        else:
            x = graph.permute(graph.reshape(x, [*pixels, -1]), [0, 3, 1, 2])
        return graph.slice(x, 1, term.channel, term.channel + 1)

    for terms in itertools.zip_longest(*window.terms[:axes]):
        planes = [plane(term) for term in terms]
        if len(set(map(dtype, planes))) > 1:
            planes = [graph.cast(x, real) for x in planes]
        share = graph.cast(graph.cat(planes, 1), real)
        slopes = [1.0 if term is None else term.slope for term in terms]
        if any(slope != 1 for slope in slopes):
            factors = torch.tensor(slopes, dtype=real, device=device(like)).view(-1, 1, 1)
            share = graph.call(aten.mul.Tensor, share, graph.constant(factors))
        total = share if total is None else graph.call(aten.add.Tensor, share, total)
    assert total is not None
    return total
