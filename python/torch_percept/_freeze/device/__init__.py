"""The steps that are for one device: which kernel runs each node, in which layout, and when."""

from collections.abc import Sequence

from torch import Tensor

from torch_percept._freeze.device import biases, layers, resampling, row_volumes
from torch_percept._freeze.device.lowering import Lowering
from torch_percept._freeze.graph import Graph


def lower(graph: Graph, results: Sequence[Tensor]) -> Graph:
    """A graph of launches and of views. Its results lean towards the strides of `results`."""
    row_volumes.store(graph)
    graph.sweep(layers.with_activation, resampling.by_tables)
    graph.sweep(layers.alone)
    biases.hoist(graph)
    return Lowering(graph).lower(results)
