"""The frozen batch norms of torchvision's and transformers' detectors, which are seven launches."""

import re
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from torch_percept._accelerate import stock
from torch_percept._norm import batch_norm_act

_TORCHVISION = "torchvision.ops.misc.FrozenBatchNorm2d.forward"
_TRANSFORMERS = re.compile(
    r"transformers\.models\.\w+\.modeling_\w+\.\w+FrozenBatchNorm2d\.forward"
)
_EPS = 1e-5  # transformers has it in its code


def is_known(forward: FunctionType) -> bool:
    origin = stock.origin_of(forward)
    is_of_transformers = _TRANSFORMERS.fullmatch(origin) and _EPS in forward.__code__.co_consts
    return origin == _TORCHVISION or bool(is_of_transformers)


def forward(self: Any, x: Tensor) -> Tensor:
    original = self._percept_original.forward
    if torch.compiler.is_compiling() or stock.is_recorded() or not is_known(original):
        return original(self, x)
    values = self.running_mean, self.running_var, self.weight, self.bias
    if not _serves(x, values):
        return original(self, x)
    eps = self.eps if stock.origin_of(original) == _TORCHVISION else _EPS
    return batch_norm_act(x.to(torch.promote_types(x.dtype, values[0].dtype)), *values, eps)


def _serves(x: Any, values: tuple[Tensor, ...]) -> bool:
    """Errors, broadcasts and gradients of the statistics are left to the original."""
    if type(x) is not Tensor or x.dim() != 4 or not (x.is_cpu or x.is_cuda):
        return False
    kind = values[0].dtype, x.shape[1:2], x.device, False
    is_uniform = all((y.dtype, y.shape, y.device, y.requires_grad) == kind for y in values)
    return is_uniform and x.is_floating_point() and values[0].is_floating_point()
