"""Arguments that are one number or two."""

from typing import Any

import numpy as np
from torch import SymFloat, SymInt, Tensor


def pair(value: Any) -> Any:
    """From a number, a sequence, or an array or scalar of NumPy or torch.

    A schema expands a plain int, but neither NumPy's nor torch.compile's symbolic one.
    """
    plain = value.tolist() if isinstance(value, (Tensor, np.generic)) else value
    return (plain, plain) if isinstance(plain, (int, float, SymInt, SymFloat)) else plain
