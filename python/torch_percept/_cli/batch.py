"""Work on many files, of which any may fail without stopping the rest."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from torch_percept.io import FileError

from .errors import CommandError, report

_Item = TypeVar("_Item")


class Batch:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        self.failures = 0
        console = Console(stderr=True)
        self._progress = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=console,
            transient=True,
            redirect_stdout=os.isatty(1),
            disable=not console.is_terminal,
        )

    def __enter__(self) -> "Batch":
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def track(
        self, items: Iterable[_Item], description: str, total: int | None = None
    ) -> Iterator[_Item]:
        """The items, under a progress bar if there is a terminal."""
        yield from self._progress.track(items, total, description=description)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Reports and counts a failure of the block."""
        try:
            yield
        except (CommandError, FileError) as error:
            report(error)
            self.failures += 1
