"""Which kernels there are, and which ones run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from torch_percept._loader import BUILD, BUILT_WITH_TORCH, CUDA_LOAD_FAILURE, ops


def cpu_capability() -> str:
    """The CPU tier in use: "default", "avx", "avx2" or "avx512"."""
    return str(ops._cpu_capability())


def supported_cpu_capabilities() -> list[str]:
    """The tiers that this build has and this machine can run, lowest first."""
    return list(ops._supported_cpu_capabilities())


@contextmanager
def use_cpu_capability(name: str) -> Iterator[None]:
    """Switches the whole process to a CPU tier. Of blocks that overlap, the newest decides.

    Raises ValueError if this machine cannot run it.
    """
    ticket = ops._cpu_capability_enter(name)
    try:
        yield
    finally:
        ops._cpu_capability_leave(ticket)


def _cuda_off_reason() -> str | None:
    return CUDA_LOAD_FAILURE or ops._cuda_off_reason() or None


def cuda_available() -> bool:
    """Whether the operators accept CUDA tensors here. `info()` says why not."""
    return _cuda_off_reason() is None


@dataclass(frozen=True)
class Info:
    """The build and this machine. Printing it gives the report of `torch-percept info`."""

    version: str
    torch_version: str
    built_with_torch: str
    cpu_capability: str
    supported_cpu_capabilities: list[str]
    cuda_toolkit: str | None
    cuda_architectures: list[str]
    cuda_off_reason: str | None
    kernels: dict[str, list[str]]

    def __str__(self) -> str:
        rows = {
            "torch-percept": self.version,
            "torch": f"{self.torch_version} (built with {self.built_with_torch})",
            "CPU capability": self.cpu_capability,
            "supported here": ", ".join(self.supported_cpu_capabilities),
            "CUDA": f"off: {self.cuda_off_reason}" if self.cuda_off_reason else "available",
        }
        if self.cuda_toolkit:
            rows["CUDA build"] = f"nvcc {self.cuda_toolkit} for {' '.join(self.cuda_architectures)}"
        rows |= {stub: ", ".join(kernels) for stub, kernels in self.kernels.items()}
        width = max(map(len, rows))
        return "\n".join(f"{name:<{width}}  {value}" for name, value in rows.items())


def info() -> Info:
    """Versions, CPU tiers, CUDA architectures, each stub's kernels, and why CUDA is off."""
    native = ops._info()
    return Info(
        version=BUILD.version,
        torch_version=str(torch.__version__),
        built_with_torch=BUILT_WITH_TORCH,
        cpu_capability=cpu_capability(),
        supported_cpu_capabilities=supported_cpu_capabilities(),
        cuda_toolkit=native["cuda_toolkit"][0] or None,
        cuda_architectures=native["cuda_architectures"],
        cuda_off_reason=_cuda_off_reason(),
        kernels={
            key.removeprefix("kernels/"): kernels
            for key, kernels in native.items()
            if key.startswith("kernels/")
        },
    )
