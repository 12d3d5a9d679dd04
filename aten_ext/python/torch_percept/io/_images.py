"""Images."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from torch_percept.io._arrays import as_floats, channels_first
from torch_percept.io._codecs import decode
from torch_percept.io._files import PathLike, atomic_write, extension_of, reading
from torch_percept.io._levels import visible

_FORMATS = {".png": "PNG", ".pgm": "PPM", ".ppm": "PPM"}


def read_image(path: PathLike, *, background: float | None = None) -> Tensor:
    """The first picture in a file, upright and at its full depth.

    Args:
        path: A file of any common format, which is recognised by its contents.
        background: The grey in [0, 1] behind what is transparent. By default, one that contrasts
            with the outline. Give images that will be matched the same one.

    Returns:
        float32 in [0, 1]: [1, H, W] if grey, else [3, H, W].
    """
    if background is not None and not 0 <= background <= 1:
        raise ValueError(f"background must be in [0, 1], but is {background}")
    with reading(path) as source:
        return channels_first(visible(decode(source), background))


def write_image(path: PathLike, image: Tensor) -> None:
    """Writes 8 bits a sample, to a .png, .pgm or .ppm file.

    Args:
        path: Its extension picks the format.
        image: [H, W] or [1 or 3, H, W]; uint8, bool, or floating in [0, 1].
    """
    kind = _FORMATS[extension_of(path, _FORMATS)]
    samples = as_floats("image", image, [(), (1,), (3,)])
    if not image.is_floating_point() and image.dtype not in (torch.uint8, torch.bool):
        raise TypeError(f"image must be uint8, bool or floating, but is {image.dtype}")
    if image.dtype != torch.uint8:
        samples = np.rint(np.nan_to_num(samples).clip(0, 1) * 255)
    pixels = samples.astype(np.uint8)
    with atomic_write(path) as file:
        Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(file, kind)
