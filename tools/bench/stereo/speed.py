"""The matcher's time at KITTI's size, and its memory at 4K."""

from functools import partial

import cv2
import torch
from torch import Tensor
from torch.nn import functional

import torch_percept as tp
from bench.case import OURS, Job, Race, Target
from bench.stereo import opencv
from bench.targets import faster, microseconds, most_memory
from bench.timing import Work

KITTI, ULTRA_HD = (375, 1242), (2160, 3840)


def _grey_pair(size: tuple[int, int], device: str) -> tuple[Tensor, Tensor]:
    left = functional.interpolate(255 * torch.rand(1, 1, 200, 600), size, mode="bilinear").byte()
    return left.to(device), left.roll(-40, 3).to(device)


def _race(device: str, size: tuple[int, int], depth: int, paths: int, mode: str | None) -> Race:
    """Beside a GPU, OpenCV has all the host's cores."""
    left, right = _grey_pair(size, device)
    works: dict[str, Work] = {OURS: partial(tp.stereo_match, left, right, depth - 1, paths=paths)}
    if mode:
        cv2.setNumThreads(torch.get_num_threads() if device == "cpu" else -1)
        arrays = map(opencv.as_array, (left, right))
        works[f"OpenCV {mode}"] = partial(opencv.matcher(depth, mode, 1).compute, *arrays)
    return Race(left.shape, works)


def _job(device: str, paths: int, mode: str, target: Target) -> Job:
    race = partial(_race, device, KITTI, 128, paths, mode)
    return Job(f"stereo, {paths} paths", device, "uint8", race, [target])


CASES = [
    _job("cpu", 4, "SGBM_3WAY", faster(1.2)),
    _job("cpu", 8, "HH", faster(3)),
    _job("cuda", 4, "SGBM_3WAY", microseconds(uint8=800)),
    _job("cuda", 8, "HH", microseconds(uint8=1000)),
    *(
        Job(
            "stereo, 4K",
            device,
            "uint8",
            partial(_race, device, ULTRA_HD, 512, 4, None),
            [most_memory(4e9)],
        )
        for device in ("cpu", "cuda")
    ),
]
