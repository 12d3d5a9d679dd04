"""sample_patches, warp and splat from their definitions, with one dense matrix for each axis."""

import torch


def _tents(position, size, padding="zeros"):
    """[B, P] -> [B, P, size]: max(0, 1 - |pixel - position|), with the slope on its right."""
    if padding == "border":
        inside = (position > 0) & (position < size - 1)
        position = torch.where(inside, position, position.detach().clamp(0, size - 1))
    distance = position[..., None] - torch.arange(size)
    tents = torch.where(distance < 0, 1 + distance, 1 - distance)
    return torch.where((distance >= -1) & (distance < 1), tents, 0)


def _read(image, x, y, padding):
    rows, columns = _tents(y, image.shape[2], padding), _tents(x, image.shape[3], padding)
    return (torch.einsum("bchw,bpw->bcph", image, columns) * rows[:, None]).sum(3)


def _positions(flow):
    x = flow[:, 0] + torch.arange(flow.shape[3])
    y = flow[:, 1] + torch.arange(flow.shape[2])[:, None]
    return x.flatten(1), y.flatten(1)


def sample_patches(image, coords, radius=0, padding="zeros", order="yx"):
    ry, rx = (radius, radius) if isinstance(radius, int) else radius
    taps = [(i, j) for i in range(-ry, ry + 1) for j in range(-rx, rx + 1)]
    dy, dx = torch.tensor(sorted(taps, key=lambda tap: tap if order == "yx" else tap[::-1])).T
    x, y = coords[..., :1] + dx, coords[..., 1:] + dy
    return _read(image, x.flatten(1), y.flatten(1), padding).mT.unflatten(1, x.shape[1:])


def warp(image, flow, padding="zeros"):
    return _read(image, *_positions(flow), padding).unflatten(2, flow.shape[2:])


def splat(image, flow, weight=None, normalize=None, eps=1e-7):
    x, y = _positions(flow)
    rows, columns = _tents(y, image.shape[2]), _tents(x, image.shape[3])

    def spread(values):
        return torch.einsum("bcph,bpw->bchw", values.flatten(2)[..., None] * rows[:, None], columns)

    weight = torch.ones_like(flow[:, :1]) if weight is None else weight
    out, total = spread(image * weight), spread(weight)
    divisors = {
        None: 1,
        "add": total + eps,
        "clip": total.clamp(min=eps),
        "zero": torch.where(total == 0, 1, total),
    }
    return out / divisors[normalize]
