"""Image files of every supported kind come back with the samples that were put in."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from torch_percept._cli.errors import CommandError
from torch_percept._cli.images import read_image

DEEP = np.random.default_rng(0).integers(0, 2**16, (24, 40, 4), dtype=np.uint16)
RGB = (DEEP[..., :3] >> 8).astype(np.uint8)
GREY = RGB[..., 0]


def assert_reads_as(path, expected):
    expected = np.atleast_3d(expected).transpose(2, 0, 1).astype(np.float32)
    np.testing.assert_allclose(read_image(path).numpy(), expected, rtol=0, atol=1e-7, strict=True)


def encoded(array, format, **options):
    buffer = io.BytesIO()
    Image.fromarray(array).save(buffer, format, **options)
    return buffer.getvalue()


def deep_png(samples):
    """Pillow cannot write 16-bit colour."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = samples.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


@pytest.mark.parametrize("extension", ["png", "ppm", "tiff"])
@pytest.mark.parametrize("samples", [GREY, RGB], ids=["grey", "colour"])
def test_eight_bits(tmp_path, extension, samples):
    path = tmp_path / f"image.{extension}"
    Image.fromarray(samples).save(path)
    assert_reads_as(path, samples / 255)


@pytest.mark.parametrize("samples", [GREY[..., None], RGB], ids=["grey", "colour"])
def test_alpha_is_ignored(tmp_path, samples):
    Image.fromarray(np.dstack([samples, GREY[::-1]])).save(tmp_path / "image.png")
    assert_reads_as(tmp_path / "image.png", samples / 255)


def test_palette_with_transparency(tmp_path, recwarn):
    palette = RGB.reshape(-1, 3)[:256]
    image = Image.fromarray(GREY)
    image.putpalette(palette.tobytes())
    image.save(tmp_path / "image.png", transparency=bytes(range(256)))
    assert_reads_as(tmp_path / "image.png", palette[GREY] / 255)
    assert not recwarn.list


@pytest.mark.parametrize("extension", ["jpg", "tiff"])
def test_cmyk(tmp_path, extension):
    path = tmp_path / f"image.{extension}"
    Image.new("CMYK", (8, 8), (255, 0, 255, 0)).save(path)
    assert_reads_as(path, np.broadcast_to([0, 1, 0], (8, 8, 3)))


@pytest.mark.parametrize(("stored", "kept"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_sixteen_bit_png(tmp_path, stored, kept):
    (tmp_path / "image.png").write_bytes(deep_png(DEEP[..., :stored]))
    assert_reads_as(tmp_path / "image.png", DEEP[..., :kept] / 65535)


@pytest.mark.parametrize("white", [1023, 65535])
@pytest.mark.parametrize(("magic", "channels"), [("P2", 1), ("P3", 3), ("P5", 1), ("P6", 3)])
def test_sixteen_bit_netpbm(tmp_path, magic, channels, white):
    samples = DEEP[..., :channels] & white
    text = " ".join(map(str, samples.flat)).encode()
    body = text if magic in ("P2", "P3") else samples.astype(">u2").tobytes()
    (tmp_path / "image.pnm").write_bytes(f"{magic}\n# note\n40 24\n{white}\n".encode() + body)
    assert_reads_as(tmp_path / "image.pnm", samples / white)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("byteorder", ["<", ">"])
@pytest.mark.parametrize("samples", [DEEP[..., 0], DEEP[..., :3]], ids=["grey", "colour"])
def test_sixteen_bit_tiff(tmp_path, samples, byteorder, compression):
    tifffile = pytest.importorskip("tifffile")
    tifffile.imwrite(tmp_path / "image.tif", samples, byteorder=byteorder, compression=compression)
    assert_reads_as(tmp_path / "image.tif", samples / 65535)


def test_sixteen_bit_planar_tiff_is_refused_rather_than_misread(tmp_path):
    tifffile = pytest.importorskip("tifffile")
    planes = DEEP[..., :3].transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "image.tif", planes, photometric="rgb", planarconfig="separate")
    with pytest.raises(CommandError, match="separate planes"):
        read_image(tmp_path / "image.tif")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([0.25, 0.5], [0.25, 0.5]),
        ([-100, 0, 300], [0, 0.25, 1]),
        ([np.nan, -np.inf, 2, 4, np.inf], [0, 0, 0.5, 1, 1]),
    ],
)
def test_float_tiff(tmp_path, stored, expected):
    Image.fromarray(np.float32([stored])).save(tmp_path / "image.tif")
    assert_reads_as(tmp_path / "image.tif", np.array([expected]))


@pytest.mark.parametrize("extension", ["png", "tiff", "jpg"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_exif_rotation(tmp_path, extension, mode, orientation, turns):
    plain, turned = tmp_path / f"plain.{extension}", tmp_path / f"turned.{extension}"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = Image.fromarray(RGB).convert(mode)
    image.save(plain)
    image.save(turned, exif=exif)
    with Image.open(plain) as stored:
        assert_reads_as(turned, np.rot90(np.array(stored), turns) / 255)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(encoded(RGB, "PNG"), id="png"),
        pytest.param(encoded(RGB, "JPEG"), id="jpeg"),
        pytest.param(encoded(RGB, "PPM"), id="ppm"),
        pytest.param(encoded(RGB, "TIFF"), id="tiff"),
        pytest.param(encoded(RGB, "TIFF", compression="tiff_lzw"), id="lzw tiff"),
        pytest.param(deep_png(DEEP), id="16-bit png"),
        pytest.param(b"P6 40 24 65535 " + DEEP[..., :3].tobytes(), id="16-bit ppm"),
    ],
)
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9])
def test_truncated_file_is_refused_quietly(tmp_path, capfd, recwarn, data, kept):
    (tmp_path / "image").write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(CommandError, match="image: truncated"):
        read_image(tmp_path / "image")
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list


def test_libtiff_does_not_print(tmp_path, capfd):
    data = bytearray(encoded(RGB, "TIFF", compression="tiff_adobe_deflate"))
    data[8:40] = bytes(32)
    (tmp_path / "image.tif").write_bytes(data)
    with pytest.raises(CommandError, match="damaged"):
        read_image(tmp_path / "image.tif")
    assert capfd.readouterr() == ("", "")
