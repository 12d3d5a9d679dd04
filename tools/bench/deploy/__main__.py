"""Ships RAFT-small and a lidar detector by each route, checks that they agree, and times them."""

import argparse
import copy
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torch_percept as tp
from bench.deploy import models
from bench.deploy.routes import ROUTES, Route, standard_onnx
from bench.results import save

_TOLERANCE = 1e-4  # relative, after a whole network

# For RAFT at a size: a route, what of it, and its most as a share of the stock export's.
_TARGETS = {
    (440, 1024): [
        ("onnx", "seconds", 1.2),
        ("onnx", "peak", 1.2),
        ("onnx-kernels", "seconds", 1 / 1.25),
    ],
    (1080, 1920): [
        ("onnx", "seconds", 1.2),
        ("onnx", "peak", 1.2),
        ("onnx-kernels", "peak", 1 / 4),
    ],
}


@dataclass
class Outcome:
    seconds: float
    peak: float
    model_bytes: int
    library_bytes: int


def measure(route: Route, model: models.Model, device: str) -> tuple[list[Any], Outcome]:
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        shipment = route(copy.deepcopy(model), Path(folder), device)
        np.savez(f"{folder}/inputs.npz", *(x.numpy() for x in model.inputs))
        worker = [sys.executable, "-m", "bench.deploy.worker", shipment.runner, device, folder]
        seconds, peak = map(float, subprocess.check_output([*worker, *shipment.files]).split())
        sizes = (
            sum(x.stat().st_size for x in each) for each in (shipment.files, shipment.libraries)
        )
        return list(np.load(f"{folder}/results.npz").values()), Outcome(seconds, peak, *sizes)


def compare(
    title: str, runs: dict[str, tuple[Route, models.Model]], device: str
) -> dict[str, Outcome]:
    print(f"\n{title:24}        ms   peak MB  model MB  libraries MB  difference")
    outcomes: dict[str, Outcome] = {}
    expected = None
    for name, (route, model) in runs.items():
        results, got = measure(route, model, device)
        outcomes[name], expected = got, expected or results
        pairs = zip(results, expected, strict=True)
        error = max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)
        print(
            f"{name:24}{got.seconds * 1e3:10.1f}{got.peak / 1e6:10.0f}{got.model_bytes / 1e6:10.1f}"
            f"{got.library_bytes / 1e6:14.0f}{error:12.0e}",
            flush=True,
        )
        if not error <= _TOLERANCE:
            sys.exit(f"{name} disagrees with {next(iter(outcomes))}")
    return outcomes


def against_the_stock_export(size: tuple[int, int]) -> dict[str, Outcome]:
    runs: dict[str, tuple[Route, models.Model]] = {
        "stock": (standard_onnx, models.raft(*size, is_stock=True))
    }
    runs |= {name: (ROUTES[name], models.raft(*size)) for name in ("onnx", "onnx-kernels")}
    outcomes = compare(f"raft_small {size[0]}x{size[1]}", runs, "cpu")
    for name, what, limit in _TARGETS[size]:
        share = getattr(outcomes[name], what) / getattr(outcomes["stock"], what)
        verdict = "met" if share <= limit else "MISSED"
        print(f"{name}, {what}: {share:.2f} of the stock export's, at most {limit:g}: {verdict}")
    return outcomes


def main() -> None:
    parts = ["raft", "centerpoint", "440", "1080"]
    parser = argparse.ArgumentParser(prog="bench.deploy", description=__doc__)
    parser.add_argument("--routes", nargs="+", choices=list(ROUTES), default=list(ROUTES))
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=parts,
        default=parts,
        help="the last two need ONNX Runtime alone, and 1080 takes 16 GB",
    )
    parser.add_argument(
        "--json", type=Path, default=Path("build/bench-deploy.json"), metavar="FILE"
    )
    options = parser.parse_args()
    outcomes = {}
    for device in ["cpu", "cuda"] if tp.cuda_available() else ["cpu"]:
        names = [x for x in options.routes if device == "cpu" or not x.startswith("onnx")]
        for part, model in (("raft", models.raft(128, 256)), ("centerpoint", models.centerpoint())):
            if part in options.parts:
                title, runs = f"{part}, {device}", {name: (ROUTES[name], model) for name in names}
                outcomes[title] = compare(title, runs, device)
    for size in _TARGETS:
        if str(size[0]) in options.parts:
            outcomes[str(size[0])] = against_the_stock_export(size)
    save(options.json, outcomes)


if __name__ == "__main__":
    main()
