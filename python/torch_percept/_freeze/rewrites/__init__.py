"""The rewrites that hold on every device. Each file is one of them."""

from torch_percept._freeze.graph import Graph
from torch_percept._freeze.rewrites import (
    affine,
    casts,
    deformable,
    groupwise,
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
    # Upsampling goes first, for an upsampled flow may be the centres of a lookup.
    graph.sweep(upsampling.convex, deformable.attention, groupwise.from_loop, *norms.RULES)
    lookups.replace(graph)
    graph.sweep(*narrowing.RULES, *affine.RULES, *norms.RULES)
    invariant.hoist(graph)
    graph.sweep(siblings.side_by_side)
