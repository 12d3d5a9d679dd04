"""The layouts in which kernels want their arguments."""

from collections.abc import Callable

from torch_percept._freeze.device.layers import convolve, convolve_thin, multiply
from torch_percept._freeze.device.layouts import Order, channels_last, row_major
from torch_percept._freeze.node import Node, arguments, shape
from torch_percept._freeze.rewrites.arrangement import PERMUTE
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
