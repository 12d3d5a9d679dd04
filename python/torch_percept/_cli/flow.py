"""The `flow` subcommand."""

import math
import os
import time
from argparse import Namespace
from contextlib import ExitStack, suppress
from itertools import islice, pairwise
from pathlib import Path

from torch import Tensor

import torch_percept as tp
from torch_percept.io import FileError

from . import flow_model, video_writer
from .batch import Batch
from .clips import Clip, Folder, Shot
from .devices import choose_device, kernel_name
from .errors import CommandError, UsageError, announce, out_of_memory_as
from .flow_results import FORMATS, Estimate, FlowVideo, check_file, is_video, write_file
from .flow_score import Score
from .folders import IMAGE_EXTENSIONS, truths_in
from .freezing import FreezingModel
from .images import Frame, read_images, scaled_alike, size_of
from .output import Inputs, is_folder, targets_for
from .raft_weights import load_raft
from .truth import read_truth
from .video import Video

# A clip's colour scale comes from this many pairs. To wait for the longest of all its flows would
# take a second run of the model, or 17 MB of disk for each frame at 1080p.
_SAMPLED_PAIRS = 16
_LEAST_RIM = 1.0  # in pixels, or the noise of a still scene would be in full colour


def run(arguments: Namespace) -> None:
    paths: list[Path] = arguments.images
    is_file = len(paths) == 1 and os.path.isfile(paths[0])
    if arguments.fps and (len(paths) != 1 or is_file or not _wants_video(arguments.output)):
        raise UsageError("--fps is for a video that is made from a folder of frames")
    if len(paths) == 2 and not any(map(os.path.isdir, paths)):
        _run_pair(arguments, *paths)
    elif len(paths) == 1 and not is_file:
        _run_clip(arguments, paths[0], Folder(paths[0], arguments.fps), arguments.output or ".")
    elif is_file and paths[0].suffix.lower() not in IMAGE_EXTENSIONS - {".gif"}:
        if arguments.truth:
            raise UsageError("--truth needs images, which the true flows are named after")
        default = "." if arguments.format else f"{paths[0].stem}.flow.mp4"
        _run_clip(arguments, paths[0], Video(paths[0]), arguments.output or default)
    else:
        raise UsageError("expected two images, one folder of frames, or one video")


def _wants_video(output: str | None) -> bool:
    return output is not None and not is_folder(output) and is_video(Path(output))


def _run_pair(arguments: Namespace, first: Path, second: Path) -> None:
    output = arguments.output or f"flow{FORMATS[arguments.format or 'png']}"
    [target] = _targets(arguments, [first], output)
    work = _Work(arguments, [first, second, arguments.truth])
    check_file(target, arguments.occlusion, work.inputs)
    images = read_images(first, second)
    truth = work.read_truth(arguments.truth, first, images[0])
    work.load_model(pairs=1)
    estimate = work.estimate(first, images)
    write_file(target, estimate, arguments.format, arguments.max_flow, work.means)
    if truth is not None:
        announce(f"Against the truth, {Score.of(estimate.flow, truth)}.")


def _run_clip(arguments: Namespace, source: Path, clip: Clip, output: str) -> None:
    if len(clip) < 2:
        raise CommandError(f"{source}: a flow needs two frames, and it has {len(clip)}")
    if not (is_folder(output) or _wants_video(output)):
        raise UsageError(
            f"{output}: frames need a folder, whose name ends with a slash, or a video "
            f"({', '.join(video_writer.EXTENSIONS)})"
        )
    truths = truths_in(arguments.truth, clip.files[:-1], clip.files, "flow")
    work = _Work(arguments, [*clip.files, *truths.values()])
    with ExitStack() as stack:
        video = None
        if _wants_video(output):
            [target] = _targets(arguments, [source], output)
            opened = FlowVideo.opened(target, clip.playback, arguments.occlusion, work.inputs)
            video = stack.enter_context(opened)
        work.load_model(pairs=len(clip) - 1)
        if video is None:
            _targets(arguments, [], output)  # makes the folder
        batch = stack.enter_context(Batch())
        flows = _ClipFlows(arguments, work, batch, truths, video or output)
        if video or (isinstance(clip, Video) and arguments.format in (None, "png")):
            flows.share_scale(clip)
        flows.write_all(clip)
    if batch.failures:
        raise CommandError(
            f"{flows.written} of {len(clip) - 1} flows were written, with the errors above"
        )
    if not flows.written:
        raise CommandError(f"{source}: a flow needs two frames, and it has 1")


class _Work:
    """What all the pairs of a run share."""

    def __init__(self, arguments: Namespace, inputs: list[Path | None]) -> None:
        self._arguments = arguments
        self._device = choose_device(arguments.device)
        self.inputs = Inputs(filter(None, [*inputs, arguments.weights]))

    def load_model(self, pairs: int) -> None:
        raft, name = load_raft(self._arguments.weights)
        model = flow_model.LastFlow(tp.accelerate(raft.to(self._device))).eval()
        self._model = FreezingModel(model, calls=pairs * (2 if self._arguments.occlusion else 1))
        self.means = f"{name} and the {kernel_name(self._device)} kernels"

    def read_truth(self, path: Path | None, name: Path, image: Tensor) -> Tensor | None:
        return None if path is None else read_truth(path, "flow", self._arguments, (name, image))

    def estimate(self, name: Path, images: list[Tensor]) -> Estimate:
        size, start = f"{size_of(images[0])} pixels", time.perf_counter()
        with out_of_memory_as(f"{name}: out of memory on {self._device} for {size}"):
            flow, mask = self._estimate(*images)
            longest = float(flow[0].hypot(flow[1]).max())  # waits for a GPU
        seconds = time.perf_counter() - start
        if not math.isfinite(longest):
            raise CommandError(f"{name}: the flow is not finite; are these trained weights?")
        return Estimate(flow, mask, longest, seconds)

    def _estimate(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor | None]:
        first, second = first.to(self._device), second.to(self._device)
        flow = flow_model.estimate(self._model, first, second, self._arguments.updates)
        if not self._arguments.occlusion:
            return flow, None
        # One direction at a time: as a batch, they would take twice the memory.
        backward = flow_model.estimate(self._model, second, first, self._arguments.updates)
        return flow, flow_model.occluded(flow, backward).cpu()


class _ClipFlows:
    """The flows from each frame to the next, on their way to a video or a folder."""

    def __init__(
        self,
        arguments: Namespace,
        work: _Work,
        batch: Batch,
        truths: dict[Path, Path],
        output: FlowVideo | str,
    ) -> None:
        self._arguments, self._work, self._batch = arguments, work, batch
        self._truths, self._output = truths, output
        self._rim: float | None = arguments.max_flow
        self._sampled: dict[Path, Estimate] = {}
        self._total, self._longest, self.written = Score(), 0.0, 0

    def share_scale(self, clip: Clip) -> None:
        """Sets the wheel's rim by pairs from all over the clip, and keeps their flows for later."""
        if self._rim is not None:
            return
        pairs = len(clip) - 1
        chosen = {(2 * i + 1) * pairs // (2 * _SAMPLED_PAIRS) for i in range(_SAMPLED_PAIRS)}
        shots = islice(enumerate(pairwise(clip)), max(chosen) + 1)
        samples = (pair for index, pair in shots if index in chosen)
        for first, second in self._batch.track(samples, "Colour scale", len(chosen)):
            with suppress(CommandError, FileError):  # told when the pair's turn comes
                images = scaled_alike(first.read(), second.read())
                self._sampled[first.name] = self._work.estimate(first.name, images)
        self._rim = max([_LEAST_RIM, *(each.longest for each in self._sampled.values())])

    def write_all(self, clip: Clip) -> None:
        latest: tuple[Shot, Frame] | None = None
        for shot in self._batch.track(clip, "Flow", len(clip)):
            previous, latest, estimate = latest, None, None
            with self._batch.attempt():
                latest = shot, shot.read()
                if previous is not None:
                    estimate = self._do_pair(*previous, latest[1])
            # Outside the attempt: a video that cannot be written ends the run.
            if previous and estimate and isinstance(self._output, FlowVideo):
                self._output.add(estimate, previous[0].ticks, self._rim)
        if self.written:
            self._conclude()

    def _do_pair(self, shot: Shot, first: Frame, second: Frame) -> Estimate:
        images = scaled_alike(first, second)
        target = None
        if isinstance(self._output, FlowVideo):
            self._output.check(first.path, images[0])
        else:
            [target] = _targets(self._arguments, [shot.name], self._output)
            check_file(target, self._arguments.occlusion, self._work.inputs)
        truth = None
        with self._batch.attempt():  # the flow is still worth having
            truth = self._work.read_truth(self._truths.get(first.path), first.path, images[0])
        estimate = self._sampled.pop(shot.name, None) or self._work.estimate(first.path, images)
        if target is not None:
            write_file(target, estimate, self._arguments.format, self._rim, self._work.means)
        if truth is not None:
            score = Score.of(estimate.flow, truth)
            self._total += score
            if target is not None:
                announce(f"Against the truth, {score}.")
        self._longest = max(self._longest, estimate.longest)
        self.written += 1
        return estimate

    def _conclude(self) -> None:
        if isinstance(self._output, FlowVideo):
            self._output.commit(self._work.means)
        if self._rim is not None and self._arguments.max_flow is None:
            scale = f"The colour wheel's rim is at {self._rim:.1f} pixels."
            if self._longest > self._rim:
                enough = math.ceil(self._longest)
                scale += f" Longer flows are darker; --max-flow {enough} would cover them."
            announce(scale)
        if self._truths:
            announce(f"Over all pairs, {self._total}.")


def _targets(arguments: Namespace, firsts: list[Path], output: str) -> list[Path]:
    return targets_for(firsts, output, ".flow", FORMATS, arguments.format)
