"""The model as it was when it was frozen."""

import contextlib
import copy
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torch_percept import _torch_internals as internals
from torch_percept._freeze.constants import Constants
from torch_percept._freeze.objects import Sealed, can_be_copied, tensors_in, walk

_LARGE = 1 << 24  # bytes


class Snapshot(Sealed):
    """Nothing changes it, and `model` is never run."""

    def __init__(self, model: nn.Module) -> None:
        with internals.untraced(), torch.inference_mode(False):
            weights = {id(x) for x in (*model.parameters(), *model.buffers())}
            self.model, copies = _copy_model(model, lambda x: _copy_tensor(x, id(x) in weights))
        self.constants = Constants([*tensors_in(self.model), *self.model.parameters()])
        # The model's code may still reach the original's tensors, through a global variable.
        self._copies: Any = WeakIdKeyDictionary()
        self._copies.update(copies)

    def scratch(self) -> nn.Module:
        """A copy for one trace to run and change. It shares the tensors, which a trace cannot."""
        with internals.untraced():
            return _copy_model(self.model, lambda x: x)[0]

    def changed(self, change: Callable[[nn.Module], object]) -> "Snapshot":
        model = Snapshot(self.model).model
        change(model)
        return Snapshot(model)

    def own(self, x: Tensor) -> Tensor:
        """Of any real tensor that the model reads, a copy that nobody else can change."""
        if self.constants.holds(x):
            return x
        return self._copies[x] if x in self._copies else x.detach().clone()


def _copy_tensor(x: Tensor, is_weight: bool) -> Tensor:
    if isinstance(x, nn.Parameter):
        return nn.Parameter(x.detach().clone(), requires_grad=False)
    # A large attribute is mostly left over from the last call, as RAFT's volume is.
    if not is_weight and x.layout == torch.strided and x.nbytes >= _LARGE:
        with contextlib.suppress(RuntimeError):  # its memory is not PyTorch's own
            return internals.copy_on_write(x.detach())
    return x.detach().clone()


def _copy_model(
    model: nn.Module, copy_tensor: Callable[[Tensor], Tensor]
) -> tuple[nn.Module, list[tuple[Tensor, Tensor]]]:
    """A deep copy, and each tensor with its own. What cannot be copied is shared."""
    held = {id(x): x for _, x in walk(model)}
    tensors = [(x, copy_tensor(x)) for x in held.values() if isinstance(x, Tensor)]
    memo = {key: x for key, x in held.items() if not can_be_copied(x)}
    memo.update((id(x), new) for x, new in tensors)

    closures = _Closures({key for key, x in held.items() if isinstance(x, nn.Module | Tensor)})
    for x in held.values():
        closures.rebind(x, memo)
    twin = copy.deepcopy(model, memo)
    closures.fill(memo)
    return twin, tensors


class _Closures:
    """`deepcopy` shares functions, so `lambda x: self.scale * x` would still use the original."""

    def __init__(self, parts: set[int]) -> None:
        self._parts = parts
        self._seen: set[int] = set()
        self._cells: list[tuple[CellType, Any]] = []

    def rebind(self, value: Any, memo: dict[int, Any]) -> bool:
        """Whether it leads to a part of the model. A function that does gets a copy in `memo`."""
        if isinstance(value, MethodType):
            return id(value.__self__) in self._parts
        if isinstance(value, FunctionType) and value.__closure__ and id(value) not in self._seen:
            self._seen.add(id(value))
            cells = [self._cell_for(cell, memo) for cell in value.__closure__]
            if any(new is not old for new, old in zip(cells, value.__closure__, strict=True)):
                memo[id(value)] = _with_closure(value, tuple(cells))
                self._parts.add(id(value))
        return id(value) in self._parts

    def fill(self, memo: dict[int, Any]) -> None:
        for cell, original in self._cells:
            cell.cell_contents = copy.deepcopy(original, memo)

    def _cell_for(self, cell: CellType, memo: dict[int, Any]) -> CellType:
        with contextlib.suppress(ValueError):  # it is empty
            if self.rebind(cell.cell_contents, memo):
                self._cells.append((new := CellType(), cell.cell_contents))
                return new
        return cell


def _with_closure(function: FunctionType, cells: tuple[CellType, ...]) -> FunctionType:
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin
