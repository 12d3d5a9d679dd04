"""Stores the dot products along rows as a stereo pyramid does, where many lookups read them."""

import math
from collections import defaultdict
from collections.abc import Hashable

from torch_percept._freeze.constants import key_of
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, arguments, aten, numel, shape
from torch_percept._loader import ops
from torch_percept._stored_rows import are_small

_LEAST_LOOKUPS = 4


def store(graph: Graph) -> None:
    of_pyramid: dict[Hashable, list[Node]] = defaultdict(list)
    for node in graph.calls(ops.lookup_correlation.default):
        if (given := arguments(node)).form == "stereo" and numel(node) and numel(given.query):
            of_pyramid[key_of((given.query, given.maps, given.scale))].append(node)
    for lookups in of_pyramid.values():
        given = arguments(lookups[0])
        _, channels, _, width = shape(given.query)
        points = sum(shape(x)[3] for x in given.maps)
        if len(lookups) >= _LEAST_LOOKUPS and are_small(channels, width, points):
            for node in lookups:
                with graph.before(node):
                    graph.replace(node, _from_rows(graph, node))


def _from_rows(graph: Graph, node: Node) -> Node:
    given = arguments(node)
    batch, channels, height, width = shape(given.query)

    def rows(x: Node) -> Node:
        return graph.reshape(
            graph.permute(x, [0, 2, 3, 1]), [batch * height, shape(x)[3], channels]
        )

    volumes, unused = [], graph.full([], 0, given.query)
    for level in given.maps:
        operands = unused, rows(given.query), graph.permute(rows(level), [0, 2, 1])
        products = graph.call(
            aten.baddbmm.default, *operands, beta=0, alpha=given.scale / math.sqrt(channels)
        )
        products = graph.reshape(products, [batch, height, width, 1, shape(level)[3]])
        volumes.append(graph.permute(products, [0, 3, 4, 1, 2]))
    graph.note("the products along rows stored once, for they are as small as the features")
    position = graph.slice(given.coords, 1, 0, 1)
    return graph.call(ops.lookup_volume.default, volumes, position, given.radius[-1])
