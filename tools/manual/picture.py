"""Makes docs/results.jpg, from scikit-image's bundled photographs and a generated lidar scene."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

from manual import ROOT

PANEL, CAPTION, GAP, COLUMNS = (400, 250), 26, 6, 3


def result_of(program: Sequence[str], *images: Image.Image) -> Image.Image:
    with tempfile.TemporaryDirectory() as name:
        *files, out = (Path(name) / f"{index}.png" for index in range(len(images) + 1))
        for file, image in zip(files, images, strict=True):
            image.save(file)
        subprocess.run([sys.executable, *program, *files, "-o", out], check=True)
        return Image.open(out).convert("RGB")


def in_ink(contours: Image.Image) -> Image.Image:
    """Most contours are weak, and one pixel wide, so they would vanish when shrunk."""
    return ImageOps.invert(ImageOps.autocontrast(contours, cutoff=(0, 1)))


def sheet_of(panels: dict[str, Image.Image]) -> Image.Image:
    cell = PANEL[0] + GAP, CAPTION + PANEL[1] + GAP
    size = COLUMNS * cell[0] - GAP, -(-len(panels) // COLUMNS) * cell[1] - GAP
    sheet, font = Image.new("RGB", size, "white"), ImageFont.load_default(17)
    for index, (caption, image) in enumerate(panels.items()):
        x, y = index % COLUMNS * cell[0], index // COLUMNS * cell[1]
        ImageDraw.Draw(sheet).text((x + 2, y + 3), caption, "black", font)
        sheet.paste(ImageOps.fit(image, PANEL), (x, y + CAPTION))
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(prog="manual.picture", description=__doc__)
    parser.add_argument("--weights", help="as for torch-percept flow")
    weights = parser.parse_args().weights
    command, options = ["-m", "torch_percept"], ["--weights", weights] if weights else []
    pair = [Image.fromarray(x) for x in data.stereo_motorcycle()[:2]]
    cup = ImageOps.fit(Image.fromarray(data.coffee()), PANEL)
    panels = {
        "The left image of a stereo pair": pair[0],
        "Its disparity, without weights": result_of([*command, "stereo"], *pair),
        "RAFT's flow to the right image": result_of([*command, "flow", *options], *pair),
        "A photograph": cup,
        "Its gPb contours": in_ink(result_of([*command, "contours"], cup)),
        "Lidar boxes from above": result_of([str(ROOT / "tools/examples/lidar_pipeline.py")]),
    }
    sheet_of(panels).save(ROOT / "docs" / "results.jpg", quality=88)


if __name__ == "__main__":
    main()
