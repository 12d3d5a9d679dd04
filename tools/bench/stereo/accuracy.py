"""The matcher's errors beside OpenCV's, on the pairs that are named and on generated scenes."""

import argparse
import math

import torch
from torch import Tensor
from torch.nn import functional

import torch_percept as tp
from bench.stereo import opencv
from bench.stereo.scenes import scene
from torch_percept import io

# Beside OpenCV's errors, as a ratio and in points. Then percentages of the valid pixels.
ERROR_RATIO, WORST_EXCESS, MOST_WRONG, LEAST_DENSITY = 0.75, 2, 4, 70


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def filled(sixteenths: Tensor) -> Tensor:
    """OpenCV's holes take the farther of the nearest values in their rows."""

    def carried(values: Tensor) -> Tensor:
        columns = torch.arange(values.shape[1])
        return values.gather(1, torch.where(values.isfinite(), columns, 0).cummax(1).values)

    known = torch.where(sixteenths >= 0, sixteenths / 16, math.inf)
    return torch.minimum(carried(known), carried(known.flip(1)).flip(1))


def read(left: str, right: str, truth: str, scale: str) -> tuple[Tensor, Tensor, Tensor]:
    first, second = ((io.read_image(path)[None] * 255).round().byte() for path in (left, right))
    return first, second, io.read_disparity(truth, scale=float(scale)).abs()


def errors(left: Tensor, right: Tensor, truth: Tensor) -> Tensor:
    """Percentages: off by over 2 for us and for OpenCV, then our valid pixels and their errors."""
    pair = left, right
    known = truth > 0
    depth = 16 * math.ceil((float(truth[known].quantile(0.9999)) + 1) / 16)

    # OpenCV leaves out as many columns as there are disparities, unless they are padding.
    padded = (opencv.as_array(functional.pad(x, (depth, 0, 0, 0), "replicate")) for x in pair)
    theirs = opencv.matcher(depth, "SGBM_3WAY", pair[0].shape[1]).compute(*padded)[:, depth:]
    ours, valid = (x[0] for x in tp.stereo_match(pair[0], pair[1], depth - 1))
    wrong = [((x - truth).abs() > 2)[known] for x in (ours, filled(torch.from_numpy(theirs)))]
    shares = *wrong, valid[known], wrong[0][valid[known]]
    return torch.stack([100 * share.float().mean() for share in shares])


def accuracy(pairs: dict[str, tuple[Tensor, Tensor, Tensor]]) -> None:
    print("In %: off by over 2, the same for OpenCV, valid, and off by over 2 among the valid")
    table = torch.stack([errors(*pair) for pair in pairs.values()])
    for name, row in zip([*pairs, "mean"], [*table, table.mean(0)], strict=True):
        print(*(f"{value:6.2f}" for value in row), name)
    ours, theirs, density, wrong = table.mean(0).tolist()
    excess = float((table[:, 0] - table[:, 1]).max())
    print(verdict(f"{ours / theirs:.2f}x, at most {ERROR_RATIO}", ours <= ERROR_RATIO * theirs))
    print(verdict(f"on no pair {WORST_EXCESS} points worse", excess <= WORST_EXCESS))
    is_trusted = wrong <= MOST_WRONG and density >= LEAST_DENSITY
    print(verdict(f"at most {MOST_WRONG}% wrong of at least {LEAST_DENSITY}% valid", is_trusted))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.stereo.accuracy", description=__doc__)
    parser.add_argument(
        "--pair", nargs=4, action="append", metavar=("LEFT", "RIGHT", "TRUTH", "SCALE")
    )
    parser.add_argument("--generated", type=int, default=0, metavar="COUNT")
    arguments = parser.parse_args()
    pairs = {paths[0]: read(*paths) for paths in arguments.pair or ()}
    pairs |= {f"scene {seed}": scene(seed) for seed in range(arguments.generated)}
    if not pairs:
        parser.error("give --pair or --generated")
    accuracy(pairs)


if __name__ == "__main__":
    main()
