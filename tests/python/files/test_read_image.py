"""Image files of every supported kind come back with the samples that were put in."""

import io
import os
import struct

import numpy as np
import OpenImageIO
import pytest
import tifffile
import torch
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from support.png import deep_png
from torch_percept._cli import images
from torch_percept.io import FileError, read_image, write_image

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


@pytest.mark.parametrize("extension", ["png", "ppm", "tiff"])
@pytest.mark.parametrize("samples", [GREY, RGB], ids=["grey", "colour"])
def test_eight_bits(tmp_path, extension, samples):
    path = tmp_path / f"image.{extension}"
    Image.fromarray(samples).save(path)
    assert_reads_as(path, samples / 255)


@pytest.mark.parametrize("extension", ["png", "tiff"])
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


@pytest.mark.parametrize("bits_of_alpha", [0, 0xFF000000])
def test_a_bmp_with_a_mask_for_alpha(tmp_path, bits_of_alpha):
    header = struct.pack(
        "<IiiHHI20x4I68x", 124, 1, 1, 1, 32, 3, 0xFF0000, 0xFF00, 255, bits_of_alpha
    )
    pixel = bytes([0, 0, 255, 0])
    (tmp_path / "a.bmp").write_bytes(b"BM" + struct.pack("<I4xI", 142, 138) + header + pixel)
    assert_reads_as(tmp_path / "a.bmp", [[[1, 1, 1] if bits_of_alpha else [1, 0, 0]]], background=1)


def test_a_fourth_channel_need_not_be_alpha(tmp_path):
    samples = np.dstack([RGB, 0 * GREY])
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=["unspecified"])
    assert_reads_as(tmp_path / "a.tif", RGB / 255)
    header = struct.pack("<IiiHH24x", 40, 1, 1, 1, 32)  # the old kind, with no mask for alpha
    pixel = bytes([0, 0, 255, 0])
    (tmp_path / "a.bmp").write_bytes(b"BM" + struct.pack("<I4xI", 58, 54) + header + pixel)
    assert_reads_as(tmp_path / "a.bmp", [[[1, 0, 0]]], background=1)


@pytest.mark.parametrize("extension", ["png", "gif"])
def test_palette_with_transparency(tmp_path, recwarn, extension):
    path, palette = tmp_path / f"image.{extension}", RGB.reshape(-1, 3)[:256].copy()
    image = Image.fromarray(GREY)
    image.putpalette(palette.tobytes())
    image.save(path, transparency=int(GREY[0, 0]))
    palette[GREY[0, 0]] = 255
    assert_reads_as(path, palette[GREY] / 255, background=1)
    assert not recwarn.list


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("format", ["BMP", "GIF", "JPEG", "JPEG2000", "SGI", "TGA", "WEBP"])
def test_other_formats_are_as_pillow_reads_them(tmp_path, format, mode):
    path = tmp_path / f"image.{format.lower()}"
    Image.fromarray(RGB).convert(mode).save(path, format)
    with Image.open(path) as stored:
        is_grey = mode == "L" and format not in ("GIF", "WEBP")
        assert_reads_as(path, np.array(stored.convert("L" if is_grey else "RGB")) / 255)


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("AVIF", "RGB", {}),
        ("ICO", "RGB", {}),
        ("DDS", "L", {}),
        ("TGA", "LA", {}),
        ("JPEG2000", "CMYK", {}),
        ("TIFF", "PA", {}),
        ("TIFF", "RGB", {"compression": "lzma"}),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, format, mode, options):
    path = tmp_path / f"image.{format.lower()}"
    Image.fromarray(RGB).convert(mode).save(path, format, **options)
    with pytest.raises(FileError, match=r"supported|neither grey nor RGB"):
        read_image(path)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (GREY / 255, {"tile": (16, 16)}, "float64 TIFF"),
        (GREY[:1] / 255, {}, "float64 TIFF"),
        (DEEP[..., 0], {"photometric": "miniswhite"}, "0 is white"),
        (DEEP[..., :2], {"photometric": "minisblack", "planarconfig": "contig"}, "neither grey"),
    ],
)
def test_a_tiff_that_would_be_misread_is_refused(tmp_path, samples, options, message):
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    with pytest.raises(FileError, match=message):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.jpg", "a", "a?b=1.png", "\udcff.png"])
def test_the_name_does_not_matter(tmp_path, name):
    (tmp_path / name).write_bytes(deep_png(DEEP[..., :1]))
    assert_reads_as(tmp_path / name, DEEP[..., 0] / 65535)


def test_a_description_need_not_be_utf8(tmp_path):
    (text := PngImagePlugin.PngInfo()).add_text("Description", "caf\xe9")
    Image.fromarray(RGB).save(tmp_path / "a.png", pnginfo=text)
    assert_reads_as(tmp_path / "a.png", RGB / 255)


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


@pytest.mark.parametrize("brightest", [255, 1023, 1024, 4095, 4096, 65535])
def test_the_scale_does_not_depend_on_the_contents(tmp_path, brightest):
    samples = DEEP[..., :1] >> 8
    samples[3, 4] = brightest
    (tmp_path / "image.png").write_bytes(deep_png(samples))
    assert_reads_as(tmp_path / "image.png", samples / 65535)


@pytest.mark.parametrize(
    ("dtype", "white"), [("i1", 127), ("i2", 32767), ("u4", 2**32 - 1), ("i4", 2**31 - 1)]
)
def test_white_is_the_highest_value_of_an_integer_type(tmp_path, dtype, white):
    samples = np.array([[0, white // 4, white // 2]], dtype)
    tifffile.imwrite(tmp_path / "image.tif", samples)
    assert_reads_as(tmp_path / "image.tif", samples / white)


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
    samples = ((RGB if photometric == "rgb" else GREY) / 256).astype(dtype)
    options = {"byteorder": dtype[0], "compression": compression, "photometric": photometric}
    tifffile.imwrite(tmp_path / "image.tif", samples, **options)
    assert_reads_as(tmp_path / "image.tif", samples)


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        *[(dtype, {"tile": (16, 16)}) for dtype in ("u2", "f4")],
        *[(dtype, {"rowsperstrip": 8}) for dtype in ("u2", "f4", "f8")],
    ],
    ids=str,
)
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
        b"PF\n40 24\n0.5\n" + (RGB[::-1] / 255).astype(">f4").tobytes()
    )
    assert_reads_as(tmp_path / "a.pfm", RGB / 255)


@pytest.mark.parametrize(
    "stored", [[0.25, 0.5], [-9999, 0, 300], [0, 2**-12, 2**-10], [np.nan, -np.inf, 2, np.inf]]
)
def test_floats_are_as_stored(tmp_path, stored):
    Image.fromarray(np.float32([stored])).save(tmp_path / "image.tif")
    assert_reads_as(tmp_path / "image.tif", np.array([stored]))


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
        images.read_images(tmp_path / "image")
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list


def test_libtiff_does_not_print(tmp_path, capfd):
    data = bytearray(encoded(RGB, "TIFF", compression="tiff_adobe_deflate"))
    data[8:40] = bytes(32)
    (tmp_path / "image.tif").write_bytes(data)
    with pytest.raises(FileError, match="damaged"):
        images.read_images(tmp_path / "image.tif")
    assert capfd.readouterr() == ("", "")


def test_jpeg_with_a_hole_is_refused_and_one_with_padding_is_not(tmp_path):
    data, path = encoded(RGB, "JPEG"), tmp_path / "image.jpg"
    path.write_bytes(data[:-300] + data[-100:])
    with pytest.raises(FileError, match="damaged"):
        read_image(path)
    path.write_bytes(data[:-2] + bytes(64) + data[-2:])
    assert_reads_as(path, np.array(Image.open(io.BytesIO(data))) / 255)


@pytest.mark.parametrize("side", [20_000, 60_000])
@pytest.mark.parametrize("format", ["JPEG", "BMP", "PPM"])
def test_absurd_size_is_refused_from_the_header(tmp_path, format, side):
    def size(width, height):
        if format == "PPM":
            return f"{width} {height}".encode()
        layout = {"JPEG": ">HH", "BMP": "<ii"}[format]
        return struct.pack(layout, *((height, width) if format == "JPEG" else (width, height)))

    path = tmp_path / f"image.{format.lower()}"
    path.write_bytes(encoded(RGB, format).replace(size(40, 24), size(side, side)))
    with pytest.raises(FileError, match="header claims"):
        read_image(path)


def test_too_many_pixels(tmp_path):
    with (tmp_path / "a.pgm").open("wb") as file:
        file.write(b"P5 20000 10000 255\n")
        file.truncate(2**28)  # sparse
    with pytest.raises(FileError, match="too large: 20000x10000 is over 180 million pixels"):
        read_image(tmp_path / "a.pgm")


@pytest.mark.parametrize(
    ("name", "samples", "expected"),
    [
        ("a.png", GREY, GREY),
        ("a.png", RGB, RGB),
        ("a.pgm", GREY, GREY),
        ("a.ppm", RGB, RGB),
        ("a.ppm", GREY, np.dstack(3 * [GREY])),
    ],
)
def test_written_images_open_in_pillow(tmp_path, name, samples, expected):
    image = torch.from_numpy(np.atleast_3d(samples)).permute(2, 0, 1)
    for same in (image, image / 255, image / 255 + 1e-4, image / 255 - 1e-4):
        write_image(tmp_path / name, same)
        np.testing.assert_array_equal(Image.open(tmp_path / name), expected, strict=True)
