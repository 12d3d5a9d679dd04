"""The `contours` subcommand."""

import os
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

import torch_percept as tp

from .devices import choose_device, kernel_name
from .errors import CommandError, UsageError, announce, cause, out_of_memory_as, report
from .images import bundled_images, channels_first, read_image
from .output import atomic_write, check_output

_Writer = Callable[[BinaryIO, NDArray[np.float32]], None]

_SAMPLE = "chelsea"  # by Stéfan van der Walt, CC0


def _as_picture(kind: str) -> _Writer:
    return lambda file, thin: Image.fromarray(np.rint(thin * 255).astype(np.uint8)).save(file, kind)


WRITERS: dict[str, _Writer] = {
    ".png": _as_picture("PNG"),
    ".pgm": _as_picture("PPM"),
    ".npy": np.save,
}


def run(arguments: Namespace) -> None:
    device = choose_device(arguments.device)
    images: list[Path] = list(dict.fromkeys(arguments.images))
    targets = _targets(images or [Path(_SAMPLE)], arguments.output, arguments.format)
    if len(images) <= 1:
        _convert(images[0] if images else None, targets[0], images, device, arguments.fast)
        return

    # Each target is compared with the few inputs that it could be, not with all.
    by_identity = {_identity(image): image for image in images}
    console, failures = Console(stderr=True), 0
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=os.isatty(1),
        disable=not console.is_terminal,
    ) as progress:
        for image, target in progress.track(
            list(zip(images, targets, strict=True)), description="Contours"
        ):
            try:
                _convert(
                    image,
                    target,
                    [by_identity.get(_identity(target), image)],
                    device,
                    arguments.fast,
                )
            except CommandError as error:
                report(error)
                failures += 1
    if failures:
        raise CommandError(f"{failures} of {len(images)} images failed")


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return path
    return status.st_dev, status.st_ino


def _targets(images: list[Path], output: str | None, extension: str | None) -> list[Path]:
    """The file for each image. A folder is made if it is missing."""
    place = Path(output or ".")
    is_folder = os.path.isdir(place) or str(output).endswith(os.sep) or not place.suffix
    if not is_folder:
        if len(images) > 1:
            raise UsageError(f"{place}: several images need a folder; end its name with a slash")
        if extension is not None and place.suffix.lower() != f".{extension}":
            raise UsageError(f"{place} contradicts --format {extension}")
        return [place]

    sources: dict[Path, Path] = {}
    for image in images:
        target = place / f"{image.stem}.contours.{extension or 'png'}"
        if sources.setdefault(target, image) != image:
            raise UsageError(f"{sources[target]} and {image} would both be written to {target}")
    try:
        place.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CommandError(f"{place}: cannot make the folder: {cause(error)}") from error
    return list(sources)


def _convert(
    source: Path | None, target: Path, inputs: list[Path], device: torch.device, fast: bool
) -> None:
    check_output(target, WRITERS, inputs)
    if source is None:
        samples = getattr(bundled_images("photograph", instead="an IMAGE"), _SAMPLE)()
        image = channels_first(samples / np.float32(255))
    else:
        image = read_image(source)
    name, size = source or _SAMPLE, f"{image.shape[2]}x{image.shape[1]} pixels"
    start = time.perf_counter()
    try:
        with out_of_memory_as(f"{name}: out of memory on {device} for {size}; try --fast"):
            thin = tp.gpb(image.to(device), spectral=not fast).thin.cpu()
    except RuntimeError as error:  # too large
        raise CommandError(f"{name}: {str(error).splitlines()[0]}") from error
    seconds = time.perf_counter() - start
    with atomic_write(target) as file:
        WRITERS[target.suffix.lower()](file, thin.numpy())
    kernels = kernel_name(device)
    announce(f"Wrote {target} ({size}, {seconds:.2f} s) with the {kernels} kernels.")
