"""Writing a result so that the file is either the old one or the whole new one."""

import io
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from .errors import CommandError, UsageError, cause


def check_output(path: Path, extensions: Collection[str], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is spent, an output that cannot or should not be written."""
    if path.suffix.lower() not in extensions:
        raise UsageError(f"{path}: unknown output format; expected {', '.join(extensions)}")
    with _reporting(path):
        folder = _target(path).parent
        if not folder.is_dir():
            raise CommandError(f"{path}: the folder {folder} does not exist")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise CommandError(f"{path}: the folder {folder} is not writable")
        try:
            existing = path.stat()
        except FileNotFoundError:
            return
        if not S_ISREG(existing.st_mode):
            raise CommandError(f"{path}: not a regular file")
        if any(os.path.exists(source) and path.samefile(source) for source in inputs):
            raise CommandError(f"{path}: the output would overwrite an input")
        if not os.access(path, os.W_OK):
            raise CommandError(f"{path}: the file is read-only")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block runs to its end."""
    # In memory first: NumPy and Pillow write straight to a descriptor, and can miss a full disk.
    contents = io.BytesIO()
    with _reporting(path):
        yield contents
        target = _target(path)
        # Not `tempfile`, whose files ignore the umask and are readable by their owner alone.
        temporary = target.with_name(f".torch-percept-{secrets.token_hex(8)}")
        try:
            with temporary.open("xb") as file:
                with suppress(FileNotFoundError, PermissionError):  # new, or a disk without modes
                    shutil.copymode(target, temporary)
                file.write(contents.getbuffer())
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def _target(path: Path) -> Path:
    """Renaming onto a symbolic link would replace the link, not the file that it names."""
    return Path(os.path.realpath(path))


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"{path}: cannot write: {cause(error)}") from error
