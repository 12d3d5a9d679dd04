"""torchvision's whole RAFT at 1080p on the GPU, before and after the swap of its block."""

from copy import copy

import torch
from torchvision.models.optical_flow import raft_large

from bench.timing import median_seconds, peak_bytes
from torch_percept.compat.torchvision import CorrBlock


@torch.inference_mode()
def main() -> None:
    model = raft_large().cuda().eval()  # the weights do not change the work, but for the offsets
    images = torch.rand(2, 1, 3, 1080, 1920, device="cuda") * 2 - 1
    print(f"{torch.cuda.get_device_name()}: raft_large, 1080 x 1920, 12 updates")
    for name, block in (("all-pairs", model.corr_block), ("torch-percept", CorrBlock())):
        for half in (False, True):

            def run(half: bool = half, block: torch.nn.Module = block) -> None:
                model.corr_block = copy(block)  # so that the last run's volume is not held
                with torch.autocast("cuda", enabled=half):
                    model(*images)
                model.corr_block = block

            seconds, peak = median_seconds({name: run}, "cuda")[name], peak_bytes(run, "cuda")
            precision = "autocast" if half else "float32"
            print(f"{name:14} {precision:9} {seconds * 1e3:6.1f} ms {peak / 1e9:6.2f} GB")


if __name__ == "__main__":
    main()
