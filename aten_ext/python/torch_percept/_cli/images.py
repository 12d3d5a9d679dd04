"""Reading image files, upright and at their full depth."""

import io
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from .errors import CommandError, cause

_Samples = NDArray[np.float32]

_SIGNATURES = {b"\x89PNG": "PNG", b"\xff\xd8": "JPEG", b"II*\0": "TIFF", b"MM\0*": "TIFF"}

# Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it keeps the low.
_OPPOSITE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTE_LAYOUTS = {
    f"{bands};16{order}": f"{bands};16{opposite}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, opposite in _OPPOSITE_ORDER.items()
} | {"LA;16B": "ARGB"}  # the second of four bytes is the grey's low byte, and lands in red


def read_image(path: Path) -> torch.Tensor:
    """The picture in `path` as float32 in [0, 1]: [1, H, W] if grey, else [3, H, W]."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise CommandError(f"{path}: {cause(error)}") from error
    try:
        with _silenced():
            samples = _decode(data)
    except MemoryError as error:
        raise CommandError(f"{path}: out of memory while decoding") from error
    except UnidentifiedImageError as error:
        raise CommandError(f"{path}: {_why_unidentified(data)}") from error
    except (Image.DecompressionBombError, NotImplementedError) as error:
        raise CommandError(f"{path}: {cause(error)}") from error
    except Exception as error:  # Pillow's decoders share no exception type
        raise CommandError(f"{path}: truncated or damaged image ({cause(error)})") from error
    return channels_first(samples)


def bundled_images(wanted: str, instead: str) -> ModuleType:
    """scikit-image's sample data."""
    try:
        return import_module("skimage.data")
    except ImportError as error:
        raise CommandError(
            f"the bundled {wanted} needs scikit-image: pip install 'torch-percept[demo]', "
            f"or name {instead}"
        ) from error


def channels_first(samples: _Samples) -> torch.Tensor:
    """[H, W] or [H, W, C] samples as a [C, H, W] tensor."""
    return torch.from_numpy(np.atleast_3d(samples)).permute(2, 0, 1)


def _decode(data: bytes) -> _Samples:
    image = Image.open(io.BytesIO(data))
    if image.format == "PPM" and _netpbm_white(image) > 255:
        return _decode_deep_netpbm(image, data)
    if image.format == "TIFF" and _has_deep_planes(image):
        raise NotImplementedError("16-bit colour TIFF in separate planes is not supported")
    if _layout(image) in _LOW_BYTE_LAYOUTS:
        return _decode_deep_colour(image, data)
    if image.mode.startswith("I;16"):
        return _upright(image) / np.float32(65535)
    if image.mode in ("I", "F"):
        return _to_unit_range(_upright(image))
    grey = image.mode in ("1", "L", "LA")
    return _upright(image.convert("L" if grey else "RGB")) / np.float32(255)


def _upright(image: Image.Image) -> _Samples:
    image.load()  # TIFF turns itself while loading, and must not be turned twice
    ImageOps.exif_transpose(image, in_place=True)
    return np.array(image, dtype=np.float32)


def _to_unit_range(samples: _Samples) -> _Samples:
    """Floats and 32-bit integers have no agreed white, so rescale them if they do not fit."""
    finite = samples[np.isfinite(samples)]
    black, white = float(finite.min(initial=0)), float(finite.max(initial=1))
    return (np.nan_to_num(samples, nan=black, neginf=black, posinf=white) - black) / (white - black)


def _layout(image: ImageFile.ImageFile) -> str | None:
    """Pillow's name for the way the file stores a pixel, for PNG and TIFF."""
    if image.format not in ("PNG", "TIFF"):
        return None
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _has_deep_planes(image: Image.Image) -> bool:
    """Pillow misreads these without complaint."""
    tags = image.getexif()
    separate = tags.get(ExifTags.Base.PlanarConfiguration) == 2
    return separate and len(image.getbands()) > 1 and np.max(tags[ExifTags.Base.BitsPerSample]) > 8


def _decode_deep_colour(image: ImageFile.ImageFile, data: bytes) -> _Samples:
    layout = str(_layout(image))
    low_layout = _LOW_BYTE_LAYOUTS[layout]
    low = Image.open(io.BytesIO(data))
    low.tile = [
        tile._replace(
            args=(low_layout, *tile.args[1:]) if isinstance(tile.args, tuple) else low_layout
        )
        for tile in low.tile
    ]
    channels = 1 if layout.startswith("LA") else 3
    return (_upright(image) * 256 + _upright(low))[..., :channels] / 65535


def _netpbm_white(image: ImageFile.ImageFile) -> int:
    """The header's maximum value, which Pillow keeps only where it has to rescale by it."""
    tile = image.tile[0]
    if tile.codec_name != "raw" and isinstance(tile.args, tuple):
        return int(tile.args[1])
    return 65535 if tile.args == "I;16B" else 255


def _decode_deep_netpbm(image: ImageFile.ImageFile, data: bytes) -> _Samples:
    """Pillow would round colour to 8 bits, and in a Python loop."""
    tile = image.tile[0]
    body = data[tile.offset :]
    count = image.height * image.width * len(image.getbands())
    if tile.codec_name == "ppm_plain":
        values = np.array(re.sub(rb"#.*", b"", body).split()[:count], dtype=np.float32)
    else:
        values = np.frombuffer(body, ">u2", min(count, len(body) // 2)).astype(np.float32)
    if len(values) < count:
        raise ValueError(f"{len(values)} of {count} samples")
    return (values / _netpbm_white(image)).clip(0, 1).reshape(image.height, image.width, -1)


def _why_unidentified(data: bytes) -> str:
    if not data:
        return "the file is empty"
    for signature, name in _SIGNATURES.items():
        if data.startswith(signature):
            return f"truncated, damaged or an unsupported kind of {name}"
    return "not an image; expected PNG, JPEG, PPM, PGM or TIFF"


@contextmanager
def _silenced() -> Iterator[None]:
    """Hide Pillow's warnings, and libtiff's, which go straight to file descriptor 2."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
