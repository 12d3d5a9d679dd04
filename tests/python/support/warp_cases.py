"""The rows of sample_patches, warp and splat in the table of cases."""

from functools import partial

import torch

import torch_percept as tp
from support import warp_reference
from support.case import Case, coordinates, offsets


def _patches(library, image, grid, step=3, **options):
    """The points are some of a map of coordinates."""
    return library.sample_patches(
        image, grid[:, :, ::step, ::step].flatten(2).transpose(1, 2), **options
    )


def _weighted(library, image, root, flow, **options):
    return library.splat(image, flow, 0.5 + root.to(flow.dtype).square(), **options)


def jitter(reach):
    """Below 0.5, no pixel is left nearly empty and no cell gets more than four sites.

    A normalised splat is then well conditioned, and CUDA's sums repeat without being asked to.
    """
    return lambda batch, height, width: reach * (2 * torch.rand(batch, 2, height, width) - 1)


def patches(name, channels=16, size=(13, 21), spread=1.5, **options):
    ours, theirs = partial(_patches, tp), partial(_patches, warp_reference)
    shapes, position = [(channels, *size)], coordinates(spread)
    return Case(f"patches-{name}", ours, shapes, options, position, theirs, narrows=False)


def warp(name, channels=16, size=(13, 21), flow_size=None, spread=1.5, **options):
    def flow(batch, *own_size):
        return offsets(spread)(batch, *(flow_size or own_size))

    shapes = [(channels, *size)]
    return Case(f"warp-{name}", tp.warp, shapes, options, flow, warp_reference.warp, narrows=False)


def splat(name, flow, channels=16, size=(13, 21), weighted=False, **options):
    shapes, ours, theirs = [(channels, *size)], tp.splat, warp_reference.splat
    if weighted:
        shapes.append((1, *size))
        ours, theirs = partial(_weighted, tp), partial(_weighted, warp_reference)
    return Case(f"splat-{name}", ours, shapes, options, flow, theirs, narrows=False)


TYPICAL = [
    patches("typical", size=(9, 14), radius=(1, 2), padding="border", order="xy"),
    warp("typical", size=(9, 14)),
    splat("typical", jitter(0.45), size=(9, 14), weighted=True, normalize="add"),
]

OTHERS = [
    patches("defaults", channels=3, step=1),
    patches("sparse", channels=33, size=(20, 40), step=16, radius=2),
    patches("beyond-the-image", channels=1, size=(2, 3), radius=4, padding="border"),
    warp("border", channels=3, spread=6, padding="border"),
    warp("other-size", channels=33, size=(7, 30), flow_size=(10, 19)),
    warp("one-pixel", channels=1, size=(1, 1), flow_size=(2, 3), spread=0.7),
    splat("defaults", offsets(1.5), channels=33),
    splat("weighted", offsets(4), channels=3, weighted=True),
    splat("clip", offsets(1.5), channels=5, weighted=True, normalize="clip", eps=0.3),
    splat("zero", jitter(0.45), channels=1, normalize="zero"),
]
