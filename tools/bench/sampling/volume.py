"""IGEV's lookup in its geometry volume."""

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import EAGER, Case, plain
from bench.contenders import in_pytorch
from bench.cost_volume.offsets import smooth
from bench.grids import sample, window_grid
from bench.targets import faster, microseconds

GROUPS, DEPTHS, HEIGHT, WIDTH, RADIUS = 8, (48, 24), 136, 240, 4


def by_grid_sample(*inputs: Tensor, radius: int = RADIUS) -> Tensor:
    """Each pixel's columns are an image of one row. With D innermost, that takes no copy."""
    *volumes, position = inputs
    centres = F.pad(position.reshape(-1, 1), (0, 1))
    levels = []
    for level, volume in enumerate(volumes):
        batch, groups, depth, height, width = volume.shape
        rows = volume.permute(0, 3, 4, 1, 2).reshape(-1, groups, 1, depth)
        grid = window_grid(centres, (0, radius), rows, 2**level).to(volume.dtype)
        levels.append(sample(rows, grid).view(batch, height, width, -1))
    return torch.cat(levels, 3).permute(0, 3, 1, 2).contiguous()


def _case(device: str, innermost: str, scattered: bool, forward: float, backward: float) -> Case:
    def inputs() -> list[Tensor]:
        if innermost == "D":
            stored = [torch.randn(1, HEIGHT, WIDTH, GROUPS, depth) for depth in DEPTHS]
            volumes = [volume.permute(0, 3, 4, 1, 2) for volume in stored]
        else:
            volumes = [torch.randn(1, GROUPS, depth, HEIGHT, WIDTH) for depth in DEPTHS]
        if scattered:
            return [*volumes, DEPTHS[0] * torch.rand(1, 1, HEIGHT, WIDTH)]
        return [*volumes, DEPTHS[0] / 2 + 2 * smooth(1, HEIGHT, WIDTH)[:, :1]]

    limits = [
        microseconds(float32=forward, float16=forward),
        microseconds("backward", float32=backward, float16=backward),
    ]
    return Case(
        name=f"IGEV volume, {innermost} innermost{', scattered' * scattered}",
        device=device,
        inputs=inputs,
        ours=plain(lambda *x: tp.lookup_volume(x[:-1], x[-1], RADIUS)),
        reference=by_grid_sample,
        flops=3 * len(DEPTHS) * GROUPS * (2 * RADIUS + 1) * HEIGHT * WIDTH,
        peers=in_pytorch(by_grid_sample),
        targets=limits if device == "cuda" else [faster(4, EAGER)],
        features=len(DEPTHS),
        backward=True,
        reads=(len(DEPTHS) * (2 * RADIUS + 2) / sum(DEPTHS), 0),
    )


CASES = [
    case
    for device in ("cpu", "cuda")
    for case in (
        _case(device, "D", False, 30, 70),
        _case(device, "W", False, 45, 90),
        _case(device, "W", True, 45, 90),
    )
]
