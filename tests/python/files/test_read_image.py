"""Image files of every supported kind come back with the samples that were put in."""

import io
import os
import struct
import zlib

import numpy as np
import OpenImageIO
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from torch_percept._cli import images
from torch_percept.io import FileError, read_image

DEEP = np.random.default_rng(0).integers(0, 2**16, (24, 40, 4), dtype=np.uint16)
RGB = (DEEP[..., :3] >> 8).astype(np.uint8)
GREY = RGB[..., 0]


def assert_reads_as(path, expected, **options):
    expected = np.atleast_3d(expected).transpose(2, 0, 1).astype(np.float32)
    found = read_image(path, **options).numpy()
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-7, strict=True)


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


@pytest.mark.parametrize("extension", ["png", "tiff", "tga", "jp2"])
@pytest.mark.parametrize("samples", [GREY[..., None], RGB], ids=["grey", "colour"])
def test_alpha_shows_the_background(tmp_path, extension, samples):
    path, alpha = tmp_path / f"image.{extension}", GREY[::-1, :, None]
    Image.fromarray(np.dstack([samples, alpha])).save(path)
    expected = samples / 255 * (alpha / 255) + 0.25 * (1 - alpha / 255)
    assert read_image(path, background=0.25).permute(1, 2, 0).numpy() == pytest.approx(
        expected, abs=1e-6
    )


def test_premultiplied_alpha_is_applied_once(tmp_path):
    samples = np.float32([[[0.25, 0.125, 0, 0.5]]])
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=["assocalpha"])
    assert_reads_as(tmp_path / "a.tif", [[[0.75, 0.625, 0.5]]], background=1)


def test_a_fourth_channel_need_not_be_alpha(tmp_path):
    samples = np.dstack([RGB, 0 * GREY])
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=["unspecified"])
    assert_reads_as(tmp_path / "a.tif", RGB / 255)
    Image.fromarray(samples).save(tmp_path / "a.bmp")  # 32 bits, with no mask for alpha
    assert_reads_as(tmp_path / "a.bmp", RGB / 255)


@pytest.mark.parametrize("extension", ["png", "gif"])
def test_palette_with_transparency(tmp_path, recwarn, extension):
    path, palette = tmp_path / f"image.{extension}", RGB.reshape(-1, 3)[:256].copy()
    image = Image.fromarray(GREY)
    image.putpalette(palette.tobytes())
    image.save(path, transparency=int(GREY[0, 0]))
    palette[GREY[0, 0]] = 255
    assert_reads_as(path, palette[GREY] / 255, background=1)
    assert not recwarn.list


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *[(name, "RGB", {}) for name in ("AVIF", "BMP", "DIB", "ICO", "PCX", "QOI", "SGI", "WEBP")],
        *[(name, "1", {}) for name in ("PPM", "TGA", "XBM")],
        ("DDS", "L", {}),
        ("JPEG2000", "CMYK", {}),
        ("TIFF", "PA", {}),
        ("TIFF", "RGB", {"compression": "lzma"}),
        ("TIFF", "L", {"compression": "zstd"}),
    ],
)
def test_what_pillow_opens_still_opens(tmp_path, format, mode, options):
    path = tmp_path / f"image.{format.lower()}"
    Image.fromarray(RGB).convert(mode).save(path, format, **options)
    with Image.open(path) as stored:
        assert_reads_as(path, np.array(stored.convert("L" if len(mode) == 1 else "RGB")) / 255)


@pytest.mark.parametrize("name", ["a.jpg", "a", "a.null", "a?b=1.png", "\udcff.png"])
def test_the_name_does_not_matter(tmp_path, name):
    (tmp_path / name).write_bytes(deep_png(DEEP[..., :1]))
    assert_reads_as(tmp_path / name, DEEP[..., 0] / 65535)


def test_pipe():
    reader, writer = os.pipe()
    os.write(writer, deep_png(DEEP[:4, :4, :3]))
    os.close(writer)
    assert_reads_as(f"/dev/fd/{reader}", DEEP[:4, :4, :3] / 65535)
    os.close(reader)


@pytest.mark.parametrize("extension", ["jpg", "tiff"])
def test_cmyk(tmp_path, extension):
    path = tmp_path / f"image.{extension}"
    Image.new("CMYK", (8, 8), (255, 0, 255, 0)).save(path)
    assert_reads_as(path, np.broadcast_to([0, 1, 0], (8, 8, 3)))


@pytest.mark.parametrize(("stored", "kept"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_sixteen_bit_png(tmp_path, stored, kept):
    samples = DEEP[..., :stored].copy()
    samples[..., kept:] = 65535
    (tmp_path / "image.png").write_bytes(deep_png(samples))
    assert_reads_as(tmp_path / "image.png", DEEP[..., :kept] / 65535)


@pytest.mark.parametrize("white", [1023, 65535])
@pytest.mark.parametrize(("magic", "channels"), [("P2", 1), ("P3", 3), ("P5", 1), ("P6", 3)])
def test_sixteen_bit_netpbm(tmp_path, magic, channels, white):
    samples = DEEP[..., :channels] & white
    text = " ".join(map(str, samples.flat)).encode()
    body = text if magic in ("P2", "P3") else samples.astype(">u2").tobytes()
    (tmp_path / "image.pnm").write_bytes(f"{magic}\n# note\n40 24\n{white}\n".encode() + body)
    assert_reads_as(tmp_path / "image.pnm", samples.astype(int) * 65535 // white / 65535)


@pytest.mark.parametrize(
    "header", [b"P1\n3 1\n010", b"P2\n#" + 2000 * b"x" + b"\n3 1 9 9 0 9"], ids=["packed", "long"]
)
def test_unusual_netpbm(tmp_path, header):
    (tmp_path / "image.pnm").write_bytes(header + b"\n")
    assert_reads_as(tmp_path / "image.pnm", [[1, 0, 1]])


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("channels", [1, 3])
def test_fewer_bits_in_sixteen_with_a_dead_pixel(tmp_path, bits, channels):
    samples = DEEP[..., :channels] >> (16 - bits)
    samples[3, 4] = 65535
    (tmp_path / "image.png").write_bytes(deep_png(samples))
    assert_reads_as(tmp_path / "image.png", (samples / (2**bits - 1)).clip(0, 1))


def test_sixteen_bit_mask(tmp_path):
    (tmp_path / "image.png").write_bytes(deep_png(65535 * (DEEP[..., :1] % 2)))
    assert_reads_as(tmp_path / "image.png", DEEP[..., 0] % 2)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("byteorder", ["<", ">"])
@pytest.mark.parametrize("samples", [DEEP[..., 0], DEEP[..., :3]], ids=["grey", "colour"])
def test_sixteen_bit_tiff(tmp_path, samples, byteorder, compression):
    tifffile.imwrite(tmp_path / "image.tif", samples, byteorder=byteorder, compression=compression)
    assert_reads_as(tmp_path / "image.tif", samples / 65535)


def test_sixteen_bit_planar_tiff(tmp_path):
    planes = DEEP[..., :3].transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "image.tif", planes, photometric="rgb", planarconfig="separate")
    assert_reads_as(tmp_path / "image.tif", DEEP[..., :3] / 65535)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
@pytest.mark.parametrize("photometric", ["minisblack", "rgb"])
def test_floats_of_every_width_and_order(tmp_path, dtype, compression, photometric):
    samples = np.array([[[0.25, 0.5, 0.75]] if photometric == "rgb" else [0.25, 0.5, 0.75]], dtype)
    options = {"byteorder": dtype[0], "compression": compression, "photometric": photometric}
    tifffile.imwrite(tmp_path / "image.tif", samples, **options)
    assert_reads_as(tmp_path / "image.tif", samples)


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (GREY.astype("f4"), {"byteorder": ">"}),
        (DEEP[..., :3].transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_tiff_that_neither_library_reads_rightly(tmp_path, samples, options):
    tifffile.imwrite(tmp_path / "image.tif", samples, compression="lzma", **options)
    with pytest.raises(FileError, match=r"unsupported compression \(lzma\)"):
        read_image(tmp_path / "image.tif")


@pytest.mark.parametrize("dtype", ["u2", "f4", "f8"])
@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize("layout", [{"tile": (16, 16)}, {"rowsperstrip": 8}], ids=str)
def test_tiles_and_a_last_strip_of_one_row(tmp_path, dtype, planes, layout):
    samples, white = np.resize(DEEP, (257, 5, 3)), 65535 if dtype == "u2" else 1
    stored = (samples * (white / 65535)).astype(dtype)
    stored = stored.transpose(2, 0, 1) if planes == "separate" else stored
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=planes, **layout)
    assert_reads_as(tmp_path / "a.tif", samples / 65535)


@pytest.mark.parametrize("extension", ["exr", "jxl", "dpx", "fits"])
def test_other_deep_formats_whole_and_cut_short(tmp_path, extension):
    path, samples = tmp_path / f"image.{extension}", np.float32(DEEP[..., :3] / 65535)
    assert OpenImageIO.ImageBuf(samples).write(str(path), "float")
    assert_reads_as(path, samples)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(FileError, match="truncated"):
        read_image(path)


def test_colour_pfm(tmp_path):
    (tmp_path / "a.pfm").write_bytes(
        b"PF\n40 24\n1.0\n" + (RGB[::-1] / 255).astype(">f4").tobytes()
    )
    assert_reads_as(tmp_path / "a.pfm", RGB / 255)


@pytest.mark.parametrize(
    ("dtype", "white", "mark", "rows"),
    [
        *[("f4", white, mark, 1) for white in (1, 255) for mark in (-9999, -3.4e38, 65535, -7777)],
        ("f4", 65535, -9999, 20),
        ("f4", 1, 9.97e36, 20),
        ("f8", 255, -1.7e308, 20),
        ("i2", 255, -32768, 20),
        ("u4", 255, 2**32 - 1, 20),
    ],
)
def test_no_data_leaves_the_other_pixels_alone(tmp_path, dtype, white, mark, rows):
    samples = (GREY / 255 * white).astype(dtype)
    tifffile.imwrite(tmp_path / "clean.tif", samples)
    samples[:rows, 0] = mark
    tifffile.imwrite(tmp_path / "marked.tif", samples)
    clean, marked = (read_image(tmp_path / f"{name}.tif") for name in ("clean", "marked"))
    assert clean.std() > 0.25
    assert marked[..., 1:].equal(clean[..., 1:])
    assert 0 <= marked.min() <= marked.max() <= 1


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([0.25, 0.5], [0.25, 0.5]),
        ([-100, 0, 300], [0, 0.25, 1]),
        ([290, 291, 294], [0, 0.25, 1]),
        ([0, 2**-12, 2**-10], [0, 0.25, 1]),
        ([np.nan, np.nan], [0, 0]),
        ([np.nan, -np.inf, 2, 4, np.inf], [0, 0, 0.5, 1, 1]),
    ],
)
def test_float_tiff(tmp_path, stored, expected):
    Image.fromarray(np.float32([stored])).save(tmp_path / "image.tif")
    assert_reads_as(tmp_path / "image.tif", np.array([expected]))


@pytest.mark.parametrize("extension", ["png", "tiff", "jpg", "webp"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation(tmp_path, extension, orientation):
    path, exif = tmp_path / f"turned.{extension}", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as stored:
        stored.load()
        assert_reads_as(path, np.array(ImageOps.exif_transpose(stored)) / 255)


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
    with pytest.raises(FileError, match="image: truncated"):
        images.read_image(tmp_path / "image")
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list


def test_libtiff_does_not_print(tmp_path, capfd):
    data = bytearray(encoded(RGB, "TIFF", compression="tiff_adobe_deflate"))
    data[8:40] = bytes(32)
    (tmp_path / "image.tif").write_bytes(data)
    with pytest.raises(FileError, match="damaged"):
        images.read_image(tmp_path / "image.tif")
    assert capfd.readouterr() == ("", "")


def test_jpeg_with_a_hole_is_refused_and_one_with_padding_is_not(tmp_path):
    data, path = encoded(RGB, "JPEG"), tmp_path / "image.jpg"
    path.write_bytes(data[:-300] + data[-100:])
    with pytest.raises(FileError, match="damaged"):
        read_image(path)
    path.write_bytes(data[:-2] + bytes(64) + data[-2:])
    assert_reads_as(path, np.array(Image.open(io.BytesIO(data))) / 255)


@pytest.mark.parametrize("side", [20_000, 60_000])
@pytest.mark.parametrize("format", ["JPEG", "BMP", "PPM", "QOI"])
def test_absurd_size_is_refused_from_the_header(tmp_path, format, side):
    def size(width, height):
        if format == "PPM":
            return f"{width} {height}".encode()
        layout = {"JPEG": ">HH", "BMP": "<ii", "QOI": ">II"}[format]
        return struct.pack(layout, *((height, width) if format == "JPEG" else (width, height)))

    (tmp_path / "image").write_bytes(encoded(RGB, format).replace(size(40, 24), size(side, side)))
    with pytest.raises(FileError, match=r"image: too large: .*over 180 million pixels$"):
        read_image(tmp_path / "image")


def test_huge_file_of_another_kind_is_not_read(tmp_path):
    with (tmp_path / "film.png").open("wb") as file:
        file.truncate(2**38)  # sparse
    with pytest.raises(FileError, match="not an image"):
        read_image(tmp_path / "film.png")
