"""The model as it was when it was frozen."""

import contextlib
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torch_percept import _torch_internals as internals
from torch_percept._freeze.constants import Constants
from torch_percept._freeze.objects import tensors_in, with_tensors

_LARGE = 1 << 24  # bytes


class Snapshot:
    def __init__(self, model: nn.Module) -> None:
        originals = tensors_in(model)
        weights = {id(x) for x in (*model.parameters(), *model.buffers())}
        self._tensors = [_copy(x, id(x) in weights) for x in originals]
        self.model = with_tensors(model, originals, self._tensors)
        self.constants = Constants(self._tensors)
        # A closure in the copy still reads the original's tensors.
        self._copies: Any = WeakIdKeyDictionary()
        self._copies.update(zip(originals, self._tensors, strict=True))

    def scratch(self) -> nn.Module:
        """A copy for one trace to run and change. It shares the tensors, which a trace cannot."""
        with internals.untraced():
            return with_tensors(self.model, self._tensors, self._tensors)

    def own(self, x: Tensor) -> Tensor:
        """Of any real tensor that the model reads, a copy that nobody else can change."""
        if self.constants.holds(x):
            return x
        return self._copies[x] if x in self._copies else x.detach().clone()


def _copy(x: Tensor, is_weight: bool) -> Tensor:
    if isinstance(x, nn.Parameter):
        return nn.Parameter(x.detach().clone(), requires_grad=False)
    # A large attribute is mostly left over from the last call, as RAFT's volume is.
    if not is_weight and x.nbytes >= _LARGE:
        with contextlib.suppress(RuntimeError):  # its memory is not PyTorch's own
            return internals.copy_on_write(x.detach())
    return x.detach().clone()
