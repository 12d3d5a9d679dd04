"""The operators by their definitions, in plain PyTorch. Pass float64."""

import torch
import torch.nn.functional as F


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


def correlation(
    f1,
    f2,
    kernel_size=1,
    patch_size=1,
    stride=1,
    padding=0,
    dilation=1,
    dilation_patch=1,
    scale=1.0,
):
    axes = []
    parameters = map(pair, (kernel_size, patch_size, stride, padding, dilation, dilation_patch))
    for size, k, patch, s, pad, d, step in zip(f1.shape[2:], *parameters, strict=True):
        places = torch.arange((size + 2 * pad - d * (k - 1) - 1) // s + 1, device=f1.device)
        taps = [places * s - pad + u * d for u in range(k)]
        axes.append((taps, [step * (i - (patch - 1) // 2) for i in range(patch)]))
    (taps_y, shifts_y), (taps_x, shifts_x) = axes

    def at(image, y, x):
        return read(image, y[:, None].expand(len(image), -1, len(x)), x)

    volume = [
        sum((at(f1, y, x) * at(f2, y + dy, x + dx)).sum(1) for y in taps_y for x in taps_x)
        for dy in shifts_y
        for dx in shifts_x
    ]
    return scale * torch.stack(volume, 1).unflatten(1, (len(shifts_y), len(shifts_x)))


def _pooled(image, rows):
    height, width = image.shape[2] // rows * rows, image.shape[3] // 2 * 2
    corners = [image[..., i:height:rows, j:width:2] for i in range(rows) for j in range(2)]
    return sum(corners) / len(corners)


def flow_pyramid(f1, f2, coords, levels=4, radius=4):
    taps = []
    for level in range(levels):
        x, y = (coords / 2**level).unbind(1)
        taps.append(window(f1, f2, y, x, radius).transpose(1, 2).flatten(1, 2))
        f2 = _pooled(f2, 2)
    return torch.cat(taps, 1) / f1.shape[1] ** 0.5


def stereo_pyramid(f1, f2, coords, levels=4, radius=4):
    taps = []
    for level in range(levels):
        x = coords[:, 0] / 2**level
        taps.append(window(f1, f2, pixel_grid(f1)[0].expand_as(x), x, (0, radius))[:, 0])
        f2 = _pooled(f2, 1)
    return torch.cat(taps, 1) / f1.shape[1] ** 0.5


def concat_cost_volume(left, right, disparities):
    x = torch.arange(left.shape[3], device=left.device)
    planes = [(x >= d) * torch.cat([left, right.roll(d, 3)], 1) for d in range(disparities)]
    return torch.stack(planes, 2)


def groupwise_cost_volume(left, right, disparities, groups=1):
    first, second = concat_cost_volume(left, right, disparities).chunk(2, 1)
    return (first * second).unflatten(1, (groups, -1)).mean(2)


ACTIVATIONS = {
    "none": lambda z, _: z,
    "relu": lambda z, _: F.relu(z),
    "leaky_relu": F.leaky_relu,
    "silu": lambda z, _: F.silu(z),
}


def batch_norm_act(
    x, mean, var, weight=None, bias=None, eps=1e-5, residual=None, activation="none", **options
):
    def along_channels(values):
        return values.view(-1, *[1] * (x.dim() - 2))

    z = (x - along_channels(mean)) / (along_channels(var) + eps).sqrt()
    z = z if weight is None else z * along_channels(weight)
    z = z if bias is None else z + along_channels(bias)
    z = z if residual is None else z + residual
    return ACTIVATIONS[activation](z, options.get("negative_slope", 0.01))


def channel_values(x):
    """A mean, variance, weight and bias for each channel, which float32 holds exactly."""
    index = torch.arange(x.shape[1], device=x.device).to(
        torch.promote_types(x.dtype, torch.float32)
    )
    return index % 5 / 4 - 0.5, index % 3 / 2 + 0.5, index % 7 / 2 - 1.25, index % 4 / 8


def batch_norm(x, residual, **options):
    return batch_norm_act(x, *channel_values(x), residual=residual, **options)


def group_norm_act(x, groups, weight=None, bias=None, eps=1e-5, residual=None, **options):
    def activated(z, name):
        return ACTIVATIONS[options.get(name, "none")](z, options.get("negative_slope", 0.01))

    grouped = x.unflatten(1, (groups, x.shape[1] // groups)).flatten(2)
    centred = grouped - grouped.mean(2, keepdim=True)
    z = (centred / (centred.square().mean(2, keepdim=True) + eps).sqrt()).reshape(x.shape)
    z = z if weight is None else z * weight.view(-1, *[1] * (x.dim() - 2))
    z = z if bias is None else z + bias.view(-1, *[1] * (x.dim() - 2))
    z = activated(z, "activation")
    return activated(z if residual is None else z + residual, "residual_activation")


def group_norm(x, residual, groups, **options):
    return group_norm_act(x, groups, *channel_values(x)[2:], residual=residual, **options)
