"""Opening and replacing files, with each failure told in one line that names the file."""

import io
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

MAX_PIXELS = 180_000_000  # 2 GB as float32 colour


class FileError(OSError):
    """A file cannot be read or written. The message is its path and the cause."""

    def __init__(self, message: str) -> None:  # without OSError's number and file name
        super().__init__(message)


class Refusal(Exception):
    """What is wrong with the contents of a file. `reading` and `writing` add its path."""


def cause(error: Exception) -> str:
    """What went wrong, without the error number and path that `OSError` adds."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text[0].lower() + text[1:]


def check_size(width: int, height: int) -> None:
    """For a header's claim, before anything is allocated."""
    if width < 1 or height < 1:
        raise Refusal(f"damaged or empty: its size is {width}x{height}")
    if width * height > MAX_PIXELS:
        raise Refusal(f"too large: {width}x{height} is over {MAX_PIXELS // 10**6} million pixels")


def extension_of(path: PathLike, known: Collection[str]) -> str:
    extension = Path(path).suffix.lower()
    if extension not in known:
        raise ValueError(f"{path}: unknown output format; expected {', '.join(known)}")
    return extension


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """The path of a file with the same contents, which a C++ library can open and seek in."""
    try:
        with ExitStack() as stack:
            file, source = stack.enter_context(open(path, "rb")), Path(path)
            is_utf8 = os.fsencode(source) == str(source).encode(errors="replace")
            if not (file.seekable() and is_utf8):
                suffix = source.suffix if source.suffix.isascii() else ""
                copy = stack.enter_context(tempfile.NamedTemporaryFile(suffix=suffix))
                shutil.copyfileobj(file, copy)
                copy.flush()
                source = Path(copy.name)
            if source.stat().st_size == 0:
                raise Refusal("the file is empty")
            yield source
    except Refusal as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: {cause(error)}") from error
    except MemoryError as error:
        raise FileError(f"{path}: out of memory while decoding") from error


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Refusal as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: cannot write: {cause(error)}") from error


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block runs to its end."""
    # In memory first: NumPy writes straight to a descriptor, and can miss a full disk.
    contents = io.BytesIO()
    with writing(path):
        yield contents
        with replacing(path) as file:
            file.write(contents.getbuffer())


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """The same on disk, for a short block: it holds up the signals that end a process."""
    target = real_path(path)
    # Not `tempfile`, whose files ignore the umask and are readable by their owner alone.
    temporary = target.with_name(f".torch-percept-{secrets.token_hex(8)}")
    with _termination_deferred():
        try:
            with temporary.open("xb") as file:
                with suppress(FileNotFoundError, PermissionError):  # new, or no modes there
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def _termination_deferred() -> Iterator[None]:
    """A signal that would end the process at once, and run no `finally`, ends it afterwards."""
    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    fatal = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    held = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    caught: list[int] = []
    try:
        for number in held:
            signal.signal(number, lambda number, _: caught.append(number))
        yield
    finally:
        for number in held:
            signal.signal(number, signal.SIG_DFL)
        if caught:
            signal.raise_signal(caught[0])


def real_path(path: PathLike) -> Path:
    """Renaming onto a symbolic link would replace the link, not the file that it names."""
    return Path(os.path.realpath(path))
