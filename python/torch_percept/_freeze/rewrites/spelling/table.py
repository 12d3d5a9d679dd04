"""The spellings, by the operator that they are for, or by its packet of overloads."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch_percept._freeze.node import Node

# Each takes the graph, the traced result and the call's arguments, and may decline with None.
Spelling = Callable[..., Node | None]
OF_CALLS: dict[Any, Spelling] = {}
# The same for one result of several, whose index comes after the traced result.
OF_ITEMS: dict[Any, Spelling] = {}


def _spells(table: dict[Any, Spelling], *targets: Any) -> Callable[[Spelling], Spelling]:
    def register(spelling: Spelling) -> Spelling:
        table.update(dict.fromkeys(targets, spelling))
        return spelling

    return register


spells, spells_item = partial(_spells, OF_CALLS), partial(_spells, OF_ITEMS)
