"""Stands in for `cumm.tensorview`, whose tensors carry arrays to and from spconv's generators."""

from dataclasses import dataclass
from typing import Any

__all__ = ["Tensor", "from_numpy"]


@dataclass(eq=False)
class Tensor:
    array: Any

    def numpy(self) -> Any:
        return self.array.copy()

    def numpy_view(self) -> Any:
        return self.array


def from_numpy(arr: Any) -> Tensor:
    return Tensor(arr)
