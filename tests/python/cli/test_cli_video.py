"""`torch-percept flow` on encoded videos. OpenCV plays what it writes."""

import os
import resource
import signal
import sys
import wave
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from torch_percept import io
from torch_percept._cli import flow, main

NOISE = np.random.default_rng(0).integers(0, 256, (40, 32, 48, 3), dtype=np.uint8)


class Drift(torch.nn.Module):
    """In RAFT's place: all moves right by a pixel for each grey level that the image gains."""

    def __init__(self):
        super().__init__()
        self.watch = lambda first: None

    def forward(self, first, second, updates):
        self.watch(first)
        shift = ((second - first).mean() * 255 / 2).round()
        return [torch.stack([shift, 0 * shift]).view(1, 2, 1, 1).expand(1, 2, *first.shape[2:])]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    drift = Drift()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(flow, "load_raft", lambda _: (drift, "drift"))
    monkeypatch.setattr(flow.tp, "accelerate", lambda model: model)
    return drift


def greys(*levels, size=(32, 48)):
    return [np.full((*size, 3), level, np.uint8) for level in levels]


def encode(name, frames, codec="png", pixels="rgb24", rate=30, times=None, setup=None, **muxer):
    with av.open(f"file:{name}", "w", container_options=muxer) as container:
        stream = container.add_stream(codec, rate)
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt = frames[0].shape[:2], pixels
        if times:
            stream.time_base = encoder.time_base = Fraction(1, 1000)
        if setup:
            setup(stream)
        for index, samples in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(samples, "rgb24" if samples.ndim == 3 else pixels)
            if times:
                frame.pts, frame.time_base = times[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def play(name):
    """The pictures as RGB, their milliseconds, and the frame rate."""
    player, pictures, times = cv2.VideoCapture(name), [], []
    while (picture := player.read()[1]) is not None:
        pictures.append(picture[..., ::-1].astype(int))
        times.append(player.get(cv2.CAP_PROP_POS_MSEC))
    return pictures, times, player.get(cv2.CAP_PROP_FPS)


def assert_shows(pictures, shifts, rim):
    """Middlebury's wheel goes from white to red for a motion to the right."""
    expected = [[255, *2 * [255 * (1 - s / rim)]] if s <= rim else [191, 0, 0] for s in shifts]
    np.testing.assert_allclose([each.mean((0, 1)) for each in pictures], expected, atol=4)


def first_inputs(model, name, size):
    """What the model is given of each frame but the last, without its padding."""
    seen, (top, left) = [], ((128 - side) // 2 for side in size)
    model.watch = lambda first: seen.append(first[0].permute(1, 2, 0).cpu().numpy())
    assert main(["flow", name, "--format", "flo"]) == 0
    return [(each[top : top + size[0], left : left + size[1]] + 1) * 127.5 for each in seen]


@pytest.mark.parametrize("extension", [".mp4", ".mov", ".mkv", ".WEBM"])
def test_one_scale_and_the_same_rate(extension, capfd):
    encode("in.mov", greys(0, 2, 10, 14, 14), rate=Fraction(30000, 1001))
    assert main(["flow", "in.mov", "-o", f"out{extension}"]) == 0
    pictures, times, rate = play(f"out{extension}")
    assert_shows(pictures, [2, 8, 4, 0], rim=8)
    np.testing.assert_allclose(times, np.arange(4) * 1001 / 30, atol=0.5)
    assert rate == pytest.approx(29.97, abs=0.01)
    out, err = capfd.readouterr()
    assert (err, out.count("\n")) == ("", 2)
    assert "(4 flows of 48x32 pixels" in out and "rim is at 8.0 pixels.\n" in out


def test_the_default_is_what_browsers_play():
    name = os.fsdecode(b"take:%d \xff")
    encode(f"{name}.mov", greys(0, 4, 8, size=(31, 45)))
    assert main(["flow", f"{name}.mov"]) == 0
    os.rename(f"{name}.flow.mp4", "out.mp4")
    with av.open("out.mp4") as container:
        [stream] = container.streams
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert (codec.colorspace, codec.color_primaries, codec.color_trc) == (1, 1, 1)
        assert (codec.height, codec.width) == (32, 46)
        assert stream.duration * stream.time_base == Fraction(2, 30)
    contents = Path("out.mp4").read_bytes()
    assert contents.index(b"moov") < contents.index(b"mdat")


def test_a_long_clip_is_sampled_and_no_pair_is_done_twice(model, capfd):
    shifts = [9, *20 * [1], *19 * [4]]  # the first lies before the first sample
    encode("in.mov", greys(*np.cumsum([0, *shifts])))
    calls = []
    model.watch = calls.append
    assert main(["flow", "in.mov"]) == 0
    assert_shows(play("in.flow.mp4")[0], shifts, rim=4)
    assert len(calls) == len(shifts)
    assert "Longer flows are darker; --max-flow 9 " in capfd.readouterr().out
    assert main(["flow", "in.mov", "--max-flow", "9"]) == 0
    assert_shows(play("in.flow.mp4")[0], shifts, rim=9)


def test_a_tag_that_is_not_utf8():
    encode("in.avi", greys(10, 12, 16), setup=lambda stream: stream.metadata.update(title="caf?"))
    stored = Path("in.avi").read_bytes()
    assert b"caf?" in stored
    Path("in.avi").write_bytes(stored.replace(b"caf?", "café".encode("latin-1")))
    assert main(["flow", "in.avi", "-o", "out.mp4"]) == 0
    assert len(play("out.mp4")[0]) == 2


def test_a_variable_rate_and_wide_pixels_are_kept():
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(90)

    times = [500, 533, 550, 700, 1900, 1933]
    encode("in.mp4", greys(*range(6)), "libx264", "yuv420p", times=times, setup=setup)
    assert main(["flow", "in.mp4"]) == 0
    np.testing.assert_allclose(play("in.flow.mp4")[1], [0, 33, 50, 200, 1400], atol=0.01)
    with av.open("in.flow.mp4") as container:
        assert container.streams[0].sample_aspect_ratio == Fraction(3, 4)
        assert 1.4e6 < container.duration < 1.8e6


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_phones_frames_are_upright(model, turns, is_mirrored):
    encode("in.mov", NOISE[:2], setup=lambda s: s.set_display_rotation(90 * turns, is_mirrored))
    expected = np.rot90(NOISE[0], turns)[:, :: -1 if is_mirrored else 1]
    if not is_mirrored:
        assert np.array_equal(play("in.mov")[0][0], expected)
    [seen] = first_inputs(model, "in.mov", expected.shape[:2])
    np.testing.assert_allclose(seen, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("ten-bit.mp4", "libx264", "yuv420p10le"),
        ("no-times.h264", "libx264", "yuv420p"),
        ("late-start.mpg", "mpeg2video", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.gif", "gif", "gray"),
    ],
)
def test_kinds_of_video(model, name, codec, pixels):
    encode(name, greys(30, 80, 130, 230), codec, pixels, rate=25)
    levels = [each.mean() for each in first_inputs(model, name, (32, 48))]
    np.testing.assert_allclose(levels, [30, 80, 130], atol=3)
    assert main(["flow", name, "-o", "out.mp4"]) == 0
    np.testing.assert_allclose(play("out.mp4")[1], [0, 40, 80], atol=0.01)


def test_counts_in_sixteen_bits_are_stretched(model):
    counts = np.random.default_rng(0).integers(0, 1024, (32, 48), dtype=np.uint16)
    encode("in.mkv", [counts, counts], "ffv1", "gray16le")
    [seen] = first_inputs(model, "in.mkv", counts.shape)
    np.testing.assert_allclose(seen[..., 0], counts * (255 / 1023), atol=1.5)


def test_recordings_that_are_joined_go_on_in_time_and_size():
    for name, size in (("a.ts", (32, 48)), ("b.ts", (64, 96))):
        encode(name, greys(0, 4, 8, size=size), "libx264", "yuv420p", rate=25)
    Path("in.ts").write_bytes(Path("a.ts").read_bytes() + Path("b.ts").read_bytes())
    assert main(["flow", "in.ts"]) == 0
    np.testing.assert_allclose(play("in.flow.mp4")[1], 40 * np.arange(5), atol=0.01)


def test_a_clip_that_was_trimmed_between_keyframes():
    encode("whole.mp4", greys(*range(0, 200, 20)), "libx264", "yuv420p", rate=10)
    with av.open("whole.mp4") as whole, av.open("in.mp4", "w") as trimmed:
        stream = trimmed.add_stream_from_template(whole.streams[0])
        for packet in filter(lambda packet: packet.size, whole.demux()):
            skipped = int(Fraction(6, 10) / packet.time_base)
            packet.pts, packet.dts = packet.pts - skipped, packet.dts - skipped
            packet.stream = stream
            trimmed.mux(packet)
    assert main(["flow", "in.mp4"]) == 0
    assert len(play("in.flow.mp4")[0]) == 3


def test_times_out_of_order_do_not_slow_it_down():
    encode("in.avi", [np.roll(NOISE[0], i, 1) for i in range(30)], "libx264", "yuv420p", rate=25)
    assert main(["flow", "in.avi"]) == 0
    np.testing.assert_allclose(play("in.flow.mp4")[1], 40 * np.arange(29), atol=161)


def test_longer_sound_is_no_damage():
    with av.open("in.mkv", "w") as container:
        video, audio = container.add_stream("ffv1", 25), container.add_stream("pcm_s16le", 8000)
        video.codec_context.height, video.codec_context.width = 32, 48
        for samples in greys(0, 4, 8):
            container.mux(video.encode(av.VideoFrame.from_ndarray(samples, "rgb24")))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 32000), np.int16), "s16", "stereo")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux([*audio.encode(silence), *audio.encode(), *video.encode()])
    assert main(["flow", "in.mkv"]) == 0
    assert len(play("in.flow.mp4")[0]) == 2


def test_a_video_to_a_folder():
    encode("in.v2.mov", greys(0, 2, 10))
    assert main(["flow", "in.v2.mov", "-o", "out", "--format", "flo"]) == 0
    assert main(["flow", "in.v2.mov", "-o", "out"]) == 0
    stems = ["out/in.v2_000000.flow", "out/in.v2_000001.flow"]
    assert len(os.listdir("out")) == 4
    assert [float(io.read_flow(f"{stem}.flo")[0].mean()) for stem in stems] == [2, 8]
    assert_shows([np.array(Image.open(f"{stem}.png")) for stem in stems], [2, 8], rim=8)


def test_a_folder_to_a_video_with_masks_and_bad_frames(capfd):
    Path("frames").mkdir()
    frames = greys(0, 8, 16, 16, 16, 20) + greys(0, 0, size=(8, 8))
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(f"frames/{index + 8}.png")
    Path("frames/11.png").write_text("Some words.")
    assert main(["flow", "frames", "-o", "out.mp4", "--fps", "10", "--occlusion"]) == 1
    assert [line.split(": ")[1] for line in capfd.readouterr().err.splitlines()] == [
        "frames/11.png",
        "the sizes differ",
        "frames/14.png",
        "3 of 7 flows were written, with the errors above",
    ]
    pictures, times, _ = play("out.mp4")
    assert_shows(pictures, [8, 8, 4], rim=8)
    assert times == pytest.approx([0, 100, 400])
    masks = play("out.occlusion.mp4")[0]
    assert [(mask > 128).mean() for mask in masks] == pytest.approx([8 / 48, 8 / 48, 4 / 48])


@pytest.mark.parametrize(
    ("name", "muxer"), [("in.mp4", {"movflags": "faststart"}), ("in.mkv", {}), ("in.ts", {})]
)
def test_what_a_cut_off_file_holds_is_used(name, muxer, capfd):
    encode(name, NOISE, "libx264", "yuv420p", rate=10, **muxer)
    contents = Path(name).read_bytes()
    Path(name).write_bytes(contents[: len(contents) * 6 // 10])
    assert main(["flow", name]) == 1
    damage, _ = capfd.readouterr().err.splitlines()
    count = len(play("in.flow.mp4")[0])
    assert 10 < count < 30
    assert f"{name}: cut off or damaged after {count + 1} frames" in damage


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("one.mov", 1, "one.mov: a flow needs two frames, and it has 1"),
        ("no-index.mov", 1, "no-index.mov: truncated, damaged or not a supported video"),
        ("empty.mp4", 1, "empty.mp4: the file is empty"),
        ("sound.wav", 1, "sound.wav: it holds no video"),
        ("notes.txt", 1, "notes.txt: it holds no video"),
        ("gone.mp4", 1, "gone.mp4: no such file or directory"),
        ("in.mov -o in.mov", 1, "would overwrite an input"),
        ("in.mov -o link.mp4", 1, "would overwrite an input"),
        ("link.occlusion.mov -o link.mov --occlusion", 1, "would overwrite an input"),
        ("in.mov -o gone/out.mp4", 1, "does not exist"),
        ("in.mov -o out.avi", 2, "or a video (.mp4, .mov, .mkv, .webm)"),
        ("in.mov -o out.mp4 --format flo", 2, "contradicts --format flo"),
        ("in.mov --truth .", 2, "--truth needs images"),
        ("in.mov -o out.mp4 --fps 10", 2, "--fps is for a video that is made from a folder"),
        (". --fps 10", 2, "--fps is for a video that is made from a folder"),
        (". -o out.mp4 --fps 1/0", 2, "expected a rate"),
    ],
)
def test_refusals(arguments, status, message, capfd):
    encode("in.mov", greys(0, 1))
    encode("one.mov", greys(0))
    Path("no-index.mov").write_bytes(Path("in.mov").read_bytes().partition(b"moov")[0])
    Path("empty.mp4").touch()
    Path("notes.txt").write_text(900 * "Some words.\n")
    os.symlink("in.mov", "link.mp4")
    os.symlink("in.mov", "link.occlusion.mov")
    with wave.open("sound.wav", "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["flow", *arguments.split()]) == status
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_without_pyav(monkeypatch, capfd):
    encode("in.mov", greys(0, 1))
    monkeypatch.setitem(sys.modules, "av", None)
    assert main(["flow", "in.mov"]) == 1
    assert "this needs av: pip install 'torch-percept[flow]'" in capfd.readouterr().err


@pytest.mark.parametrize("calls", [1, 35])
def test_ctrl_c_leaves_the_old_file(model, calls):
    encode("in.mov", NOISE)
    Path("in.flow.mp4").write_text("old")
    listings = []

    def interrupt(_):
        listings.append(sorted(os.listdir()))  # all that a kill would leave
        if len(listings) == calls:
            signal.raise_signal(signal.SIGINT)

    model.watch = interrupt
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    assert main(["flow", "in.mov"]) == 130
    assert listings[-1] == sorted(os.listdir()) == ["in.flow.mp4", "in.mov"]
    assert Path("in.flow.mp4").read_text() == "old"


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
@pytest.mark.parametrize("share", [0.01, 0.99])
def test_a_full_disk_leaves_the_old_file(name, share, capsys):
    encode("in.mov", NOISE)
    assert main(["flow", "in.mov", "-o", name]) == 0
    old, limits = Path(name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(len(old) * share), limits[1]))
    try:
        status = main(["flow", "in.mov", "-o", name])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert capsys.readouterr().err == f"torch-percept: {name}: cannot write: file too large\n"
    assert (sorted(os.listdir()), Path(name).read_bytes()) == (["in.mov", name], old)


def test_memory_does_not_grow(model):
    encode("in.mp4", 500 * greys(0, size=(128, 160)), "libx264", "yuv420p")
    pages = []
    model.watch = lambda _: pages.append(int(Path("/proc/self/statm").read_text().split()[1]))
    assert main(["flow", "in.mp4"]) == 0
    # Keeping 300 frames would take 9 MB as they are decoded, and their flows 49.
    assert (max(pages[400:]) - max(pages[:200])) * resource.getpagesize() < 4e6
