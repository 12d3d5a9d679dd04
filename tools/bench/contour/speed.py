"""gPb at four sizes with its peak memory, and stage by stage at the smallest."""

import math
from functools import partial

import torch
from skimage import data
from torch import Tensor

import torch_percept as tp
from bench.case import OURS, Job, Race
from bench.targets import microseconds, most_memory
from bench.timing import Work

SIZES = {"481x321": (321, 481), "720p": (720, 1280), "1080p": (1080, 1920), "4K": (2160, 3840)}
MOST_SECONDS, MOST_BYTES_PER_PIXEL = {"cpu": 3, "cuda": 0.03}, 1500


def mosaic(height: int, width: int) -> Tensor:
    """Photographs side by side, so that a larger image has more contours, not blurrier ones."""
    photographs = [data.astronaut(), data.coffee(), data.rocket()]
    tiles = [torch.from_numpy(p[:321, :481]).permute(2, 0, 1) for p in photographs]
    tiles += [tile.flip(2) for tile in tiles]
    rows = [
        torch.cat([tiles[(5 * y + x) % len(tiles)] for x in range(width // 481 + 1)], 2)
        for y in range(height // 321 + 1)
    ]
    return torch.cat(rows, 1)[:, :height, :width].contiguous()


def _stages(image: Tensor) -> dict[str, Work]:
    """Each with the inputs that it has inside `gpb`."""
    ops, rgb = torch.ops.percept, image / 255
    responses = ops._texton_responses(rgb).flatten(1).T
    mpb = tp.gpb(image, spectral=False, sigmoid=False)
    ridges = (1.2 * tp.oriented_nms(mpb.oriented)).clamp(max=1)
    affinity = tp.intervening_contour(ridges)
    values, vectors = tp.ncut_eigenvectors(affinity)
    lightness, *colours = ops._lab_bins(rgb)
    cues = [(lightness, 25, radius, 2.5) for radius in (3, 5, 10)]
    for radius in (5, 10, 20):
        cues += [*((bins, 25, radius, 1.25) for bins in colours), (mpb.textons, 64, radius, 0.0)]
    sums = torch.stack([mpb.oriented] * 2)
    return {
        "colour": lambda: ops._lab_bins(rgb),
        "texton filters": lambda: ops._texton_responses(rgb),
        "k-means": lambda: tp.kmeans(responses, 64, sample=0.1),
        "half-disc gradients": lambda: [tp.half_disc_gradients(*cue) for cue in cues],
        "parabola smoothing": lambda: [tp.parabola_smooth(sums, r) for r in (3, 5, 10, 20)],
        "suppression": lambda: tp.oriented_nms(mpb.oriented),
        "affinity": lambda: tp.intervening_contour(ridges),
        "eigenvectors": lambda: tp.ncut_eigenvectors(affinity),
        "sPb": lambda: ops._spectral_gradients(vectors, values),
        "thinning": lambda: tp.skeletonize(ridges > 0.05),
        "mPb alone": lambda: tp.gpb(image, spectral=False),
    }


def _race(device: str, size: str, has_stages: bool) -> Race:
    image = mosaic(*SIZES[size]).to(device)
    stages = _stages(image) if has_stages else {}
    works = {f"{OURS}, {name}": work for name, work in stages.items()}
    return Race(image.shape, {OURS: partial(tp.gpb, image), **works})


def _job(device: str, size: str) -> Job:
    is_smallest = size == "481x321"
    targets = [most_memory(MOST_BYTES_PER_PIXEL * math.prod(SIZES[size]))]
    if is_smallest:
        targets.append(microseconds(uint8=1e6 * MOST_SECONDS[device]))
    return Job(f"gPb, {size}", device, "uint8", partial(_race, device, size, is_smallest), targets)


CASES = [
    *(_job("cpu", size) for size in SIZES if size != "4K"),
    *(_job("cuda", size) for size in SIZES),
]
