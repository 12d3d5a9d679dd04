"""Frames in the order of time, from a folder or a video."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from .folders import frames_in, in_sequence
from .images import Frame

DEFAULT_RATE = Fraction(25)  # FFmpeg's for a sequence of images


class Playback(NamedTuple):
    """What a video of results takes over from its clip."""

    rate: Fraction  # frames a second, on average
    tick: Fraction  # in seconds
    pixel_aspect: Fraction = Fraction(1)


class Shot(NamedTuple):
    """A frame that has not been made into pixels yet."""

    name: Path  # that its results are named after
    ticks: int  # since the first frame
    read: Callable[[], Frame]  # raises `FileError`


class Clip(Protocol):
    files: list[Path]
    playback: Playback

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Shot]: ...


class Folder:
    def __init__(self, path: Path, rate: Fraction | None) -> None:
        self.files = in_sequence(frames_in(path))
        rate = rate or DEFAULT_RATE
        self.playback = Playback(rate, 1 / rate)

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[Shot]:
        for index, path in enumerate(self.files):
            yield Shot(path, index, partial(Frame.read, path))
