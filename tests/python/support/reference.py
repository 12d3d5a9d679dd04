"""The cost volumes by their definitions, in plain PyTorch. Pass float64."""

import torch


def pair(value):
    return (value, value) if isinstance(value, int) else tuple(value)


def pixel_grid(f1):
    """The y and x of each pixel, as [H, 1] and [W]."""
    y, x = (torch.arange(n, dtype=f1.dtype, device=f1.device) for n in f1.shape[2:])
    return y[:, None], x


def read(image, y, x):
    """image [B, C, H, W] at the integer positions [B, h, w]; 0 outside."""
    height, width = image.shape[2:]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    index = torch.where(inside, y * width + x, height * width).long().flatten(1)
    padded = torch.cat([image.flatten(2), image.new_zeros(*image.shape[:2], 1)], 2)
    values = padded.gather(2, index[:, None].expand(-1, image.shape[1], -1))
    return values.unflatten(2, inside.shape[1:])


def interpolate(image, y, x):
    top, left = y.floor(), x.floor()
    return sum(
        (weight_y * weight_x)[:, None] * read(image, row, column)
        for row, weight_y in ((top, 1 - (y - top)), (top + 1, y - top))
        for column, weight_x in ((left, 1 - (x - left)), (left + 1, x - left))
    )


def window(f1, f2, y, x, radius, dilation=1):
    """[B, 2 ry + 1, 2 rx + 1, H, W] around the positions [B, H, W]."""
    ry, rx = pair(radius)
    taps = [
        (f1 * interpolate(f2, y + i * dilation, x + j * dilation)).sum(1)
        for i in range(-ry, ry + 1)
        for j in range(-rx, rx + 1)
    ]
    return torch.stack(taps, 1).unflatten(1, (2 * ry + 1, 2 * rx + 1))


def sample_cost_volume(f1, f2, offset, radius=4, *, dilation=1, mode="bilinear", scale=1.0):
    if mode == "nearest":
        offset = (offset + 0.5).floor()
    y, x = pixel_grid(f1)
    return scale * window(f1, f2, y + offset[:, 1], x + offset[:, 0], radius, dilation)
