"""Times gPb stage by stage at 481x321, and whole at larger sizes, with its peak memory."""

import argparse

import torch
from skimage import data
from torch import Tensor

import torch_percept as tp
from bench.timing import Work, median_seconds, peak_bytes

SIZES = {"481x321": (321, 481), "720p": (720, 1280), "1080p": (1080, 1920), "4K": (2160, 3840)}
MOST_SECONDS, MOST_GB_PER_MEGAPIXEL = {"cpu": 3, "cuda": 0.03}, 1.5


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
        "mPb, whole": lambda: tp.gpb(image, spectral=False),
        "gPb, whole": lambda: tp.gpb(image),
    }


def _report_size(name: str, device: str) -> None:
    image = mosaic(*SIZES[name]).to(device)
    megapixels = image[0].numel() / 1e6
    memory = peak_bytes(lambda: tp.gpb(image), device) / 1e9 / megapixels
    seconds = median_seconds({name: lambda: tp.gpb(image)}, device, by_wall_clock=True)[name]
    met = memory <= MOST_GB_PER_MEGAPIXEL and (name != "481x321" or seconds <= MOST_SECONDS[device])
    print(
        f"{device}, {name}: {seconds:.3f} s; per megapixel {seconds / megapixels:.2f} s "
        f"and {memory:.2f} GB ({'met' if met else 'MISSED'})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.contour.speed", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: all that are here")
    parser.add_argument("--threads", type=int, default=2, help="CPU threads (default: 2)")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    here = ["cpu", "cuda"] if tp.cuda_available() else ["cpu"]
    for device in [arguments.device] if arguments.device else here:
        for name in list(SIZES)[: None if device == "cuda" else -1]:
            _report_size(name, device)
        stages = _stages(mosaic(*SIZES["481x321"]).to(device))
        for name, seconds in median_seconds(stages, device, by_wall_clock=True).items():
            print(f"  {name:20} {seconds * 1e3:7.2f} ms")


if __name__ == "__main__":
    main()
