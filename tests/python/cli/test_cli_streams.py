"""The command where its files or its standard streams cannot be written."""

import os
import resource
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from torch_percept._cli import main


@pytest.fixture(autouse=True)
def _folder_with_an_image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(90, 100), dtype="u1")).save(
        "a.png"
    )


def run(*arguments, **options):
    command = [sys.executable, "-m", "torch_percept", *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **options)


@pytest.mark.parametrize("name", ["out.png", "out.pgm", "out.npy"])
def test_a_short_last_write_keeps_the_old_file(tmp_path, name, capsys):
    command = ["contours", "a.png", "--fast", "-o", name]
    assert main(command) == 0
    old, limits = (tmp_path / name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) - 10, limits[1]))
    try:
        status = main(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert f"{name}: cannot write" in capsys.readouterr().err
    assert sorted(os.listdir()) == ["a.png", name]
    assert (tmp_path / name).read_bytes() == old


def test_nobody_reads_the_output():
    reader, writer = os.pipe()
    os.close(reader)
    result = run("info", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_output_is_full():
    with open("/dev/full", "wb") as full:
        result = run("info", stdout=full)
    assert result.returncode == 1
    assert (
        result.stderr == "torch-percept: cannot write to standard output: no space left on device\n"
    )


def test_both_streams_are_closed():
    result = run("contours", "a.png", "--fast", preexec_fn=lambda: os.closerange(1, 3))
    assert result.returncode == 0
    assert Image.open("a.contours.png").size == (100, 90)


def test_the_rest_are_done_when_standard_error_is_full(tmp_path):
    (tmp_path / "bad.png").touch()
    command = [sys.executable, "-m", "torch_percept", "contours", "bad.png", "a.png", "--fast"]
    with open("/dev/full", "wb") as full:
        assert subprocess.run(command, stderr=full, check=False).returncode == 1
    assert Image.open("a.contours.png").size == (100, 90)
