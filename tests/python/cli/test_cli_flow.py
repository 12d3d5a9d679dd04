"""`torch-percept flow` as a user meets it. The weights are random, and nothing is downloaded."""

import argparse
import re
import sys
from pathlib import Path
from urllib.error import URLError

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large, raft_small

from support.png import deep_png
from torch_percept import io
from torch_percept._cli import flow, flow_model, main, raft_weights

SCENE = np.random.default_rng(0).integers(0, 256, (130, 140, 3), dtype=np.uint8)
PAIR = ["a.png", "b.png"]
URL = Raft_Large_Weights.DEFAULT.url


class Drift(torch.nn.Module):
    """In RAFT's place: all moves right by a pixel for each grey level that the image gains."""

    def forward(self, first, second, updates):
        shift = ((second - first).mean() * 255 / 2).round()
        return [functional.pad(shift.expand_as(first[:, :1]), (0, 0, 0, 0, 0, 1))] * updates


def save_frame(name, grey, size=(20, 10)):
    Path(name).parent.mkdir(exist_ok=True)
    Image.new("L", size, grey).save(name)


def uniform(x, y=0):
    return torch.tensor([x, y]).float().view(2, 1, 1).repeat(1, 10, 20)


@pytest.fixture(autouse=True)
def _offline_with_a_pair(tmp_path, monkeypatch):
    def offline(*_):
        raise URLError("no route")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.hub, "get_dir", lambda: "hub")
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    save_frame("a.png", 10)
    save_frame("b.png", 14)


@pytest.fixture
def drift(monkeypatch):
    monkeypatch.setattr(flow, "load_raft", lambda _: (Drift(), "drift"))


@pytest.fixture(scope="module")
def small():
    torch.manual_seed(0)
    return raft_small().eval()


@pytest.fixture
def refusal(capfd):
    def run(*arguments, status=1):
        assert main(["flow", *arguments]) == status
        out, err = capfd.readouterr()
        assert (out, err.count("\n")) == ("", 1)
        return err

    return run


def test_the_flow_is_torchvisions(small, device, capfd):
    images = SCENE[:125, :131], SCENE[2:127, 3:134]
    for name, image in zip(PAIR, images, strict=True):
        Image.fromarray(image).save(name)
    torch.save(small.state_dict(), "small.pth")
    options = ["--weights", "small.pth", "--updates", "2", "--device", device]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert main(["flow", "a.png", "-o", "out.flo", "b.png", *options]) == 0
    assert re.match(r"Wrote out.flo \(131x125 pixels, .*\) with raft_small", capfd.readouterr().out)
    padded = np.pad(np.stack(images), [(0, 0), (1, 2), (2, 3), (0, 0)], "edge")
    with torch.no_grad():
        expected = small(*(torch.tensor(padded).permute(0, 3, 1, 2)[:, None] / 127.5 - 1), 2)[-1]
    assert expected.abs().mean() > 0.1
    torch.testing.assert_close(
        io.read_flow("out.flo"), expected[0, :, 1:-2, 2:-3], rtol=0, atol=1e-3
    )


def test_the_large_model_is_fetched_once_and_takes_one_pixel(monkeypatch, capfd):
    calls = []

    def download(url, path, checksum, _):
        calls.append((url, checksum))
        torch.save(raft_large().state_dict(), path)

    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    save_frame("a.png", 10, (1, 1))
    Image.new("RGB", (1, 1), "red").save("b.png")
    assert main(["flow", *PAIR, "--updates", "1", "--format", "npy"]) == 0
    assert np.load("flow.npy").shape == (1, 1, 2)
    assert "with raft_large" in capfd.readouterr().out
    assert raft_weights._download(URL) == Path("hub/checkpoints", Path(URL).name)
    assert calls == [(URL, URL[-12:-4])]


def test_offline_it_says_what_to_download(refusal):
    assert f"download {URL} and name it with --weights, or save it as hub/" in refusal(*PAIR)


def test_without_torchvision(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision.models.optical_flow", None)
    assert "pip install 'torch-percept[flow]'" in refusal(*PAIR)


def test_a_checkpoint_of_a_wrapped_model_in_half(small):
    state = {f"module.{key}": value.half() for key, value in small.state_dict().items()}
    torch.save({"epoch": 3, "model": state}, "checkpoint.pt")
    model, _ = raft_weights.load_raft(Path("checkpoint.pt"))
    assert all(
        value.equal(state[f"module.{key}"].float()) for key, value in model.state_dict().items()
    )


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("module.fnet.conv2.bias", "feature_encoder.conv.bias"),
        ("cnet.layer2.0.norm3.bias", "context_encoder.layer2.0.downsample.1.bias"),
        ("cnet.layer1.1.conv3.bias", "context_encoder.layer1.1.convnormrelu3.0.bias"),
        ("update_block.gru.convq2.bias", "update_block.recurrent_block.convgru2.convq.bias"),
        ("update_block.encoder.convf1.bias", "update_block.motion_encoder.convflow1.0.bias"),
        ("update_block.mask.2.bias", "mask_predictor.conv.bias"),
    ],
)
def test_the_authors_names(theirs, ours):
    assert raft_weights._renamed(theirs) == raft_weights._renamed(ours) == ours


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: {"fc.weight": torch.ones(1)}, "not the weights of RAFT"),
        (lambda _: torch.ones(1), "holds a Tensor"),
        (lambda _: {"args": argparse.Namespace()}, "an object of argparse.Namespace"),
        (lambda state: dict(list(state.items())[:-1]), "conv2.bias is missing"),
        (lambda state: state | {"gamma": torch.ones(1)}, "which has no gamma"),
        (lambda state: state | {"feature_encoder.conv.bias": torch.ones(3)}, "is [3], not [128]"),
        (lambda state: {key: value / 0 for key, value in state.items()}, "is not finite"),
    ],
)
def test_wrong_weights(refusal, small, change, message):
    torch.save(change(small.state_dict()), "w.pth")
    assert message in refusal(*PAIR, "--weights", "w.pth")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["a.png"], 2, "expected two images, one folder"),
        ([".", "a.png"], 2, "expected two images, one folder"),
        (["gone"], 1, "gone: no such file or directory"),
        (["one"], 1, "a flow needs two frames, and it has 1"),
        ([".", "-o", "out.flo"], 2, "frames need a folder"),
        ([".", "--truth", "one"], 1, "no flow is named after an image, such as a.png"),
        ([".", "--truth", "."], 1, "no flow is named after an image"),
        (["a.png", "one/c.png"], 1, "the sizes differ: a.png is 20x10 and one/c.png is 8x6"),
        ([*PAIR, "--truth", "one/c.flo"], 1, "a.png is 20x10 and one/c.flo is 8x6"),
        ([*PAIR, "--truth", "one/c.flo", "-o", "one/c.flo"], 1, "would overwrite an input"),
        ([*PAIR, "-o", "out.jpg"], 2, "expected .png, .flo, .npy, .pfm"),
        ([*PAIR, "-o", "out.flo", "--format", "kitti"], 2, "contradicts --format kitti"),
        ([*PAIR, "--weights", "a.png"], 1, "a.png: truncated, damaged or not a state dict"),
        ([*PAIR, "-o", "one/c.npy", "--occlusion"], 1, "c.occlusion.png would be replaced"),
        ([*PAIR, "--updates", "0"], 2, "expected a positive integer"),
        ([*PAIR, "--max-flow", "nan"], 2, "expected a positive number"),
    ],
)
def test_refusals(refusal, arguments, status, message):
    save_frame("one/c.png", 0, (8, 6))
    save_frame("one/c.occlusion.png", 0)
    io.write_flow("one/c.flo", torch.zeros(2, 6, 8))
    assert message in refusal(*arguments, status=status)


@pytest.mark.usefixtures("drift")
def test_formats_and_the_mask(capfd):
    assert main(["flow", *PAIR, "-o", "out.png", "--format", "kitti", "--occlusion"]) == 0
    assert io.read_flow("out.png").equal(uniform(4))
    assert np.array(Image.open("out.occlusion.png")).tolist() == 10 * [16 * [0] + 4 * [255]]
    assert "Wrote out.occlusion.png (20.0% occluded)." in capfd.readouterr().out
    assert main(["flow", *PAIR, "--max-flow", "8"]) == 0
    assert Image.open("flow.png").getpixel((0, 0)) == (255, 127, 127)


def test_what_a_moving_block_covers_is_occluded(device):
    forward, backward = torch.zeros(2, 2, 10, 20, device=device)
    forward[0, 2:6, 4:9], backward[0, 2:6, 7:12] = 3, -3
    covered = torch.zeros(10, 20, dtype=torch.bool, device=device)
    covered[2:6, 9:12] = True
    assert flow_model.occluded(forward, backward).equal(covered)


@pytest.mark.usefixtures("drift")
def test_score(capfd):
    save_frame("b.png", 110)
    truth = uniform(100)
    truth[:, :5] = torch.nan
    truth[1, 5], truth[1, 6] = 4, 6  # only the second is over 5%
    io.write_flow("truth.png", truth)
    assert main(["flow", *PAIR, "--truth", "truth.png"]) == 0
    assert "error is 2.000 pixels, and 20.00% of 100 known pixels" in capfd.readouterr().out


@pytest.mark.usefixtures("drift")
def test_a_folder_goes_in_order_and_past_bad_files(capfd):
    for number in range(8, 15):
        save_frame(f"frames/f{number}.PNG", number**2)
    for name in ("f11.PNG", "._f8.PNG", "notes.txt", "f8.flow.png", "f9.flo"):
        Path("frames", name).write_text("Some words.")
    for number in (8, 12, 13):
        io.write_flow(f"frames/f{number}.flo", uniform(25))
    assert main(["flow", "frames", "-o", "out", "--format", "flo", "--truth", "frames"]) == 1
    found = {path.name: float(io.read_flow(path)[0].mean()) for path in Path("out").iterdir()}
    assert found == {f"f{number}.flow.flo": 2 * number + 1 for number in (8, 9, 12, 13)}
    out, err = capfd.readouterr()
    assert "Over all pairs, the mean end-point error is 3.333 pixels, and 33.33% of 600" in out
    assert [line.split(" (")[0] for line in err.splitlines()] == [
        "torch-percept: frames/f9.flo: truncated, damaged or not a supported image",
        "torch-percept: frames/f11.PNG: truncated, damaged or not a supported image",
        "torch-percept: 4 of 6 flows were written, with the errors above",
    ]


@pytest.mark.usefixtures("drift")
@pytest.mark.parametrize(
    "stems",
    [
        ["shot_v2.8", "shot_v2.9", "shot_v2.10", "shot_v2.11"],
        ["t1.05", "t1.25", "t1.5", "t2.0"],
        ["1.098", "1.099", "1.100", "2.000"],
        ["10.0.0.9", "10.0.0.10", "10.0.1.1"],
    ],
    ids=lambda stems: stems[0],
)
def test_frames_go_in_order_without_earlier_results(stems):
    for index, stem in enumerate(stems):
        save_frame(f"frames/{stem}.png", 3 * index)
    for stem in ("flow", "flow.occlusion", "1.contours", "1.disparity", "scan.mask"):
        save_frame(f"frames/{stem}.png", 200)
    assert main(["flow", "frames", "-o", "out", "--format", "flo"]) == 0
    found = {path.name: float(io.read_flow(path)[0].mean()) for path in Path("out").iterdir()}
    assert found == {f"{stem}.flow.flo": 3 for stem in stems[:-1]}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.5.png", "1.25.png"], "does frames/1.5.png or frames/1.25.png come first?"),
        (["1.png", "2.png", "2.tif"], "frames/2.png and frames/2.tif stand for the same frame"),
    ],
)
def test_an_order_is_not_guessed(refusal, names, message):
    for name in names:
        save_frame(f"frames/{name}", 0)
    assert message in refusal("frames")


def test_an_earlier_flow_is_no_truth(refusal):
    io.write_flow("a.flow.flo", uniform(4))
    assert "no flow is named after an image" in refusal(".", "--truth", ".")


def test_deep_frames_are_scaled_alike(monkeypatch):
    seen = []

    def estimate(model, first, second, updates):
        seen.extend([first, second])
        return torch.zeros(2, 64, 64)

    monkeypatch.setattr(flow, "load_raft", lambda _: (Drift(), "drift"))
    monkeypatch.setattr(flow_model, "estimate", estimate)
    counts = np.random.default_rng(0).integers(0, 4096, (64, 64), dtype=np.uint16)
    Image.fromarray(counts).save("a.png")
    counts[0, 0] = 4096
    Image.fromarray(counts).save("b.png")
    assert main(["flow", *PAIR]) == main(["flow", "."]) == 0
    first, second, *again = (image.cpu().flatten()[1:] for image in seen)
    assert all(image.equal(first) for image in (second, *again))
    assert (first - torch.tensor(counts.ravel()[1:] / 4095)).abs().max() < 0.005


@pytest.mark.usefixtures("drift")
def test_the_truths_of_other_data_sets(refusal, capfd):
    Path("truth.png").write_bytes(deep_png(np.broadcast_to([0, 32768, 32768 + 320], (10, 20, 3))))
    assert "with --truth-format (kitti, dsec" in refusal(*PAIR, "--truth", "truth.png")
    with h5py.File("a.flo5", "w") as file:  # Spring has four values to a pixel
        file["flow"] = np.tile([[[5, 0], [9, 9]], [[9, 9], [9, 9]]], (10, 20, 1))
    for arguments in (
        [*PAIR, "--truth", "truth.png", "--truth-format", "tartanair"],
        [".", "--truth", "."],
    ):
        assert main(["flow", *arguments]) == 0
        assert "error is 1.000 pixels" in capfd.readouterr().out
        Path("truth.png").unlink(missing_ok=True)


@pytest.mark.usefixtures("drift")
def test_twelve_updates_and_no_memory(refusal, monkeypatch):
    def exhaust(self, first, second, updates):
        assert updates == 12
        first.new_empty(2**58)

    monkeypatch.setattr(Drift, "forward", exhaust)
    assert "a.png: out of memory on cpu for 20x10 pixels" in refusal(*PAIR, "--device", "cpu")
