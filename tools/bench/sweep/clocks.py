"""Quick timing that others' use of the machine does not spoil: the least of several turns."""

import time
from collections.abc import Sequence

import torch

from bench.timing import Work

_TURN_SECONDS = 2e-4  # short calls are repeated for about this long
_MOST_CALLS = 16
_SLEEP_CYCLES_PER_SECOND = 3e9  # more than any GPU has


def _cpu_turn(work: Work, calls: int) -> dict[str, float]:
    # A thread's own time leaves out that of other processes.
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    start = clock()
    for _ in range(calls):
        work()
    return {"": (clock() - start) / calls}


def _cuda_turn(work: Work, calls: int) -> dict[str, float]:
    """By the wall clock, and then with the GPU held up while the host queues the launches."""
    torch.cuda.synchronize()
    begun = time.perf_counter()
    for _ in range(calls):
        work()
    queued = time.perf_counter() - begun
    torch.cuda.synchronize()
    wall = time.perf_counter() - begun
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(int(min(queued + 5e-5, 5e-3) * _SLEEP_CYCLES_PER_SECOND))
    start.record()
    for _ in range(calls):
        work()
    end.record()
    end.synchronize()
    return {"wall": wall / calls, "device": start.elapsed_time(end) / 1e3 / calls}


def least_seconds(works: Sequence[Work], device: str, rounds: int) -> list[dict[str, float]]:
    """For each work, by clock."""
    turn = _cuda_turn if device == "cuda" else _cpu_turn
    least = [turn(work, 1) for work in works]
    for _ in range(rounds):
        for work, seconds in zip(works, least, strict=True):
            once = max(seconds.values())
            calls = min(int(_TURN_SECONDS / (once + 1e-9)) + 1, _MOST_CALLS)
            for clock, taken in turn(work, calls).items():
                seconds[clock] = min(seconds[clock], taken)
    return least
