"""RAFT's update block and mask predictor, with what does not change between updates done once.

The weights are cast once. Each recurrent unit's two gates become one convolution, and the context's
part of its sums, a third of them, becomes a bias. This goes around the layers, so nothing is
prepared unless a call of each would run its stock code alone.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_percept._accelerate import stock
from torch_percept._accelerate.stock import TORCH, TORCHVISION, call_of
from torch_percept._export import tracing

_ALIGNMENT = 8  # channels, for tensor cores


class Convolution(NamedTuple):
    weight: Tensor
    bias: Tensor  # [C], or a whole map
    padding: tuple[int, int]

    def __call__(self, x: Tensor) -> Tensor:
        if self.bias.dim() > 1:
            return F.conv2d(x, self.weight, None, 1, self.padding) + self.bias
        return F.conv2d(x, self.weight, self.bias, 1, self.padding)

    def with_relu(self, x: Tensor) -> Tensor:
        return self(x).relu_()


class Unit(NamedTuple):
    gates: Convolution
    candidate: Convolution


class Update(NamedTuple):
    of_costs: list[Convolution]
    of_flow: list[Convolution]
    motion: Convolution
    flow_channel: int  # where the flow follows the motion features
    units: list[Unit]
    head: list[Convolution]


def update(
    self: Any,
    hidden_state: Tensor,
    context: Tensor,
    corr_features: Tensor,
    flow: Tensor,
    prepared: Update | None = None,
) -> tuple[Tensor, Tensor]:
    if prepared is None:
        return self._percept_original.forward(self, hidden_state, context, corr_features, flow)
    dtype = prepared.motion.weight.dtype
    hidden, costs = hidden_state.to(dtype), corr_features.to(dtype)
    moves = flow = flow.movedim(1, 3).to(dtype, memory_format=torch.contiguous_format).movedim(3, 1)
    for conv in prepared.of_costs:
        costs = conv.with_relu(costs)
    for conv in prepared.of_flow:
        moves = conv.with_relu(moves)
    motion, first = prepared.motion.with_relu(torch.cat([costs, moves], 1)), prepared.flow_channel
    motion = motion + F.pad(flow, (0, 0, 0, 0, first, motion.shape[1] - first - 2))

    for unit in prepared.units:
        change, reset = unit.gates(torch.cat([hidden, motion], 1)).sigmoid_().chunk(2, 1)
        both = torch.cat([reset * hidden, motion], 1)
        hidden = torch.lerp(hidden, unit.candidate(both).tanh_(), change)
    return hidden, prepared.head[1](prepared.head[0].with_relu(hidden))


def predict_mask(self: Any, x: Tensor, prepared: list[Convolution] | None = None) -> Tensor:
    if prepared is None:
        return self._percept_original.forward(self, x)
    return prepared[1](prepared[0].with_relu(x.to(prepared[0].weight.dtype)))


def prepare_update(given: Any, context: Tensor, layout: torch.memory_format) -> Update | None:
    block = _taking(given, update, "UpdateBlock")
    if block is None or not (
        _is(block.motion_encoder, "MotionEncoder")
        and _is(block.recurrent_block, "RecurrentBlock")
        and _is(block.flow_head, "FlowHead")
    ):
        return None
    encoder, recurrent, head = block.motion_encoder, block.recurrent_block, block.flow_head
    of_costs = _before_relus([encoder.convcorr1, encoder.convcorr2])
    of_flow = _before_relus([encoder.convflow1, encoder.convflow2])
    last = _before_relus([encoder.conv, head.conv1, head.relu])
    units = [recurrent.convgru1, recurrent.convgru2]
    units = units[:1] if stock.origin_of(units[1]) == f"{TORCHVISION}._pass_through_h" else units
    if not (of_costs and of_flow and len(last) == 2 and _is_simple(head.conv2)):
        return None
    if not all(_is_stock_unit(unit) for unit in units):
        return None

    form = _form_for(head.conv2, context, layout)
    context, motion = context.to(form.dtype), last[0]
    weight, bias = (form.of(_padded(values, 0, 2)) for values in (motion.weight, motion.bias))
    return Update(
        [_cast(conv, form) for conv in of_costs],
        [_cast(conv, form) for conv in of_flow],
        Convolution(weight, bias, motion.padding),
        motion.out_channels,
        [
            Unit(
                _with_context([unit.convz, unit.convr], context, form),
                _with_context([unit.convq], context, form),
            )
            for unit in units
        ],
        [_cast(last[1], form), _cast(head.conv2, form)],
    )


def prepare_mask(given: Any, like: Tensor, layout: torch.memory_format) -> list[Convolution] | None:
    predictor = _taking(given, predict_mask, "MaskPredictor")
    if predictor is None:
        return None
    first, last, factor = _before_relus([predictor.convrelu]), predictor.conv, predictor.multiplier
    if len(first) != 1 or not _is_simple(last) or not isinstance(factor, int | float):
        return None
    form = _form_for(last, like, layout)
    return [_cast(first[0], form), _cast(last, form, factor)]


def is_autocast(x: Tensor) -> bool:
    return not x.is_meta and torch.is_autocast_enabled(x.device.type)


def _is(module: Any, name: str) -> bool:
    return call_of(module) == f"{TORCHVISION}.{name}.forward"


def _taking(given: Any, forward: Any, name: str) -> Any:
    """The module, which may have been compiled, if it takes what has been prepared."""
    if tracing.is_active():  # that exporter loses the shapes of weights that are cut apart
        return None
    module = stock.uncompiled(given)
    return module if _is(module, name) and type(module).forward is forward else None


def _is_simple(conv: Any) -> bool:
    return (
        call_of(conv) == f"{TORCH}.conv.Conv2d.forward"
        and conv.bias is not None
        and not isinstance(conv.padding, str)
        and (conv.stride, conv.dilation, conv.groups) == ((1, 1), (1, 1), 1)
        and conv.padding_mode == "zeros"
    )


def _is_stock_unit(unit: Any) -> bool:
    return (
        _is(unit, "ConvGRU")
        and all(_is_simple(conv) for conv in (unit.convz, unit.convr, unit.convq))
        and (unit.convz.kernel_size, unit.convz.padding)
        == (unit.convr.kernel_size, unit.convr.padding)
    )


def _flattened(parts: list[Any]) -> list[Any]:
    """With each `Sequential` opened, and each `Identity` left out."""
    flat = []
    for part in parts:
        call = call_of(part)
        if call == f"{TORCH}.container.Sequential.forward":
            flat += _flattened(list(part))
        elif call != f"{TORCH}.linear.Identity.forward":
            flat.append(part)
    return flat


def _before_relus(parts: list[Any]) -> list[Any]:
    """Their convolutions if they are convolutions and ReLUs in turn, else nothing."""
    steps = _flattened(parts)
    convs, relus = steps[::2], steps[1::2]
    are_relus = all(call_of(relu) == f"{TORCH}.activation.ReLU.forward" for relu in relus)
    return convs if are_relus and len(convs) == len(relus) and all(map(_is_simple, convs)) else []


class _Form(NamedTuple):
    """The type and layout of prepared weights. They are copies: parameters keep their strides."""

    dtype: torch.dtype
    layout: torch.memory_format

    def of(self, values: Tensor) -> Tensor:
        values = values.to(self.dtype)
        return values.contiguous(memory_format=self.layout) if values.dim() == 4 else values


def _form_for(conv: Any, like: Tensor, layout: torch.memory_format) -> _Form:
    narrows = is_autocast(like) and conv.weight.dtype != torch.float64
    dtype = torch.get_autocast_dtype(like.device.type) if narrows else conv.weight.dtype
    return _Form(dtype, layout)


def _cast(conv: Any, form: _Form, factor: float = 1) -> Convolution:
    weight, bias = (form.of(x if factor == 1 else factor * x) for x in (conv.weight, conv.bias))
    return Convolution(weight, bias, conv.padding)


def _padded(x: Tensor, dim: int, extra: int = 0) -> Tensor:
    """With at least `extra` zeros at the end of that dimension, up to an aligned size."""
    zeros = extra + -(x.shape[dim] + extra) % _ALIGNMENT
    return F.pad(x, (0, 0) * (x.dim() - 1 - dim) + (0, zeros)) if zeros else x


def _with_context(convs: list[Any], context: Tensor, form: _Form) -> Convolution:
    """These side by side. Their inputs are the hidden state, the context and the motion."""
    weight = torch.cat([conv.weight for conv in convs])
    bias = form.of(torch.cat([conv.bias for conv in convs]))
    hidden, padding = convs[0].out_channels, convs[0].padding
    end = hidden + context.shape[1]
    rest = form.of(torch.cat([weight[:, :hidden], _padded(weight[:, end:], 1)], 1))
    sums = F.conv2d(context, form.of(weight[:, hidden:end]), bias, 1, padding)
    return Convolution(rest, sums, padding)
