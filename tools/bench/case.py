"""What the benchmark is told about a case, and what it finds out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import torch
from torch import Tensor

# Takes the inputs, does what is not to be timed, and returns what is.
Contender = Callable[..., Callable[[], Tensor]]

OURS = "torch-percept"
COPY = "copy"  # of as many bytes as the row reads and writes
ZEROS = "zeros"  # a new tensor of the result's size

# For the constants of a plain formulation, which a model would keep as buffers.
prepared_once = lru_cache(maxsize=32)


def plain(function: Callable[..., Tensor]) -> Contender:
    """A contender with nothing to prepare."""
    return lambda *inputs: lambda: function(*inputs)


@dataclass
class Row:
    """One case, type and direction."""

    case: str
    device: str
    dtype: str
    direction: str  # "forward" or "backward"
    flops: float
    bytes: int
    floor_seconds: float
    arithmetic_share: float  # of the rate of the units that our kernel uses
    seconds: dict[str, float] = field(default_factory=dict)  # by contender
    errors: dict[str, float] = field(default_factory=dict)  # relative L2, against float64
    peak_bytes: dict[str, int] = field(default_factory=dict)  # beyond the inputs; CUDA only
    absent: dict[str, str] = field(default_factory=dict)  # why a contender did not run
    verdicts: list["Verdict"] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool


# Sees the row and those before it. Returns None where it does not apply.
Target = Callable[[Row, Sequence[Row]], Verdict | None]


@dataclass(frozen=True)
class Case:
    name: str
    device: str
    # float32 tensors, made after torch.manual_seed with the case's device as the default.
    inputs: Callable[[], Sequence[Tensor]]
    ours: Contender
    reference: Callable[..., Tensor]  # plain PyTorch, run in float64
    flops: float  # forward
    peers: Mapping[str, Contender] = field(default_factory=dict)
    targets: Sequence[Target] = ()
    features: int = 2  # the leading inputs that take the row's type and get gradients
    positions: int = 0  # the inputs after those that get gradients too, and stay float32
    backward: bool = False
    beside: str | None = None  # COPY or ZEROS
    by_wall_clock: bool = False  # for what waits for the GPU: the whole call, from a warm cache
    tensor_cores: bool = False  # whether our CUDA kernels multiply on them
    # The share of the features that must be read, forward and backward.
    reads: tuple[float, float] = (1, 1)
    dtypes: Sequence[torch.dtype] = ()  # by default float32, and on CUDA float16 too
