"""Scores gPb and mPb on BSDS500 (Arbeláez, Maire, Fowlkes and Malik, 2011)."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import torch_percept as tp
from bench.contour import score

LEAST_ODS, MOST_APART = 0.69, 0.005


def _labelled_images(folder: Path, split: str) -> dict[Path, Path]:
    """In BSDS500's own layout, or as NAME.jpg beside NAME.truth.mat."""
    pairs = {path: path.with_suffix(".truth.mat") for path in folder.glob("*.jpg")}
    for path in folder.glob(f"**/images/{split}/*.jpg"):
        pairs[path] = path.parents[2] / "groundTruth" / split / f"{path.stem}.mat"
    return {image: truth for image, truth in sorted(pairs.items()) if truth.is_file()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.contour.accuracy", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=["train", "val", "test"], default="val")
    arguments = parser.parse_args()
    pairs = _labelled_images(arguments.folder, arguments.split)
    if not pairs:
        parser.error(f"{arguments.folder} has no images with ground truth")
    images = [
        torch.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1)
        for path in pairs
    ]

    scores = {}
    with ProcessPoolExecutor(torch.get_num_threads(), get_context("forkserver")) as pool:
        for device in ["cpu", "cuda"] if tp.cuda_available() else ["cpu"]:
            for name in ("gPb", "mPb"):
                maps = [
                    tp.gpb(x.to(device), spectral=name == "gPb").thin.cpu().numpy() for x in images
                ]
                total = np.sum(list(pool.map(score.counts, maps, pairs.values())), 0)
                scores[device, name] = score.ods(total)
                print(f"{device}, {name}: ODS {scores[device, name]:.4f} on {len(maps)} images")
    full = [ods for (_, name), ods in scores.items() if name == "gPb"]
    for target, met in {
        f"ODS of at least {LEAST_ODS}": min(full) >= LEAST_ODS,
        "gPb above mPb": scores["cpu", "gPb"] > scores["cpu", "mPb"],
        **({f"devices within {MOST_APART}": np.ptp(full) <= MOST_APART} if len(full) > 1 else {}),
    }.items():
        print(f"{'met' if met else 'MISSED'}: {target}")


if __name__ == "__main__":
    main()
