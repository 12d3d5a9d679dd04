"""Checks values, times every case beside its peers, prints a table and writes JSON."""

import argparse
import importlib
import re
import sys
from dataclasses import replace
from pathlib import Path

import torch

import torch_percept as tp
from bench import contour, cost_volume, layers, lidar, models, norm, sampling, stereo
from bench.case import Case, Job
from bench.report import print_table
from bench.results import Run, save
from bench.runner import run
from bench.timing import measure_ceilings

FAMILIES = cost_volume, sampling, norm, layers, lidar, stereo, contour, models


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: all that are here")
    parser.add_argument("--cases", default="", metavar="REGEX", help="only the cases that match")
    parser.add_argument(
        "--peers", default="", metavar="REGEX", help="only the operators' peers that match"
    )
    parser.add_argument(
        "--more",
        action="append",
        default=[],
        type=importlib.import_module,
        metavar="MODULE",
        help="whose CASES are added, or replace those of the same name",
    )
    parser.add_argument("--threads", type=int, default=2, help="CPU threads (default: 2)")
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"), metavar="FILE")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not tp.cuda_available():
        parser.error(f"CUDA is off: {tp.info().cuda_off_reason}")
    return arguments


def _selected(arguments: argparse.Namespace, device: str) -> list[Case | Job]:
    cases: dict[str, Case | Job] = {
        case.name: case
        for family in (*FAMILIES, *arguments.more)
        for case in family.CASES
        if case.device == device and re.search(arguments.cases, case.name)
    }
    return [
        replace(case, peers={k: v for k, v in case.peers.items() if re.search(arguments.peers, k)})
        if isinstance(case, Case)
        else case
        for case in cases.values()
    ]


def main() -> None:
    arguments = _parse_arguments()
    torch.set_num_threads(arguments.threads)
    here = ["cpu", "cuda"] if tp.cuda_available() else ["cpu"]
    runs: dict[str, Run] = {}
    for device in [arguments.device] if arguments.device else here:
        result = runs[device] = Run(measure_ceilings(device))
        for case in _selected(arguments, device):
            print(f"{device}: {case.name}", file=sys.stderr)
            for row in run(case, result.ceilings):
                row.judge(case.targets, result.rows)
                result.rows.append(row)
            save(arguments.json, runs)  # so that an interrupted run keeps what it has measured
        print_table(result.ceilings, result.rows)


if __name__ == "__main__":
    main()
