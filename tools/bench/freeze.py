"""Whole models by the wall clock: eager, compiled by PyTorch, and frozen.

The weights are random. On a GPU all three run under float16 autocast.
"""

import argparse
import pkgutil
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchvision import models

import torch_percept as tp
from bench.timing import Work, cpu_seconds, median_seconds


class Model(NamedTuple):
    module: nn.Module
    inputs: tuple[Tensor, ...]
    target: float | None = None  # milliseconds on an H100


def _raft(height: int, width: int, target: float) -> Model:
    images = 2 * torch.rand(2, 1, 3, height, width) - 1
    return Model(models.optical_flow.raft_large(), tuple(images), target)


def _classifier(build: Callable[[], nn.Module]) -> Model:
    return Model(build(), (torch.randn(8, 3, 224, 224),))


MODELS: dict[str, Callable[[], Model]] = {
    "raft": partial(_raft, 440, 1024, 4.0),
    "raft-1080p": partial(_raft, 1080, 1920, 11.0),
    "resnet50": partial(_classifier, models.resnet50),
    "convnext": partial(_classifier, models.convnext_tiny),
}


def contenders(model: Model, device: str) -> dict[str, Work]:
    """The compiler has its best settings: frozen weights, and CUDA graphs."""
    module, inputs = model.module.to(device).eval(), [x.to(device) for x in model.inputs]
    compiled = torch.compile(
        deepcopy(module), options={"freezing": True, "triton.cudagraphs": device == "cuda"}
    )

    @torch.no_grad()
    def call(function: Callable[..., Any]) -> Any:
        with torch.autocast(device, enabled=device == "cuda"):
            return function(*inputs)

    forms: dict[str, Any] = {"frozen": tp.freeze(module), "compiled": compiled, "eager": module}
    return {name: partial(call, function) for name, function in forms.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.freeze", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=list(MODELS),
        help=f"{', '.join(MODELS)}, or MODULE:FUNCTION, which returns a model and its inputs",
    )
    parser.add_argument("--device", default="cuda" if tp.cuda_available() else "cpu")
    options = parser.parse_args()
    for name in options.models:
        torch.manual_seed(0)
        model = MODELS[name]() if name in MODELS else Model(*pkgutil.resolve_name(name)())
        works = contenders(model, options.device)
        waits = {form: cpu_seconds(work) for form, work in works.items()}
        times = median_seconds(works, options.device, by_wall_clock=True)
        print(name)
        for form, seconds in times.items():
            print(f"  {form:8} {seconds * 1e3:8.2f} ms, first call {waits[form]:5.1f} s")
        if model.target is not None and options.device == "cuda":
            verdict = "met" if times["frozen"] * 1e3 <= model.target else "MISSED"
            print(f"  at most {model.target:g} ms on an H100: {verdict}")


if __name__ == "__main__":
    main()
