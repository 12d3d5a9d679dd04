"""Between image files and their samples, by OpenImageIO.

It keeps every depth, shows a file's header, and reports data that it could not decode.
"""

import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torch_percept.io._arrays import NETPBM_GAP
from torch_percept.io._extras import require
from torch_percept.io._files import Refusal, check_size, first_bytes

# Its names for the formats that it reads rightly, and their extensions.
FORMATS = {
    "bmp": ".bmp .dib",
    "dpx": ".dpx",
    "fits": ".fits",
    "gif": ".gif",
    "hdr": ".hdr",
    "jpeg": ".jpg .jpeg .jpe .jfif",
    "jpeg2000": ".jp2 .j2k .j2c",
    "jpegxl": ".jxl",
    "openexr": ".exr",
    "png": ".png .apng",
    "pnm": ".pbm .pgm .ppm .pnm .pfm",
    "sgi": ".sgi .rgb .rgba .bw",
    "targa": ".tga",
    "tiff": ".tif .tiff",
    "webp": ".webp",
}

_FITS_HEADER = 2880  # bytes, at least
_MAXVAL = re.compile(rb"P[2356](?:%b(\d+)){3}" % NETPBM_GAP)


class Picture(NamedTuple):
    """Upright, and in the file's own type, whose range integer samples fill."""

    colour: NDArray[Any]  # [H, W, 1 or 3]
    alpha: NDArray[Any] | None = None  # [H, W, 1]
    is_premultiplied: bool = False
    maxval: int | None = None  # the white of the stored samples, if they were widened
    description: str = ""

    def stored(self) -> NDArray[Any]:
        """The numbers in the file, for samples that are no brightness."""
        if self.maxval is None:
            return self.colour
        shrink = self.maxval / np.iinfo(self.colour.dtype).max
        return np.rint((self.colour + 0.5) * shrink - 1e-6).astype(self.colour.dtype)


def decode(path: Path) -> Picture:
    oiio = require("OpenImageIO", "io")
    options = oiio.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", 1)  # or colours are multiplied and rounded
    file = oiio.ImageInput.open(str(path), options)
    if file is None:
        raise Refusal(f"truncated, damaged or not a supported image ({_take_error(oiio)})")
    try:
        spec, kind = file.spec(), file.format_name()
        check_size(spec.width, spec.height)
        _check_header(spec, kind, path)
        colours = 3 if spec.nchannels >= 3 else 1
        has_alpha = spec.channelnames[colours : colours + 1] == ("A",)
        if kind == "bmp" and spec.get_int_attribute("bmp:version") < 4:
            has_alpha = False  # the fourth byte is padding
        samples = file.read_image(0, 0, 0, colours + has_alpha, spec.format)
        complaint = _take_error(file)
    except UnicodeDecodeError as error:
        raise Refusal("damaged image (the name of a channel is not text)") from error
    finally:
        file.close()
        _take_error(file)
    if samples is None or complaint:
        raise Refusal(f"truncated, damaged or unsupported image ({complaint or kind})")

    samples = _upright(samples, spec.get_int_attribute("Orientation", 1))
    is_straight = spec.get_int_attribute("oiio:UnassociatedAlpha") != 0
    return Picture(
        samples[..., :colours],
        samples[..., colours:] if has_alpha else None,
        is_premultiplied=kind in ("tiff", "openexr") and not is_straight,
        maxval=_maxval(spec, kind, path),
        description=ascii(spec.getattribute("ImageDescription") or "")[1:-1],
    )


def encode_png(samples: NDArray[Any], description: str = "") -> bytes:
    """[H, W, 1 or 3] samples of 8 or 16 bits."""
    oiio = require("OpenImageIO", "io")
    height, width, channels = samples.shape
    spec = oiio.ImageSpec(width, height, channels, samples.dtype.name)
    spec.attribute("DateTime", "")  # the same samples give the same bytes
    if description:
        spec.attribute("ImageDescription", description)
    with tempfile.TemporaryFile() as temporary:  # it writes only to a path
        file = oiio.ImageOutput.create("png")
        if file.open(f"/proc/self/fd/{temporary.fileno()}", spec):
            file.write_image(np.ascontiguousarray(samples))
            file.close()
        complaint, data = _take_error(file), temporary.read()
    if complaint or data[-8:-4] != b"IEND":  # it can miss a short last write
        raise OSError(complaint or f"no room for a temporary copy in {tempfile.gettempdir()}")
    return data


def _check_header(spec: Any, kind: str, path: Path) -> None:
    """Refuses what OpenImageIO 3.2 would misread without complaint."""
    if kind not in FORMATS:
        raise Refusal(f"not a supported image ({kind})")
    if spec.deep or spec.depth > 1:
        raise Refusal("a deep image or a volume; expected one picture")
    if (spec.nchannels == 2) != (spec.channelnames[1:2] == ("A",)):
        raise Refusal("its channels are neither grey nor RGB, with or without alpha")
    if kind == "jpeg2000" and spec.nchannels == 4:
        raise Refusal("a JPEG 2000 image in CMYK or with alpha is unsupported")
    if kind == "fits" and path.stat().st_size < _FITS_HEADER + spec.image_bytes():
        raise Refusal("truncated FITS image")
    if kind == "tiff" and spec.format == "double" and (spec.tile_width or spec.height == 1):
        raise Refusal("a float64 TIFF in tiles or of one row is unsupported; save it as float32")
    if spec.getattribute("tiff:PhotometricInterpretation") == 0 and spec.format != "uint8":
        raise Refusal("a TIFF whose 0 is white is unsupported beyond 8 bits")


def _maxval(spec: Any, kind: str, path: Path) -> int | None:
    if kind == "pnm" and (header := _MAXVAL.match(first_bytes(path, 1024))):
        return None if int(header[1]) in (255, 65535) else int(header[1])
    bits = spec.get_int_attribute("oiio:BitsPerSample", 16)
    return 2**bits - 1 if spec.format == "uint16" and 8 < bits < 16 else None


def _take_error(owner: Any) -> str:
    """The first sentence. OpenImageIO prints, at exit, the errors that nobody has taken."""
    try:
        return re.split(r"\n|\. ", owner.geterror().strip())[0]
    except UnicodeDecodeError:  # it quotes the file's bytes
        return "damaged"


def _upright(samples: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Undoes an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return samples[::-1] if orientation in (3, 4, 7, 8) else samples
