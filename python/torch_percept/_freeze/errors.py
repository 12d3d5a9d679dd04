"""What cannot be frozen, and the line of the model's code where that is."""

import inspect
import linecache
import os
import sysconfig
from types import CodeType, FrameType
from typing import NamedTuple

import torch

_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHONS = sysconfig.get_path("stdlib") + os.sep, "<frozen "


class FreezeError(RuntimeError):
    """The model does something that a fixed graph cannot repeat."""

    __module__ = "torch_percept"


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def is_library(code: CodeType) -> bool:
    """PyTorch's, ours or Python's own."""
    file = code.co_filename
    return (
        file.startswith((_TORCH, _OURS))
        or (file.startswith(_PYTHONS) and "-packages" not in file)
        or (file, code.co_name) == ("<string>", "<lambda>")  # the tracer makes it
    )


def line_of(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno)


def current_line(frame: FrameType | None = None) -> Line:
    """The innermost on the stack, or from that frame out, that is not a library's."""
    frame = frame or inspect.currentframe()
    assert frame is not None
    while is_library(frame.f_code) and frame.f_back is not None:
        frame = frame.f_back
    return line_of(frame)


def refusal(reason: str, line: Line | None = None) -> FreezeError:
    line = line or current_line()
    code = linecache.getline(*line).strip()
    return FreezeError(f"cannot freeze the model: {reason}\n  at {line}\n    {code}".rstrip())
