"""Perception operators for PyTorch, tuned for every x86 tier and for CUDA."""

from torch_percept._cost_volume import (
    concat_cost_volume,
    correlation,
    groupwise_cost_volume,
    sample_cost_volume,
)
from torch_percept._loader import BUILD as _BUILD
from torch_percept._pyramid import FlowPyramid, StereoPyramid
from torch_percept._runtime import (
    Info,
    cpu_capability,
    cuda_available,
    info,
    supported_cpu_capabilities,
    use_cpu_capability,
)

__version__: str = _BUILD.version

__all__ = [
    "FlowPyramid",
    "Info",
    "StereoPyramid",
    "concat_cost_volume",
    "correlation",
    "cpu_capability",
    "cuda_available",
    "groupwise_cost_volume",
    "info",
    "sample_cost_volume",
    "supported_cpu_capabilities",
    "use_cpu_capability",
]
