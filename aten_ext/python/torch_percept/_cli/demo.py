"""What `stereo` adds when it has no images: a bundled pair, its error and each backend's time."""

import time
from collections.abc import Callable, Iterable

import numpy as np
import torch
from rich import box
from rich.console import Console
from rich.table import Table
from torch import Tensor

import torch_percept as tp

from . import matcher
from .errors import show
from .images import bundled_images, channels_first

_BAD_PIXEL_ERROR = 2  # Middlebury's "bad 2.0"
_OPERATOR_RUNS = 5  # it is short enough for one run to be mostly noise
_WARM_UP_ROWS = 16  # enough to load every kernel and start the threads


def load_pair() -> tuple[Tensor, Tensor, Tensor]:
    """The left and right images and the true disparities, which are infinite where unknown."""
    data = bundled_images("pair", instead="LEFT and RIGHT")
    left, right, truth = (array.astype(np.float32) for array in data.stereo_motorcycle())
    return channels_first(left / 255), channels_first(right / 255), torch.from_numpy(truth)


def print_error(disparities: Tensor, truth: Tensor) -> None:
    error = (disparities - truth)[truth.isfinite()].abs()
    bad = (error > _BAD_PIXEL_ERROR).float().mean()
    show("Motorcycle pair, Middlebury 2014 (Scharstein et al.), against its ground truth:")
    show(
        f"{bad:.1%} of pixels are off by more than {_BAD_PIXEL_ERROR}; "
        f"the mean error is {error.mean():.2f} pixels and the median {error.median():.2f}."
    )


def print_times(
    left: Tensor, right: Tensor, max_disparity: int, devices: Iterable[torch.device]
) -> None:
    table = Table("Kernel", "Device", box=box.SIMPLE_HEAD)
    table.add_column("Cost volume", justify="right")
    table.add_column("Whole pipeline", justify="right")
    for device in devices:
        pair = left.to(device), right.to(device)
        if device.type == "cuda":
            name = torch.cuda.get_device_name(device)
            table.add_row("cuda", name, *_times(*pair, max_disparity))
            continue
        threads = torch.get_num_threads()
        name = f"CPU, {threads} thread{'' if threads == 1 else 's'}"
        for capability in tp.supported_cpu_capabilities():
            with tp.use_cpu_capability(capability):
                table.add_row(capability, name, *_times(*pair, max_disparity))
    console = Console(markup=False)
    with console.capture() as rendered:
        console.print(table)
    show(rendered.get().removesuffix("\n"))


def _times(left: Tensor, right: Tensor, max_disparity: int) -> tuple[str, str]:
    """The operator's time over the whole search range, and the matcher's."""
    matcher.match(left[:, :_WARM_UP_ROWS], right[:, :_WARM_UP_ROWS], max_disparity)
    pipeline = _seconds(lambda: matcher.match(left, right, max_disparity), left.device)
    greys = matcher.standard_grey(left), matcher.standard_grey(right)
    search = matcher.prepare_search(*greys, max_disparity)
    operator = min(_seconds(search, left.device) for _ in range(_OPERATOR_RUNS))
    return f"{operator * 1e3:.2f} ms", f"{pipeline * 1e3:.0f} ms"


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    start = now()
    work()
    return now() - start
