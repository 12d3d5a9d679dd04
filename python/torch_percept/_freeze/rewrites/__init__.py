"""The rewrites that hold on every device. Each file is one of them."""

from torch_percept._freeze.graph import Graph
from torch_percept._freeze.rewrites import (
    affine,
    casts,
    invariant,
    lookups,
    movement,
    narrowing,
    norms,
    siblings,
    upsampling,
)

STANDING = (*movement.RULES, *casts.RULES)


def rewrite(graph: Graph) -> None:
    lookups.replace(graph)
    graph.sweep(upsampling.convex, *norms.RULES)
    graph.sweep(*narrowing.RULES, *affine.RULES, *norms.RULES)
    invariant.hoist(graph)
    graph.sweep(siblings.side_by_side)
