"""What the users of a node want of it: a layout, or that it be computed within their own chain."""

from collections.abc import Callable

from torch.fx import Node

from torch_percept._freeze.device.chains import is_elementwise
from torch_percept._freeze.device.layers import convolve, convolve_thin, multiply
from torch_percept._freeze.device.layouts import Order, channels_last, row_major
from torch_percept._freeze.graph import Graph, arguments, is_call, numel, shape
from torch_percept._freeze.rewrites.arrangement import PERMUTE, RESHAPE
from torch_percept._freeze.rewrites.casts import narrows, widens
from torch_percept._loader import ops

_DEPTH_LAST = 0, 3, 4, 1, 2


def wishes_of(node: Node, natural: Callable[[Node], Order] | None = None) -> dict[Node, Order]:
    """The arguments that it wants dense, and in which order."""
    if node.target in (convolve, convolve_thin):
        tensors = [node.args[0], node.args[3]] if node.target is convolve else node.args[:1]
        return {x: channels_last(len(shape(x))) for x in tensors if x is not None}
    if node.target is multiply:
        return {node.args[0]: row_major(len(shape(node)))}
    if node.target is ops.lookup_correlation.default:
        return dict.fromkeys([node.args[0], *node.args[1]], channels_last(4))
    if node.target is ops.lookup_volume.default:
        return dict.fromkeys(node.args[0], _DEPTH_LAST)
    if node.target is ops.group_norm_act.default and natural is not None:
        given, dims = arguments(node), len(shape(node))
        order = channels_last(dims) if natural(given.x)[-1] == 1 else row_major(dims)
        return {x: order for x in (given.x, given.residual) if x is not None}
    return {}


def wish_for(node: Node) -> Order | None:
    for user in node.users:
        if order := wishes_of(user).get(node):
            return order
        if user.target is PERMUTE and (order := wish_for(user)):
            return tuple(user.args[1][dim] for dim in order)
    return None


def fused_nodes(graph: Graph) -> set[Node]:
    """Those that are computed within the chain of a user. None is computed twice but a cast."""
    roots: dict[Node, Node] = {}
    for node in reversed(graph.fx.nodes):
        if not (is_elementwise(node) or is_call(node, RESHAPE, PERMUTE)):
            continue
        root, *others = {roots.get(user) for user in node.users}
        is_whole = root is not None and all(
            numel(user) == numel(node) for user in node.users if user in roots
        )
        rounds = narrows(node) and any(map(widens, node.users))  # on purpose, perhaps
        roots[node] = root if is_whole and not others and not rounds else node
    is_free = lambda node: widens(node) and all(user in roots for user in node.users)  # noqa: E731
    return {node for node, root in roots.items() if root is not node or is_free(node)}
