"""The `stereo` subcommand."""

import os
from argparse import Namespace
from pathlib import Path

import torch
from torch import Tensor

from . import demo
from .batch import Batch
from .errors import CommandError, UsageError, announce
from .folders import frames_in, truths_in
from .output import is_folder, targets_for
from .stereo_pair import DEPTH, EXTENSIONS, MASK, Pair, Plan, Work

FORMATS = {"png": ".png", "kitti": ".png", "npy": ".npy", "pfm": ".pfm"}

_LABEL = ".disparity"


def run(arguments: Namespace) -> None:
    paths = [path for path in (arguments.left, arguments.right) if path is not None]
    if len(paths) == 1:
        raise UsageError("expected both LEFT and RIGHT, or no image for the bundled pair")
    if arguments.truth_scale and not arguments.truth:
        raise UsageError("--truth-scale needs --truth")
    if paths and all(map(os.path.isdir, paths)):
        _run_folders(arguments, *paths)
        return

    work = Work(arguments, [*paths, arguments.truth])
    target = Path(arguments.output or f"disparity{FORMATS[arguments.format or 'png']}")
    if arguments.format and target.suffix.lower() != FORMATS[arguments.format]:
        raise UsageError(f"{target} contradicts --format {arguments.format}")
    work.check(target)
    if paths:
        pair = Pair.read(*paths)
        _run_pair(work, pair, target, work.read_truth(arguments.truth, pair))
        return

    left, right, truth = demo.load_pair()
    pair = Pair(Path("motorcycle"), left, right)
    given = work.read_truth(arguments.truth, pair)
    search = _run_pair(work, pair, target, truth if given is None else given)
    announce(demo.CREDIT)
    cpu_too = arguments.device is None and work.device.type != "cpu"
    demo.print_times(left, right, search, [torch.device("cpu")] * cpu_too + [work.device])


def _run_pair(work: Work, pair: Pair, target: Path, truth: Tensor | None) -> range:
    plan = work.plan(pair)
    work.write(pair, plan, target, truth, (plan.search.start, None))
    return plan.search


def _run_folders(arguments: Namespace, *folders: Path) -> None:
    output = arguments.output or "."
    if not is_folder(output):
        raise UsageError(f"{output}: folders need a folder; end its name with a slash")
    lefts, rights = (_images_in(folder) for folder in folders)
    partners = _partners(lefts, rights)
    truths = truths_in(arguments.truth, lefts, lefts + rights, "disparity", (*EXTENSIONS, ".pgm"))
    work = Work(arguments, [*lefts, *rights, *truths.values()])
    targets = targets_for(lefts, output, _LABEL, FORMATS, arguments.format)

    # One colour scale needs every pair's range before the first picture is written.
    jobs: list[tuple[Path, Path, Plan]] = []
    written = 0
    with Batch() as batch:
        for left, target in batch.track(list(zip(lefts, targets, strict=True)), "Surveying"):
            with batch.attempt():
                if left not in partners:
                    raise CommandError(f"{left}: {folders[1]} has no image of that name")
                work.check(target)
                jobs.append((left, target, work.plan(Pair.read(left, partners[left]))))
        low = min((plan.search[0] for *_, plan in jobs), default=0)
        high = max([low + 1, *(plan.search[-1] for *_, plan in jobs)])
        for left, target, plan in batch.track(jobs, "Matching"):
            with batch.attempt():
                pair, truth = Pair.read(left, partners[left]), None
                with batch.attempt():  # the map is still worth having
                    truth = work.read_truth(truths.get(left), pair)
                work.write(pair, plan, target, truth, (low, high))
                written += 1
    if written and arguments.format in (None, "png"):
        announce(f"In every picture, the colours span disparities {low} to {high}.")
    if truths:
        announce(f"Over all pairs, {work.total}.")
    if batch.failures:
        raise CommandError(f"{written} of {len(lefts)} maps were written, with the errors above")


def _images_in(folder: Path) -> list[Path]:
    """Without what an earlier run may have left among them."""
    results = (f"{_LABEL}.png", f"{_LABEL}.pfm", _LABEL + MASK, _LABEL + DEPTH)
    images = [path for path in frames_in(folder) if not path.name.endswith(results)]
    if not images:
        raise CommandError(f"{folder}: there is no image in it")
    return images


def _partners(lefts: list[Path], rights: list[Path]) -> dict[Path, Path]:
    """Each left image's right one: that of its name, or in order if the folders share no name."""
    by_name = {path.stem: path for path in rights}
    partners = {left: by_name[left.stem] for left in lefts if left.stem in by_name}
    if not partners and len(lefts) != len(rights):
        raise CommandError(
            f"the folders share no name, and have {len(lefts)} and {len(rights)} images"
        )
    return partners or dict(zip(lefts, rights, strict=True))
