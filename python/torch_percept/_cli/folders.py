"""Finding the files in a folder, their order, and those that belong together."""

import re
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from pathlib import Path

from torch_percept.io._codecs import FORMATS
from torch_percept.io._conventions import Kind
from torch_percept.io._files import cause

from . import truth
from .errors import CommandError
from .output import Inputs, is_result

IMAGE_EXTENSIONS = frozenset(" ".join(FORMATS.values()).split())


def frames_in(folder: Path) -> list[Path]:
    """The images, by their extensions, with numbers in order: frame9 comes before frame10."""
    return list(_indexed(_listing(folder, IMAGE_EXTENSIONS), lambda path: path.stem).values())


def in_sequence(frames: list[Path]) -> list[Path]:
    """In the order of time. After a point, digits may be a counter (2.9, 2.10) or a fraction."""
    counted = sorted(frames, key=_numbers_in_order)
    timed = sorted(frames, key=lambda path: _numbers_in_order(path, r"[0-9]+(?:\.[0-9]+)?"))
    tails = [tail for path in frames for tail in re.findall(r"[0-9]\.([0-9]{2,})", path.stem)]
    # The orders differ only for tails of several widths, and then no fraction ends in 0.
    if counted == timed or any(tail.endswith("0") for tail in tails):
        return counted
    if any(tail.startswith("0") for tail in tails):
        return timed
    a, b = next((a, b) for a, b in zip(counted, timed, strict=True) if a != b)
    raise CommandError(f"does {a} or {b} come first? Pad the digits after the point to one width")


def partners_of(lefts: list[Path], rights: list[Path]) -> dict[Path, Path]:
    """Each left image's right one: of its name, or else of its number."""
    by_name = {path.stem: path for path in rights}
    if partners := {left: by_name[left.stem] for left in lefts if left.stem in by_name}:
        return partners
    ours, theirs = _by_number(lefts), _by_number(rights)
    if partners := {left: theirs[key] for key, left in ours.items() if key in theirs}:
        return partners
    raise CommandError(f"the folders share no name and no number: {lefts[0]}, {rights[0]}")


def truths_in(
    folder: Path | None, images: list[Path], inputs: list[Path], kind: Kind
) -> dict[Path, Path]:
    """The truth of each image that has one, which bears the image's name and is no input."""
    if folder is None:
        return {}
    known, stems = Inputs(inputs), {image.stem for image in images}
    files = _listing(folder, truth.EXTENSIONS[kind])
    files = [path for path in files if path.stem in stems and not known.same_as(path)]
    # Beside a file of numbers, a .png of the same name is a picture of them.
    numbers = {path.stem for path in files if path.suffix.lower() != ".png"}
    files = [path for path in files if path.suffix.lower() != ".png" or path.stem not in numbers]
    by_name = _indexed(files, lambda path: path.stem)
    if not by_name:
        raise CommandError(f"{folder}: no {kind} is named after an image, such as {images[0].name}")
    return {image: by_name[image.stem] for image in images if image.stem in by_name}


def _listing(folder: Path, extensions: Iterable[str]) -> list[Path]:
    """Without hidden files, and what an earlier run may have left."""
    try:
        paths = [path for path in folder.iterdir() if path.name[0] != "." and not path.is_dir()]
    except OSError as error:
        raise CommandError(f"{folder}: {cause(error)}") from error
    wanted = [path for path in paths if path.suffix.lower() in extensions and not is_result(path)]
    return sorted(wanted, key=_numbers_in_order)


def _numbers_in_order(path: Path, number: str = "[0-9]+") -> tuple[list[str | Decimal], str]:
    parts = re.split(f"({number})", path.stem.casefold())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _by_number(paths: list[Path]) -> dict[Hashable, Path]:
    """By the numbers and words in which the names differ: cam0_007 among cam0_* is 7."""
    marks = {
        path: [
            *enumerate(map(int, re.findall(r"[0-9]+", path.stem))),
            *((None, word) for word in re.findall(r"[^\W\d_]+", path.stem)),
        ]
        for path in paths
    }
    shared = set.intersection(*map(set, marks.values()))
    return _indexed(paths, lambda path: tuple(m[1] for m in marks[path] if m not in shared))


def _indexed(paths: list[Path], key: Callable[[Path], Hashable]) -> dict[Hashable, Path]:
    found: dict[Hashable, Path] = {}
    for path in paths:
        if (first := found.setdefault(key(path), path)) != path:
            raise CommandError(f"{first} and {path} stand for the same frame; remove one")
    return found
