"""Drawn shapes, strides, types and parameters, beside the references, as in test_properties.py."""

from support import sampling_cases
from test_properties import _guarded, check, draw, pytestmark  # noqa: F401


def test_lookup_volume(draw, backend):  # noqa: F811
    depths = [draw.size(100) for _ in range(draw.randint(1, 3))]
    strides = draw.choice([None, [draw.choice([0.5, 1, 1.5, 3, 8]) for _ in depths]])
    size, radius = (draw.size(6), draw.size(70)), draw.size(30) - 1
    case = sampling_cases.volume("", draw.size(5), depths, size, radius=radius, strides=strides)
    check(case, draw, backend)


def test_convex_upsample(draw, backend):  # noqa: F811
    size, factor = (draw.size(5), draw.size(40)), draw.choice([1, 2, 3, 4, 6, 8, 12])
    fine, softmax = draw.random() < 0.5, draw.random() < 0.7
    options = {"scale": draw.uniform(-2, 2), "softmax": softmax}
    check(sampling_cases.upsample("", draw.size(5), size, factor, fine, **options), draw, backend)


def test_unmasked_concatenation(draw, backend):  # noqa: F811
    size = draw.size(6), draw.size(70)
    check(sampling_cases.unmasked("", draw.size(4), size, draw.size(40)), draw, backend)
