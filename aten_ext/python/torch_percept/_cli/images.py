"""The images that the subcommands work on."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from numpy.typing import NDArray

from torch_percept import io

from .errors import CommandError, discard

# Behind what is transparent in images that are matched: each must not choose its own.
COMMON_BACKGROUND = 0.5

_LUMA = (0.299, 0.587, 0.114)


def read_image(path: Path, background: float | None = None) -> torch.Tensor:
    with silenced():
        return io.read_image(path, background=background)


def to_grey(image: torch.Tensor) -> torch.Tensor:
    """[1 or 3, H, W] as [1, H, W]."""
    if len(image) == 1:
        return image
    return (image * image.new_tensor(_LUMA).view(3, 1, 1)).sum(dim=0, keepdim=True)


def size_of(image: torch.Tensor) -> str:
    return f"{image.shape[-1]}x{image.shape[-2]}"


def check_sizes(*named: tuple[Path, torch.Tensor]) -> None:
    if len({size_of(image) for _, image in named}) > 1:
        sizes = " and ".join(f"{path} is {size_of(image)}" for path, image in named)
        raise CommandError(f"the sizes differ: {sizes}")


def bundled_images(wanted: str, instead: str) -> ModuleType:
    """scikit-image's sample data."""
    try:
        return import_module("skimage.data")
    except ImportError as error:
        raise CommandError(
            f"the bundled {wanted} needs scikit-image: pip install 'torch-percept[demo]', "
            f"or name {instead}"
        ) from error


def channels_first(samples: NDArray[np.float32]) -> torch.Tensor:
    """[H, W] or [H, W, C] samples as a [C, H, W] tensor."""
    return torch.from_numpy(np.atleast_3d(samples)).permute(2, 0, 1)


@contextmanager
def silenced() -> Iterator[None]:
    """Hide the decoders' warnings, some of which go straight to file descriptor 2."""
    stderr = os.dup(2)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            discard(2)
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
