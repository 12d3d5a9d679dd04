"""torchvision's whole RAFT: as it comes, with our correlation block, and accelerated.

The weights are random. They do not change the work, but for the offsets.
"""

import argparse
from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial
from typing import Any

import torch
from torchvision.models.optical_flow import raft_large

import torch_percept as tp
from bench.timing import Work, median_seconds, peak_bytes
from torch_percept.compat.torchvision import CorrBlock

FULL_HD, SINTEL, CROPS = (1, 3, 1080, 1920), (1, 3, 440, 1024), (6, 3, 368, 768)
ACCELERATED = "accelerated"
EAGER_TARGET = 28e-3  # on an H100, under autocast


def models(device: str) -> dict[str, Any]:
    torch.manual_seed(0)
    original = raft_large().to(device).eval()
    swapped = deepcopy(original)
    swapped.corr_block = CorrBlock()
    faster = tp.accelerate(deepcopy(original))
    return {"all-pairs": original, "our block": swapped, ACCELERATED: faster}


def forward(model: Any, shape: tuple[int, ...], half: bool = False) -> Callable[[], Any]:
    device = next(model.parameters()).device
    images = torch.rand(2, *shape, device=device) * 2 - 1

    def work() -> Any:
        block, model.corr_block = model.corr_block, copy(model.corr_block)
        with torch.autocast(device.type, enabled=half):
            flows = model(*images)
        model.corr_block = block  # so that the volume is not held
        return flows

    return work


def compare(title: str, works: dict[str, Work], device: str) -> dict[str, float]:
    times = median_seconds(works, device, by_wall_clock=True)
    print(f"{title}, wall clock")
    for name, work in works.items():
        print(f"  {name:12} {times[name] * 1e3:7.1f} ms {peak_bytes(work, device) / 1e9:6.2f} GB")
    return times


def judge(seconds: float, target: float) -> None:
    print(f"  at most {target * 1e3:g} ms: {'met' if seconds <= target else 'MISSED'}")


@torch.inference_mode()
def eager() -> None:
    for half in (False, True):
        works: dict[str, Work] = {n: forward(m, FULL_HD, half) for n, m in models("cuda").items()}
        times = compare(f"1080p, {'autocast' if half else 'float32'}", works, "cuda")
    judge(times[ACCELERATED], EAGER_TARGET)


def training() -> None:
    def step(model: Any, predict: Callable[[], Any]) -> None:
        model.zero_grad()
        torch.stack([flow.abs().mean() for flow in predict()]).sum().backward()

    works: dict[str, Work] = {
        name: partial(step, model.train(), forward(model, CROPS, half=True))
        for name, model in models("cuda").items()
    }
    compare("6 x 368 x 768, autocast, forward and backward", works, "cuda")


@torch.inference_mode()
def cpu() -> None:
    works: dict[str, Work] = {name: forward(model, SINTEL) for name, model in models("cpu").items()}
    compare(f"440 x 1024, float32, {torch.get_num_threads()} threads", works, "cpu")


def main() -> None:
    runs = {run.__name__: run for run in (eager, training, cpu)}
    parser = argparse.ArgumentParser(prog="bench.raft", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=runs)
    hardware = torch.cuda.get_device_name() if tp.cuda_available() else "the CPU"
    print(f"raft_large, 12 updates, on {hardware}")
    for name in parser.parse_args().only or (runs if tp.cuda_available() else ["cpu"]):
        runs[name]()


if __name__ == "__main__":
    main()
