"""Chooses the kernel of each convolution and linear layer, with the activation that it can take."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from torch_percept import _torch_internals as internals
from torch_percept._freeze.device import thin
from torch_percept._freeze.device.chains import is_served
from torch_percept._freeze.device.layouts import channels_last, exactly, in_order, strides_for
from torch_percept._freeze.graph import Graph, rule
from torch_percept._freeze.node import (
    Node,
    arguments,
    aten,
    device,
    dtype,
    is_call,
    is_variable,
    only_user,
    shape,
)
from torch_percept._freeze.rewrites.affine import CONVOLUTION, LINEAR, has_constant_weights
from torch_percept._freeze.rewrites.movement import inverse, is_slice
from torch_percept._freeze.rewrites.norms import ACTIVATIONS
from torch_percept._freeze.rewrites.siblings import with_bias
from torch_percept._loader import ops

_VECTOR_BYTES = 16  # tensor cores want a pixel to be a multiple of it, or cuDNN pads at each call
LOOKUPS = (ops.lookup_correlation.default, ops.lookup_volume.default)


def convolve(
    x: Tensor, weight: Tensor, bias: Any, residual: Any, has_relu: bool, *settings: Any
) -> Tensor:
    """PyTorch's convolution, of channels-last tensors."""
    order = channels_last(x.dim())
    if x.permute(order).is_contiguous():
        x = exactly(x, order)
    if not has_relu:
        return aten.convolution.default(x, weight, bias, *settings)
    stride, padding, dilation, _, _, groups = settings
    if residual is None:
        return torch.cudnn_convolution_relu(x, weight, bias, stride, padding, dilation, groups)
    return torch.cudnn_convolution_add_relu(
        x, weight, residual, 1, bias, stride, padding, dilation, groups
    )


def for_onednn(graph: Graph, node: Node) -> Callable[[Tensor], Tensor] | None:
    """What runs this `convolve` on the CPU, with its weights reordered once."""
    x, weight, bias, _, _, stride, padding, dilation, is_transposed, _, groups = node.args
    if device(x).type != "cpu" or len(shape(x)) != 4 or is_transposed:
        return None
    if not internals.onednn_serves(dtype(x)):
        return None
    weights = graph.value(weight), bias and graph.value(bias).contiguous()
    return internals.onednn_convolution(*weights, list(shape(x)), padding, stride, dilation, groups)


def multiply(x: Tensor, weight: Tensor, bias: Tensor | None, has_relu: bool) -> Tensor:
    """[..., K] by [K, N]."""
    rows = x if x.dim() == 2 else x.reshape(-1, x.shape[-1])
    if bias is None:
        out = torch.mm(rows, weight)
    else:
        out = (internals.linear_relu if has_relu else torch.addmm)(bias, rows, weight)
    return out if rows is x else out.view(*x.shape[:-1], weight.shape[1])


def convolve_thin(outs: Sequence[Tensor], x: Tensor, packed: Tensor, *rest: Any) -> None:
    ops._thin_convolution.default(x, packed, *rest, outs[0])


@rule(*ACTIVATIONS, aten.hardtanh.default)
def with_activation(graph: Graph, node: Node) -> Node | None:
    x, residual = node.args[0], None
    if (
        node.target is aten.relu.default
        and is_call(x, aten.add.Tensor)
        and only_user(x)
        and not x.kwargs
    ):
        terms = [
            each for each in x.all_input_nodes if (shape(each), dtype(each)) == (shape(x), dtype(x))
        ]
        if len(terms) == 2:
            residual, x = sorted(terms, key=lambda each: (_is_layer(each), each))
    if not _is_layer(x) or not only_user(x):
        return None
    if residual is None and _is_thin(x):
        if node.target in ACTIVATIONS:
            return _thin(
                graph, x, ACTIVATIONS[node.target], getattr(arguments(node), "negative_slope", 0)
            )
        return _thin(graph, x, "relu6") if node.args[1:] == (0, 6) else None
    if node.target is not aten.relu.default:
        return None
    if x.target is LINEAR:
        return None if residual else _linear(graph, x, has_relu=True)
    return _dense(graph, x, True, residual) if _takes_relu(x, residual) else None


@rule(CONVOLUTION, LINEAR)
def alone(graph: Graph, node: Node) -> Node | None:
    if not _is_layer(node):
        return None
    if node.target is LINEAR:
        return _linear(graph, node, has_relu=False)
    return _thin(graph, node, "none") if _is_thin(node) else _dense(graph, node, False, None)


def _is_layer(node: Node) -> bool:
    if not is_call(node, CONVOLUTION, LINEAR) or not is_variable(node) or not is_served(node):
        return False
    has_planes = node.target is LINEAR or len(shape(node)) >= 4
    return has_planes and has_constant_weights(node) and is_served(node.args[0])


def _is_thin(node: Node) -> bool:
    if (
        node.target is not CONVOLUTION
        or (given := arguments(node)).transposed
        or max(given.dilation) > 1
    ):
        return False
    tensors = given.input.meta["val"], given.weight.meta["val"]
    return thin.suits(*tensors, given.stride, given.padding, given.groups)


def _thin(graph: Graph, node: Node, activation: str, slope: float = 0) -> Node:
    given = arguments(node)
    packed = graph.call(thin.pack, given.weight, given.groups)
    settings = given.stride, given.padding, given.groups, activation, float(slope)
    graph.note("our kernel for a thin or depthwise convolution")
    return graph.launch(node.meta["val"], convolve_thin, given.input, packed, given.bias, *settings)


def _takes_relu(node: Node, residual: Node | None) -> bool:
    given = arguments(node)
    if device(node).type != "cuda" or not torch.backends.cudnn.enabled or len(shape(node)) != 4:
        return False
    return (
        given.groups == 1
        and not given.transposed
        and not (residual and (_missing(node) or _is_thin(node)))
    )


def _missing(x: Node) -> int:
    """Channels, up to a whole vector."""
    return -shape(x)[1] % (_VECTOR_BYTES // dtype(x).itemsize) if device(x).type == "cuda" else 0


def _dense(graph: Graph, node: Node, has_relu: bool, residual: Node | None) -> Node:
    x, weight, bias, *settings = node.args
    given, sizes = arguments(node), list(shape(node))
    is_product = (
        device(x).type == "cuda"
        and dtype(x).itemsize == 2  # in float32 it would forgo TF32
        and set(shape(weight)[2:]) | set(given.stride) | {given.groups} == {1}
        and not any((*given.padding, given.transposed, residual))
    )
    if given.groups == 1:
        # A product reads one image's planes as they are, and their number does not matter.
        if not (is_product and is_call(x, *LOOKUPS) and sizes[0] == 1):
            weight = _padded(graph, weight, int(not given.transposed), _missing(x))
            x = _whole_pixels(graph, x)
        weight = _padded(graph, weight, int(given.transposed), _missing(node))
        bias = bias and _padded(graph, bias, 0, _missing(node))
        sizes[1] += _missing(node)

    order = channels_last(len(sizes))
    if is_product:
        matrix = graph.reshape(weight, shape(weight)[:2])
        out = graph.permute(
            _product(graph, graph.permute(x, order), matrix, bias, has_relu), inverse(order)
        )
        return graph.slice(out, 1, 0, shape(node)[1])
    later = None
    if has_relu:
        bias = bias or graph.full(sizes[1:2], 0, node)
    elif device(x).type == "cuda":  # PyTorch would add it in a pass of its own
        bias, later = None, node.args[2]
    like = graph.fake(
        torch.empty_strided(sizes, strides_for(sizes, order), dtype=dtype(x), device="meta"),
        device(x),
    )
    weight = graph.call(exactly, graph.call(in_order, weight, order), order)
    out = graph.launch(like, convolve, x, weight, bias, residual, has_relu, *settings)
    out.meta["unpadded"] = 1, 0, shape(node)[1]
    return with_bias(graph, graph.slice(out, 1, 0, shape(node)[1]), later)


def _padded(graph: Graph, x: Node, dim: int, count: int) -> Node:
    sizes = [count if i == dim else size for i, size in enumerate(shape(x))]
    return graph.cat([x, graph.full(sizes, 0, x)], dim) if count else x


def _whole_pixels(graph: Graph, x: Node) -> Node:
    """A convolution with its ReLU has left zeros there already."""
    if is_slice(x) and x.args[0].meta.get("unpadded") == x.args[1:]:
        return x.args[0]
    return _padded(graph, x, 1, _missing(x))


def _linear(graph: Graph, node: Node, has_relu: bool) -> Node:
    x, weight, bias = node.args
    return _product(graph, x, weight, bias, has_relu)


def _product(graph: Graph, x: Node, weight: Node, bias: Node | None, has_relu: bool) -> Node:
    outputs, inputs = shape(weight)
    is_aligned = inputs * dtype(x).itemsize % _VECTOR_BYTES == 0
    weight = graph.call(in_order, graph.permute(weight, [1, 0]), (1, 0) if is_aligned else (0, 1))
    bias = bias or (graph.full([outputs], 0, x) if has_relu else None)
    like = torch.empty(*shape(x)[:-1], outputs, dtype=dtype(x), device="meta")
    return graph.launch(graph.fake(like, device(x)), multiply, x, weight, bias, has_relu)
