"""What the benchmark is told about a case, and what it finds out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from bench.timing import Work

# Takes the inputs, does what is not to be timed, and returns what is.
Contender = Callable[..., Callable[[], Tensor]]

TIE = 1.1  # two times within this ratio

# A contender's name may go on after a comma, as in "eager, per tap" and "ours, one thread".
OURS = "ours"
ACCELERATED = "ours, accelerated"  # beside a frozen model
EAGER = "eager"  # plain PyTorch
COMPILED = "torch.compile"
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
    shape: Sequence[int] = ()  # of the first input
    floor_seconds: float = 0  # 0 for a Job
    arithmetic_share: float = 0  # of the rate of the units that our kernel uses
    seconds: dict[str, float] = field(default_factory=dict)  # by contender
    first_seconds: dict[str, float] = field(default_factory=dict)  # of a Job's first call
    errors: dict[str, float] = field(default_factory=dict)  # relative L2, against the reference
    peak_bytes: dict[str, int] = field(default_factory=dict)  # beyond the inputs
    absent: dict[str, str] = field(default_factory=dict)  # why a contender did not run
    verdicts: list["Verdict"] = field(default_factory=list)

    def fastest(self, kind: str | None = None) -> str | None:
        """Among the contenders of one kind, or else among the alternatives to this library."""

        def counts(name: str) -> bool:
            stem = name.partition(",")[0]
            return kind in (name, stem) if kind else stem not in (OURS, COPY, ZEROS)

        return min(filter(counts, self.seconds), key=self.seconds.__getitem__, default=None)

    def judge(self, targets: Sequence["Target"], earlier: Sequence["Row"]) -> None:
        if OURS in self.seconds:
            self.verdicts = [v for target in targets if (v := target(self, earlier))]

    def gain(self, kind: str | None = None) -> float | None:
        """How many times as fast we are as `fastest(kind)`."""
        other = self.fastest(kind)
        return self.seconds[other] / self.seconds[OURS] if other and OURS in self.seconds else None


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool


# Sees the row and those before it. Returns None where it does not apply.
Target = Callable[[Row, Sequence[Row]], Verdict | None]


@dataclass(frozen=True)
class Case:
    """One operator, which is checked against float64 and has a floor."""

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


class Race(NamedTuple):
    shape: Sequence[int]  # of the first input
    works: Mapping[str, Work]  # OURS and the peers
    reference: Work | None = None  # whose tensors they should all return


@dataclass(frozen=True)
class Job:
    """Work that is timed as a whole, such as a model."""

    name: str
    device: str
    dtype: str
    prepare: Callable[[], Race]  # called after torch.manual_seed
    targets: Sequence[Target] = ()
    by_wall_clock: bool = True
