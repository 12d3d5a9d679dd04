"""Splatting and warping at quarter-HD, and patches at CoTracker's and DPVO's shapes."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import Case, Target, plain
from bench.contenders import compiled
from bench.targets import faster

Function = Callable[..., Tensor]


def _moving(channels: int, memory_format: torch.memory_format) -> tuple[Tensor, Tensor]:
    """An image, and a smooth flow of some tens of pixels."""
    flow = F.interpolate(12 * torch.randn(1, 2, 5, 8), (540, 960), mode="bicubic")
    return torch.randn(1, channels, 540, 960).contiguous(memory_format=memory_format), flow


def _tracked(frames: int, size: tuple[int, int], points: int) -> tuple[Tensor, Tensor]:
    # On a grid of 2^-10, so that float32 and float64 agree on the cell of each tap.
    coords = (torch.rand(frames, points, 2) * torch.tensor(size[::-1]) * 1024).floor() / 1024
    return torch.randn(frames, 128, *size), coords + 2**-11


def _pixels(like: Tensor) -> tuple[Tensor, Tensor]:
    height, width = like.shape[2:]
    x, y = (torch.arange(size, device=like.device) for size in (width, height))
    return x, y[:, None]


def _index_add(image: Tensor, flow: Tensor) -> Tensor:
    """Of one image, summed in the flow's type."""
    channels, height, width = image.shape[1:]
    whole = flow[0].floor()
    (fx, fy), (x, y) = flow[0] - whole, _pixels(flow)
    values = image[0].to(flow.dtype).flatten(1)
    out = values.new_zeros(channels, height * width)
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        column, row = x + whole[0].long() + right, y + whole[1].long() + down
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        share = (fx if right else 1 - fx) * (fy if down else 1 - fy) * inside
        index = row.clamp(0, height - 1) * width + column.clamp(0, width - 1)
        out.index_add_(1, index.flatten(), values * share.flatten())
    return out.view(image.shape).to(image.dtype)


def _softmax(splat: Function, image: Tensor, metric: Tensor, flow: Tensor) -> Tensor:
    weight = metric.to(flow.dtype).exp()
    sums = splat(torch.cat([image * weight, weight], 1), flow)
    return (sums[:, :-1] / (sums[:, -1:] + 1e-7)).to(image.dtype)


def _grid_sample(image: Tensor, x: Tensor, y: Tensor, padding: str) -> Tensor:
    """In the positions' type: half precision cannot tell the pixels of a large image apart."""
    height, width = image.shape[2:]
    grid = torch.stack([x * (2 / (width - 1)) - 1, y * (2 / (height - 1)) - 1], -1)
    out = F.grid_sample(image.to(x.dtype), grid, padding_mode=padding, align_corners=True)
    return out.to(image.dtype)


def _warp(image: Tensor, flow: Tensor) -> Tensor:
    x, y = _pixels(flow)
    return _grid_sample(image, x + flow[:, 0], y + flow[:, 1], "zeros")


def _patches(image: Tensor, coords: Tensor, radius: int, padding: str) -> Tensor:
    steps = torch.arange(-radius, radius + 1, device=image.device)
    dy, dx = torch.cartesian_prod(steps, steps).T
    out = _grid_sample(image, coords[..., :1] + dx, coords[..., 1:] + dy, padding)
    return out.permute(0, 2, 3, 1).contiguous()


def _cases(device: str) -> list[Case]:
    on_gpu = device == "cuda"

    def case(
        name: str,
        inputs: Callable[[], Sequence[Tensor]],
        ours: Function,
        peer: tuple[str, Function],
        elements: int,
        target: Target,
        features: int = 1,
        read: float = 1,
    ) -> Case:
        peers = {peer[0]: plain(peer[1])} | ({"torch.compile": compiled(peer[1])} if on_gpu else {})
        return Case(
            name=name,
            device=device,
            inputs=inputs,
            ours=plain(ours),
            reference=peer[1],
            flops=8 * elements,
            peers=peers,
            targets=[target],
            features=features,
            backward=True,
            reads=(read, 0 if features == 1 else 1),
        )

    def warp(name: str, channels: int, memory_format: torch.memory_format) -> Case:
        inputs, peer = partial(_moving, channels, memory_format), ("grid_sample", _warp)
        return case(name, inputs, tp.warp, peer, channels * pixels, faster(1.5, "grid_sample"))

    def patches(name: str, shape: tuple[int, tuple[int, int], int], r: int, padding: str) -> Case:
        ours = partial(tp.sample_patches, radius=r, padding=padding)
        peer = "grid_sample", partial(_patches, radius=r, padding=padding)
        elements = shape[0] * shape[2] * (2 * r + 1) ** 2 * 128
        read = 1 - math.exp(-shape[2] * (2 * r + 2) ** 2 / math.prod(shape[1]))
        inputs = partial(_tracked, *shape)
        return case(name, inputs, ours, peer, elements, faster(1.5, peer[0]), read=read)

    def weighted() -> tuple[Tensor, Tensor, Tensor]:
        image, flow = planar()
        return image, torch.randn_like(flow[:, :1]), flow

    pixels, of_splat = 540 * 960, faster(3 if on_gpu else 4)
    planar = partial(_moving, 32, torch.contiguous_format)
    return [
        case("splat", planar, tp.splat, ("index_add", _index_add), 32 * pixels, of_splat),
        case(
            "softmax splat",
            weighted,
            lambda image, metric, flow: tp.splat(
                image, flow, metric.float().exp(), normalize="add"
            ),
            ("index_add", partial(_softmax, _index_add)),
            33 * pixels,
            of_splat,
            features=2,
        ),
        warp("warp", 32, torch.contiguous_format),
        warp("warp, channels-last", 32, torch.channels_last),
        warp("warp, RGB", 3, torch.contiguous_format),
        patches("patches, CoTracker 3", (16 if on_gpu else 4, (96, 128), 512), 3, "border"),
        patches("patches, DPVO", (1, (120, 160), 96), 1, "zeros"),
    ]


CASES = [*_cases("cpu"), *_cases("cuda")]
