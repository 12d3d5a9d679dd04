"""From a function to its syntax tree, and back."""

import ast
import copy
import functools
import inspect
import linecache
import warnings
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_SEE_LOCALS = frozenset({"locals", "vars", "eval", "exec"})


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes_in(constant)


@functools.lru_cache(maxsize=4)
def _parsed(text: str, file: str) -> tuple[ast.Module, list[CodeType]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were shown on import
        tree = ast.parse(text)
        return tree, list(_codes_in(compile(tree, file, "exec", dont_inherit=True)))


def tree_of(function: Any) -> ast.FunctionDef | None:
    """A tree that compiles to the very code that the function has, and is safe to change."""
    if type(function) is not FunctionType or hasattr(function, "__wrapped__"):
        return None
    code = function.__code__
    if code.co_flags & _RESUMABLE or _SEE_LOCALS.intersection(code.co_names):
        return None
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    try:
        module, codes = _parsed(text, code.co_filename)
    except (SyntaxError, ValueError):
        return None
    if code not in codes:  # the file has changed since
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.lineno == code.co_firstlineno:
            return copy.deepcopy(node) if node.name == code.co_name and _is_movable(node) else None
    return None


def _is_movable(tree: ast.FunctionDef) -> bool:
    """Outside its class, a private name would mean something else."""
    for node in ast.walk(tree):
        for name in (getattr(node, field, None) for field in ("attr", "id", "arg", "name")):
            if isinstance(name, str) and name.startswith("__") and not name.endswith("__"):
                return False
    return True


def function_from(tree: ast.FunctionDef, original: FunctionType, **added: Any) -> FunctionType:
    """With the original's globals, closure, defaults and line numbers, and `added` in scope."""
    cells = dict(zip(original.__code__.co_freevars, original.__closure__ or (), strict=True))
    cells |= {name: CellType(value) for name, value in added.items()}
    scope: Any = ast.parse(f"def scope({', '.join(cells)}): pass")
    name, tree.name = tree.name, f"{tree.name}_"  # so that it hides no global of its own name
    scope.body[0].body = [tree]
    module = compile(ast.fix_missing_locations(scope), original.__code__.co_filename, "exec")
    code = next(code for code in _codes_in(module) if code.co_name == tree.name)
    closure = tuple(cells[name] for name in code.co_freevars)
    function = FunctionType(
        code.replace(co_name=name), original.__globals__, name, original.__defaults__, closure
    )
    for attribute in ("__kwdefaults__", "__annotations__", "__doc__", "__qualname__", "__dict__"):
        setattr(function, attribute, copy.copy(getattr(original, attribute)))
    return function
