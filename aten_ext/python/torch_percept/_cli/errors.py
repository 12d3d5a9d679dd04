"""Failures that the user can put right, each told in one line."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# PyTorch has no exception type for an exhausted host, nor for a GPU too full to open.
_ALLOCATION_FAILURES = ("can't allocate memory", "bad_alloc", "out of memory")


class CommandError(Exception):
    """Ends the command with its message and no traceback."""

    status = 1


class UsageError(CommandError):
    """The command line itself is wrong."""

    status = 2


def printable(text: object) -> str:
    """Escape what would break a line of output: file names may hold any byte."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def show(text: object) -> None:
    """Prints. The work goes on if nobody reads it, or its encoding lacks a letter."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(str(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        with open(os.devnull, "wb") as sink:  # or Python's last flush would fail again
            os.dup2(sink.fileno(), 1)
        if not isinstance(error, BrokenPipeError):
            raise CommandError(f"cannot write to standard output: {cause(error)}") from error


def announce(message: object) -> None:
    """One line of progress."""
    show(printable(message))


def report(message: object) -> None:
    print(f"torch-percept: {printable(message)}", file=sys.stderr)


def cause(error: Exception) -> str:
    """What went wrong, without the error number and path that `OSError` adds."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text[0].lower() + text[1:]


@contextmanager
def out_of_memory_as(message: str) -> Iterator[None]:
    """Turn a failed allocation, on the host or a GPU, into a `CommandError`."""
    try:
        yield
    except MemoryError as error:
        raise CommandError(message) from error
    except RuntimeError as error:
        if any(failure in str(error) for failure in _ALLOCATION_FAILURES):
            raise CommandError(message) from error
        raise
