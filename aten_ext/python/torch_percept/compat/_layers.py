"""Some models import their network's layers on the same line as what a drop-in replaces.

Those layers stay the project's own. The drop-in passes them on when they are asked for.
"""

import importlib
from collections.abc import Collection
from typing import Any


def layer_of(original: str, layers: Collection[str], name: str) -> Any:
    """For a module's `__getattr__`: `name` from the module `original`, if it is one of `layers`."""
    if name not in layers:
        raise AttributeError(f"the drop-in for {original} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(original), name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{name} is not replaced, and {original}, which has it, cannot be imported: {error}. "
            "Import it from the project on a line of its own"
        ) from error
