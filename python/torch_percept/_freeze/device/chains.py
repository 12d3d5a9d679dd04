"""Turns a tree of elementwise operators into one chain of steps for the pointwise kernel."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Union

import torch
from torch import Tensor

from torch_percept._freeze.device import steps
from torch_percept._freeze.device.steps import Input, Saved, Step
from torch_percept._freeze.node import Node, aten, by_name, device

_TYPES = (torch.float16, torch.bfloat16, torch.float32)
_REVERSED = {"subtract": "subtract_from", "divide": "divide_into"}

Expression = Union["Operation", Node, float]  # a node is a tensor in memory


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    first: Expression
    second: Expression | None = None


def _scaled(x: Expression, factor: float) -> Expression:
    return x if factor == 1 else Operation("multiply", x, factor)


def _clamp(x: Expression, low: Any, high: Any) -> Expression:
    x = x if low is None else Operation("maximum", x, low)
    return x if high is None else Operation("minimum", x, high)


def _hard_sigmoid(x: Expression) -> Expression:
    return Operation("divide", _clamp(Operation("add", x, 3), 0, 6), 6)


def _step(name: str) -> Callable[..., Expression]:
    return lambda *operands: Operation(name, *operands)


# Each takes the operator's arguments in order, with their defaults.
_FORMULAS: dict[Any, Callable[..., Expression]] = {
    aten.to.dtype: lambda x, *_: x,
    aten.add.Tensor: lambda a, b, alpha: Operation("add", a, _scaled(b, alpha)),
    aten.sub.Tensor: lambda a, b, alpha: Operation("subtract", a, _scaled(b, alpha)),
    aten.rsub.Scalar: lambda a, b, alpha: Operation("subtract", b, _scaled(a, alpha)),
    aten.mul.Tensor: _step("multiply"),
    aten.div.Tensor: _step("divide"),
    aten.neg.default: _step("negate"),
    aten.reciprocal.default: lambda x: Operation("divide", 1, x),
    aten.rsqrt.default: lambda x: Operation("divide", 1, Operation("sqrt", x)),
    aten.pow.Tensor_Scalar: lambda x, _: Operation("multiply", x, x),
    aten.gelu.default: lambda x, form: Operation("gelu_tanh" if form == "tanh" else "gelu", x),
    aten.clamp.default: _clamp,
    aten.hardtanh.default: _clamp,
    aten.clamp_min.default: _step("maximum"),
    aten.clamp_max.default: _step("minimum"),
    aten.hardsigmoid.default: _hard_sigmoid,
    aten.hardswish.default: lambda x: Operation("multiply", _hard_sigmoid(x), x),
    aten.lerp.Tensor: lambda a, b, w: Operation(
        "add", Operation("multiply", Operation("subtract", b, a), w), a
    ),
    **{
        getattr(aten, name).default: _step(name)
        for name in (
            "abs",
            "relu",
            "sigmoid",
            "tanh",
            "silu",
            "exp",
            "log",
            "sqrt",
            "leaky_relu",
            "minimum",
            "maximum",
        )
    },
}


def is_served(node: Node) -> bool:
    """Whether our kernels take a tensor like this."""
    x = node.meta["val"]
    if not isinstance(x, Tensor) or x.dtype not in _TYPES or x.device.type not in ("cpu", "cuda"):
        return False
    return x.numel() > 0 and x.dim() <= steps.MAX_DIMS


def is_elementwise(node: Node) -> bool:
    if node.target not in _FORMULAS or not is_served(node):
        return False
    if node.target is aten.pow.Tensor_Scalar and node.args[1] != 2:
        return False
    return all(is_served(x) and device(x) == device(node) for x in node.all_input_nodes)


def formula(node: Node, operand: Callable[[Node], Expression]) -> Expression:
    given = by_name(node.target, node.args, node.kwargs).values()
    return _FORMULAS[node.target](*(operand(x) if isinstance(x, Node) else x for x in given))


def _terms(root: Expression) -> Iterator[Expression]:
    """Each as often as it is an operand."""
    seen, stack = set(), [root]
    while stack:
        yield (term := stack.pop())
        if isinstance(term, Operation) and term not in seen:
            seen.add(term)
            stack += [x for x in (term.second, term.first) if x is not None]


def tensors_of(root: Expression) -> list[Node]:
    return list(dict.fromkeys(x for x in _terms(root) if isinstance(x, Node)))


def with_tensors(root: Expression, new: dict[Node, Node]) -> Expression:
    done: dict[Operation, Operation] = {}

    def copy(x: Any) -> Any:
        if isinstance(x, Operation) and x not in done:
            done[x] = Operation(x.name, copy(x.first), copy(x.second))
        return done[x] if isinstance(x, Operation) else new[x] if isinstance(x, Node) else x

    return copy(root)


def length_of(root: Expression) -> int:
    """Of its chain, or 0 if there is none."""
    return len(chain_of(root, tensors_of(root)) or ())


def chain_of(root: Expression, inputs: list[Node]) -> list[Step] | None:
    """None if it exceeds the kernel's limits. `inputs` has all its tensors."""
    uses = Counter(x for x in _terms(root) if isinstance(x, Operation))
    slots: dict[Operation, int] = {}
    chain: list[Step] = []

    def is_ready(x: Expression | None) -> bool:
        return not isinstance(x, Operation) or x in slots

    def operand(x: Any) -> Any:
        if not isinstance(x, Operation):
            return Input(inputs.index(x)) if isinstance(x, Node) else x
        uses[x] -= 1
        return Saved(slots[x] if uses[x] else slots.pop(x))

    def save(x: Operation) -> None:
        slots[x] = min(set(range(len(slots) + 1)) - set(slots.values()))
        chain.append(Step("save", Saved(slots[x])))

    def compute(x: Operation) -> None:
        name, first = x.name, x.first
        second: Any = x.second
        if is_ready(first) and not is_ready(second):
            name, first, second = _REVERSED.get(name, name), second, first
        elif not is_ready(second):
            compute(second)
            save(second)
        accumulate(first)
        chain.append(Step(name, operand(second)))

    def accumulate(x: Any) -> None:
        if is_ready(x):
            chain.append(Step("load", operand(x)))
            return
        compute(x)
        uses[x] -= 1
        if uses[x]:
            save(x)

    accumulate(root)
    saved = {step.operand for step in chain if step.name == "save"}
    limits = (
        (chain, steps.MAX_STEPS),
        (saved, steps.MAX_SAVED),
        (tensors_of(root), steps.MAX_INPUTS),
    )
    return chain if all(len(things) <= most for things, most in limits) else None
