"""Clocks, and the machine's ceilings."""

import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch

Work = Callable[[], object]

_ROUNDS = 5
_MOST_CALLS_PER_ROUND = 15
_CYCLES_PER_SECOND = 2e9


def cpu_seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def synchronised_seconds(work: Work) -> float:
    torch.cuda.synchronize()
    return cpu_seconds(work) + cpu_seconds(torch.cuda.synchronize)


@cache
def _larger_than_l2() -> torch.Tensor:
    return torch.zeros(1 << 26, device="cuda")


def _cuda_seconds(work: Work, queueing_seconds: float) -> float:
    """Device time from a cold L2 cache. The GPU is held up while Python queues the launches."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(round(_CYCLES_PER_SECOND * min(1e-3 + 1.5 * queueing_seconds, 0.03)))
    _larger_than_l2().sum()
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def _warm_clock(work: Work, device: str, by_wall_clock: bool) -> Callable[[], float]:
    work()
    if device == "cpu":
        return partial(cpu_seconds, work)
    if by_wall_clock:
        return partial(synchronised_seconds, work)
    return partial(_cuda_seconds, work, cpu_seconds(work))


def median_seconds(
    works: Mapping[str, Work], device: str, by_wall_clock: bool = False, least_rounds: int = 1
) -> dict[str, float]:
    """Times the works in turns, so that a drifting machine affects all alike."""
    turn = 0.15 if device == "cpu" else 0.02 if by_wall_clock else 0.005
    clocks = {name: _warm_clock(work, device, by_wall_clock) for name, work in works.items()}
    samples: dict[str, list[float]] = {name: [] for name in works}
    for done in range(_ROUNDS):
        for name, clock in clocks.items():
            if done >= least_rounds and sum(samples[name]) > 2 * _ROUNDS * turn:
                continue  # so slow that few calls tell enough
            taken = [clock()]
            while sum(taken) < turn and len(taken) < _MOST_CALLS_PER_ROUND:
                taken.append(clock())
            samples[name] += taken
    return {name: statistics.median(times) for name, times in samples.items()}


def _resident_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def peak_bytes(work: Work, device: str) -> int:
    """The most that `work` holds at once, its result included."""
    if device == "cpu":
        Path("/proc/self/clear_refs").write_text("5", encoding="utf-8")  # resets the peak
        before = _resident_bytes("VmRSS")
        work()
        return _resident_bytes("VmHWM") - before
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    work()
    return torch.cuda.max_memory_allocated() - before


@dataclass(frozen=True)
class Ceilings:
    hardware: str
    bytes_per_second: float  # a copy, counting reads and writes
    flops: dict[str, float]  # a matrix product, by type; float32 without TF32

    def rate(self, dtype: str, tensor_cores: bool) -> float:
        """Of useful operations. On tensor cores, float32 takes a TF32 product and two of halves."""
        if not tensor_cores or "tf32" not in self.flops:
            return self.flops["float32"]
        half = self.flops["float16"]
        return 1 / (1 / self.flops["tf32"] + 2 / half) if dtype == "float32" else half


def _cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    return f"{found[1] if found else platform.machine()}, {torch.get_num_threads()} threads"


def measure_ceilings(device: str) -> Ceilings:
    on_gpu = device == "cuda"
    source = torch.randn(1 << (28 if on_gpu else 26), device=device)
    target = torch.empty_like(source)
    works: dict[str, Work] = {"copy": lambda: target.copy_(source)}
    side = 8192 if on_gpu else 2048

    def product(dtype: torch.dtype, precision: str = "highest") -> Work:
        a, b, out = torch.randn(3, side, side, device=device, dtype=dtype)

        def multiply() -> None:
            torch.set_float32_matmul_precision(precision)
            torch.mm(a, b, out=out)
            torch.set_float32_matmul_precision("highest")

        return multiply

    works["float32"] = product(torch.float32)
    if on_gpu:
        works["tf32"] = product(torch.float32, "high")
        works["float16"] = product(torch.float16)
    seconds = median_seconds(works, device)
    return Ceilings(
        hardware=torch.cuda.get_device_name() if on_gpu else _cpu_name(),
        bytes_per_second=2 * source.nbytes / seconds.pop("copy"),
        flops={dtype: 2 * side**3 / t for dtype, t in seconds.items()},
    )
