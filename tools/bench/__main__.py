"""Checks values, times every case beside its peers, prints a table and writes JSON."""

import argparse
import json
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path

import torch

import torch_percept as tp
from bench import cost_volume, layers, lidar, norm, sampling
from bench.case import Case, Row
from bench.report import print_table
from bench.runner import run_case
from bench.timing import measure_ceilings

CASES = [*cost_volume.CASES, *sampling.CASES, *norm.CASES, *lidar.CASES, *layers.CASES]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: all that are here")
    parser.add_argument("--cases", default="", metavar="REGEX", help="only the cases that match")
    parser.add_argument("--peers", default="", metavar="REGEX", help="only the peers that match")
    parser.add_argument("--threads", type=int, default=2, help="CPU threads (default: 2)")
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"), metavar="FILE")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not tp.cuda_available():
        parser.error(f"CUDA is off: {tp.info().cuda_off_reason}")
    return arguments


def _selected(arguments: argparse.Namespace, device: str) -> list[Case]:
    return [
        replace(case, peers={k: v for k, v in case.peers.items() if re.search(arguments.peers, k)})
        for case in CASES
        if case.device == device and re.search(arguments.cases, case.name)
    ]


def main() -> None:
    arguments = _parse_arguments()
    torch.set_num_threads(arguments.threads)
    here = ["cpu", "cuda"] if tp.cuda_available() else ["cpu"]
    results: dict[str, object] = {"info": asdict(tp.info())}
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    for device in [arguments.device] if arguments.device else here:
        ceilings = measure_ceilings(device)
        rows: list[Row] = []
        for case in _selected(arguments, device):
            print(f"{device}: {case.name}", file=sys.stderr)
            for row in run_case(case, ceilings):
                row.verdicts = [v for target in case.targets if (v := target(row, rows))]
                rows.append(row)
            # After each case, so that an interrupted run keeps what it has measured.
            results[device] = {"ceilings": asdict(ceilings), "rows": [asdict(row) for row in rows]}
            arguments.json.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
        print_table(ceilings, rows)


if __name__ == "__main__":
    main()
