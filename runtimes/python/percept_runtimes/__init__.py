"""Where torch-percept's libraries for other runtimes are. This package does not import torch."""

from pathlib import Path

__all__ = ["onnxruntime_library", "tvm_library"]


def _library(name: str) -> str:
    # An editable install spreads the package over two folders.
    for folder in __path__:
        if (path := Path(folder) / f"libpercept_{name}.so").is_file():
            return str(path)
    raise FileNotFoundError(
        f"torch-percept was built without libpercept_{name}.so. Run `make runtimes`, or give pip "
        f"--config-settings=cmake.define.PERCEPT_{name.upper()}=ON"
    )


def onnxruntime_library() -> str:
    """For `SessionOptions.register_custom_ops_library`."""
    return _library("onnxruntime")


def tvm_library() -> str:
    """For `tvm_ffi.load_module`."""
    return _library("tvm")
