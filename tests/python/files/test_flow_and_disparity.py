"""Flow and disparity files, against bytes laid out as each format's own code lays them out."""

import io as memory
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from torchvision.io import decode_png, read_file
from torchvision.utils import flow_to_image

from torch_percept import io

NAN, INF = float("nan"), float("inf")
DISPARITY = torch.tensor([[0.25, 1.5, 3], [10.25, NAN, 40]])
FLOW = torch.stack([DISPARITY, -2 * DISPARITY])
PAIRS = FLOW.permute(1, 2, 0).numpy()
BOTTOM_UP = [10.25, INF, 40, 0.25, 1.5, 3]
FLO = b"PIEH" + struct.pack("<ii", 3, 2) + np.nan_to_num(PAIRS, nan=1e10).astype("<f4").tobytes()
PFM = b"Pf\n3 2\n-1.0\n" + struct.pack("<6f", *BOTTOM_UP)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def saved(data):
    Path("file").write_bytes(data)
    return "file"


def npy(array):
    np.save(file := memory.BytesIO(), array)
    return file.getvalue()


def png(array):
    Image.fromarray(array).save(file := memory.BytesIO(), "PNG")
    return file.getvalue()


def test_flo():
    io.write_flow("a.FLO", FLOW)
    assert Path("a.FLO").read_bytes() == FLO
    assert_same(io.read_flow(saved(FLO)), FLOW)


def test_kitti_flow():
    io.write_flow("a.png", FLOW)
    stored = decode_png(read_file("a.png")).int()
    assert stored[:, 0, 1].tolist() == [32768 + 96, 32768 - 192, 1]
    assert stored[:, 1, 1].tolist() == [0, 0, 0]
    assert_same(io.read_flow("a.png"), FLOW)


def test_scene_flows_pfm():
    body = np.dstack([PAIRS, np.zeros((2, 3))])[::-1].astype("<f4").tobytes()
    assert_same(io.read_flow(saved(b"PF\n3 2\n-1.000000\n" + body)), FLOW)


def test_pfm_is_little_endian_and_bottom_up():
    io.write_disparity("a.pfm", DISPARITY)
    assert Path("a.pfm").read_bytes() == PFM


@pytest.mark.parametrize(
    ("header", "order"),
    [
        (b"Pf\n3 2\n-1\n", "<"),
        (b"Pf\n3 2\n1.000000\n", ">"),
        (b"Pf\n3 2\n-0.003922\n", "<"),  # only the sign counts
        (b"Pf\r\n3 2\r\n-1.0\r\n", "<"),
        (b"Pf\n# a note\n3\n2 \n-1e0 \n", "<"),
    ],
)
def test_pfm_headers(header, order):
    assert_same(io.read_disparity(saved(header + struct.pack(f"{order}6f", *BOTTOM_UP))), DISPARITY)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_pfm_with_a_newline_at_its_end(end):
    assert_same(io.read_disparity(saved(PFM + end)), DISPARITY)


def test_kitti_disparity():
    io.write_disparity("a.png", torch.tensor([[0, 1.5, NAN, 255.99]]))
    assert np.array(Image.open("a.png")).tolist() == [[1, 384, 0, 65533]]
    assert_same(io.read_disparity(saved(png(np.uint16([[384, 0]])))), torch.tensor([[1.5, NAN]]))


@pytest.mark.parametrize("name", ["a.png", "a.pgm"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_scaled_middlebury(name, mode):
    io.write_disparity(name, DISPARITY, scale=4)
    assert np.array(Image.open(name)).tolist() == [[1, 6, 12], [41, 0, 160]]
    Image.open(name).convert(mode).save("b.png")
    assert_same(io.read_disparity("b.png", scale=4), DISPARITY)


def test_float_tiff_disparity():
    tifffile.imwrite("a.tif", -DISPARITY.numpy())
    assert_same(io.read_disparity("a.tif"), -DISPARITY)


@pytest.mark.parametrize(
    "array",
    [PAIRS, FLOW.numpy(), FLOW[None].numpy(), PAIRS.astype(">f8", order="F"), PAIRS.astype("f2")],
)
def test_npy_as_people_save_it(array):
    assert_same(io.read_flow(saved(npy(array))), FLOW)


@pytest.mark.parametrize("shape", [(2, 3), (1, 2, 3), (2, 3, 1), (1, 1, 2, 3)])
def test_npy_disparity(shape):
    assert_same(io.read_disparity(saved(npy(DISPARITY.view(shape).numpy()))), DISPARITY)


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 7), (2, 5), (9, 2), (13, 17)])
def test_round_trips(device, size):
    flow = (torch.randint(1, 2**14, (2, *size[::-1]), device=device) / 64).mT.requires_grad_()
    for extension in ("flo", "png", "pfm", "npy"):
        io.write_flow(f"a.{extension}", -flow)
        assert_same(io.read_flow(f"a.{extension}"), -flow.cpu())
    for extension in ("png", "pfm", "npy"):
        io.write_disparity(f"b.{extension}", flow[0].double())
        assert_same(io.read_disparity(f"b.{extension}"), flow[0].cpu())
    assert (np.load("a.npy").shape, np.load("b.npy").shape) == ((*size, 2), size)


@pytest.mark.parametrize(
    ("read", "data", "message"),
    [
        (io.read_flow, b"", "the file is empty"),
        (io.read_flow, b"Some words.", "not a supported image"),
        (io.read_disparity, PFM + b"\n\n\n\n", "damaged"),
        (io.read_flow, FLO[:9], "truncated"),
        (io.read_flow, FLO[:-1], "truncated: 3x2 pixels take 48 bytes, and it has 47"),
        (io.read_flow, FLO + b"\0", "damaged"),
        (io.read_flow, b"PIEH" + struct.pack("<ii", -3, -2) + FLO[12:], "its size is -3x-2"),
        (io.read_flow, b"PIEH" + struct.pack("<ii", 2**30, 2**30), "too large"),
        (io.read_flow, struct.pack(">fii", 202021.25, 3, 2), "big-endian"),
        (io.read_flow, PFM, "one channel"),
        (io.read_flow, png(np.zeros((2, 3, 3), np.uint8)), "8-bit colour"),
        (io.read_flow, png(np.zeros((2, 3), np.uint16)), "16-bit grey"),
        (io.read_flow, npy(DISPARITY.numpy()), r"shape \[2, 3\]"),
        (io.read_flow, npy(PAIRS)[:-4], "truncated"),
        (
            io.read_flow,
            npy(PAIRS).replace(b"(2, 3, 2), }      ", b"(2, 3000000, 2), }"),
            "truncated",
        ),
        (io.read_flow, npy(np.array([{}])), "not plain numbers"),
        (io.read_disparity, npy(np.ones((2, 3), complex)), "not real numbers"),
        (io.read_disparity, npy(np.ones((0, 3))), "its size is 3x0"),
        (io.read_disparity, PFM[:7], "PFM header"),
        (io.read_disparity, PFM[:-4], "truncated"),
        (io.read_disparity, FLO, "optical flow"),
        (io.read_disparity, png(np.ones((2, 3), np.uint8)), "needs its scale"),
        (io.read_disparity, png(np.uint8([[[1, 2, 3]]])), "coloured picture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(read, data, message):
    with pytest.raises(io.FileError, match=f"^file: .*{message}.*$"):
        read(saved(data))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: io.write_flow("a.png", 10 * FLOW), io.FileError, "less than 512 .* reaches 800"),
        (lambda: io.write_disparity("a.png", -DISPARITY), io.FileError, "has -40 to -0.25"),
        (lambda: io.write_disparity("a.png", DISPARITY, scale=8), io.FileError, "0 to 31.875"),
        (lambda: io.write_flow("gone/a.flo", FLOW), io.FileError, "cannot write"),
        (lambda: io.write_flow("a.jpg", FLOW), ValueError, "unknown output format"),
        (lambda: io.write_flow("a.flo", FLOW[None]), ValueError, r"flow must be \[2, H, W\]"),
        (lambda: io.write_flow("a.flo", PAIRS), TypeError, "flow must be a tensor"),
        (lambda: io.write_image("a.png", torch.ones(2, 2).int()), TypeError, "int32"),
        (lambda: io.write_image("a.png", 255 * torch.eye(2)), io.FileError, "has 0 to 255"),
        (lambda: io.write_image("a.png", torch.eye(2) - 0.5), io.FileError, "has -0.5 to 0.5"),
        (lambda: io.write_image("a.png", DISPARITY / 40), io.FileError, "has NaN"),
        (lambda: io.write_image("a.pgm", torch.rand(3, 2, 2)), io.FileError, "has colours"),
        (lambda: io.read_flow("a.png", format="KITTI2"), ValueError, "one of .*kitti, dsec"),
        (lambda: io.read_disparity("a.png", scale=0), ValueError, "scale must be positive"),
        (lambda: io.read_image("a.png", background=255), ValueError, "background"),
        (lambda: io.flow_to_image(FLOW, max_flow=0), ValueError, "max_flow"),
        (lambda: io.disparity_to_image(DISPARITY, low=2, high=1), ValueError, "below high"),
    ],
)
def test_bad_call_writes_nothing(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not list(Path().iterdir())


def test_the_wheel_is_middleburys(device):
    flow = 10 * torch.randn(2, 30, 40)
    assert (io.flow_to_image(flow.to(device)).int() - flow_to_image(flow)).abs().max() <= 1
    shown = io.flow_to_image(torch.tensor([[[0, 1, 2, NAN]], [[0.0, 0, 0, 0]]]), max_flow=1)
    assert shown[:, 0].T.tolist() == [[255, 255, 255], [255, 0, 0], [191, 0, 0], [0, 0, 0]]
    assert (io.flow_to_image(torch.zeros(2, 3, 3)) == 255).all()


def test_disparity_is_brighter_where_nearer():
    io.write_image("a.png", io.disparity_to_image(torch.tensor([[NAN, -9, 0, 3, 20, 40]]), low=-9))
    image = Image.open("a.png")
    assert (image.format, image.mode, image.size) == ("PNG", "RGB", (6, 1))
    assert (np.diff(np.array(image.convert("L"), int).ravel()) > 0).all()
