"""Times random ordinary calls beside their plain formulations, and prints the worst ratios."""

import argparse
import itertools
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import torch_percept as tp
from bench.case import TIE
from bench.results import save
from bench.sweep.clocks import least_seconds
from bench.sweep.draw import MOST_WORK
from bench.sweep.trial import DRAWS, Trial, WrongResultError, tvm_library

_DRAWS_PER_SEED = 100_000
_RETIMING_SHARE = 0.25  # of the budget


@dataclass
class Result:
    operator: str
    number: int
    arguments: str = ""
    # The least seconds so far, ours and the plain formulation's, by pass, route and clock.
    seconds: dict[str, tuple[float, float]] = field(default_factory=dict)

    def ratio(self) -> float:
        return max(ours / plain for ours, plain in self.seconds.values())

    def measure(self, device: str, library: Any, rounds: int) -> None:
        trial = Trial(self.operator, self.number, device, MOST_WORK[device])
        self.arguments = str(trial)
        for direction, race in trial.races(library).items():
            times = least_seconds([*race.ours.values(), *race.plain], device, rounds)
            for route, by_clock in zip(race.ours, times, strict=False):
                for clock, ours in by_clock.items():
                    name = f"{direction} {route} {clock}".strip()
                    plain = min(each[clock] for each in times[len(race.ours) :])
                    before = self.seconds.get(name, (ours, plain))
                    self.seconds[name] = min(ours, before[0]), min(plain, before[1])

    def __str__(self) -> str:
        times = [
            f"{name} {ours / plain:.2f} ({ours * 1e6:.1f} / {plain * 1e6:.1f} µs)"
            for name, (ours, plain) in self.seconds.items()
            if ours / plain >= min(TIE, self.ratio())
        ]
        return f"{self.operator}:{self.number}  {self.arguments}\n      {', '.join(times)}"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench.sweep", description=__doc__)
    parser.add_argument("draws", nargs="*", metavar="OPERATOR:NUMBER", help="repeat these alone")
    parser.add_argument(
        "--seed", type=int, default=int(time.time()) % 10_000, help="default: fresh"
    )
    parser.add_argument("--operators", default="", metavar="REGEX", help="only those that match")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="CPU threads (default: 1)")
    parser.add_argument("--seconds", type=float, default=60, help="the budget (default: 60)")
    parser.add_argument("--worst", type=int, default=20, help="draws to print (default: 20)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="for each operator's ratios")
    arguments = parser.parse_args()
    arguments.operators = [name for name in DRAWS if re.search(arguments.operators, name)]
    if not arguments.operators:
        parser.error(f"--operators matches none of {', '.join(DRAWS)}")
    for draw in arguments.draws:
        if not re.fullmatch(rf"({'|'.join(DRAWS)}):\d+", draw):
            parser.error(f"{draw} is not a draw such as warp:100003")
    if arguments.device == "cuda" and not tp.cuda_available():
        parser.error(f"CUDA is off: {tp.info().cuda_off_reason}")
    return arguments


def _library(device: str) -> Any:
    if (library := tvm_library()) is None:
        print("percept::ops is timed only after `make runtimes`.")
    elif device == "cuda":  # on the default stream, each of its calls would wait for the GPU
        import tvm_ffi

        stream = torch.cuda.Stream()
        torch.cuda.set_stream(stream)
        tvm_ffi.use_raw_stream(tvm_ffi.device("cuda:0"), stream.cuda_stream).__enter__()
    return library


def _draws(arguments: argparse.Namespace, until: float) -> Iterator[Result]:
    """The operator that has had the least time goes next, so that slow ones starve none."""
    spent = dict.fromkeys(arguments.operators, 0.0)
    numbers = {name: itertools.count(arguments.seed * _DRAWS_PER_SEED) for name in spent}
    while (start := time.monotonic()) < until:
        operator = min(spent, key=spent.__getitem__)
        yield Result(operator, next(numbers[operator]))
        spent[operator] += min(time.monotonic() - start, 0.2)  # a first call may load kernels


def _report(results: list[Result], arguments: argparse.Namespace) -> None:
    results = sorted(results, key=Result.ratio, reverse=True)
    by_operator: dict[str, list[float]] = {}
    for result in results:
        by_operator.setdefault(result.operator, []).append(result.ratio())
    if arguments.json:
        save(arguments.json, {"seed": arguments.seed, "ratios": by_operator})
    print(f"{'Operator':24}Draws  Above {TIE}  Median  Worst")
    for operator, ratios in by_operator.items():
        above, median = sum(ratio > TIE for ratio in ratios), ratios[len(ratios) // 2]
        print(f"{operator:24}{len(ratios):5}{above:11}{median:8.2f}{ratios[0]:7.2f}")
    print(f"{len(results)} draws, {sum(r.ratio() > TIE for r in results)} above {TIE}.")
    print("Our time over the plain formulation's; * marks what gets a gradient:")
    for result in results[: arguments.worst]:
        print(f"{result.ratio():5.2f} {result}")


def main() -> None:
    arguments = _parse_arguments()
    torch.set_num_threads(arguments.threads)
    library = _library(arguments.device)
    print(f"Seed {arguments.seed}, {arguments.device}, threads: {arguments.threads}")
    end = time.monotonic() + arguments.seconds
    named = [Result(draw.split(":")[0], int(draw.split(":")[1])) for draw in arguments.draws]
    results, failures = [], 0
    for result in named or _draws(arguments, end - _RETIMING_SHARE * arguments.seconds):
        try:
            result.measure(arguments.device, library, rounds=10 if named else 2)
            results.append(result)
        except (WrongResultError, RuntimeError, ValueError) as error:
            failures += 1
            print(f"FAILED {result.operator}:{result.number}  {result.arguments}\n      {error}")
    for rounds in (3, 10):
        for result in sorted(results, key=Result.ratio, reverse=True):
            if result.ratio() > TIE and time.monotonic() < end:
                result.measure(arguments.device, library, rounds)
    _report(results, arguments)
    sys.exit(f"{failures} draws failed" if failures else 0)


if __name__ == "__main__":
    main()
