"""The file formats of a disparity map."""

from collections.abc import Callable
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Disparities = NDArray[np.float32]

# Far to near. Brightness rises all the way, so depth order survives in grey and colour blindness.
_RAMP = np.array(
    [(10, 10, 50), (50, 50, 160), (150, 60, 170), (235, 95, 95), (255, 175, 50), (255, 250, 190)]
)
# The ramp ends here and not at the maximum, so that a few stray matches cannot darken the map.
_NEAREST_PERCENTILE = 99.5


def _write_png(file: BinaryIO, disparities: Disparities) -> None:
    nearest = max(float(np.percentile(disparities, _NEAREST_PERCENTILE)), 1.0)
    stops = np.linspace(0, nearest, len(_RAMP))
    channels = [np.interp(disparities, stops, ramp).round().astype(np.uint8) for ramp in _RAMP.T]
    Image.fromarray(np.dstack(channels)).save(file, "PNG")


def _write_pfm(file: BinaryIO, disparities: Disparities) -> None:
    height, width = disparities.shape
    file.write(f"Pf\n{width} {height}\n-1.0\n".encode())  # a negative scale means little-endian
    file.write(disparities[::-1].astype("<f4").tobytes())  # rows run bottom-up


WRITERS: dict[str, Callable[[BinaryIO, Disparities], None]] = {
    ".png": _write_png,
    ".npy": np.save,
    ".pfm": _write_pfm,
}
