"""What cannot be frozen, and the line of the model's code where that is."""

import contextlib
import copy
import inspect
import linecache
import os
import random
from types import CodeType, FrameType
from typing import NamedTuple

import torch

_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHONS = tuple(map(inspect.getfile, (contextlib, copy, random)))


class FreezeError(RuntimeError):
    """The model does something that a fixed graph cannot repeat."""

    __module__ = "torch_percept"


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def is_library(code: CodeType) -> bool:
    """PyTorch's, ours, or that of Python's own modules which stand between them and the model."""
    is_generated = (code.co_filename, code.co_name) == ("<string>", "<lambda>")  # by the tracer
    return is_generated or code.co_filename.startswith((_TORCH, _OURS, *_PYTHONS))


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
