"""torchvision's ResNet-50 at 224 x 224 in evaluation mode, before and after tp.accelerate."""

from copy import deepcopy
from functools import partial

import torch
from torchvision.models import resnet50

import torch_percept as tp
from bench.norm.batch_norm import FORMATS
from bench.timing import median_seconds

# The batch, the layout, and whether under autocast.
SETTINGS = {
    "cuda": [(64, "NCHW", False), (64, "NHWC", True), (1, "NHWC", True)],
    "cpu": [(4, "NCHW", False), (4, "NHWC", False)],
}


@torch.no_grad()
def measure(device: str) -> None:
    model = resnet50().to(device).eval()
    for batch, layout, half in SETTINGS[device]:
        model.to(memory_format=FORMATS[layout])
        images = torch.randn(batch, 3, 224, 224, device=device).to(memory_format=FORMATS[layout])
        works = {
            "before": partial(model, images),
            "after": partial(tp.accelerate(deepcopy(model)), images),
        }
        with torch.autocast(device, enabled=half):
            times = median_seconds(works, device, by_wall_clock=True)
        figures = ", ".join(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in times.items())
        print(f"{device}, batch {batch}, {layout}, {'autocast' if half else 'float32'}: {figures}")


def main() -> None:
    for device in ["cuda", "cpu"] if tp.cuda_available() else ["cpu"]:
        measure(device)


if __name__ == "__main__":
    main()
