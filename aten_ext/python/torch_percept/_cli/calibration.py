"""From disparities to depths and points, for a calibrated pair."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from torch_percept.io._files import Refusal, atomic_write, reading

from .errors import CommandError, UsageError
from .images import size_of

_LARGEST_FILE = 2**16  # bytes
_VERTEX = np.dtype([("place", "<f4", 3), ("colour", "u1", 3)])
_PROPERTIES = ("float x", "float y", "float z", "uchar red", "uchar green", "uchar blue")


@dataclass(frozen=True)
class Calibration:
    focal: tuple[float, float]  # (x, y), in pixels
    baseline: float  # its unit is the depth's
    centre: tuple[float, float] | None = None  # by default the image's
    offset: float = 0  # the disparity at infinity, negated
    size: str | None = None  # of the images that it is for
    path: Path | None = None

    @staticmethod
    def parse(text: str) -> "Calibration":
        """The argument of `--calib`."""
        if os.path.exists(text) or "," not in text:
            return _read_middlebury(Path(text))
        numbers = _numbers(text.replace(",", " "))
        if len(numbers) != 2 or min(numbers) <= 0:
            raise UsageError(f"--calib {text}: expected a file, or two positive numbers: 720,0.54")
        return Calibration((numbers[0], numbers[0]), numbers[1])

    def check(self, path: Path, image: Tensor) -> None:
        if self.size not in (None, size_of(image)):
            raise CommandError(f"{self.path} is for {self.size}, and {path} is {size_of(image)}")

    def depth(self, disparities: Tensor) -> Tensor:
        """Infinite for what is at infinity, or would be beyond it."""
        return self.baseline * self.focal[0] / (disparities + self.offset).clamp(min=0).abs()

    def write_cloud(self, path: Path, depth: Tensor, valid: Tensor, image: Tensor) -> int:
        """A binary PLY of the valid pixels, with x to the right, y down and z ahead."""
        y, x = (valid & depth.isfinite()).nonzero().unbind(1)
        cx, cy = self.centre or ((depth.shape[1] - 1) / 2, (depth.shape[0] - 1) / 2)
        rays = torch.stack([(x - cx) / self.focal[0], (y - cy) / self.focal[1], torch.ones_like(x)])
        vertices = np.empty(len(x), _VERTEX)
        vertices["place"] = (rays * depth[y, x]).T.numpy()
        vertices["colour"] = (255 * image[:, y, x]).round().T.numpy()
        header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
        header += [*(f"property {name}" for name in _PROPERTIES), "end_header", ""]
        with atomic_write(path) as file:
            file.write("\n".join(header).encode())
            file.write(vertices.tobytes())
        return len(vertices)


def _read_middlebury(path: Path) -> Calibration:
    """Lines of name=value, of which cam0 is [fx 0 cx; 0 fy cy; 0 0 1]."""
    with reading(path) as source:
        if source.stat().st_size > _LARGEST_FILE:
            raise Refusal("too large for Middlebury's calib.txt")
        try:
            lines = source.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise Refusal("not UTF-8 text; expected Middlebury's calib.txt") from error
        pairs = [line.split("=", 1) for line in lines if "=" in line]

        def field(name: str, count: int = 1) -> list[float]:
            found = {value.strip() for key, value in pairs if key.strip().lower() == name}
            if len(found) != 1:
                state = "differing lines" if found else "no line"
                raise Refusal(f"{state} '{name}='; expected Middlebury's calib.txt")
            [text] = found
            numbers = _numbers(text.strip("[]").replace(";", " "))
            if len(numbers) != count:
                wanted = "a number" if count == 1 else "[f 0 cx; 0 f cy; 0 0 1]"
                raise Refusal(f"{name} is '{text}'; expected {wanted}")
            return numbers

        fx, _, cx, _, fy, cy, *_ = field("cam0", 9)
        [baseline], [offset], [width], [height] = map(
            field, ("baseline", "doffs", "width", "height")
        )
        if min(fx, fy, baseline) <= 0:
            raise Refusal("the focal length and the baseline must be positive")
    return Calibration((fx, fy), baseline, (cx, cy), offset, f"{width:g}x{height:g}", path)


def _numbers(text: str) -> list[float]:
    """None at all, unless every word is a finite number."""
    try:
        numbers = [float(word) for word in text.split()]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []
