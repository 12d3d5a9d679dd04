"""The `stereo` subcommand."""

from argparse import Namespace
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor

from torch_percept import io

from . import demo, matcher
from .devices import choose_device, kernel_name
from .errors import UsageError, announce, out_of_memory_as
from .images import COMMON_BACKGROUND, check_sizes, read_image, size_of
from .output import check_output

_EXTENSIONS = (".png", ".npy", ".pfm")


def run(arguments: Namespace) -> None:
    inputs = [path for path in (arguments.left, arguments.right) if path is not None]
    if len(inputs) == 1:
        raise UsageError("expected both LEFT and RIGHT, or no image for the bundled pair")
    check_output(arguments.output, _EXTENSIONS, inputs)
    device = choose_device(arguments.device)

    if inputs:
        left, right = _read_pair(*inputs)
        _write_disparities(arguments.output, left, right, arguments.max_disparity, device)
        return

    left, right, truth = demo.load_pair()
    disparities = _write_disparities(arguments.output, left, right, arguments.max_disparity, device)
    demo.print_error(disparities, truth)
    cpu_too = arguments.device is None and device.type != "cpu"
    devices = [torch.device("cpu"), device] if cpu_too else [device]
    demo.print_times(left, right, _search_range(arguments.max_disparity, left), devices)


def _read_pair(left_path: Path, right_path: Path) -> tuple[Tensor, Tensor]:
    left, right = (read_image(path, COMMON_BACKGROUND) for path in (left_path, right_path))
    check_sizes((left_path, left), (right_path, right))
    return left, right


def _write_disparities(
    path: Path, left: Tensor, right: Tensor, requested: int | None, device: torch.device
) -> Tensor:
    max_disparity = _search_range(requested, left)
    job = f"{size_of(left)} pixels, disparities 0 to {max_disparity}"
    advice = f"out of memory on {device} for {job}; use smaller images or a lower --max-disparity"
    console = Console(stderr=True)
    progress = Progress(console=console, transient=True, disable=not console.is_terminal)
    with out_of_memory_as(advice), progress:
        task = progress.add_task("Matching", total=left.shape[1])
        disparities = matcher.match(
            left.to(device),
            right.to(device),
            max_disparity,
            lambda rows: progress.advance(task, rows),
        ).cpu()
    if path.suffix.lower() == ".png":
        io.write_image(path, io.disparity_to_image(disparities))
    else:
        io.write_disparity(path, disparities)
    announce(f"Wrote {path} ({job}) with the {kernel_name(device)} kernel.")
    return disparities


def _search_range(requested: int | None, image: Tensor) -> int:
    width = image.shape[2]
    max_disparity = min(requested or matcher.default_max_disparity(width), width - 1)
    if max_disparity > matcher.DISPARITY_LIMIT:
        raise UsageError(f"--max-disparity is {requested}; the limit is {matcher.DISPARITY_LIMIT}")
    return max_disparity
