"""Between image files and their stored samples.

OpenImageIO decodes, since it keeps every depth. Pillow has the formats and compressions that its
wheel lacks or misreads.
"""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from torch_percept.io._files import MAX_PIXELS, Refusal, cause, check_size, first_bytes

# Not all of OpenImageIO's: it takes an ICO's smallest icon, mistakes the channels of some BMP,
# DDS, TGA and JPEG 2000 files, and searches the whole of an unknown file for IFF chunks.
_FORMATS = ("png", "jpeg", "tiff", "pnm", "openexr", "jpegxl", "webp", "gif", "hdr", "dpx", "fits")
_NETPBM = tuple(b"P%c" % kind for kind in b"123456fF")  # `valid_file` denies those over 4096 wide
# libjpeg fills in what it cannot decode, and only warns. Pillow ignores the warnings.
_LOST_JPEG_DATA = ("premature end of data segment", "bad Huffman code", "instead of RST")
_FITS_HEADER = 2880  # bytes, at least
_SIGNATURES = {
    "PNG": (b"\x89PNG",),
    "JPEG": (b"\xff\xd8",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "OpenEXR": (b"v/1\x01",),
    "JPEG XL": (b"\xff\x0a", b"\0\0\0\x0cJXL "),
    "DPX": (b"SDPX", b"XPDS"),
    "PFM": (b"PF\n", b"Pf\n"),
}


class Picture(NamedTuple):
    """Upright, and in the file's own type."""

    colour: NDArray[Any]  # [H, W, 1 or 3]
    alpha: NDArray[Any] | None = None  # [H, W, 1]
    is_premultiplied: bool = False


class _Declined(Exception):
    """OpenImageIO did not read the file."""


def decode(path: Path) -> Picture:
    try:
        return _with_openimageio(path)
    except _Declined:
        pass
    try:
        return _with_pillow(path)
    except (Refusal, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise Refusal(_why_unidentified(path)) from error
    except Image.DecompressionBombError as error:
        raise Refusal(f"too large: over {MAX_PIXELS // 10**6} million pixels") from error
    except Exception as error:  # Pillow's decoders share no exception type
        raise Refusal(f"truncated or damaged image ({cause(error)})") from error


def _with_openimageio(path: Path) -> Picture:
    import OpenImageIO as oiio

    readers = filter(None, map(oiio.ImageInput.create, _FORMATS))
    if first_bytes(path, 2) not in _NETPBM and not any(r.valid_file(str(path)) for r in readers):
        raise _Declined
    options = oiio.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", 1)  # or colours are multiplied and rounded
    file = oiio.ImageInput.open(str(path), options)
    if file is None:
        _take_error(oiio)
        raise _Declined
    try:
        spec, kind = file.spec(), file.format_name()
        names = list(spec.channelnames)
        colours = 3 if len(names) >= 3 else 1
        # Alpha among the colours is how it misreads a TIFF with a palette and alpha.
        if kind not in _FORMATS or spec.deep or spec.depth > 1 or "A" in names[1:colours]:
            raise _Declined
        check_size(spec.width, spec.height)
        if kind == "fits" and path.stat().st_size < _FITS_HEADER + spec.image_bytes():
            raise Refusal("truncated FITS image")  # which it would not notice
        has_alpha = names[colours : colours + 1] == ["A"]
        if kind == "tiff" and spec.format == "double":
            samples = _float64_tiff(path, file)
        else:
            samples = file.read_image(0, 0, 0, colours + has_alpha, spec.format)
        complaint = _take_error(file)
    except UnicodeDecodeError as error:  # a damaged name of a channel
        raise _Declined from error
    finally:
        file.close()
        _take_error(file)
    for loss in _LOST_JPEG_DATA:
        if loss in complaint and "Premature end of JPEG file" not in complaint:
            raise Refusal(f"truncated or damaged image ({loss})")
    if samples is None or complaint:
        raise _Declined

    samples = _upright(
        samples[..., : colours + has_alpha], spec.get_int_attribute("Orientation", 1)
    )
    is_straight = spec.get_int_attribute("oiio:UnassociatedAlpha") != 0
    return _split(samples, is_premultiplied=kind in ("tiff", "openexr") and not is_straight)


def _float64_tiff(path: Path, file: Any) -> NDArray[Any] | None:
    """OpenImageIO 3.2 reads float64 rightly only in strips of several rows.

    Of tiles, or a last row by itself, it returns uninitialised memory and no error.
    """
    import tifffile

    spec = file.spec()
    if spec.tile_width == 0 and spec.height > 1:
        return file.read_scanlines(0, 0, 0, spec.height, 0, 0, spec.nchannels, spec.format)
    try:
        with tifffile.TiffFile(path) as tiff:
            planes = tiff.pages.first.asarray(squeeze=False)[:, 0]
        return np.concatenate(list(planes), axis=2)
    except Exception as error:  # its codecs share no exception type
        raise Refusal(f"truncated, damaged or unsupported float64 TIFF ({cause(error)})") from error


def _take_error(owner: Any) -> str:
    """OpenImageIO prints, at exit, the errors that nobody has taken."""
    try:
        return str(owner.geterror())
    except UnicodeDecodeError:  # it quotes the file's bytes
        return "damaged"


def _upright(samples: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Undoes an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return samples[::-1] if orientation in (3, 4, 7, 8) else samples


def _split(samples: NDArray[Any], is_premultiplied: bool = False) -> Picture:
    if samples.shape[2] in (1, 3):
        return Picture(samples)
    return Picture(samples[..., :-1], samples[..., -1:], is_premultiplied)


def _with_pillow(path: Path) -> Picture:
    with Image.open(path) as image:
        if image.format == "TIFF":
            _check_tiff(image)
        image.load()  # TIFF turns itself while loading, and must not be turned twice
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
            return Picture(np.atleast_3d(np.array(image, np.uint16)))
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.mode.endswith(("A", "a")) or "transparency" in image.info:
            mode += "A"
        samples = np.array(image if image.mode in ("I", "F") else image.convert(mode))
        return _split(np.atleast_3d(samples))


def _check_tiff(image: Image.Image) -> None:
    """Refuses the compressed kinds that Pillow would misread without complaint."""
    tags = image.getexif()
    bits = np.max(tags.get(ExifTags.Base.BitsPerSample, 1))
    is_planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(image.getbands()) > 1
    is_swapped = tags.endian == ">" and image.mode in ("I", "F")
    if (bits > 8 and is_planar) or is_swapped:
        raise Refusal(
            f"truncated or damaged, or a {'planar' if is_planar else 'big-endian'} {bits}-bit TIFF "
            f"with an unsupported compression ({image.info.get('compression')})"
        )


def _why_unidentified(path: Path) -> str:
    start = first_bytes(path, 8)
    for name, signatures in _SIGNATURES.items():
        if start.startswith(signatures):
            return f"truncated, damaged or an unsupported kind of {name}"
    return "not an image; expected PNG, JPEG, PPM, PGM or TIFF"


def deep_png(samples: NDArray[np.uint16]) -> bytes:
    """[H, W, 1 or 3] samples as a 16-bit PNG, which Pillow cannot write in colour."""
    import OpenImageIO as oiio

    height, width, channels = samples.shape
    with tempfile.NamedTemporaryFile(suffix=".png") as scratch:  # it cannot write to memory
        file = oiio.ImageOutput.create("png")
        assert file is not None
        if file.open(scratch.name, oiio.ImageSpec(width, height, channels, "uint16")):
            file.write_image(np.ascontiguousarray(samples))
            file.close()
        complaint, data = _take_error(file), scratch.read()
    if complaint or data[-8:-4] != b"IEND":  # it can miss a full disk
        raise OSError(complaint.strip() or f"no space left in {tempfile.gettempdir()}")
    return data
