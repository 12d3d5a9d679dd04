"""Loads the native libraries on import, after checking that they suit the installed torch."""

import ctypes
import json
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

import torch_percept

_REBUILD = (
    "pip install 'scikit-build-core>=1.1' 'cmake>=3.25' ninja && "
    "pip install --no-build-isolation --no-deps --no-cache-dir --force-reinstall "
    "<torch-percept's checkout or git URL>"
)


@dataclass(frozen=True)
class Build:
    """What CMake recorded beside the libraries."""

    version: str
    torches: list[str]  # the versions that have a binding
    why_no_cuda: str


def _find_libraries() -> Path:
    # An editable install spreads the package over two folders.
    for folder in torch_percept.__path__:
        if (Path(folder) / "lib" / "build.json").is_file():
            return Path(folder) / "lib"
    raise ImportError(f"{Path(__file__).parent} has no native libraries. Build them: {_REBUILD}")


def _suitable_torch(build: Build) -> str:
    # PyTorch's C++ ABI changes with each minor version; loading would fail on some symbol.
    for version in build.torches:
        if version.split(".")[:2] == torch.__version__.split(".")[:2]:
            return version
    raise ImportError(
        f"torch-percept was built for torch {' and '.join(build.torches)}, but torch "
        f"{torch.__version__} is installed. Rebuild it: {_REBUILD}"
    )


def _check_no_other_copy(library: Path) -> None:
    # PyTorch aborts the process when an operator is defined a second time.
    if not hasattr(torch.ops.percept, "_info"):
        return
    try:
        ctypes.CDLL(str(library), os.RTLD_NOLOAD)
    except OSError:
        raise ImportError(
            "another copy of torch-percept's library is already loaded. Import torch_percept "
            "before loading a library that links to it, so that both use this one"
        ) from None


def _load(library: Path) -> str | None:
    """Returns why the library could not be loaded, if so."""
    try:
        torch.ops.load_library(str(library))
    except OSError as error:
        return f"{library.name} could not be loaded: {error.__cause__ or error}"
    return None


_libraries = _find_libraries()
BUILD = Build(**json.loads((_libraries / "build.json").read_text(encoding="utf-8")))
BUILT_WITH_TORCH = _suitable_torch(BUILD)
LIBRARY = _libraries / f"torch-{BUILT_WITH_TORCH}" / "libpercept.so"
_check_no_other_copy(LIBRARY)

if _failure := _load(LIBRARY):
    raise ImportError(f"{_failure}. Rebuild torch-percept: {_REBUILD}")

# The CPU operators work whatever becomes of the CUDA library.
CUDA_LOAD_FAILURE = (
    f"torch-percept was built without CUDA: {BUILD.why_no_cuda}"
    if BUILD.why_no_cuda
    else _load(_libraries / "libpercept_cuda.so")
)

if _warning := torch.ops.percept._take_capability_warning():
    warnings.warn(_warning, RuntimeWarning, stacklevel=2)

ops = torch.ops.percept
