"""Splatting and warping of features and images, and patches at CoTracker's and DPVO's shapes."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_percept as tp
from bench.case import COMPILED, EAGER, Case, Target, plain, prepared_once
from bench.contenders import compiled, in_pytorch
from bench.grids import flow_grid, sample, window_grid
from bench.targets import faster, near

Function = Callable[..., Tensor]


def _moving(
    channels: int, memory_format: torch.memory_format, size: tuple[int, int] = (540, 960)
) -> tuple[Tensor, Tensor]:
    """An image, and a smooth flow of some tens of pixels."""
    flow = F.interpolate(12 * torch.randn(1, 2, 5, 8), size, mode="bicubic")
    return torch.randn(1, channels, *size).contiguous(memory_format=memory_format), flow


def _tracked(frames: int, size: tuple[int, int], points: int) -> tuple[Tensor, Tensor]:
    # On a grid of 2^-10, so that float32 and float64 agree on the cell of each tap.
    coords = (torch.rand(frames, points, 2) * torch.tensor(size[::-1]) * 1024).floor() / 1024
    return torch.randn(frames, 128, *size), coords + 2**-11


@prepared_once
def _pixels(batch: int, height: int, width: int, device: torch.device) -> tuple[Tensor, ...]:
    """Each pixel's x and y, and where its image begins among all pixels."""
    x, y, image = (torch.arange(size, device=device) for size in (width, height, batch))
    return x, y[:, None], image[:, None, None] * height * width


def by_index_add(image: Tensor, flow: Tensor) -> Tensor:
    """Summed in the flow's type."""
    batch, channels, height, width = image.shape
    whole = flow.detach().floor()
    (fx, fy), (dx, dy) = (flow - whole).unbind(1), whole.long().unbind(1)
    x, y, first = _pixels(batch, height, width, flow.device)
    values = image.to(flow.dtype).transpose(0, 1).flatten(1)
    out = values.new_zeros(values.shape)
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        column, row = x + right + dx, y + down + dy
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        share = (fx if right else 1 - fx) * (fy if down else 1 - fy) * inside
        index = (first + row * width + column) * inside
        out.index_add_(1, index.flatten(), values * share.flatten())
    return out.view(channels, batch, height, width).transpose(0, 1).to(image.dtype)


def normalised_splat(image: Tensor, flow: Tensor, weight: Tensor, eps: float = 1e-7) -> Tensor:
    sums = by_index_add(torch.cat([image * weight, weight], 1), flow)
    return (sums[:, :-1] / (sums[:, -1:] + eps)).to(image.dtype)


def plain_warp(image: Tensor, flow: Tensor, padding: str = "zeros") -> Tensor:
    return sample(image, flow_grid(flow, image), padding)


def plain_patches(image: Tensor, coords: Tensor, radius: int, padding: str) -> Tensor:
    out = sample(image, window_grid(coords, (radius, radius), image).flatten(2, 3), padding)
    return out.permute(0, 2, 3, 1).contiguous()


def _on_a_ready_grid(image: Tensor, flow: Tensor) -> Callable[[], Tensor]:
    return partial(sample, image, flow_grid(flow, image))


def _image_case(device: str, shape: tuple[int, int, int], channels_last: bool = False) -> Case:
    """An image or a flow, beside grid_sample alone."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return Case(
        name=f"warp, {'x'.join(map(str, shape))}{', channels-last' * channels_last}",
        device=device,
        inputs=partial(_moving, shape[0], layout, shape[1:]),
        ours=plain(tp.warp),
        reference=plain_warp,
        flops=8 * math.prod(shape),
        peers={EAGER: _on_a_ready_grid, COMPILED: compiled(plain_warp)},
        targets=[near(0.7, EAGER)],
        features=1,
        backward=True,
        reads=(1, 0),
        dtypes=(torch.float32,),
    )


def _cases(device: str) -> list[Case]:
    on_gpu = device == "cuda"

    def case(
        name: str,
        inputs: Callable[[], Sequence[Tensor]],
        ours: Function,
        peer: Function,
        elements: int,
        target: Target,
        features: int = 1,
        read: float = 1,
    ) -> Case:
        return Case(
            name=name,
            device=device,
            inputs=inputs,
            ours=plain(ours),
            reference=peer,
            flops=8 * elements,
            peers=in_pytorch(peer),
            targets=[target],
            features=features,
            backward=True,
            reads=(read, 0 if features == 1 else 1),
        )

    def warp(name: str, channels: int, memory_format: torch.memory_format) -> Case:
        inputs = partial(_moving, channels, memory_format)
        return case(name, inputs, tp.warp, plain_warp, channels * pixels, faster(1.5, EAGER))

    def patches(name: str, shape: tuple[int, tuple[int, int], int], r: int, padding: str) -> Case:
        ours = partial(tp.sample_patches, radius=r, padding=padding)
        peer = partial(plain_patches, radius=r, padding=padding)
        elements = shape[0] * shape[2] * (2 * r + 1) ** 2 * 128
        read = 1 - math.exp(-shape[2] * (2 * r + 2) ** 2 / math.prod(shape[1]))
        inputs = partial(_tracked, *shape)
        return case(name, inputs, ours, peer, elements, faster(1.5, EAGER), read=read)

    def weighted() -> tuple[Tensor, Tensor, Tensor]:
        image, flow = planar()
        return image, torch.randn_like(flow[:, :1]), flow

    pixels, of_splat = 540 * 960, faster(3) if on_gpu else faster(4, EAGER)
    planar = partial(_moving, 32, torch.contiguous_format)
    return [
        case("splat", planar, tp.splat, by_index_add, 32 * pixels, of_splat),
        case(
            "softmax splat",
            weighted,
            lambda image, metric, flow: tp.splat(
                image, flow, metric.float().exp(), normalize="add"
            ),
            lambda image, metric, flow: normalised_splat(image, flow, metric.to(flow).exp()),
            33 * pixels,
            of_splat,
            features=2,
        ),
        warp("warp", 32, torch.contiguous_format),
        warp("warp, channels-last", 32, torch.channels_last),
        warp("warp, RGB", 3, torch.contiguous_format),
        _image_case(device, (3, 1080, 1920)),
        _image_case(device, (3, 1080, 1920), channels_last=True),
        _image_case(device, (2, 436, 1024)),
        _image_case(device, (1, 256, 256)),
        patches("patches, CoTracker 3", (16 if on_gpu else 4, (96, 128), 512), 3, "border"),
        patches("patches, DPVO", (1, (120, 160), 96), 1, "zeros"),
    ]


CASES = [*_cases("cpu"), *_cases("cuda")]
