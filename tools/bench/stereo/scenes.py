"""Seeded stereo pairs with exact disparities: slanted cut-outs of photographs before a wall."""

import torch
from skimage import data
from torch import Tensor
from torch.nn import functional

HEIGHT, WIDTH = 376, 464
_PHOTOGRAPHS = ("astronaut", "brick", "chelsea", "coffee", "grass", "gravel", "rocket")
_LAYERS = 9
_FINE = 2  # samples to a pixel's side, so that edges are mixed as a camera's are


def scene(seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Left and right, uint8 [1, 3, H, W], and the left one's disparities."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(low: float, high: float) -> float:
        return low + (high - low) * float(torch.rand((), generator=generator))

    y, x = torch.meshgrid(
        *((torch.arange(_FINE * side) + 0.5) / _FINE for side in (HEIGHT, WIDTH)), indexing="ij"
    )
    images, nearest = torch.zeros(2, 3, *x.shape), torch.zeros(2, *x.shape)
    for layer in range(_LAYERS):
        photograph = torch.from_numpy(getattr(data, _PHOTOGRAPHS[int(uniform(0, 7))])()).float()
        photograph = torch.atleast_3d(photograph).expand(-1, -1, 3).permute(2, 0, 1)
        colour = torch.tensor([uniform(60, 200) for _ in range(3)]).view(3, 1, 1)
        contrast = 0.02 ** uniform(0, 1)  # from a plain wall's to the photograph's own
        texture = colour + contrast * (photograph - photograph.mean((1, 2), keepdim=True))
        cx, cy, rx, ry = uniform(0, WIDTH), uniform(0, HEIGHT), uniform(15, 110), uniform(15, 110)
        power, across, down = 2 ** uniform(0, 3), uniform(-0.03, 0.03), uniform(-0.03, 0.03)
        middle = uniform(30, 70) if layer else 26
        for side in range(2):
            along = middle + down * (y - cy) - across * cx
            column = (x + along) / (1 - across) if side else x  # in the left image
            disparity = along + across * column
            reach = ((column - cx) / rx).abs() ** power + ((y - cy) / ry).abs() ** power
            shows = ((reach < 1) & (disparity > nearest[side])) | (layer == 0)
            grid = torch.stack([column / (WIDTH + 80), y / HEIGHT], -1)[None] * 2 - 1
            seen = functional.grid_sample(texture[None], grid, "bilinear", "reflection", False)[0]
            images[side] = torch.where(shows, seen, images[side])
            nearest[side] = torch.where(shows, disparity, nearest[side])
    images = functional.avg_pool2d(images, _FINE)
    images = (images + torch.randn(images.shape, generator=generator)).round().clamp(0, 255).byte()
    return images[:1], images[1:], nearest[0, ::_FINE, ::_FINE]
