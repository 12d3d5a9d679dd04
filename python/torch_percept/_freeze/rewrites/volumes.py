"""Finds the dot products that a sampled volume was made from."""

from typing import Any, NamedTuple

from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import Node, aten, is_call, is_variable, name_of, numel, shape
from torch_percept._freeze.rewrites.arrangement import Axis, merged, origin

# These are linear, and treat each plane alike. On a volume they equal the same on the second map.
RESAMPLERS = (
    aten.avg_pool2d.default,
    aten.upsample_bilinear2d.default,
    aten.upsample_nearest2d.default,
)
_MOST_STEPS = 32  # between the products and a sample, besides movement and scales


class Volume(NamedTuple):
    """[N, 1, h, w]: for each of N pixels, its scaled dot products with the points of one map."""

    products: Node
    is_transposed: bool
    scale: float
    size: tuple[int, ...]  # of the map, before it is resampled
    resamplers: tuple[Node, ...]
    path: tuple[Node, ...]  # the products, and all that is made of them on the way here
    obstacle: str | None = None  # why it is something else

    @property
    def query(self) -> Any:
        return self.products.args[self.is_transposed]

    @property
    def map(self) -> Any:
        return self.products.args[not self.is_transposed]

    def operands(self, graph: Graph) -> tuple[Node, Node]:
        """[E, C, P] and [E, C, Q], for E pairs of images."""
        left, right = (graph.reshape(x, _batched(x)) for x in self.products.args)
        left = graph.permute(left, [0, 2, 1])
        return (right, left) if self.is_transposed else (left, right)

    @property
    def counts(self) -> tuple[int, int]:
        """E and P."""
        pairs, rows, columns = _batched(self.products)
        return pairs, columns if self.is_transposed else rows


def _batched(matrix: Any) -> tuple[int, ...]:
    return (1, *shape(matrix))[-3:]


def volume_of(node: Node, steps: int = _MOST_STEPS) -> Volume | None:
    size = shape(node)[-2:]
    found = origin(node, scaled=True)
    source: Any = found.source
    path = (source, *found.path)
    if is_call(source, aten.bmm.default, aten.mm.default) and numel(source.args[0]):
        pairs, rows, columns = _batched(source)
        swapped = merged([Axis(pairs, rows * columns), Axis(columns, 1), Axis(rows, columns)])
        is_transposed = not found.keeps_order
        fits = size[0] * size[1] == (rows if is_transposed else columns)
        is_whole = fits and (found.keeps_order or found.axes == swapped)
        obstacle = None if is_whole else "the volume's planes are not whole maps or rows"
        return Volume(source, is_transposed, found.scale, size, (), path, obstacle)

    inputs = [x for x in source.all_input_nodes if is_variable(x) and "val" in x.meta]
    if len(inputs) != 1 or not steps or not _is_like_a_volume(inputs[0], source):
        return None
    if (inner := volume_of(inputs[0], steps - 1)) is None:
        return None
    inner = inner._replace(scale=inner.scale * found.scale, path=inner.path + path)
    if is_call(source, *RESAMPLERS) and found.keeps_order and shape(source)[-2:] == size:
        return inner._replace(resamplers=(*inner.resamplers, source))
    return inner._replace(obstacle=f"`{name_of(source)}` changes the volume before it is sampled")


def _is_like_a_volume(x: Node, user: Node) -> bool:
    """Ends the search at the first layer."""
    if not hasattr(x.meta["val"], "shape") or len(shape(x)) < 2 or not numel(x):
        return False
    is_layer = is_call(user, aten.convolution.default, aten.linear.default)
    return not is_layer and hasattr(user.target, "tags")
