"""Makes docs/results.jpg, from scikit-image's bundled photographs and a generated lidar scene."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps
from skimage import data

ROOT = Path(__file__).resolve().parents[2]
TILE = (300, 210)


def moving_frames() -> list[Image.Image]:
    """The cat's face turns and moves, while the camera nears the coffee."""
    scene, face = (
        Image.fromarray(data.coffee()),
        Image.fromarray(data.chelsea()).crop((130, 50, 350, 270)),
    )
    disc = Image.new("L", face.size)
    ImageDraw.Draw(disc).ellipse((0, 0, *face.size), 255)
    frames = [scene.copy(), ImageOps.crop(scene, (9, 6)).resize(scene.size)]
    frames[0].paste(face, (190, 90), disc)
    frames[1].paste(face.rotate(6, Image.Resampling.BICUBIC), (194, 90), disc)
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(prog="manual.picture", description=__doc__)
    parser.add_argument("--weights", help="as for torch-percept flow")
    weights = parser.parse_args().weights
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = {
            "stereo": [Image.fromarray(x) for x in data.stereo_motorcycle()[:2]],
            "flow": moving_frames(),
            "contours": [Image.fromarray(data.chelsea())],
        }
        sheet = Image.new("RGB", (3 * (TILE[0] + 4) + 2 * TILE[1] + 4, 2 * TILE[1] + 4), "white")
        for column, (command, images) in enumerate(inputs.items()):
            files = [str(folder / f"{index}.png") for index in range(len(images))]
            for file, image in zip(files, images, strict=True):
                image.save(file)
            options = ["--weights", weights] if weights and command == "flow" else []
            program = [sys.executable, "-m", "torch_percept", command]
            subprocess.run([*program, *files, *options, "-o", folder / "out.png"], check=True)
            for row, image in enumerate([images[0], Image.open(folder / "out.png")]):
                sheet.paste(
                    ImageOps.fit(image, TILE), (column * (TILE[0] + 4), row * (TILE[1] + 4))
                )
        example = ROOT / "tools" / "examples" / "lidar_pipeline.py"
        subprocess.run([sys.executable, example, "-o", folder / "out.png"], check=True)
        view = ImageOps.fit(Image.open(folder / "out.png"), (sheet.height, sheet.height))
        sheet.paste(view, (sheet.width - view.width, 0))
    sheet.save(ROOT / "docs" / "results.jpg", quality=88)


if __name__ == "__main__":
    main()
