"""Reading a video's frames one at a time, upright and with their times."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from torch_percept.io import FileError
from torch_percept.io._codecs import Picture
from torch_percept.io._extras import require
from torch_percept.io._files import Refusal, cause, check_size, reading

from .clips import DEFAULT_RATE, Playback, Shot
from .images import Frame

# By which an intact file may end before its recorded duration: a last frame may have no length.
_SLACK_SECONDS = 0.5
# Up to here the samples fill their range, and 8 bits of them are all that RAFT was trained on.
_CONSUMER_BITS = 12


class _Orientation(NamedTuple):
    """How stored pixels are turned and mirrored for display."""

    is_transposed: bool = False
    x_step: int = 1
    y_step: int = 1

    @staticmethod
    def of(frame: Any) -> "_Orientation":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return _Orientation()
        # It shows the stored (x, y) at (a x + c y, b x + d y).
        (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
        is_transposed = abs(b) > abs(a)
        x, y = (c, b) if is_transposed else (a, d)
        return _Orientation(is_transposed, -1 if x < 0 else 1, -1 if y < 0 else 1)

    def upright(self, samples: NDArray[Any]) -> NDArray[Any]:
        samples = samples.swapaxes(0, 1) if self.is_transposed else samples
        return np.ascontiguousarray(samples[:: self.y_step, :: self.x_step])


class Video:
    """A clip. Where the file is damaged or cut off, a last shot raises that when it is read."""

    def __init__(self, path: Path) -> None:
        self._av, self._path, self.files = require("av", "flow"), path, [path]
        with reading(path):  # names a file that is empty or unreadable as for images
            pass
        try:
            with self._opened() as (container, stream):
                check_size(stream.codec_context.width, stream.codec_context.height)
                self._count, self._is_cut_off = self._survey(container, stream)
                rate = stream.average_rate or stream.guessed_rate or DEFAULT_RATE
                tick, aspect = stream.time_base, stream.sample_aspect_ratio or Fraction(1)
            first = next(self._frames())
        except Refusal as error:
            raise FileError(f"{path}: {error}") from error
        except (self._av.FFmpegError, StopIteration) as error:
            raise FileError(f"{path}: truncated, damaged or not a supported video") from error
        self._orientation = _Orientation.of(first)
        # Recorded calls and broadcasts change their size, and players scale them.
        self._size = {"width": first.width, "height": first.height}
        aspect = 1 / aspect if self._orientation.is_transposed else aspect
        self.playback = Playback(rate, tick, aspect)

    def __len__(self) -> int:
        """By its packets, each of which is a frame in nearly all files."""
        return self._count

    def __iter__(self) -> Iterator[Shot]:
        period = max(1, round(1 / (self.playback.rate * self.playback.tick)))
        count, ticks, origin = 0, -period, None
        try:
            for frame in self._frames():
                origin = frame.pts if origin is None else origin
                # Times are missing in raw streams, out of order in AVI, and reset in joined files.
                is_timed = frame.pts is not None and frame.pts - origin > ticks
                ticks = frame.pts - origin if is_timed else ticks + period
                name = self._path.with_name(f"{self._path.stem}_{count:06}.png")
                yield Shot(name, ticks, partial(self._read, frame, count))
                count += 1
            if self._is_cut_off:
                raise Refusal("it is shorter than it says")
        except (Refusal, self._av.FFmpegError) as error:
            message = f"{self._path}: cut off or damaged after {count} frames ({cause(error)})"
            yield Shot(self._path, ticks + period, partial(_fail, message))

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        # Before version 19, which needs Python 3.12, PyAV refuses tags that are not UTF-8.
        tags = (
            {"metadata_errors": "replace"} if int(self._av.__version__.split(".")[0]) < 19 else {}
        )
        # No name is taken for an address, and no playlist reaches for one.
        with self._av.open(
            f"file:{self._path}", container_options={"protocol_whitelist": "file"}, **tags
        ) as container:
            stream = container.streams.best("video")
            if stream is None or container.format.name == "tty":  # which would draw any text
                raise Refusal("it holds no video")
            if stream.codec_context is None:
                raise Refusal("PyAV has no decoder for its video")
            yield container, stream

    def _survey(self, container: Any, stream: Any) -> tuple[int, bool]:
        """The number of frames, and whether the file ends early. Nothing is decoded."""
        count, end, has_started = 0, 0.0, False
        with suppress(self._av.FFmpegError):  # decoding will get there, and tell
            for packet in container.demux():
                if packet.stream_index == stream.index:
                    has_started |= packet.is_keyframe
                    count += has_started and packet.size > 0 and not packet.is_discard
                if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
        return count, 0 < end < (container.duration or 0) / self._av.time_base - _SLACK_SECONDS

    def _frames(self) -> Iterator[Any]:
        with self._opened() as (container, stream):
            # A recorded broadcast starts with frames that refer to others before them.
            for packet in dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream)):
                for frame in packet.decode():
                    if frame.is_corrupt:
                        raise Refusal("a frame is incomplete")
                    yield frame

    def _read(self, frame: Any, index: int) -> Frame:
        is_deep = frame.format.components[0].bits > _CONSUMER_BITS
        samples = frame.to_ndarray(format="rgb48le" if is_deep else "rgb24", **self._size)
        return Frame(Path(f"{self._path}[{index}]"), Picture(self._orientation.upright(samples)))


def _fail(message: str) -> NoReturn:
    raise FileError(message)
