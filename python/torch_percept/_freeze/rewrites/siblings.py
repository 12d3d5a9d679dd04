"""Makes one convolution of those that read the same input, such as a recurrent unit's gates."""

from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import Node, arguments, aten, is_call, shape
from torch_percept._freeze.rewrites.affine import CONVOLUTION, has_constant_weights

# These read a slice of the channels for nothing. A ReLU is better off in its own convolution.
_READERS = (aten.add.Tensor, aten.mul.Tensor, aten.sigmoid.default, aten.tanh.default)


@rule(CONVOLUTION)
def side_by_side(graph: Graph, node: Node) -> Node | None:
    x, weight, _, *settings = node.args
    if not _is_gate(node):
        return None
    gates = sorted(
        each
        for each in x.users
        if _is_gate(each)
        and each.args[3:] == node.args[3:]
        and shape(each.args[1])[1:] == shape(weight)[1:]
    )
    if len(gates) < 2 or gates[0] is not node:
        return None
    weights = graph.cat([each.args[1] for each in gates], 0)
    both = graph.call(CONVOLUTION, x, weights, None, *settings)
    parts, start = [], 0
    for each in gates:
        end = start + shape(each)[1]
        parts.append(with_bias(graph, graph.slice(both, 1, start, end), each.args[2]))
        start = end
    for each, part in zip(gates[1:], parts[1:], strict=True):
        graph.replace(each, part)
    graph.note(f"{len(gates)} convolutions of one input made one")
    return parts[0]


def with_bias(graph: Graph, x: Node, bias: Node | None) -> Node:
    if bias is None:
        return x
    return graph.call(aten.add.Tensor, x, graph.reshape(bias, [-1, *[1] * (len(shape(x)) - 2)]))


def _is_gate(node: Node) -> bool:
    if not is_call(node, CONVOLUTION) or not has_constant_weights(node):
        return False
    given = arguments(node)
    return (
        given.groups == 1
        and not given.transposed
        and all(is_call(x, *_READERS) for x in node.users)
    )
