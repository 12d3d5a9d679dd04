"""The rows of the sampling family and of unmasked concatenation in the table of cases."""

from functools import partial

import torch

import torch_percept as tp
from support import reference, sampling_reference
from support.case import Case


def _of_maps(look_up):
    """Each volume comes as [B, G D, H, W], so a channels-last one has D innermost."""

    def split(x, groups):  # not by unflatten, whose sizes the tracing exporter fixes
        if x.shape[1] == 0:
            return x[:, None].expand(-1, groups, -1, -1, -1)
        return x.view(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])

    def call(*inputs, groups, **options):
        volumes = [split(x, groups) for x in inputs[:-1]]
        return look_up(volumes, inputs[-1], **options)

    return call


def volume(name, groups=3, depths=(12, 6), size=(5, 21), **options):
    def position(batch, height, width):
        margin = options.get("radius", 4) + 2
        return (depths[0] + 2 * margin) * torch.rand(batch, 1, height, width) - margin

    shapes = [(groups * depth, *size) for depth in depths]
    ours, definition = _of_maps(tp.lookup_volume), _of_maps(sampling_reference.lookup_volume)
    options |= {"groups": groups}
    return Case(f"volume-{name}", ours, shapes, options, position, definition, narrows=False)


def upsample(name, channels=2, size=(5, 21), factor=4, fine=False, **options):
    weights = (9, factor * size[0], factor * size[1]) if fine else (9 * factor**2, *size)
    make = partial(Case, definition=sampling_reference.convex_upsample, narrows=False)
    return make(f"upsample-{name}", tp.convex_upsample, [(channels, *size), weights], options)


def unmasked(name, channels=3, size=(4, 21), disparities=7):
    def definition(left, right, disparities, mask_left):
        shifted = reference.concat_cost_volume(left, right, disparities).chunk(2, 1)[1]
        return torch.cat([left[:, :, None].expand_as(shifted), shifted], 1)

    shapes, options = [(channels, *size)] * 2, {"disparities": disparities, "mask_left": False}
    return Case(f"concat-unmasked-{name}", tp.concat_cost_volume, shapes, options, None, definition)


def _with_a_query_at_each_pixel(attend):
    """The maps have G D, G P and 2 G P channels. The value's last two rows are its second level."""

    def call(image, weights, locations, groups, points, **options):
        def by_groups(x, *rest):
            x = x.flatten(2).transpose(1, 2)
            return x.reshape(x.shape[0], x.shape[1], groups, *rest)

        _, channels, height, width = image.shape
        value, sizes = by_groups(image, channels // groups), [(height - 2, width), (width, 2)]
        axes = (2, points[0]) if points[0] == points[1] else (sum(points),)
        places, shares = by_groups(locations, *axes, 2), by_groups(weights, *axes)
        out = attend(value, sizes, places, shares, points=None if axes[1:] else points, **options)
        return out.transpose(1, 2).reshape(image.shape).contiguous()

    return call


def deformable(name, groups=2, channels=8, points=(2, 2), size=(6, 9), **options):
    def locations(batch, height, width):
        return 0.5 + 0.3 * torch.randn(batch, 2 * groups * sum(points), height, width)

    shapes = [(groups * channels, *size), (groups * sum(points), *size)]
    ours = _with_a_query_at_each_pixel(tp.deformable_attention)
    plain = partial(sampling_reference.deformable_attention, sample=sampling_reference.by_products)
    definition = _with_a_query_at_each_pixel(plain)
    options |= {"groups": groups, "points": points}
    return Case(f"deformable-{name}", ours, shapes, options, locations, definition, narrows=False)


TYPICAL = [
    volume("typical", radius=2),
    upsample("typical", scale=4.0),
    deformable("typical", softmax=True),
]

OTHERS = [
    volume("defaults", groups=8, depths=(48, 24), size=(3, 40)),
    volume("one-tap", groups=1, depths=(200,), radius=0),
    volume("long-window", groups=2, depths=(70, 9), size=(2, 19), radius=30),
    volume("strides", depths=(20, 7, 40), strides=(1, 3, 0.5), radius=1),
    volume("empty-level", depths=(2, 1, 0), size=(1, 1), radius=1),
    upsample("raft", factor=8, size=(3, 37), scale=8.0),
    upsample("igev", channels=1, fine=True, softmax=False),
    upsample("fine", factor=8, size=(2, 19), fine=True),
    upsample("by-one", channels=5, factor=1),
    upsample("by-two", channels=3, factor=2, softmax=False, scale=-0.5),
    upsample("by-three", factor=3, fine=True),
    upsample("one-pixel", factor=12, size=(1, 1)),
    deformable("detr", groups=8, channels=32, points=(4, 4)),
    deformable("d-fine", groups=3, channels=17, points=(3, 6), softmax=True),
    deformable("one-pixel", groups=1, channels=1, points=(1, 20), size=(3, 1)),
    unmasked("odd"),
    unmasked("beyond-the-width", channels=1, size=(2, 4), disparities=9),
]
