"""Each data set's files, from samples that were worked out by its own formula."""

from pathlib import Path

import h5py
import numpy as np
import OpenImageIO
import pytest
import torch
from PIL import Image

from support.png import deep_png
from torch_percept import io

NAN = float("nan")
ZERO = 32768
FLOW = np.float32([[[1.5, -2], [NAN, NAN], [600, 0.25]]])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same(found, expected):
    np.testing.assert_array_equal(found.numpy(), np.float32(expected), strict=True)


def flow_of(path, **options):
    return io.read_flow(path, **options).permute(1, 2, 0)


def png(rgb):
    Path("a.png").write_bytes(deep_png(np.array(rgb)))
    return "a.png"


@pytest.mark.parametrize(
    ("format", "rgb", "flow"),
    [
        ("kitti", [(ZERO + 96, ZERO - 128, 255), (7, 7, 0)], [(1.5, -2), (NAN, NAN)]),
        ("dsec", [(ZERO + 192, ZERO - 256, 1), (7, 7, 0)], [(1.5, -2), (NAN, NAN)]),
        ("dsec-submission", [(ZERO + 192, ZERO - 256, 0)], [(1.5, -2)]),
        (
            "tartanair",
            [(mask, ZERO - 128, ZERO + 96) for mask in (0, 1, 10, 100, 200)],
            [*4 * [(1.5, -2)], (NAN, NAN)],
        ),
    ],
)
def test_flow_in_a_png(format, rgb, flow):
    assert_same(flow_of(png([rgb]), format=format), [flow])


def test_virtual_kitti_counts_in_the_size_of_the_image():
    rgb = np.zeros((4, 11, 3), int)
    rgb[0, :2] = (65535, 0, 65535), (39321, 43690, 1)  # 3/5 and 2/3 of the range
    flow = flow_of(png(rgb), format="vkitti")
    assert_same(flow[0, :3], [(10, -3), (2, 1), (NAN, NAN)])


@pytest.mark.parametrize(
    ("rgb", "reason"),
    [
        (np.random.default_rng(0).integers(0, 2**16, (8, 8, 3)), "its blue reaches"),
        ([[(mask, ZERO, ZERO) for mask in (0, 1, 10, 100)]], "its blue reaches 32768"),
        ([[(ZERO, ZERO, mask) for mask in (0, 1, 10, 100)]], "its blue reaches 100"),
        ([[(ZERO, ZERO, 65535)]], "its blue reaches 65535"),
        ([[(ZERO, ZERO, 0)]], "its blue is all 0"),
        (np.broadcast_to([ZERO, ZERO, 1], (480, 640, 3)), "DSEC's size"),
    ],
    ids=["photograph", "tartanair", "tartanair reversed", "vkitti", "submission", "dsec"],
)
def test_a_png_that_may_not_be_kittis_needs_its_format(rgb, reason):
    with pytest.raises(io.FileError, match=rf"{reason}.* format= \(kitti, dsec, .*tartanair\)"):
        io.read_flow(png(rgb))


@pytest.mark.parametrize("flow", [torch.ones(2, 480, 640), torch.full((2, 1, 1), NAN)])
def test_our_own_png_says_that_it_is_kittis(flow):
    io.write_flow("a.png", flow)
    assert_same(io.read_flow("a.png"), flow.numpy())


def test_a_colour_pfm_is_no_flow():
    Path("a.pfm").write_bytes(b"PF\n1 1\n-1\n" + np.array([0.25, 0.5, 0.75], "<f4").tobytes())
    with pytest.raises(io.FileError, match=r"third channel is not 0.* format= \(sceneflow\)"):
        io.read_flow("a.pfm")
    assert_same(flow_of("a.pfm", format="sceneflow"), [[(0.25, 0.5)]])


def test_a_format_that_contradicts_the_file():
    io.write_flow("a.flo", torch.ones(2, 1, 1))
    assert_same(flow_of("a.flo", format="sintel"), [[(1, 1)]])
    with pytest.raises(io.FileError, match=r"not a flow of dsec: it is a \.flo file"):
        io.read_flow("a.flo", format="dsec")


def test_spring():
    for path, name, array in [("a.flo5", "flow", FLOW), ("a.dsp5", "disparity", FLOW[..., 0])]:
        with h5py.File(path, "w") as file:
            file.create_dataset(name, data=array.astype("f2"), compression="gzip")
    assert_same(flow_of("a.flo5"), FLOW)
    assert_same(io.read_disparity("a.dsp5"), FLOW[..., 0])
    with pytest.raises(io.FileError, match=r"no array 'flow', but \['disparity'\]"):
        io.read_flow("a.dsp5")
    Path("a.flo5").write_bytes(Path("a.flo5").read_bytes()[:-20])
    with pytest.raises(io.FileError, match="truncated"):
        io.read_flow("a.flo5")


def test_viper():
    u, v = FLOW.astype("f2").transpose(2, 0, 1)
    np.savez_compressed("a.npz", u=np.nan_to_num(u, nan=np.inf), v=np.nan_to_num(v))
    assert_same(flow_of("a.npz"), FLOW)
    with pytest.raises(io.FileError, match="not a disparity"):
        io.read_disparity("a.npz")
    np.savez("a.npz", flow=FLOW)
    with pytest.raises(io.FileError, match="no array 'u'"):
        io.read_flow("a.npz")


@pytest.mark.parametrize(
    ("format", "rgb", "disparity"),
    [("sintel", (10, 96, 64), 40 + 1.5 + 2**-8), ("foundationstereo", (1, 2, 215), 65.75)],
)
def test_disparity_in_three_bytes(format, rgb, disparity):
    Image.fromarray(np.uint8([[rgb, (0, 0, 0)]])).save("a.png")
    assert_same(io.read_disparity("a.png", format=format), [[disparity, 0]])
    for scale in (None, 4):
        with pytest.raises(io.FileError, match=rf"channels differ.* format= .*{format}"):
            io.read_disparity("a.png", scale=scale)


def test_the_subset_of_scene_flow_is_negated():
    io.write_disparity("a.pfm", torch.tensor([[-1.5, NAN]]))
    assert_same(io.read_disparity("a.pfm", format="sceneflow-subset"), [[1.5, NAN]])


@pytest.mark.parametrize("maxval", [1, 63, 100, 254, 256, 1000, 4095, 40000, 65534])
@pytest.mark.parametrize("magic", ["P2", "P5"])
def test_a_maxval_does_not_change_a_disparity(magic, maxval):
    levels = np.arange(1, maxval + 1, dtype=">u2" if maxval > 255 else "u1")
    body = levels.tobytes() if magic == "P5" else " ".join(map(str, levels)).encode() + b"\n"
    Path("a.pgm").write_bytes(f"{magic}\n# 7\n{maxval} 1\n{maxval}\n".encode() + body)
    assert_same(io.read_disparity("a.pgm", scale=16), [levels / 16])
    with pytest.raises(io.FileError, match="needs its scale"):
        io.read_disparity("a.pgm")


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_nor_do_the_bits_of_a_tiff(bits):
    levels = np.arange(1, 2**bits)
    image = OpenImageIO.ImageBuf(np.uint16(np.rint(levels / levels[-1] * 65535))[None, :, None])
    image.specmod().attribute("oiio:BitsPerSample", bits)
    assert image.write("a.tif", "uint16")
    assert_same(io.read_disparity("a.tif", scale=16), [levels / 16])


def test_a_png_is_written_by_conda_s_python(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)  # it is built for an old glibc
    io.write_image("a.png", torch.ones(1, 2, 3))
    assert np.asarray(Image.open("a.png")).tolist() == [[255] * 3] * 2
