"""Writing pictures as a video that ordinary players open."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from torch_percept.io._extras import require
from torch_percept.io._files import real_path, replacing, writing

from .clips import Playback
from .errors import CommandError

# Qualities at which the loss is hard to see, and speeds that keep up with a GPU's flows.
# With B-frames, MP4 would get a wrong duration at a variable rate.
_H264 = "libx264", {"crf": "18", "preset": "veryfast", "bf": "0"}
_VP9 = "libvpx-vp9", {"crf": "24", "b": "0", "cpu-used": "5", "row-mt": "1"}
_INDEX_FIRST = {"movflags": "+faststart"}  # so that a browser plays it while it loads
_FORMATS = {
    ".mp4": ("mp4", _INDEX_FIRST, _H264),
    ".mov": ("mov", _INDEX_FIRST, _H264),
    ".mkv": ("matroska", {}, _H264),
    ".webm": ("webm", {}, _VP9),
}
# Without these tags, players guess the colours from the size.
_COLOURS = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709"}

EXTENSIONS = tuple(_FORMATS)


class VideoWriter:
    """Encodes into a file without a name, so that nothing is left if `commit` is not reached."""

    def __init__(self, path: Path, playback: Playback) -> None:
        self._av, self._playback, self.path = require("av", "flow"), playback, path
        self._size: tuple[int, int] | None = None
        format, muxer_options, (codec, options) = _FORMATS[path.suffix.lower()]
        if codec not in self._av.codecs_available:
            raise CommandError(f"{path}: this build of PyAV has no {codec} to encode it with")
        with self._writing():
            self._file = tempfile.TemporaryFile(dir=real_path(path).parent)  # noqa: SIM115
            # By a path, since FFmpeg opens the file a second time to move its index.
            self._container = self._av.open(
                f"/dev/fd/{self._file.fileno()}", "w", format, container_options=muxer_options
            )
            self._stream = self._container.add_stream(codec, playback.rate, options | _COLOURS)
        self._encoder = self._stream.codec_context
        self._encoder.pix_fmt = "yuv420p"
        self._stream.time_base = self._encoder.time_base = playback.tick
        self._encoder.sample_aspect_ratio = playback.pixel_aspect
        self._encoder.thread_type = "AUTO"

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        with self._file, suppress(self._av.FFmpegError):
            self._container.close()

    def check(self, name: Path, image: Tensor) -> None:
        """Refuses an image of another size than the pictures so far."""
        if self._size not in (None, image.shape[-2:]):
            raise CommandError(f"{name}: its size is not that of the first frame of {self.path}")

    def add(self, picture: Tensor, ticks: int) -> None:
        """`picture` is uint8 [3, H, W]."""
        _, height, width = picture.shape
        # Players need colour at half the resolution, and that needs even sides.
        margins = (0, height % 2), (0, width % 2), (0, 0)
        samples = np.pad(picture.permute(1, 2, 0).numpy(), margins, "edge")
        if self._size is None:
            self._size = height, width
            self._encoder.height, self._encoder.width = samples.shape[:2]
        with self._writing():
            frame = self._av.VideoFrame.from_ndarray(samples, "rgb24").reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            frame.pts, frame.time_base = ticks, self._playback.tick
            self._encode(frame)

    def commit(self) -> None:
        with self._writing():
            self._encode(None)
            self._container.close()
            with replacing(self.path) as file:
                self._file.seek(0)
                shutil.copyfileobj(self._file, file)

    def _encode(self, frame: Any) -> None:
        self._container.mux(self._stream.encode(frame))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with writing(self.path):
            try:
                yield
            except self._av.FFmpegError as error:
                raise OSError(error.errno, error.strerror) from error
