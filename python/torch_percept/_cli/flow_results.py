"""Where flows go: into a file each, or into one video."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from torch_percept import io

from . import video_writer
from .clips import Playback
from .errors import announce
from .images import size_of
from .output import Inputs, check_beside, check_output

FORMATS = {"png": ".png", "kitti": ".png", "flo": ".flo", "npy": ".npy", "pfm": ".pfm"}

_EXTENSIONS = tuple(dict.fromkeys(FORMATS.values()))


class Estimate(NamedTuple):
    flow: Tensor  # on the device, which colours it
    mask: Tensor | None  # of what is occluded
    longest: float
    seconds: float


def is_video(target: Path) -> bool:
    return target.suffix.lower() in video_writer.EXTENSIONS


def check_file(target: Path, has_mask: bool, inputs: Inputs) -> None:
    _check(target, _EXTENSIONS, has_mask, inputs)


def write_file(
    target: Path, estimate: Estimate, format: str | None, max_flow: float | None, means: str
) -> None:
    flow, mask, longest, seconds = estimate
    if target.suffix.lower() == ".png" and format != "kitti":
        io.write_image(target, io.flow_to_image(flow, max_flow=max_flow))
    else:
        io.write_flow(target, flow)
    if mask is not None:
        io.write_image(_mask_beside(target), mask)
    announce(
        f"Wrote {target} ({size_of(flow)} pixels, flow up to {longest:.1f}, {seconds:.2f} s) "
        f"with {means}."
    )
    if mask is not None:
        announce(f"Wrote {_mask_beside(target)} ({mask.float().mean():.1%} occluded).")


class FlowVideo:
    """The video of the flows' colours, and that of their masks if there are any."""

    def __init__(self, writers: list[video_writer.VideoWriter]) -> None:
        self._writers, self._origin = writers, 0
        self._count, self._size, self._seconds = 0, "", 0.0

    @staticmethod
    @contextmanager
    def opened(
        target: Path, playback: Playback, has_mask: bool, inputs: Inputs
    ) -> Iterator["FlowVideo"]:
        _check(target, video_writer.EXTENSIONS, has_mask, inputs)
        with ExitStack() as stack:
            paths = [target, _mask_beside(target)] if has_mask else [target]
            yield FlowVideo(
                [stack.enter_context(video_writer.VideoWriter(path, playback)) for path in paths]
            )

    def check(self, name: Path, image: Tensor) -> None:
        self._writers[0].check(name, image)

    def add(self, estimate: Estimate, ticks: int, max_flow: float | None) -> None:
        if not self._count:
            self._origin, self._size = ticks, size_of(estimate.flow)
        pictures = [io.flow_to_image(estimate.flow, max_flow=max_flow)]
        if estimate.mask is not None:
            pictures.append(255 * estimate.mask.to(torch.uint8).expand(3, -1, -1))
        for writer, picture in zip(self._writers, pictures, strict=True):
            writer.add(picture, ticks - self._origin)
        self._count += 1
        self._seconds += estimate.seconds

    def commit(self, means: str) -> None:
        for writer in self._writers:
            writer.commit()
        announce(
            f"Wrote {' and '.join(str(writer.path) for writer in self._writers)} ({self._count} "
            f"flows of {self._size} pixels, {self._seconds / self._count:.2f} s each) with {means}."
        )


def _check(target: Path, extensions: tuple[str, ...], has_mask: bool, inputs: Inputs) -> None:
    check_output(target, extensions, inputs.same_as(target))
    if has_mask:
        mask = _mask_beside(target)
        check_beside(target, mask, inputs.same_as(mask))


def _mask_beside(target: Path) -> Path:
    return target.with_suffix(f".occlusion{target.suffix if is_video(target) else '.png'}")
