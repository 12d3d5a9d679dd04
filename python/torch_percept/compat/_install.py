"""Makes the stand-ins importable under the names of the extensions that they replace."""

import ctypes
import importlib
import multiprocessing.spawn
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from torch_percept.compat._extensions import SERVED
from torch_percept.compat._missing import missing


def install(*, report: Callable[[str], object] | None = None) -> None:
    """Makes other projects' compiled extensions importable, served by our operators.

    Call it before importing the project. It holds for this process and for those that
    `multiprocessing` starts from it, and a second call changes nothing. An extension that is
    installed is left alone, unless its library cannot be loaded. What we do not have can be
    imported, and raises NotImplementedError when it is used.

    Args:
        report: Is called with a line for each extension, which says whether it is served or left;
            `print`, for one.
    """
    if report is not None and not callable(report):
        raise TypeError(f"report must be callable or None, got {type(report).__name__}")
    if _IMPORTER not in sys.meta_path:
        # First, or a folder of an extension's sources would be imported as an empty package.
        sys.meta_path.insert(0, _IMPORTER)
        for name in SERVED:
            spec = getattr(sys.modules.get(name), "__spec__", None)
            if spec is not None and _is_folder(spec):
                _IMPORTER.exec_module(sys.modules[name])
    if not isinstance(multiprocessing.spawn.get_preparation_data, _Preparation):
        multiprocessing.spawn.get_preparation_data = _Preparation()
    if report is not None:
        for name in SERVED:
            if _parent(name) not in SERVED:
                report(f"{name}: {_describe(name)}")


class _Importer:
    """The finder and the loader of the names in `SERVED`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in SERVED:
            return None
        if _parent(name) in SERVED:
            # A package is all ours or all the original's, whose version may lack this module.
            if not _is_served(sys.modules.get(_parent(name))):
                return None
        elif original := _find_original(name, path):
            error = _load_error(original)
            if error is None:
                return None
            warnings.warn(
                f"torch_percept stands in for {name}, which cannot be loaded: {error}", stacklevel=2
            )
        is_package = any(_parent(other) == name for other in SERVED)
        return ModuleSpec(name, self, origin="torch_percept", is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name, source = module.__name__, SERVED[module.__name__]
        ours = vars(importlib.import_module(f"{__package__}.{source}")) if source else {}
        offered = [*ours.get("__all__", ()), "__all__", "__version__"]

        def look_up(attribute: str) -> object:
            if f"{name}.{attribute}" in SERVED:
                return importlib.import_module(f"{name}.{attribute}")
            if not attribute[:1].isalpha() or attribute in ours.get("ABSENT", ()):
                raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
            return vars(module).setdefault(attribute, missing(name, attribute))

        vars(module).update({key: ours[key] for key in offered if key in ours})
        vars(module).update(__getattr__=look_up, __loader__=self)


_IMPORTER = _Importer()


class _Preparation:
    """Adds a call of `install` to what a spawned process unpickles before all else.

    Such a process starts with no importer of ours, and imports the project to unpickle its work.
    """

    def __init__(self) -> None:
        self.original = multiprocessing.spawn.get_preparation_data

    def __call__(self, name: str) -> dict[str, Any]:
        data = self.original(name)
        return {**data, "torch_percept": self} if _IMPORTER in sys.meta_path else data

    def __reduce__(self) -> tuple[object, ...]:
        # The process has not been given our sys.path yet, and may need it to find us.
        code = f"import sys; sys.path[:] = path; from {__package__} import install; install()"
        return exec, (code, {"path": sys.path})


def _parent(name: str) -> str:
    return name.rpartition(".")[0]


def _is_served(module: ModuleType | None) -> bool:
    return getattr(module, "__loader__", None) is _IMPORTER


def _is_folder(spec: ModuleSpec) -> bool:
    """Whether it is a namespace package, as RAFT's unbuilt `alt_cuda_corr/` is."""
    return spec.origin is None and spec.submodule_search_locations is not None


def _find(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    others = (finder for finder in sys.meta_path if finder is not _IMPORTER)
    specs = (each.find_spec(name, path, None) for each in others if hasattr(each, "find_spec"))
    return next(filter(None, specs), None)


def _find_original(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    spec = _find(name, path)
    return None if spec is None or _is_folder(spec) else spec


def _load_error(spec: ModuleSpec) -> OSError | None:
    """Why a library cannot be loaded, as when it was built for another PyTorch."""
    if isinstance(spec.loader, ExtensionFileLoader):
        try:
            ctypes.CDLL(spec.origin, sys.getdlopenflags())
        except OSError as error:
            return error
    return None


def _describe(name: str) -> str:
    """What importing the name would give, found without importing the packages around it."""
    if name in sys.modules and not _is_served(sys.modules[name]):
        return "left, because it is imported already"
    project, *parts = name.split(".")
    spec = _find(project, None)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if spec is None or _is_folder(spec):
        return "served" if SERVED[name] else "served, but each of its functions raises"
    if error := _load_error(spec):
        return f"served, because the original cannot be loaded: {error}"
    return f"left, because it is installed at {spec.origin}"
