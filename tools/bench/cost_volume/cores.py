"""Times the CPU's forward passes on one thread and on many, in float32 and in bfloat16."""

import argparse
import os
import statistics
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

import torch

import torch_percept as tp
from bench.cost_volume.offsets import pixel_grid, smooth
from bench.timing import Work, cpu_seconds

TYPES = (torch.float32, torch.bfloat16)
LEAST_GAIN_OF_BFLOAT16 = 1.8  # with AVX-512 BF16 or AMX
LEAST_GAIN_OF_16_THREADS = {"RAFT Sintel": 11, "PWC level 2": 9}
_ROUNDS, _TURN_SECONDS = 9, 0.01

Key = tuple[str, torch.dtype]


def _works(dtype: torch.dtype) -> dict[str, Work]:
    torch.manual_seed(0)

    def maps(*shape: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.randn(1, *shape).to(dtype), torch.randn(1, *shape).to(dtype)

    def correlation(shape: tuple[int, ...], patch: tuple[int, int], step: int = 1) -> Work:
        return partial(tp.correlation, *maps(*shape), patch_size=patch, dilation_patch=step)

    f1, f2 = maps(256, 55, 128)
    raft = partial(tp.FlowPyramid(f1, f2), pixel_grid(55, 128) + smooth(1, 55, 128))
    return {
        "RAFT Sintel": raft,
        "RAFT Sintel, to channels-last": partial(raft, memory_format=torch.channels_last),
        "sample, smooth": partial(tp.sample_cost_volume, *maps(128, 112, 256), smooth(1, 112, 256)),
        "PWC level 2": correlation((32, 112, 256), (9, 9)),
        "PWC level 3": correlation((64, 56, 128), (9, 9)),
        "FlowNetC": correlation((256, 48, 64), (21, 21), 2),
        "DispNet": correlation((128, 96, 312), (1, 81)),
    }


def _median_seconds(works: Mapping[Key, Work], threads: int) -> dict[tuple[Key, int], float]:
    """In turns, so that a drifting machine affects all alike."""
    samples: dict[tuple[Key, int], list[float]] = defaultdict(list)
    for _ in range(_ROUNDS):
        for count in (1, threads):
            torch.set_num_threads(count)
            for key, work in works.items():
                taken = [cpu_seconds(work)]
                while sum(taken) < _TURN_SECONDS:
                    taken.append(cpu_seconds(work))
                samples[key, count] += taken
    return {key: statistics.median(times) for key, times in samples.items()}


def _gain(ratio: float, least: float | None) -> str:
    verdict = "" if least is None else f" ({'met' if ratio >= least else 'MISSED'}: {least:g}x)"
    return f"{ratio:.2f}x{verdict}"


def report(threads: int) -> None:
    works = {(name, dtype): work for dtype in TYPES for name, work in _works(dtype).items()}
    names = list(dict.fromkeys(name for name, _ in works))
    for name in names:
        exact, narrow = (torch.as_tensor(works[name, dtype]()) for dtype in TYPES)
        if not (narrow - exact).norm() <= 1e-2 * exact.norm():
            raise SystemExit(f"{name} is wrong in bfloat16")
    seconds = _median_seconds(works, threads)

    multiplies = tp.cpu_capability() == "avx512" and torch.cpu._is_avx512_bf16_supported()
    for name in names:
        print(name)
        for count in (1, threads):
            wide, short = (seconds[(name, dtype), count] for dtype in TYPES)
            gain = _gain(wide / short, LEAST_GAIN_OF_BFLOAT16 if multiplies else None)
            print(
                f"  {count:3}: float32 {wide * 1e3:.3f} ms, bfloat16 {short * 1e3:.3f} ms, {gain}"
            )
        scaling = seconds[(name, torch.float32), 1] / seconds[(name, torch.float32), threads]
        least = LEAST_GAIN_OF_16_THREADS.get(name) if threads == 16 else None
        print(f"  threads in float32: {_gain(scaling, least)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.cost_volume.cores", description=__doc__)
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--threads", type=int, default=min(cores, 16), help="default: up to 16")
    report(parser.parse_args().threads)


if __name__ == "__main__":
    main()
