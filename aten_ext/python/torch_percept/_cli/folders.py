"""Finding the files in a folder."""

import re
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

from PIL import Image

from torch_percept.io._files import cause

from .errors import CommandError
from .output import Inputs

_BEYOND_PILLOW = (".exr", ".hdr", ".dpx", ".jxl")


def listing(folder: Path) -> list[Path]:
    """The files that are not hidden, with numbers in order: frame9 comes before frame10."""
    try:
        paths = [path for path in folder.iterdir() if path.name[0] != "." and not path.is_dir()]
    except OSError as error:
        raise CommandError(f"{folder}: {cause(error)}") from error
    return sorted(paths, key=_natural_order)


def frames_in(folder: Path) -> list[Path]:
    """The images, by their extensions."""
    # Pillow also registers formats that it only writes or recognises.
    others = ("BUFR", "GRIB", "HDF5", "MPEG", "PALM", "PDF")
    known = {end for end, kind in Image.registered_extensions().items() if kind not in others}
    known.update(_BEYOND_PILLOW)
    return [path for path in listing(folder) if path.suffix.lower() in known]


def truths_in(
    folder: Path | None, images: list[Path], inputs: list[Path], kind: str, formats: Collection[str]
) -> dict[Path, Path]:
    """The truth of each image that has one, which bears the image's name and is no input."""
    if folder is None:
        return {}
    known = Inputs(inputs)
    files = [path for path in listing(folder) if path.suffix.lower() in formats]
    files = [path for path in files if not known.same_as(path)]
    # Beside a file of numbers, a .png of the same name is a picture of them.
    files.sort(key=lambda path: path.suffix.lower() != ".png")
    by_name = {path.stem.removesuffix(f".{kind}"): path for path in files}
    truths = {image: by_name[image.stem] for image in images if image.stem in by_name}
    if not truths:
        raise CommandError(f"{folder}: no {kind} is named after an image, such as {images[0].name}")
    return truths


def _natural_order(path: Path) -> tuple[list[str | Decimal], str]:
    # A number with one point, as in a time stamp, is a fraction: 1.25 comes before 1.5.
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", path.stem.casefold())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], path.name
