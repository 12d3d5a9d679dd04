"""One table of operator calls. The tests of the rules for every operator run over it."""

import pytest

import torch_percept as tp
from support import lookup_cases, reference, sampling_cases, warp_cases
from support.case import Case, coordinates, offsets


def flow_pyramid(f1, f2, coords, levels=4, radius=4, **layout):
    return tp.FlowPyramid(f1, f2, levels, radius)(coords, **layout)


def stereo_pyramid(f1, f2, coords, levels=4, radius=4, **layout):
    return tp.StereoPyramid(f1, f2, levels, radius)(coords, **layout)


def batch_norm(x, residual, **options):
    return tp.batch_norm_act(x, *reference.channel_values(x), residual=residual, **options)


def group_norm(x, residual, groups, **options):
    weight, bias = reference.channel_values(x)[2:]
    return tp.group_norm_act(x, groups, weight, bias, residual=residual, **options)


def grouped(name, channels=16, size=(13, 21), **options):
    shapes = [(channels, *size)] * 2
    return Case(f"group-{name}", group_norm, shapes, options, narrows=False, sums_in_order=False)


def _family(prefix, function, position=None):
    def make(name, channels=16, size=(13, 21), size2=None, spread=1.5, **options):
        shapes = [(channels, *size), (channels, *(size2 or size))]
        place, narrows = position and position(spread), function is not batch_norm
        return Case(f"{prefix}-{name}", function, shapes, options, place, narrows=narrows)

    return make


sampling = _family("sample", tp.sample_cost_volume, offsets)
flow = _family("flow", flow_pyramid, coordinates)
stereo = _family("stereo", stereo_pyramid, coordinates)
correlation = _family("correlation", tp.correlation)
groupwise = _family("groupwise", tp.groupwise_cost_volume)
concat = _family("concat", tp.concat_cost_volume)
norm = _family("norm", batch_norm)

# One for each operator, for the rules that do not depend on the parameters.
TYPICAL = [
    sampling("typical", size=(12, 24), radius=(2, 3), scale=0.25),
    flow("typical", size=(12, 24), levels=2, radius=2),
    stereo("typical", size=(6, 24), levels=3, radius=2),
    correlation("typical", size=(12, 24), patch_size=(3, 5), scale=0.25),
    correlation("kernel", size=(12, 24), kernel_size=3, patch_size=3, stride=2, padding=1),
    groupwise("typical", size=(6, 24), disparities=7, groups=4),
    concat("typical", channels=4, size=(6, 24), disparities=7),
    norm("typical", size=(6, 13), activation="silu"),
    grouped("typical", size=(6, 12), groups=4, activation="silu", residual_activation="silu"),
    *lookup_cases.TYPICAL,
    *sampling_cases.TYPICAL,
    *warp_cases.TYPICAL,
]

CASES = [
    *TYPICAL,
    sampling("defaults"),
    *(sampling(f"{c}-channels", channels=c, radius=1) for c in (1, 3, 33, 196)),
    sampling("nearest", mode="nearest", radius=(3, 1)),
    sampling("one-tap", channels=40, radius=0, dilation=2),
    sampling("one-tap-of-an-image", channels=3, size2=(7, 40), radius=0),
    sampling("dilated", dilation=2, radius=3),
    sampling("dilated-far", dilation=11, radius=1, mode="nearest"),
    sampling("other-size", size2=(7, 40), radius=2),
    sampling("one-pixel", size=(1, 1), size2=(2, 3), spread=0.5, radius=1),
    sampling("large-radius", channels=4, size=(9, 10), size2=(20, 20), radius=(9, 6)),
    sampling("one-row", channels=8, size=(3, 100), radius=(0, 30)),
    sampling("scattered", channels=8, size=(33, 40), spread=12, radius=1),
    flow("one-pixel-level", channels=8, size=(15, 15)),
    flow("empty-level", channels=3, size=(5, 9), size2=(3, 12), levels=3, radius=1),
    stereo("wide", channels=33, size=(3, 70), size2=(3, 50), spread=6),
    stereo("empty-level", channels=1, size=(2, 3), levels=3, radius=1),
    *(correlation(f"{c}-channels", channels=c, patch_size=3) for c in (1, 3, 33, 196)),
    correlation("many-channels", channels=196, size=(19, 28), patch_size=3),
    correlation("defaults"),
    correlation("pwc", size=(9, 36), patch_size=9),
    correlation("pwc-stride", channels=40, size=(11, 40), patch_size=9, stride=2),
    correlation("pwc-kernel", size=(19, 36), kernel_size=3, patch_size=5, padding=1),
    correlation("flownet", size=(11, 28), patch_size=(7, 21), dilation_patch=2),
    correlation("dispnet", size=(3, 140), patch_size=(1, 81)),
    correlation("one-column", patch_size=(30, 1)),
    correlation("even-patch", patch_size=(2, 4), dilation_patch=(2, 3)),
    correlation("far-shifts", patch_size=3, dilation_patch=(20, 17)),
    correlation("one-pixel", size=(1, 1), patch_size=3),
    correlation("stride", patch_size=3, stride=(2, 3)),
    correlation("long-stride", patch_size=3, stride=(5, 6)),
    correlation("spaced-taps", kernel_size=(5, 4), patch_size=3, stride=2, padding=4, dilation=2),
    correlation("padding", patch_size=3, padding=(0, 2)),
    correlation("dilated-kernel", kernel_size=(2, 3), patch_size=2, dilation=(3, 2), padding=3),
    groupwise("one-group", channels=33, disparities=12),
    groupwise("eight-per-group", channels=24, size=(4, 60), disparities=48, groups=3),
    groupwise("one-per-group", channels=3, size=(3, 5), disparities=9, groups=3),
    concat("odd", channels=3, disparities=6),
    concat("beyond-the-width", channels=1, size=(2, 4), disparities=9),
    norm("defaults"),
    *(norm(f"{c}-channels", channels=c, activation="relu") for c in (1, 3, 33, 196)),
    norm("one-pixel", channels=70, size=(1, 1), activation="leaky_relu", negative_slope=0.2),
    norm("tiny-planes", channels=5, size=(1, 3), activation="silu"),
    grouped("one-group", channels=3, groups=1),
    grouped("raft", channels=24, groups=24, activation="relu", residual_activation="relu"),
    grouped("one-pixel", 70, (1, 1), groups=7, activation="leaky_relu", negative_slope=0.2),
    *lookup_cases.OTHERS,
    *sampling_cases.OTHERS,
    *warp_cases.OTHERS,
]

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
every_cost_volume = pytest.mark.parametrize(
    "case",
    [case for case in TYPICAL if case.narrows],
    ids=lambda case: case.name,
)
every_operator = pytest.mark.parametrize("case", TYPICAL, ids=lambda case: case.name)
