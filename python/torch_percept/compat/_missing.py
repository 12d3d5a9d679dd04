"""What an extension has and we do not: it can be imported, and raises when it is used."""

from collections.abc import Callable
from typing import NoReturn


def refuse(what: str) -> NoReturn:
    raise NotImplementedError(
        f"torch_percept has no stand-in for {what}; build and install the original to use it"
    )


def missing(module: str, name: str) -> Callable[..., object]:
    """A class if the name is capitalised, which can be derived from, and otherwise a function."""

    def use(*args: object, **kwargs: object) -> NoReturn:
        refuse(f"{module}.{name}")

    if name[0].isupper():
        # `__new__`, since a subclass need not call `__init__`.
        return type(name, (), {"__new__": use, "__module__": module})
    use.__module__, use.__name__, use.__qualname__ = module, name, name
    return use
